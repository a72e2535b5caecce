//! Plans that preempt, and the nominations that keep the freed room for their claims.
//!
//! A nomination is a reservation of an amount on a node, where that amount will be free once what is
//! leaving has left. As with any plan, the ledger checks it and then applies all of it or none.

use rustc_hash::FxHashMap;

use super::victims::{Reclaim, Taker};
use super::{
    Aside, Ask, Claim, ContainerState, Gang, Ledger, Node, Objection, Queue, Reservation, Rule,
};
use crate::refusal::require;
use crate::{
    AppId, AskId, ContainerId, GangId, Name, NodeId, Preemption, PreemptionRule, Resources,
};

/// The victims that make room for one claim, and where the claim then goes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PreemptionPlan {
    pub victims: Vec<(ContainerId, PreemptionRule)>,
    /// Other claims' reservations that give way.
    pub displaced: Vec<(Claim, NodeId)>,
    /// The claim or, for a gang, the ask of each member.
    pub places: Vec<(Claim, NodeId)>,
}

impl Node {
    /// Whether its nominations will all have room once what is leaving has left.
    pub(super) fn keeps_nominations(&self) -> bool {
        self.fits_beside(&self.account().nominated, &self.account().staying())
    }
}

impl Ledger {
    /// Whether another claim's reservation gives way to a claim that preempts.
    pub(crate) fn gives_way_to(&self, kept: &Reservation, taker: &Taker) -> bool {
        let is_in_queue = self.queue_of_claim(kept.claim) == taker.queue;
        let keys = || taker.key.zip(self.key_for_preemption(kept.app));
        let is_later = || kept.importance == taker.importance && keys().is_some_and(|(a, b)| a < b);
        ((is_in_queue || self.is_critical(taker.importance)) && kept.importance < taker.importance)
            || (kept.whole_node && (taker.levels > 0 || (is_in_queue && is_later())))
    }

    /// What a plan's victims are told.
    pub(crate) fn preemption_for(
        &self,
        taker: &Taker,
        rule: PreemptionRule,
        policy: &Name,
    ) -> Preemption {
        let app = &self.apps[&taker.app].spec;
        Preemption {
            rule,
            taker: app.name.clone(),
            taker_queue: app.queue.clone(),
            taker_ask: self.asks[&taker.ask].key,
            policy: policy.clone(),
            revision: self.revision,
            at: self.now,
            kill_at: self.now.saturating_add(self.config.preemption.grace_ms),
        }
    }

    /// Checks a plan, preempts its victims and nominates its places.
    pub(crate) fn apply_preemption(
        &mut self,
        taker: &Taker,
        plan: &PreemptionPlan,
        policy: &Name,
    ) -> Result<(), Objection> {
        self.check_victims(taker, plan)?;
        require!(self.filter_admits(plan), Objection::Unfit(Rule::OtherWork));
        let mut displaced = plan.displaced.clone();
        displaced.extend(self.whole_node_of(taker.claim).map(|node| (taker.claim, node)));
        let start = self.checkpoint();
        plan.victims.iter().for_each(|(id, _)| self.assume_gone(*id));
        displaced.iter().for_each(|(claim, node)| self.assume_reservation_used(*claim, *node));
        let checked = self.check_places(taker, plan);
        self.undo_to(start);
        checked?;

        displaced.into_iter().for_each(|(claim, node)| self.unreserve(claim, node));
        for &(id, rule) in &plan.victims {
            self.preempt(id, self.preemption_for(taker, rule, policy));
        }
        plan.places.iter().for_each(|(claim, node)| self.nominate(*claim, *node));
        Ok(())
    }

    /// The node that a claim has reserved whole, if it has. It then has no other reservation.
    pub fn whole_node_of(&self, claim: Claim) -> Option<NodeId> {
        let node = *self.reservations.nodes_of(claim).first()?;
        let mut kept = self.nodes[node].reservations().iter();
        kept.any(|kept| kept.claim == claim && kept.whole_node).then_some(node)
    }

