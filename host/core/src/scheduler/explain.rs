//! Why an ask waits.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::first_fit::{could_ever_fit, left_over, pack};
use super::room::Room;
use super::scorer::{Batch, Part, Scorer};
use super::topology::Topologies;
use super::tree::Rank;
use super::{Policies, PreemptionObstacle, Scheduler};
use crate::ledger::{Ask, Claim, Gang, Limit, Rule};
use crate::policy::{Fault, Hook, MAX_ROWS, NodeTable, ScorePart};
use crate::{
    AppId, Arm, AskId, Locality, Millis, Mode, Name, NodeId, Overtaking, Resources, Reuse,
};

/// What stands between an ask and its next container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "docs/operating.md explains each")]
pub enum PendingReason {
    OnlyReuse,
    QueueMaximum,
    AppLimit,
    NoNode,
    RefusedByPolicy,
    LocalityDelay,
    NextHeartbeat,
    GangIncomplete,
    GangNeverFits,
    GangOverLimit,
    GangNoRoom,
    Behind,
    HeldByOrder,
    UserLimit,
    UserApps,
    Preempting,
}

impl fmt::Display for PendingReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How every node stands with one ask.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    /// The main reason.
    pub cause: PendingReason,
    /// How many nodes each rule keeps it from.
    pub ruled_out: BTreeMap<Rule, u32>,
    /// The other nodes, in the order in which they would be taken, with their scores.
    pub usable: Vec<(NodeId, Locality, f64)>,
    /// How its gang stands, if that needs members.
    pub gang: Option<GangStatus>,
    /// Whether the work behind it may not delay it.
    pub protected: bool,
    /// If so, when it is expected to start, unless that depends on work with no estimate.
    pub expected_start: Option<Millis>,
    /// The app of the protected claim that it is held behind.
    pub behind: Option<AppId>,
    /// The key that the order policy gave its app.
    pub order_key: Option<f64>,
    /// Why it does not preempt, if preemption is on and could help it.
    pub preemption_obstacle: Option<PreemptionObstacle>,
}

/// The part of an [`Explanation`] that is about nodes.
pub struct NodeRanking {
    /// How many nodes each rule keeps the ask from.
    pub ruled_out: BTreeMap<Rule, u32>,
    /// The other nodes, in the order in which they would be taken, with their scores.
    pub usable: Vec<(NodeId, Locality, f64)>,
}

/// What a gang lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GangStatus {
    /// How many members it must have.
    pub minimum: u32,
    /// How many it has.
    pub members: u32,
    /// How many more its asks want.
    pub pending: u64,
    /// How many must be granted together.
    pub need: u32,
    /// How many of those have room, in the domain that takes most. That is the room that is free now
    /// or, for a gang that could never fit, the room of an empty cluster.
    pub with_room: u32,
    /// The total size of the others.
    pub lacks: Resources,
    /// The label of which its members share one value.
    pub within: Option<Name>,
    /// When it will be ended, if it stays short of its minimum.
    pub deadline: Option<Millis>,
}

/// Scores nodes for explanations. It has its own instance of the placement policy, so that asking
/// why work waits changes nothing, even where the policy faults or keeps state.
pub struct Explainer(Policies);

impl Explainer {
    /// The policy's fault, if it had one. The native default has given the scores since.
    pub fn fault(&self) -> Option<&Fault> {
        self.0.faults().next().map(|tally| &tally.latest.fault)
    }
}

impl Scheduler {
    /// For the asks of this app.
    pub fn explainer(&self, app: AppId) -> Explainer {
        Explainer(self.policies.scratch((self.ledger.arm_of(app), Hook::Placement)))
    }

    /// Each member's part in a node's score, if the policy is a blend.
    pub fn score_parts(
        &self,
        id: AskId,
        node: NodeId,
        explainer: &mut Explainer,
    ) -> Vec<ScorePart> {
        match explainer.fault() {
            None => explainer.0.score_parts(Arm::Control, &self.ledger, id, node),
            Some(_) => Vec::new(),
        }
    }

