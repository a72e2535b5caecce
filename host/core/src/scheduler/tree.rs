//! A tournament tree of nodes' scores.

use std::collections::BinaryHeap;
use std::iter::from_fn;

use crate::NodeId;
use crate::ledger::Node;

/// Four entries fill a cache line.
const FAN: usize = 4;

/// A node's score, then its tiebreak, then its id, packed so that one comparison decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(u128);

impl Rank {
    /// Below every score.
    pub const NO_ROOM: Self = Self(0);

    /// The score is not NaN.
    pub fn new(score: f64, node: &Node) -> Self {
        let tie = u64::from(node.books.tiebreak) << 32 | u64::from(node.id.0);
        Self(u128::from(sortable(score)) << 64 | u128::from(tie))
    }

    pub fn node(self) -> NodeId {
        NodeId(self.0 as u32)
    }

    pub fn score(self) -> f64 {
        let bits = (self.0 >> 64) as u64;
        f64::from_bits(if bits >> 63 == 1 { bits & !(1 << 63) } else { !bits })
    }

    pub fn is_refusal(self) -> bool {
        self.score() == f64::NEG_INFINITY
    }
}

/// Bits that sort as the float does. Adding zero makes the two zeros one.
fn sortable(score: f64) -> u64 {
    let bits = (score + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

/// Each entry is the best of its children. The leaves come last, by node id.
pub(super) struct Tree {
    entries: Vec<Rank>,
    first_leaf: usize,
}

impl Tree {
    /// Leaves room to grow, so that nodes that join one by one do not each rebuild it.
    fn inner_entries(nodes: usize) -> usize {
        (nodes + nodes / 8).div_ceil(FAN - 1).max(1)
    }

    pub fn bytes_for(nodes: usize) -> usize {
        (Self::inner_entries(nodes) * FAN + 1) * size_of::<Rank>()
    }

    pub fn new(nodes: usize) -> Self {
        let first_leaf = Self::inner_entries(nodes);
        Self { entries: vec![Rank::NO_ROOM; first_leaf * FAN + 1], first_leaf }
    }

    pub fn leaves(&self) -> usize {
        self.entries.len() - self.first_leaf
    }

    pub fn get(&self, node: NodeId) -> Rank {
        self.entries[self.first_leaf + node.index()]
    }

    pub fn set(&mut self, node: NodeId, mut rank: Rank) {
        let mut index = self.first_leaf + node.index();
        loop {
            let was = std::mem::replace(&mut self.entries[index], rank);
            let Some(parent) = parent(index).filter(|_| was != rank) else { return };
            let winner = self.entries[parent];
            if rank < winner {
                if was != winner {
                    return;
                }
                let siblings = self.entries[children(parent)].iter().copied();
                rank = siblings.fold(Rank::NO_ROOM, Rank::max);
            }
            index = parent;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries[0] == Rank::NO_ROOM
    }

    /// The nodes that have room, best first. The first costs nothing.
    pub fn descending(&self) -> impl Iterator<Item = Rank> {
        let mut subtrees = BinaryHeap::new();
        let mut last: Option<(Rank, usize)> = None;
        from_fn(move || {
            last = match last {
                None => Some((self.entries[0], 0)),
                Some((winner, top)) => {
                    // Only those that the winner beat on its way up can come second.
                    let mut index = self.first_leaf + winner.node().index();
                    while let Some(above) = parent(index).filter(|_| index != top) {
                        let beaten = children(above).filter(|sibling| *sibling != index);
                        let ranked = beaten.map(|sibling| (self.entries[sibling], sibling));
                        subtrees.extend(ranked.filter(|(rank, _)| *rank != Rank::NO_ROOM));
                        index = above;
                    }
                    subtrees.pop()
                }
            };
            last.map(|(rank, _)| rank).filter(|rank| *rank != Rank::NO_ROOM)
        })
        .fuse()
    }
}

fn parent(index: usize) -> Option<usize> {
    Some(index.checked_sub(1)? / FAN)
}

fn children(index: usize) -> std::ops::Range<usize> {
    index * FAN + 1..(index + 1) * FAN + 1
}
