//! What a simulation needs beyond its trace: settings, and a cluster to run on.

use std::collections::BTreeSet;

use loomyard_core::policy::Policy;
use loomyard_core::{
    AskSpec, BadConfig, Config, Epoch, Ledger, Locality, Millis, Name, NodeSpec, Refusal,
    ResourceNames, Reuse, Scheduler, Size,
};
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::summary::{Summary, Trace};
use crate::workload::{DEFAULT_RACK, Node, Promotion, Stage, Workload};

/// How many nodes there are when nothing says.
const NODES: usize = 100;
const NODES_IN_RACK: usize = 20;

/// How a node's heartbeats are spaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Heartbeats {
    /// Evenly, each node at a phase of its own.
    #[default]
    Periodic,
    /// At random, so that every offer is from a node drawn afresh.
    Random,
}

/// The `[simulator]` table of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SimConfig {
    /// How many nodes there are, if no file lists them.
    pub nodes: Option<usize>,
    /// The capacity of a node that has none of its own.
    pub node_size: Size,
    /// How many opportunistic containers may wait on a node.
    pub queue_limit: u32,
    /// How many times as long a task takes when its data is elsewhere in its rack.
    pub rack_slowdown: f64,
    /// The same, when its data is in another rack.
    pub remote_slowdown: f64,
    /// From a grant until its app hears of it, unless the trace says.
    pub allocation_latency_ms: Millis,
    /// From the start of a container until its task works, unless the trace says.
    pub launch_latency_ms: Millis,
    /// The mean time between a node's heartbeats.
    pub heartbeat_ms: Millis,
    /// How they are spaced.
    pub heartbeats: Heartbeats,
}

impl Default for SimConfig {
    fn default() -> Self {
        let size = [("cpu", serde_json::Value::from(8)), ("memory", "32GiB".into())];
        Self {
            nodes: None,
            node_size: size.into_iter().map(|(name, amount)| (name.into(), amount)).collect(),
            queue_limit: NodeSpec::QUEUE_LIMIT,
            rack_slowdown: 1.2,
            remote_slowdown: 1.5,
            allocation_latency_ms: 0,
            launch_latency_ms: 0,
            heartbeat_ms: 1000,
            heartbeats: Heartbeats::Periodic,
        }
    }
}

/// Why a simulation cannot start.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// A `[scheduler]` setting.
    #[error(transparent)]
    Scheduler(#[from] BadConfig),
    /// A `[simulator]` setting, and what to do.
    #[error("simulator setting `{0}`: {1}")]
    Simulator(&'static str, String),
    /// The scheduler does not take a node.
    #[error("node `{0}`: {1}")]
    Node(Name, Refusal),
    /// The trace cannot be replayed.
    #[error("the trace has no times, so it cannot be replayed. Use it with --fill 1.3")]
    Untimed,
    /// The cluster cannot be filled so.
    #[error("cannot fill the cluster: {0}")]
    Fill(String),
}

/// A workload on a cluster, ready to be run any number of times.
pub struct Setup<'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) settings: SimConfig,
    pub(crate) scheduler: Config,
    pub(crate) names: ResourceNames,
    pub(crate) nodes: Vec<(Node, NodeSpec)>,
    assumptions: Vec<String>,
}

impl<'a> Setup<'a> {
    /// Checks the settings, and works out the nodes.
    pub fn new(
        workload: &'a Workload,
        scheduler: Config,
        settings: SimConfig,
    ) -> Result<Self, SetupError> {
        settings.check()?;
        let mut names = workload.resources.clone();
        let size = (names.capacity(&settings.node_size))
            .map_err(|cause| SetupError::Simulator("node_size", cause.0))?;
        let mut assumptions = workload.assumptions.clone();
        let nodes = cluster(workload, settings.nodes, &mut assumptions);
        if nodes.iter().any(|node| node.capacity.is_none()) {
            assumptions.push(format!("Each node has {}.", names.describe(&size)));
        }
        let describe = |node: Node| {
            let spec = NodeSpec {
                rack: node.rack.clone(),
                capacity: node.capacity.clone().unwrap_or_else(|| size.clone()),
                labels: node.labels.clone(),
                taints: node.taints.clone(),
                queue_limit: settings.queue_limit,
            };
            (node, spec)
        };
        let nodes = nodes.into_iter().map(describe).collect();
        Ok(Self { workload, settings, scheduler, names, nodes, assumptions })
    }

    pub(crate) fn start(
        &self,
        config: Config,
        policies: Vec<Box<dyn Policy>>,
    ) -> Result<(Scheduler, Summary), SetupError> {
        let seed = config.seed;
        let mut scheduler = Scheduler::new(Ledger::new(config, self.names.clone(), Epoch(0))?);
        scheduler.install(policies);
        let totals = self.workload.totals();
        let racks: BTreeSet<_> = self.nodes.iter().map(|(_, spec)| &spec.rack).collect();
        let trace = Trace {
            totals,
            nodes: self.nodes.len(),
            racks: racks.len(),
            synthetic: self.workload.synthetic,
        };
        let summary = Summary::new(trace, seed, scheduler.policies(), self.assumptions.clone());
        Ok((scheduler, summary))
    }
}

impl SimConfig {
    fn check(&self) -> Result<(), SetupError> {
        let most_ms = limits::TIME_MS as f64;
        for (setting, value, least, most) in [
            ("nodes", self.nodes.unwrap_or(1) as f64, 1.0, limits::NODES as f64),
            ("rack_slowdown", self.rack_slowdown, 1.0, 100.0),
            ("remote_slowdown", self.remote_slowdown, 1.0, 100.0),
            ("allocation_latency_ms", self.allocation_latency_ms as f64, 0.0, most_ms),
            ("launch_latency_ms", self.launch_latency_ms as f64, 0.0, most_ms),
            ("heartbeat_ms", self.heartbeat_ms as f64, 1.0, 3_600_000.0),
        ] {
            if !(least..=most).contains(&value) {
                let cause = format!("it is {value}. Give {least} to {most}");
                return Err(SetupError::Simulator(setting, cause));
            }
        }
        Ok(())
    }
}

/// The listed nodes or, failing that, the hosts that the trace names, cut or padded to `count`.
fn cluster(workload: &Workload, count: Option<usize>, assumptions: &mut Vec<String>) -> Vec<Node> {
    if !workload.nodes.is_empty() {
        return workload.nodes.clone();
    }
    let hosts = workload.hosts.all();
    let count = count.unwrap_or(if hosts.is_empty() { NODES } else { hosts.len() });
    let named = hosts.iter().map(|host| {
        Node::new(host.name.clone(), host.rack.clone().unwrap_or_else(|| DEFAULT_RACK.into()), None)
    });
    let made = (0..).map(|index| {
        Node::new(format!("node-{index}"), format!("rack-{}", index / NODES_IN_RACK), None)
    });
    let made = made.filter(|node| workload.hosts.find(&node.name).is_none());
    assumptions.push(format!(
        "No file lists the nodes, so there are {count}, of which the trace names {}.",
        hosts.len().min(count)
    ));
    named.chain(made).take(count).collect()
}

impl Stage {
    pub(crate) fn ask_spec(&self) -> AskSpec {
        AskSpec {
            size: self.size.clone(),
            priority: self.priority,
            execution: self.execution,
            class: self.class.clone(),
            tags: self.tags.clone(),
            widest: if self.relax_locality { Locality::Any } else { Locality::Node },
            reuse: if self.reuse { Reuse::Allowed } else { Reuse::Named },
            promotable: self.promotion == Promotion::Allowed,
        }
    }
}
