//! Delay scheduling gives the locality that its theory predicts (Zaharia et al., EuroSys 2010).
//!
//! With `k` tasks left, each on 3 of 100 nodes, an offer misses with chance `0.97^k`. Averaged over
//! `k` from 1 to 20, one offer hits 26% of the time, and one of 25 offers 96%.

use rand::SeedableRng;
use rand::seq::index::sample;
use serde_json::json;

use crate::Files;
use crate::harness::{flawless, number};

const SETTINGS: &str = "
[scheduler]
mode = 'heartbeat'
grants_per_heartbeat = 1

[simulator]
heartbeats = 'random'
";

fn node_local_pct(set: &str) -> f64 {
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let nodes = (0..100).map(|node| json!({"node": {"name": format!("n{node}")}}));
    let jobs = (0..300).map(|job| {
        let task = |_| {
            let hosts: Vec<_> =
                sample(&mut random, 100, 3).iter().map(|n| format!("n{n}")).collect();
            json!({"duration_ms": 100, "hosts": hosts})
        };
        let stage =
            json!({"name": "map", "size": {"cpu": 1}, "tasks": Vec::from_iter((0..20).map(task))});
        json!({"app": {"name": "job", "submit_ms": job * 60_000, "stages": [stage]}})
    });
    let files = Files::new();
    let trace =
        files.trace(&nodes.chain(jobs).map(|record| format!("{record}\n")).collect::<String>());
    let result = flawless(&[
        "simulate",
        &trace,
        "--policy",
        set,
        "--config",
        &files.write("c.toml", SETTINGS),
    ]);
    let percent = 100.0 * number(&result, "locality.node") / 6000.0;
    println!("{set}: {percent:.1}% node-local");
    percent
}

#[test]
fn without_delay_about_a_quarter_of_tasks_are_local() {
    assert!((24.5..28.0).contains(&node_local_pct("no-delay")));
}

#[test]
fn skipping_24_offers_makes_about_95_percent_local() {
    let percent = node_local_pct("capacity-delay:node-offers=24,rack-offers=0,reset=any");
    assert!((94.0..97.0).contains(&percent));
}
