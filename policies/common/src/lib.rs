//! What the shipped policies share. It is kept out of the SDK, so that it is free to change.

#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

use std::cell::{RefCell, RefMut};

use loomyard_sdk::scoring::Packing;
use loomyard_sdk::{Nodes, Shape, cluster};
use serde::{Deserialize, Serialize};

/// Something derived from the demand mix for one device resource, and kept only to save work.
#[derive(Debug)]
pub struct MixCache<T>(RefCell<Option<((u64, u32), T)>>);

impl<T> Default for MixCache<T> {
    fn default() -> Self {
        Self(RefCell::new(None))
    }
}

impl<T> MixCache<T> {
    /// Calls `derive` only if the mix or the resource has changed since the last call.
    pub fn get(&self, gpu: u32, derive: impl FnOnce() -> T) -> RefMut<'_, T> {
        let key = (cluster::demand_mix_revision(), gpu);
        RefMut::map(self.0.borrow_mut(), |kept| {
            kept.take_if(|(old, _)| *old != key);
            &mut kept.get_or_insert_with(|| (key, derive())).1
        })
    }
}

/// The device resource that the shape needs or, failing that, the first that any node has.
pub fn gpu_resource(shape: &Shape) -> Option<u32> {
    let devices = cluster::device_resources();
    let first_in = |amounts: &[u64]| devices.iter().copied().find(|&i| amounts[i as usize] > 0);
    first_in(&shape.resources).or_else(|| first_in(&cluster::largest_node()))
}

/// What `best-fit` gives guaranteed work.
pub fn best_fit(shape: &Shape, nodes: Nodes) -> Vec<f64> {
    let left = |need, free, largest| if free > need { (free - need) / largest } else { 0.0 };
    Packing::of_cluster().score_each(shape, nodes, left)
}

/// Whose use of the cluster an order policy counts.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Owner {
    /// The app's own.
    App,
    /// That of all its user's apps.
    User,
}

/// The greatest of these amounts over the capacity, among the resources that the cluster has.
pub fn dominant_share(amounts: impl IntoIterator<Item = f64>, capacity: &[u64]) -> f64 {
    let held = amounts.into_iter().zip(capacity).filter(|(_, all)| **all > 0);
    held.map(|(amount, all)| amount / *all as f64).fold(0.0, f64::max)
}
