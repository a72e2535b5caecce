//! Building blocks that the shipped policies share.

use std::cmp::Ordering;

use crate::{CPU, Candidate, Execution, MEMORY, Node, Nodes, Shape, asks, cluster};

/// How much room a node has for a shape, from 0 to 100.
///
/// For a guaranteed shape it is the mean share of the node left free, over CPU, memory and whatever
/// else the shape needs. An opportunistic shape need not fit, so it is judged by load instead:
/// `100 / (1 + queued + busy / (1 + busy))`, where `busy` is the mean share that containers of both
/// kinds take. A shorter queue always wins.
#[inline]
pub fn roominess(shape: &Shape, node: Node) -> f64 {
    match shape.execution {
        Execution::Guaranteed => 100.0 * mean_share(shape, node, |i| node.left(shape, i)),
        Execution::Opportunistic => idleness(shape, node),
    }
}

/// The [`roominess`] of each node. It is several times as fast as asking for one after another.
pub fn roominess_of_each(shape: &Shape, nodes: Nodes) -> Vec<f64> {
    let quick = match shape.execution {
        Execution::Guaranteed => {
            shares_left::<2>(shape, nodes).or_else(|| shares_left::<3>(shape, nodes))
        }
        Execution::Opportunistic => None,
    };
    quick.unwrap_or_else(|| nodes.map(|node| roominess(shape, node)))
}

#[inline]
fn shares_left<const WIDTH: usize>(shape: &Shape, nodes: Nodes) -> Option<Vec<f64>> {
    let need = shape.resources.first_chunk::<WIDTH>()?.map(|amount| amount as f64);
    nodes.map_amounts::<WIDTH>(|capacity, free| {
        let (mut sum, mut counted) = (0.0, 0.0);
        for i in 0..WIDTH {
            let counts = (capacity[i] > 0.0) & ((i <= MEMORY) | (need[i] > 0.0));
            let left = free[i] - need[i];
            sum += if counts & (left > 0.0) { left / capacity[i] } else { 0.0 };
            counted += if counts { 1.0 } else { 0.0 };
        }
        100.0 * (sum / if counted > 1.0 { counted } else { 1.0 })
    })
}

fn idleness(shape: &Shape, node: Node) -> f64 {
    let load = cluster::node_load(node.id);
    let used = |i: usize| (node.capacity[i] - node.free[i]).saturating_add(load.opportunistic[i]);
    let busy = mean_share(shape, node, used);
    100.0 / (1.0 + f64::from(load.opportunistic_queued) + busy / (1.0 + busy))
}

#[inline]
fn mean_share(shape: &Shape, node: Node, amount: impl Fn(usize) -> u64) -> f64 {
    let (mut sum, mut counted) = (0.0, 0u32);
    for (i, (&need, &capacity)) in shape.resources.iter().zip(node.capacity).enumerate() {
        if capacity > 0 && (i <= MEMORY || need > 0) {
            sum += amount(i) as f64 / capacity as f64;
            counted += 1;
        }
    }
    sum / f64::from(counted.max(1))
}

/// The resources that a packing policy weighs: CPU and devices or, on a cluster without devices,
/// CPU and memory.
#[derive(Clone, Debug)]
pub struct Packing {
    /// Each resource's index, with the largest node's capacity of it.
    axes: Vec<(usize, f64)>,
    has_devices: bool,
}

impl Packing {
    /// Reads the cluster as it is now. Do this for each batch, since nodes come and go.
    pub fn of_cluster() -> Self {
        let largest = cluster::largest_node();
        let axis = |i: usize| (largest[i] > 0).then(|| (i, largest[i] as f64));
        let devices = cluster::device_resources();
        let mut axes: Vec<_> = devices.into_iter().filter_map(|i| axis(i as usize)).collect();
        let has_devices = !axes.is_empty();
        if !has_devices {
            axes.extend(axis(MEMORY));
        }
        axes.extend(axis(CPU));
        Self { axes, has_devices }
    }

