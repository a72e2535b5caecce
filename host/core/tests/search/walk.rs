//! A pass that starts from kept cursors, and ends early, must leave nothing undone.

use loomyard_core::ledger::Fit;
use loomyard_core::{Execution, Ledger, Locality, Scheduler};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use crate::cluster::{Cluster, Step, shared_steps};
use crate::runs;

/// An ask that wants no host, or only its hosts, is never kept waiting by the native policy.
fn assert_nothing_could_be_granted(ledger: &Ledger) {
    let waiting = ledger.asks().filter(|ask| ask.pending > 0 && ask.wanted() == ask.spec.widest);
    for ask in waiting.filter(|ask| ask.spec.widest != Locality::Rack) {
        let allowed = ask.spec.execution == Execution::Opportunistic
            || ask.spec.size.fits_in(&ledger.headroom(ask.app).unwrap());
        let node = ledger.nodes().iter().find(|node| ledger.fit(ask, node) == Fit::Now);
        assert!(!allowed || node.is_none(), "{ask:?} could have had {node:?}");
    }
}

proptest! {
    #![proptest_config(runs(300))]

    #[test]
    fn a_scheduler_that_has_kept_nothing_decides_the_same(batches in vec(vec(shared_steps(6, 14), 1..4), 1..120)) {
        let mut cluster = Cluster::new(256, 6, None);
        for steps in &batches {
            steps.iter().for_each(|step| cluster.command(step));
            let mut fresh = Scheduler::new(cluster.scheduler.ledger().clone());
            fresh.schedule();
            cluster.settle();
            let (ledger, fresh) = (cluster.scheduler.ledger(), fresh.ledger());
            assert_eq!(ledger.decision_digest(), fresh.decision_digest(), "after {steps:?}");
            let reserved = |ledger: &Ledger| Vec::from_iter(ledger.nodes().iter().map(|node| node.reservations().to_vec()));
            assert_eq!(reserved(ledger), reserved(fresh));
            assert_nothing_could_be_granted(ledger);
        }
        assert_eq!(cluster.scheduler.ledger().audit(), []);
    }
}

#[test]
fn an_ask_wants_a_rack_for_as_long_as_any_of_its_hosts_is_there() {
    let mut cluster = Cluster::new(256, 0, None);
    // A node with 16 CPU is in the second rack. Nothing is scheduled, so the ask goes on waiting.
    let describe = |node, cpu| Step::Describe { node, cpu, zone: 0 };
    let ask = Step::Ask { shape: 0, count: 1, hosts: vec![0, 1], widest: Locality::Rack };
    [describe(0, 8), describe(1, 8), ask].iter().for_each(|step| cluster.command(step));
    for (moved, expected) in [(0, json!({"r0": 1, "r1": 1})), (1, json!({"r1": 1}))] {
        cluster.command(&describe(moved, 16));
        assert_eq!(json!(cluster.scheduler.ledger().asks().next().unwrap().racks), expected);
    }
}
