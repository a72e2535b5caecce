//! Heartbeats while `drive` plays a trace, and a policy decides one ask for 250,000 containers.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::handwritten::{DIVIDES, GROWS_BY_NOTHING, repeating};
use crate::{heartbeats, spread};

const SECONDS: usize = 15;
/// Nodes that only send heartbeats. No ask tolerates their taint.
const WATCHERS: usize = 200;
const WATCHER: &str = r#"{"rack": "r", "capacity": {"cpu": 1}, "taints": ["watcher"]}"#;
const LARGE: &str = r#"{"rack": "r", "capacity": {"cpu": 20000}, "taints": ["large"]}"#;

/// 90% of a call's fuel, for a loop that costs this much for each turn.
fn turns(fuel_per_turn: u64) -> u64 {
    45_000_000 / fuel_per_turn
}

pub fn run() {
    measure("the default policies", None);
    measure("90% of its fuel in divisions", Some(repeating(DIVIDES, turns(13))));
    measure("90% of its fuel in memory.grow", Some(repeating(GROWS_BY_NOTHING, turns(9))));
}

fn measure(name: &str, policy: Option<Vec<u8>>) {
    // A policy that is ejected would soon be out of the way.
    let daemon = Daemon::new(
        "[scheduler]\nnode_expiry_ms = 5000\napp_expiry_ms = 5000\neject_after = 1000000",
    );
    let trace = daemon.generate("--mix lifecycle --cluster-size 20 --apps 14 --tasks 12");
    if let Some(policy) = policy {
        daemon.text(&["policy", "push", &daemon.write("slow.wasm", policy), "--unchecked"]);
    }
    let (admin, epoch) = (daemon.admin(), daemon.status()["epoch"].clone());
    let report = |prefix: &str, count, spec: Option<&str>| {
        let spec = spec.map(|spec| serde_json::from_str::<Value>(spec).unwrap());
        let report = |index| json!({"node": format!("{prefix}-{index}"), "epoch": epoch, "spec": spec, "complete": spec.is_some()});
        admin
            .post::<Value>(
                &["reports"],
                &json!({"reports": Vec::from_iter((0..count).map(report))}),
            )
            .unwrap();
    };
    report("watcher", WATCHERS, Some(WATCHER));
    report("large", 20, Some(LARGE));
    let mut drive =
        daemon.command(&["drive", &trace, "--speed", "5"]).stdout(Stdio::null()).spawn().unwrap();
    let (mut app, done) = (daemon.app("large", "large"), AtomicBool::new(false));
    let [mut quiet, mut with_news] = std::thread::scope(|scope| {
        scope.spawn(|| {
            let constraints = json!({"tolerates": ["large"]});
            app.send(json!({"ask": {"ask": 1, "count": 250_000, "size": {"cpu": 1}, "constraints": constraints}}));
            while !done.load(Relaxed) {
                report("large", 20, None);
                app.seen = app.exchange(json!({"seen": app.seen})).unwrap()["seen"].as_u64().unwrap();
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        let beat = |spec| heartbeats::beat(&daemon, ("watcher", WATCHERS), SECONDS, spec);
        let times =
            [None, Some(WATCHER)].map(|spec| scope.spawn(move || beat(spec))).map(|t| t.join());
        done.store(true, Relaxed);
        times.map(Result::unwrap)
    });
    let (status, log) = (daemon.status(), daemon.log());
    drive.kill().and_then(|()| drive.wait()).unwrap();
    println!(
        "Under {name}: {} grants, {} faults, {} nodes lost, {} apps expired",
        status["containers"]["granted_total"],
        status["policy_faults"],
        log.matches("a node was lost").count(),
        log.matches("an app expired").count(),
    );
    println!(
        "  a heartbeat: {}\n  a report with news: {}",
        spread(&mut quiet),
        spread(&mut with_news)
    );
}
