//! Packs by the dot product of a container's need and a node's free room. The smallest wins.
//!
//! **Formula.** `100 (1 - mean(free * need / largest²))`, where `largest` is the largest node's
//! capacity. With GPUs the mean is over CPU and GPU and is cut to a whole number, as in Weng et al.,
//! "Beware of Fragmentation" (USENIX ATC 2023). Without, it is over CPU and memory, and exact.
//! Opportunistic work goes to the least loaded node.
//!
//! **Workload.** Containers that lean on different resources. Unlike `best-fit`, it weighs each
//! resource by how much of it the container needs.
//!
//! **Tuning.** It has no settings. It is mainly a baseline: on GPU clusters `best-fit` and `fgd`
//! usually pack more.

use loomyard_sdk::scoring::{Packing, roominess};
use loomyard_sdk::{Execution, Nodes, Placement, Policy, Shape};

loomyard_sdk::settings! {
    /// The smallest dot product wins.
    pub struct DotProduct;
}

impl Policy for DotProduct {}

impl Placement for DotProduct {
    fn score(&self, shape: &Shape, nodes: Nodes) -> Vec<f64> {
        if shape.execution == Execution::Opportunistic {
            return nodes.map(|node| roominess(shape, node));
        }
        let product = |need, free, largest| (free / largest) * (need / largest);
        Packing::of_cluster().score_each(shape, nodes, product)
    }
}

loomyard_sdk::export!(DotProduct: Placement);

#[cfg(test)]
mod tests {
    use loomyard_sdk::testing::{Cluster, FakeNode, shape};

    use super::*;

    #[test]
    fn with_gpus_scores_cpu_and_gpu_against_the_largest_node_in_whole_numbers() {
        let cluster =
            Cluster::of([FakeNode::new([128_000, 64, 8000]), FakeNode::new([64_000, 512, 2000])]);
        // 100 (1 - (12/128 + 1/8)/2) = 89.06 and 100 (1 - (6/128 + 1/32)/2) = 96.09.
        assert_eq!(cluster.score(&DotProduct, &shape([12_000, 16, 1000])), [89.0, 96.0]);
    }

    #[test]
    fn without_gpus_the_resource_needed_most_decides() {
        let cluster =
            Cluster::of([[4, 8], [8, 4]].map(|free| FakeNode::new([8, 8]).with_free(free)));
        assert_eq!(cluster.score(&DotProduct, &shape([4, 1])), [81.25, 71.875]);
        assert_eq!(cluster.score(&DotProduct, &shape([1, 4])), [71.875, 81.25]);
    }

    #[test]
    fn opportunistic_work_avoids_the_full_node() {
        let cluster = Cluster::of([FakeNode::new([8, 8]).with_free([0, 0]), FakeNode::new([8, 8])]);
        let shape = Shape { execution: Execution::Opportunistic, ..shape([2, 2]) };
        let scores = cluster.score(&DotProduct, &shape);
        assert!(scores[0] < scores[1], "{scores:?}");
    }
}
