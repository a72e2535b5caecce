//! What `kubectl get nodes,pods -A -o json` prints, or `-o yaml`: a cluster at one moment.

use std::collections::{BTreeMap, BTreeSet};

use loomyard_core::{DEFAULT_QUEUE, GPU, Millis, limits};
use loomyard_pods::objects::{Node as KubeNode, Pod};
use serde::Deserialize;

use super::error::Failure;
use super::input::Input;
use super::{Format, json, yaml};
use crate::workload::{App, Invalid, Node, Stage, Workload, capped};

/// The limit is this large because the whole list is one JSON record.
const LIST_BYTES: u64 = 4 << 30;
/// A snapshot has no durations, so workloads arrive this far apart, and run until this long after
/// the last has arrived.
const GAP_MS: Millis = 100;
const STAY_MS: Millis = 3_600_000;

#[derive(Deserialize)]
struct List {
    items: Vec<Item>,
}

#[derive(Deserialize)]
#[serde(tag = "kind")]
enum Item {
    Node(Box<KubeNode>),
    Pod(Box<Pod>),
    #[serde(other)]
    Other,
}

pub(super) fn is_yaml(head: &str) -> bool {
    head.split(['\n', '\r'])
        .any(|line| ["apiVersion:", "items:"].iter().any(|key| line.starts_with(key)))
}

pub(super) fn read(
    input: Input,
    format: Format,
    workload: &mut Workload,
    with_pods: bool,
) -> Result<(), Failure> {
    let (mut nodes, mut pods, mut others) = (Vec::new(), Vec::new(), 0);
    let take = |List { items }| {
        for item in items {
            match item {
                Item::Node(node) => nodes.push(*node),
                Item::Pod(pod) => pods.extend(with_pods.then_some(*pod)),
                Item::Other => others += 1,
            }
        }
        Ok(())
    };
    match format {
        Format::KubectlYaml => yaml::for_each_within(LIST_BYTES, input, take)?,
        _ => json::for_each_within(LIST_BYTES, input, take)?,
    }
    if others > 0 {
        workload
            .assume(format!("Items whose kind is not `Node` or `Pod` ({others}) are left out."));
    }
    let requests: BTreeSet<_> = pods.iter().flat_map(|pod| pod.requests().into_keys()).collect();
    let asked = requests
        .iter()
        .map(|name| loomyard_pods::resource_name(name))
        .filter(|name| !["cpu", "memory"].contains(name));
    for name in asked.chain(nodes.iter().flat_map(KubeNode::extra_resources)) {
        // Resources that pods ask for are declared first, so that only one that no pod asks for can
        // be left out.
        if workload.resources.width() < limits::RESOURCES || requests.contains(name) {
            workload.resources.declare(name, name == GPU).map_err(Invalid::from)?;
        }
    }
    for node in nodes {
        let spec = node.describe(&workload.resources);
        let described = Node::new(node.metadata.name, spec.rack, Some(capped(&spec.capacity)));
        workload.add_node(Node { labels: spec.labels, taints: spec.taints, ..described })?;
    }
    Ok(add_pods(pods, workload)?)
}

fn is_pinned(pod: &Pod) -> bool {
    pod.controller().is_some_and(|owner| ["DaemonSet", "Node"].contains(&&*owner.kind))
        && !pod.spec.node_name.is_empty()
}

fn add_pods(mut pods: Vec<Pod>, workload: &mut Workload) -> Result<(), Invalid> {
    pods.extract_if(.., |pod| pod.has_finished()).for_each(|_| workload.skip_task());
    pods.sort_by_cached_key(|pod| (!is_pinned(pod), pod.metadata.creation_timestamp.clone()));
    let (mut order, mut groups) = (BTreeMap::new(), Vec::<Vec<&Pod>>::new());
    for pod in &pods {
        // Pinned pods differ in what they need of a node, so each is an app.
        let key = (pod.workload(), is_pinned(pod).then_some(&pod.metadata.name));
        let index = *order.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[index].push(pod);
    }
    let end = groups.len() as Millis * GAP_MS + STAY_MS;
    for (group, submit_ms) in groups.into_iter().zip((0..).step_by(GAP_MS as usize)) {
        let mut stages = Vec::<Stage>::new();
        for pod in &group {
            let (size, class) = (capped(&pod.size(&workload.resources)), pod.class(is_pinned(pod)));
            let index = stages
                .iter()
                .position(|stage| (&stage.size, &stage.class) == (&size, &class))
                .unwrap_or_else(|| {
                    let tags = pod.metadata.labels.clone();
                    stages.push(Stage {
                        class,
                        tags,
                        ..Stage::new(format!("pods-{}", stages.len() + 1), size)
                    });
                    stages.len() - 1
                });
            stages[index].tasks.push(end - submit_ms, &[])?;
        }
        let namespace = &group[0].metadata.namespace;
        let queue = if namespace.is_empty() { DEFAULT_QUEUE } else { namespace };
        workload.add_app(App::new(group[0].workload(), queue, submit_ms, stages))?;
    }
    if !pods.is_empty() {
        workload.assume("A snapshot has no durations. Every pod is placed afresh, controller by controller in order of age, and runs for about an hour. Pods of DaemonSets and static pods go first, to the nodes that they have.");
    }
    let bound = pods
        .iter()
        .filter(|pod| !is_pinned(pod) && (pod.depends_on_others() || !pod.spec.volumes.is_empty()))
        .count();
    if bound > 0 {
        workload.assume(format!("Host ports, pod affinity, topology spread and volumes are not simulated. Pods that have any: {bound}."));
    }
    Ok(())
}
