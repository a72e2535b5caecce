//! Never waits for locality.
//!
//! **Formula.** Accepts every offer. The host still prefers a wanted host or rack that has room.
//!
//! **Workload.** Tasks that read remote storage or run long, and a baseline for the other policies.
//!
//! **Tuning.** It has no settings.

use loomyard_sdk::{DelayVerdict, LocalityDelay, Offer, Policy};

loomyard_sdk::settings! {
    /// Takes what is offered.
    pub struct NoDelay;
}

impl Policy for NoDelay {}

impl LocalityDelay for NoDelay {
    fn decide(&self, _offer: &Offer) -> DelayVerdict {
        DelayVerdict::Accept
    }
}

loomyard_sdk::export!(NoDelay: LocalityDelay);

#[cfg(test)]
mod tests {
    use loomyard_sdk::Locality;
    use loomyard_sdk::testing::offer;

    use super::*;

    #[test]
    fn takes_the_first_remote_offer() {
        assert_eq!(NoDelay.decide(&offer(Locality::Any)), DelayVerdict::Accept);
    }
}
