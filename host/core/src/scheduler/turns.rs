//! A walk through the backlog: every claim gets its turn, by queue, then app, then priority.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::offer::{Outcome, Terms};
use super::{Between, Scheduler};
use crate::ledger::{Claim, Lane, Turn};
use crate::{AppId, Ledger, QueueId};

/// How far a walk has got. Commands may be applied between any two of its turns.
pub(super) struct Turns {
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

impl Turns {
    pub fn new(
        ledger: &Ledger,
        terms: Terms,
        lanes: impl IntoIterator<Item = RangeInclusive<Lane>>,
    ) -> Self {
        let grants_left =
            terms.only.map_or(u64::MAX, |_| ledger.config.grants_per_heartbeat.into());
        let (heads, passed, unhoused, held) = Default::default();
        let mut turns = Self { terms, grants_left, heads, passed, unhoused, held };
        if !ledger.backlog.is_empty() {
            for (lane, queue, turn) in lanes.into_iter().flat_map(|l| ledger.backlog.heads(l)) {
                turns.push(lane, queue, Some(turn));
            }
        }
        turns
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
    /// Gives the next claim its turn and says whether it was granted, unless the walk is over.
    pub(super) fn next_turn(&mut self, turns: &mut Turns, between: Between<'_>) -> Option<bool> {
        let grants_left = Some(turns.grants_left).filter(|left| *left > 0)?;
        let queue =
            self.ledger.queues.neediest(turns.heads.keys().copied(), self.ledger.capacity())?;
        let (turn, lane) = turns.pop(queue)?;
        // A command, or a grant in another lane, may have met this claim or moved its app.
        let mut next = self.ledger.backlog.at_or_after(lane, queue, turn);
        if next == Some(turn) {
            next = self.serve(turns, lane, queue, turn);
        }
        let granted = turns.grants_left < grants_left;
        if granted {
            between(self.ledger_mut());
        }
        turns.push(lane, queue, next);
        Some(granted)
    }

    /// Returns the lane's next turn, unless nothing more can come of the lane.
    fn serve(&mut self, turns: &mut Turns, lane: Lane, queue: QueueId, turn: Turn) -> Option<Turn> {
        let outcome =
            if turns.skips(turn) { Outcome::Passed } else { self.offer(turn.claim, turns.terms) };
        match outcome {
            Outcome::Granted { node, remote } => {
                turns
                    .unhoused
                    .iter()
                    .for_each(|claim| self.ledger_mut().note_overtaken(*claim, node));
                // As in YARN, one report takes at most one container that wanted to be elsewhere.
                let last = remote && turns.terms.only.is_some();
                turns.grants_left = if last { 0 } else { turns.grants_left - 1 };
                return self.ledger.backlog.at_or_after(lane, queue, turn);
            }
            Outcome::QueueFull => return self.next_reserver(lane, queue, turn),
            Outcome::NoRoom { for_anyone } => {
                if !matches!(lane, Lane::Opportunistic(_)) {
                    self.ledger_mut().reserve_if_due(turn.claim, turns.terms.only);
                    turns.unhoused.push(turn.claim);
                }
                if for_anyone {
                    return None;
                }
            }
            Outcome::HoldsApp => drop(turns.held.insert(turn.app, turn.priority)),
            Outcome::Passed => {}
        }
        turns.passed.insert(turn.claim);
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
}
