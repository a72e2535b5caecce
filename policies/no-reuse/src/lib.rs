//! Never reuses a container's room.
//!
//! **Formula.** Frees it, even when the app named a successor.
//!
//! **Workload.** Clusters where every container should compete in queue order, and a baseline for
//! measuring what reuse gains.
//!
//! **Tuning.** It has no settings.

use loomyard_sdk::{Finished, Policy, Reuse, ReuseVerdict, Successor};

loomyard_sdk::settings! {
    /// Always frees.
    pub struct NoReuse;
}

impl Policy for NoReuse {}

impl Reuse for NoReuse {
    fn choose_successor(&self, _finished: &Finished, _successors: &[Successor]) -> ReuseVerdict {
        ReuseVerdict::Free
    }
}

loomyard_sdk::export!(NoReuse: Reuse);

#[cfg(test)]
mod tests {
    use loomyard_sdk::Locality;
    use loomyard_sdk::testing::{finished, successor};

    use super::*;

    #[test]
    fn frees_even_for_a_named_successor() {
        let named = Successor { requested: true, ..successor(0, Locality::Node) };
        assert_eq!(NoReuse.choose_successor(&finished(), &[named]), ReuseVerdict::Free);
    }
}
