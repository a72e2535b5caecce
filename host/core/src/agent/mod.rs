//! The node's half of the lifecycle, as a state machine with no I/O or clock.
//!
//! A driver passes in what apps and the host say, carries out each [`Action`], and tells the agent
//! when a process has ended or taken a new size.

mod admission;
mod reporting;
mod revoked;
mod room;

use std::collections::{BTreeMap, VecDeque};

pub use admission::NodeRefusal;
use revoked::Revoked;

use crate::{
    ContainerId, Epoch, Execution, Exit, Millis, Name, NodeKey, NodeSpec, Origin, Resources,
    Sighting, Status, Version,
};

/// What the node has to do to a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start it. Call [`NodeAgent::exited`] when it ends.
    Start(ContainerId),
    /// Stop it, then call [`NodeAgent::exited`].
    Stop(ContainerId),
    /// Give it this size, then call [`NodeAgent::resized`]. An app's call blocks until then.
    Resize(ContainerId, Resources),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Queued,
    Running,
    Stopping(Exit),
}

/// The one change that a container is going through.
#[derive(Clone, Debug)]
struct Resizing {
    version: Version,
    size: Resources,
    /// False while it waits for opportunistic containers to make way.
    started: bool,
}

#[derive(Clone, Debug)]
struct Tenant {
    origin: Origin,
    status: Status,
    phase: Phase,
    /// Orders containers by when they were queued or, once they run, started.
    turn: u64,
    resizing: Option<Resizing>,
    /// When its launch token expires.
    launch_by: Millis,
}

impl Tenant {
    /// The largest that it is or is about to be.
    fn ceiling(&self) -> Resources {
        let size = &self.status.size;
        self.resizing.as_ref().map_or_else(|| size.clone(), |change| change.size.max(size))
    }

    fn is_guaranteed(&self) -> bool {
        self.status.execution == Execution::Guaranteed
    }

    fn is_settled(&self) -> bool {
        self.is_guaranteed() && self.phase == Phase::Running && self.resizing.is_none()
    }

    fn sighting(&self) -> Sighting {
        match self.phase {
            Phase::Queued => Sighting::Queued(self.status.clone()),
            Phase::Running | Phase::Stopping(_) => Sighting::Running(self.status.clone()),
        }
    }
}

/// How a node stands with the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Membership {
    /// Its next report is complete.
    Joining,
    Registered,
    /// It waits for changes in progress to end, so as to list its containers as they will stay.
    Adopting(Epoch),
    /// It ends its containers, and then rejoins as a new incarnation.
    Expired,
}

/// One node.
#[derive(Clone, Debug)]
pub struct NodeAgent {
    name: Name,
    spec: NodeSpec,
    key: NodeKey,
    incarnation: u64,
    epoch: Epoch,
    membership: Membership,
    /// The node's clock. It never goes back, since a token would then be valid again after the node
    /// had forgotten that it was revoked.
    now: Millis,
    tenants: BTreeMap<ContainerId, Box<Tenant>>,
    /// Every tenant that is not simply running as guaranteed, and perhaps some that are. Only these
    /// can wait, resize or be evicted, so a change need not look at the others.
    unsettled: Vec<ContainerId>,
    turns: u64,
    revoked: Revoked,
    /// The number of the last report.
    sequence: u64,
    /// The changes that the host has not acknowledged. Each has the number of the first report that
    /// carries it and, if the container has ended, how.
    news: BTreeMap<ContainerId, (u64, Option<Exit>)>,
    spec_news: Option<u64>,
    actions: VecDeque<Action>,
}

impl NodeAgent {
    /// A node that has just started. `incarnation` must exceed any that it had before.
    pub fn new(name: Name, spec: NodeSpec, key: NodeKey, incarnation: u64) -> Self {
        Self {
            name,
            spec,
            key,
            incarnation,
            epoch: Epoch::default(),
            membership: Membership::Joining,
            now: 0,
            tenants: BTreeMap::new(),
            unsettled: Vec::new(),
            turns: 0,
            revoked: Revoked::default(),
            sequence: 0,
            news: BTreeMap::new(),
            spec_news: None,
            actions: VecDeque::new(),
        }
    }

    /// Its name.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// What it is.
    pub fn spec(&self) -> &NodeSpec {
        &self.spec
    }

    /// Its incarnation.
    pub fn incarnation(&self) -> u64 {
        self.incarnation
    }

    /// The host's epoch, as it knows it.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Every container that it has, queued or running.
    pub fn containers(&self) -> impl Iterator<Item = (ContainerId, Sighting)> {
        self.tenants.iter().map(|(id, tenant)| (*id, tenant.sighting()))
    }

    /// One of those.
    pub fn status(&self, id: ContainerId) -> Option<&Status> {
        self.tenants.get(&id).map(|tenant| &tenant.status)
    }

    /// What it enforces as guaranteed, or is about to.
    pub fn guarantees(&self) -> impl Iterator<Item = (ContainerId, Resources)> {
        let guaranteed = self.tenants.iter().filter(|(_, tenant)| tenant.is_guaranteed());
        guaranteed.map(|(id, tenant)| (*id, tenant.ceiling()))
    }

    /// The next thing to do.
    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Tells it the time by its own clock, which may be skewed.
    pub fn advance(&mut self, now: Millis) {
        self.now = self.now.max(now);
        self.revoked.forget_expired(self.now);
    }

    /// Changes its capacity, labels or queue limit.
    pub fn set_spec(&mut self, spec: NodeSpec) {
        (self.spec, self.spec_news) = (spec, Some(self.sequence + 1));
        self.balance();
    }

    /// A process has ended. If it had been told to stop, the reason for that stands.
    pub fn exited(&mut self, id: ContainerId, exit: Exit) {
        match self.tenants.get(&id).map(|tenant| tenant.phase) {
            Some(Phase::Running) => self.bury(id, exit),
            Some(Phase::Stopping(reason)) => self.bury(id, reason),
            Some(Phase::Queued) | None => return,
        }
        self.balance();
    }

    /// A process has taken the size that [`Action::Resize`] gave.
    pub fn resized(&mut self, id: ContainerId) {
        let Some(tenant) = self.tenants.get_mut(&id) else { return };
        if let Some(change) = tenant.resizing.take_if(|change| change.started) {
            (tenant.status.version, tenant.status.size) = (change.version, change.size);
            self.note(id);
            self.balance();
        }
    }

    fn stop(&mut self, id: ContainerId, reason: Exit) {
        let Some(tenant) = self.tenants.get_mut(&id) else { return };
        match tenant.phase {
            Phase::Queued => self.bury(id, reason),
            Phase::Running => {
                tenant.phase = Phase::Stopping(reason);
                tenant.resizing.take_if(|change| !change.started);
                self.actions.push_back(Action::Stop(id));
                self.unsettle(id);
            }
            Phase::Stopping(_) => {}
        }
    }

    fn bury(&mut self, id: ContainerId, exit: Exit) {
        if let Some(tenant) = self.tenants.remove(&id) {
            self.revoke(id, tenant.launch_by);
        }
        self.news.insert(id, (self.sequence + 1, Some(exit)));
    }

    fn revoke(&mut self, id: ContainerId, until: Millis) {
        if until > self.now {
            self.revoked.insert(id, until);
        }
    }

    fn unsettle(&mut self, id: ContainerId) {
        if !self.unsettled.contains(&id) {
            self.unsettled.push(id);
        }
    }

    fn note(&mut self, id: ContainerId) {
        self.news.insert(id, (self.sequence + 1, None));
    }
}
