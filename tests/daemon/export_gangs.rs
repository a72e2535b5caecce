//! What `drive` tells a daemon about order and gangs comes back in an export.

use loomyard_sim::trace;
use loomyard_sim::workload::{App, Workload};
use serde_json::json;

use crate::daemon::{Daemon, GIB};

fn export(daemon: &Daemon) -> Workload {
    daemon.text(&["export", &daemon.path("seen.jsonl")]);
    trace::load(daemon.path("seen.jsonl").as_ref(), None).unwrap()
}

#[test]
fn users_importance_estimates_and_gangs_survive_drive_and_export() {
    let daemon = Daemon::new("scheduler.overtaking = 'backfill'");
    let driven = daemon.write(
        "gangs.jsonl",
        r#"{"loomyard": {"version": 1}}
           {"node": {"name": "a", "rack": "r", "capacity": {"cpu": 4}}}
           {"node": {"name": "b", "rack": "r", "capacity": {"cpu": 4}}}
           {"app": {"name": "train", "user": "ann", "importance": 3, "stages": [
             {"name": "driver", "size": {"cpu": 1}, "gang": {"name": "g", "within": "rack"},
              "importance": 5, "tasks": [{"duration_ms": 1000}]},
             {"name": "workers", "size": {"cpu": 2}, "gang": {"name": "g", "within": "rack"},
              "estimate_ms": 60000, "tasks": [{"duration_ms": 1000, "count": 3}]}]}}
           {"app": {"name": "sweep", "user": "bo", "stages": [
             {"name": "s", "size": {"cpu": 2}, "gang": {"min": 2}, "estimate_ms": 5000,
              "tasks": [{"duration_ms": 1000, "count": 5}]}]}}"#,
    );
    daemon.text(&["drive", &driven, "--speed", "10"]);
    daemon.restart();
    let (original, seen) = (trace::load(driven.as_ref(), None).unwrap(), export(&daemon));
    // The daemon keeps real time, so it is told estimates that are shorter by the speed.
    let terms = |app: &App, speed: u64| {
        let stages = app.stages.iter().map(|own| {
            (
                own.tasks.len(),
                own.importance,
                own.estimate_ms.map(|ms| ms * speed),
                own.gang.clone(),
            )
        });
        (app.user.clone(), app.importance, Vec::from_iter(stages))
    };
    for app in original.apps() {
        let exported = seen.apps().iter().find(|own| own.name == app.name).unwrap();
        assert_eq!(terms(exported, 10), terms(app, 1));
    }
    assert_eq!(daemon.json(&["simulate", &daemon.path("seen.jsonl")])["tasks"]["completed"], 9);
}

#[test]
fn members_that_are_asked_for_while_their_gang_runs_are_ordinary_work() {
    let daemon = Daemon::new("");
    let (mut node, mut app) = (daemon.node("n1", 64), daemon.app("train", "default"));
    let mut rows = Vec::new();
    for count in [2, 1] {
        let ask = json!({"ask": 0, "count": count, "size": {"memory": GIB}, "gang": {"min": 2}});
        rows.extend(app.send(json!({"ask": ask})).iter().map(|notice| {
            json!({"state": "running", "container": notice["container"], "version": 0, "size": {"memory": GIB}})
        }));
        node.send(json!({"containers": rows}));
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let seen = export(&daemon);
    let stages = seen.apps()[0].stages.iter().map(|own| (own.tasks.len(), own.gang.clone()));
    assert_eq!(Vec::from_iter(stages), [(2, Some(Box::default())), (1, None)]);
}
