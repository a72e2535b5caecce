//! The ranks of the hosts or racks that one ask wants, kept while it is served again and again.
//!
//! Without them, each of a large job's containers would read the leaf of every host that it names.

use std::collections::BinaryHeap;

use super::tree::Rank;
use crate::{AskId, Locality, NodeId};

/// The ask and the tree that the lists were made for. If any of this changes, they are dropped.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Owner {
    pub ask: AskId,
    pub widenings: u64,
    pub tree: u64,
}

/// A list holds the rank of every wanted node that has room, among others that are out of date.
#[derive(Default)]
pub(super) struct Shortlists {
    owner: Owner,
    /// By level: hosts, then racks.
    lists: [Option<BinaryHeap<Rank>>; 2],
}

impl Shortlists {
    pub fn pass_to(&mut self, owner: Owner) {
        if self.owner != owner {
            *self = Self { owner, lists: Default::default() };
        }
    }

    /// Notes a node's new rank. A list that has grown past `most` is mostly stale, and is dropped.
    #[inline]
    pub fn note(&mut self, rank: Rank, most: usize) {
        for list in &mut self.lists {
            list.take_if(|list| list.len() > most);
            list.iter_mut().for_each(|list| list.push(rank));
        }
    }

    pub fn any(&self) -> bool {
        self.lists.iter().any(Option::is_some)
    }

    pub fn has(&self, level: Locality) -> bool {
        self.lists.get(level as usize).is_some_and(Option::is_some)
    }

    pub fn make(&mut self, level: Locality, ranks: impl Iterator<Item = Rank>) {
        let ranks = ranks.filter(|rank| *rank != Rank::NO_ROOM);
        self.lists[level as usize] = Some(ranks.collect());
    }

    /// The best node that is still `wanted`, and is `usable` now.
    pub fn best(
        &mut self,
        level: Locality,
        rank_of: impl Fn(NodeId) -> Rank,
        wanted: impl Fn(NodeId) -> bool,
        usable: impl Fn(NodeId) -> bool,
    ) -> Option<Rank> {
        let list = self.lists[level as usize].as_mut()?;
        let (mut best, mut passed) = (None, Vec::new());
        while let Some(&rank) = list.peek() {
            let node = rank.node();
            if rank_of(node) == rank && wanted(node) {
                if usable(node) {
                    best = Some(rank);
                    break;
                }
                passed.push(rank);
            }
            list.pop();
        }
        list.extend(passed);
        best
    }
}
