use loomyard_sdk::{MEMORY, Nodes, Placement, Policy, Shape};

loomyard_sdk::settings! {
    /// Packs each node up to a ceiling of memory use, and spreads what goes beyond it.
    pub struct Headroom {
        ceiling_pct: f64 = 80.0,
    }
}

impl Policy for Headroom {}

impl Placement for Headroom {
    fn score(&self, shape: &Shape, nodes: Nodes) -> Vec<f64> {
        nodes.map(|node| {
            let left = node.left(shape, MEMORY) as f64 / node.capacity[MEMORY].max(1) as f64;
            let used_pct = 100.0 * (1.0 - left);
            if used_pct <= self.ceiling_pct { used_pct } else { self.ceiling_pct - used_pct }
        })
    }
}

loomyard_sdk::export!(Headroom: Placement);

#[test]
fn the_fullest_node_under_the_ceiling_wins() {
    use loomyard_sdk::testing::{Cluster, FakeNode, configure, shape};

    let policy: Headroom = configure(r#"{"ceiling-pct": 75}"#).unwrap();
    let free = [[8, 8], [8, 4], [8, 2]];
    let cluster = Cluster::of(free.map(|free| FakeNode::new([8, 8]).with_free(free)));
    assert_eq!(cluster.score(&policy, &shape([1, 2])), [25.0, 75.0, -25.0]);
}
