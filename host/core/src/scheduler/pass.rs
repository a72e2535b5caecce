//! One pass: every claim gets its turn, by queue, then app, then priority.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::offer::{Outcome, Terms};
use super::{Between, Scheduler};
use crate::ledger::{Claim, Lane, Turn};
use crate::{AppId, Config, NodeId, QueueId};

pub(super) struct Pass {
    terms: Terms,
    grants_left: u64,
    /// For each queue, the next turn in each of its lanes that is still open.
    heads: BTreeMap<QueueId, BinaryHeap<Reverse<(Turn, Lane)>>>,
    /// An app whose share rises moves down its line, and its claims would come round again.
    passed: FxHashSet<Claim>,
    /// Claims that found no room. Each later grant overtakes them.
    unhoused: Vec<Claim>,
    /// Apps whose claims above this priority wait for a more urgent one.
    held: FxHashMap<AppId, i32>,
}

impl Pass {
    pub fn over_cluster(fresh: bool) -> Self {
        Self::new(Terms { only: None, fresh }, u64::MAX)
    }

    pub fn over_node(node: NodeId, config: &Config) -> Self {
        Self::new(Terms { only: Some(node), fresh: true }, config.grants_per_heartbeat.into())
    }

    fn new(terms: Terms, grants_left: u64) -> Self {
        let (heads, passed, unhoused, held) = Default::default();
        Self { terms, grants_left, heads, passed, unhoused, held }
    }

    fn push(&mut self, lane: Lane, queue: QueueId, turn: Option<Turn>) {
        if let Some(turn) = turn {
            self.heads.entry(queue).or_default().push(Reverse((turn, lane)));
        }
    }

    fn pop(&mut self, queue: QueueId) -> Option<(Turn, Lane)> {
        let heads = self.heads.get_mut(&queue)?;
        let Reverse(head) = heads.pop()?;
        if heads.is_empty() {
            self.heads.remove(&queue);
        }
        Some(head)
    }

    fn skips(&self, turn: Turn) -> bool {
        self.passed.contains(&turn.claim)
            || self.held.get(&turn.app).is_some_and(|urgent| turn.priority > *urgent)
    }
}

impl Scheduler {
    pub(super) fn run(
        &mut self,
        mut pass: Pass,
        lanes: impl IntoIterator<Item = RangeInclusive<Lane>>,
        between: Between<'_>,
    ) {
        if self.ledger.backlog.is_empty() {
            return;
        }
        for (lane, queue, turn) in lanes.into_iter().flat_map(|l| self.ledger.backlog.heads(l)) {
            pass.push(lane, queue, Some(turn));
        }
        while pass.grants_left > 0
            && let Some(queue) =
                self.ledger.queues.neediest(pass.heads.keys().copied(), self.ledger.capacity())
            && let Some((turn, lane)) = pass.pop(queue)
        {
            // A grant in another lane may have met this claim, or moved its app.
            let mut next = self.ledger.backlog.at_or_after(lane, queue, turn);
            if next == Some(turn) {
                let grants_left = pass.grants_left;
                next = self.serve(&mut pass, lane, queue, turn);
                if pass.grants_left < grants_left {
                    between(self.ledger_mut());
                }
            }
            pass.push(lane, queue, next);
        }
    }

    /// Returns the lane's next turn, unless nothing more can come of the lane.
    fn serve(&mut self, pass: &mut Pass, lane: Lane, queue: QueueId, turn: Turn) -> Option<Turn> {
        let outcome =
            if pass.skips(turn) { Outcome::Passed } else { self.offer(turn.claim, pass.terms) };
        match outcome {
            Outcome::Granted { node, remote } => {
                pass.unhoused
                    .iter()
                    .for_each(|claim| self.ledger_mut().note_overtaken(*claim, node));
                // As in YARN, one report takes at most one container that wanted to be elsewhere.
                let last = remote && pass.terms.only.is_some();
                pass.grants_left = if last { 0 } else { pass.grants_left - 1 };
                return self.ledger.backlog.at_or_after(lane, queue, turn);
            }
            Outcome::QueueFull => return self.next_reserver(lane, queue, turn),
            Outcome::NoRoom { for_anyone } => {
                if !matches!(lane, Lane::Opportunistic(_)) {
                    self.ledger_mut().reserve_if_due(turn.claim, pass.terms.only);
                    pass.unhoused.push(turn.claim);
                }
                if for_anyone {
                    return None;
                }
            }
            Outcome::HoldsApp => drop(pass.held.insert(turn.app, turn.priority)),
            Outcome::Passed => {}
        }
        pass.passed.insert(turn.claim);
        self.ledger.backlog.after(lane, queue, turn)
    }

    /// In a queue that is at its maximum, only an ask that has reserved its share can still go.
    fn next_reserver(&self, lane: Lane, queue: QueueId, after: Turn) -> Option<Turn> {
        let ledger = &self.ledger;
        let turns = ledger.reserved.iter().filter_map(|node| {
            let claim = ledger.nodes[*node].books.reservation.as_ref()?.claim;
            let Claim::Ask(id) = claim else { return None };
            let (ask, app) = (&ledger.asks[&id], &ledger.apps[&ledger.asks[&id].app]);
            let in_line = ask.lane() == Some(lane) && app.books.queue == queue;
            in_line.then(|| Turn::of(app, ask.spec.priority, claim))
        });
        turns.filter(|turn| *turn > after).min()
    }

    /// A reservation becomes a charge in one step, or ends if its claim cannot take the room.
    pub(super) fn fill_reservation(&mut self, node: NodeId) {
        let Some(kept) = &self.ledger.nodes[node].books.reservation else { return };
        let outcome = self.offer(kept.claim, Terms { only: Some(node), fresh: true });
        if !matches!(outcome, Outcome::NoRoom { .. }) {
            self.ledger_mut().unreserve(node);
        }
    }
}
