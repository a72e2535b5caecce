use loomyard_sdk::{DelayVerdict, LocalityDelay, Offer, Policy};

loomyard_sdk::settings! {
    /// Waits a while for a wanted node, and then takes what is offered.
    pub struct Patient {
        wait_ms: u64 = 2000,
    }
}

impl Policy for Patient {}

impl LocalityDelay for Patient {
    fn decide(&self, offer: &Offer) -> DelayVerdict {
        match self.wait_ms.saturating_sub(offer.waited_ms) {
            0 => DelayVerdict::Accept,
            left => DelayVerdict::WaitMs(left),
        }
    }
}

loomyard_sdk::export!(Patient: LocalityDelay);

#[test]
fn it_waits_out_the_rest_of_its_time() {
    use loomyard_sdk::{Locality, testing};

    let offer = |waited_ms| Offer { waited_ms, ..testing::offer(Locality::Rack) };
    assert_eq!(Patient { wait_ms: 500 }.decide(&offer(200)), DelayVerdict::WaitMs(300));
    assert_eq!(Patient { wait_ms: 500 }.decide(&offer(500)), DelayVerdict::Accept);
}
