//! Preemption as apps, nodes and operators see it.

use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{App, Daemon, GIB, Node, code, eventually};
use crate::sharing::{ask, explained};

const HOUR: u64 = 3_600_000;
const BY_IMPORTANCE: &str = r#"{queue="default",rule="importance"}"#;

/// A full node, on which ann's app `batch` runs two containers, and an app `urgent` that wants half.
struct Contest {
    daemon: Daemon,
    node: Node,
    batch: App,
    urgent: App,
    containers: Vec<Value>,
}

impl Contest {
    fn start(settings: &str) -> Self {
        let daemon =
            Daemon::new(&format!("[scheduler.preemption]\nby = ['importance']\n{settings}"));
        daemon.admin().put::<Value>(&["apps", "batch"], &json!({"user": "ann"})).unwrap();
        let (mut node, mut batch) = (daemon.node("n1", 8), daemon.app("batch", "default"));
        let granted = batch.send(ask(2, 4, json!({"checkpoint_ms": HOUR})));
        let containers = Vec::from_iter(granted.iter().map(|notice| notice["container"].clone()));
        containers.iter().for_each(|container| _ = node.runs(container, 0, 4 * GIB));
        let mut urgent = daemon.app("urgent", "default");
        assert!(urgent.send(ask(1, 4, json!({"importance": 1}))).is_empty());
        Self { daemon, node, batch, urgent, containers }
    }

    fn end(&mut self, container: &Value, exit: &str) {
        let row = json!({"state": "gone", "container": container, "exit": exit});
        self.node.send(json!({"containers": [row]}));
    }
}

fn next_notice(app: &mut App) -> Value {
    let mut answer = app.exchange(json!({"seen": app.seen, "wait_ms": 60_000})).unwrap();
    assert_eq!(answer["notices"].as_array().unwrap().len(), 1, "{answer}");
    app.seen = answer["seen"].as_u64().unwrap();
    answer["notices"][0].take()
}

#[test]
fn a_victim_is_warned_then_killed_and_its_partial_run_is_not_exported() {
    let mut contest = Contest::start("grace_ms = 50");
    let warning = next_notice(&mut contest.batch);
    let victim = &warning["container"];
    assert!(warning["kind"] == "changed" && contest.containers.contains(victim), "{warning}");
    let order = eventually("the order", || contest.node.send(json!({})).get(0).cloned());
    assert_eq!([&order["kind"], &order["container"]], [&json!("kill"), victim]);
    assert!(contest.daemon.status()["now_ms"].as_u64() >= warning["kill_at_ms"].as_u64());
    assert_eq!(explained(&contest.daemon, "urgent")["cause"], "preempting");

    contest.end(victim, "killed");
    assert_eq!(
        next_notice(&mut contest.batch),
        json!({"kind": "ended", "container": victim, "exit": "killed", "reason": "preempted"})
    );
    assert_eq!(next_notice(&mut contest.urgent)["kind"], "granted");
    let daemon = &contest.daemon;
    assert_eq!(daemon.metric(&format!("preemptions_total{BY_IMPORTANCE}")), Some(1.0));
    assert!(daemon.metric("preemption_lost_work_seconds_total").unwrap() >= 0.05);
    assert_mentions(&daemon.text(&["status"]), &["by importance; 1 preempted"]);
    eventually("the log", || daemon.log().find("a container was preempted"));

    daemon.restart();
    daemon.text(&["export", &daemon.path("seen.jsonl")]);
    let seen = loomyard_sim::trace::load(daemon.path("seen.jsonl").as_ref(), None).unwrap();
    let stage = &seen.apps()[0].stages[0];
    assert_eq!((&*seen.apps()[0].name, stage.tasks.len()), ("batch", 1));
    assert_eq!(stage.checkpoint_ms, Some(HOUR));
}