    fn check_victims(&self, taker: &Taker, plan: &PreemptionPlan) -> Result<(), Objection> {
        let (mut gangs, mut reclaimed) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for (id, rule) in &plan.victims {
            let victim = self.container(*id).ok_or(Objection::Unwanted)?;
            require!(self.rule_for(taker, victim).ok() == Some(*rule), Objection::NoRule);
            let giver = (self.queue_of_container(victim), victim.charge());
            match self.gang_of_member(victim) {
                Some(gang) => gangs.entry(gang.id).or_default().push(giver),
                None => reclaimed.push(giver),
            }
        }
        for (id, members) in gangs {
            let (gang, count) = (&self.gangs[&id], members.len() as u32);
            require!(count <= gang.spare() || count == gang.members(), Objection::BreaksGang);
            match count == gang.members() {
                true => reclaimed.push((members[0].0, members.iter().map(|own| &own.1).sum())),
                false => reclaimed.extend(members),
            }
        }
        reclaimed.retain(|(queue, _)| *queue != taker.queue && !self.is_critical(taker.importance));
        let mut reclaim = Reclaim::new(self, taker.queue);
        reclaimed.iter().for_each(|(queue, size)| reclaim.take(*queue, size));
        let reclaimed = reclaimed.iter().map(|(queue, size)| (*queue, size));
        require!(reclaim.allows(reclaimed.collect()), Objection::NoRule);
        let gives_way = |(claim, node): &(Claim, NodeId)| {
            let mut kept = self.nodes[*node].reservations().iter();
            kept.any(|kept| kept.claim == *claim && self.gives_way_to(kept, taker))
        };
        require!(plan.displaced.iter().all(gives_way), Objection::NoRule);
        Ok(())
    }

    /// It is called in a what-if in which the plan's victims are gone.
    fn check_places(&self, taker: &Taker, plan: &PreemptionPlan) -> Result<(), Objection> {
        let (mut on_nodes, mut total) = (FxHashMap::default(), Resources::ZERO);
        for &(claim, id) in &plan.places {
            let (node, size) = (&self.nodes[id], self.reservation_for(claim, false).size);
            let used = on_nodes.entry(id).or_insert_with(|| node.account().committed());
            let fits = node.fits_beside(&size, used)
                && (self.could_use(claim, node) || self.is_kept_off_by_work(claim, node));
            used.add(&size);
            total.add(&size);
            let is_closed = node.reservations().iter().any(|kept| kept.whole_node);
            require!(fits && !is_closed, Objection::Unfit(Rule::NoRoom));
        }
        self.check_each_limit(&self.apps[&taker.app], taker.queue, |_, most, account| {
            account.used().saturating_sub(&account.releasing).saturating_add(&total).fits_in(most)
        })
        .map_err(Objection::OverLimit)?;
        let is_within = self.queues.lineage(taker.queue).rev().take(taker.levels).all(|queue| {
            !self
                .guarantee(queue)
                .is_exceeded_by(&queue.account().committed().saturating_add(&total))
        });
        require!(is_within, Objection::NoRule);
        Ok(())
    }

    /// More important work of the same queue is given room first.
    fn nominate(&mut self, claim: Claim, node: NodeId) {
        let kept = self.reservation_for(claim, false);
        let others = self.nodes[node].reservations();
        let goes_after = |other: &Reservation| {
            other.importance < kept.importance
                && self.queue_of(other.app) == self.queue_of(kept.app)
        };
        let place = others.iter().position(goes_after).unwrap_or(others.len());
        self.reserve(node, place, kept);
        self.wake_node(node);
    }

    /// Whether all that an ask waits for has room on its way.
    pub fn is_nominated_in_full(&self, ask: &Ask) -> bool {
        match self.gang_in_need(ask) {
            Some(gang) => self.nominations_of_gang(gang).next().is_some(),
            None => {
                ask.pending > 0
                    && self.nominations_of(Claim::Ask(ask.id)).len() >= ask.pending as usize
            }
        }
    }

