//! Users, importance, gangs and backfill, through the API and across restarts.

use loomyard_server::{Client, ClientError};
use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{Daemon, GIB, code, eventually};

fn register(client: &Client, app: &str, body: Value) -> Result<Value, ClientError> {
    client.put(&["apps", app], &body)
}

/// Ask 1, with these further fields.
pub fn ask(count: u32, gib: u64, mut more: Value) -> Value {
    (more["ask"], more["count"]) = (json!(1), json!(count));
    more["size"] = json!({"memory": gib * GIB});
    json!({"ask": more})
}

pub fn explained(daemon: &Daemon, app: &str) -> Value {
    daemon.json(&["explain", app])["asks"][0].take()
}

#[test]
fn an_apps_user_comes_from_its_token() {
    let daemon = Daemon::new("");
    let issue = |more: &[&str]| {
        daemon.client(daemon.text(&[&["token", "issue", "app", "*"], more].concat()).trim())
    };
    let (ann, bob, nobody) = (issue(&["--user", "ann"]), issue(&["--user", "bob"]), issue(&[]));
    daemon.restart();
    assert_mentions(&daemon.text(&["token", "list"]), &["User", "ann", "bob"]);

    let forbidden = (403, "forbidden".to_owned());
    assert_eq!(code(register(&ann, "x", json!({"user": "bob"}))), forbidden);
    assert_eq!(code(register(&nobody, "x", json!({"user": "bob"}))), forbidden);
    assert_eq!(daemon.status()["apps"], 0);

    let session = register(&ann, "silent", json!({})).unwrap();
    register(&ann, "stated", json!({"user": "ann", "importance": 3})).unwrap();
    register(&nobody, "anonymous", json!({})).unwrap();
    register(&daemon.admin(), "on-behalf", json!({"user": "bob"})).unwrap();
    daemon.restart();
    let users = ["silent", "stated", "anonymous", "on-behalf"]
        .map(|app| daemon.json(&["explain", app])["user"].take());
    assert_eq!(json!(users), json!(["ann", "ann", null, "bob"]));
    assert_eq!(daemon.json(&["explain", "stated"])["importance"], 3);

    assert_eq!(code(register(&bob, "silent", json!({}))), (409, "other-user".into()));
    let (route, heartbeat) = (["apps", "silent", "exchange"], json!({"id": session["id"]}));
    assert_eq!(code(bob.post(&route, &heartbeat)), forbidden);
    assert_eq!(code(bob.delete(&route[..2], &[]).map(|()| Value::Null)), forbidden);
    ann.post::<Value>(&route, &heartbeat).unwrap();

    let refusal = daemon.error(&["token", "issue", "node", "n1", "--user", "ann"]);
    assert_mentions(&refusal, &["only an app's token has a user"]);
}

#[test]
fn explain_says_what_a_gang_lacks_and_it_starts_whole_after_a_restart() {
    let daemon = Daemon::new("");
    daemon.node("n1", 8);
    let mut app = daemon.app("training", "default");
    assert!(app.send(ask(3, 4, json!({"gang": {"within": "rack"}, "importance": 2}))).is_empty());
    daemon.restart();
    let found = explained(&daemon, "training");
    assert_eq!(found["cause"], "gang-never-fits");
    assert_eq!(
        found["gang"],
        json!({"min": 3, "members": 0, "pending": 3, "need": 3, "with_room": 2,
               "lacks": {"memory": 4 * GIB}, "within": "rack", "deadline_ms": null})
    );
    assert_mentions(
        &daemon.text(&["explain", "training"]),
        &["needs 3 within one `rack`", "2 of the 3", "come to 4.0 GiB", "Importance"],
    );
    let overview: Value = daemon.admin().get(&["overview"], &[]).unwrap();
    let waiting = &overview["waiting"][0];
    assert_eq!([&waiting["importance"], &waiting["gang"]["within"]], [&json!(2), &json!("rack")]);

    daemon.node("n2", 4);
    app.client = daemon.admin();
    let answer = app.exchange(json!({"wait_ms": 60_000})).unwrap();
    assert_eq!(answer["notices"].as_array().unwrap().len(), 3);
    assert_eq!(daemon.status()["audit_violations"], 0);
}

