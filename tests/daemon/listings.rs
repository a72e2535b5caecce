//! Lists of apps and nodes, and what an operator is warned of.

use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{Daemon, GIB, MISBEHAVING, code, eventually};
use crate::sharing::explained;

fn names(page: &Value) -> Vec<&str> {
    page["items"].as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn an_app_that_could_not_start_on_an_empty_cluster_is_marked_and_explained() {
    let daemon = Daemon::new(
        "[scheduler]\npreemption.by = ['importance']\nqueues = [{name = 'lab', user_max = {memory = '2GiB'}}]",
    );
    let ask = |name, size, more: Value| {
        let mut ask = json!({"ask": 1, "count": 1, "size": {"memory": size}});
        ask.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        daemon.app(name, if name == "greedy" { "lab" } else { "prod" }).send(json!({"ask": ask}));
    };
    let nvme =
        json!({"requires": [{"key": "disk", "values": ["nvme"]}, {"key": "spot", "not": true}]});
    ask("picky", GIB, json!({"constraints": nvme}));
    ask("mpi", 3 * GIB, json!({"count": 3, "gang": {}}));
    for app in ["picky", "mpi"] {
        assert_eq!(explained(&daemon, app)["misfit"], Value::Null, "there is no node yet");
    }
    daemon.node("n", 8);
    ask("greedy", 3 * GIB, json!({}));
    for (app, misfit) in
        [("picky", "no-match"), ("greedy", "over-limit"), ("mpi", "gang-too-large")]
    {
        let ask = explained(&daemon, app);
        assert_eq!([&ask["misfit"], &ask["preemption_obstacle"]], [&json!(misfit), &Value::Null]);
        let list = || daemon.json(&["app", "list", "--state", misfit]);
        eventually("the app's row", || (names(&list()) == [app]).then_some(()));
    }
    assert_mentions(
        &daemon.text(&["explain", "picky"]),
        &["no-match: No node in service", "disk is nvme, has no spot", "no taint"],
    );
    assert_mentions(&daemon.text(&["explain", "greedy"]), &["2.0 GiB; none is in use"]);
    assert_mentions(
        &daemon.text(&["explain", "mpi"]),
        &["gang-never-fits: Its gang", "2 of the 3 that must start together would fit in an empty"],
    );
}

#[test]
fn apps_are_searched_sorted_and_paged_and_each_has_the_cause_that_explain_gives() {
    let daemon = Daemon::new("[scheduler]\nqueues = [{name = 'dev.capped', max = 0.25}]");
    daemon.node("n", 8);
    daemon.app("Web", "prod").ask(1, GIB);
    daemon.app("huge", "dev.other").ask(3, 9 * GIB);
    daemon.app("capped", "dev.capped").ask(7, GIB);
    daemon.app("idle", "developer");
    let list = |flags: &str| {
        daemon.json(&[&["app", "list"][..], &Vec::from_iter(flags.split(' '))].concat())
    };
    let waiting = eventually("a list with every app", || {
        Some(list("--state waiting")).filter(|page| page["states"]["idle"] == 1)
    });
    assert_eq!(names(&waiting), ["huge", "capped"]);
    assert_eq!(
        waiting["states"],
        json!({"idle": 1, "running": 1, "waiting": 2, "no-node": 1, "too-large": 1,
               "queue-maximum": 1})
    );
    for (app, name) in waiting["items"].as_array().unwrap().iter().zip(names(&waiting)) {
        let ask = explained(&daemon, name);
        assert_eq!(app["cause"], ask["cause"]);
        let misfit = json!((name == "huge").then_some("too-large"));
        assert_eq!([&app["misfit"], &ask["misfit"]], [&misfit; 2]);
    }
    assert_eq!(names(&list("--queue dev --sort -pending")), ["capped", "huge"]);
    assert_eq!(names(&list("wEB")), ["Web"]);
    assert_eq!(names(&list("--sort name --offset 1 --limit 2")), ["capped", "huge"]);
    assert_eq!(names(&list("--offset 9")), [""; 0]);
    assert_mentions(&daemon.text(&["app", "list", "--limit", "3"]), &["add --offset 3"]);
    assert_mentions(
        &daemon.error(&["app", "list", "--sort", "size"]),
        &["Give one of name, queue"],
    );
    assert_eq!(names(&list("--state queue-maximum")), ["capped"]);
    assert_eq!(names(&list("--state not-examined")), [""; 0]);
    assert_mentions(&daemon.error(&["app", "list", "--state", "stuck"]), &["no state `stuck`"]);
    assert_mentions(&daemon.error(&["node", "list", "--state", "no-node"]), &["one of open"]);
    assert_eq!(code(daemon.admin().get(&["nodes"], &[("queue", "dev")])).0, 400);
    assert_mentions(&daemon.error(&["app", "list", "--limit", "1001"]), &["at most 1000"]);
    assert_mentions(
        &daemon.text(&["app", "show", "capped"]),
        &["5 more", "queue-maximum", "least-allocated, revision 1"],
    );

    let own = daemon.client(daemon.text(&["token", "issue", "app", "Web"]).trim());
    assert_eq!(own.get::<Value>(&["apps", "Web"], &[]).unwrap()["containers"], 1);
    assert_eq!(
        [code(own.get(&["apps", "huge"], &[])).0, code(own.get(&["apps"], &[])).0],
        [403; 2]
    );
}

#[test]
fn a_node_shows_what_runs_there_and_explain_answers_for_placed_work() {
    let daemon = Daemon::new("");
    daemon.node("small", 4);
    daemon.node("large", 16);
    daemon.text(&["policy", "push", "best-fit"]);
    daemon.app("a", "default").ask(2, 2 * GIB);
    assert_eq!(names(&daemon.json(&["node", "list"])), ["small", "large"]);
    let node = daemon.json(&["node", "show", "small"]);
    assert_eq!([&node["share"], &node["placed"]["total"]], [1.0, 2.0]);
    assert_eq!(
        [&node["placed"]["items"][0]["app"], &node["placed"]["items"][0]["policy"]],
        ["a", "best-fit"]
    );
    assert_eq!(node["fullest"], "memory");
    assert_eq!(daemon.json(&["node", "show", "large"])["fullest"], Value::Null);
    assert_mentions(&daemon.error(&["node", "show", "none"]), &["there is no node `none`"]);

    let placed = |node| daemon.json(&["explain", "a", "--node", node])["placed"][0].take();
    assert_eq!(
        [&placed("small")["on_node"], &placed("small")["node"]["rule"]],
        [&json!(2), &json!("no-room")]
    );
    assert_eq!(placed("large")["node"], placed("large")["top"][0]);
    assert_mentions(
        &daemon.text(&["explain", "a", "--node", "large"]),
        &["are placed, and 0 on large", "large scores"],
    );
}

#[test]
fn numbers_in_names_are_sorted_as_numbers() {
    let daemon = Daemon::new("");
    ["node-10", "node-9", "node-100"].into_iter().for_each(|name| _ = daemon.node(name, 1));
    assert_eq!(names(&daemon.json(&["node", "list"])), ["node-9", "node-10", "node-100"]);
}

#[test]
fn a_wait_goes_on_through_a_grant_and_a_restart() {
    let daemon = Daemon::new("");
    daemon.app("a", "default").ask(50, GIB);
    let waited = || explained(&daemon, "a")["waiting"]["waited_ms"].as_u64().unwrap();
    let before = eventually("a wait of two seconds", || Some(waited()).filter(|ms| *ms > 2000));
    daemon.node("n", 1);
    assert!(explained(&daemon, "a")["waiting"]["pending"] == 49 && waited() >= before);
    assert!(daemon.metric("wait_seconds_sum").unwrap() > 2.0);
    let points = daemon.admin().get::<Value>(&["timeline"], &[]).unwrap()["points"].take();
    assert!(
        points
            .as_array()
            .unwrap()
            .iter()
            .any(|own| own["longest_wait_ms"].as_u64() >= Some(before))
    );
    daemon.restart();
    assert!(waited() >= before);
}

#[test]
fn every_ejection_is_named_and_faults_outlast_a_restart() {
    let daemon = Daemon::new("[scheduler]\neject_after = 2");
    daemon.node("n", 16);
    let sets = ["trap", "nan"].map(|fault| format!("{MISBEHAVING}:fault={fault}"));
    sets.iter().for_each(|set| _ = daemon.text(&["policy", "push", set, "--unchecked"]));
    daemon.app("a", "default").ask(8, GIB);
    let faults = eventually("both ejections", || {
        Some(daemon.json(&["policy", "faults"])).filter(|own| own["faults"][1]["ejected"] == true)
    });
    daemon.restart();
    assert_eq!(
        daemon.json(&["policy", "faults"])["faults"][1]["input"],
        faults["faults"][1]["input"]
    );
    assert_mentions(
        &daemon.text(&["policy", "faults"]),
        &["had 2 of kind trap, and was ejected", "NaN"],
    );
    assert_mentions(
        &daemon.status()["warnings"].to_string(),
        &["`misbehaving-trap` was ejected", "`misbehaving-nan` was ejected"],
    );
    daemon.text(&["policy", "push", "best-fit"]);
    assert_eq!(daemon.status()["warnings"], json!([]));
}

#[test]
fn a_halted_split_is_warned_of_though_a_shadow_started_after_it() {
    let daemon = Daemon::new("");
    daemon.node("n", 16);
    daemon.text(&[
        "experiment",
        "start",
        "risky",
        MISBEHAVING,
        "--kind",
        "split",
        "--share",
        "0.9",
        "--guardrail",
        "faults>0",
    ]);
    daemon.text(&["experiment", "start", "watching", "best-fit", "--kind", "shadow"]);
    (0..12).for_each(|app| _ = daemon.app(&format!("a{app}"), "default").ask(1, GIB));
    assert_mentions(&daemon.text(&["status"]), &["experiment `risky` was halted"]);
    assert_eq!(daemon.metric("halted_experiments"), Some(1.0));
}

#[test]
fn a_change_that_names_an_experiments_id_is_refused_once_another_has_its_name() {
    let daemon = Daemon::new("");
    let start = || {
        daemon.json(&["experiment", "start", "trial", "best-fit", "--kind", "split"])["id"]
            .to_string()
    };
    let first = start();
    daemon.text(&["experiment", "stop", "trial"]);
    start();
    for change in ["promote", "stop"] {
        let answer = daemon.admin().post_with(
            &["experiments", "trial", change],
            &[("id", &first)],
            &json!({}),
        );
        assert_eq!(code(answer), (409, "experiment-replaced".into()));
    }
    assert_eq!(daemon.json(&["experiment", "status", "trial"])["state"], "running");
    let said = daemon.run(&["experiment", "promote", "trial"]).stderr;
    assert_mentions(&String::from_utf8_lossy(&said), &["measured too little"]);
}
