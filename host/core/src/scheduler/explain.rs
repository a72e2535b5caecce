//! Why an ask waits.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::scores::{Buffers, Scorer};
use super::{Policies, Scheduler};
use crate::ledger::{Ask, Claim, Limit, Node};
use crate::policy::{Fault, Hook};
use crate::{AppId, Arm, AskId, Execution, Ledger, Locality, NodeId, Reuse};

/// The first rule that keeps an ask off a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "docs/operating.md explains each")]
pub enum Rule {
    Lost,
    Cordoned,
    TooSmall,
    LabelsOrTaints,
    Blacklisted,
    Locality,
    OtherWork,
    Declined,
    Reserved,
    NoRoom,
}

/// What stands between an ask and its next container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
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

impl Ledger {
    /// Why an ask cannot have a node now, if it cannot.
    pub fn rule_against(&self, ask: &Ask, node: &Node) -> Option<Rule> {
        let (app, claim) = (&self.apps[&ask.app], Claim::Ask(ask.id));
        let kept = node.books.reservation.as_ref().is_some_and(|kept| kept.claim != claim);
        let rules = [
            (Rule::Lost, !node.live),
            (Rule::Cordoned, node.cordoned),
            (Rule::TooSmall, !ask.spec.size.fits_in(&node.spec.capacity)),
            (Rule::LabelsOrTaints, !ask.spec.class.allows(&node.spec)),
            (Rule::Blacklisted, app.bars(node)),
            (Rule::Locality, ask.locality(node) > ask.spec.widest),
            (
                Rule::OtherWork,
                self.filter.as_ref().is_some_and(|filter| !filter.admits(self, ask.key, node)),
            ),
            (Rule::Declined, !self.accepts(ask, app, node)),
            (Rule::Reserved, kept && ask.spec.execution == Execution::Guaranteed),
            (Rule::NoRoom, !self.has_room(node, ask.shape(), Some(claim))),
        ];
        rules.into_iter().find(|(_, applies)| *applies).map(|(rule, _)| rule)
    }
}

impl Scheduler {
    /// For the asks of this app.
    pub fn explainer(&self, app: AppId) -> Explainer {
        Explainer(self.policies.scratch((self.ledger.arm_of(app), Hook::Placement)))
    }

    /// Judges and scores every node afresh.
    pub fn explain(&self, id: AskId, explainer: &mut Explainer) -> Option<Explanation> {
        let (ledger, ask) = (&self.ledger, self.ledger.asks.get(&id)?);
        let (mut ruled_out, mut nodes, mut usable) = (BTreeMap::new(), Vec::new(), Vec::new());
        for node in ledger.known_nodes() {
            match ledger.rule_against(ask, node) {
                Some(rule) => *ruled_out.entry(rule).or_default() += 1,
                None => nodes.push(node),
            }
        }
        let policies = explainer.fault().is_none().then_some(&mut explainer.0);
        let buffers = &mut Buffers::default();
        let mut scorer =
            Scorer { ledger, arm: Arm::Control, ask: id, shape: ask.shape(), policies, buffers };
        while scorer.score(nodes.iter().copied(), |rank| usable.push(rank)).is_err() {
            (scorer.policies, usable) = (None, Vec::new());
        }
        let level = |node| ask.locality(&ledger.nodes[node]);
        usable.sort_by_cached_key(|rank| {
            (rank.is_refusal(), level(rank.node()), std::cmp::Reverse(*rank))
        });

        let guaranteed = ask.spec.execution == Execution::Guaranteed;
        let limit = ledger.check_claim(Claim::Ask(id), &ledger.apps[&ask.app], &ask.spec.size);
        let cause = match (limit.err().filter(|_| guaranteed), usable.first()) {
            _ if ask.spec.reuse == Reuse::Only => PendingReason::OnlyReuse,
            (Some(Limit::Queue), _) => PendingReason::QueueMaximum,
            (Some(Limit::App), _) => PendingReason::AppLimit,
            (_, None) => PendingReason::NoNode,
            (_, Some(best)) if best.is_refusal() => PendingReason::RefusedByPolicy,
            (_, Some(best)) if level(best.node()) > ask.wanted() => PendingReason::LocalityDelay,
            _ if ledger.config.mode == crate::Mode::Heartbeat => PendingReason::NextHeartbeat,
            // It is held behind a more urgent ask of its app, which waits for locality.
            _ => PendingReason::LocalityDelay,
        };
        let usable = usable.iter().map(|rank| (rank.node(), level(rank.node()), rank.score()));
        Some(Explanation { cause, ruled_out, usable: usable.collect() })
    }
}
