//! Why an ask waits.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::scorer::{Batch, Scorer};
use super::tree::Rank;
use super::{Policies, Scheduler};
use crate::ledger::{Claim, Limit, Rule};
use crate::policy::{Fault, Hook, MAX_ROWS, NodeTable};
use crate::{AppId, Arm, AskId, Execution, Locality, NodeId, Reuse};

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
            match ledger.fit(ask, node).rule() {
                Some(rule) => *ruled_out.entry(rule).or_default() += 1,
                None => nodes.push(node.id),
            }
        }
        let policies = explainer.fault().is_none().then_some(&mut explainer.0);
        let (batch, shape) = (&mut Batch::default(), ask.shape());
        let mut scorer = Scorer { ledger, arm: Arm::Control, ask: id, shape, policies, batch };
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

        let guaranteed = ask.spec.execution == Execution::Guaranteed;
        let limit = ledger.check_claim(Claim::Ask(id), &ledger.apps[&ask.app], &ask.spec.size);
        let cause = match (limit.err().filter(|_| guaranteed), usable.first()) {
            _ if ask.spec.reuse == Reuse::Only => PendingReason::OnlyReuse,
            (Some(Limit::Queue(_)), _) => PendingReason::QueueMaximum,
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
