//! The books: nodes, queues, apps, asks and containers.
//!
//! Each record has a durable part and a `books` part that is derived from the containers. Only
//! `posting` writes the derived parts, and [`Ledger::audit`] recomputes them. The commands are in
//! `lifecycle`.

mod app;
mod ask;
mod audit;
mod backlog;
mod capture;
mod container;
mod facts;
mod journal;
mod node;
mod packing;
mod posting;
mod queue;
mod records;
mod reservation;
mod room;
mod shapes;

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

pub use app::{App, AppBooks};
pub use ask::{Ask, AskBooks, Wait};
pub use audit::Violation;
pub use backlog::Claim;
pub(crate) use backlog::{Backlog, Lane, Turn};
pub use container::{Container, ContainerState, Hold, Update, Wish};
pub use journal::Delta;
pub(crate) use journal::Journal;
pub(crate) use node::Nodes;
pub use node::{Node, NodeBooks};
pub use packing::Packing;
pub use queue::Queue;
pub(crate) use queue::Queues;
pub use records::{Head, Key, Record, RestoreError, Restorer};
pub(crate) use reservation::Patience;
pub use reservation::Reservation;
pub(crate) use room::Limit;
pub use room::PlacementFilter;
pub(crate) use shapes::{InternedShape, ShapeId, Shapes};

use crate::config::Sizing;
use crate::{
    AppId, Arm, AskId, AskKey, BadConfig, Config, ContainerId, Epoch, Event, Millis, Mode, Name,
    NodeId, Observation, QueueId, ResourceNames, Resources,
};

/// Ids count up from the epoch in their high bits, so that no epoch repeats another's. A daemon's
/// epoch is a time in seconds, so its ids can run over into epochs that have passed unused.
const EPOCH_SHIFT: u32 = 32;

/// The host's truth. Policies read it and never write it.
#[derive(Clone, Debug)]
pub struct Ledger {
    pub(crate) config: Config,
    pub(crate) names: ResourceNames,
    pub(crate) sizing: Sizing,
    pub(crate) now: Millis,
    /// What to add to `now` for the time of day, which unlike `now` can be set back.
    pub(crate) clock_offset: i64,
    /// For how long, in all, the driver has been unable to take messages.
    pub(crate) deaf_ms: Millis,
    pub(crate) epoch: Epoch,
    pub(crate) counters: Counters,

    pub(crate) nodes: Nodes,
    pub(crate) queues: Queues,
    pub(crate) apps: FxHashMap<AppId, App>,
    // Boxed, since a table is up to half empty, and twice its size while it grows.
    pub(crate) asks: FxHashMap<AskId, Box<Ask>>,
    pub(crate) containers: FxHashMap<ContainerId, Box<Container>>,

    /// Running apps only.
    pub(crate) app_ids: FxHashMap<Name, AppId>,
    /// By the name that the cluster knows them by.
    pub(crate) adopted: FxHashMap<Name, ContainerId>,
    pub(crate) shapes: Shapes,
    pub(crate) backlog: Backlog,
    /// Only for claims that have been overtaken or withheld.
    pub(crate) patience: FxHashMap<Claim, Patience>,
    pub(crate) reserved: BTreeSet<NodeId>,
    pub(crate) timers: BTreeSet<(Millis, Timer)>,
    pub(crate) agenda: Agenda,
    pub(crate) events: Vec<Event>,
    /// The records that have changed, if a driver stores them.
    pub(crate) journal: Option<Journal>,
    pub(crate) observations: Option<Vec<(Millis, Observation)>>,
    /// The arm that the whole cluster is in.
    pub(crate) arm: Arm,
    pub(crate) revision: u64,
    pub(crate) rebuilding_until: Millis,
    /// How long a lost node is remembered. Without one, for ever.
    pub(crate) lost_node_ms: Option<Millis>,
    pub(crate) filter: Option<std::sync::Arc<dyn PlacementFilter>>,
}

