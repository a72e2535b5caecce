//! Takes any node that fits, and any device that fits, with equal chance.
//!
//! **Formula.** A hash of the host's seed for this container and the node's id, scaled to 0-100.
//! The device is drawn the same way from those with room. A replay makes the same choices.
//!
//! **Workload.** None: it is the baseline that other policies should beat.
//!
//! **Tuning.** It has no settings. Change the run's seed for other draws. Its scores depend on the
//! ask, so they are not cached.

use loomyard_sdk::{
    DeviceChoice, NodeId, Nodes, Placement, Policy, ScoreScope, Shape, asks, cluster,
};

loomyard_sdk::settings! {
    /// Chance decides.
    pub struct Random;
}

impl Policy for Random {}

impl Placement for Random {
    const SCOPE: ScoreScope = ScoreScope::Ask;

    fn score(&self, _shape: &Shape, nodes: Nodes) -> Vec<f64> {
        let seed = seed();
        nodes.map(|node| draw(seed, node.id) as f64 * (100.0 / u64::MAX as f64))
    }
}

impl DeviceChoice for Random {
    fn choose_device(&self, shape: &Shape, node: NodeId, resource: u32) -> u32 {
        let need = shape.resources[resource as usize];
        let seed = draw(seed(), node);
        let devices = (0..).zip(cluster::node_devices(node, resource));
        let fitting = devices.filter(|&(_, free)| u64::from(free) >= need).map(|(index, _)| index);
        fitting.max_by_key(|&index| draw(seed, index)).unwrap_or(0)
    }
}

/// Mixed, so that seeds that are close together give unrelated draws.
fn seed() -> u64 {
    draw(asks::current().map_or(0, asks::seed), 0)
}

/// The `index`th output of SplitMix64.
fn draw(seed: u64, index: u32) -> u64 {
    let mut x = seed.wrapping_add((u64::from(index) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

loomyard_sdk::export!(Random: Placement, DeviceChoice);

#[cfg(test)]
mod tests {
    use loomyard_sdk::testing::{Cluster, FakeNode, shape};

    use super::*;

    /// How often each of four things is picked, over 3,000 seeds.
    fn tally(pick: impl Fn(&Cluster) -> usize) -> [u32; 4] {
        let node = FakeNode::new([8, 8, 4000]).with_gpus([1000, 499, 500, 700]);
        let mut cluster = Cluster::of(vec![node; 4]);
        let mut counts = [0; 4];
        for seed in 0..3000 {
            cluster.asks[0].seed = seed;
            counts[pick(&cluster)] += 1;
        }
        counts
    }

    #[test]
    fn every_node_wins_about_equally_often() {
        let counts = tally(|cluster| {
            let scores = cluster.score(&Random, &shape([1, 1, 0]));
            (0..4).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap()
        });
        assert!(counts.iter().all(|count| (670..830).contains(count)), "{counts:?}");
    }

    #[test]
    fn every_device_with_room_is_taken_about_equally_often() {
        let counts =
            tally(|cluster| cluster.choose_device(&Random, &shape([1, 1, 500]), 0) as usize);
        assert_eq!(counts[1], 0);
        assert!([0, 2, 3].iter().all(|&i| (910..1090).contains(&counts[i])), "{counts:?}");
    }
}
