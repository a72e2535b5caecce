//! Revisions with an order policy, which the default set and those of release 1 do not have.

use serde_json::{Value, json};

use crate::assert_mentions;
use crate::daemon::{Daemon, root};
use crate::sharing::{ask, explained};
use crate::stored::copy_folder;

fn order(daemon: &Daemon) -> Value {
    daemon.status()["policies"]["order"]["name"].take()
}

/// A long job and then a short one wait, and this gives them room for one more container.
struct Race<'a>(&'a Daemon, u32);

impl<'a> Race<'a> {
    fn new(daemon: &'a Daemon) -> Self {
        for (app, estimate) in [("long", 3_600_000), ("short", 60_000)] {
            daemon.app(app, "default").send(ask(20, 1, json!({"estimate_ms": estimate})));
        }
        Self(daemon, 0)
    }

    fn winner(&mut self) -> &'static str {
        let pending = || explained(self.0, "short")["waiting"]["pending"].take();
        let before = pending();
        self.0.node(&format!("n{}", self.1), 1);
        let winner = if pending() == before { "long" } else { "short" };
        self.1 += 1;
        assert_eq!(self.0.status()["containers"]["granted_total"], self.1);
        winner
    }
}

#[test]
fn a_rollback_or_native_gives_order_back_to_the_queues_and_a_restart_does_not_undo_that() {
    let daemon = Daemon::new("");
    let mut race = Race::new(&daemon);
    assert_mentions(&daemon.text(&["status"]), &["order: native, so `app_order` decides"]);
    assert_eq!(race.winner(), "long");
    assert_eq!(explained(&daemon, "long")["order_key"], Value::Null);

    let swap = daemon.json(&["policy", "push", "shortest-job"]);
    assert_eq!(
        [&swap["changes"][0]["hook"], &swap["changes"][0]["from"]["name"]],
        ["order", "native"]
    );
    assert_eq!(race.winner(), "short");
    daemon.restart();
    let key = |app| explained(&daemon, app)["order_key"].as_f64().unwrap();
    assert!(key("short") < key("long"));
    assert_mentions(&daemon.text(&["explain", "short"]), &["Order key"]);

    let changes = daemon.json(&["policy", "rollback"])["changes"].take();
    assert_eq!(changes.as_array().unwrap().len(), 1);
    assert_eq!(changes[0]["to"]["name"], "native");
    assert_eq!(race.winner(), "long");
    daemon.restart();
    assert_eq!([order(&daemon), daemon.placement()], ["native", "least-allocated"]);
    assert_eq!(race.winner(), "long");
    let history = daemon.json(&["policy", "history"])["revisions"].take();
    assert_eq!(history[2]["policies"], history[0]["policies"]);
    assert_mentions(&daemon.text(&["policy", "history"]), &["native for order"]);
    assert_eq!(daemon.json(&["policy", "rollback", "--to", "1"])["changes"], json!([]));

    daemon.text(&["policy", "rollback"]);
    assert_eq!(race.winner(), "short");
    daemon.text(&["policy", "push", "native"]);
    assert_eq!(race.winner(), "long");
    daemon.text(&["policy", "push", "least-allocated+timed-delay+local-reuse+oldest-first"]);
    daemon.restart();
    assert_eq!(order(&daemon), "native");
}

#[test]
fn a_push_may_fill_every_hook_and_keeps_the_order_policy_if_it_has_none() {
    let daemon = Daemon::new("");
    let swap = daemon.json(&["policy", "push", "best-fit+no-delay+no-reuse+oldest-first+fifo"]);
    assert_eq!(swap["changes"].as_array().unwrap().len(), 4);
    daemon.text(&["policy", "push", "spread"]);
    assert_eq!(order(&daemon), "fifo");
    daemon.text(&["policy", "push", "fair:by=user+native"]);
    daemon.restart();
    assert_eq!([order(&daemon), daemon.placement()], ["fair", "native"]);
    assert_eq!(daemon.status()["policies"]["order"]["settings"], json!({"by": "user"}));
}

#[test]
fn a_faulty_order_policy_is_ejected_for_the_one_before_it() {
    let faulty = "tests/misbehaving/built/misbehaving-order.wasm:fault=nan-key";
    for (before, winner) in [("native", "long"), ("shortest-job", "short")] {
        let daemon = Daemon::new("[scheduler]\neject_after = 1");
        daemon.text(&["policy", "push", before]);
        daemon.text(&["policy", "push", faulty, "--unchecked"]);
        daemon.restart();
        let mut race = Race::new(&daemon);
        assert_eq!(race.winner(), winner);
        assert_mentions(&daemon.text(&["status"]), &["was ejected"]);
        daemon.restart();
        assert_eq!(order(&daemon), before);
    }
}

/// The folder's last revision and an earlier one, which had `native`, were stored by release 1.
#[test]
fn a_rollback_to_a_revision_of_release_1_restores_the_default_order() {
    let fixture = root().join("tests/stored/format-1-host");
    let daemon = Daemon::prepare(&std::fs::read_to_string(fixture.join("config.toml")).unwrap());
    copy_folder(&fixture.join("data"), daemon.path("data").as_ref());
    daemon.start();
    let history = daemon.json(&["policy", "history"])["revisions"].take();
    let history = history.as_array().unwrap();
    let has_native = |past: &&Value| past["policies"][0]["name"] == "native";
    for past in [history.last(), history.iter().find(has_native), history.first()] {
        daemon.text(&["policy", "push", "fifo"]);
        daemon.text(&["policy", "rollback", "--to", &past.unwrap()["revision"].to_string()]);
        assert_eq!(order(&daemon), "native");
        daemon.restart();
        assert_eq!(order(&daemon), "native");
    }
}