/// What only counts up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Counters {
    /// The last id of an app.
    pub apps: u64,
    /// The last id of an ask.
    pub asks: u64,
    /// The last id of a container.
    pub containers: u64,
    /// How many containers have been granted.
    pub grants: u64,
    /// The digest of decisions.
    pub digest: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Container(ContainerId),
    Node(NodeId),
    Forget(NodeId),
    App(AppId),
    Pass,
}

/// What the next call to `schedule` has to look at.
#[derive(Clone, Debug, Default)]
pub(crate) struct Agenda {
    /// Room or demand changed, so a pass makes new offers.
    pub changed: bool,
    /// A wait ran out, so a pass repeats the old offers.
    pub woken: bool,
    /// A policy skipped an offer, so the next report is a new one.
    pub skipped: bool,
    /// The cluster's size changed, and with it every app's share.
    pub reranked: bool,
    /// A new node has the id of a forgotten one, of which a policy may have kept something.
    pub node_id_reused: bool,
    /// The queues have new ids, so a paused pass cannot go on.
    pub queues_replaced: bool,
    /// Nodes where a reservation, an increase or a promotion may be able to go ahead.
    pub woken_nodes: BTreeSet<NodeId>,
    /// Nodes where a policy put off a promotion until their next report.
    pub put_off: BTreeSet<NodeId>,
    /// Nodes that reported, in heartbeat mode.
    pub reported: VecDeque<NodeId>,
    /// Finished containers whose room the reuse hook has to decide on.
    pub finished: BTreeSet<ContainerId>,
}

impl Ledger {
    /// Empty books. After losing the old ones, pass a higher epoch than they had.
    pub fn new(config: Config, mut names: ResourceNames, epoch: Epoch) -> Result<Self, BadConfig> {
        config.check()?;
        let first = u64::from(epoch.0) << EPOCH_SHIFT;
        Ok(Self {
            sizing: Sizing::new(&config, &mut names)?,
            queues: Queues::new(&config)?,
            config,
            names,
            now: 0,
            clock_offset: 0,
            deaf_ms: 0,
            epoch,
            counters: Counters { apps: first, containers: first, ..Counters::default() },
            nodes: Nodes::default(),
            apps: FxHashMap::default(),
            asks: FxHashMap::default(),
            containers: FxHashMap::default(),
            app_ids: FxHashMap::default(),
            adopted: FxHashMap::default(),
            shapes: Shapes::default(),
            backlog: Backlog::default(),
            patience: FxHashMap::default(),
            reserved: BTreeSet::new(),
            timers: BTreeSet::new(),
            agenda: Agenda::default(),
            events: Vec::new(),
            journal: None,
            observations: None,
            arm: Arm::Control,
            revision: 0,
            rebuilding_until: Millis::MAX,
            lost_node_ms: None,
            filter: None,
        })
    }

    /// The settings in force.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What the indexes of every size mean.
    pub fn names(&self) -> &ResourceNames {
        &self.names
    }

    /// The time of the last [`advance`](Self::advance).
    pub fn now(&self) -> Millis {
        self.now
    }

    /// The epoch.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// A hash of every grant so far, in order. Equal digests mean equal decisions.
    pub fn decision_digest(&self) -> u64 {
        self.counters.digest
    }

    /// How many containers have been granted.
    pub fn granted_total(&self) -> u64 {
        self.counters.grants
    }

    /// The capacity of all live nodes.
    pub fn capacity(&self) -> &Resources {
        &self.nodes.total
    }

    /// The charge of all guaranteed containers and holds.
    pub fn charge(&self) -> &Resources {
        &self.queues[Queues::ROOT].charge
    }

    /// Every node, by id. The id of a forgotten node has a blank one until it is given out again.
    pub fn nodes(&self) -> &[Node] {
        self.nodes.all()
    }

