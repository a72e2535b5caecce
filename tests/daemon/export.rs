use std::collections::BTreeMap;

use loomyard_core::limits::AMOUNT;
use loomyard_core::{MEMORY, Resources};
use loomyard_sim::trace;
use loomyard_sim::workload::Workload;
use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{Daemon, GIB};

fn export(daemon: &Daemon, flags: &[&str]) -> Workload {
    let path = daemon.path("seen.jsonl");
    daemon.text(&[&["export", &path], flags].concat());
    trace::load(path.as_ref(), None).unwrap()
}

/// Each app's queue, its count of tasks, and the sum of their sizes.
fn totals(workload: &Workload) -> BTreeMap<String, (String, usize, Resources)> {
    let apps = workload.apps().iter().map(|app| {
        let sizes = || app.stages.iter().flat_map(|stage| stage.tasks.iter().map(|_| &stage.size));
        (app.name.to_string(), (app.queue.to_string(), sizes().count(), sizes().sum()))
    });
    apps.collect()
}

#[test]
fn an_export_has_the_same_apps_tasks_and_resources_and_replays() {
    let daemon = Daemon::new("[scheduler]\nincrease_ms = 300\nbackoff_ms = 50");
    daemon.text(&["policy", "push", "timed-delay:node-ms=20,rack-ms=20"]);
    let driven = daemon.generate("--mix lifecycle --cluster-size 20 --apps 21 --tasks 12");
    daemon.text(&["drive", &driven, "--speed", "100"]);
    daemon.kill();
    daemon.start();
    let (original, seen) = (trace::load(driven.as_ref(), None).unwrap(), export(&daemon, &[]));
    assert_eq!(totals(&seen), totals(&original));
    assert_eq!(seen.totals().tasks_with_replicas, original.totals().tasks_with_replicas);
    let reduce = seen.apps()[0].stages.last().unwrap();
    assert!(reduce.priority == 10 && !reduce.after.is_empty());
    let replayed = daemon.json(&["simulate", &daemon.path("seen.jsonl")]);
    assert_eq!(
        [&replayed["tasks"]["completed"], &replayed["trace"]["nodes"]],
        [original.totals().tasks, 20]
    );
}

#[test]
fn a_replay_of_tasks_that_ran_far_from_their_data_takes_as_long_as_they_did() {
    let daemon = Daemon::new("");
    daemon.text(&["policy", "push", "no-delay"]);
    let tasks = json!([{"duration_ms": 200, "hosts": ["gone"], "count": 4}]);
    let app = json!({"app": {"name": "far", "submit_ms": 1_700_000_000_000_u64, "stages": [{"name": "s", "size": {"cpu": 1}, "tasks": tasks}]}});
    let (driven, seen) = (daemon.path("far.jsonl"), daemon.path("seen.jsonl"));
    let records = [json!({"loomyard": {"version": 1}}), json!({"node": {"name": "n"}}), app];
    std::fs::write(&driven, records.map(|record| record.to_string()).join("\n")).unwrap();
    daemon.text(&["drive", &driven]);
    let measured = daemon.json(&["export", &seen])["measured"].clone();
    let replayed = daemon.json(&["simulate", &seen, "--policy", "no-delay"]);
    // No task waits for another, so this holds however slowly the daemon ran.
    let exported = trace::load(seen.as_ref(), None).unwrap();
    let longest = exported.apps()[0].stages[0].tasks.iter().map(|task| task.duration_ms).max();
    let took = |result: &Value| result["app_time_ms"]["mean"].as_f64().unwrap();
    let longest = longest.unwrap() as f64;
    assert!(longest < took(&measured) && (longest..=longest + 2.0).contains(&took(&replayed)));
    assert_eq!([&measured["locality"]["node_pct"], &replayed["locality"]["node_pct"]], [0.0, 0.0]);
}

