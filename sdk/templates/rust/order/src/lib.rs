use loomyard_sdk::{AppId, Order, OrderKey, Policy, apps};

loomyard_sdk::settings! {
    /// Serves the shortest estimate first, and lets waiting make up for length.
    pub struct AgedShortest {
        /// The estimate of an app that has none.
        unknown_ms: u64 = 3_600_000,
        /// How much of its estimate an app makes up for each millisecond that it waits.
        ageing: f64 = 1.0,
    }
}

impl Policy for AgedShortest {}

impl Order for AgedShortest {
    fn keys(&self, waiting: &[AppId]) -> Vec<OrderKey> {
        // All apps age alike, so a key made of the arrival never has to be asked for again.
        let key = |&app: &AppId| {
            let estimate = apps::estimate_ms(app).unwrap_or(self.unknown_ms);
            OrderKey::new(estimate as f64 + self.ageing * apps::arrived_ms(app) as f64)
        };
        waiting.iter().map(key).collect()
    }
}

loomyard_sdk::export!(AgedShortest: Order);

#[test]
fn a_short_app_goes_first_unless_a_long_one_has_waited_longer_than_the_difference() {
    use loomyard_sdk::testing::{Cluster, FakeApp};
    let cluster = Cluster::default().with_apps([
        FakeApp::new("unknown"),
        FakeApp::new("long").with_estimate(9000),
        FakeApp::new("short").with_estimate(1000).with_arrival(500),
        FakeApp::new("late").with_estimate(1000).with_arrival(8500),
    ]);
    assert_eq!(cluster.order(&AgedShortest::default()), ["short", "long", "late", "unknown"]);
}
