//! What operators see and do.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::plane::{OURS, Plane, eventually, loomyard, path_of, pod, shipped};

fn notes(plane: &Plane, reason: &str) -> Vec<Value> {
    let events = plane.list(&format!("namespaces/default/events?fieldSelector=reason%3D{reason}"));
    events.iter().map(|event| event["message"].clone()).collect()
}

#[test]
fn a_swap_in_mid_stream_changes_the_packing() {
    let plane = Plane::start();
    plane.add_nodes(10, 32);
    let ours = plane.leader("");
    std::thread::scope(|scope| {
        scope.spawn(|| (0..40).for_each(|n| plane.add_pod(&pod(&format!("p{n}"), OURS, 1))));
        eventually("a start", || {
            (plane.list("pods?fieldSelector=spec.nodeName!%3D").len() >= 20).then_some(())
        });
        ours.run("policy push best-fit");
        (40..60).for_each(|n| plane.add_pod(&pod(&format!("p{n}"), OURS, 1)));
    });
    plane.await_all_bound();
    ours.await_charge(60);
    let pods = plane.list("pods");
    let nodes_under = |revision: &str| {
        let placed = pods
            .iter()
            .filter(|pod| pod["metadata"]["annotations"]["loomyard/revision"] == revision);
        placed.map(|pod| pod["spec"]["nodeName"].to_string()).collect::<BTreeSet<_>>().len()
    };
    assert!(nodes_under("1") == 10 && (1..=2).contains(&nodes_under("2")));
    eventually("an event for each", || (notes(&plane, "Scheduled").len() == 60).then_some(()));

    std::fs::write(
        plane.path("cluster.json"),
        plane.kubectl(&["get", "nodes,pods", "-A", "-o", "json"]),
    )
    .unwrap();
    let output = loomyard()
        .args(["simulate", "cluster.json", "--json"])
        .current_dir(&plane.folder)
        .output()
        .unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(summary["tasks"]["completed"], 60);
}

#[test]
fn waiting_pods_say_why_and_go_when_they_can() {
    let plane = Plane::start();
    plane.kubectl(&[
        "apply",
        "--validate=strict",
        "--dry-run=server",
        "-f",
        &shipped("deployment.yaml"),
    ]);
    plane.add_nodes(3, 4);
    std::fs::write(plane.path("config.toml"), "[[scheduler.queues]]\nname = 'small'\nmax = 0.1")
        .unwrap();
    let ours = plane.leader("--queue-by label:team --config config.toml");
    ours.run("experiment start trial best-fit --kind split --share 0.5");

    let mut near = pod("near", OURS, 1);
    near["metadata"]["annotations"] = json!({"loomyard/zones": "z2"});
    let mut capped = pod("capped", OURS, 2);
    capped["metadata"]["labels"] = json!({"team": "small"});
    let mut claiming = pod("claiming", OURS, 1);
    claiming["spec"]["resourceClaims"] = json!([{"name": "c", "resourceClaimName": "c"}]);
    let (large, foreign) = (pod("large", OURS, 5), pod("foreign", "another", 1));
    [&foreign, &near, &capped, &claiming, &large].into_iter().for_each(|pod| plane.add_pod(pod));
    assert_eq!(plane.verdict(&near).unwrap(), "n2");
    let arm = plane.get(&path_of(&near))["metadata"]["annotations"]["loomyard/arm"].clone();
    assert!(arm == "control" || arm == "candidate");
    for (pod, reason) in [
        (&capped, "QueueAtMaximum"),
        (&claiming, "resourceClaims"),
        (&large, r#""Unschedulable" "0/3 nodes are available: 3 with insufficient cpu""#),
    ] {
        assert!(plane.verdict(pod).unwrap_err().contains(reason), "{reason}");
    }
    eventually("three warnings", || (notes(&plane, "FailedScheduling").len() == 3).then_some(()));

    plane.call("PATCH", "nodes/n0/status", &json!({"status": {"allocatable": {"cpu": 5}}}));
    assert_eq!(plane.node_of(&large), "n0");
    ours.await_charge(6);
    plane.call(
        "PATCH",
        &format!("{}/status", path_of(&large)),
        &json!({"status": {"phase": "Succeeded"}}),
    );
    ours.await_charge(1);
    assert!(plane.get(&path_of(&foreign))["status"]["conditions"].is_null());
}
