//! Promotes the smallest container.
//!
//! **Formula.** Size is the greatest share of the largest node, over all resources. Smallest first;
//! ties as in `oldest-first`. Each app's places in that order go to its own candidates by priority.
//!
//! **Workload.** Containers of mixed sizes, where the number of evictions matters more than the
//! work that they lose.
//!
//! **Tuning.** It has no settings. Large containers can stay opportunistic for long on a busy node;
//! their app can give them a more urgent priority.

use loomyard_sdk::scoring::rank_by;
use loomyard_sdk::{Candidate, NodeId, Policy, Promotion, cluster};

loomyard_sdk::settings! {
    /// The smallest dominant share goes first.
    pub struct SmallestFirst;
}

impl Policy for SmallestFirst {}

impl Promotion for SmallestFirst {
    fn rank(&self, _node: NodeId, _free: &[u64], candidates: &[Candidate]) -> Vec<f64> {
        let largest = cluster::largest_node();
        rank_by(candidates, |candidate| {
            let amounts = candidate.resources.iter().zip(&largest);
            let shares = amounts.map(|(&need, &most)| need as f64 / most.max(1) as f64);
            (-shares.fold(0.0, f64::max), candidate.running_ms, candidate.waited_ms)
        })
    }
}

loomyard_sdk::export!(SmallestFirst: Promotion);

#[cfg(test)]
mod tests {
    use loomyard_sdk::testing::{Cluster, FakeNode, candidate};

    use super::*;

    fn rank(candidates: &[Candidate]) -> Vec<f64> {
        Cluster::of([FakeNode::new([10, 100])]).run(|| SmallestFirst.rank(0, &[], candidates))
    }

    fn sized(resources: [u64; 2], running_ms: u64) -> Candidate {
        Candidate { resources: resources.into(), ..candidate(0, Some(running_ms)) }
    }

    #[test]
    fn dominant_share_then_age() {
        let all = [sized([5, 1], 900), sized([1, 30], 10), sized([3, 1], 20), sized([2, 20], 0)];
        assert_eq!(rank(&all), [1.0, 2.0, 3.0, 4.0]);
    }

    #[test]
    fn an_apps_priorities_come_before_size() {
        let urgent = Candidate { priority: -1, ..sized([9, 90], 0) };
        assert_eq!(rank(&[sized([1, 1], 0), urgent]), [1.0, 2.0]);
    }
}
