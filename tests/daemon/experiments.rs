use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{Daemon, GIB, MISBEHAVING, eventually};

const SLOW_HOOKS: &str = "tests/misbehaving/built/misbehaving-hooks.wasm";

fn start(daemon: &Daemon, name: &str, set: &str, flags: &str) -> Value {
    daemon.json(
        &[&["experiment", "start", name, set], &Vec::from_iter(flags.split(' '))[..]].concat(),
    )
}

fn status(daemon: &Daemon, name: &str) -> Value {
    daemon.json(&["experiment", "status", name])
}

fn arm(daemon: &Daemon, app: &str) -> Value {
    daemon.admin().get::<Value>(&["apps", app, "explanation"], &[]).unwrap()["arm"].clone()
}

/// Plays a trace in which every task must run exactly once.
fn drive_whole(daemon: &Daemon, options: &str, speed: &str) {
    let trace = daemon.generate(options);
    let (tasks, driven) = (
        daemon.json(&["simulate", &trace])["trace"]["tasks"].clone(),
        daemon.json(&["drive", &trace, "--speed", speed]),
    );
    assert_eq!(driven["tasks"], json!({"completed": tasks, "unplaced": 0, "restarted": 0}));
    let books = daemon.status();
    assert_eq!(
        [&driven["errors"], &books["containers"]["live"], &books["audit_violations"]],
        [0; 3]
    );
}

#[test]
fn apps_keep_their_arm_through_a_wider_share_and_a_crash_and_are_placed_by_it() {
    let daemon = Daemon::new("");
    daemon.node("small", 1000);
    daemon.node("large", 16_000);
    daemon.app("earlier", "lab");
    start(&daemon, "pack", "best-fit", "--kind split --share 0.3 --queue lab");
    daemon.app("outsider", "laboratory");
    let names = Vec::from_iter((0..60).map(|index| format!("app-{index}")));
    let mut apps = Vec::from_iter(names.iter().map(|name| daemon.app(name, "lab")));
    let arms = || Vec::from_iter(names.iter().map(|name| arm(&daemon, name)));
    let before = arms();
    daemon.text(&["experiment", "share", "pack", "0.9"]);
    daemon.kill();
    daemon.start();
    assert_eq!(arms(), before);
    assert_eq!([arm(&daemon, "earlier"), arm(&daemon, "outsider")], ["control"; 2]);
    for (app, arm) in apps.iter_mut().zip(&before) {
        assert_eq!(app.ask(1, GIB)[0]["node"], if arm == "candidate" { "small" } else { "large" });
        app.client.delete(&["apps", &app.name], &[]).unwrap();
    }
    let (found, candidates) =
        (status(&daemon, "pack"), before.iter().filter(|arm| *arm == "candidate").count());
    assert_eq!(
        found["arms"][1],
        json!({"arm": "candidate", "assigned": candidates, "measured": candidates})
    );
    assert!(candidates > 0 && found["share"] == 0.9);
    assert_mentions(&found["notes"].to_string(), &["cannot measure packing"]);

    daemon.text(&["experiment", "promote", "pack", "--message", "tighter"]);
    daemon.kill();
    daemon.start();
    assert_mentions(
        &daemon.text(&["policy", "history"]),
        &["promoted from experiment pack. tighter"],
    );
    assert_eq!(
        [&daemon.status()["policies"]["placement"]["name"], &status(&daemon, "pack")["state"]],
        ["best-fit", "promoted"]
    );
}

#[test]
fn a_guardrail_on_faults_stops_a_bad_arm_and_no_container_is_lost() {
    let daemon = Daemon::new("");
    daemon.text(&["policy", "push", "no-delay"]);
    start(&daemon, "bad", MISBEHAVING, "--kind split --guardrail faults>0");
    drive_whole(&daemon, "--apps 30 --tasks 4 --cluster-size 10", "200");
    daemon.kill();
    daemon.start();
    let found = status(&daemon, "bad");
    assert_eq!(found["state"], "halted");
    assert_mentions(
        found["reason"].as_str().unwrap(),
        &["guardrail `faults>0`", "traps on purpose"],
    );
    assert_mentions(&daemon.text(&["status"]), &["experiment `bad` was halted", "least-allocated"]);
    assert_mentions(&daemon.error(&["experiment", "promote", "bad"]), &["was halted", "push them"]);
}

/// Its apps would wait five minutes for their hosts, so the trace ends only if they are let go.
#[test]
fn a_guardrail_on_a_metric_frees_the_apps_of_an_arm_that_starves_them() {
    let daemon = Daemon::new("");
    daemon.text(&["policy", "push", "no-delay"]);
    let slow = format!("{SLOW_HOOKS}:fault=wait-forever");
    start(
        &daemon,
        "slow",
        &slow,
        "--kind split --window 2s --metric task_wait_ms.mean --guardrail task_wait_ms.mean>+50%",
    );
    let app = |index: u32| {
        let task = json!({"duration_ms": 100, "hosts": ["gone"]});
        json!({"app": {"name": index.to_string(), "submit_ms": 20 * index, "stages": [{"name": "s", "size": {"cpu": 0.1}, "tasks": [task]}]}}).to_string()
    };
    let trace = daemon.path("starved.jsonl");
    std::fs::write(
        &trace,
        r#"{"loomyard": {"version": 1}}{"node": {"name": "n"}}"#.to_owned()
            + &String::from_iter((0..80).map(app)),
    )
    .unwrap();
    let driven = daemon.json(&["drive", &trace]);
    assert_eq!([&driven["tasks"]["completed"], &driven["grants"], &driven["errors"]], [80, 80, 0]);
    let found = status(&daemon, "slow");
    assert_mentions(
        found["reason"].as_str().unwrap(),
        &["guardrail `task_wait_ms.mean>+50%`", "mean task wait is 2.0 s"],
    );
    assert_eq!(found["faults"], 0);
}

