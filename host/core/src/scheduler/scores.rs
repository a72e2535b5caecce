//! Asking the placement policy for scores, and keeping them.
//!
//! A score depends only on the shape and the node, so each shape keeps a tree of every node's
//! score and asks again only about the nodes that changed since it last looked.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::policies::Policies;
use super::shortlist::{Owner, Shortlists};
use super::tree::{Rank, Tree};
use crate::ledger::{Ask, InternedShape, Node, ShapeId};
use crate::policy::{Hook, MAX_ROWS, NodeTable, Question, Reads, check, native};
use crate::{Arm, AskId, Ledger, NodeId, Resources};

/// The policy faulted, and has been blamed.
pub(super) struct Faulted;

/// Kept between calls, to save allocations.
#[derive(Default)]
pub(super) struct Buffers {
    table: NodeTable,
    scores: Vec<f64>,
}

impl NodeTable {
    pub(super) fn push(&mut self, node: &Node, width: usize) {
        self.ids.push(node.id.0);
        self.capacity.extend(node.spec.capacity.padded(width));
        self.free.extend(node.books.free.padded(width));
    }
}

/// Scores nodes for one ask.
pub(super) struct Scorer<'a> {
    pub ledger: &'a Arc<Ledger>,
    pub arm: Arm,
    pub ask: AskId,
    pub shape: &'a InternedShape,
    /// Without one, the native default answers.
    pub policies: Option<&'a mut Policies>,
    pub buffers: &'a mut Buffers,
}

impl Scorer<'_> {
    /// Scores nodes that have room, in batches.
    pub fn score<'n>(
        &mut self,
        nodes: impl Iterator<Item = &'n Node>,
        mut each: impl FnMut(Rank),
    ) -> Result<Reads, Faulted> {
        let (mut nodes, mut reads) = (nodes.fuse(), Reads::default());
        let (width, shape) = (self.ledger.names.width(), &self.shape.plain);
        let Buffers { table, scores } = self.buffers;
        loop {
            table.ids.clear();
            table.capacity.clear();
            table.free.clear();
            nodes.by_ref().take(MAX_ROWS).for_each(|node| table.push(node, width));
            if table.ids.is_empty() {
                return Ok(reads);
            }
            scores.clear();
            if let Some(policies) = &mut self.policies {
                let question = || Question::Score { shape: shape.clone(), nodes: table.clone() };
                let ask = Some(self.ask);
                let read = policies.consult(
                    (self.arm, Hook::Placement),
                    self.ledger,
                    ask,
                    question,
                    |policy, context| {
                        let read = policy.score(context, shape, table, scores)?;
                        check::scores(scores, table.ids.len()).map(|()| read)
                    },
                );
                reads.demand_mix |= read.ok_or(Faulted)?.demand_mix;
            } else {
                native::score(&**self.ledger, shape, table, scores);
            }
            for (id, score) in table.ids.iter().zip(&*scores) {
                each(Rank::new(*score, &self.ledger.nodes[NodeId(*id)]));
            }
        }
    }
}

struct Entry {
    tree: Tree,
    /// How far it has read the log of changed nodes.
    cursor: u64,
    /// The revision of the demand mix, if any of its scores read that.
    mix: Option<u64>,
    built_at: u64,
    used_at: u64,
}

#[derive(Default)]
pub(super) struct ScoreCache {
    pub trees: Trees,
    pub buffers: Buffers,
}

#[derive(Default)]
pub(super) struct Trees {
    /// By the serial of the policy, so that arms share trees only if they share that.
    entries: FxHashMap<(u64, ShapeId), Entry>,
    /// Each arm's policy, and the largest node, which every score may depend on.
    valid_for: ([u64; 2], Resources),
    uses: u64,
    /// The newest shape that has been searched for.
    newest: ShapeId,
    shortlists: Shortlists,
}

impl Trees {
    /// A shape that is asked for only once would just push out trees that are in use.
    pub fn would_pay(&mut self, ledger: &Ledger, ask: &Ask) -> bool {
        let shape = ask.shape().id;
        let seen = shape <= self.newest;
        self.newest = self.newest.max(shape);
        (seen || ask.pending > 1) && Self::most(ledger) > 0
    }

    /// How many trees the budget has room for.
    fn most(ledger: &Ledger) -> usize {
        ((ledger.config.score_cache_mib as usize) << 20) / Tree::bytes_for(ledger.nodes().len())
    }

    /// The scorer's shape's tree, brought up to date. A fault drops it.
    pub fn refresh(
        &mut self,
        scorer: &mut Scorer<'_>,
        serials: [u64; 2],
    ) -> Result<(&Tree, &mut Shortlists), Faulted> {
        let (ledger, shape) = (scorer.ledger, scorer.shape);
        let key = (serials[scorer.arm as usize], shape.id);
        if (serials, &ledger.nodes.largest) != (self.valid_for.0, &self.valid_for.1) {
            let same_largest = ledger.nodes.largest == self.valid_for.1;
            self.entries.retain(|(serial, _), _| same_largest && serials.contains(serial));
            self.valid_for = (serials, ledger.nodes.largest.clone());
        }
        let has_room = |node: &Node| ledger.has_room(node, shape, None);
        let mix = ledger.shapes.mix_revision;
        let kept = self.entries.remove(&key).filter(|entry| {
            entry.mix.is_none_or(|read| read == mix) && ledger.nodes().len() <= entry.tree.leaves()
        });
        let behind =
            kept.and_then(|entry| Some((ledger.nodes.touched_since(entry.cursor)?, entry)));
        self.uses += 1;
        let built_at = behind.as_ref().map_or(self.uses, |(_, entry)| entry.built_at);
        let widenings = ledger.asks[&scorer.ask].books.widenings;
        self.shortlists.pass_to(Owner { ask: scorer.ask, widenings, tree: built_at });
        let (tree, read_mix) = match behind {
            Some((touched, Entry { tree, mix, .. })) => {
                // Both closures write to the tree, though never at the same time.
                let tree = std::cell::RefCell::new(tree);
                let roomy = touched.filter(|node| {
                    let fits = has_room(node);
                    if !fits {
                        tree.borrow_mut().set(node.id, Rank::NO_ROOM);
                    }
                    fits
                });
                let reads = scorer.score(roomy, |rank| {
                    tree.borrow_mut().set(rank.node(), rank);
                    self.shortlists.note(rank, 2 * ledger.nodes().len());
                })?;
                (tree.into_inner(), reads.demand_mix || mix.is_some())
            }
            None => {
                self.make_room(Self::most(ledger));
                let mut tree = Tree::new(ledger.nodes().len());
                let roomy = ledger.nodes().iter().filter(|node| has_room(node));
                let reads = scorer.score(roomy, |rank| tree.set(rank.node(), rank))?;
                (tree, reads.demand_mix)
            }
        };
        let (cursor, mix) = (ledger.nodes.log_end(), read_mix.then_some(mix));
        let entry = Entry { tree, cursor, mix, built_at, used_at: self.uses };
        Ok((&self.entries.entry(key).insert_entry(entry).into_mut().tree, &mut self.shortlists))
    }

    /// Drops the least recently used trees, until one more fits.
    fn make_room(&mut self, most: usize) {
        while self.entries.len() >= most
            && let Some((&shape, _)) = self.entries.iter().min_by_key(|(_, entry)| entry.used_at)
        {
            self.entries.remove(&shape);
        }
    }
}
