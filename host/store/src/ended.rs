//! Deleting the rows of ended containers late, and in order.
//!
//! Containers end in no order, so deleting each at once would rewrite a page of the table for every
//! one. A commit therefore only appends a list of those that ended. Once there are many, later
//! commits sweep through them by id, a part at a time, and each page is rewritten once for many rows.

use std::collections::BTreeSet;
use std::mem::take;

use crate::books::encode;
use crate::change::Edit;
use crate::{Change, Store, StoreError, Table};

/// A sweep starts once this many ended containers are listed.
pub(crate) const SWEEP_AFTER: usize = 32_768;
/// A sweep deletes this many rows in each commit, and two more for each container that ends in that
/// commit.
const SWEEP_STEP: usize = 64;

#[derive(Default)]
pub(crate) struct Ended {
    /// The ended containers that wait for the next sweep.
    waiting: Listed,
    sweep: Listed,
    /// The sweep has deleted the rows of ids below this.
    swept_to: u64,
    sweep_after: usize,
}

/// Some rows of [`Table::Ended`], and the containers in them.
#[derive(Default)]
struct Listed {
    rows: Vec<u64>,
    containers: BTreeSet<u64>,
}

impl Ended {
    pub fn load(store: &Store, sweep_after: usize) -> Result<Self, StoreError> {
        let mut waiting = Listed::default();
        store.each(Table::Ended, |row, ids: Vec<u64>| {
            waiting.rows.push(row);
            waiting.containers.extend(ids);
        })?;
        Ok(Self { waiting, sweep_after, ..Self::default() })
    }

    pub fn contains(&self, container: u64) -> bool {
        [&self.waiting, &self.sweep].iter().any(|listed| listed.containers.contains(&container))
    }

    /// Returns the changes that commit number `commit` should write, with its deletions of
    /// containers replaced by one list.
    pub fn defer(&mut self, commit: u64, changes: impl Iterator<Item = Change>) -> Vec<Change> {
        let (mut written, mut ended) = (Vec::new(), BTreeSet::new());
        for change in changes {
            if let Edit::Row { table: Table::Containers, id, ref body } = change.0 {
                if body.is_none() {
                    ended.insert(id);
                    continue;
                }
                // While lost books are rebuilt, a node can bring back an id that has ended.
                ended.remove(&id);
                while self.contains(id) {
                    self.sweep(usize::MAX, &mut written);
                }
            }
            written.push(change);
        }
        if !self.sweep.rows.is_empty() || self.waiting.containers.len() >= self.sweep_after {
            self.sweep(SWEEP_STEP + 2 * ended.len(), &mut written);
        }
        if !ended.is_empty() {
            written.push(Change::bytes(Table::Ended, commit, encode(&ended)));
            self.waiting.rows.push(commit);
            self.waiting.containers.extend(ended);
        }
        written
    }

    /// Continues the sweep, or starts one. The lists are deleted last, once all the rows that they
    /// name are gone.
    fn sweep(&mut self, most: usize, written: &mut Vec<Change>) {
        if self.sweep.rows.is_empty() {
            (self.sweep, self.swept_to) = (take(&mut self.waiting), 0);
        }
        let mut left = self.sweep.containers.range(self.swept_to..).copied();
        written.extend(left.by_ref().take(most).map(|id| Change::delete(Table::Containers, id)));
        match left.next() {
            Some(next) => self.swept_to = next,
            None => {
                let lists = take(&mut self.sweep).rows.into_iter();
                written.extend(lists.map(|row| Change::delete(Table::Ended, row)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_rows_less_the_lists_are_always_the_live_containers_and_few_rows_linger() {
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
        let (mut store, mut live) = (Store::in_memory().unwrap(), BTreeSet::new());
        for round in 0..400 {
            // In one round of 50, ids that have ended may come back.
            let new = if round % 50 == 0 { 0 } else { round * 20 }..round * 20 + 20;
            let mut changes = Vec::new();
            for id in (0..20).map(|_| random.random_range(new.clone())).collect::<Vec<u64>>() {
                live.insert(id);
                changes.push(Change::bytes(Table::Containers, id, Vec::new()));
            }
            let ended = live.extract_if(.., |_| random.random_bool(0.1));
            changes.extend(ended.map(|id| Change::delete(Table::Containers, id)));
            store.commit(changes).unwrap();

            let listed = Ended::load(&store, 0).unwrap();
            let rows = store.sizes(Table::Containers).unwrap();
            let ids = rows.iter().map(|(id, _)| *id).filter(|id| !listed.contains(*id));
            assert_eq!(BTreeSet::from_iter(ids), live);
            assert!(rows.len() < live.len() + 200 && listed.waiting.rows.len() < 20);
        }
    }
}
