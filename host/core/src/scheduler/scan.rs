//! Finding the nodes that have room for a shape, from the columns.
//!
//! The amounts rule out most nodes that do not fit, and for a plain shape on a plain node they are
//! all that the fit rule asks. Only the remaining cases read a node's record.

use rustc_hash::FxHashMap;

use crate::ledger::{Access, Columns, InternedShape, ShapeId};
use crate::policy::NodeTable;
use crate::{ClassId, Execution, Ledger, NodeId, limits};

/// One shape, made ready to be tried on many nodes.
pub(super) struct Probe<'a> {
    ledger: &'a Ledger,
    shape: &'a InternedShape,
    /// What must be free. Opportunistic work needs nothing to be.
    need: [u64; limits::RESOURCES],
    /// Whether the shape is guaranteed, and has neither a class nor devices.
    is_plain: bool,
}

impl<'a> Probe<'a> {
    #[inline]
    pub fn new(ledger: &'a Ledger, shape: &'a InternedShape) -> Self {
        let (size, mut need) = (&shape.plain.resources, [0; limits::RESOURCES]);
        let guaranteed = shape.plain.execution == Execution::Guaranteed;
        if guaranteed {
            need.iter_mut().zip(size.amounts()).for_each(|(need, amount)| *need = *amount);
        }
        let is_plain = guaranteed && shape.plain.class == ClassId(0) && !ledger.has_devices(size);
        Self { ledger, shape, need, is_plain }
    }

    #[inline]
    pub fn fits(&self, node: NodeId) -> bool {
        let columns = self.ledger.nodes.columns();
        let free = &columns.free[node.index() * columns.width..][..columns.width];
        let (may_fit, needs_rule) = self.screen(columns.access[node.index()], free);
        may_fit && (!needs_rule || self.fits_by_rule(node.0))
    }

    /// Whether the columns let the shape fit, and whether the whole rule has to confirm that.
    #[inline(always)]
    fn screen(&self, access: Access, free: &[u64]) -> (bool, bool) {
        let has_amounts =
            free.iter().zip(&self.need).fold(true, |all, (has, need)| all & (need <= has));
        (has_amounts & (access != Access::Closed), !self.is_plain | (access == Access::ByRule))
    }

    #[inline(never)]
    fn fits_by_rule(&self, node: u32) -> bool {
        self.ledger.fits_shape(self.ledger.node(NodeId(node)), self.shape, None)
    }

    /// Makes `table` hold those of these nodes that have room.
    pub fn gather(&self, nodes: &[u32], table: &mut NodeTable) {
        table.ids.clear();
        table.capacity.clear();
        table.free.clear();
        // With the width known, a row is compared and copied in a few instructions.
        for nodes in nodes.chunks(u64::BITS as usize) {
            match self.ledger.nodes.columns().width {
                2 => self.gather_rows(2, nodes, table),
                3 => self.gather_rows(3, nodes, table),
                width => self.gather_rows(width, nodes, table),
            }
        }
    }

    /// Copies the rows in one piece if they are neighbours and all fit, and says whether it did.
    /// Each of its tests is a loop of vector instructions.
    #[inline(always)]
    fn gather_run(&self, width: usize, nodes: &[u32], table: &mut NodeTable) -> bool {
        let (columns, first) = (self.ledger.nodes.columns(), nodes[0] as usize);
        let (rows, amounts) =
            (first..first + nodes.len(), first * width..(first + nodes.len()) * width);
        if !self.is_plain
            || nodes.last() != columns.ids.get(rows.end - 1)
            || columns.ids[rows.clone()] != *nodes
        {
            return false;
        }
        // Amounts are far below 2^63, so a shortfall sets the top bit of the difference.
        let shortfall = |free: &[u64]| {
            free.iter().zip(&self.need).fold(0, |all, (has, need)| all | has.wrapping_sub(*need))
        };
        let all_fit = columns.free[amounts.clone()]
            .chunks_exact(width)
            .fold(0, |all, free| all | shortfall(free))
            >> 63
            == 0
            && columns.access[rows]
                .iter()
                .fold(true, |all, access| all & (*access == Access::ByAmount));
        if all_fit {
            table.ids.extend_from_slice(nodes);
            table.capacity.extend_from_slice(&columns.capacity[amounts.clone()]);
            table.free.extend_from_slice(&columns.free[amounts]);
        }
        all_fit
    }