    /// Moves an ask of single containers into the lane of the nominated, or out of it.
    pub(crate) fn refile_nominee(&mut self, id: AskId) {
        let Some(ask) = self.asks.get(&id) else { return };
        let is_nominated = self.gang_in_need(ask).is_none() && self.is_nominated_in_full(ask);
        if (ask.books.aside == Aside::NOMINATED) != is_nominated {
            self.edit_ask(id, |ask| {
                ask.books.aside = if is_nominated { Aside::NOMINATED } else { Aside::NONE }
            });
            self.agenda.woken |= !is_nominated;
        }
    }

    /// The nodes where a claim is nominated, each once for every container.
    pub fn nominations_of(&self, claim: Claim) -> &[NodeId] {
        if self.whole_node_of(claim).is_some() { &[] } else { self.reservations.nodes_of(claim) }
    }

    /// Each ask that is nominated, with the first of its nodes, in no particular order.
    pub fn nominated_asks(&self) -> impl Iterator<Item = (&Ask, &Node)> {
        self.reservations.claims().filter_map(|claim| {
            Some((&*self.asks[&claim.ask()?], &self.nodes[*self.nominations_of(claim).first()?]))
        })
    }

    pub(crate) fn nominations_of_gang(&self, gang: &Gang) -> impl Iterator<Item = (Claim, NodeId)> {
        let claims = gang.books.waiting.iter().map(|ask| Claim::Ask(*ask));
        claims.flat_map(|claim| self.nominations_of(claim).iter().map(move |node| (claim, *node)))
    }

    pub(crate) fn withdraw_nominations_of_gang(&mut self, gang: GangId) {
        for (claim, node) in Vec::from_iter(self.nominations_of_gang(&self.gangs[&gang])) {
            self.unreserve(claim, node);
        }
    }

    /// Ends the nominations that counted on the room of a container of this app, on this node.
    pub(crate) fn note_given_up(&mut self, app: AppId, node: NodeId) {
        let is_limited =
            self.queues.lineage(self.queue_of_app_on(app, node)).any(Queue::is_limited);
        match is_limited || !self.apps[&app].spec.limit.is_zero() {
            true => self.review_all_reservations(),
            false => self.review_reservations_around(node),
        }
    }

    /// Takes up the preemptions that were under way when the books were stored.
    pub(super) fn resume_preemptions(&mut self) {
        let ending = self.containers().filter(|own| matches!(own.state, ContainerState::Ending(_)));
        let untimed = ending.filter(|own| own.deadline.is_none() && !own.overdue);
        let untimed = Vec::from_iter(untimed.map(|own| own.id));
        if let Some(deadline) = self.give_up_time() {
            for id in untimed {
                self.edit_container(id, |container| container.deadline = Some(deadline));
            }
        }
        let victims = self.containers().filter_map(|own| Some((own.id, own.preemption.clone()?)));
        let mut victims = Vec::from_iter(victims);
        victims.sort_unstable_by_key(|(id, preemption)| (preemption.at, *id));
        victims
            .into_iter()
            .for_each(|(id, preemption)| self.log_preemption(id, *preemption, false));

        let nominees =
            |node: &Node| Vec::from_iter(node.nominees.iter().map(|own| (*own, node.id)));
        let nominees = Vec::from_iter(self.nodes().iter().flat_map(nominees));
        if nominees.is_empty() {
            return;
        }
        // An ask's reservations end when it first comes to lead its gang, so that goes first.
        Vec::from_iter(self.agenda.regroup.iter().copied())
            .into_iter()
            .for_each(|id| self.regroup(id));
        for &(claim, node) in &nominees {
            if self.config.preemption.is_on() && self.could_use(claim, &self.nodes[node]) {
                let place = self.nodes[node].reservations().len();
                self.reserve(node, place, self.reservation_for(claim, false));
                self.wake_node(node);
            }
        }
        nominees.into_iter().for_each(|(_, node)| self.note_nominees(node));
        self.review_all_reservations();
    }
}
