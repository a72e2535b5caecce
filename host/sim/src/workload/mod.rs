//! What is simulated: nodes, and apps made of stages of identical tasks.

mod app;
mod gangs;
mod hosts;
mod series;
mod tasks;
mod timing;

use std::collections::BTreeSet;

use loomyard_core::{BadSize, Millis, Name, ResourceNames, Resources, Tags};
use serde::{Deserialize, Serialize};

pub(crate) use app::MAP_PRIORITY;
pub use app::{App, Promotion, Resize, ResizeKind, Stage};
pub use hosts::{Host, HostId, Hosts};
pub use series::Series;
pub use tasks::{Task, Tasks};
pub use timing::{Recorded, link_by_times};

use crate::limits;

pub(crate) const NODES_IN_RACK: usize = 20;
const ASSUMPTIONS: usize = 100;

/// A cluster and the work that arrives at it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// What the indexes of every size here mean.
    pub resources: ResourceNames,
    /// The hosts that the trace names, whether or not they are nodes.
    pub hosts: Hosts,
    /// Empty if the trace lists none.
    pub nodes: Vec<Node>,
    /// In the order of the trace, which need not be that of their submit times.
    apps: Vec<App>,
    series: Vec<Series>,
    signal_names: BTreeSet<Name>,
    totals: Totals,
    /// Whether it was generated and not recorded.
    pub synthetic: bool,
    /// The trace has no times, so it can fill a cluster but not be replayed.
    pub untimed: bool,
    /// Nodes report their endings together, in rounds this far apart. 0 if each reports by itself.
    pub report_round_ms: Millis,
    /// What the reader supplied where the trace was silent, a sentence each.
    pub assumptions: Vec<String>,
}

/// How much a workload holds, and how much of its trace was left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// Apps with at least one task.
    pub apps: u64,
    /// Apps with none.
    pub skipped_apps: u64,
    /// Tasks to run.
    pub tasks: u64,
    /// Tasks of the trace that never succeeded there.
    pub skipped_tasks: u64,
    /// Tasks that prefer some hosts.
    pub tasks_with_replicas: u64,
    #[serde(skip)]
    replicas: u64,
    #[serde(skip)]
    points: u64,
}

impl Totals {
    /// With each app copied, unless that is past a limit.
    pub(crate) fn times(self, copies: u32) -> Option<Self> {
        let [apps, tasks, tasks_with_replicas] = [self.apps, self.tasks, self.tasks_with_replicas]
            .map(|count| count * u64::from(copies));
        (tasks <= limits::TASKS && apps <= limits::APPS as u64).then_some(Self {
            apps,
            tasks,
            tasks_with_replicas,
            ..self
        })
    }
}

/// A machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// What tasks call it.
    pub name: Name,
    /// Its rack.
    pub rack: Name,
    /// `None` leaves it to the settings.
    pub capacity: Option<Resources>,
    /// Its labels.
    pub labels: Tags,
    /// Its taints.
    pub taints: BTreeSet<String>,
    /// In order, and not overlapping.
    pub outages: Vec<Outage>,
}

/// A span in which a node is down. Whatever ran on it is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    /// When it fails.
    pub at_ms: Millis,
    /// When it returns, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub back_ms: Option<Millis>,
}

/// Why a workload, or part of one, is not valid. The text names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl From<BadSize> for Invalid {
    fn from(cause: BadSize) -> Self {
        Self(cause.0)
    }
}

/// Returns [`Invalid`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::workload::Invalid(format!($($message)+)).into());
        }
    };
}
pub(crate) use require;

impl Workload {
    /// The apps, in the order in which they were added.
    pub fn apps(&self) -> &[App] {
        &self.apps
    }

    /// For changes that keep each app's tasks, and so the totals.
    pub(crate) fn apps_mut(&mut self) -> &mut [App] {
        &mut self.apps
    }

    /// The same cluster with no work.
    pub(crate) fn without_apps(&self) -> Self {
        Self { apps: Vec::new(), totals: Totals::default(), ..self.clone() }
    }

    /// The counts of apps and tasks.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Adds an app after checking it. One with no task is only counted, as skipped.
    pub fn add_app(&mut self, mut app: App) -> Result<(), Invalid> {
        app.check()?;
        let tasks = app.stages.iter().map(|stage| stage.tasks.len() as u64).sum();
        let replicas = app.stages.iter().map(|stage| stage.tasks.replica_count() as u64).sum();
        if tasks == 0 {
            self.totals.skipped_apps += 1;
            return Ok(());
        }
        self.check_room(tasks, replicas)?;
        require!(self.apps.len() < limits::APPS, "{}", too_many("apps", limits::APPS as u64));
        self.totals.apps += 1;
        self.totals.tasks += tasks;
        self.totals.replicas += replicas;
        app.stages.shrink_to_fit();
        for stage in &mut app.stages {
            stage.tasks.shrink_to_fit();
            let placed = stage.tasks.iter().filter(|task| !task.replicas.is_empty());
            self.totals.tasks_with_replicas += placed.count() as u64;
        }
        self.apps.push(app);
        Ok(())
    }

