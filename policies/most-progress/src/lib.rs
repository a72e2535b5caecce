//! Promotes the container that is nearest to finishing.
//!
//! **Formula.** Highest reported progress first, with no report counted as 0; ties as in
//! `oldest-first`. Each app's places in that order go to its own candidates by priority.
//!
//! **Workload.** Tasks of mixed lengths whose apps report progress. A container that is nearly done
//! gives its guaranteed room back soon, so more containers get a turn.
//!
//! **Tuning.** It has no settings. Without reports it decides as `oldest-first` does.

use loomyard_sdk::scoring::rank_by;
use loomyard_sdk::{Candidate, NodeId, Policy, Promotion, asks};

loomyard_sdk::settings! {
    /// The furthest along goes first.
    pub struct MostProgress;
}

impl Policy for MostProgress {}

impl Promotion for MostProgress {
    fn rank(&self, _node: NodeId, _free: &[u64], candidates: &[Candidate]) -> Vec<f64> {
        rank_by(candidates, |candidate| {
            let progress = asks::progress(candidate.container).unwrap_or(0.0);
            (progress, candidate.running_ms, candidate.waited_ms)
        })
    }
}

loomyard_sdk::export!(MostProgress: Promotion);

#[cfg(test)]
mod tests {
    use loomyard_sdk::testing::{Cluster, candidate};

    use super::*;

    fn rank(candidates: &[Candidate]) -> Vec<f64> {
        let mut cluster = Cluster::of([]);
        cluster.progress = [(0, 0.2), (1, 0.9)].into();
        cluster.run(|| MostProgress.rank(0, &[], candidates))
    }

    #[test]
    fn progress_then_age() {
        let all = [(0, 500), (1, 10), (2, 700), (3, 900)].map(|(id, ms)| candidate(id, Some(ms)));
        assert_eq!(rank(&all), [3.0, 4.0, 1.0, 2.0]);
    }

    #[test]
    fn an_apps_priorities_come_before_progress() {
        let urgent = Candidate { priority: -1, ..candidate(0, Some(10)) };
        assert_eq!(rank(&[urgent, candidate(1, Some(10))]), [2.0, 1.0]);
    }
}
