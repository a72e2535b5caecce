//! Run a policy natively, in ordinary unit tests.
//!
//! Describe a [`Cluster`], then call [`Cluster::score`], or any hook inside [`Cluster::run`]. A
//! node's or an ask's id is its index. What the host would count as a fault is a panic here.

pub(crate) mod host;
mod questions;

use std::collections::BTreeMap;

pub use questions::{candidate, finished, offer, shape, successor};

use crate::bindings::imports::types::NodeTable;
use crate::{
    ClassId, ContainerId, DeviceChoice, Load, NodeId, Nodes, Placement, Policy, Resources, Shape,
};

/// Builds a policy from a JSON object of settings, as the host does.
pub fn configure<P: Policy>(settings: &str) -> Result<P, String> {
    crate::settings::configure(settings)
}

/// What [`cluster`](crate::cluster) and [`asks`](crate::asks) answer from.
///
/// Resources are `cpu`, `memory` and, if the nodes have a third, the device resource `gpu`.
/// Start from [`Cluster::of`], and then set any field.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Cluster {
    /// The nodes, all with the same number of resources.
    pub nodes: Vec<FakeNode>,
    /// The asks. Placement is asked about the first.
    pub asks: Vec<FakeAsk>,
    /// Recent shapes with their counts, commonest first.
    pub demand_mix: Vec<(Shape, u64)>,
    /// The containers that report their progress.
    pub progress: BTreeMap<ContainerId, f64>,
    /// The clock.
    pub now_ms: u64,
}

/// A node of a fake cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FakeNode {
    /// Its size.
    pub capacity: Resources,
    /// Its size less the guaranteed charge.
    pub free: Resources,
    /// The thousandths free on each GPU.
    pub gpus: Vec<u32>,
    /// Its labels, `rack` among them.
    pub labels: BTreeMap<String, String>,
    /// The work on it.
    pub load: Load,
    /// Its measured use.
    pub usage: Option<Resources>,
    /// The classes whose hard requirements it fails.
    pub refused_classes: Vec<ClassId>,
    /// How well it meets each class's soft preferences.
    pub preferences: BTreeMap<ClassId, u32>,
}

/// An ask of a fake cluster.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FakeAsk {
    /// The name of its app.
    pub app: String,
    /// The name of its app's queue.
    pub queue: String,
    /// That queue's share over its guarantee.
    pub queue_share: f64,
    /// Its tags.
    pub tags: BTreeMap<String, String>,
    /// The node of each of its live containers.
    pub containers: Vec<NodeId>,
    /// The seed for its next container.
    pub seed: u64,
}

impl Cluster {
    /// A cluster of these nodes, with one ask.
    pub fn of(nodes: impl IntoIterator<Item = FakeNode>) -> Self {
        Self { nodes: Vec::from_iter(nodes), asks: vec![FakeAsk::of("app")], ..Self::default() }
    }

    /// The policy's score for every node, whether or not the shape fits there.
    pub fn score<P: Placement>(&self, policy: &P, shape: &Shape) -> Vec<f64> {
        let table = NodeTable {
            ids: (0..).take(self.nodes.len()).collect(),
            capacity: self.nodes.iter().flat_map(|node| node.capacity.clone()).collect(),
            free: self.nodes.iter().flat_map(|node| node.free.clone()).collect(),
        };
        let amounts = self.nodes.len() * shape.resources.len();
        assert!(
            table.capacity.len() == amounts && table.free.len() == amounts,
            "give the shape and every node the same number of resources"
        );
        let scores =
            host::enter(self, Some(P::SCOPE), || policy.score(shape, Nodes::new(shape, &table)));
        assert_eq!(scores.len(), self.nodes.len(), "there must be one score for each node");
        assert!(!scores.iter().any(|score| score.is_nan()), "a score is NaN: {scores:?}");
        scores
    }

    /// The GPU that the policy picks on a node.
    pub fn choose_device<P: DeviceChoice>(&self, policy: &P, shape: &Shape, node: NodeId) -> u32 {
        host::enter(self, Some(P::SCOPE), || policy.choose_device(shape, node, host::GPU))
    }

    /// Runs a locality-delay, reuse or promotion hook against this cluster.
    pub fn run<R>(&self, hook: impl FnOnce() -> R) -> R {
        host::enter(self, None, hook)
    }
}

impl FakeNode {
    /// An empty node in the rack `rack-0`. A third resource is its GPUs, in thousandths.
    pub fn new(capacity: impl Into<Resources>) -> Self {
        let capacity = capacity.into();
        let gpus = capacity.get(host::GPU as usize).map_or(0, |total| total / crate::WHOLE_DEVICE);
        Self {
            free: capacity.clone(),
            gpus: vec![crate::WHOLE_DEVICE as u32; gpus as usize],
            labels: [("rack".into(), "rack-0".into())].into(),
            load: Load {
                containers: 0,
                opportunistic_running: 0,
                opportunistic_queued: 0,
                opportunistic: vec![0; capacity.len()],
            },
            usage: None,
            refused_classes: Vec::new(),
            preferences: BTreeMap::new(),
            capacity,
        }
    }

    /// Sets the free CPU and memory.
    pub fn with_free(mut self, cpu_and_memory: [u64; 2]) -> Self {
        self.free[..2].copy_from_slice(&cpu_and_memory);
        self
    }

    /// Sets what is free on each GPU, and so in total.
    pub fn with_gpus(mut self, free: impl Into<Vec<u32>>) -> Self {
        self.gpus = free.into();
        self.free[host::GPU as usize] = self.gpus.iter().copied().map(u64::from).sum();
        self
    }

    /// Sets a label, such as `rack`.
    pub fn with_label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }
}

impl FakeAsk {
    /// An ask of the named app, with no tags or containers.
    pub fn of(app: &str) -> Self {
        Self { app: app.into(), queue: "default".into(), ..Self::default() }
    }

    /// Sets a tag.
    pub fn with_tag(mut self, key: &str, value: &str) -> Self {
        self.tags.insert(key.into(), value.into());
        self
    }
}
