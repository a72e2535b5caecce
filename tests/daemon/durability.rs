use std::fs;

use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{Daemon, GIB, eventually};

#[test]
fn a_crash_in_mid_increase_keeps_the_token_the_hold_and_the_timer() {
    let daemon = Daemon::new("[scheduler]\nincrease_ms = 1500");
    let (mut node, mut app) = (daemon.node("n1", 12), daemon.app("a", "default"));
    let container = app.ask(1, 6 * GIB)[0]["container"].clone();
    node.runs(&container, 0, 6 * GIB);
    let increase = app.increase(&container, 8 * GIB).remove(0);
    daemon.kill();
    daemon.start();

    (node.client, app.client) = (daemon.admin(), daemon.admin());
    assert_eq!(app.exchange(json!({"seen": 1})).unwrap()["notices"], json!([increase]));
    let revocation = eventually("the revocation", || node.send(json!({})).get(0).cloned());
    assert_eq!(revocation["version"], 2);
    assert!(daemon.status()["now_ms"].as_u64() >= increase["deadline_ms"].as_u64());
    assert_eq!(daemon.status()["charge"]["memory"], 8 * GIB);
    node.runs(&container, 2, 6 * GIB);
    assert_eq!(daemon.status()["charge"]["memory"], 6 * GIB);
}

#[test]
fn time_spent_down_does_not_expire_nodes_or_apps() {
    let daemon = Daemon::new("");
    daemon.node("n1", 8);
    daemon.app("a", "default");
    daemon.kill();
    fs::write(
        daemon.path("config.toml"),
        "[scheduler]\nnode_expiry_ms = 1000\napp_expiry_ms = 1000",
    )
    .unwrap();
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let restarted_at = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    daemon.start();
    let expired = eventually("expiry", || {
        Some(daemon.status()).filter(|s| s["nodes"] == 0 || s["apps"] == 0)
    });
    assert!(expired["now_ms"].as_u64().unwrap() >= restarted_at + 1000);
}

#[test]
fn a_second_daemon_cannot_use_the_folder() {
    assert_mentions(&Daemon::new("").refusal_to_start(), &["in use by another daemon"]);
}

#[test]
fn a_full_disk_stops_the_daemon_and_loses_nothing_acknowledged() {
    let mut daemon = Daemon::new("");
    daemon.node("n1", 1000);
    assert!(daemon.terminate().success());
    daemon.prelude = "trap '' XFSZ; ulimit -f 2000;".into();
    daemon.start();
    let app = daemon.app("a", "default");
    let ask = |n: &u64| json!({"sequence": n, "seen": n - 1, "requests": [{"ask": {"ask": n, "count": 1, "size": {"memory": 1}}}]});
    let acknowledged = (1..5000).take_while(|n| app.exchange(ask(n)).is_ok()).count();
    assert_eq!(daemon.wait().code(), Some(1));
    assert_mentions(&daemon.log(), &["books.sqlite", "that the disk has room"]);
    daemon.prelude.clear();
    daemon.start();
    assert!(acknowledged > 0);
    assert_eq!(daemon.status()["containers"]["live"], acknowledged);
}

fn edit(path: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn flip_in(bytes: &mut [u8], text: &str) {
    let places: Vec<_> =
        (0..bytes.len()).filter(|at| bytes[*at..].starts_with(text.as_bytes())).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at] ^= 1);
}

#[test]
fn a_damaged_store_is_an_error_and_never_a_silent_loss() {
    type Damage = fn(&mut Vec<u8>);
    let cases: [(&str, Damage, &str); 6] = [
        ("books.sqlite", |bytes| flip_in(bytes, "precious"), "checksum"),
        ("books.sqlite", |bytes| bytes.truncate(bytes.len() / 2), "is damaged"),
        ("books.sqlite", |bytes| bytes.fill(b'x'), "is damaged"),
        ("books.sqlite", Vec::clear, "it has 0 of"),
        ("books.sqlite", |bytes| bytes[63] = 3, "format version 3"),
        ("books.sqlite-wal", |bytes| flip_in(bytes, "precious"), "commits"),
    ];
    for (file, damage, cause) in cases {
        let daemon = Daemon::new("");
        daemon.node("n1", 8);
        daemon.app("precious", "default").ask(2, GIB);
        if file.ends_with("wal") {
            daemon.kill()
        } else {
            assert!(daemon.terminate().success())
        }
        edit(&daemon.path(&format!("data/{file}")), damage);
        assert_mentions(&daemon.refusal_to_start(), &["books.sqlite", cause]);
    }
}

#[test]
fn a_stored_policy_that_is_damaged_is_ejected_and_status_says_so() {
    let daemon = Daemon::new("");
    let digest = daemon.json(&["policy", "push", "fgd"])["changes"][0]["to"]["digest"].clone();
    daemon.kill();
    edit(&daemon.path(&format!("data/policies/{}.wasm", digest.as_str().unwrap())), |bytes| {
        bytes[500] ^= 1
    });
    daemon.start();
    assert_mentions(&daemon.text(&["status"]), &["placement: least-allocated", "no longer loads"]);
    assert_eq!(daemon.json(&["policy", "push", "fgd"])["changes"][0]["to"]["name"], "fgd");
}

#[test]
fn without_its_store_the_daemon_rebuilds_from_the_nodes() {
    let daemon = Daemon::new("");
    let mut node = daemon.node("n1", 8);
    let granted = daemon.app("a", "default").ask(1, GIB).remove(0);
    let permit = json!(
        loomyard_server::wire::decode_token(granted["token"].as_str().unwrap()).unwrap().permit
    );
    daemon.kill();
    fs::remove_dir_all(daemon.path("data")).unwrap();
    // Epochs are seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));
    daemon.start();

    node.client = daemon.admin();
    let stale: Value = node
        .client
        .post(&["reports"], &json!({"reports": [{"node": "n1", "epoch": node.epoch}]}))
        .unwrap();
    node.epoch = stale["replies"][0]["refused"]["current"].clone();
    let row = json!({"state": "running", "container": granted["container"], "size": granted["size"],
                     "origin": permit["purpose"]["launch"]["origin"]});
    node.send(json!({"complete": true, "spec": {"rack": "r1", "capacity": {"memory": 8 * GIB}}, "containers": [row]}));
    let notices = daemon.app("a", "default").exchange(json!({})).unwrap()["notices"].clone();
    assert_eq!(
        notices,
        json!([{"kind": "recovered", "container": granted["container"], "ask": 0, "node": "n1"}])
    );
    assert_eq!(daemon.status()["charge"]["memory"], GIB);
}
