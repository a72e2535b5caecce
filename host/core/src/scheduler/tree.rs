//! A tournament tree of nodes' scores.
//!
//! A cluster has one for each shape, and every change to a node is written to each of them, so it
//! is kept small. A leaf is only a score. Whatever needs a whole rank is given the column of
//! tiebreaks, which all trees share.

use std::collections::BinaryHeap;
use std::iter::from_fn;

use super::scan::set_bits;
use crate::NodeId;
use crate::sorted_set::sortable;

/// How many leaves have one winner. They fill two cache lines.
const BLOCK: usize = 16;
/// How many winners have one above them. They fill one cache line.
const FAN: usize = 4;

/// A node's score, then its tiebreak, then its id, packed so that one comparison decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(u128);

impl Rank {
    /// Below every score.
    pub const NO_ROOM: Self = Self(0);

    /// The score is not NaN.
    #[inline]
    pub fn new(score: f64, node: NodeId, tiebreaks: &[u32]) -> Self {
        Self::of_leaf(sortable(score), node.index(), tiebreaks)
    }

    #[inline]
    fn of_leaf(leaf: u64, node: usize, tiebreaks: &[u32]) -> Self {
        if leaf == 0 {
            return Self::NO_ROOM;
        }
        Self(u128::from(leaf) << 64 | u128::from(u64::from(tiebreaks[node]) << 32 | node as u64))
    }

    #[inline]
    fn leaf(self) -> u64 {
        (self.0 >> 64) as u64
    }

    #[inline]
    pub fn node(self) -> NodeId {
        NodeId(self.0 as u32)
    }

    pub fn score(self) -> f64 {
        let bits = self.leaf();
        f64::from_bits(if bits >> 63 == 1 { bits & !(1 << 63) } else { !bits })
    }

    pub fn is_refusal(self) -> bool {
        self.score() == f64::NEG_INFINITY
    }
}

pub(super) struct Tree {
    /// By node id. A node with no room has 0.
    leaves: Box<[u64]>,
    /// Each is the best of its children. The winners of the blocks of leaves come last.
    winners: Box<[Rank]>,
    first_block: usize,
}

/// A part of the tree that a descent has not opened yet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Winner(usize),
    Leaf,
}

impl Tree {
    /// It leaves room to grow, so that nodes that join one by one do not each rebuild it.
    fn inner_winners(nodes: usize) -> usize {
        (nodes + nodes / 8).div_ceil(BLOCK * (FAN - 1)).max(1)
    }

    fn blocks(nodes: usize) -> usize {
        Self::inner_winners(nodes) * (FAN - 1) + 1
    }

    pub fn bytes_for(nodes: usize) -> usize {
        let winners = Self::inner_winners(nodes) + Self::blocks(nodes);
        Self::blocks(nodes) * BLOCK * size_of::<u64>() + winners * size_of::<Rank>()
    }

    /// A tree in which no node has room.
    pub fn new(nodes: usize) -> Self {
        let (first_block, blocks) = (Self::inner_winners(nodes), Self::blocks(nodes));
        let (leaves, winners) =
            (vec![0; blocks * BLOCK], vec![Rank::NO_ROOM; first_block + blocks]);
        Self { leaves: leaves.into(), winners: winners.into(), first_block }
    }

    /// Writes a score alone. Call [`find_winners`](Self::find_winners) or
    /// [`repair`](Self::repair) after the last.
    #[inline]
    pub fn set_leaf(&mut self, node: NodeId, score: f64) {
        self.leaves[node.index()] = sortable(score);
    }

    /// As [`set_leaf`](Self::set_leaf), for a node with no room.
    #[inline]
    pub fn clear_leaf(&mut self, node: NodeId) {
        self.leaves[node.index()] = 0;
    }

    pub fn find_winners(&mut self, tiebreaks: &[u32]) {
        for block in 0..self.winners.len() - self.first_block {
            self.winners[self.first_block + block] = self.best_of_block(block, tiebreaks);
        }
        self.find_inner_winners();
    }

    fn find_inner_winners(&mut self) {
        for index in (0..self.first_block).rev() {
            self.winners[index] = self.best_of_children(index);
        }
    }

    pub fn leaves(&self) -> usize {
        self.leaves.len()
    }