    /// Whether this many more tasks and replicas stay within the limits.
    pub(crate) fn check_room(&self, tasks: u64, replicas: u64) -> Result<(), Invalid> {
        let tasks = self.totals.tasks.saturating_add(tasks);
        require!(tasks <= limits::TASKS, "{}", too_many("tasks", limits::TASKS));
        let replicas = self.totals.replicas.saturating_add(replicas);
        require!(replicas <= limits::REPLICAS, "{}", too_many("replicas", limits::REPLICAS));
        Ok(())
    }

    /// Notes what was supplied where the trace was silent, once.
    pub fn assume(&mut self, sentence: impl Into<String>) {
        let sentence = sentence.into();
        if self.assumptions.len() < ASSUMPTIONS && !self.assumptions.contains(&sentence) {
            self.assumptions.push(sentence);
        }
    }

    /// Counts a task of the trace that is not simulated.
    pub(crate) fn skip_task(&mut self) {
        self.totals.skipped_tasks += 1;
    }

    /// Counts an app of one task that is not simulated.
    pub(crate) fn skip_job(&mut self) {
        self.skip_task();
        self.totals.skipped_apps += 1;
    }

    /// Moves the clock so that the first app arrives at 0.
    pub fn start_at_zero(&mut self) {
        let first = self.apps.iter().map(|app| app.submit_ms).min().unwrap_or(0);
        self.apps.iter_mut().for_each(|app| app.submit_ms -= first);
    }

    /// Adds a node after checking it.
    pub fn add_node(&mut self, node: Node) -> Result<(), Invalid> {
        check_name("a node", &node.name)?;
        check_name("a rack", &node.rack)?;
        let mut amounts = node.capacity.iter().flat_map(Resources::amounts);
        require!(
            amounts.all(|amount| *amount <= limits::AMOUNT),
            "the capacity of node `{}` is past the limit. Check its units",
            node.name
        );
        let mut up_since = Some(0);
        for outage in &node.outages {
            check_time("at_ms", outage.at_ms)?;
            check_time("back_ms", outage.back_ms.unwrap_or(0))?;
            require!(
                up_since.is_some_and(|since| since <= outage.at_ms)
                    && outage.back_ms.is_none_or(|back| outage.at_ms < back),
                "the outages of node `{}` overlap or run backwards. List them in order, each \
                 with `back_ms` after `at_ms`",
                node.name
            );
            up_since = outage.back_ms;
        }
        self.hosts.declare_node(&node.name, &node.rack)?;
        self.nodes.push(node);
        Ok(())
    }

    /// Drops the nodes, so that others can be added. Tasks keep the hosts that they name.
    pub fn clear_nodes(&mut self) {
        self.nodes.clear();
        self.hosts.forget_nodes();
    }
}

impl Node {
    /// One of a cluster that is made up.
    pub(crate) fn numbered(index: usize) -> Self {
        Self::new(format!("node-{index}"), format!("rack-{}", index / NODES_IN_RACK), None)
    }

    /// A node with no labels, taints or outages.
    pub fn new(name: impl Into<Name>, rack: impl Into<Name>, capacity: Option<Resources>) -> Self {
        Self {
            name: name.into(),
            rack: rack.into(),
            capacity,
            labels: Tags::new(),
            taints: BTreeSet::new(),
            outages: Vec::new(),
        }
    }
}

/// Cuts a live cluster's size to what a trace may have. A node may have more of a resource such as storage.
pub fn capped(size: &Resources) -> Resources {
    size.amounts().iter().map(|amount| limits::AMOUNT.min(*amount)).collect()
}

fn too_many(what: &str, limit: u64) -> String {
    format!("there are more than {limit} {what}, which is the limit. Use a part of the trace")
}

fn check_name(of: &str, name: &str) -> Result<(), Invalid> {
    loomyard_core::limits::check_name(of, name)
        .map_err(|cause| Invalid(format!("{cause}. Correct it")))
}

pub(crate) fn check_time(what: &str, time: Millis) -> Result<(), Invalid> {
    require!(
        time <= limits::TIME_MS,
        "{what} comes to {time} ms, and the limit is {} ms. Check its unit",
        limits::TIME_MS
    );
    Ok(())
}
