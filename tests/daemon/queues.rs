//! Listing the queues, changing them while work runs, and limits on users.

use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{App, Daemon, GIB, code, eventually};
use crate::sharing::explained;

const TWO_TEAMS: &str = "scheduler.queues = [
    { name = 'lab.a', guaranteed = { memory = '2GiB' } },
    { name = 'lab.b', guaranteed = { memory = '4GiB' }, max = { memory = '6GiB', gpu = 0 } }]";

fn queue(daemon: &Daemon, name: &str) -> Value {
    let all = daemon.json(&["queue", "list"])["queues"].take();
    all.as_array().unwrap().iter().find(|own| own["name"] == name).cloned().unwrap_or_default()
}

fn names(daemon: &Daemon) -> Value {
    let all = daemon.json(&["queue", "list"])["queues"].take();
    all.as_array().unwrap().iter().map(|own| own["name"].clone()).collect()
}

fn apply(daemon: &Daemon, config: &str, flags: &[&str]) -> Value {
    daemon.json(&[&["queue", "apply", &daemon.write("new.toml", config)], flags].concat())
}

fn memory(gib: u64) -> Value {
    json!({"memory": gib * GIB})
}

fn register(
    daemon: &Daemon,
    app: &str,
    queue: &str,
) -> Result<Value, loomyard_server::ClientError> {
    daemon.admin().put(&["apps", app], &json!({"queue": queue}))
}

#[test]
fn a_guarantee_is_listed_as_a_share_until_a_node_has_reported() {
    let daemon = Daemon::new("scheduler.queues = [{ name = 'lab', guaranteed = 0.25 }]");
    assert_mentions(&daemon.text(&["queue", "list"]), &["25.00%", "There is no node"]);
    daemon.node("n1", 8);
    let list = daemon.text(&["queue", "list"]);
    assert!(list.contains("2.0 GiB") && !list.contains("no node"), "{list}");
}