#[test]
fn arms_of_the_wrong_size_are_warned_of() {
    let daemon = Daemon::new("");
    start(&daemon, "lopsided", "no-delay", "--kind split");
    for name in (0..100).map(|index| index.to_string()) {
        let app = daemon.app(&name, "default");
        if arm(&daemon, &name) == "control" {
            app.client.delete(&["apps", &name], &[]).unwrap();
        }
    }
    assert_mentions(
        &daemon.text(&["experiment", "status", "lopsided"]),
        &["do not match the share: the candidate has 0 of"],
    );
}

#[test]
fn a_switchback_alternates_by_itself_survives_a_crash_and_halts_on_ejection() {
    let daemon = Daemon::new("[scheduler]\neject_after = 2");
    daemon.node("n1", 1000);
    let mut app = daemon.app("web", "default");
    start(&daemon, "flip", "best-fit", "--kind switchback --window 100ms");
    for wanted in ["candidate", "control"] {
        eventually("a switch", || (arm(&daemon, "web") == wanted).then_some(()));
    }
    let windows = || status(&daemon, "flip")["arms"][1]["measured"].as_u64().unwrap();
    let before = eventually("windows", || Some(windows()).filter(|count| *count > 2));
    daemon.kill();
    daemon.start();
    assert!(windows() >= before);
    eventually("more windows", || (windows() > before + 2).then_some(()));
    assert_eq!(daemon.json(&["experiment", "stop", "flip"])["reason"], "stopped by admin");

    start(&daemon, "flip", MISBEHAVING, "--kind switchback --window 100ms --share 0.9");
    eventually("a halt", || {
        assert_eq!(app.ask(1, GIB).len(), 1);
        (status(&daemon, "flip")["state"] == "halted").then_some(())
    });
    assert_eq!((arm(&daemon, "web"), &daemon.status()["revision"]), (json!("control"), &json!(1)));
}

#[test]
fn a_shadow_records_disagreements_and_decides_nothing() {
    let daemon = Daemon::new("");
    daemon.node("small", 1000);
    daemon.node("large", 16_000);
    let mut app = daemon.app("web", "default");
    start(&daemon, "watch", "best-fit", "--kind shadow");
    let first = eventually("a disagreement", || {
        assert_eq!(app.ask(1, GIB)[0]["node"], "large");
        daemon.json(&["experiment", "disagreements", "watch"])["disagreements"].get(0).cloned()
    });
    assert_mentions(
        &first.to_string(),
        &[r#""app":"web""#, r#""running":"large, "#, r#""candidate":"small, "#],
    );
    daemon.kill();
    daemon.start();
    let hook = &status(&daemon, "watch")["hooks"][0];
    assert!(hook["questions"] == hook["disagreements"] && hook["mean_fuel"].as_f64() > Some(0.0));
}

#[test]
fn a_shadow_that_loops_holds_nothing_up() {
    let daemon = Daemon::new("");
    daemon.text(&["policy", "push", "no-delay"]);
    start(&daemon, "loop", &format!("{MISBEHAVING}:fault=endless-loop"), "--kind shadow");
    drive_whole(&daemon, "--apps 10 --tasks 4 --cluster-size 5", "200");
    eventually("a fault", || status(&daemon, "loop")["last_fault"].as_str().map(drop));
    assert_eq!(daemon.status()["policy_faults"], 0);
}

#[test]
fn what_cannot_be_measured_is_refused_with_the_remedy() {
    let daemon = Daemon::new("");
    let refused = |rest: &str| {
        daemon.error(&[&["experiment", "start"], &Vec::from_iter(rest.split(' '))[..]].concat())
    };
    for (rest, cause) in [
        ("x best-fit --kind split --metric allocated_pct.cpu", "need a switchback"),
        ("x most-progress --kind split", "Run a switchback"),
        ("x best-fit --kind split --share 1", "promote it"),
        ("x best-fit --kind split --guardrail locality.node_pct>5", "`locality.node_pct<-20%`"),
        ("x best-fit --kind shadow --guardrail task_wait_ms.mean", "no metrics"),
        ("x best-fit --kind split --metric task_wait", "task_wait_ms.mean, "),
        ("x best-fit --kind switchback --queue a", "whole cluster"),
        ("x best-fit --kind switchback --window 1m --washout 1m", "shorter than the window"),
        ("x best-fat --kind split", "Did you mean"),
    ] {
        assert_mentions(&refused(rest), &[cause]);
    }
    start(&daemon, "first", "best-fit", "--kind split");
    start(&daemon, "beside", "spread", "--kind shadow");
    assert_mentions(&refused("x no-delay --kind switchback"), &["`first` is running"]);
    assert_mentions(&daemon.error(&["experiment", "status", "x"]), &["no experiment `x`"]);
    daemon.text(&["policy", "push", "no-reuse"]);
    assert_mentions(&daemon.text(&["experiment", "status", "first"]), &["from revision 1 to 2"]);
}
