//! Delay scheduling by counting offers, as in YARN's CapacityScheduler.
//!
//! **Formula.** An ask skips `node-offers` offers before it takes its rack, and `rack-offers` more
//! before it takes any node. If `rack-offers` is unset, the whole wait for any node is
//! `pending * min(locations / nodes, 1)`, but at least the wait for a rack. No wait is longer than
//! one offer for each node. While an ask waits, so do its app's less urgent ones.
//!
//! **Workload.** Hadoop jobs in `heartbeat` mode, where each node's report is one offer.
//!
//! **Tuning.** Set `node-offers` to about the size of a rack. `reset=node` lets a job whose hosts
//! are busy fill its racks after one wait (YARN-4287); `reset=any` makes each container wait afresh.
//! `early-remote=true` gives YARN's default, where a small ask on a large cluster takes the first
//! remote offer (YARN-6344).

use loomyard_sdk::{DelayVerdict, Locality, LocalityDelay, Offer, Policy};

loomyard_sdk::settings! {
    /// Counts missed offers.
    pub struct CapacityDelay {
        /// Offers to skip for a wanted host. YARN's `node-locality-delay`.
        node_offers: u32 = 40,
        /// Further offers to skip for a wanted rack. YARN's `rack-locality-additional-delay`.
        rack_offers: Option<u32> = None,
        /// The least local grant that restarts the count. YARN's `rack-locality-full-reset` is
        /// `rack` when true and `node` when false.
        reset: Locality = Locality::Rack,
        /// Lets the wait that scales with the ask be shorter than the wait for a rack.
        early_remote: bool = false,
    }
}

impl Policy for CapacityDelay {
    fn validate(&self) -> Result<(), String> {
        if self.early_remote && self.rack_offers.is_some() {
            return Err("early-remote has no effect when rack-offers is set; remove one".into());
        }
        Ok(())
    }
}

impl LocalityDelay for CapacityDelay {
    fn decide(&self, offer: &Offer) -> DelayVerdict {
        let wait = match offer.offered {
            Locality::Any => self.remote_wait(offer),
            _ => self.node_offers,
        };
        if offer.offers <= wait.min(offer.cluster_nodes) {
            DelayVerdict::SkipApp
        } else if offer.offered <= self.reset {
            DelayVerdict::AcceptAndReset
        } else {
            DelayVerdict::Accept
        }
    }
}

impl CapacityDelay {
    fn remote_wait(&self, offer: &Offer) -> u32 {
        if let Some(rack_offers) = self.rack_offers {
            return self.node_offers.saturating_add(rack_offers);
        }
        // In 32-bit floats, to round as YARN does.
        let wanted_share = (offer.locations as f32 / offer.cluster_nodes as f32).min(1.0);
        let scaled = (offer.pending as f32 * wanted_share) as u32;
        if self.early_remote { scaled } else { scaled.max(self.node_offers) }
    }
}

loomyard_sdk::export!(CapacityDelay: LocalityDelay);

#[cfg(test)]
mod tests {
    use loomyard_sdk::DelayVerdict::{Accept, AcceptAndReset, SkipApp};
    use loomyard_sdk::Locality::{Any, Rack};
    use loomyard_sdk::testing::{configure, offer};

    use super::*;

    /// The number of the first offer that is taken, and how.
    fn first_taken(settings: &str, offer: Offer) -> (u32, DelayVerdict) {
        let policy: CapacityDelay = configure(settings).unwrap();
        let verdict = |offers| (offers, policy.decide(&Offer { offers, ..offer }));
        (1..2000).map(verdict).find(|&(_, verdict)| verdict != SkipApp).unwrap()
    }

    fn remote(cluster_nodes: u32, locations: u32, pending: u32) -> Offer {
        Offer { cluster_nodes, locations, pending, ..offer(Any) }
    }

    #[test]
    fn early_remote_follows_yarns_formula() {
        for (offer, taken) in [
            (remote(3, 4, 3), 4),
            (remote(3, 2, 100), 4),
            (remote(3, 4, 2), 3),
            (remote(3, 2, 1), 1),
        ] {
            assert_eq!(first_taken(r#"{"early-remote": true}"#, offer), (taken, Accept));
        }
    }

    #[test]
    fn by_default_a_remote_node_is_never_taken_before_a_rack() {
        assert_eq!(first_taken("{}", offer(Rack)), (41, AcceptAndReset));
        assert_eq!(first_taken("{}", remote(1000, 2, 1)), (41, Accept));
        assert_eq!(first_taken("{}", remote(1000, 500, 200)), (101, Accept));
    }

    #[test]
    fn waits_are_capped_at_the_size_of_the_cluster() {
        assert_eq!(first_taken("{}", Offer { cluster_nodes: 3, ..offer(Rack) }).0, 4);
        assert_eq!(first_taken("{}", remote(50, 50, 9000)).0, 51);
        assert_eq!(first_taken(r#"{"rack-offers": 4294967295}"#, remote(50, 2, 1)).0, 51);
    }

    #[test]
    fn by_default_no_size_of_ask_or_cluster_goes_remote_sooner() {
        for nodes in [1, 3, 39, 40, 41, 5000] {
            let rack = first_taken("{}", Offer { cluster_nodes: nodes, ..offer(Rack) }).0;
            for (locations, pending) in [(1, 1), (2, 1), (4, 3), (60, 20), (6000, 1000)] {
                let offer = remote(nodes, locations, pending);
                assert!(first_taken("{}", offer).0 >= rack, "{offer:?}");
            }
        }
    }

    #[test]
    fn a_rack_local_grant_need_not_restart_the_count() {
        assert_eq!(first_taken(r#"{"node-offers": 1}"#, offer(Rack)), (2, AcceptAndReset));
        assert_eq!(first_taken(r#"{"node-offers": 1, "reset": "node"}"#, offer(Rack)), (2, Accept));
    }

    #[test]
    fn each_container_can_skip_a_fixed_number_afresh() {
        let settings = r#"{"node-offers": 24, "rack-offers": 0, "reset": "any"}"#;
        assert_eq!(first_taken(settings, offer(Rack)), (25, AcceptAndReset));
        assert_eq!(first_taken(settings, offer(Any)), (25, AcceptAndReset));
    }

    #[test]
    fn settings_that_contradict_are_refused() {
        let error = configure::<CapacityDelay>(r#"{"rack-offers": 1, "early-remote": true}"#);
        assert!(error.unwrap_err().contains("remove one"));
    }
}
