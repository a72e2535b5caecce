//! Packs: prefers the node that is left with the least room.
//!
//! **Formula.** `100 (1 - mean((free - need) / largest))`, where `largest` is the largest node's
//! capacity. With GPUs the mean is over CPU and GPU and is cut to a whole number, as in Weng et al.,
//! "Beware of Fragmentation" (USENIX ATC 2023). Without, it is over CPU and memory, and exact.
//! Opportunistic work goes to the least loaded node, since on the fullest it would only queue.
//!
//! **Workload.** Containers of mixed sizes, where large ones need nodes kept empty, or a cluster
//! that should shrink when idle.
//!
//! **Tuning.** It has no settings. Packed containers compete for disks and network; if that hurts,
//! use `least-allocated`.

use loomyard_sdk::scoring::{Packing, roominess};
use loomyard_sdk::{Execution, Nodes, Placement, Policy, Shape};

loomyard_sdk::settings! {
    /// The tightest fit wins.
    pub struct BestFit;
}

impl Policy for BestFit {}

impl Placement for BestFit {
    fn score(&self, shape: &Shape, nodes: Nodes) -> Vec<f64> {
        if shape.execution == Execution::Opportunistic {
            return nodes.map(|node| roominess(shape, node));
        }
        let left = |need, free, largest| if free > need { (free - need) / largest } else { 0.0 };
        Packing::of_cluster().score_each(shape, nodes, left)
    }
}

loomyard_sdk::export!(BestFit: Placement);

#[cfg(test)]
mod tests {
    use loomyard_sdk::testing::{Cluster, FakeNode, shape};

    use super::*;

    #[test]
    fn with_gpus_scores_cpu_and_gpu_against_the_largest_node_in_whole_numbers() {
        let cluster =
            Cluster::of([FakeNode::new([128_000, 64, 8000]), FakeNode::new([64_000, 512, 2000])]);
        // 100 (1 - 116/128/2 - 7/8/2) = 10.9 and 100 (1 - 52/128/2 - 1/8/2) = 73.4.
        assert_eq!(cluster.score(&BestFit, &shape([12_000, 16, 1000])), [10.0, 73.0]);
    }

    #[test]
    fn without_gpus_tells_apart_small_differences_in_cpu_or_memory() {
        let free = [[512, 512], [511, 512], [512, 510]];
        let cluster = Cluster::of(free.map(|free| FakeNode::new([1024, 1024]).with_free(free)));
        let scores = cluster.score(&BestFit, &shape([1, 1]));
        assert!(scores[0] < scores[1] && scores[1] < scores[2], "{scores:?}");
    }

    #[test]
    fn a_device_resource_that_no_node_has_is_ignored() {
        let cluster = Cluster::of([FakeNode::new([8, 8, 0])]);
        assert_eq!(cluster.score(&BestFit, &shape([2, 6, 0])), [50.0]);
    }

    #[test]
    fn opportunistic_work_avoids_the_full_node() {
        let cluster = Cluster::of([FakeNode::new([8, 8]).with_free([0, 0]), FakeNode::new([8, 8])]);
        let shape = Shape { execution: Execution::Opportunistic, ..shape([2, 2]) };
        let scores = cluster.score(&BestFit, &shape);
        assert!(scores[0] < scores[1], "{scores:?}");
    }
}
