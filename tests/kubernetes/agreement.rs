//! Seeded random clusters and pods, put to both schedulers.
//!
//! If we bind a pod, kube-scheduler must bind its twin to the same node. The twin is held to that
//! node by a resource that only it has, since a selector would change how spread is counted. If we
//! find no node, kube-scheduler must find none for the twin.

use std::collections::BTreeSet;
use std::time::Duration;

use rand::prelude::*;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

use crate::plane::{OURS, Plane, STOCK, path_of, pod};

const CLUSTERS: u64 = 26;
const PODS: usize = 20;
const NODES: usize = 4;
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const DRIVER: &str = "disks.example.com";

struct Dice(Xoshiro256PlusPlus);

impl Dice {
    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        *among.choose(&mut self.0).unwrap()
    }

    /// Null, which the API server takes as absent, unless the chance comes up.
    fn maybe(&mut self, chance: f64, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.0.random_bool(chance) { make(self) } else { Value::Null }
    }

    fn some(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.0.random_range(1..=most)).map(|_| make(self)).collect()
    }

    fn node(&mut self, number: usize) -> Value {
        let mut labels =
            json!({"host": format!("n{number}"), "size": self.pick(&["1", "5", "9", "big"])});
        if self.0.random_bool(0.85) {
            labels["zone"] = self.pick(&["a", "b", "c"]).into();
        }
        let taints = self.maybe(0.3, |dice| {
            json!([{"key": dice.pick(&["spot", "gpu"]), "value": dice.pick(&["", "yes"]), "effect": dice.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"])}])
        });
        let room = json!({
            "cpu": self.pick(&["2500m", "4", "8"]), "memory": self.pick(&["4Gi", "9G"]), "pods": self.pick(&[3, 20, 20]),
            "ephemeral-storage": "10Gi", "hugepages-2Mi": self.pick(&["0", "8Mi"]), "nvidia.com/gpu": self.pick(&[0, 2]), pin(&format!("n{number}")): 100,
        });
        json!({
            "metadata": {"name": format!("n{number}"), "labels": labels},
            "spec": {"taints": taints, "unschedulable": self.0.random_bool(0.12)},
            "status": {"allocatable": room},
        })
    }

    fn node_term(&mut self) -> Value {
        let rule = |dice: &mut Self| match dice.pick(&[
            "In",
            "NotIn",
            "Exists",
            "DoesNotExist",
            "Gt",
            "Lt",
        ]) {
            operator @ ("In" | "NotIn") => {
                json!({"key": "zone", "operator": operator, "values": ["a", dice.pick(&["b", "d"])]})
            }
            operator @ ("Gt" | "Lt") => {
                json!({"key": "size", "operator": operator, "values": ["5"]})
            }
            operator => json!({"key": "zone", "operator": operator}),
        };
        let field = |dice: &mut Self| json!([{"key": "metadata.name", "operator": dice.pick(&["In", "NotIn"]), "values": [dice.pick(&["n0", "n1"])]}]);
        json!({"matchExpressions": self.maybe(0.85, |dice| dice.some(2, rule)), "matchFields": self.maybe(0.3, field)})
    }

    fn selector(&mut self) -> Value {
        match self.pick(&[0, 0, 0, 0, 1, 1, 2, 3]) {
            0 => json!({"matchLabels": {"app": self.pick(&["x", "y", "z"])}}),
            1 => {
                json!({"matchExpressions": [{"key": "app", "operator": self.pick(&["In", "NotIn"]), "values": ["x", "y"]}]})
            }
            2 => json!({}),
            _ => Value::Null,
        }
    }

    fn pod_terms(&mut self) -> Value {
        json!({REQUIRED: self.some(2, |dice| json!({
            "topologyKey": dice.pick(&["host", "host", "zone"]),
            "labelSelector": dice.selector(),
            "namespaces": dice.maybe(0.2, |_| json!(["other"])),
            "namespaceSelector": dice.maybe(0.25, |dice| dice.maybe(0.5, |_| json!({"team": "blue"})).as_object().map_or(json!({}), |team| json!({"matchLabels": team}))),
        }))})
    }

    fn spread(&mut self, key: &str) -> Value {
        let (selector, hard) = (self.selector(), self.0.random_bool(0.9));
        json!({
            "topologyKey": key, "maxSkew": self.pick(&[1, 1, 2]),
            "whenUnsatisfiable": if hard { "DoNotSchedule" } else { "ScheduleAnyway" },
            "minDomains": self.maybe(if hard { 0.3 } else { 0.0 }, |dice| dice.pick(&[2, 5]).into()),
            "matchLabelKeys": self.maybe(if selector.is_null() { 0.0 } else { 0.2 }, |_| json!(["tier"])),
            "nodeAffinityPolicy": self.maybe(0.4, |dice| dice.pick(&["Honor", "Ignore"]).into()),
            "nodeTaintsPolicy": self.maybe(0.4, |dice| dice.pick(&["Honor", "Ignore"]).into()),
            "labelSelector": selector,
        })
    }

    fn container(&mut self, name: &str, ports: f64) -> Value {
        let mut resources = json!({"requests": {"cpu": self.pick(&["0", "100m", "0.5", "1", "2"]), "memory": self.pick(&["1Mi", "1Mi", "1.5Gi", "3e9"])}});
        if self.0.random_bool(0.2) {
            let (resource, amount) = self.pick(&[
                ("nvidia.com/gpu", "1"),
                ("hugepages-2Mi", "6Mi"),
                ("ephemeral-storage", "6Gi"),
            ]);
            (resources["requests"][resource], resources["limits"][resource]) =
                (amount.into(), amount.into());
        }
        let port = |dice: &mut Self| json!([{"containerPort": 1, "hostPort": 80, "protocol": dice.pick(&["TCP", "TCP", "UDP"]), "hostIP": dice.pick(&["", "0.0.0.0", "127.0.0.2", "127.0.0.3"])}]);
        json!({"name": name, "image": "none", "resources": resources, "ports": self.maybe(ports, port)})
    }

    fn pod(&mut self, name: &str) -> Value {
        let mut pod = pod(name, OURS, 0);
        pod["metadata"]["namespace"] =
            self.pick(&["default", "default", "default", "other"]).into();
        pod["metadata"]["labels"] =
            json!({"app": self.pick(&["x", "y", "z"]), "tier": self.pick(&["1", "2"])});
        let toleration = |dice: &mut Self| match dice.pick(&[
            "",
            "spot",
            "gpu",
            "node.kubernetes.io/unschedulable",
        ]) {
            key if key.is_empty() || dice.0.random() => {
                json!({"key": key, "operator": "Exists", "effect": dice.pick(&["", "NoSchedule"])})
            }
            key => json!({"key": key, "value": dice.pick(&["", "yes"])}),
        };
        let starters = |dice: &mut Self| {
            let mut pair = [dice.container("sidecar", 0.3), dice.container("init", 0.3)];
            pair[0]["restartPolicy"] = "Always".into();
            pair.shuffle(&mut dice.0);
            json!(pair)
        };
        pod["spec"] = json!({
            "schedulerName": OURS,
            "containers": [self.container("main", 0.3)],
            "initContainers": self.maybe(0.2, starters),
            "runtimeClassName": self.maybe(0.1, |_| "heavy".into()),
            "resources": self.maybe(0.08, |_| json!({"requests": {"cpu": "6"}})),
            "nodeSelector": self.maybe(0.12, |dice| json!({"zone": dice.pick(&["a", "b"])})),
            "tolerations": self.maybe(0.5, |dice| dice.some(2, toleration)),
            "affinity": {
                "nodeAffinity": self.maybe(0.25, |dice| json!({REQUIRED: {"nodeSelectorTerms": dice.some(2, Self::node_term)}})),
                "podAffinity": self.maybe(0.17, Self::pod_terms),
                "podAntiAffinity": self.maybe(0.2, Self::pod_terms),
            },
            "topologySpreadConstraints": self.maybe(0.35, |dice| dice.pick(&[&["zone"][..], &["host"], &["zone", "host"]]).iter().map(|key| dice.spread(key)).collect()),
            "volumes": self.maybe(0.25, |dice| json!([{"name": "v", "persistentVolumeClaim": {"claimName": dice.pick(&["zoned", "shared", "single"])}}])),
        });
        pod
    }
}

fn pin(node: &str) -> String {
    format!("example.com/{node}")
}

fn furnish(plane: &Plane) {
    plane.call(
        "POST",
        "namespaces",
        &json!({"metadata": {"name": "other", "labels": {"team": "blue"}}}),
    );
    let heavy = json!({"metadata": {"name": "heavy"}, "handler": "heavy", "overhead": {"podFixed": {"cpu": "1500m"}}});
    plane.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", &heavy);
    for (namespace, claim) in ["default", "other"]
        .into_iter()
        .flat_map(|space| ["zoned", "shared", "single"].map(|claim| (space, claim)))
    {
        let (volume, modes) = (
            format!("{namespace}-{claim}"),
            [if claim == "single" { "ReadWriteOncePod" } else { "ReadWriteMany" }],
        );
        let zone = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}]}});
        let spec = json!({"accessModes": modes, "capacity": {"storage": "1Gi"}, "csi": {"driver": DRIVER, "volumeHandle": volume}, "nodeAffinity": (claim == "zoned").then_some(zone)});
        plane.call(
            "POST",
            "persistentvolumes",
            &json!({"metadata": {"name": volume}, "spec": spec}),
        );
        let claims = format!("namespaces/{namespace}/persistentvolumeclaims");
        let metadata =
            json!({"name": claim, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        plane.call("POST", &claims, &json!({"metadata": metadata, "spec": {"accessModes": modes, "volumeName": volume, "resources": {"requests": {"storage": "1Gi"}}}}));
        plane.call(
            "PATCH",
            &format!("{claims}/{claim}/status"),
            &json!({"status": {"phase": "Bound"}}),
        );
    }
    let limit = |n| json!({"metadata": {"name": format!("n{n}")}, "spec": {"drivers": [{"name": DRIVER, "nodeID": "n", "allocatable": {"count": 1}}]}});
    plane.create_all("/apis/storage.k8s.io/v1/csinodes", (0..NODES).map(limit));
}

