//! Spreads load: prefers the node with the largest share left free.
//!
//! **Formula.** 100 times the mean of `(free - need) / capacity`, over CPU, memory and whatever else
//! the shape needs. Opportunistic work goes to the shortest queue, then the least busy node. For a
//! shape with constraints, that is averaged with how well the node meets its soft preferences.
//!
//! **Workload.** Mixed services and batch jobs that gain from headroom on their nodes.
//!
//! **Tuning.** It has no settings. It scatters small containers over all nodes, so use `best-fit`
//! if large ones wait, or `fgd` for shared GPUs.

use loomyard_sdk::scoring::{roominess, roominess_of_each};
use loomyard_sdk::{Nodes, Placement, Policy, Shape, cluster};

loomyard_sdk::settings! {
    /// The default placement policy. The host's `native` must decide exactly as it does.
    pub struct LeastAllocated;
}

impl Policy for LeastAllocated {}

impl Placement for LeastAllocated {
    fn score(&self, shape: &Shape, nodes: Nodes) -> Vec<f64> {
        if shape.class == 0 {
            return roominess_of_each(shape, nodes);
        }
        nodes.map(|node| {
            let preference = f64::from(cluster::class_preference(shape.class, node.id));
            (roominess(shape, node) + preference) / 2.0
        })
    }
}

loomyard_sdk::export!(LeastAllocated: Placement);

#[cfg(test)]
mod tests {
    use loomyard_sdk::Execution;
    use loomyard_sdk::testing::{Cluster, FakeNode, shape};

    use super::*;

    #[test]
    fn scores_the_mean_share_left() {
        let cluster = Cluster::of([FakeNode::new([8, 8]), FakeNode::new([8, 8]).with_free([2, 6])]);
        assert_eq!(cluster.score(&LeastAllocated, &shape([2, 2])), [75.0, 25.0]);
    }

    #[test]
    fn counts_gpus_only_for_shapes_that_need_them() {
        let cluster = Cluster::of([FakeNode::new([8, 8, 2000]).with_gpus([1000, 0])]);
        assert_eq!(cluster.score(&LeastAllocated, &shape([2, 2, 0])), [75.0]);
        assert_eq!(cluster.score(&LeastAllocated, &shape([2, 2, 1000])), [50.0]);
    }

    #[test]
    fn a_soft_preference_can_outweigh_room() {
        let mut cluster =
            Cluster::of([FakeNode::new([8, 8]), FakeNode::new([8, 8]).with_free([4, 4])]);
        cluster.nodes[1].preferences.insert(7, 100);
        let shape = Shape { class: 7, ..shape([2, 2]) };
        assert_eq!(cluster.score(&LeastAllocated, &shape), [37.5, 62.5]);
    }

    #[test]
    fn opportunistic_work_takes_the_shortest_queue_then_the_least_busy_node() {
        let empty = FakeNode::new([8, 8]);
        let mut cluster = Cluster::of([empty.clone(), empty.clone().with_free([0, 0]), empty]);
        cluster.nodes[2].load.opportunistic_queued = 1;
        let shape = Shape { execution: Execution::Opportunistic, ..shape([2, 2]) };
        assert_eq!(cluster.score(&LeastAllocated, &shape), [100.0, 100.0 / 1.5, 50.0]);
    }
}