    /// The rows are first screened into a mask, so that the scan neither branches nor writes.
    #[inline(always)]
    fn gather_rows(&self, width: usize, nodes: &[u32], table: &mut NodeTable) {
        if self.gather_run(width, nodes, table) {
            return;
        }
        let Columns { capacity, free, access, .. } = self.ledger.nodes.columns();
        let (capacity, free, access) = (&capacity[..], &free[..], &access[..]);
        let (mut fitting, mut doubtful) = (0u64, 0u64);
        for id in nodes.iter().rev().map(|id| *id as usize) {
            let (may_fit, needs_rule) = self.screen(access[id], &free[id * width..][..width]);
            (fitting, doubtful) =
                (fitting << 1 | u64::from(may_fit), doubtful << 1 | u64::from(needs_rule));
        }
        for bit in set_bits(fitting & doubtful).filter(|bit| !self.fits_by_rule(nodes[*bit])) {
            fitting &= !(1 << bit);
        }
        let (first, rows) = (table.ids.len(), table.ids.len() + fitting.count_ones() as usize);
        table.ids.resize(rows, 0);
        table.capacity.resize(rows * width, 0);
        table.free.resize(rows * width, 0);
        let capacities = table.capacity[first * width..].chunks_exact_mut(width);
        let amounts = capacities.zip(table.free[first * width..].chunks_exact_mut(width));
        for ((id, amounts), bit) in
            table.ids[first..].iter_mut().zip(amounts).zip(set_bits(fitting))
        {
            *id = nodes[bit];
            amounts.0.copy_from_slice(&capacity[nodes[bit] as usize * width..][..width]);
            amounts.1.copy_from_slice(&free[nodes[bit] as usize * width..][..width]);
        }
    }
}

/// The places of the bits that are set, lowest first.
#[inline]
pub(super) fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

impl NodeTable {
    /// The rows of these nodes, whether they have room or not.
    pub(super) fn of(ledger: &Ledger, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        let (mut table, width) = (Self::default(), ledger.names.width());
        for node in nodes.into_iter().map(|id| ledger.node(id)) {
            table.ids.push(node.id.0);
            table.capacity.extend(node.spec.capacity.padded(width));
            table.free.extend(node.free().padded(width));
        }
        table
    }
}

/// Whether any node has room for a shape.
pub(super) fn fits_anywhere(ledger: &Ledger, shape: &InternedShape) -> bool {
    let (probe, mut all) =
        (Probe::new(ledger, shape), (0..ledger.nodes().len() as u32).map(NodeId));
    shape.plain.resources.fits_in(ledger.nodes.largest()) && all.any(|node| probe.fits(node))
}

/// Remembers which shapes fit nowhere, so that only nodes that have changed since are tried again.
#[derive(Default)]
pub(super) struct Misfits {
    /// How far the log of changed nodes had got when each was last tried.
    tried_at: FxHashMap<ShapeId, u64>,
}

impl Misfits {
    pub fn fits_nowhere(&mut self, ledger: &Ledger, shape: &InternedShape) -> bool {
        let columns = ledger.nodes.columns();
        let fits = match self.tried_at.remove(&shape.id).and_then(|at| columns.touched_since(at)) {
            Some(mut touched) => {
                let probe = Probe::new(ledger, shape);
                touched.any(|node| probe.fits(node))
            }
            None => fits_anywhere(ledger, shape),
        };
        if !fits {
            // By then, most entries are of shapes that no longer wait.
            if self.tried_at.len() > 2 * ledger.asks().len() {
                self.tried_at.clear();
            }
            self.tried_at.insert(shape.id, columns.log_end());
        }
        !fits
    }
}
