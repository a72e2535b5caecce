//! No node is overcommitted and no charge leaks, whatever goes wrong.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::free_address;
use crate::meddler::{Meddler, failure};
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
    plane.node_of(&unanswered);
    assert!(plane.verdict(&second).is_err() && !switches.lose_reply.load(SeqCst));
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
fn failing_webhooks_and_a_busy_api_server() {
    let plane = Plane::start();
    plane.add_nodes(2, 4);
    let cordon = |node: &str, on: bool| {
        plane.call("PATCH", &format!("nodes/{node}"), &json!({"spec": {"unschedulable": on}}));
    };
    cordon("n1", true);
    let meddler = Meddler::start(&plane);
    let ours = plane.replica("data", "meddled", "--lease-seconds 60").leading();

    // Nothing listens at the webhook's address, so the API server answers each bind with a 500.
    let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let webhook = json!({
        "name": "binds.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://{}", free_address())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}],
    });
    plane.call("POST", webhooks, &json!({"metadata": {"name": "binds"}, "webhooks": [webhook]}));
    let trial = json!({"metadata": {"name": "none"}, "target": {"name": "n0"}});
    eventually("the webhook to be in force", || {
        let (code, _) = plane.try_call("POST", "namespaces/default/pods/none/binding", &trial);
        (code == 500).then_some(())
    });
    let hooked = pod("hooked", OURS, 3);
    plane.add_pod(&hooked);
    let verdict = plane.verdict(&hooked).unwrap_err();
    assert!(
        verdict.contains("SchedulerError") && verdict.contains("binds.example.com"),
        "{verdict}"
    );
    let warnings = "namespaces/default/events?fieldSelector=reason%3DFailedScheduling";
    eventually("an event", || plane.list(warnings).pop());
    cordon("n0", true);
    cordon("n1", false);
    eventually("the other node to be tried", || {
        plane.verdict(&hooked).unwrap_err().contains("binding to n1").then_some(())
    });
    plane.delete(&format!("{webhooks}/binds"));
    assert_eq!(plane.node_of(&hooked), "n1");
    ours.await_charge(3);

    // From here on, each bind waits for the test to answer it, or to let it through.
    let ((arrive, arrivals), (reply, replies)) = (mpsc::channel(), mpsc::channel::<Option<u16>>());
    let replies = Mutex::new(replies);
    meddler.intercept(move |request| {
        request.path().ends_with("/binding").then(|| arrive.send(Instant::now()))?.ok()?;
        replies.lock().unwrap().recv().ok()?.map(|code| failure(code, "meddled"))
    });
    let answer_bind = |code| {
        let arrived = arrivals.recv_timeout(Duration::from_secs(120)).unwrap();
        reply.send(code).unwrap();
        arrived
    };
    let denied = pod("denied", OURS, 1);
    plane.add_pod(&denied);
    answer_bind(Some(500));
    // The cordon leaves the pod no node to be charged on again.
    arrivals.recv_timeout(Duration::from_secs(120)).unwrap();
    cordon("n1", true);
    reply.send(Some(403)).unwrap();
    ours.await_charge(3);
    plane.delete(&path_of(&denied));

    cordon("n0", false);
    let throttled = pod("throttled", OURS, 2);
    plane.add_pod(&throttled);
    let (first, second) = (answer_bind(Some(429)), answer_bind(None));
    assert!(second - first >= Duration::from_millis(1900), "Retry-After was not honoured");
    assert_eq!(plane.node_of(&throttled), "n0");
    assert!(plane.list(&format!("{warnings},involvedObject.name%3Dthrottled")).is_empty());
    ours.await_charge(5);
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
