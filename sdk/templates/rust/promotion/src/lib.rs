use loomyard_sdk::{Candidate, NodeId, Policy, Promotion};

loomyard_sdk::settings! {
    /// Promotes the container that an eviction would cost the most work.
    pub struct MostAtStake {
        after_ms: u64 = 0,
    }
}

impl Policy for MostAtStake {}

impl Promotion for MostAtStake {
    fn rank(&self, _node: NodeId, _free: &[u64], candidates: &[Candidate]) -> Vec<f64> {
        let ran = candidates.iter().map(|candidate| candidate.running_ms.unwrap_or(0));
        ran.map(|ms| if ms >= self.after_ms { ms as f64 } else { f64::NEG_INFINITY }).collect()
    }
}

loomyard_sdk::export!(MostAtStake: Promotion);

#[test]
fn the_longest_running_goes_first_and_the_newest_waits() {
    let candidates = [Some(100), Some(900), None].map(|ms| loomyard_sdk::testing::candidate(0, ms));
    let ranks = MostAtStake { after_ms: 100 }.rank(0, &[8, 8], &candidates);
    assert_eq!(ranks, [100.0, 900.0, f64::NEG_INFINITY]);
}
