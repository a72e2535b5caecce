use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{Daemon, GIB, code, eventually};

#[test]
fn a_repeated_exchange_has_one_effect_and_the_same_answer() {
    let daemon = Daemon::new("");
    daemon.node("n1", 8);
    let app = daemon.app("a", "default");
    let requests = json!([{"ask": {"ask": 1, "count": 2, "size": {"memory": GIB}}}, {"release": {"container": "7"}}]);
    let first = app.exchange(json!({"sequence": 1, "requests": requests})).unwrap();
    assert_eq!(
        [&first["answers"][0], &first["answers"][1]["code"]],
        [&Value::Null, &json!("unknown-container")]
    );
    assert_eq!(first["headroom"]["memory"], 6 * GIB);
    assert_eq!(first, app.exchange(json!({"sequence": 1, "requests": requests})).unwrap());
    assert_eq!(daemon.status()["containers"]["granted_total"], 2);
    assert_eq!(
        code(app.exchange(json!({"sequence": 3, "requests": requests}))),
        (409, "out-of-sequence".into())
    );
    assert_eq!(daemon.app("a", "default").id, app.id);
}

#[test]
fn a_long_poll_ends_with_news_or_with_sigterm_and_counts_toward_overload() {
    let daemon = Daemon::new("[server]\nmax_requests = 2");
    let mut app = daemon.app("a", "default");
    app.client.patience = std::time::Duration::from_secs(60);
    assert!(app.ask(1, GIB).is_empty());
    let poll = |seen: u64| {
        app.exchange(json!({"seen": seen, "wait_ms": 60_000})).unwrap()["notices"].clone()
    };
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| poll(0));
        daemon.node("n1", 8);
        assert_eq!(waiting.join().unwrap()[0]["node"], "n1");

        let polls = [scope.spawn(|| poll(1)), scope.spawn(|| poll(1))];
        let refused =
            eventually("overload", || daemon.admin().get::<Value>(&["status"], &[]).err());
        assert_eq!(code(Err(refused)), (429, "overloaded".into()));
        assert_eq!(daemon.raw("GET", "/readyz", None, ""), (200, "ok\n".into()));
        assert!(daemon.terminate().success());
        polls.into_iter().for_each(|poll| assert_eq!(poll.join().unwrap(), json!([])));
    });
}

#[test]
fn bad_requests_get_typed_errors_that_name_the_field() {
    let daemon = Daemon::new("");
    let id = daemon.app("a", "default").id;
    let batch =
        |requests: Value| json!({"id": id, "sequence": 1, "requests": requests}).to_string();
    let ask = |count: u32| json!({"ask": {"ask": 1, "count": count, "size": {"cpu": 1}}});
    let exchange = "/v1/apps/a/exchange";
    for (path, body, status, code, mention) in [
        (exchange, "{".into(), 400, "bad-request", "EOF"),
        (exchange, "[".repeat(100_000), 400, "bad-request", "invalid type"),
        (
            exchange,
            batch(json!([{"ask": {"cuont": 1}}])),
            400,
            "bad-request",
            "requests[0].ask.cuont",
        ),
        (
            exchange,
            batch(json!([{"ask": {"size": {"memory": -1}}}])),
            400,
            "bad-request",
            "size.memory",
        ),
        (
            exchange,
            batch(json!([{"ask": {"ask": 1, "count": 1, "size": {"tpu": 1}}}])),
            422,
            "unknown-resource",
            "resource",
        ),
        (exchange, batch(json!([ask(250_001)])), 422, "too-many", "250000"),
        (exchange, batch(json!(vec![ask(0); 10_001])), 422, "too-many", "10000"),
        (exchange, " ".repeat((16 << 20) + 1), 413, "payload-too-large", "limit"),
        ("/v1/apps/b/exchange", batch(json!([])), 404, "unknown-app", "`b`"),
        ("/v1/nothing", String::new(), 404, "not-found", "not found"),
        ("/v1/status", String::new(), 405, "method-not-allowed", "not allowed"),
    ] {
        let (found, text) = daemon.raw("POST", path, Some(&daemon.token()), &body);
        let problem: Value = serde_json::from_str(&text).unwrap();
        assert_eq!((found, &problem["code"]), (status, &json!(code)), "{text}");
        assert_mentions(problem["message"].as_str().unwrap(), &[mention]);
    }
}

