//! Reuses a container's room whenever an ask fits in it.
//!
//! **Formula.** The host's first successor takes over: one that the app named, or else the most
//! urgent and most local. Failure, tags and locality are no obstacle, and room is never held idle.
//!
//! **Workload.** Very short tasks with no local data.
//!
//! **Tuning.** It has no settings. It gives up locality, and keeps feeding a node on which tasks
//! fail; `local-reuse` does neither.

use loomyard_sdk::{Finished, Policy, Reuse, ReuseVerdict, Successor};

loomyard_sdk::settings! {
    /// The first successor inherits.
    pub struct AlwaysReuse;
}

impl Policy for AlwaysReuse {}

impl Reuse for AlwaysReuse {
    fn choose_successor(&self, _finished: &Finished, successors: &[Successor]) -> ReuseVerdict {
        if successors.is_empty() { ReuseVerdict::Free } else { ReuseVerdict::Inherit(0) }
    }
}

loomyard_sdk::export!(AlwaysReuse: Reuse);

#[cfg(test)]
mod tests {
    use loomyard_sdk::Locality;
    use loomyard_sdk::testing::{finished, successor};

    use super::*;

    #[test]
    fn frees_only_when_there_is_no_successor() {
        let failed = Finished { succeeded: false, ..finished() };
        let remote = successor(1, Locality::Any);
        assert_eq!(AlwaysReuse.choose_successor(&failed, &[remote]), ReuseVerdict::Inherit(0));
        assert_eq!(AlwaysReuse.choose_successor(&failed, &[]), ReuseVerdict::Free);
    }
}
