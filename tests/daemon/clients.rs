//! Clients that are dead, slow or too many, and those that leave things unread.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;

use crate::assert_mentions;
use crate::daemon::{Daemon, GIB, eventually};

fn connect(daemon: &Daemon, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
    // It only keeps a failure from hanging.
    stream.set_read_timeout(Some(Duration::from_secs(180))).unwrap();
    stream.write_all(sent.as_bytes()).unwrap();
    stream
}

#[test]
fn silent_clients_are_dropped_and_do_not_shut_others_out() {
    let mut daemon = Daemon::prepare("");
    daemon.prelude = "ulimit -n 200; ulimit -S -n 50;".into();
    daemon.start();
    let head = format!("POST /v1/reports HTTP/1.1\r\nAuthorization: Bearer {}\r\n", daemon.token());
    let half_body = format!("{head}Content-Length: 99\r\nConnection: close\r\n\r\n{{");
    let stuck = ["", "PRI * HT", &head, &half_body].map(|sent| connect(&daemon, sent));
    let _crowd = Vec::from_iter((0..110).map(|_| connect(&daemon, "")));
    eventually("the warning", || daemon.log().contains("limit on open files is 200").then_some(()));

    assert_eq!(daemon.status()["nodes"], 0);
    let said = stuck.map(|mut stream| {
        let mut said = String::new();
        stream.read_to_string(&mut said).map(|_| said).unwrap()
    });
    assert_eq!(said[..3], [""; 3]);
    assert_mentions(&said[3], &["408", "request-timeout"]);
}

#[test]
fn a_node_hears_of_an_order_or_its_loss_in_its_very_next_heartbeat() {
    let daemon = Daemon::new("");
    let (mut node, mut app) = (daemon.node("n1", 8), daemon.app("a", "default"));
    for _ in 0..20 {
        let container = app.ask(1, GIB).pop().unwrap()["container"].clone();
        assert_eq!(node.send(json!({})), json!([]));
        app.send(json!({"release": {"container": container}}));
        (0..2).for_each(|_| assert_eq!(node.send(json!({}))[0]["container"], container));
        node.send(
            json!({"containers": [{"state": "gone", "container": container, "exit": "killed"}]}),
        );
    }
    daemon.text(&["node", "remove", "n1"]);
    let report = json!({"reports": [{"node": "n1", "epoch": node.epoch}]});
    let answer: serde_json::Value = node.client.post(&["reports"], &report).unwrap();
    assert_eq!(answer["replies"][0]["refused"]["code"], "node-expired");
}

#[test]
fn grants_beyond_one_answer_wait_uncollected_and_survive_a_restart() {
    let daemon = Daemon::new("");
    daemon.node("n1", 8);
    let mut app = daemon.app("a", "default");
    let first = app.ask(12_000, 1);
    assert_eq!(first.len(), 10_000);
    app.exchange(json!({"seen": 1_500})).unwrap();
    daemon.kill();
    daemon.start();
    app.client = daemon.admin();
    let again = app.exchange(json!({"seen": 1_500})).unwrap();
    assert_eq!(again["notices"].as_array().unwrap()[..8_500], first[1_500..]);
    assert_eq!(app.exchange(json!({"seen": again["seen"]})).unwrap()["seen"], 12_000);
}

#[test]
fn the_overview_lists_live_nodes_first_and_forgets_lost_ones() {
    let daemon = Daemon::new("[scheduler]\nlaunch_ms = 1");
    ["lost", "live"].iter().for_each(|name| _ = daemon.node(name, 8));
    daemon.text(&["node", "remove", "lost"]);
    let nodes = || {
        let overview: serde_json::Value = daemon.admin().get(&["overview"], &[]).unwrap();
        Vec::from_iter(
            overview["nodes"].as_array().unwrap().iter().map(|node| node["name"].clone()),
        )
    };
    assert_eq!(nodes(), ["live", "lost"]);

    let restart = || (daemon.kill(), daemon.start());
    daemon.write("config.toml", "[scheduler]\nlaunch_ms = 1\n[server]\nlost_node_ms = 0");
    restart();
    daemon.node("last", 8);
    daemon.text(&["node", "remove", "live"]);
    eventually("forgetting", || (nodes() == ["last", "lost"]).then_some(()));
    restart();
    assert_eq!(nodes(), ["last", "lost"]);
    assert_eq!(daemon.status()["audit_violations"], 0);
}

#[test]
fn one_apps_long_polls_shut_out_neither_nodes_nor_other_apps() {
    let daemon = Daemon::new("[server]\nmax_requests = 9");
    let (mut node, hog) = (daemon.node("n1", 8), daemon.app("hog", "default"));
    let poll = |app: &crate::daemon::App| app.exchange(json!({"wait_ms": 60_000}));
    let other = daemon.app("other", "default");
    std::thread::scope(|scope| {
        let polls = Vec::from_iter((0..9).map(|_| scope.spawn(|| poll(&hog))));
        eventually("the oldest to end", || polls.iter().find(|poll| poll.is_finished()));
        scope.spawn(|| eventually("the last place", || poll(&other).ok()));
        eventually("overload", || daemon.admin().get::<serde_json::Value>(&["status"], &[]).err());
        node.send(json!({"complete": true}));
        daemon.text(&["policy", "push", "native"]);
        eventually("the warning", || daemon.log().contains("`max_requests`").then_some(()));
        assert!(daemon.terminate().success());
    });
}
