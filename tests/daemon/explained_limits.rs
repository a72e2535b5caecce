//! Which limit an explanation names, and with what amounts.

use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{App, Daemon, GIB, eventually};
use crate::sharing::explained;

/// Registers an app, which asks for one container.
fn start(daemon: &Daemon, name: &str, spec: Value, size: Value) {
    let client = daemon.admin();
    let id = client.put::<Value>(&["apps", name], &spec).unwrap()["id"].take();
    let mut app = App { client, name: name.into(), id, sequence: 0, seen: 0 };
    app.send(json!({"ask": {"ask": 1, "count": 1, "size": size}}));
}

#[test]
fn the_resource_that_is_past_a_limit_is_named_though_the_ask_wants_none_of_it() {
    let queues = |gib| {
        format!("scheduler.queues = [{{name = 'lab', max = {{cpu = 8, memory = '{gib}GiB'}}}}]")
    };
    let daemon = Daemon::new(&queues(16));
    daemon.node("n", 64);
    daemon.app("hog", "lab").ask(1, 12 * GIB);
    daemon.text(&["queue", "apply", &daemon.write("lower.toml", queues(8))]);
    start(&daemon, "light", json!({"queue": "lab"}), json!({"cpu": 1000}));
    assert_mentions(
        &daemon.text(&["explain", "light"]),
        &["lab allows 8.0 GiB; 12.0 GiB is in use, and this would add 1 cpu"],
    );
}

#[test]
fn a_users_share_is_told_in_the_resource_of_which_the_user_has_too_much() {
    let daemon = Daemon::new(
        "scheduler.queues = [{name = 'lab', guaranteed = 0.25, user_min_share = 1.0, \
         user_limit_factor = 1.0}]",
    );
    daemon.node("n", 64);
    let of_ann = json!({"queue": "lab", "user": "ann"});
    start(&daemon, "heavy", of_ann.clone(), json!({"memory": 32 * GIB}));
    start(&daemon, "light", of_ann, json!({"cpu": 3000}));
    let limit = explained(&daemon, "light")["limit"].take();
    let expected = [16, 32].map(|gib| json!({"memory": gib * GIB}));
    assert_eq!([&limit["max"], &limit["used"]], expected.each_ref());
}

#[test]
fn a_limit_that_the_ask_passes_by_itself_is_named_before_one_that_is_only_full() {
    let daemon = Daemon::new("scheduler.queues = [{name = 'lab', max = {memory = '10GiB'}}]");
    daemon.node("n", 64);
    daemon.app("hog", "lab").ask(1, 9 * GIB);
    let spec = json!({"queue": "lab", "limit": {"memory": 2 * GIB}});
    start(&daemon, "modest", spec, json!({"memory": 5 * GIB}));
    assert_mentions(
        &daemon.text(&["explain", "modest"]),
        &["over-limit", "the app's own limit allows 2.0 GiB; none is in use"],
    );
}

#[test]
fn a_gang_over_a_limit_marks_its_app_though_a_more_urgent_ask_waits_for_another_cause() {
    let daemon = Daemon::new("scheduler.queues = [{name = 'lab', max = {memory = '4GiB'}}]");
    daemon.node("n", 16);
    daemon.app("hog", "other").ask(1, 16 * GIB);
    let mut app = daemon.app("mpi", "lab");
    app.ask(1, GIB);
    let gang = json!({"ask": 2, "priority": 5, "count": 5, "size": {"memory": GIB}, "gang": {}});
    app.send(json!({"ask": gang}));
    let row = eventually("the app's row", || {
        daemon.json(&["app", "list", "--state", "over-limit"])["items"].get(0).cloned()
    });
    assert_eq!([&row["name"], &row["cause"]], ["mpi", "no-node"]);
}

#[test]
fn what_is_reserved_under_a_limit_is_told_apart_from_what_is_in_use() {
    let daemon = Daemon::new(
        "[scheduler]\nreserve_after = 0\nqueues = [{name = 'lab', max = {memory = '10GiB'}}]",
    );
    daemon.node("n", 16);
    daemon.app("hog", "other").ask(1, 12 * GIB);
    daemon.app("resident", "lab").ask(1, GIB);
    daemon.app("large", "lab").ask(1, 8 * GIB);
    daemon.app("small", "lab").ask(1, 2 * GIB);
    assert_eq!(explained(&daemon, "large")["reserved_node"], "n");
    assert_mentions(
        &daemon.text(&["explain", "small"]),
        &["allows 10.0 GiB; 1.0 GiB is in use, 8.0 GiB is reserved, and this would add 2.0 GiB"],
    );
}

#[test]
fn with_no_node_a_maximum_that_is_a_share_is_not_blamed() {
    let daemon = Daemon::new("scheduler.queues = [{name = 'lab', max = 0.1}]");
    daemon.app("early", "lab").ask(1, GIB);
    let ask = explained(&daemon, "early");
    assert_eq!([&ask["cause"], &ask["limit"]], [&json!("no-node"), &Value::Null]);
}
