//! Which queues are over their guarantees, and for how long each has waited under its own.
//!
//! A change only notes that a queue is in doubt. How it stands is worked out when it is next needed,
//! and at the latest before the clock moves.

use std::collections::BTreeSet;
use std::mem::take;

use super::{Ledger, Queue, Queues};
use crate::{Millis, QueueId, Resources};

/// A new queue changes the guarantee of every sibling that was made on demand. They are looked at
/// again only once their number has changed by one part in this many.
const SIBLING_TOLERANCE: u32 = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct GuaranteeWatch {
    /// The queues that have apps.
    busy: BTreeSet<QueueId>,
    doubted: Vec<QueueId>,
    all_doubted: bool,
    over: BTreeSet<QueueId>,
}

impl GuaranteeWatch {
    pub fn doubt_all(&mut self) {
        self.all_doubted = true;
    }
}

/// How a queue has fared under its guarantee.
#[derive(Clone, Debug, Default)]
pub(super) struct Shortfall {
    /// How many of its asks, and of those below it, wait for guaranteed containers.
    pub waiting_asks: u32,
    is_doubted: bool,
    /// When it last came to be under its guarantee with work waiting, while it still is.
    since: Option<Millis>,
    earlier_ms: Millis,
    /// How many children that were made on demand it had when they were last all put in doubt.
    children_seen: u32,
}

impl Queues {
    #[inline]
    pub(super) fn doubt(&mut self, id: QueueId) {
        if !std::mem::replace(&mut self.all[id.index()].shortfall.is_doubted, true) {
            self.watch.doubted.push(id);
        }
    }

    /// Follows a queue that has gained its first app, or lost its last.
    pub(super) fn note_busy(&mut self, id: QueueId, parent: QueueId) {
        let is_busy = self[id].apps > 0;
        super::posting::set_member(&mut self.watch.busy, id, !is_busy, is_busy);
        self.doubt(id);
        let Queue { division, shortfall, .. } = &mut self.all[parent.index()];
        if division.on_demand.abs_diff(shortfall.children_seen) * SIBLING_TOLERANCE
            > division.on_demand
        {
            shortfall.children_seen = division.on_demand;
            self.watch.doubt_all();
        }
    }

    /// The queues that are charged past their guarantee, without what is leaving.
    pub fn over_guarantee(&self) -> &BTreeSet<QueueId> {
        &self.watch.over
    }

    /// The queues that may have borrowed room. One that is guaranteed amounts need not be over them
    /// for that, since it can have work that they say nothing of.
    pub fn possible_givers(&self) -> &BTreeSet<QueueId> {
        if self.features.guaranteed_amounts { &self.watch.busy } else { &self.watch.over }
    }

    #[inline]
    pub fn has_doubts(&self) -> bool {
        !self.watch.doubted.is_empty() || self.watch.all_doubted
    }
}

impl Ledger {
    /// Works out how each queue that is in doubt stands with its guarantee.
    pub(crate) fn watch_guarantees(&mut self) {
        let (queues, now) = (&mut self.queues, self.now);
        let mut doubted = take(&mut queues.watch.doubted);
        if take(&mut queues.watch.all_doubted) {
            doubted.extend(&queues.watch.busy);
        }
        for id in doubted.drain(..) {
            let (queue, guarantee) = (&queues[id], queues.guarantee(&queues[id]));
            // An equal part of the cluster can be more than the queue's own maximum.
            let is_at_maximum = |most: Resources| {
                let mut amounts = most.amounts().iter().zip(queue.account.charge.amounts());
                amounts.any(|(most, charged)| *most > 0 && charged >= most)
            };
            let is_short = queue.shortfall.waiting_asks > 0
                && guarantee.is_unmet_by(&queue.account.charge)
                && !queues.limit(queue).is_some_and(is_at_maximum);
            if guarantee.is_exceeded_by(&queue.account.staying()) {
                queues.watch.over.insert(id);
            } else {
                queues.watch.over.remove(&id);
            }
            let shortfall = &mut queues.all[id.index()].shortfall;
            shortfall.is_doubted = false;
            if is_short {
                shortfall.since.get_or_insert(now);
            } else if let Some(since) = shortfall.since.take() {
                shortfall.earlier_ms += now - since;
            }
        }
        queues.watch.doubted = doubted;
    }

    /// Since when a queue has been under its guarantee with work waiting, if it is now.
    pub fn under_guarantee_since(&self, queue: &Queue) -> Option<Millis> {
        queue.shortfall.since
    }

    /// For how long, in all, a queue has been under its guarantee while it had work waiting. It
    /// counts from when these books were opened.
    pub fn under_guarantee_ms(&self, queue: &Queue) -> Millis {
        let Shortfall { since, earlier_ms, .. } = queue.shortfall;
        earlier_ms + since.map_or(0, |since| self.now - since)
    }
}
