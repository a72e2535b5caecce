//! Finding the nodes that have room for a shape, from the columns.
//!
//! The amounts rule out most nodes that do not fit, and for a plain shape on a plain node they are
//! all that the fit rule asks. Only the remaining cases read a node's record.

use rustc_hash::FxHashMap;

use crate::ledger::{Access, InternedShape, ShapeId};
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
        self.decide(node, columns.access[node.index()], free)
    }

    #[inline(always)]
    fn decide(&self, node: NodeId, access: Access, free: &[u64]) -> bool {
        let has_amounts =
            free.iter().zip(&self.need).fold(true, |all, (has, need)| all & (need <= has));
        if self.is_plain && access != Access::ByRule {
            return has_amounts & (access == Access::ByAmount);
        }
        has_amounts && access != Access::Closed && self.fits_by_rule(node)
    }

    #[inline(never)]
    fn fits_by_rule(&self, node: NodeId) -> bool {
        self.ledger.fits_shape(self.ledger.node(node), self.shape, None)
    }

    /// Makes `table` hold those of these nodes that have room.
    pub fn gather(&self, nodes: impl ExactSizeIterator<Item = u32>, table: &mut NodeTable) {
        // With the width known, a row is compared and copied in a few vector instructions.
        match self.ledger.nodes.columns().width {
            2 => self.gather_rows(2, nodes, table),
            3 => self.gather_rows(3, nodes, table),
            width => self.gather_rows(width, nodes, table),
        }
    }

    /// Every row is written, and kept only if it fits, so that the loop has no branch to mispredict.
    #[inline(always)]
    fn gather_rows(
        &self,
        width: usize,
        nodes: impl ExactSizeIterator<Item = u32>,
        table: &mut NodeTable,
    ) {
        let (columns, mut rows) = (self.ledger.nodes.columns(), 0);
        table.resize(nodes.len(), width);
        let (ids, capacities, frees) =
            (&mut table.ids[..], &mut table.capacity[..], &mut table.free[..]);
        for id in nodes {
            let (from, to) = (id as usize * width, rows * width);
            let free = &columns.free[from..][..width];
            ids[rows] = id;
            capacities[to..][..width].copy_from_slice(&columns.capacity[from..][..width]);
            frees[to..][..width].copy_from_slice(free);
            rows += usize::from(self.decide(NodeId(id), columns.access[id as usize], free));
        }
        table.resize(rows, width);
    }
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

    #[inline]
    fn resize(&mut self, rows: usize, width: usize) {
        self.ids.resize(rows, 0);
        self.capacity.resize(rows * width, 0);
        self.free.resize(rows * width, 0);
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