#[test]
fn it_keeps_tags_labels_and_running_containers_within_the_span() {
    let daemon = Daemon::new("");
    assert_mentions(
        &daemon.error(&["export", &daemon.path("none")]),
        &["no record of a container"],
    );
    let mut node = daemon.node("n1", 64);
    node.send(json!({"spec": {"rack": "r1", "capacity": {"memory": 64 * GIB}, "labels": {"disk": "ssd"}}}));
    let mut run = |name: &str| {
        let ask = json!({"ask": 0, "count": 1, "size": {"memory": GIB}, "tags": {"tier": name}, "constraints": {"requires": [{"key": "disk"}]}});
        node.runs(&daemon.app(name, "prod").send(json!({"ask": ask}))[0]["container"], 0, GIB);
        std::thread::sleep(std::time::Duration::from_millis(5));
        jiff::Timestamp::from_millisecond(daemon.status()["now_ms"].as_i64().unwrap())
            .unwrap()
            .to_string()
    };
    let (between, _) = (run("old"), run("new"));
    for (flag, wanted) in [("--since", "new"), ("--until", "old")] {
        let seen = export(&daemon, &[flag, &between]);
        let [app] = seen.apps() else { panic!("{seen:?}") };
        assert_eq!(
            (&*app.queue, &*app.stages[0].tags["tier"], app.stages[0].class.requires.len()),
            ("prod", wanted, 1)
        );
        assert_eq!(seen.nodes[0].labels["disk"], "ssd");
    }
    assert_eq!(export(&daemon, &["--since", "1h"]).totals().tasks, 2);
    assert_eq!(export(&daemon, &["--since", "2020-01-01"]).totals().tasks, 2);
}

#[test]
fn a_node_with_more_storage_than_a_trace_may_have_is_cut_to_the_limit() {
    let daemon = Daemon::new("[server]\nresources = ['storage']");
    let mut node = daemon.node("n1", 64);
    let capacity = json!({"memory": 64 * GIB, "storage": 4 * AMOUNT});
    node.send(json!({"spec": {"rack": "r1", "capacity": capacity}}));
    let ask = json!({"ask": 0, "count": 1, "size": {"memory": GIB}});
    node.runs(&daemon.app("web", "prod").send(json!({"ask": ask}))[0]["container"], 0, GIB);
    let seen = export(&daemon, &[]);
    let capacity = seen.nodes[0].capacity.as_ref().unwrap();
    let storage = seen.resources.names().position(|name| name == "storage").unwrap();
    assert_eq!([capacity.get(MEMORY), capacity.get(storage)], [64 * GIB, AMOUNT]);
}

#[test]
fn the_record_is_read_across_pages_and_stays_within_its_room() {
    let daemon = Daemon::new("[server]\nrecord_mib = 1");
    let mut node = daemon.node("n1", 1000);
    let mut app = daemon.app("web", "default");
    // Tags that do not compress, so that each ask fills a tenth of a page.
    let mut run = |count: u64| {
        for _ in 0..count {
            let noise = |key: u64| {
                (0..50).map(move |word| {
                    format!("{:08x}", scrambled(app.sequence << 20 | key << 8 | word) as u32)
                })
            };
            let tags = Value::from_iter(
                (0..128).map(|key| (key.to_string(), String::from_iter(noise(key)))),
            );
            let ask =
                json!({"ask": app.sequence, "count": 1, "size": {"memory": GIB}, "tags": tags});
            node.runs(&app.send(json!({"ask": ask}))[0]["container"], 0, GIB);
        }
    };
    run(25);
    assert_eq!(export(&daemon, &[]).totals().tasks, 25);
    run(50);
    let seen = export(&daemon, &[]);
    assert!(
        (25..60).contains(&seen.totals().tasks)
            && seen.assumptions[0].contains("dropped its oldest")
    );
}

fn scrambled(seed: u64) -> u64 {
    use rand::{Rng, SeedableRng};
    rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed).next_u64()
}
