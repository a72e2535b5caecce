//! Reuse that keeps locality.
//!
//! **Formula.** Only a container that succeeded is reused. A successor that the app named takes
//! over at once. Otherwise the first ask with the same tags does, once the room has been idle for
//! `step-ms` for each level of locality that the ask would give up. Until then the room is held.
//!
//! **Workload.** Many short tasks of one kind, for which queueing again costs more than running.
//!
//! **Tuning.** Held room does no work, so keep `step-ms` well under a task's length. Set `widest`
//! to `rack` or `node` where remote reads are dear. `idle-hold-ms` helps apps that ask in waves.

use loomyard_sdk::{Finished, Locality, Policy, Reuse, ReuseVerdict, Successor, asks};

loomyard_sdk::settings! {
    /// The default reuse policy. The host's `native` must decide exactly as it does.
    pub struct LocalReuse {
        /// How long the room stays idle before the next level is good enough.
        step_ms: u64 = 250,
        /// The least local level that an ask is made to settle for.
        widest: Locality = Locality::Any,
        /// How long to hold the room when no ask can take it and no other app waits for it.
        idle_hold_ms: u64 = 0,
    }
}

impl Policy for LocalReuse {}

impl Reuse for LocalReuse {
    fn choose_successor(&self, finished: &Finished, successors: &[Successor]) -> ReuseVerdict {
        if !finished.succeeded {
            return ReuseVerdict::Free;
        }
        let mut soonest: Option<u64> = None;
        for (index, successor) in (0..).zip(successors) {
            match self.wait_left(finished, successor) {
                Some(0) => return ReuseVerdict::Inherit(index),
                Some(left) => soonest = Some(soonest.map_or(left, |other| other.min(left))),
                None => {}
            }
        }
        let idle_hold = if finished.contended { 0 } else { self.idle_hold_ms };
        match soonest.unwrap_or(idle_hold.saturating_sub(finished.idle_ms)) {
            0 => ReuseVerdict::Free,
            left => ReuseVerdict::HoldMs(left),
        }
    }
}

impl LocalReuse {
    /// How long until this successor may take over, if it ever may.
    fn wait_left(&self, finished: &Finished, successor: &Successor) -> Option<u64> {
        if successor.requested {
            return Some(0);
        }
        let near_enough = successor.locality <= self.widest.max(successor.wanted);
        let alike = || {
            successor.ask == finished.ask || asks::tags(successor.ask) == asks::tags(finished.ask)
        };
        let levels = (successor.locality as u64).saturating_sub(successor.wanted as u64);
        let due = self.step_ms.saturating_mul(levels);
        (near_enough && alike()).then(|| due.saturating_sub(finished.idle_ms))
    }
}

loomyard_sdk::export!(LocalReuse: Reuse);

#[cfg(test)]
mod tests {
    use loomyard_sdk::Locality::{Any, Node, Rack};
    use loomyard_sdk::ReuseVerdict::{Free, HoldMs, Inherit};
    use loomyard_sdk::testing::{Cluster, FakeAsk, configure, finished, successor};

    use super::*;

    /// Asks 0 and 1 are maps, and ask 2 is a reduce.
    fn choose(settings: &str, finished: Finished, successors: &[Successor]) -> ReuseVerdict {
        let asks = ["map", "map", "reduce"].map(|kind| FakeAsk::of("app").with_tag("kind", kind));
        let policy: LocalReuse = configure(settings).unwrap();
        let mut cluster = Cluster::default();
        cluster.asks = asks.into();
        cluster.run(|| policy.choose_successor(&finished, successors))
    }

    fn idle(idle_ms: u64) -> Finished {
        Finished { idle_ms, ..finished() }
    }

    #[test]
    fn a_failed_container_is_not_reused() {
        let named = Successor { requested: true, ..successor(0, Node) };
        assert_eq!(choose("{}", Finished { succeeded: false, ..finished() }, &[named]), Free);
    }

    #[test]
    fn tags_must_match_unless_the_app_named_the_successor() {
        assert_eq!(choose("{}", idle(0), &[successor(2, Node)]), Free);
        assert_eq!(choose("{}", idle(0), &[successor(2, Node), successor(1, Node)]), Inherit(1));
        let named = Successor { requested: true, ..successor(2, Any) };
        assert_eq!(choose("{}", idle(0), &[named]), Inherit(0));
    }

    #[test]
    fn locality_widens_with_idle_time() {
        let successors = [successor(0, Any), successor(1, Rack)];
        assert_eq!(choose("{}", idle(100), &successors), HoldMs(150));
        assert_eq!(choose("{}", idle(250), &successors), Inherit(1));
        assert_eq!(choose("{}", idle(500), &successors), Inherit(0));
    }

    #[test]
    fn widest_binds_only_asks_that_want_better() {
        let settings = r#"{"widest": "rack"}"#;
        assert_eq!(choose(settings, idle(9000), &[successor(1, Any)]), Free);
        let anywhere = Successor { wanted: Any, ..successor(1, Any) };
        assert_eq!(choose(settings, idle(0), &[anywhere]), Inherit(0));
    }

    #[test]
    fn holds_for_a_future_ask_only_if_set_and_uncontended() {
        let settings = r#"{"idle-hold-ms": 400}"#;
        assert_eq!(choose("{}", idle(0), &[]), Free);
        assert_eq!(choose(settings, idle(100), &[]), HoldMs(300));
        assert_eq!(choose(settings, idle(400), &[]), Free);
        assert_eq!(choose(settings, Finished { contended: true, ..finished() }, &[]), Free);
    }
}