#[test]
fn explain_says_which_rule_ruled_out_which_nodes_and_which_revision_decided() {
    let daemon = Daemon::new("[scheduler]\nqueues = [{name = 'capped', max = 0.01}]");
    for (name, memory) in [("tiny", 1), ("full", 4), ("closed", 8), ("roomy", 8), ("roomier", 16)] {
        daemon.node(name, memory);
    }
    daemon.text(&["node", "cordon", "closed"]);
    let mut app = daemon.app("a", "default");
    let on_full = |ask| json!({"ask": {"ask": ask, "count": 1, "size": {"memory": 4 * GIB}, "hosts": {"full": 1}}});
    app.send(on_full(1));
    daemon.text(&["policy", "push", "timed-delay:node-ms=200000"]);
    app.send(on_full(2));

    let explained = daemon.json(&["explain", "a", "--node", "full"]);
    let ask = &explained["asks"][0];
    assert_eq!(ask["cause"], "locality-delay");
    assert_eq!(ask["ruled_out"], json!({"cordoned": 1, "no-room": 1, "too-small": 1}));
    assert_eq!(
        ask["top"][0],
        json!({"node": "roomier", "locality": "rack", "rule": null, "score": 87.5})
    );
    assert_eq!(ask["node"]["rule"], "no-room");
    assert_eq!([&explained["revision"], &explained["containers"][0]["revision"]], [2, 1]);
    assert_mentions(
        &daemon.text(&["explain", "a"]),
        &["roomy scores 75.00", "placed by revision 1"],
    );
    daemon.text(&["node", "uncordon", "closed"]);
    assert_eq!(daemon.json(&["explain", "a"])["asks"][0]["ruled_out"]["cordoned"], Value::Null);

    daemon.app("b", "capped").ask(1, GIB);
    assert_eq!(daemon.json(&["explain", "b"])["asks"][0]["cause"], "queue-maximum");
    assert_mentions(&daemon.error(&["explain", "a", "--node", "typo"]), &["no node `typo`"]);
}

#[test]
fn metrics_count_each_policys_calls_time_and_fuel() {
    let daemon = Daemon::new("");
    daemon.node("n1", 8);
    daemon.app("a", "default").ask(3, GIB);
    let metrics = daemon.raw("GET", "/metrics", Some(&daemon.token()), "").1;
    let value = |name: &str| {
        let line = metrics
            .lines()
            .find(|line| line.starts_with(name))
            .unwrap_or_else(|| panic!("{metrics}"));
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    let of_policy =
        |name| value(&format!("loomyard_policy_{name}_total{{policy=\"least-allocated\"}}"));
    assert_eq!([value("loomyard_grants_total"), of_policy("calls")], [3.0; 2]);
    assert!(of_policy("seconds") > 0.0 && of_policy("fuel") > 0.0);
    assert_eq!(
        value("loomyard_request_seconds_count{route=\"/v1/apps/{app}/exchange\",status=\"200\"}"),
        1.0
    );
}

#[test]
fn the_client_says_what_is_wrong() {
    let daemon = Daemon::new("");
    assert_mentions(
        &daemon.error(&["status", "--token-file", "absent"]),
        &["--token-file", "absent"],
    );
    assert_mentions(&daemon.error(&["status", "--server", "127.0.0.1"]), &["give a URL"]);
    daemon.kill();
    assert_mentions(&daemon.error(&["status"]), &["cannot reach the daemon"]);
}

#[test]
fn a_permit_has_its_ids_as_text() {
    let daemon = Daemon::new("");
    daemon.node("n1", 8);
    let ask = json!({"ask": {"ask": u64::MAX, "count": 1, "size": {"memory": GIB}}});
    let granted = daemon.app("a", "default").send(ask).remove(0);
    let token = loomyard_server::wire::decode_token(granted["token"].as_str().unwrap()).unwrap();
    let permit: Value = serde_json::from_slice(&token.permit.signed_bytes()).unwrap();
    for key in ["container", "deadline_ms"] {
        assert_eq!(permit[key], granted[key]);
    }
    assert_eq!(permit["incarnation"], "0");
    assert_eq!(permit["purpose"]["launch"]["origin"]["ask"], u64::MAX.to_string());
}

#[test]
fn progress_outside_0_to_1_is_refused_by_itself() {
    let daemon = Daemon::new("");
    let (mut node, mut app) = (daemon.node("n1", 8), daemon.app("a", "default"));
    let container = app.ask(1, GIB)[0]["container"].clone();
    node.runs(&container, 0, GIB);
    let requests = [-0.0001, 0.0, 1.0, 1.0001]
        .map(|done| json!({"progress": {"container": container, "done": done}}));
    let answer = app.exchange(json!({"sequence": 2, "seen": 1, "requests": requests})).unwrap();
    let codes = Value::from_iter((0..4).map(|index| answer["answers"][index]["code"].clone()));
    assert_eq!(codes, json!(["bad-progress", null, null, "bad-progress"]));
}

#[test]
fn an_ask_needs_its_key_its_size_and_its_count() {
    let daemon = Daemon::new("");
    let app = daemon.app("a", "default");
    for key in ["ask", "size", "count"] {
        let mut ask = json!({"ask": 1, "size": {"cpu": 1}, "count": 1});
        ask.as_object_mut().unwrap().remove(key);
        let answer = app.exchange(json!({"sequence": 1, "requests": [{"ask": ask}]}));
        assert_mentions(&answer.unwrap_err().to_string(), &[&format!("missing field `{key}`")]);
    }
}
