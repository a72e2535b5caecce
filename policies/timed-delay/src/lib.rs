//! Delay scheduling by the clock.
//!
//! **Formula.** An ask that wants a host takes its rack after `node-ms`, and any node `rack-ms`
//! after that. One that wants only a rack waits `rack-ms`. The wait restarts only at a grant where
//! the ask wanted it, so once an ask has waited, all its containers may go.
//!
//! **Workload.** Tasks that read local data, on a cluster of any size or heartbeat rate.
//!
//! **Tuning.** Set each wait near the time that a task would lose at the next level. Waiting pays
//! when tasks are short, since a wanted node then frees up soon. Zero skips a level's wait.

use loomyard_sdk::{DelayVerdict, Locality, LocalityDelay, Offer, Policy};

loomyard_sdk::settings! {
    /// The default locality-delay policy. The host's `native` must decide exactly as it does.
    pub struct TimedDelay {
        /// How long to hold out for a wanted host.
        node_ms: u64 = 3000,
        /// How much longer to hold out for a wanted rack.
        rack_ms: u64 = 3000,
    }
}

impl Policy for TimedDelay {}

impl LocalityDelay for TimedDelay {
    fn decide(&self, offer: &Offer) -> DelayVerdict {
        let given_up = offer.wanted..offer.offered;
        let wait = |level, ms| if given_up.contains(&level) { ms } else { 0u64 };
        let due =
            wait(Locality::Node, self.node_ms).saturating_add(wait(Locality::Rack, self.rack_ms));
        match due.saturating_sub(offer.waited_ms) {
            0 => DelayVerdict::Accept,
            left => DelayVerdict::WaitMs(left),
        }
    }
}

loomyard_sdk::export!(TimedDelay: LocalityDelay);

#[cfg(test)]
mod tests {
    use loomyard_sdk::DelayVerdict::{Accept, WaitMs};
    use loomyard_sdk::Locality::{Any, Node, Rack};
    use loomyard_sdk::testing::offer;

    use super::*;

    #[test]
    fn waits_once_for_each_level_given_up() {
        let policy = TimedDelay { node_ms: 1000, rack_ms: 500 };
        for (wanted, offered, waited_ms, verdict) in [
            (Node, Rack, 0, WaitMs(1000)),
            (Node, Rack, 1000, Accept),
            (Node, Any, 1499, WaitMs(1)),
            (Node, Any, 1500, Accept),
            (Rack, Any, 0, WaitMs(500)),
            (Rack, Any, 9000, Accept),
        ] {
            let offer = Offer { wanted, waited_ms, ..offer(offered) };
            assert_eq!(policy.decide(&offer), verdict, "{offer:?}");
        }
    }

    #[test]
    fn the_longest_waits_do_not_wrap() {
        let policy = TimedDelay { node_ms: u64::MAX, rack_ms: 1 };
        assert_eq!(policy.decide(&offer(Any)), WaitMs(u64::MAX));
    }
}
