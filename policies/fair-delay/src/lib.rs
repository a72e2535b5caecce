//! Delay scheduling by levels, as in YARN's FairScheduler and Zaharia et al. (EuroSys 2010).
//!
//! **Formula.** An ask starts at the level of its latest grant, or else the one that it wants. It
//! loosens from node to rack after more than `nodes * node-threshold` offers, and from rack to any
//! after more than `nodes * rack-threshold` further ones. Each grant restarts the count, and a more
//! local one pulls the level back. With `node-ms` and `rack-ms`, time is counted instead of offers.
//!
//! **Workload.** Many small jobs that share a cluster. Other asks go ahead while one waits.
//!
//! **Tuning.** Count offers in `heartbeat` mode, where a threshold of 1 is about one report from
//! every node. Otherwise use times.

use loomyard_sdk::{DelayVerdict, Locality, LocalityDelay, Offer, Policy};

loomyard_sdk::settings! {
    /// Remembers the level of the latest grant.
    pub struct FairDelay {
        /// Offers to skip for a wanted host, as a share of the cluster's nodes.
        node_threshold: f64 = 0.5,
        /// Further offers to skip for a wanted rack, likewise.
        rack_threshold: f64 = 0.5,
        /// How long to hold out for a wanted host, instead of counting offers.
        node_ms: Option<u64> = None,
        /// How much longer to hold out for a wanted rack.
        rack_ms: Option<u64> = None,
    }
}

impl Policy for FairDelay {
    fn validate(&self) -> Result<(), String> {
        if ![self.node_threshold, self.rack_threshold].iter().all(|t| (0.0..=1.0).contains(t)) {
            return Err("node-threshold and rack-threshold are shares of the cluster, \
                        from 0 to 1; to never wait, use no-delay"
                .into());
        }
        if self.node_ms.is_some() != self.rack_ms.is_some() {
            return Err("set both node-ms and rack-ms to wait by time, or neither".into());
        }
        Ok(())
    }
}

impl LocalityDelay for FairDelay {
    fn decide(&self, offer: &Offer) -> DelayVerdict {
        if let Some((node_ms, rack_ms)) = self.node_ms.zip(self.rack_ms) {
            return match due(offer, node_ms, rack_ms).saturating_sub(offer.waited_ms) {
                0 => DelayVerdict::AcceptAndReset,
                left => DelayVerdict::WaitMs(left),
            };
        }
        let offers = |threshold: f64| (f64::from(offer.cluster_nodes) * threshold) as u64;
        let due = due(offer, offers(self.node_threshold), offers(self.rack_threshold));
        if u64::from(offer.offers) < due {
            DelayVerdict::Skip
        } else {
            DelayVerdict::AcceptAndReset
        }
    }
}

/// The count at which the offered level opens. Each level lasts until its limit is exceeded.
fn due(offer: &Offer, node_limit: u64, rack_limit: u64) -> u64 {
    let start = offer.last_granted.map_or(offer.wanted, |granted| granted.max(offer.wanted));
    [(Locality::Node, node_limit), (Locality::Rack, rack_limit)]
        .into_iter()
        .filter(|(level, _)| (start..offer.offered).contains(level))
        .fold(0, |due, (_, limit)| due.saturating_add(limit).saturating_add(1))
}

loomyard_sdk::export!(FairDelay: LocalityDelay);

#[cfg(test)]
mod tests {
    use loomyard_sdk::DelayVerdict::{AcceptAndReset, Skip, WaitMs};
    use loomyard_sdk::Locality::{Any, Node, Rack};
    use loomyard_sdk::testing::{configure, offer};

    use super::*;

    #[test]
    fn loosens_by_offers_from_the_level_of_the_latest_grant() {
        let policy: FairDelay = configure(r#"{"rack-threshold": 0.6}"#).unwrap();
        for (last_granted, offered, first_taken) in [
            (None, Rack, 6),
            (None, Any, 13),
            (Some(Node), Any, 13),
            (Some(Rack), Rack, 1),
            (Some(Rack), Any, 7),
            (Some(Any), Any, 1),
        ] {
            for offers in 1..=first_taken {
                let offer = Offer { cluster_nodes: 10, last_granted, offers, ..offer(offered) };
                let expected = if offers == first_taken { AcceptAndReset } else { Skip };
                assert_eq!(policy.decide(&offer), expected, "{offer:?}");
            }
        }
    }

    #[test]
    fn loosens_by_time() {
        let policy: FairDelay = configure(r#"{"node-ms": 5000, "rack-ms": 6000}"#).unwrap();
        for (wanted, offered, waited_ms, verdict) in [
            (Node, Rack, 4000, WaitMs(1001)),
            (Node, Rack, 6000, AcceptAndReset),
            (Node, Any, 6000, WaitMs(5002)),
            (Node, Any, 13_000, AcceptAndReset),
            (Rack, Any, 6000, WaitMs(1)),
        ] {
            assert_eq!(policy.decide(&Offer { wanted, waited_ms, ..offer(offered) }), verdict);
        }
    }

    #[test]
    fn bad_settings_say_what_to_do() {
        let error = |settings| configure::<FairDelay>(settings).unwrap_err();
        assert!(error(r#"{"node-threshold": -1}"#).contains("use no-delay"));
        assert!(error(r#"{"node-ms": 5}"#).contains("set both"));
    }
}
