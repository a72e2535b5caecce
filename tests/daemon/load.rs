//! Swaps and crashes while `loomyard drive` plays the whole lifecycle.
//!
//! `SWAPS=1000` and `KILLS=100` run longer.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use loomyard_server::{Client, ClientError};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::daemon::{App, Daemon, GIB, MISBEHAVING, Node, eventually};

/// `drive` speeds up the trace and not the daemon, so the daemon's waits are cut to match.
const SETTINGS: &str = "[scheduler]\nincrease_ms = 300\nbackoff_ms = 50\neject_after = 3";

fn rounds(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// Sets the flag even when a test panics, so that its other threads stop.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Drives one trace over and over while `disturb` runs, and returns how many calls were repeated.
fn under_load(daemon: &Daemon, disturb: impl FnOnce(&AtomicBool)) -> u64 {
    daemon.text(&["policy", "push", "timed-delay:node-ms=20,rack-ms=20"]);
    let trace = daemon.generate("--mix lifecycle --cluster-size 20 --apps 14 --tasks 12");
    let tasks = daemon.json(&["simulate", &trace])["trace"]["tasks"].clone();
    let (done, mut retries, mut grants) = (AtomicBool::new(false), 0, 0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _stop = SetOnDrop(&done);
            while !done.load(Relaxed) {
                let output = daemon.run(&["drive", &trace, "--speed", "100", "--json"]);
                let errors = String::from_utf8_lossy(&output.stderr);
                // It does not wait for a daemon that is away when it starts.
                if output.stdout.is_empty() && errors.contains("cannot reach") {
                    continue;
                }
                let result: Value = serde_json::from_slice(&output.stdout).expect(&errors);
                assert_eq!(
                    [&result["tasks"]["completed"], &result["errors"]],
                    [&tasks, &json!(0)],
                    "{errors}"
                );
                retries += result["retries"].as_u64().unwrap();
                grants += result["grants"].as_u64().unwrap();
            }
        });
        let _stop = SetOnDrop(&done);
        eventually("load", || (daemon.status()["nodes"].as_u64() >= Some(20)).then_some(()));
        disturb(&done);
    });
    // An audit is repeated only after a rest.
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(daemon.status()["audit_violations"], 0);
    println!("{grants} containers, {retries} retries");
    retries
}

#[test]
fn swaps_under_load_fail_no_request_and_lose_no_container() {
    let (daemon, swaps) = (Daemon::new(SETTINGS), rounds("SWAPS", 40));
    let faulty = format!("{MISBEHAVING}:fault=nan");
    let sets = [
        "best-fit+no-reuse",
        "fgd+most-progress",
        &faulty,
        "spread+local-reuse",
        "random+oldest-first",
    ];
    let retries = under_load(&daemon, |_| {
        for (swap, set) in (1..=swaps).zip(sets.iter().cycle()) {
            assert_ne!(daemon.json(&["policy", "push", set, "--unchecked"])["changes"], json!([]));
            if swap % 5 == 0 {
                daemon.error(&["policy", "push", "no-delay+fgd:coverage=7"]);
            }
            if swap % 100 == 0 {
                println!("after {swap} swaps, the daemon has {}", daemon.memory());
            }
        }
    });
    let status = daemon.status();
    assert_eq!(retries, 0);
    assert_eq!(
        [&status["containers"]["live"], &status["containers"]["pending"], &status["apps"]],
        [0; 3]
    );
    assert_eq!(status["charge"], json!({}));
    assert!(status["revision"].as_u64() > Some(swaps));
}

const PATIENCE: Duration = Duration::from_secs(120);

/// A node that the load keeps off, and an app with one container there.
fn witness(daemon: &Daemon) -> (Node, App, Value) {
    let (mut node, mut app) = (daemon.node("witness", 1000), daemon.app("witness", "witness"));
    let container = app.ask(1, 100 * GIB)[0]["container"].clone();
    node.send(
        json!({"spec": {"rack": "own", "capacity": {"memory": 1000 * GIB}, "taints": ["own"]}}),
    );
    (node.client.patience, app.client.patience) = (PATIENCE, PATIENCE);
    (node, app, container)
}

/// Grows one container step by step. Any acknowledged step that a crash lost would be refused next.
fn resize_until((mut node, mut app, container): (Node, App, Value), done: &AtomicBool) -> u64 {
    let (mut version, mut steps) = (0, 0);
    while !done.load(Relaxed) {
        // A token that outlived its deadline has been revoked, and that must be confirmed first.
        while let Some(order) = node.runs(&container, version, 100 * GIB + steps).get(0) {
            version = order["version"].as_u64().unwrap();
        }
        steps += 1;
        let increase = app.increase(&container, 100 * GIB + steps).pop().unwrap();
        version += 1;
        assert_eq!(
            [&increase["version"], &increase["size"]["memory"]],
            [version, 100 * GIB + steps]
        );
    }
    steps
}

/// Each push expects the revision that the last was acknowledged as.
fn swap_until(mut client: Client, done: &AtomicBool) -> u64 {
    client.patience = PATIENCE;
    let mut revision = client.get::<Value>(&["status"], &[]).unwrap()["revision"].as_u64().unwrap();
    while !done.load(Relaxed) {
        let policy = json!({"name": "local-reuse", "settings": {"step-ms": revision}});
        let push = json!({"policies": [policy], "terms": {"expect": revision}});
        revision += 1;
        match client.post::<Value>(&["policies", "push"], &push) {
            Ok(swap) => assert_eq!(swap["revision"], revision),
            // It was applied, and the crash took only the answer.
            Err(ClientError::Refused(409, problem)) => assert_eq!(problem.current, Some(revision)),
            Err(error) => panic!("{error}"),
        }
        let status: Value = client.get(&["status"], &[]).unwrap();
        assert_eq!(status["policies"]["reuse"]["settings"], policy["settings"]);
        assert_eq!(status["audit_violations"], 0);
    }
    revision
}

#[test]
fn kill_9_under_load_loses_nothing_that_was_acknowledged() {
    let daemon = Daemon::new(SETTINGS);
    let witness = witness(&daemon);
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let retries = under_load(&daemon, |done| {
        std::thread::scope(|scope| {
            let stop = SetOnDrop(done);
            let resizes = scope.spawn(|| resize_until(witness, done));
            let swaps = scope.spawn(|| swap_until(daemon.admin(), done));
            for _ in 0..rounds("KILLS", 8) {
                std::thread::sleep(Duration::from_millis(random.random_range(100..700)));
                daemon.kill();
                daemon.start();
            }
            drop(stop);
            println!("{} resizes, {} revisions", resizes.join().unwrap(), swaps.join().unwrap());
        });
    });
    let status = daemon.status();
    assert!(retries > 0);
    assert_eq!(
        [&status["containers"]["live"], &status["containers"]["pending"], &status["apps"]],
        [1, 0, 1]
    );
}
