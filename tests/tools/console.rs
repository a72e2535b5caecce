//! The console in Chromium. Each test sets a daemon up, and a script in `console` uses its pages.

use serde_json::{Value, json};

use crate::HOSTILE;
use crate::daemon::harness::run_in_node;
use crate::daemon::{Daemon, GIB, MISBEHAVING, root};

const LONG_ID: &str = "application_1798761600000_0042";

fn run(daemon: &Daemon, script: &str, more: &[&str]) {
    run_in_node(
        &format!("console/{script}.cjs"),
        &[&[&*daemon.url, &daemon.token()], more].concat(),
    );
}

fn join_nodes(daemon: &Daemon, count: usize) {
    let epoch = daemon.status()["epoch"].take();
    let reports = Vec::from_iter((0..count).map(|index| {
        let spec = json!({"rack": format!("rack-{}", index / 20), "capacity": {"cpu": 8000, "memory": 16 * GIB}});
        json!({"node": format!("node-{index:05}"), "epoch": epoch, "complete": true, "spec": spec})
    }));
    for some in reports.chunks(5000) {
        daemon.admin().post::<Value>(&["reports"], &json!({"reports": some})).unwrap();
    }
}

/// A cluster on which six apps wait, each for another cause, and a policy has been ejected.
fn troubled() -> Daemon {
    let daemon = Daemon::new(
        "[scheduler]\nstarvation_ms = 3600000\nqueues = [{name = 'prod.web', guaranteed = 0.6}, \
         {name = 'dev', max = 0.1}, {name = 'lab', guaranteed = 0.004}]",
    );
    let mut hostile_node = daemon.node(HOSTILE, 16);
    let mut hostile_app = daemon.app(HOSTILE, HOSTILE.split('.').next().unwrap());
    let container = hostile_app.ask(1, 15 * GIB)[0]["container"].clone();
    hostile_node.runs(&container, 0, 15 * GIB);
    hostile_app.ask(2, 500 * GIB);
    join_nodes(&daemon, 40);
    daemon.text(&["signal", "set", "price", "0.4", "--ttl", "1h"]);
    daemon.text(&["policy", "push", "0.2*best-fit+0.8*cheapest:defer-above=0.3,deadline-ms=0"]);
    daemon.text(&["policy", "push", MISBEHAVING, "--unchecked"]);
    daemon.app("search", "prod.web").ask(50, 3 * GIB);
    daemon.app("notebook", "dev").ask(80, 3 * GIB);
    daemon.app("tiny", "lab").ask(1, 4 << 20);
    let ask = |count, mut more: Value| {
        (more["ask"], more["count"], more["size"]) =
            (json!(1), json!(count), json!({"memory": 2 * GIB}));
        json!({"ask": more})
    };
    daemon.app("training", "lab").send(ask(500, json!({"gang": {}})));
    daemon.app(LONG_ID, "lab").send(ask(3, json!({"tags": {"deadline-ms": "3000000"}})));
    let nvme = json!({"requires": [{"key": "disk", "values": ["nvme", HOSTILE]}]});
    daemon.app("picky", "typo").send(ask(1, json!({"constraints": nvme})));
    let limited = json!({"queue": "lab", "user": "ann", "limit": {"memory": 4 * GIB}});
    let id = daemon.admin().put::<Value>(&["apps", "greedy"], &limited).unwrap()["id"].take();
    let batch = json!({"id": id, "sequence": 1, "requests": [ask(5, json!({}))]});
    daemon.admin().post::<Value>(&["apps", "greedy", "exchange"], &batch).unwrap();
    daemon.text(&["node", "cordon", "node-00007"]);
    daemon
}

#[test]
fn every_page_works_on_a_phone_in_the_dark_and_by_keyboard_and_names_stay_text() {
    run(&troubled(), "tour", &[HOSTILE, "no-node"]);
}

#[test]
fn each_cause_is_shown_and_leads_to_its_explanation() {
    run(&troubled(), "causes", &[LONG_ID]);
}

#[test]
fn every_node_and_queue_of_a_large_cluster_can_be_reached() {
    let queues = Vec::from_iter((0..133).map(|index| format!("{{name = 'q{index:03}'}}")));
    let daemon = Daemon::new(&format!("[scheduler]\nqueues = [{}]", queues.join(", ")));
    join_nodes(&daemon, 10_500);
    let ask =
        json!({"ask": 1, "count": 1, "size": {"memory": 16 * GIB}, "hosts": {"node-10321": 1}});
    daemon.app("hog", "q132").send(json!({"ask": ask}));
    for index in 0..7 {
        let ask = json!({"ask": 1, "count": 1, "size": {"memory": GIB}, "hosts": {"node-10321": 1}, "widest": "node"});
        daemon.app(&format!("late-{index}"), &format!("q{index:03}")).send(json!({"ask": ask}));
    }
    run(&daemon, "large", &[]);
}

#[test]
fn tokens_are_taken_or_explained_and_old_figures_are_marked() {
    let daemon = Daemon::new("");
    run(&daemon, "sessions", &[&daemon.pid().to_string()]);
}

#[test]
fn experiments_and_policies_are_changed_from_the_console() {
    let daemon = Daemon::new("");
    daemon.node("n1", 16);
    daemon.app("resident", "default").ask(1, GIB);
    run(&daemon, "changes", &[root().join("policies/built/best-fit.wasm").to_str().unwrap()]);
}
