use loomyard_core::NodeSpec;
use serde_json::{Value, json};

use super::{assert_refused, load};

fn node(name: &str, taints: Value) -> Value {
    let status = json!({"allocatable": {"cpu": "3900m", "memory": "16Gi", "pods": "110", "nvidia.com/gpu": "2"}});
    json!({"kind": "Node", "metadata": {"name": name, "labels": {"topology.kubernetes.io/zone": "z"}}, "spec": {"taints": taints}, "status": status})
}

fn pod(name: &str, owner: &str, phase: &str, cpu: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "shop", "ownerReferences": [{"kind": owner, "name": "web", "controller": true}]});
    let spec = json!({"nodeName": "b", "containers": [{"resources": {"requests": {"cpu": cpu}}}]});
    json!({"kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": phase}})
}

fn list(cpu: &str) -> String {
    let items = [
        node("a", json!([])),
        node("b", json!([])),
        node("c", json!([{"key": "spot", "effect": "NoSchedule"}])),
        pod("web-1", "ReplicaSet", "Running", cpu),
        pod("web-2", "ReplicaSet", "Pending", cpu),
        pod("agent", "DaemonSet", "Running", "1"),
        pod("done", "Job", "Succeeded", "1"),
        json!({"kind": "Service", "spec": {"ports": 1}}),
    ];
    serde_json::to_string_pretty(&json!({"apiVersion": "v1", "items": items, "kind": "List"}))
        .unwrap()
}

#[test]
fn controllers_are_apps_that_keep_their_constraints() {
    let workload = load(list("250m")).unwrap();
    assert_eq!((workload.totals().tasks, workload.totals().skipped_tasks), (3, 1));
    assert!(workload.assumptions[0].contains("not `Node` or `Pod` (1)"));
    let capacity = workload.nodes[0].capacity.clone().unwrap();
    assert_eq!(workload.resources.describe(&capacity), "3.9 cpu, 16GiB memory, 110 pods, 2 gpu");
    let apps = workload.apps().iter().map(|app| {
        let stage = &app.stages[0];
        let allows = |node: &&loomyard_sim::workload::Node| {
            let (labels, taints) = (node.labels.clone(), node.taints.clone());
            stage.class.allows(&NodeSpec { labels, taints, ..NodeSpec::new("z", capacity.clone()) })
        };
        let nodes: String = workload.nodes.iter().filter(allows).map(|node| &*node.name).collect();
        (&*app.name, stage.tasks.len(), stage.size.get(0), nodes)
    });
    assert_eq!(
        Vec::from_iter(apps),
        [("shop/DaemonSet/web", 1, 1000, "b".into()), ("shop/ReplicaSet/web", 2, 250, "ab".into())]
    );
}

#[test]
fn a_bad_quantity_is_named_with_its_item() {
    let message = load(list("1,5")).unwrap_err().to_string();
    assert!(
        message.contains("`1,5` is not a quantity") && message.contains("items[3]"),
        "{message}"
    );
}

#[test]
fn nodes_alone_are_not_a_trace() {
    let nodes = json!({"apiVersion": "v1", "items": [node("a", json!([]))]});
    assert_refused(load(nodes.to_string()), None, "kubectl list has nodes but no tasks");
}

const YAML: &str = r#"apiVersion: v1
items:
- kind: Node
  metadata:
    name: a
    labels:
      fast: "true"
  status:
    allocatable:
      cpu: "4"
      memory: 16Gi
      pods: 110
- kind: Pod
  metadata:
    creationTimestamp: "2024-03-01T09:00:00Z"
    name: web
    namespace: shop
  spec:
    containers:
    - resources:
        requests:
          cpu: 250m
    nodeSelector:
      fast: "true"
kind: List
"#;

#[test]
fn yaml_gives_what_json_does() {
    let allocatable = json!({"cpu": "4", "memory": "16Gi", "pods": 110});
    let spec = json!({"containers": [{"resources": {"requests": {"cpu": "250m"}}}], "nodeSelector": {"fast": "true"}});
    let list = json!({"items": [
        {"kind": "Node", "metadata": {"name": "a", "labels": {"fast": "true"}}, "status": {"allocatable": allocatable}},
        {"kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, "spec": spec},
    ]});
    for text in [YAML.into(), format!("# Saved today\n---\n{}", YAML.replace('\n', "\r\n"))] {
        assert_eq!(load(text).unwrap(), load(list.to_string()).unwrap());
    }
}

#[test]
fn bad_yaml_is_placed_and_deep_yaml_is_refused() {
    assert_refused(
        load(YAML.replace("    name: web", "\tname: web")),
        Some(16),
        "kubectl get -o yaml",
    );
    let message = load(YAML.replace("250m", "lots")).unwrap_err().to_string();
    assert!(
        message.contains("`lots` is not a quantity") && message.contains(", line "),
        "{message}"
    );
    assert_refused(
        load(format!("items:\n- {}x\n", "- ".repeat(10_000))),
        Some(2),
        "kubectl get -o yaml",
    );
}

#[test]
fn storage_past_a_traces_limit_is_cut_to_it() {
    let with_storage = |amount: &str| {
        let storage = json!({"ephemeral-storage": amount});
        let spec = json!({"containers": [{"resources": {"requests": storage}}]});
        let list = json!({"items": [
            {"kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": storage}},
            {"kind": "Pod", "metadata": {"name": "web"}, "spec": spec},
        ]});
        load(list.to_string()).unwrap()
    };
    assert_eq!(with_storage("30Ti"), with_storage("16Ti"));
    assert_ne!(with_storage("15Ti"), with_storage("16Ti"));
}