#[test]
fn we_find_a_node_exactly_when_kube_scheduler_does() {
    let plane = Plane::start();
    furnish(&plane);
    let (mut schedulers, mut bound, mut objections) = (None, 0, BTreeSet::new());
    for seed in 0..CLUSTERS {
        let mut dice = Dice(Xoshiro256PlusPlus::seed_from_u64(seed));
        plane.create_all("nodes", (0..NODES).map(|number| dice.node(number)));
        let (ours, _) = schedulers.get_or_insert_with(|| {
            std::fs::write(plane.path("config.toml"), "[server]\nresources = ['hugepages-2Mi']")
                .unwrap();
            (plane.leader("--config config.toml"), plane.stock_scheduler())
        });
        ours.run(&format!(
            "policy push {}",
            ["best-fit", "random", "least-allocated"][seed as usize % 3]
        ));
        // Nodes and pods reach a scheduler by different watches, and neither tells when it has them.
        std::thread::sleep(Duration::from_millis(700));
        for number in 0..PODS {
            let probe = dice.pod(&format!("p{number}"));
            plane.add_pod(&probe);
            let verdict = plane.verdict(&probe);
            plane.delete(&path_of(&probe));
            let mut twin = probe.clone();
            (twin["metadata"]["name"], twin["spec"]["schedulerName"]) =
                (format!("twin{number}").into(), STOCK.into());
            if let Ok(node) = &verdict {
                let resources = &mut twin["spec"]["containers"][0]["resources"];
                (resources["requests"][pin(node)], resources["limits"][pin(node)]) =
                    (1.into(), 1.into());
            }
            plane.add_pod(&twin);
            // It may see the twin before it sees our pod go, and then tries again in a second.
            let mut theirs = plane.verdict(&twin);
            for _ in 0..100 {
                if verdict.is_ok() && theirs.is_err() {
                    std::thread::sleep(Duration::from_millis(100));
                    theirs = plane.verdict(&twin);
                }
            }
            assert_eq!(
                verdict.as_ref().ok(),
                theirs.as_ref().ok(),
                "cluster {seed}: {verdict:?}, {theirs:?}, for {probe}"
            );
            // Most twins stay, so that later pods have neighbours.
            if verdict.is_err() || dice.0.random_bool(0.3) {
                plane.delete(&path_of(&twin));
            }
            bound += usize::from(verdict.is_ok());
            let reasons = verdict
                .err()
                .unwrap_or_default()
                .replace(|c: char| c.is_ascii_digit() || c == '"', "");
            objections
                .extend(reasons.split([':', ',']).skip(1).map(|reason| reason.trim().to_owned()));
        }
        ["namespaces/default/pods", "namespaces/other/pods", "nodes"]
            .into_iter()
            .for_each(|path| plane.delete(path));
    }
    println!(
        "{bound} of {} pods had a node. The others met: {objections:#?}",
        CLUSTERS as usize * PODS
    );
    // So that the cases go on covering both answers, and all eleven rules and six resources.
    assert!((150..370).contains(&bound) && objections.len() >= 17, "{bound}, {objections:#?}");
}
