//! A copy of what a search reads of each node, in flat columns.
//!
//! A node's record is several cache lines long. A scan of these columns reads a few words for each
//! node instead, and a policy's table is gathered from them.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Node;
use crate::change_log::ChangeLog;
use crate::{NodeId, limits};

/// How much of the fit rule a node's free room decides, for a guaranteed shape that has no class
/// and needs no device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Access {
    /// Nothing fits.
    #[default]
    Closed,
    /// The shape fits if its amounts do.
    ByAmount,
    /// The amounts are not enough to tell, because of a taint or a reservation.
    ByRule,
}

impl Access {
    fn of(node: &Node) -> Self {
        if !node.is_open() || node.containers().len() >= limits::CONTAINERS_ON_NODE {
            Self::Closed
        } else if node.spec.taints.is_empty() && node.reservations().is_empty() {
            Self::ByAmount
        } else {
            Self::ByRule
        }
    }
}

/// Each column is indexed by node id. `capacity` and `free` have `width` amounts for each node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Columns {
    pub width: usize,
    pub ids: Vec<u32>,
    pub capacity: Vec<u64>,
    pub free: Vec<u64>,
    pub access: Vec<Access>,
    /// A hash of the node's name, which breaks ties between equal scores.
    pub tiebreak: Vec<u32>,
    /// The nodes whose score may have changed.
    log: ChangeLog<NodeId>,
    /// The low bits of the position of each node's latest entry in the log.
    logged_at: Vec<u32>,
}

impl Columns {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// Copies a node that is new, or whose description has changed.
    pub fn describe(&mut self, node: &Node, seed: u64) {
        let (row, width) = (node.id.index(), self.width);
        let rows = self.access.len().max(row + 1);
        self.ids.extend(self.ids.len() as u32..rows as u32);
        self.capacity.resize(rows * width, 0);
        self.free.resize(rows * width, 0);
        self.access.resize(rows, Access::Closed);
        self.tiebreak.resize(rows, 0);
        self.logged_at.resize(rows, 0);
        self.tiebreak[row] = xxh3_64_with_seed(node.name.as_bytes(), seed) as u32;
        for (index, amount) in self.capacity[row * width..][..width].iter_mut().enumerate() {
            *amount = node.spec.capacity.get(index);
        }
        self.touch(node);
    }

    /// Copies a node's room, and notes that its scores may have changed.
    pub fn touch(&mut self, node: &Node) {
        let (row, width) = (node.id.index(), self.width);
        for (index, amount) in self.free[row * width..][..width].iter_mut().enumerate() {
            *amount = node.free().get(index);
        }
        self.access[row] = Access::of(node);
        self.logged_at[row] = self.log.end() as u32;
        self.log.push(node.id, self.access.len());
    }

    /// Whether the node's row is what [`describe`](Self::describe) would make it.
    pub fn agree_with(&self, node: &Node) -> bool {
        let (row, width) = (node.id.index(), self.width);
        let amounts = |column: &[u64]| Vec::from(&column[row * width..][..width]);
        self.access[row] == Access::of(node)
            && node.spec.capacity.padded(width).eq(amounts(&self.capacity))
            && node.free().padded(width).eq(amounts(&self.free))
    }

    pub fn log_end(&self) -> u64 {
        self.log.end()
    }

    /// Each node touched since a position, once, unless the log no longer reaches back that far.
    #[inline]
    pub fn touched_since(&self, position: u64) -> Option<impl Iterator<Item = NodeId>> {
        let entries = self.log.since(position)?.zip(position..);
        Some(entries.filter(|(id, at)| self.logged_at[id.index()] == *at as u32).map(|(id, _)| id))
    }
}
