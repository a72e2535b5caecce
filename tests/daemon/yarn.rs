//! The daemon's end of the link to a ResourceManager. `tests/yarn` has the real other end.

use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{Daemon, code, eventually};

fn start(config: &str) -> Daemon {
    let mut daemon = Daemon::prepare(config);
    daemon.flags.push("--yarn".into());
    daemon.start();
    daemon
}

fn call(daemon: &Daemon, [epoch, stream, sequence]: [u64; 3], facts: Value) -> (u16, String) {
    let token = std::fs::read_to_string(daemon.path("data/yarn.token")).unwrap();
    let body = json!({"version": 1, "epoch": epoch, "stream": stream, "sequence": sequence, "more": false, "verdicts": [], "facts": facts});
    daemon.raw("POST", "/v1/yarn/exchange", Some(token.trim()), &body.to_string())
}

fn snapshot(resource: &str) -> Value {
    json!([{"start": {"resources": [resource], "queues": [], "warnings": []}}])
}

#[test]
fn a_gap_a_stale_manager_and_an_unknown_resource_end_the_stream() {
    let daemon = start("");
    for (numbers, facts, status, said) in [
        ([5, 1, 0], json!([]), 200, "proposals"),
        ([5, 1, 1], snapshot("fpga"), 409, "`fpga`"),
        ([5, 2, 0], json!([]), 200, "proposals"),
        ([5, 2, 1], snapshot("memory-mb"), 200, "proposals"),
        ([4, 3, 0], json!([]), 409, "became active later"),
        ([5, 2, 3], json!([]), 409, "does not follow"),
        (
            [5, 2, 2],
            json!([{"totals": {"nodes": [], "apps": 1, "pending": 0}}]),
            200,
            r#""rebuild":true"#,
        ),
    ] {
        let answer = call(&daemon, numbers, facts);
        assert!(answer.0 == status && answer.1.contains(said), "{numbers:?}: {answer:?}");
    }
    let metrics = daemon.raw("GET", "/metrics", Some(&daemon.token()), "").1;
    let differences =
        metrics.lines().find(|line| line.starts_with("loomyard_ledger_differences_total"));
    assert!(differences.unwrap().ends_with(" 1.0"), "{metrics}");
}

#[test]
fn the_queues_of_a_released_plug_in_still_limit_its_apps() {
    let daemon = start("");
    let queue = json!({"name": "q", "guaranteed": 0.5, "max": 0.5, "limit": [0], "fair": false});
    let node =
        json!({"name": "n", "rack": "r", "capacity": [8192], "partition": "", "leaving": false});
    let ask = json!({
        "app": "a", "ask": 1, "priority": 0, "size": [1024], "count": 8,
        "hosts": {}, "racks": {}, "widest": "any", "partition": "", "master": false,
    });
    let facts = json!([
        {"start": {"resources": ["memory-mb"], "queues": [queue], "warnings": []}},
        {"node": node}, {"app": {"app": "a", "queue": "q"}}, {"ask": ask},
    ]);
    call(&daemon, [1, 1, 0], json!([]));
    let reply: Value = serde_json::from_str(&call(&daemon, [1, 1, 1], facts).1).unwrap();
    let proposals = vec![json!({"ask": 1, "node": "n"}); 4];
    assert_eq!(reply, json!({"proposals": proposals, "heartbeats": false, "rebuild": false}));
}

#[test]
fn the_link_and_the_books_are_the_managers_alone() {
    let mut daemon = start("");
    let reader = daemon.text(&["token", "issue", "read-only", "me"]);
    for (token, status) in [(None, 401), (Some(reader.trim()), 403)] {
        assert_eq!(daemon.raw("POST", "/v1/yarn/exchange", token, "").0, status);
    }
    assert_eq!(code(daemon.admin().put(&["apps", "a"], &json!({}))), (409, "wrong-custody".into()));
    daemon.kill();
    daemon.flags.clear();
    assert!(daemon.refusal_to_start().contains("belongs to `loomyard serve --yarn`"));
}

#[test]
fn rounding_and_heartbeat_mode_are_overridden_with_a_warning() {
    let daemon = start(
        "[scheduler]\nmode = 'heartbeat'\nmin_size = {memory = '1GiB'}\nsize_step = {memory = '512MiB'}",
    );
    assert_mentions(&daemon.log(), &["`mode`", "`min_size`", "`size_step`"]);
    let facts = json!([
        snapshot("memory-mb")[0],
        {"node": {"name": "n1", "rack": "r1", "capacity": [8192], "partition": "", "leaving": false}},
        {"app": {"app": "a", "queue": "default"}},
        {"ask": {"app": "a", "ask": 1, "priority": 0, "size": [100], "count": 1, "hosts": {},
                 "racks": {}, "widest": "any", "partition": "", "master": false}},
    ]);
    call(&daemon, [5, 1, 0], json!([]));
    assert_mentions(&call(&daemon, [5, 1, 1], facts).1, &[r#""node":"n1""#]);
    assert_eq!(daemon.status()["charge"]["memory"], 100 << 20);
}

#[test]
fn queues_cannot_be_applied_and_its_own_preemption_is_ignored_with_a_warning() {
    let daemon = start("[scheduler.preemption]\nby = ['guarantee']");
    eventually("the warning", || daemon.log().find("`preemption` is ignored"));
    assert_eq!(daemon.status()["preemption"], Value::Null);
    let queues = daemon.write("queues.toml", "scheduler.queues = [{ name = 'a' }]");
    let refusal = daemon.error(&["queue", "apply", &queues]);
    assert_mentions(&refusal, &["the queues come from the ResourceManager"]);
    assert_eq!(daemon.json(&["queue", "list"])["queues"], json!([]));
}