    /// Those that are live, or lost and not yet forgotten.
    pub fn known_nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes().iter().filter(|node| !node.is_blank())
    }

    /// Those that are registered now.
    pub fn live_nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes().iter().filter(|node| node.live)
    }

    /// The node of an id that these books gave out.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }

    /// The node of this name.
    pub fn find_node(&self, name: &str) -> Option<&Node> {
        self.nodes.find(name)
    }

    /// Every queue, by id. The first is the root.
    pub fn queues(&self) -> &[Queue] {
        self.queues.all()
    }

    /// The queues below the root.
    pub fn named_queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues().iter().filter(|queue| !queue.name.is_empty())
    }

    /// An app that runs, or whose containers are still ending.
    pub fn app(&self, id: AppId) -> Option<&App> {
        self.apps.get(&id)
    }

    /// The running app of this name.
    pub fn find_app(&self, name: &str) -> Option<&App> {
        self.apps.get(self.app_ids.get(name)?)
    }

    /// Every app, in no particular order.
    pub fn apps(&self) -> impl ExactSizeIterator<Item = &App> {
        self.apps.values()
    }

    /// An ask that wants or has a container.
    pub fn ask(&self, app: AppId, key: AskKey) -> Option<&Ask> {
        self.asks.get(self.apps.get(&app)?.books.asks.get(&key)?).map(Box::as_ref)
    }

    /// Every such ask, in no particular order.
    pub fn asks(&self) -> impl ExactSizeIterator<Item = &Ask> {
        self.asks.values().map(Box::as_ref)
    }

    /// How many containers are asked for and not yet granted. It reads every ask.
    pub fn pending(&self) -> u64 {
        self.asks().map(|ask| u64::from(ask.pending)).sum()
    }

    /// A container that is live, or whose room is held for reuse.
    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.containers.get(&id).map(Box::as_ref)
    }

    /// Every such container, in no particular order.
    pub fn containers(&self) -> impl ExactSizeIterator<Item = &Container> {
        self.containers.values().map(Box::as_ref)
    }

    /// Whether a report with no news could still lead to a grant.
    pub fn awaits_heartbeats(&self) -> bool {
        let by_heartbeat = self.config.mode == Mode::Heartbeat;
        (by_heartbeat && (!self.backlog.is_empty() || !self.agenda.woken_nodes.is_empty()))
            || self.agenda.skipped
            || !self.agenda.put_off.is_empty()
    }

    /// Whether any claim of the app's waits for a pass.
    pub fn has_claims(&self, app: AppId) -> bool {
        self.backlog.has_claims(app)
    }

    /// Moves what has happened since the last call to the end of `events`.
    pub fn take_events(&mut self, events: &mut Vec<Event>) {
        events.append(&mut self.events);
    }

    pub(crate) fn is_of_earlier_epoch(&self, id: ContainerId) -> bool {
        id.0 >> EPOCH_SHIFT < u64::from(self.epoch.0)
    }

    pub(crate) fn queue_of(&self, app: AppId) -> QueueId {
        self.apps[&app].books.queue
    }

    /// An app's containers, idle ones included, in no particular order.
    pub fn containers_of(&self, app: &App) -> impl Iterator<Item = &Container> {
        let on_nodes = app.books.nodes.keys().flat_map(|node| &self.nodes[*node].books.containers);
        let live = on_nodes
            .map(|id| &*self.containers[id])
            .filter(|own| own.app == app.id && !own.is_idle());
        live.chain(app.books.idle.iter().map(|id| &*self.containers[id]))
    }

    /// Marks the containers granted from now on with this revision of the policies.
    pub fn set_revision(&mut self, revision: u64) {
        self.revision = revision;
    }

    /// After this time, a node that registers with containers has expired, as it would have done
    /// had the books not been lost.
    pub fn rebuild_until(&mut self, time: Millis) {
        self.rebuilding_until = time;
    }

    /// For the derived part of an app, which is not stored.
    pub(crate) fn app_books(&mut self, id: AppId) -> &mut AppBooks {
        &mut self.apps.get_mut(&id).expect("an app outlives its asks and containers").books
    }

    pub(crate) fn app_mut(&mut self, id: AppId) -> &mut App {
        self.mark(Key::App(id));
        self.apps.get_mut(&id).expect("an app outlives its asks and containers")
    }
}