#[test]
fn a_restart_in_mid_grace_keeps_the_victim_its_deadline_and_the_takers_room() {
    let mut contest = Contest::start(&format!("grace_ms = {HOUR}"));
    contest.daemon.restart();
    let warning = next_notice(&mut contest.batch);
    contest.daemon.restart();
    assert_eq!(contest.node.send(json!({})), json!([]));
    let (daemon, victim) = (&contest.daemon, &warning["container"]);
    let (taker, giver) = (daemon.json(&["explain", "urgent"]), daemon.json(&["explain", "batch"]));
    assert_eq!(taker["asks"][0]["nominated"], json!([{"node": "n1", "containers": 1}]));
    assert_eq!([&taker["preempted"], &giver["victims"]], [&json!([]); 2]);
    let kill_at_ms = warning["kill_at_ms"].as_u64().unwrap();
    let record = json!([{
        "container": victim, "app": "batch", "queue": "default", "node": "n1",
        "size": {"memory": 4 * GIB}, "taker": "urgent", "taker_queue": "default", "taker_ask": 1,
        "rule": "importance", "policy": "least-important", "revision": 1, "at_ms": kill_at_ms - HOUR,
        "kill_at_ms": kill_at_ms, "ended": false, "only_observed": false,
    }]);
    assert_eq!([&taker["victims"], &giver["preempted"]], [&record; 2]);
    assert_mentions(
        &daemon.text(&["explain", "batch"]),
        &["was preempted for app urgent", "rule `importance`", "revision 1", "it is killed at"],
    );
    assert_mentions(
        &daemon.text(&["explain", "urgent"]),
        &["preempting: Room is being freed", "1 on n1", "of app batch"],
    );

    // The victim finishes in time, and its app's next container does not get the room.
    assert!(contest.batch.send(ask(1, 4, json!({"checkpoint_ms": HOUR}))).is_empty());
    contest.end(victim, "succeeded");
    let ended = next_notice(&mut contest.batch);
    assert_eq!(ended, json!({"kind": "ended", "container": victim, "exit": "succeeded"}));
    assert_eq!(next_notice(&mut contest.urgent)["kind"], "granted");
    assert_eq!(contest.daemon.metric("preemption_lost_work_seconds_total"), Some(0.0));
    assert_eq!(contest.daemon.status()["audit_violations"], 0);
}

#[test]
fn a_finished_app_is_explained_to_those_who_could_see_it_and_a_namesake_starts_afresh() {
    let mut contest = Contest::start("");
    let victim = next_notice(&mut contest.batch)["container"].take();
    contest.end(&victim, "failed");
    let daemon = &contest.daemon;
    for (app, side) in [("batch", "preempted"), ("urgent", "victims")] {
        daemon.admin().delete(&["apps", app], &[]).unwrap();
        let found = daemon.json(&["explain", app]);
        assert_eq!([&found["finished"], &found[side][0]["ended"]], [true; 2]);
    }
    assert_mentions(&daemon.text(&["explain", "batch"]), &["it is not running", "it has ended"]);
    assert_mentions(&daemon.error(&["explain", "never"]), &["no app `never`"]);
    let explain_with = |flags: [&str; 2]| {
        let token = daemon.text(&[&["token", "issue", "app", "*"][..], &flags].concat());
        daemon.client(&token).get::<Value>(&["apps", "batch", "explanation"], &[])
    };
    explain_with(["--user", "ann"]).unwrap();
    for flags in [["--user", "bob"], ["--queue", "other"]] {
        assert_eq!(code(explain_with(flags)), (404, "unknown-app".into()));
    }
    daemon.app("batch", "default");
    assert_eq!(daemon.json(&["explain", "batch"])["preempted"], json!([]));
}

