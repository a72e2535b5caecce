//! Promotes the container that has run longest.
//!
//! **Formula.** Longest running first, then queued containers; ties go to the longest wait for
//! promotion. Each app's places in that order go to its own candidates by priority.
//!
//! **Workload.** Any. An eviction loses a container's running time, so this protects the most work
//! without needing reports from apps.
//!
//! **Tuning.** It has no settings. If apps report progress, try `most-progress`.

use loomyard_sdk::scoring::rank_by;
use loomyard_sdk::{Candidate, NodeId, Policy, Promotion};

loomyard_sdk::settings! {
    /// The default promotion policy. The host's `native` must decide exactly as it does.
    pub struct OldestFirst;
}

impl Policy for OldestFirst {}

impl Promotion for OldestFirst {
    fn rank(&self, _node: NodeId, _free: &[u64], candidates: &[Candidate]) -> Vec<f64> {
        rank_by(candidates, |candidate| (candidate.running_ms, candidate.waited_ms))
    }
}

loomyard_sdk::export!(OldestFirst: Promotion);

#[cfg(test)]
mod tests {
    use loomyard_sdk::testing::{Cluster, candidate};

    use super::*;

    fn rank(candidates: &[Candidate]) -> Vec<f64> {
        Cluster::of([]).run(|| OldestFirst.rank(0, &[], candidates))
    }

    #[test]
    fn longest_running_then_longest_waiting() {
        let waited = Candidate { waited_ms: 9000, ..candidate(1, None) };
        let all = [candidate(0, None), waited, candidate(2, Some(0)), candidate(3, Some(50))];
        assert_eq!(rank(&all), [1.0, 2.0, 3.0, 4.0]);
    }

    #[test]
    fn an_apps_priorities_come_before_age() {
        let urgent = Candidate { priority: -1, ..candidate(1, None) };
        assert_eq!(rank(&[candidate(0, Some(50)), urgent]), [1.0, 2.0]);
    }
}
