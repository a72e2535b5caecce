//! Data folders as releases wrote them. `tests/stored/README.md` says what each holds.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{Daemon, GIB, root};
use crate::stored_answers::differences;

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}

/// Not yet started, and on a copy.
fn stored(name: &str) -> Daemon {
    let daemon = Daemon::prepare("");
    copy_folder(&root().join("tests/stored").join(name), daemon.path("data").as_ref());
    daemon
}

#[test]
fn a_data_folder_of_format_1_opens_whole() {
    let daemon = stored("format-1");
    daemon.start();
    let status = daemon.status();
    assert_eq!(status["containers"], json!({"live": 4, "pending": 3, "granted_total": 5}));
    assert_eq!(status["charge"], json!({"cpu": 500, "gpu": 250, "memory": 11 * GIB}));
    assert_eq!([&status["nodes"], &status["revision"], &status["audit_violations"]], [2, 2, 0]);
    assert_eq!(status["policies"]["locality-delay"]["settings"], json!({"node-ms": 5}));
    assert_eq!(status["warnings"], json!([]));
    assert_mentions(&daemon.text(&["token", "list"]), &["web-*"]);
    assert_mentions(
        &daemon.text(&["explain", "web-1"]),
        &["cordoned 1", "; increase", "decrease sent"],
    );

    let app = daemon.app("web-1", "prod.web");
    let any = json!({"blacklist": {"places": []}});
    let repeat = app.exchange(json!({"sequence": 2, "seen": 5, "requests": [any]})).unwrap();
    assert_eq!(repeat["answers"][3]["code"], "not-smaller");
    assert_eq!(
        [&repeat["notices"][0]["exit"], &repeat["notices"][1]["kind"]],
        ["failed", "increase"]
    );
}

fn get(daemon: &Daemon, path: &str) -> Value {
    let (status, text) = daemon.raw("GET", &format!("/v1/{path}"), Some(&daemon.token()), "");
    assert_eq!(status, 200, "{text}");
    serde_json::from_str(&text).unwrap()
}

#[track_caller]
fn assert_has(found: &Value, expected: Value) {
    let differences = differences("answer", found, &expected);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn stored_experiments_go_on_from_where_they_were() {
    let daemon = stored("format-1-experiments");
    daemon.start();
    let books = json!({"nodes": 2, "apps": 4, "charge": {"cpu": 3000}, "audit_violations": 0,
                       "containers": {"live": 3, "pending": 0, "granted_total": 4}, "warnings": []});
    assert_has(&daemon.status(), books);
    // Whether or not the split's window has passed by now, each of these is measured once it ends.
    for (app, arm) in [("app-4", "candidate"), ("app-5", "control"), ("app-6", "control")] {
        assert_eq!(get(&daemon, &format!("apps/{app}/explanation"))["arm"], arm);
        daemon.admin().delete(&["apps", app], &[]).unwrap();
    }
    let arms = |sizes: [u64; 2]| sizes.map(|size| json!({"assigned": size, "measured": size}));
    let expected = json!([
        {"name": "flip", "kind": "switchback", "state": "stopped", "reason": "stopped by admin",
         "started_ms": 1_798_282_363_209_u64, "ended_ms": 1_798_282_364_897_u64,
         "guardrails": ["faults>3"], "window_ms": 200, "washout_ms": 40, "arms": arms([3, 5])},
        {"name": "watch", "kind": "shadow", "state": "stopped", "share": 1.0,
         "hooks": [{"hook": "placement", "questions": 1, "disagreements": 1, "faults": 0,
                    "mean_fuel": 2333.0, "mean_micros": 120.0}]},
        {"name": "pack", "kind": "split", "state": "running", "who": "admin", "revision": 3,
         "policies": [{"name": "best-fit"}], "share": 0.5, "queue": "lab",
         "metric": "app_time_ms.mean", "guardrails": ["task_wait_ms.mean>+20%"],
         "window_ms": 2_592_000_000_u64, "arms": arms([4, 2]), "faults": 0},
    ]);
    assert_has(&get(&daemon, "experiments")["experiments"], expected);
    assert_has(
        &get(&daemon, "experiments/watch/disagreements")["disagreements"],
        json!([{"hook": "placement", "app": "early", "running": "large, with 64 CPU, 0 B free",
                "candidate": "small, with 16 CPU, 0 B free"}]),
    );
}

#[test]
fn a_stored_record_of_the_workload_is_read_whole() {
    let daemon = stored("format-1-experiments");
    daemon.start();
    let asked = |name: &str| json!({"asked": {"name": name, "queue": "lab", "ask": {"count": 1, "size": {"cpu": 1000}}}});
    let sealed = get(&daemon, "workload");
    assert_has(&sealed, json!({"entries": [asked("bulky")], "next": 1, "dropped": false}));
    assert_eq!(sealed["entries"][0]["asked"]["ask"]["tags"].as_object().unwrap().len(), 1100);
    let joined = |name: &str| json!({"node": {"name": name, "live": true}});
    let (failed, running) = (json!({"ran": {"exit": "failed"}}), json!({"ran": {"exit": null}}));
    let entries = json!([
        joined("small"),
        joined("large"),
        asked("early"),
        failed,
        asked("app-4"),
        asked("app-5"),
        asked("app-6"),
        running,
        running,
        running,
    ]);
    assert_has(&get(&daemon, "workload?after=1"), json!({"entries": entries, "next": null}));
}

#[test]
fn a_stored_folder_remembers_its_custodian_and_what_it_watched() {
    const NO_DELAY: &str = "098588e0ee8297e5224e476917363c22254dcfd26a6ff16542531c70c943c7a3";
    let mut daemon = stored("format-1-experiments");
    daemon.flags = vec!["--yarn".into()];
    assert_mentions(&daemon.refusal_to_start(), &["belongs to `loomyard serve`"]);

    fs::create_dir(daemon.path("watched")).unwrap();
    let component = daemon.path(&format!("data/policies/{NO_DELAY}.wasm"));
    fs::copy(component, daemon.path("watched/no-delay.wasm")).unwrap();
    daemon.flags = vec!["--watch".into(), daemon.path("watched")];
    daemon.start();
    // Time enough to deploy it again, which would undo the last push.
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_has(
        &get(&daemon, "policies/history")["revisions"],
        json!([{"who": "loomyard"}, {"who": "watched folder"}, {"who": "admin"}]),
    );
}