    /// `100 (1 - mean cost)`, where `cost` gets a resource's index and the largest node's capacity.
    ///
    /// With devices the score is cut to a whole number, as in the published GPU policies. Nodes that
    /// are nearly as good then tie, and ties fill nodes in one fixed order.
    #[inline]
    pub fn score(&self, cost: impl Fn(usize, f64) -> f64) -> f64 {
        let sum: f64 = self.axes.iter().map(|&(resource, largest)| cost(resource, largest)).sum();
        self.score_of_sum(sum)
    }

    /// The [`score`](Self::score) of each node, several times as fast. `cost` gets what the shape
    /// needs of a resource, what the node has free of it, and the largest node's capacity.
    #[inline]
    pub fn score_each(
        &self,
        shape: &Shape,
        nodes: Nodes,
        cost: impl Fn(f64, f64, f64) -> f64,
    ) -> Vec<f64> {
        let one = |node: Node| {
            self.score(|i, largest| cost(shape.resources[i] as f64, node.free[i] as f64, largest))
        };
        (self.score_rows::<2>(shape, nodes, &cost))
            .or_else(|| self.score_rows::<3>(shape, nodes, &cost))
            .unwrap_or_else(|| nodes.map(one))
    }

    /// With at most three resources there are at most two axes, so the order of the sum is moot.
    #[inline]
    fn score_rows<const WIDTH: usize>(
        &self,
        shape: &Shape,
        nodes: Nodes,
        cost: impl Fn(f64, f64, f64) -> f64,
    ) -> Option<Vec<f64>> {
        let need = shape.resources.first_chunk::<WIDTH>()?.map(|amount| amount as f64);
        let largest: [f64; WIDTH] = std::array::from_fn(|i| {
            self.axes.iter().find(|axis| axis.0 == i).map_or(0.0, |axis| axis.1)
        });
        nodes.map_amounts::<WIDTH>(|_, free| {
            let cost =
                |i: usize| if largest[i] > 0.0 { cost(need[i], free[i], largest[i]) } else { 0.0 };
            self.score_of_sum((0..WIDTH).map(cost).sum())
        })
    }

    #[inline]
    fn score_of_sum(&self, sum: f64) -> f64 {
        let score = 100.0 * (1.0 - sum / self.axes.len().max(1) as f64);
        if self.has_devices { score.floor() } else { score }
    }
}

/// Ranks promotion candidates by a key, greatest first, while respecting each app's priorities.
///
/// The key decides which places in the order each app gets. An app's places then go to its own
/// candidates by priority, because priorities do not compare between apps.
pub fn rank_by<K: PartialOrd>(candidates: &[Candidate], key: impl Fn(&Candidate) -> K) -> Vec<f64> {
    let keys: Vec<K> = candidates.iter().map(key).collect();
    let mut order: Vec<usize> = (0..candidates.len()).collect();
    sort(&mut order, &|a, b| keys[b].partial_cmp(&keys[a]).expect("a key is never NaN"));

    let apps: Vec<String> = candidates.iter().map(|candidate| asks::app(candidate.ask)).collect();
    let mut places: Vec<usize> = (0..order.len()).collect();
    sort(&mut places, &|a, b| apps[order[a]].cmp(&apps[order[b]]));
    let mut takers = order;
    let urgency = |i: usize| (&apps[i], candidates[i].priority);
    sort(&mut takers, &|a, b| urgency(a).cmp(&urgency(b)));

    // Both lists are now grouped by app, in the same way.
    let mut ranks = vec![0.0; candidates.len()];
    for (taker, place) in takers.into_iter().zip(places) {
        ranks[taker] = (candidates.len() - place) as f64;
    }
    ranks
}

/// A stable sort. The dynamic comparison keeps a single copy of its code in the component.
fn sort(indexes: &mut [usize], compare: &dyn Fn(usize, usize) -> Ordering) {
    indexes.sort_by(|&a, &b| compare(a, b));
}
