//! The ranks of the hosts or racks that an ask wants, kept while it is served again and again.
//!
//! Without them, each of a large job's containers would read the leaf of every host that it names.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::tree::Rank;
use crate::{AskId, Ledger, Locality, NodeId};

/// For fewer wanted nodes than this, reading them all is as quick as keeping a list.
const SHORTEST: usize = 32;

/// What a list was made from. If either changes, the list is dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Source {
    /// How often the ask had gained a host or a rack.
    pub widenings: u64,
    /// The number of the tree.
    pub tree: u64,
}

/// It holds the rank of every wanted node that has room, among others that are out of date.
struct Shortlist {
    source: Source,
    ranks: BinaryHeap<Rank>,
    /// How many nodes were wanted when it was made.
    wanted: usize,
    /// How far it has read the log of changed nodes.
    cursor: u64,
}

/// What a search knows of each node, for one ask at one level.
pub(super) trait Judge {
    fn rank(&self, node: NodeId) -> Rank;
    /// Whether the ask still names it, or its rack.
    fn is_wanted(&self, node: NodeId) -> bool;
    /// Whether the ask's own rules allow it at present.
    fn is_usable(&self, node: NodeId) -> bool;
}

#[derive(Default)]
pub(super) struct Shortlists(FxHashMap<(AskId, Locality), Shortlist>);

impl Shortlists {
    /// The best node by the list that is kept. There is no answer if no list is kept, or if making
    /// it afresh would be quicker than catching up.
    pub fn best_kept(
        &mut self,
        ledger: &Ledger,
        key: (AskId, Locality),
        source: Source,
        judge: &impl Judge,
    ) -> Option<Option<Rank>> {
        let (list, columns) = (self.0.get_mut(&key)?, ledger.nodes.columns());
        let behind = (columns.log_end() - list.cursor) as usize;
        let is_useful = list.source == source && behind.max(list.ranks.len() / 3) <= list.wanted;
        let touched = columns.touched_since(list.cursor).filter(|_| is_useful)?;
        list.add(touched.filter(|node| judge.is_wanted(*node)), judge);
        list.cursor = columns.log_end();
        Some(list.best(judge))
    }

    /// The best of the wanted nodes. If there are many, their list is kept.
    pub fn best_afresh(
        &mut self,
        ledger: &Ledger,
        key: (AskId, Locality),
        source: Source,
        wanted: impl Iterator<Item = NodeId>,
        judge: &impl Judge,
    ) -> Option<Rank> {
        let wanted = Vec::from_iter(wanted);
        if wanted.len() < SHORTEST {
            let roomy = wanted
                .into_iter()
                .map(|node| judge.rank(node))
                .filter(|rank| *rank != Rank::NO_ROOM);
            return roomy.filter(|rank| judge.is_usable(rank.node())).max();
        }
        let cursor = ledger.nodes.columns().log_end();
        let mut list = Shortlist { source, ranks: BinaryHeap::new(), wanted: wanted.len(), cursor };
        list.add(wanted.into_iter(), judge);
        self.0.entry(key).insert_entry(list).into_mut().best(judge)
    }

    /// Drops the lists of asks that no longer wait, and those that have fallen too far behind.
    pub fn sweep(&mut self, ledger: &Ledger) {
        let end = ledger.nodes.columns().log_end();
        let waits = |ask: AskId| ledger.asks.get(&ask).is_some_and(|ask| ask.pending > 0);
        self.0.retain(|key, list| end - list.cursor <= list.wanted as u64 && waits(key.0));
    }
}

impl Shortlist {
    fn add(&mut self, nodes: impl Iterator<Item = NodeId>, judge: &impl Judge) {
        self.ranks.extend(nodes.map(|node| judge.rank(node)).filter(|rank| *rank != Rank::NO_ROOM));
    }

    fn best(&mut self, judge: &impl Judge) -> Option<Rank> {
        let (mut best, mut passed) = (None, Vec::new());
        while let Some(&rank) = self.ranks.peek() {
            let node = rank.node();
            if judge.rank(node) == rank && judge.is_wanted(node) {
                if judge.is_usable(node) {
                    best = Some(rank);
                    break;
                }
                passed.push(rank);
            }
            self.ranks.pop();
        }
        self.ranks.extend(passed);
        best
    }
}