#[test]
fn the_list_has_each_queues_use_quotas_borrowing_and_time_under_its_guarantee() {
    let daemon = Daemon::new(TWO_TEAMS);
    daemon.node("n1", 8);
    assert_eq!(daemon.app("borrower", "lab.a").ask(4, 2 * GIB).len(), 4);
    assert!(daemon.app("owed", "lab.b").ask(3, GIB).is_empty());
    daemon.app("visitor", "lab-2");
    assert_eq!(names(&daemon), json!(["lab", "lab.a", "lab.b", "lab-2"]));

    let [lab, a, b] = ["lab", "lab.a", "lab.b"].map(|name| queue(&daemon, name));
    assert_eq!(
        [&a["used"], &a["guaranteed"], &a["borrowed"]],
        [&memory(8), &memory(2), &memory(6)]
    );
    assert_eq!([&a["max"], &b["max"]], [&Value::Null, &json!({"memory": 6 * GIB, "gpu": 0})]);
    assert_eq!([&lab["apps"], &lab["pending"], &b["pending"], &a["pending"]], [2, 3, 3, 0]);
    assert_eq!(b["pending_size"], memory(3));
    eventually("time under the guarantee", || {
        daemon.metric(r#"queue_under_guarantee_seconds_total{queue="lab.b"}"#).filter(|s| *s > 0.0)
    });
    assert!(queue(&daemon, "lab.b")["under_guarantee_ms"].as_u64().unwrap() > 0);
    assert_eq!(queue(&daemon, "lab.a")["under_guarantee_ms"], 0);
    assert_mentions(&daemon.text(&["queue", "list"]), &["3 for 3.0 GiB", "lab-2 (on demand)"]);
}

#[test]
fn a_queue_has_been_under_its_guarantee_since_its_first_wait_whatever_it_asks_for_later() {
    let daemon = Daemon::new(TWO_TEAMS);
    daemon.node("n1", 8);
    daemon.app("borrower", "lab.a").ask(4, 2 * GIB);
    daemon.app("owed", "lab.b").ask(3, GIB);
    let owed = || queue(&daemon, "lab.b");
    let wait_past = |ms| {
        eventually("a longer wait", || {
            owed()["under_guarantee_ms"].as_u64().filter(|own| *own > ms)
        })
    };
    let (waited_ms, since_ms) =
        (wait_past(0), owed()["under_guarantee_since_ms"].as_u64().unwrap());
    daemon.app("later", "lab.b").ask(1, GIB);
    wait_past(waited_ms + 50);
    assert_eq!(owed()["under_guarantee_since_ms"], since_ms);
}

#[test]
fn of_a_resource_that_its_guarantee_leaves_out_a_queue_borrows_only_what_others_are_guaranteed() {
    let daemon = Daemon::new(
        "scheduler.queues = [{name = 'ml', guaranteed = {cpu = 4}}, {name = 'prod', guaranteed = 0.5}]",
    );
    daemon.node("n1", 8);
    daemon.app("first", "ml").ask(4, GIB);
    assert_eq!(queue(&daemon, "ml")["borrowed"], json!({}));
    daemon.app("second", "ml").ask(1, GIB);
    assert_eq!(queue(&daemon, "ml")["borrowed"], memory(1));
}

#[test]
fn the_list_leaves_out_no_queue() {
    let queues = (0..500).map(|index| format!("[[scheduler.queues]]\nname = 'q{index}'\n"));
    let daemon = Daemon::new(&String::from_iter(queues));
    assert_eq!(names(&daemon).as_array().unwrap().len(), 500);
}

#[test]
fn a_dry_run_says_what_applying_then_does_and_a_raised_maximum_grants_at_once() {
    let daemon = Daemon::new(TWO_TEAMS);
    daemon.node("n1", 16);
    daemon.app("stays", "lab.a").ask(1, GIB);
    let mut wide = daemon.app("wide", "lab.b");
    assert_eq!(wide.ask(8, GIB).len(), 6);
    let lower = "[scheduler]
        idle_ms = 5
        declines = 2
        queues = [{ name = 'lab.b', max = { memory = '3GiB' } }, { name = 'new' }]
        [simulator]";
    let planned = apply(&daemon, lower, &["--dry-run"]);
    let changes = &planned["changes"];
    let named = ["added", "changed", "removed"].map(|kind| changes[kind][0]["name"].clone());
    assert_eq!(named, ["new", "lab.b", "lab.a"]);
    assert_eq!(planned["draining"], json!(["lab.a"]));
    assert_eq!(
        planned["past_maximum"],
        json!([{"name": "lab.b", "used": memory(6), "max": memory(3)}])
    );
    let ignored = |key| planned["ignored"].as_array().unwrap().iter().find(|own| own["key"] == key);
    assert_eq!(ignored("scheduler.declines").unwrap()["differs"], false);
    assert_eq!(ignored("scheduler.idle_ms").unwrap()["running"], 10_000);
    assert_mentions(
        &daemon.text(&["queue", "apply", &daemon.path("new.toml"), "--dry-run"]),
        &["scheduler.idle_ms is 5 in the file, and 10000", "lab.a takes no new apps", "dry run"],
    );
    assert_eq!(names(&daemon), json!(["lab", "lab.a", "lab.b"]));

    let mut done = apply(&daemon, lower, &["--expect", "1", "-m", "make room"]);
    assert_eq!([&planned["revision"], &done["revision"]], [1, 2]);
    (done["revision"], done["dry_run"]) = (json!(1), json!(true));
    assert_eq!(done, planned);
    assert_eq!(queue(&daemon, "lab.b")["used"], memory(6));
    assert_eq!(apply(&daemon, lower, &[])["revision"], 2);
    let stale = daemon.error(&["queue", "apply", &daemon.path("new.toml"), "--expect", "1"]);
    assert_mentions(&stale, &["revision 2 is running"]);

    apply(&daemon, "scheduler.queues = [{ name = 'lab.b' }]", &[]);
    let news = wide.exchange(json!({"seen": wide.seen, "wait_ms": 60_000})).unwrap();
    assert_eq!(news["notices"].as_array().unwrap().len(), 2);
    daemon.restart();
    let second = &daemon.json(&["queue", "history"])["revisions"][1];
    assert_eq!([&second["who"], &second["message"]], ["admin", "make room"]);
    assert_eq!(&second["changes"], changes);
    assert_mentions(&daemon.text(&["queue", "history"]), &["make room", "Removed lab.a"]);
    assert_eq!(daemon.status()["audit_violations"], 0);
}

#[test]
fn a_bad_file_is_named_with_its_fault_and_changes_nothing() {
    let daemon = Daemon::new(TWO_TEAMS);
    for (config, fault) in [
        ("scheduler.queues = [{ name = 'a', maximum = 1 }]", "unknown field `maximum`"),
        ("scheduler.queues = [{ name = 'a' }, { name = 'a' }]", "listed twice"),
        ("scheduler.queues = [{ name = 'a', max = nan }]", "`max` as a finite number"),
        ("scheduler.queues = [{ name = 'a', max = { tpu = 1 } }]", "`tpu` is not a resource"),
        ("", "To remove every queue"),
        ("server.resources = ['gpu']\nscheduler.queues = []", "`gpu` is a device"),
        (
            "server.resources = ['seat']\nscheduler.queues = [{ name = 'a', max = 2 }]",
            "from 0 to 1",
        ),
    ] {
        let file = daemon.write("bad.toml", config);
        assert_mentions(&daemon.error(&["queue", "apply", &file]), &["bad.toml", fault]);
    }
    assert_eq!(code(daemon.admin().put(&["queues"], &json!({}))).1, "bad-request");
    assert_eq!(daemon.json(&["queue", "list"])["revision"], 1);
    let settings: Value = daemon.admin().get(&["settings"], &[]).unwrap();
    assert_eq!(settings["server"]["resources"], json!([]));
}

#[test]
fn the_stored_queues_win_at_a_start_unless_the_files_have_been_edited() {
    let daemon = Daemon::new("scheduler.queues = [{ name = 'from-file' }]");
    apply(&daemon, "scheduler.queues = [{ name = 'applied' }]", &[]);
    daemon
        .write("config.toml", "scheduler.queues = [{ name = 'from-file' }]\nscheduler.idle_ms = 1");
    daemon.restart();
    assert_eq!(names(&daemon), json!(["applied"]));
    eventually("the log", || daemon.log().find("the stored queues stay in force"));

    daemon.write("config.toml", "scheduler.queues = [{ name = 'edited' }]");
    daemon.restart();
    assert_eq!(names(&daemon), json!(["edited"]));
    eventually("the log", || daemon.log().find("replace the stored revision"));
    daemon.write("config.toml", "");
    daemon.restart();
    assert_eq!(names(&daemon), json!(["edited"]));
    let history = daemon.json(&["queue", "history"])["revisions"].take();
    let authors = Vec::from_iter(history.as_array().unwrap().iter().map(|own| &own["who"]));
    assert_eq!(authors, ["loomyard", "admin", "loomyard"]);
}

#[test]
fn a_removed_queue_drains_across_restarts_and_is_forgotten_once_it_is_empty() {
    let daemon = Daemon::new("scheduler.queues = [{ name = 'old.team' }, { name = 'kept' }]");
    daemon.node("n1", 8);
    daemon.app("last", "old.team");
    apply(&daemon, "scheduler.queues = [{ name = 'kept' }]", &[]);
    for _ in 0..3 {
        assert_eq!(code(register(&daemon, "late", "old.team")), (422, "queue-draining".into()));
        assert_eq!(queue(&daemon, "old.team")["draining"], true);
        register(&daemon, "last", "old.team").unwrap();
        daemon.restart();
    }
    daemon.admin().delete(&["apps", "last"], &[]).unwrap();
    assert_eq!(names(&daemon), json!(["kept"]));
    register(&daemon, "on-demand", "old.team").unwrap();
    daemon.restart();
    register(&daemon, "another", "old.team").unwrap();
}

#[test]
fn a_new_resource_is_known_to_nodes_apps_and_metrics_at_once_and_after_a_restart() {
    let daemon = Daemon::new("");
    let (mut node, mut app) = (daemon.node("n1", 8), daemon.app("a", "hw"));
    assert_eq!(app.ask(1, GIB).len(), 1);
    let config = "server = { resources = ['seat'], devices = ['fpga'] }
        scheduler.queues = [{ name = 'hw', max = { seat = 2 } }]";
    assert_eq!(apply(&daemon, config, &[])["changes"]["resources"], json!(["fpga", "seat"]));
    let size = json!({"fpga": 1000, "seat": 1});
    let capacity = json!({"cpu": 8000, "memory": 8 * GIB, "fpga": 4000, "seat": 4});
    node.send(json!({"spec": {"rack": "r1", "capacity": capacity}}));
    let granted = app.send(json!({"ask": {"ask": 9, "count": 3, "size": size}}));
    assert_eq!(Vec::from_iter(granted.iter().map(|notice| &notice["size"])), [&size; 2]);
    for _ in 0..2 {
        let key: Value = daemon.admin().get(&["nodes", "n1", "key"], &[]).unwrap();
        assert_eq!(key["resources"], json!(["cpu", "memory", "gpu", "fpga", "seat"]));
        assert_eq!(daemon.metric(r#"queue_charge{queue="hw",resource="seat"}"#), Some(2.0));
        assert_eq!(explained(&daemon, "a")["cause"], "queue-maximum");
        let status = daemon.status();
        assert_eq!([&status["policy_faults"], &status["audit_violations"]], [0, 0]);
        daemon.restart();
    }
}

#[test]
fn a_token_cannot_pass_a_limit_on_users_by_starting_more_apps() {
    let daemon = Daemon::new(
        "scheduler.queues = [{ name = 'lab', user_max = { memory = '3GiB' }, user_max_apps = 2 }]",
    );
    daemon.node("n1", 64);
    let start = |token: &str, name: &str, count| {
        let client = daemon.client(token);
        let session: Value = client.put(&["apps", name], &json!({"queue": "lab.x"})).unwrap();
        let mut app =
            App { client, name: name.into(), id: session["id"].clone(), sequence: 0, seen: 0 };
        app.ask(count, GIB).len()
    };
    let issue = |more: &[&str]| daemon.text(&[&["token", "issue", "app"], more].concat());
    let [ann, bob, nobody] =
        [&["*", "--user", "ann"][..], &["*", "--user", "bob"], &["ci-*"]].map(issue);
    assert_eq!([start(&ann, "a1", 2), start(&ann, "a2", 2)], [2, 1]);
    assert_eq!([start(&bob, "b1", 1), start(&bob, "b2", 1), start(&bob, "b3", 1)], [1, 1, 0]);
    assert_eq!([start(&nobody, "ci-1", 2), start(&nobody, "ci-2", 2)], [2, 1]);
    let as_another = json!({"queue": "lab.x", "user": "cy"});
    assert_eq!(code(daemon.client(&ann).put(&["apps", "a3"], &as_another)).1, "forbidden");
    daemon.restart();

    assert_mentions(
        &daemon.text(&["explain", "a2"]),
        &[
            "user-limit: One more container would take its user",
            "each user 3.0 GiB; 3.0 GiB is in use",
        ],
    );
    assert_mentions(&daemon.text(&["explain", "b3"]), &["user-apps: Its user already runs"]);
    let lab = queue(&daemon, "lab");
    assert_eq!([&lab["user_max"], &lab["user_max_apps"]], [&memory(3), &json!(2)]);
    assert_eq!(
        lab["users"],
        json!([{"user": "ann", "apps": 2, "used": memory(3), "pending": 1},
               {"user": "bob", "apps": 3, "used": memory(2), "pending": 1},
               {"user": "ci-*", "apps": 2, "used": memory(3), "pending": 1}])
    );
    assert_mentions(&daemon.text(&["queue", "list"]), &["ci-*", "3.0 GiB, 2 running apps"]);
}