#[test]
fn observe_only_lists_logs_and_counts_what_it_would_take_and_takes_nothing() {
    let mut contest = Contest::start("observe_only = true\ngrace_ms = 0");
    let daemon = &contest.daemon;
    let listed = daemon.json(&["preemptions"])["preemptions"].take();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["only_observed"]), (1, &json!(true)));
    assert_eq!(daemon.json(&["explain", "batch"])["preempted"], listed);
    assert_mentions(&daemon.text(&["preemptions"]), &["batch in default", "only observed"]);
    assert_mentions(&daemon.text(&["explain", "urgent"]), &["would have preempted", "no-node"]);
    assert_eq!(daemon.metric(&format!("observed_preemptions_total{BY_IMPORTANCE}")), Some(1.0));
    assert_eq!(daemon.metric(&format!("preemptions_total{BY_IMPORTANCE}")), None);
    eventually("the log", || daemon.log().find("a container would have been preempted"));
    let mail = contest.batch.exchange(json!({"seen": contest.batch.seen})).unwrap();
    assert_eq!([&mail["notices"], &contest.node.send(json!({}))], [&json!([]); 2]);
}

#[test]
fn only_a_switchback_that_can_preempt_takes_a_guardrail_on_preemption() {
    let [on, observing] =
        ["", "observe_only = true"].map(|settings| Contest::start(settings).daemon);
    let start = |kind, metric| {
        [
            "experiment",
            "start",
            "x",
            "least-lost-work+best-fit",
            "--kind",
            kind,
            "--guardrail",
            metric,
        ]
    };
    for metric in ["preemptions", "lost-work", "under-guarantee"] {
        assert_mentions(&on.error(&start("split", metric)), &[metric, "Run a switchback"]);
        assert_eq!(on.json(&start("switchback", metric))["guardrails"], json!([metric]));
        on.text(&["experiment", "stop", "x"]);
    }
    assert_mentions(&observing.error(&start("switchback", "lost-work")), &["nothing is preempted"]);
    observing.text(&start("switchback", "under-guarantee>+20%"));
}

#[test]
fn a_running_switchback_reports_all_three_metrics() {
    let daemon = Contest::start("").daemon;
    daemon.app("neighbour", "other");
    daemon.text(&[
        "experiment",
        "start",
        "x",
        "least-lost-work",
        "--kind",
        "switchback",
        "--window",
        "100ms",
    ]);
    eventually("a window in each arm", || {
        let found = daemon.json(&["experiment", "status", "x"])["differences"].take();
        let has = |metric| found.as_array().unwrap().iter().any(|own| own["metric"] == metric);
        ["preemptions", "lost-work", "under-guarantee"].into_iter().all(has).then_some(())
    });
}

#[test]
fn driven_apps_run_their_preempted_tasks_again_and_each_task_is_exported_once() {
    let daemon = Daemon::new("[scheduler.preemption]\nby = ['importance']\ngrace_ms = 0");
    let trace = daemon.write(
        "contest.jsonl",
        r#"{"loomyard": {"version": 1}}
           {"node": {"name": "a", "rack": "r", "capacity": {"cpu": 4}}}
           {"app": {"name": "batch", "stages": [{"name": "s", "size": {"cpu": 2},
             "checkpoint_ms": 5000, "tasks": [{"duration_ms": 40000, "count": 2}]}]}}
           {"app": {"name": "urgent", "submit_ms": 10000, "importance": 1, "stages": [
             {"name": "s", "size": {"cpu": 2}, "tasks": [{"duration_ms": 1000}]}]}}"#,
    );
    let driven = daemon.json(&["drive", &trace, "--speed", "10"]);
    assert_eq!([&driven["tasks"]["completed"], &driven["errors"]], [3, 0]);
    assert_eq!(daemon.status()["preemption"]["containers"], 1);
    daemon.text(&["export", &daemon.path("seen.jsonl")]);
    let seen = loomyard_sim::trace::load(daemon.path("seen.jsonl").as_ref(), None).unwrap();
    assert_eq!(seen.totals().tasks, 3);
    assert_eq!(seen.apps()[0].stages[0].checkpoint_ms, Some(500));
}