#[test]
fn a_batch_makes_one_gang_of_several_asks_and_bad_terms_are_refused() {
    let daemon = Daemon::new("");
    daemon.node("n1", 8);
    let app = daemon.app("a", "default");
    let member = |ask: u64, gib: u64, gang: Value| json!({"ask": {"ask": ask, "count": 1, "size": {"memory": gib * GIB}, "gang": gang}});
    let job = json!({"name": "job"});
    let requests = [member(1, 2, job.clone()), member(2, 7, job), member(3, 1, json!({"min": 0}))];
    let answer = app.exchange(json!({"sequence": 1, "requests": requests})).unwrap();
    assert_eq!(answer["answers"][2]["code"], "bad-gang-minimum");
    assert_eq!(answer["notices"], json!([]));
    assert_eq!(explained(&daemon, "a")["gang"]["min"], 2);

    let misspelt = json!({"sequence": 2, "requests": [member(4, 1, json!({"minimum": 1}))]});
    assert_eq!(code(app.exchange(misspelt)), (400, "bad-request".into()));
}

#[test]
fn a_gang_that_stays_short_is_killed_and_logged_but_a_finished_member_counts_after_a_restart() {
    let daemon = Daemon::new("");
    let mut node = daemon.node("n1", 8);
    let mut survivors = Vec::new();
    for (app, exit) in [("lucky", "succeeded"), ("unlucky", "failed")] {
        let granted = daemon.app(app, "default").send(ask(2, 1, json!({"gang": {}})));
        granted.iter().for_each(|notice| _ = node.runs(&notice["container"], 0, GIB));
        let gone = json!({"state": "gone", "container": granted[0]["container"], "exit": exit});
        node.send(json!({"containers": [gone]}));
        survivors.push(granted[1]["container"].clone());
    }
    assert!(!daemon.text(&["explain", "lucky"]).contains("Short gang"));
    assert_mentions(&daemon.text(&["explain", "unlucky"]), &["launched 1 of 2, and is ended at"]);
    daemon.write("config.toml", "[scheduler]\ngang_grace_ms = 1");
    daemon.restart();
    node.client = daemon.admin();
    eventually("the log", || daemon.log().lines().find(|line| line.contains("a gang")).map(drop));
    assert_mentions(&daemon.log(), &["short of its minimum", "unlucky"]);
    let orders = node.send(json!({}));
    assert_eq!(orders.as_array().unwrap().len(), 1, "{orders}");
    assert_eq!([&orders[0]["kind"], &orders[0]["container"]], [&json!("kill"), &survivors[1]]);
}

#[test]
fn explain_gives_the_expected_start_and_who_is_ahead_and_a_restart_keeps_both() {
    const HOUR: u64 = 3_600_000;
    let daemon = Daemon::new("[scheduler]\novertaking = 'backfill'");
    daemon.node("n1", 8);
    let now = || daemon.status()["now_ms"].as_u64().unwrap();
    let send = |app, gib, estimate: u64| {
        daemon.app(app, "default").send(ask(1, gib, json!({"estimate_ms": estimate}))).len()
    };
    let before = now();
    assert_eq!(send("running", 4, HOUR), 1);
    let granted_between = before..=now();
    assert_eq!(
        [send("head", 8, HOUR), send("long", 2, 2 * HOUR), send("brief", 2, 1000)],
        [0, 0, 1]
    );
    for _ in 0..2 {
        let (head, long) = (explained(&daemon, "head"), explained(&daemon, "long"));
        assert_eq!([&head["protected"], &long["protected"]], [true, false]);
        let start = head["expected_start_ms"].as_u64().unwrap();
        assert!(granted_between.contains(&(start - HOUR)), "{start} after {granted_between:?}");
        assert_eq!([&long["cause"], &long["behind"]], ["behind", "head"]);
        assert_eq!(long["waiting"]["estimate_ms"], 2 * HOUR);
        daemon.restart();
    }
    assert_mentions(&daemon.text(&["explain", "head"]), &["Expected start", "it is protected"]);
    assert_mentions(&daemon.text(&["explain", "long"]), &["Behind", "app head"]);
}

#[test]
fn the_record_of_the_workload_has_users_importance_estimates_and_gangs() {
    let daemon = Daemon::new("");
    let mut app = daemon.app("a", "default");
    register(&daemon.admin(), "a", json!({"user": "ann", "importance": 4})).unwrap();
    let gang = json!({"name": "job", "min": 2, "within": "rack", "preferred": true});
    app.send(ask(3, 1, json!({"gang": gang, "estimate_ms": 5000, "importance": -1})));
    daemon.restart();
    let page: Value = daemon.admin().get(&["workload"], &[]).unwrap();
    let (asked, ask) = (&page["entries"][0]["asked"], &page["entries"][0]["asked"]["ask"]);
    assert_eq!(
        json!([
            asked["user"],
            asked["importance"],
            ask["importance"],
            ask["estimate_ms"],
            ask["gang"]
        ]),
        json!(["ann", 4, -1, 5000, gang])
    );
}
