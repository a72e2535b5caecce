use serde_json::{from_value, json};

use super::server::*;
use crate::Change;

fn budget(server: &mut Server, allowed: i64, disrupted: &[&str]) {
    let disrupted =
        serde_json::Map::from_iter(disrupted.iter().map(|name| (name.to_string(), json!(""))));
    let budget = json!({
        "metadata": {"name": "b", "namespace": "n"},
        "spec": {"selector": {"matchLabels": {"app": "a"}}},
        "status": {"disruptionsAllowed": allowed, "disruptedPods": disrupted},
    });
    server.apply(Change::Budget("n/b".into(), from_value(budget).unwrap()));
}

#[test]
fn a_taker_keeps_its_room_from_replacements_and_through_a_change_of_leader() {
    let mut server = Server::new(preempting(), 1, 4);
    (0..4).for_each(|n| server.pod(&format!("low{n}"), 1, n, on("n0")));
    server.pod("high", 2, 9, json!({}));
    server.settle();
    assert_eq!(server.evicted, ["low0", "low1"]);
    assert_eq!(server.pods["high"]["status"]["nominatedNodeName"], "n0");
    server.remove("low0");
    server.pod("again", 1, 0, json!({}));
    for _ in 0..2 {
        server.settle();
        assert_eq!(server.running(), "low1 low2 low3");
        server.change_leader();
    }
    server.reap();
    assert_eq!((server.running(), server.evicted.len()), ("high low2 low3".into(), 2));
}

#[test]
fn never_and_not_preemptable_are_honoured() {
    let exempt = json!({"metadata": {"annotations": {"volcano.sh/preemptable": "False"}}});
    let patient = json!({"spec": {"preemptionPolicy": "Never"}});
    for (low, high) in [(exempt, json!({})), (json!({}), patient)] {
        let mut server = Server::new(preempting(), 1, 4);
        server.pod("low", 4, 0, all([on("n0"), low]));
        server.pod("high", 4, 9, high);
        server.settle();
        assert!(server.evicted.is_empty() && server.verdict("high").starts_with("Unschedulable"));
    }
}

#[test]
fn a_neighbour_that_is_in_the_way_is_a_victim_and_its_replacement_stays_out() {
    let mut server = Server::new(preempting(), 1, 8);
    server.pod("rival", 1, 5, all([on("n0"), labelled("x")]));
    server.pod("large", 6, 1, on("n0"));
    server.pod("bystander", 1, 0, on("n0"));
    server.pod("high", 2, 9, shunning("x"));
    server.settle();
    assert_eq!(server.evicted, ["rival", "bystander"]);
    server.remove("rival");
    server.pod("again", 0, 5, labelled("x"));
    server.settle();
    server.reap();
    assert_eq!((server.running(), server.evicted.len()), ("high large".into(), 2));
}

