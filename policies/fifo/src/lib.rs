//! Serves apps in order of arrival.
//!
//! **Formula.** An app's key is the time at which it arrived.
//!
//! **Workload.** The baseline for any comparison of orders. With `overtaking = "never"` it is first
//! come, first served, and with `"backfill"` it is EASY.
//!
//! **Tuning.** It has no settings.

use loomyard_sdk::{AppId, Order, OrderKey, Policy, apps};

loomyard_sdk::settings! {
    /// The earliest arrival goes first.
    pub struct Fifo;
}

impl Policy for Fifo {}

impl Order for Fifo {
    fn keys(&self, waiting: &[AppId]) -> Vec<OrderKey> {
        waiting.iter().map(|&app| OrderKey::new(apps::arrived_ms(app) as f64)).collect()
    }
}

loomyard_sdk::export!(Fifo: Order);

#[cfg(test)]
mod tests {
    use loomyard_sdk::testing::{Cluster, FakeApp};

    use super::*;

    #[test]
    fn the_key_is_the_arrival_and_is_never_asked_for_again() {
        let apps = [FakeApp::new("late").with_arrival(9), FakeApp::new("early").with_arrival(2)];
        let keys = Cluster::default().with_apps(apps).keys(&Fifo);
        assert_eq!(keys, [9.0, 2.0].map(OrderKey::new));
    }
}
