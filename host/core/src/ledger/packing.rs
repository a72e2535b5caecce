//! How well the cluster is packed.

use super::{Ledger, Node};
use crate::{Execution, Shape};

/// Only the commonest shapes are judged, since each is tried on every node.
const SHAPES: usize = 32;

/// The state of the open nodes at one moment. Shares are from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packing {
    /// For each resource, the share that is free where a typical ask for it does not fit.
    pub stranded: Vec<f64>,
    /// The share of the nodes that have any container.
    pub nodes_used: f64,
}

impl Ledger {
    /// It takes time in proportion to the nodes.
    pub fn packing(&self) -> Packing {
        let open = || self.nodes().iter().filter(|node| node.is_open());
        let width = self.names.width();
        let (mut unusable, mut asked) = (vec![0.0; width], vec![0.0; width]);
        let guaranteed = |(shape, _): &&(Shape, u64)| shape.execution == Execution::Guaranteed;
        for (Shape { resources: need, .. }, count) in
            self.shapes.mix.iter().filter(guaranteed).take(SHAPES)
        {
            let fits = |node: &Node| {
                need.fits_in(&node.books.free)
                    && self.names.devices().all(|i| node.fits_devices(i, need.get(i)))
            };
            let left: crate::Resources =
                open().filter(|node| !fits(node)).map(|node| &node.books.free).sum();
            for index in (0..width).filter(|index| need.get(*index) > 0) {
                unusable[index] += *count as f64 * left.get(index) as f64;
                asked[index] += *count as f64;
            }
        }
        let share = |i: usize| unusable[i] / (asked[i] * self.capacity().get(i) as f64).max(1.0);
        let used = open().filter(|node| !node.books.containers.is_empty()).count();
        Packing {
            stranded: (0..width).map(share).collect(),
            nodes_used: used as f64 / open().count().max(1) as f64,
        }
    }
}
