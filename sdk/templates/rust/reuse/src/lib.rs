use loomyard_sdk::{Finished, Policy, Reuse, ReuseVerdict, Successor};

loomyard_sdk::settings! {
    /// Passes room to the most urgent successor, for a few containers in a row.
    pub struct ShortChains {
        chain: u32 = 4,
    }
}

impl Policy for ShortChains {}

impl Reuse for ShortChains {
    fn choose_successor(&self, finished: &Finished, successors: &[Successor]) -> ReuseVerdict {
        if finished.succeeded && !successors.is_empty() && finished.generation < self.chain {
            ReuseVerdict::Inherit(0)
        } else {
            ReuseVerdict::Free
        }
    }
}

loomyard_sdk::export!(ShortChains: Reuse);

#[test]
fn room_is_freed_at_the_end_of_the_chain() {
    use loomyard_sdk::{Locality, testing};

    let (policy, successors) = (ShortChains { chain: 2 }, [testing::successor(1, Locality::Node)]);
    let finished = |generation| Finished { generation, ..testing::finished() };
    assert_eq!(policy.choose_successor(&finished(1), &successors), ReuseVerdict::Inherit(0));
    assert_eq!(policy.choose_successor(&finished(2), &successors), ReuseVerdict::Free);
}
