//! Keeps an app's containers apart.
//!
//! **Formula.** The node with the fewest of the app's containers wins; among those, the one with
//! the fewest in its rack; among those, the one with most room. A node that lacks the label comes
//! after those that have it, since nothing is known of what fails with it.
//!
//! **Workload.** Replicated services, which should survive the loss of a node or a rack.
//!
//! **Tuning.** Set `label` to spread over another failure domain, such as `zone`. Its scores depend
//! on the app, so they are not cached: on a large cluster it picks the best of a sample of nodes.

use loomyard_sdk::scoring::roominess;
use loomyard_sdk::{Nodes, Placement, Policy, ScoreScope, Shape, asks, cluster};

loomyard_sdk::settings! {
    /// The fewest neighbours from the same app wins.
    pub struct Spread {
        /// The node label that names a failure domain.
        label: String = "rack".into(),
    }
}

impl Policy for Spread {
    fn validate(&self) -> Result<(), String> {
        if self.label.is_empty() {
            return Err("label: name a node label, such as rack or zone".into());
        }
        Ok(())
    }
}

impl Placement for Spread {
    const SCOPE: ScoreScope = ScoreScope::Ask;

    fn score(&self, shape: &Shape, nodes: Nodes) -> Vec<f64> {
        let ask = asks::current().expect("placement is always for an ask");
        nodes.map(|node| {
            let on_node = f64::from(asks::app_containers_on(ask, node.id, None));
            let nearby = asks::app_containers_near(ask, node.id, &self.label);
            let unlabelled = nearby == 0 && cluster::node_label(node.id, &self.label).is_none();
            let nearby = f64::from(if unlabelled { UNKNOWN_DOMAIN } else { nearby });
            // Each term is below 1, so it only breaks the ties of the one before.
            let fullness = (100.0 - roominess(shape, node)) / 101.0;
            let crowding = (nearby + fullness) / (nearby + fullness + 1.0);
            100.0 / (1.0 + on_node + crowding)
        })
    }
}

/// More containers than an app has in one domain, yet few enough to leave precision for room.
const UNKNOWN_DOMAIN: u32 = 100_000;

loomyard_sdk::export!(Spread: Placement);

#[cfg(test)]
mod tests {
    use loomyard_sdk::testing::{Cluster, FakeAsk, FakeNode, configure, shape};

    use super::*;

    fn best_first(cluster: &Cluster, settings: &str) -> Vec<usize> {
        let scores = cluster.score(&configure::<Spread>(settings).unwrap(), &shape([1, 1]));
        let mut order: Vec<usize> = (0..scores.len()).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        order
    }

    fn node(label: &str, value: &str) -> FakeNode {
        FakeNode::new([8, 8]).with_label(label, value)
    }

    #[test]
    fn fewest_on_the_node_then_in_the_rack_then_most_room() {
        let mut cluster = Cluster::of(["a", "b", "b", "c", "c"].map(|rack| node("rack", rack)));
        cluster.asks[0].containers = vec![0, 1, 1, 1];
        cluster.nodes[3].free = vec![1, 1];
        cluster.nodes[4].free = vec![2, 2];
        assert_eq!(best_first(&cluster, "{}"), [4, 3, 2, 0, 1]);
    }

    #[test]
    fn other_apps_do_not_count() {
        let mut cluster = Cluster::of([node("rack", "a"), node("rack", "b")]);
        cluster.asks.push(FakeAsk::of("other"));
        cluster.asks[0].containers = vec![0];
        cluster.asks[1].containers = vec![1, 1];
        assert_eq!(best_first(&cluster, "{}"), [1, 0]);
    }

    #[test]
    fn spreads_over_another_label_and_puts_nodes_without_it_behind() {
        let zones = ["east", "east", "west"].map(|zone| node("zone", zone));
        let mut cluster = Cluster::of([FakeNode::new([8, 8])].into_iter().chain(zones));
        cluster.asks[0].containers = vec![1];
        assert_eq!(best_first(&cluster, r#"{"label": "zone"}"#), [3, 2, 0, 1]);
    }

    #[test]
    fn an_empty_label_is_refused() {
        assert!(configure::<Spread>(r#"{"label": ""}"#).unwrap_err().starts_with("label:"));
    }
}
