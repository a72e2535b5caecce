//! Things that a limit stops, set aside until the use of that limit's queue changes.

use std::collections::BTreeMap;
use std::mem::take;

use rustc_hash::FxHashSet;

use crate::{Ledger, QueueId};

pub(super) struct Parking<T> {
    by_queue: BTreeMap<QueueId, FxHashSet<T>>,
    /// How far it has read the log of queues whose use has changed.
    cursor: u64,
}

impl<T> Default for Parking<T> {
    fn default() -> Self {
        Self { by_queue: BTreeMap::new(), cursor: 0 }
    }
}

impl<T: Eq + std::hash::Hash> Parking<T> {
    pub fn park(&mut self, queue: QueueId, stopped: T) {
        self.by_queue.entry(queue).or_default().insert(stopped);
    }

    /// Takes out whatever may be able to go on, in no particular order.
    #[inline]
    pub fn release(&mut self, ledger: &Ledger) -> Vec<T> {
        let log = ledger.queues.log();
        match log.since(std::mem::replace(&mut self.cursor, log.end())) {
            _ if self.by_queue.is_empty() => Vec::new(),
            Some(changed) => {
                let above = changed.flat_map(|queue| &ledger.queues[queue].path);
                above.filter_map(|queue| self.by_queue.remove(queue)).flatten().collect()
            }
            None => take(&mut self.by_queue).into_values().flatten().collect(),
        }
    }
}
