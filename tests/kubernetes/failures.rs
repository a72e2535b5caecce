//! No node is overcommitted and no charge leaks, whatever goes wrong.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::meddler::Meddler;
use crate::plane::{OURS, Plane, eventually, path_of, pod};

fn resize(plane: &Plane, pod: &Value, cpu: u32) {
    let containers = json!([{"name": "main", "resources": {"requests": {"cpu": cpu}}}]);
    plane.call(
        "PATCH",
        &format!("{}/resize", path_of(pod)),
        &json!({"spec": {"containers": containers}}),
    );
}

/// Plays the kubelet.
fn report(plane: &Plane, pod: &Value, cpu: u32, pending: &str) {
    let status = json!({"name": "main", "image": "none", "state": {"running": {}}, "allocatedResources": {"cpu": cpu}, "resources": {"requests": {"cpu": cpu}}});
    let conditions = json!([{"type": "PodResizePending", "status": "True", "reason": pending}]);
    plane.call(
        "PATCH",
        &format!("{}/status", path_of(pod)),
        &json!({"status": {"containerStatuses": [status], "conditions": conditions}}),
    );
}

#[test]
fn resizes_lost_replies_refusals_and_outages() {
    let plane = Plane::start();
    plane.add_nodes(1, 4);
    let meddler = Meddler::start(&plane);
    let (ours, switches) =
        (plane.replica("data", "meddled", "--lease-seconds 60").leading(), &meddler.switches);

    let grown = pod("grown", OURS, 3);
    switches.hold.store(true, SeqCst);
    plane.add_pod(&grown);
    eventually("a bind", || switches.is_holding.load(SeqCst).then_some(()));
    ours.await_charge(3);
    resize(&plane, &grown, 5);
    switches.hold.store(false, SeqCst);
    assert!(plane.verdict(&grown).unwrap_err().contains("insufficient cpu"));
    ours.await_charge(0);

    let (unanswered, second) = (pod("unanswered", OURS, 3), pod("second", OURS, 3));
    switches.lose_reply.store(true, SeqCst);
    plane.add_pod(&unanswered);
    plane.add_pod(&second);
    assert!(
        plane.verdict(&unanswered).is_ok()
            && plane.verdict(&second).is_err()
            && !switches.lose_reply.load(SeqCst)
    );
    ours.await_charge(3);

    report(&plane, &unanswered, 3, "Deferred");
    resize(&plane, &unanswered, 4);
    ours.await_charge(4);
    report(&plane, &unanswered, 3, "Infeasible");
    ours.await_charge(3);

    meddler.set_down(true);
    plane.delete(&path_of(&unanswered));
    switches.expire.store(true, SeqCst);
    meddler.set_down(false);
    plane.node_of(&second);
    ours.await_charge(3);
    assert_eq!(ours.run("status")["link"]["rebuilds"], 2);

    let rules = |verb: &str| {
        json!([{"op": "replace", "path": "/rules/2/verbs", "value": [verb]}]).to_string()
    };
    plane.kubectl(&["patch", "clusterrole", "loomyard", "--type=json", "-p", &rules("get")]);
    let attributes = json!({"verb": "create", "resource": "pods", "subresource": "binding"});
    let review = json!({"spec": {"user": "system:serviceaccount:loomyard:loomyard", "resourceAttributes": attributes}});
    eventually("the role to change", || {
        let answer =
            plane.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review);
        (answer["status"]["allowed"] == false).then_some(())
    });
    let refused = pod("refused", OURS, 1);
    plane.add_pod(&refused);
    assert!(plane.verdict(&refused).unwrap_err().contains("was refused"));
    ours.await_charge(3);
    plane.kubectl(&["patch", "clusterrole", "loomyard", "--type=json", "-p", &rules("create")]);
    plane.node_of(&refused);
    ours.await_charge(4);
}

#[test]
fn an_outage_shows_in_the_status() {
    let plane = Plane::start();
    let meddler = Meddler::start(&plane);
    let ours = plane.replica("data", "meddled", "--lease-seconds 60").leading();
    for down in [true, false] {
        meddler.set_down(down);
        eventually("the link to follow", || {
            (ours.run("status")["link"]["connected"] == !down).then_some(())
        });
    }
}

#[test]
fn a_kill_and_a_change_of_leader_in_mid_stream() {
    let plane = Plane::start();
    plane.add_nodes(20, 8);
    let flags = "--lease-seconds 15";
    let first = plane.leader(flags);
    let component = format!("{}/../../policies/built/best-fit.wasm", env!("CARGO_MANIFEST_DIR"));
    let revision = first.run(&format!("policy push {component}"))["revision"].to_string();
    eventually("the policies to be kept", || {
        let kept = plane.list("namespaces/loomyard/configmaps");
        kept.iter().any(|map| map["data"]["revision"] == *revision).then_some(())
    });
    let add_until_bound = |numbers: std::ops::Range<usize>, bound: usize, leader| {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                plane.create_all(
                    "namespaces/default/pods",
                    numbers.map(|n| pod(&format!("p{n}"), OURS, 1)),
                )
            });
            eventually("binds", || {
                (plane.list("pods?fieldSelector=spec.nodeName!%3D").len() >= bound).then_some(())
            });
            drop(leader);
        });
    };
    add_until_bound(0..80, 10, first);
    let restarted = plane.leader(flags);
    let standby = plane.replica("elsewhere", "role", flags);
    assert!(standby.try_run("status").is_none());
    add_until_bound(80..200, 90, restarted);
    let mut last = standby.leading();

    eventually("a full cluster", || {
        (plane.list("pods?fieldSelector=spec.nodeName!%3D").len() == 160).then_some(())
    });
    last.await_charge(160);
    let mut on_node = BTreeMap::<String, u32>::new();
    for pod in plane.list("pods?fieldSelector=spec.nodeName!%3D") {
        assert_eq!(pod["metadata"]["annotations"]["loomyard/revision"], *revision);
        *on_node.entry(pod["spec"]["nodeName"].to_string()).or_default() += 1;
    }
    assert!(on_node.values().all(|count| *count == 8), "{on_node:?}");
    assert_eq!(last.run("status")["policies"]["placement"]["name"], "best-fit");
    plane.delete("namespaces/default/pods");
    last.await_charge(0);
    eventually("no app to be left", || (last.run("status")["apps"] == 0).then_some(()));

    plane.call(
        "PATCH",
        "/apis/coordination.k8s.io/v1/namespaces/loomyard/leases/loomyard",
        &json!({"spec": {"holderIdentity": "a rival"}}),
    );
    assert_eq!(
        eventually("the deposed leader to stop", || last.process.0.try_wait().unwrap()).code(),
        Some(1)
    );
}