#[test]
fn a_pod_that_the_taker_must_join_is_no_victim() {
    let term = json!({"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "x"}}});
    let affinity =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    for (cores, evicted) in [(1, &["other"][..]), (2, &[])] {
        let mut server = Server::new(preempting(), 1, 2);
        server.pod("friend", 1, 1, all([on("n0"), labelled("x")]));
        server.pod("other", 1, 0, on("n0"));
        server.pod("high", cores, 9, json!({"spec": {"affinity": affinity}}));
        server.settle();
        assert_eq!(server.evicted, evicted);
    }
}

#[test]
fn a_budget_is_broken_only_where_it_must_be() {
    for allowed in [0, i64::MIN] {
        let mut server = Server::new(preempting(), 5, 5);
        budget(&mut server, allowed, &[]);
        for n in 0..5 {
            let (app, priority) = if [2, 3].contains(&n) { ("b", 5) } else { ("a", 0) };
            server.pod(&format!("p{n}"), 3, priority, all([on(&format!("n{n}")), labelled(app)]));
        }
        (0..3).for_each(|n| server.pod(&format!("high{n}"), 3, 9, json!({})));
        server.settle();
        assert_eq!(server.evicted, ["p2", "p3", "p4"]);
    }
}

#[test]
fn a_pod_that_a_budget_has_counted_already_does_not_break_it() {
    for (disrupted, evicted) in [(&[][..], &["whole"][..]), (&["a1"], &["a0", "a1"])] {
        let mut server = Server::new(preempting(), 2, 5);
        budget(&mut server, 1, disrupted);
        (0..2).for_each(|n| server.pod(&format!("a{n}"), 2, 0, all([on("n0"), labelled("a")])));
        server.pod("whole", 5, 5, on("n1"));
        server.pod("high", 5, 9, json!({}));
        server.settle();
        assert_eq!(server.evicted, evicted);
    }
}

#[test]
fn our_own_evictions_count_against_a_budget_whose_status_is_stale() {
    for pause in [None, Some(600)] {
        let mut server = Server::new(preempting(), 4, 1);
        budget(&mut server, 1, &[]);
        for (n, (name, priority)) in [("a1", 0), ("a2", 0), ("b1", 1), ("b2", 1)].iter().enumerate()
        {
            server.pod(name, 1, *priority, all([on(&format!("n{n}")), labelled(&name[..1])]));
        }
        for n in 0..3 {
            server.pod(&format!("high{n}"), 1, 9, json!({}));
            pause.into_iter().for_each(|pause| server.turn(pause));
        }
        server.settle();
        server.reap();
        assert_eq!(server.running(), "a1 high0 high1 high2");
    }
}

#[test]
fn another_schedulers_nomination_holds_against_all_but_higher_priority() {
    let mut server = Server::new(preempting(), 1, 8);
    server.pod("victim", 4, 0, on("n0"));
    server.terminate("victim");
    let theirs = json!({"spec": {"schedulerName": "other"}, "status": {"nominatedNodeName": "n0"}});
    server.pod("theirs", 8, 5, theirs);
    server.pod("equal", 1, 5, json!({}));
    server.reap();
    assert_eq!(server.running(), "");
    server.pod("higher", 7, 6, json!({}));
    server.settle();
    assert_eq!(server.running(), "equal higher");
    assert!(
        server.evicted.is_empty() && server.pods["theirs"]["status"]["nominatedNodeName"] == ""
    );
}

#[test]
fn a_queue_reclaims_what_was_borrowed_but_not_what_the_cluster_needs() {
    let mut server = Server::new(two_teams(), 1, 4);
    let daemon =
        json!({"metadata": {"ownerReferences": [{"kind": "DaemonSet", "controller": true}]}});
    server.pod("daemon", 1, 0, all([on("n0"), daemon]));
    server.pod("foreign", 1, 0, all([on("n0"), json!({"spec": {"schedulerName": "other"}})]));
    server.pod("critical", 1, 2_000_000_000, on("n0"));
    server.pod("borrower", 1, 1000, on("n0"));
    (0..2).for_each(|n| {
        server.pod(&format!("owed{n}"), 1, 0, json!({"metadata": {"namespace": "other"}}))
    });
    server.settle();
    server.reap();
    assert_eq!(server.running(), "critical daemon foreign owed0");
}

#[test]
fn a_pod_that_is_preempted_before_its_bind_is_sent_only_waits_again() {
    let mut server = Server::new(preempting(), 1, 4);
    server.binds = 0;
    server.pod("low", 4, 0, json!({}));
    server.settle();
    server.pod("high", 4, 9, json!({}));
    server.turn(1);
    server.binds = 9;
    server.settle();
    assert_eq!((server.running(), server.evicted.len()), ("high".into(), 0));
}

#[test]
fn a_victim_that_never_ends_is_given_up_on() {
    let mut server = Server::new(preempting(), 2, 1);
    (0..2).for_each(|n| server.pod(&format!("low{n}"), 1, n, on(&format!("n{n}"))));
    server.pod("high", 1, 9, json!({}));
    server.settle();
    server.turn(120_000);
    assert_eq!(server.evicted, ["low0"], "its own grace period comes first");
    server.turn(30_000);
    assert_eq!(server.evicted, ["low0", "low1"]);
}

#[test]
fn a_pod_that_another_scheduler_would_put_back_is_no_victim() {
    let mut server = Server::new(preempting(), 1, 2);
    let theirs = all([on("n0"), json!({"spec": {"schedulerName": "other"}})]);
    let owners =
        json!({"metadata": {"ownerReferences": [{"kind": "ReplicaSet", "controller": true}]}});
    server.pod("replica", 1, 0, all([theirs.clone(), owners]));
    server.pod("bare", 1, 5, theirs);
    (0..2).for_each(|n| server.pod(&format!("high{n}"), 1, 9, json!({})));
    server.settle();
    assert_eq!(server.evicted, ["bare"]);
}

#[test]
fn a_critical_pod_preempts_in_any_queue() {
    for (priority, running) in [(1_000_000_000, "web"), (2_000_001_000, "agent")] {
        let mut config = two_teams();
        config.preemption.by = vec![loomyard_core::PreemptionRule::Importance];
        let mut server = Server::new(config, 1, 1);
        server.pod("web", 1, 0, on("n0"));
        server.pod("agent", 1, priority, json!({"metadata": {"namespace": "kube-system"}}));
        server.settle();
        server.reap();
        assert_eq!(server.running(), running);
    }
}

#[test]
fn nothing_waits_for_a_pod_that_has_an_hour_left_to_end() {
    for (deadline, evicted) in [("00:00:30", &[][..]), ("01:00:00", &["low"])] {
        let mut server = Server::new(preempting(), 1, 2);
        server.pod("low", 1, 0, on("n0"));
        let deleted = json!({"metadata": {"deletionTimestamp": format!("1970-01-01T{deadline}Z")}});
        server.pod("slow", 1, 5, all([on("n0"), deleted]));
        server.pod("high", 1, 9, json!({}));
        server.settle();
        assert_eq!(server.evicted, evicted);
    }
}