    /// Judges and scores every node afresh, for an ask's next container. The ask need not want one.
    pub fn rank_nodes(&self, ask: &Ask, explainer: &mut Explainer) -> NodeRanking {
        let (ledger, id) = (&self.ledger, ask.id);
        let (mut ruled_out, mut nodes, mut usable) = (BTreeMap::new(), Vec::new(), Vec::new());
        for node in ledger.known_nodes() {
            match ledger.fit(ask, node).rule() {
                Some(rule) => *ruled_out.entry(rule).or_default() += 1,
                None => nodes.push(node.id),
            }
        }
        let policies = explainer.fault().is_none().then_some(&mut explainer.0);
        let (batch, shape) = (&mut Batch::default(), ask.shape());
        let (arm, part) = (Arm::Control, Part::Whole);
        let mut scorer = Scorer { ledger, arm, ask: id, shape, policies, batch, part };
        let mut score_all = |scorer: &mut Scorer<'_>| {
            usable.clear();
            nodes.chunks(MAX_ROWS).try_for_each(|nodes| {
                scorer.batch.table = NodeTable::of(ledger, nodes.iter().copied());
                let rank = |(node, score)| Rank::new(score, node, &ledger.nodes.columns().tiebreak);
                scorer.score_table().map(|_| usable.extend(scorer.batch.rows().map(rank)))
            })
        };
        while score_all(&mut scorer).is_err() {
            scorer.policies = None;
        }
        let level = |node| ask.locality(&ledger.nodes[node]);
        usable.sort_by_cached_key(|rank| {
            (rank.is_refusal(), level(rank.node()), std::cmp::Reverse(*rank))
        });

