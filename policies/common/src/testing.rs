//! Fake GPU clusters.

use loomyard_sdk::testing::{Cluster, FakeNode, shape};

/// A node with so many thousandths free on each GPU.
pub fn node(gpus: &[u32]) -> FakeNode {
    FakeNode::new([16, 64, 4000]).with_gpus(gpus)
}

/// `mix` has the resources and the count of each shape in the demand mix.
pub fn cluster<const N: usize>(nodes: [FakeNode; N], mix: &[([u64; 3], u64)]) -> Cluster {
    let mut cluster = Cluster::of(nodes);
    cluster.demand_mix = mix.iter().map(|&(resources, count)| (shape(resources), count)).collect();
    cluster
}
