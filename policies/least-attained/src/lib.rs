//! Serves the app, or the user, that has had the least service.
//!
//! **Formula.** Service is the amount charged times the seconds. An app's key is the greatest, over
//! all resources, of its service divided by the cluster's capacity: the seconds for which it has in
//! effect had the whole cluster.
//!
//! **Workload.** Apps of many containers and unknown length, of which most are short. An app that is
//! one gang has had no service while it waits, so such apps go by arrival unless `by=user` is set.
//!
//! **Tuning.** With `by=user`, the service is that of all the user's apps, finished ones included.
//! With `decayed=true`, the past fades by the scheduler's `service_half_life_ms`. Together they give
//! a fair share over time, and each key is then asked for again every `refresh-ms`.

use loomyard_policies_common::{Owner, dominant_share};
use loomyard_sdk::{AppId, Order, OrderKey, Policy, apps, cluster};

loomyard_sdk::settings! {
    /// The least service goes first.
    pub struct LeastAttained {
        /// Whose service counts.
        by: Owner = Owner::App,
        /// Whether old service counts for less.
        decayed: bool = false,
        /// How long a key of decayed service stands, since it fades even while nothing runs.
        refresh_ms: u64 = 300_000,
    }
}

impl Policy for LeastAttained {}

impl Order for LeastAttained {
    fn keys(&self, waiting: &[AppId]) -> Vec<OrderKey> {
        let capacity = cluster::capacity();
        let key = |&app: &AppId| {
            let service = match self.by {
                Owner::App => apps::app_service(app),
                Owner::User => apps::user_service(app),
            };
            let amounts = if self.decayed { service.decayed } else { service.plain };
            let value = dominant_share(amounts, &capacity);
            OrderKey { value, again_ms: (self.decayed && value > 0.0).then_some(self.refresh_ms) }
        };
        waiting.iter().map(key).collect()
    }
}

loomyard_sdk::export!(LeastAttained: Order);

#[cfg(test)]
mod tests {
    use loomyard_sdk::testing::{Cluster, FakeApp, FakeNode, configure};

    use super::*;

    fn keys(settings: &str) -> Vec<OrderKey> {
        let mut old = FakeApp::new("old").with_user("ann").with_service([80.0, 100.0]);
        old.service.decayed = vec![10.0, 50.0];
        let recent = FakeApp::new("recent").with_service([10.0, 300.0]);
        let apps = [old, recent, FakeApp::new("new").with_user("ann")];
        let cluster = Cluster::of([FakeNode::new([10, 100])]).with_apps(apps);
        cluster.keys(&configure::<LeastAttained>(settings).unwrap())
    }

    #[test]
    fn the_key_is_the_seconds_of_the_whole_cluster() {
        assert_eq!(keys("{}"), [8.0, 3.0, 0.0].map(OrderKey::new));
        assert_eq!(keys(r#"{"by": "user"}"#), [8.0, 3.0, 8.0].map(OrderKey::new));
    }

    #[test]
    fn decayed_service_is_asked_for_again_while_there_is_some() {
        let [old, recent, new] = [1.0, 3.0, 0.0].map(OrderKey::new);
        let expected = [old.again_in(5000), recent.again_in(5000), new];
        assert_eq!(keys(r#"{"decayed": true, "refresh-ms": 5000}"#), expected);
    }
}