    #[inline]
    pub fn get(&self, node: NodeId, tiebreaks: &[u32]) -> Rank {
        Rank::of_leaf(self.leaves[node.index()], node.index(), tiebreaks)
    }

    /// Finds the winners again after these nodes' leaves have been written.
    ///
    /// Most of them neither were nor are the best of their block. Those that may be are picked out
    /// in a loop with no branch, which lets the processor fetch many blocks at once.
    pub fn repair(&mut self, nodes: &[u32], tiebreaks: &[u32]) {
        let is_wholesale = nodes.len() > self.first_block;
        for nodes in nodes.chunks(u64::BITS as usize) {
            let contenders = nodes.iter().rev().fold(0, |mask, &node| {
                let winner = self.winners[self.first_block + node as usize / BLOCK];
                let contends =
                    (self.leaves[node as usize] >= winner.leaf()) | (winner.node().0 == node);
                mask << 1 | u64::from(contends)
            });
            for node in set_bits(contenders).map(|bit| NodeId(nodes[bit])) {
                let block = node.index() / BLOCK;
                let (rank, winner) =
                    (self.get(node, tiebreaks), self.winners[self.first_block + block]);
                let has_fallen = (winner.node() == node) & (rank < winner);
                let best = if has_fallen {
                    self.best_of_block(block, tiebreaks)
                } else {
                    rank.max(winner)
                };
                if is_wholesale {
                    self.winners[self.first_block + block] = best;
                } else if best != winner {
                    self.set_winner(self.first_block + block, best);
                }
            }
        }
        if is_wholesale {
            self.find_inner_winners();
        }
    }

    fn set_winner(&mut self, mut index: usize, mut rank: Rank) {
        loop {
            let was = std::mem::replace(&mut self.winners[index], rank);
            let Some(parent) = index.checked_sub(1).map(|index| index / FAN) else { return };
            let winner = self.winners[parent];
            if rank < winner {
                if was != winner {
                    return;
                }
                rank = self.best_of_children(parent);
            }
            index = parent;
        }
    }

    fn best_of_block(&self, block: usize, tiebreaks: &[u32]) -> Rank {
        let (first, mut best) = (block * BLOCK, Rank::NO_ROOM);
        let leaves = &self.leaves[first..][..BLOCK];
        let top = leaves.iter().copied().fold(0, u64::max);
        let tied = leaves.iter().rev().fold(0, |tied, leaf| tied << 1 | u64::from(*leaf == top));
        for bit in set_bits(if top == 0 { 0 } else { tied }) {
            best = best.max(Rank::of_leaf(top, first + bit, tiebreaks));
        }
        best
    }

    #[inline]
    fn best_of_children(&self, index: usize) -> Rank {
        self.winners[index * FAN + 1..][..FAN].iter().copied().fold(Rank::NO_ROOM, Rank::max)
    }

    pub fn is_empty(&self) -> bool {
        self.winners[0] == Rank::NO_ROOM
    }

    /// The nodes that have room, best first. The first costs nothing.
    pub fn descending(&self, tiebreaks: &[u32]) -> impl Iterator<Item = Rank> {
        let (mut unopened, mut started) = (BinaryHeap::new(), false);
        let rest = from_fn(move || {
            if !std::mem::replace(&mut started, true) {
                unopened.push((self.winners[0], Part::Winner(0)));
            }
            loop {
                match unopened.pop().filter(|(rank, _)| *rank != Rank::NO_ROOM)? {
                    (rank, Part::Leaf) if rank == self.winners[0] => {}
                    (rank, Part::Leaf) => return Some(rank),
                    (_, Part::Winner(index)) if index < self.first_block => {
                        let children = index * FAN + 1..=index * FAN + FAN;
                        unopened.extend(
                            children.map(|child| (self.winners[child], Part::Winner(child))),
                        );
                    }
                    (_, Part::Winner(index)) => {
                        let nodes = ((index - self.first_block) * BLOCK..).take(BLOCK);
                        unopened
                            .extend(nodes.map(|node| {
                                (self.get(NodeId(node as u32), tiebreaks), Part::Leaf)
                            }));
                    }
                }
            }
        });
        (!self.is_empty()).then_some(self.winners[0]).into_iter().chain(rest)
    }
}
