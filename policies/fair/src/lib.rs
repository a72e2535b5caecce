//! Serves the app, or the user, with the least dominant share.
//!
//! **Formula.** An app's key is the greatest, over all resources, of what it is charged divided by
//! the cluster's capacity. This is Dominant Resource Fairness (Ghodsi et al., NSDI 2011).
//!
//! **Workload.** Apps of many containers that should all make progress at once.
//!
//! **Tuning.** With `by=user`, the charge is that of all the user's apps in any queue, so a user
//! gains nothing by submitting more of them. A user's own apps then go by arrival, and an app with
//! no user stands alone.

use loomyard_policies_common::{Owner, dominant_share};
use loomyard_sdk::{AppId, Order, OrderKey, Policy, apps, cluster};

loomyard_sdk::settings! {
    /// The least dominant share goes first.
    pub struct Fair {
        /// Whose share counts.
        by: Owner = Owner::App,
    }
}

impl Policy for Fair {}

impl Order for Fair {
    fn keys(&self, waiting: &[AppId]) -> Vec<OrderKey> {
        let capacity = cluster::capacity();
        let key = |&app: &AppId| {
            let charge = match self.by {
                Owner::App => apps::running(app),
                Owner::User => apps::user_running(app),
            };
            OrderKey::new(dominant_share(charge.into_iter().map(|own| own as f64), &capacity))
        };
        waiting.iter().map(key).collect()
    }
}

loomyard_sdk::export!(Fair: Order);

#[cfg(test)]
mod tests {
    use loomyard_sdk::testing::{Cluster, FakeApp, FakeNode, configure};

    use super::*;

    fn keys(settings: &str) -> Vec<OrderKey> {
        let cluster = Cluster::of([FakeNode::new([4, 50, 0]), FakeNode::new([4, 50, 0])])
            .with_apps([
                FakeApp::new("cpu").with_user("ann").with_running([4, 10]),
                FakeApp::new("memory").with_user("bob").with_running([1, 25]),
                FakeApp::new("new").with_user("ann"),
                FakeApp::new("nobody's").with_running([1, 1]),
            ]);
        cluster.keys(&configure::<Fair>(settings).unwrap())
    }

    #[test]
    fn the_key_is_the_largest_share_of_any_resource() {
        assert_eq!(keys("{}"), [0.5, 0.25, 0.0, 0.125].map(OrderKey::new));
    }

    #[test]
    fn by_user_a_new_app_carries_its_users_share() {
        assert_eq!(keys(r#"{"by": "user"}"#), [0.5, 0.25, 0.5, 0.125].map(OrderKey::new));
    }
}
