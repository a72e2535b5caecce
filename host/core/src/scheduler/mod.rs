//! The decisions: who is served next, and what the policies say about it.

mod arms;
mod cursors;
mod delay;
mod explain;
mod first_fit;
mod forecast;
mod gang;
mod lending;
mod offer;
mod order;
mod overtaking;
mod parking;
mod pass;
mod policies;
mod preemption;
mod promotion;
mod prospects;
mod protection;
mod queue_order;
mod reasons;
mod reuse;
mod rivals;
mod room;
mod sampler;
mod scan;
mod score_cache;
mod scorer;
mod search;
mod shortlist;
mod topology;
mod tree;
mod turns_at_max;
mod unhoused;
mod walk;
mod watch;

use std::mem::take;
use std::sync::Arc;

pub use arms::Arm;
pub use explain::{Explainer, Explanation, GangStatus, NodeRanking, PendingReason};
pub use policies::{CandidateHealth, FaultTally, Policies};
pub use preemption::PreemptionObstacle;
pub use reasons::{Misfit, ReasonSurvey};
pub use sampler::{Decision, DecisionSampler, Sample};

use crate::policy::Policy;
use crate::{Ledger, NodeId};
use parking::Parking;
use pass::Pass;
use preemption::Preemptor;
use protection::Protection;
use search::SearchCache;
use topology::Topologies;
use turns_at_max::TurnsAtMax;
use walk::WalkIndex;

type Between<'a> = &'a mut dyn FnMut(&mut Ledger);

/// The books, and the policies that decide over them.
pub struct Scheduler {
    /// Shared with a policy for the length of one call, and otherwise unshared.
    ledger: Arc<Ledger>,
    policies: Policies,
    searches: SearchCache,
    walks: [WalkIndex; 2],
    /// Nodes with an increase that a queue's maximum stops.
    limited_nodes: Parking<NodeId>,
    protection: Protection,
    turns_at_max: TurnsAtMax,
    preemptor: Preemptor,
    topologies: Topologies,
    /// The installation that gave the apps their keys.
    order_serial: u64,
    sampler: Option<Box<dyn DecisionSampler>>,
    paused: Option<Pass>,
}

impl Scheduler {
    /// A scheduler over these books, with the native policy for every hook.
    pub fn new(ledger: Ledger) -> Self {
        let ((policies, searches, limited_nodes), walks) = (Default::default(), WalkIndex::both());
        Self {
            ledger: Arc::new(ledger),
            policies,
            searches,
            walks,
            limited_nodes,
            protection: Protection::default(),
            turns_at_max: TurnsAtMax::default(),
            preemptor: Preemptor::default(),
            topologies: Topologies::default(),
            order_serial: 0,
            sampler: None,
            paused: None,
        }
    }

    /// The books.
    #[inline]
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The books, to apply commands to.
    #[inline]
    pub fn ledger_mut(&mut self) -> &mut Ledger {
        Arc::make_mut(&mut self.ledger)
    }

    /// Which policies serve, and how they have failed.
    pub fn policies(&self) -> &Policies {
        &self.policies
    }

    /// Takes up the tallies of faults from before a restart. They count toward no ejection.
    pub fn restore_faults(&mut self, tallies: impl IntoIterator<Item = FaultTally>) {
        self.policies.restore_faults(tallies);
    }

    /// Gives each policy the hooks that it exports, from the next decision on.
    pub fn install(&mut self, set: impl IntoIterator<Item = Box<dyn Policy>>) {
        set.into_iter().for_each(|policy| self.policies.install(policy));
        self.reconsider();
    }

    /// Drops the waits that the previous policies asked for, since new ones may not want them.
    fn reconsider(&mut self) {
        self.preemptor = Preemptor::default();
        let ledger = self.ledger_mut();
        ledger.asks.values_mut().for_each(|ask| ask.books.deferred = None);
        take(&mut ledger.agenda.put_off).into_iter().for_each(|node| ledger.wake_node(node));
        ledger.agenda.woken = true;
    }

    /// Makes every decision that the commands and timers since the last call allow.
    pub fn schedule(&mut self) {
        self.schedule_with(&mut |_| {});
    }

    /// As [`schedule`](Self::schedule), and lets the driver apply commands after each grant, as a
    /// simulated app that answers at once does.
    pub fn schedule_with(&mut self, between: Between<'_>) {
        self.schedule_until(between, &mut || false);
    }

    /// As [`schedule_with`](Self::schedule_with), and stops after any decision at which `pause`
    /// says so. The next call goes on from there. With no command between the two calls, the
    /// decisions are those of one unbroken call, wherever it paused.
    pub fn schedule_until(&mut self, between: Between<'_>, pause: &mut dyn FnMut() -> bool) {
        self.review_paused_pass();
        if take(&mut self.ledger_mut().agenda.node_id_reused) {
            self.policies.reset_all();
        }
        if take(&mut self.ledger_mut().agenda.resources_added) {
            self.policies.reset_all();
            self.searches = SearchCache::default();
        }
        loop {
            self.refile_asks();
            let agenda = &self.ledger.agenda;
            if agenda.reranked {
                self.ledger_mut().agenda.reranked = false;
                self.ledger_mut().rerank_for_capacity();
            } else if let Some(&app) = agenda.asked_again.first() {
                let Ledger { agenda, apps, .. } = self.ledger_mut();
                agenda.asked_again.remove(&app);
                agenda.finished.extend(apps.get(&app).into_iter().flat_map(|app| app.idle()));
            } else if let Some(&container) = agenda.finished.first() {
                self.decide_reuse(container);
                between(self.ledger_mut());
                if pause() {
                    return;
                }
            } else if let Some(mut pass) = self.paused.take().or_else(|| self.next_pass()) {
                while self.step(&mut pass, between) {
                    if pause() {
                        return self.pause_pass(pass);
                    }
                }
                self.end_pass(&pass);
            } else {
                return;
            }
        }
    }

    /// Whether a claim that held others up has gone.
    #[inline]
    fn has_lapsed_hold(&self) -> bool {
        self.protection.has_lapsed(&self.ledger) || self.turns_at_max.has_lapsed(&self.ledger)
    }

    /// Whether a call to [`schedule`](Self::schedule) would have anything to look at.
    pub fn has_work(&self) -> bool {
        let agenda = &self.ledger.agenda;
        self.paused.is_some()
            || agenda.changed
            || agenda.woken
            || self.has_lapsed_hold()
            || !agenda.regroup.is_empty()
            || !agenda.finished.is_empty()
            || !agenda.asked_again.is_empty()
            || !agenda.reported.is_empty()
    }
}