        let usable = usable.iter().map(|rank| (rank.node(), level(rank.node()), rank.score()));
        NodeRanking { ruled_out, usable: usable.collect() }
    }

    /// Says why an ask waits.
    pub fn explain(&self, id: AskId, explainer: &mut Explainer) -> Option<Explanation> {
        let (ledger, ask) = (&self.ledger, self.ledger.asks.get(&id)?);
        let NodeRanking { ruled_out, usable } = self.rank_nodes(ask, explainer);
        let gang = ledger.gang_in_need(ask);
        let mut protected = self.protection.claims().iter().copied();
        let protected = protected.find(|claim| self.is_claim_of(ask, *claim));
        let start_of = |claim| self.expected_starts().into_iter().find(|own| own.0 == claim)?.1;
        let ahead = self.protected_ahead_of(ask);
        let status = gang.map(|gang| self.gang_status(ask, gang));
        let best = usable.first().map(|(_, level, score)| (*score == f64::NEG_INFINITY, *level));
        let cause = self.cause(ask, status.as_ref(), best, !ahead.is_empty());
        let behind = ledger.need_of(Claim::Ask(id)).filter(|_| cause == PendingReason::Behind);
        let behind = behind.and_then(|need| {
            let closer = self.protection.closer_of(ledger, ask.queue());
            ledger.need_of(closer.or_else(|| self.first_delayed_by(&need, &ahead))?)
        });
        Some(Explanation {
            cause,
            ruled_out,
            usable,
            gang: status,
            protected: protected.is_some(),
            expected_start: protected.and_then(start_of),
            behind: behind.map(|need| need.app),
            order_key: ledger.order_key(ask.app),
            preemption_obstacle: self.preemption_obstacle(Claim::Ask(id)).filter(|_| {
                use PendingReason::{AppLimit, GangNoRoom, NoNode, QueueMaximum, UserLimit};
                ask.is_guaranteed()
                    && matches!(cause, NoNode | GangNoRoom | QueueMaximum | UserLimit | AppLimit)
            }),
        })
    }

    /// Whether a claim is this ask's, or that of another ask in its gang.
    fn is_claim_of(&self, ask: &Ask, claim: Claim) -> bool {
        let gang = self.ledger.gang_in_need(ask);
        claim.ask().and_then(|other| self.ledger.asks.get(&other)).is_some_and(|other| {
            other.id == ask.id || gang.is_some_and(|gang| other.books.gang == Some(gang.id))
        })
    }

    /// The protected claims that an ask may not delay.
    pub(super) fn protected_ahead_of(&self, ask: &Ask) -> Vec<Claim> {
        let claims = self.protection.claims().iter().copied();
        let ahead =
            claims.take_while(|claim| ask.is_guaranteed() && !self.is_claim_of(ask, *claim));
        ahead.filter(|claim| self.ledger.need_of(*claim).is_some()).collect()
    }

    /// `best` says of the best node with room whether the policy refuses it, and how local it is.
    pub(super) fn cause(
        &self,
        ask: &Ask,
        gang: Option<&GangStatus>,
        best: Option<(bool, Locality)>,
        is_behind: bool,
    ) -> PendingReason {
        let (ledger, claim) = (&*self.ledger, Claim::Ask(ask.id));
        let need = ledger.need_of(claim);
        let size = need.as_ref().map_or_else(|| ask.spec.size.clone(), |need| need.total());
        let limit = ledger.check_claim(claim, &ledger.apps[&ask.app], &size);
        let is_within_limits = || need.iter().all(|need| ledger.is_within_limits_alone(need));
        let never_fits = || {
            let fits = |need| could_ever_fit(ledger, &mut Topologies::default(), need);
            is_within_limits() && !need.as_ref().is_some_and(fits)
        };
        let is_waiting_for_locality = |level| level > ask.wanted() && gang.is_none();
        // With no node, a limit that is a share comes to nothing, but that is not why work waits.
        let is_limited = ask.is_guaranteed() && !ledger.capacity().is_zero();
        match (limit.err().filter(|_| is_limited), best) {
            _ if ask.spec.reuse == Reuse::Only => PendingReason::OnlyReuse,
            _ if gang.is_some() && need.is_none() => PendingReason::GangIncomplete,
            _ if gang.is_some() && (!size.fits_in(ledger.capacity()) || never_fits()) => {
                PendingReason::GangNeverFits
            }
            _ if gang.is_some() && !is_within_limits() => PendingReason::GangOverLimit,
            _ if ledger.is_nominated_in_full(ask) => PendingReason::Preempting,
            (Some(Limit::User(_) | Limit::UserShare(_)), _) => PendingReason::UserLimit,
            (Some(Limit::UserApps(_)), _) => PendingReason::UserApps,
            (Some(Limit::Queue(_)), _) => PendingReason::QueueMaximum,
            (Some(Limit::App), _) => PendingReason::AppLimit,
            _ if self.turns_at_max.ahead_of(ledger, claim).is_some() => PendingReason::QueueMaximum,
            _ if gang.is_some_and(|gang| gang.with_room < gang.need) => PendingReason::GangNoRoom,
            (_, None) => PendingReason::NoNode,
            _ if ledger.is_held_by_order(ask.app) => PendingReason::HeldByOrder,
            _ if is_behind && ledger.config.overtaking == Overtaking::Never => {
                PendingReason::Behind
            }
            (_, Some((true, _))) => PendingReason::RefusedByPolicy,
            (_, Some((_, level)))
                if is_waiting_for_locality(level) && ask.is_deferred(ledger.now) =>
            {
                PendingReason::LocalityDelay
            }
            _ if is_behind => PendingReason::Behind,
            (_, Some((_, level))) if is_waiting_for_locality(level) => PendingReason::LocalityDelay,
            _ if ledger.config.mode == Mode::Heartbeat => PendingReason::NextHeartbeat,
            // A claim before it in its queue is stopped by a maximum.
            _ if self.protection.closer_of(ledger, ask.queue()).is_some() => PendingReason::Behind,
            // Its gang waits for a preferred domain, or a more urgent ask of its app for locality.
            _ => PendingReason::LocalityDelay,
        }
    }

    pub(super) fn gang_status(&self, ask: &Ask, gang: &Gang) -> GangStatus {
        let ledger = &*self.ledger;
        let (with_room, lacks) =
            ledger.need_of(Claim::Ask(ask.id)).map_or_else(Default::default, |need| {
                let mut topologies = Topologies::default();
                let topology = topologies.get(ledger, need.within.as_ref());
                let room = match could_ever_fit(ledger, &mut topologies, &need) {
                    true => Room::now,
                    false => Room::when_empty,
                };
                let left_in = |nodes| match pack(ledger, &need, nodes, room) {
                    Some(_) => vec![0; need.groups.len()],
                    None => left_over(ledger, &need, nodes, room),
                };
                let least =
                    topology.domains().map(left_in).min_by_key(|left| left.iter().sum::<u32>());
                let left = least.unwrap_or_else(|| left_in(&[]));
                let sizes =
                    need.groups.iter().zip(&left).map(|(own, left)| own.size.times((*left).into()));
                (gang.need() - left.iter().sum::<u32>(), Vec::from_iter(sizes).iter().sum())
            });
        GangStatus {
            minimum: gang.minimum(),
            members: gang.members(),
            pending: gang.pending(),
            need: gang.need(),
            with_room,
            lacks,
            within: gang.spec.within.clone(),
            deadline: gang.deadline(),
        }
    }
}
