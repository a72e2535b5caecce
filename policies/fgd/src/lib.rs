//! Fragmentation gradient descent, from Weng et al., "Beware of Fragmentation" (USENIX ATC 2023).
//!
//! **Formula.** `100 sigmoid((F before - F after) / 1000)`, cut to a whole number, with the best
//! device. F is the node's free GPU, in thousandths, that a typical container could not use; see
//! `fragmentation.rs`. Without GPUs or a demand mix it scores as `best-fit` does, and opportunistic
//! work goes to the least loaded node.
//!
//! **Workload.** Clusters that run out of GPUs while fractions of them sit idle.
//!
//! **Tuning.** `coverage` is the share of recent demand that counts as typical. Raise it to protect
//! rare large shapes; lower it to score faster, since the cost grows with the typical shapes.

mod fragmentation;

use std::cell::RefMut;

use fragmentation::Typical;
use loomyard_policies_common::{MixCache, best_fit, gpu_resource};
use loomyard_sdk::scoring::roominess;
use loomyard_sdk::{CPU, DeviceChoice, Execution, NodeId, Nodes, Placement, Policy, Shape};

loomyard_sdk::settings! {
    /// The steepest fall in fragmentation wins.
    pub struct Fgd {
        /// The share of the demand mix, commonest shapes first, that fragmentation is measured for.
        coverage: f64 = 0.95,
        /// Derived from the mix, and kept only to save work.
        #[serde(skip)]
        typical: MixCache<Typical> = MixCache::default(),
    }
}

impl Policy for Fgd {
    fn validate(&self) -> Result<(), String> {
        if self.coverage > 0.0 && self.coverage <= 1.0 {
            return Ok(());
        }
        Err("coverage: must be above 0 and at most 1, such as 0.95".into())
    }
}

impl Placement for Fgd {
    fn score(&self, shape: &Shape, nodes: Nodes) -> Vec<f64> {
        if shape.execution == Execution::Opportunistic {
            return nodes.map(|node| roominess(shape, node));
        }
        match gpu_resource(shape).map(|gpu| self.typical(gpu)) {
            Some(typical) if !typical.is_empty() => {
                nodes.map(|node| typical.best_placement(shape, node.id, node.free[CPU]).score)
            }
            _ => best_fit(shape, nodes),
        }
    }
}

impl DeviceChoice for Fgd {
    fn choose_device(&self, shape: &Shape, node: NodeId, resource: u32) -> u32 {
        // This hook is not told the node's free CPU, so the device is chosen as if CPU were ample.
        self.typical(resource).best_placement(shape, node, u64::MAX).device
    }
}

impl Fgd {
    fn typical(&self, gpu: u32) -> RefMut<'_, Typical> {
        self.typical.get(gpu, || Typical::of_demand(gpu, self.coverage))
    }
}

loomyard_sdk::export!(Fgd: Placement, DeviceChoice);

#[cfg(test)]
mod tests;
