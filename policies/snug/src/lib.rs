//! Packs shared GPUs by looking ahead to when the cluster is full.
//!
//! **Formula.** `W before - W after`, where W is the node's GPU, in thousandths, that is likely to
//! end up unused if the demand mix goes on arriving; see `outlook.rs`. Without GPUs or a demand mix
//! it scores as `best-fit` does, and opportunistic work goes to the least loaded node.
//!
//! **Workload.** Clusters that run out of GPUs while fractions of them sit idle.
//!
//! **Tuning.** `chances` is how many arrivals a gap is expected to be offered. Raise it to count on
//! rarer shapes to fill gaps.

mod outlook;
#[cfg(test)]
mod tests;

use std::cell::RefMut;

use loomyard_policies_common::{MixCache, best_fit, gpu_resource};
use loomyard_sdk::scoring::roominess;
use loomyard_sdk::{
    CPU, DeviceChoice, Execution, MEMORY, NodeId, Nodes, Placement, Policy, Shape, cluster,
};
use outlook::{Outlook, Room};

loomyard_sdk::settings! {
    /// The least rise in likely waste wins.
    pub struct Snug {
        /// How many arrivals a gap on a device is expected to be offered before the cluster is full.
        chances: f64 = 30.0,
        /// Derived from the mix, and kept only to save work.
        #[serde(skip)]
        outlook: MixCache<Outlook> = MixCache::default(),
    }
}

impl Policy for Snug {
    fn validate(&self) -> Result<(), String> {
        if self.chances >= 1.0 {
            return Ok(());
        }
        Err("chances: must be at least 1, such as 30".into())
    }
}

impl Placement for Snug {
    fn score(&self, shape: &Shape, nodes: Nodes) -> Vec<f64> {
        if shape.execution == Execution::Opportunistic {
            return nodes.map(|node| roominess(shape, node));
        }
        let outlook = gpu_resource(shape).map(|gpu| self.outlook(gpu));
        let Some(outlook) = outlook.filter(|outlook| outlook.has_demand()) else {
            return best_fit(shape, nodes);
        };
        nodes.map(|node| {
            let (allowed, devices) =
                (outlook.allowed_on(node.id), cluster::node_devices(node.id, outlook.gpu));
            let mut room = Room { cpu: node.free[CPU], memory: node.free[MEMORY], devices };
            let before = outlook.waste(&room, &allowed);
            (room.cpu, room.memory) = (node.left(shape, CPU), node.left(shape, MEMORY));
            outlook.take(&mut room.devices, shape.resources[outlook.gpu as usize]);
            before - outlook.waste(&room, &allowed)
        })
    }
}

impl DeviceChoice for Snug {
    fn choose_device(&self, shape: &Shape, node: NodeId, resource: u32) -> u32 {
        let (devices, need) =
            (cluster::node_devices(node, resource), shape.resources[resource as usize]);
        self.outlook(resource).best_device(&devices, need as u32).unwrap_or(0) as u32
    }
}

impl Snug {
    fn outlook(&self, gpu: u32) -> RefMut<'_, Outlook> {
        self.outlook.get(gpu, || Outlook::of_demand(gpu, self.chances))
    }
}

loomyard_sdk::export!(Snug: Placement, DeviceChoice);
