//! From stored records to the books.

use loomyard_core as books;
use loomyard_core::{
    AppId, AskId, AskKey, ContainerId, Epoch, GangId, Millis, Name, NodeId, UserId, Version,
    ledger, policy,
};

use super::*;
use crate::same_variants;

same_variants!(Execution => books::Execution: Guaranteed, Opportunistic);
same_variants!(Locality => books::Locality: Node, Rack, Any);
same_variants!(Reuse => books::Reuse: Named, Allowed, Only);
same_variants!(PreemptionRule => books::PreemptionRule: Importance, Guarantee, Order);
same_variants!(ExitReason => books::ExitReason: Preempted);
same_variants!(Exit => books::Exit: Succeeded, Failed, Released, Declined, Expired, Killed, Evicted, Shed, Lost);

/// The books raise their counters unchecked, so a stored one must have room to grow.
const LAST_COUNT: u64 = u64::MAX - (1 << 31);

fn devices(devices: Vec<Device>) -> books::Devices {
    devices.into_iter().map(|(resource, index)| books::Device { resource, index }).collect()
}

fn counts<T: FromIterator<(Name, u32)>>(counts: Vec<(String, u32)>) -> T {
    counts.into_iter().map(|(place, count)| (place.into(), count)).collect()
}

impl Head {
    /// Returns `None` if the stored resources or counters are not ones that the books could have had.
    pub fn into_books(self) -> Option<ledger::Head> {
        let mut names = books::ResourceNames::default();
        for Resource { name, is_device } in &self.resources {
            names.declare(name, *is_device).ok()?;
        }
        let Self {
            last_app: apps, last_ask: asks, last_container: containers, grants, digest, ..
        } = self;
        [apps, asks, containers, grants].iter().all(|count| *count <= LAST_COUNT).then_some(())?;
        Some(ledger::Head {
            names,
            now: self.now,
            clock_offset: self.clock_offset,
            epoch: Epoch(self.epoch),
            counters: ledger::Counters { apps, asks, containers, grants, digest },
            census: self.census.iter().map(|count| *count as usize).collect(),
        })
    }
}

impl Node {
    pub fn into_books(self, id: u64) -> ledger::Node {
        let Self { name, rack, capacity, labels, taints, queue_limit, .. } = self;
        let (rack, capacity) = (rack.into(), capacity.into());
        ledger::Node {
            id: NodeId(id as u32),
            name: name.into(),
            spec: books::NodeSpec { rack, capacity, labels, taints, queue_limit },
            spec_sequence: self.spec_sequence,
            incarnation: self.incarnation,
            live: self.live,
            cordoned: self.cordoned,
            forget_at: self.forget_at,
            nominees: self.nominees.into_iter().map(Into::into).collect(),
            books: Default::default(),
        }
    }
}

impl From<Claim> for ledger::Claim {
    fn from(claim: Claim) -> Self {
        match claim {
            Claim::Ask { ask } => Self::Ask(AskId(ask)),
            Claim::Change { container } => Self::Change(ContainerId(container)),
        }
    }
}

impl From<Preemption> for books::Preemption {
    fn from(preemption: Preemption) -> Self {
        let Preemption { rule, taker, taker_queue, taker_ask, policy, revision, at, kill_at } =
            preemption;
        let [taker, taker_queue, policy] = [taker, taker_queue, policy].map(Name::from);
        Self {
            rule: rule.into(),
            taker,
            taker_queue,
            taker_ask: AskKey(taker_ask),
            policy,
            revision,
            at,
            kill_at,
        }
    }
}

impl App {
    /// Takes an app whose past is unknown to have arrived `now`, with no service yet. Such apps keep
    /// their order, since ties go by id, and none seems to have waited or run for longer than it has.
    pub fn date_if_undated(&mut self, now: Millis) {
        if self.arrived_at.is_none() {
            (self.arrived_at, self.service.as_of) = (Some(now), now);
            // An app's first notice is always of a container.
            self.started_at = (self.last_notice > 0).then_some(now);
        }
    }

    /// The app's blacklist, answers and notices are left empty, because they are in other rows.
    pub fn into_books(self, id: u64) -> ledger::App {
        let Self { name, queue, limit, finished, sequence, seen, seen_grant, .. } = self;
        let spec = books::AppSpec {
            name: name.into(),
            queue: queue.into(),
            limit: limit.into(),
            user: self.user.map(Name::from),
            importance: self.importance,
        };
        let (blacklist, answers, notices, books) = Default::default();
        ledger::App {
            id: AppId(id),
            spec,
            finished,
            arrived_at: self.arrived_at.unwrap_or_default(),
            started_at: self.started_at,
            longest_estimate_ms: self.longest_estimate_ms,
            service: self.service.into(),
            blacklist,
            sequence,
            answers,
            seen,
            seen_grant,
            notices,
            books,
        }
    }
}

impl From<ServiceMeter> for ledger::ServiceMeter {
    fn from(ServiceMeter { plain, decayed, as_of }: ServiceMeter) -> Self {
        Self { total: policy::Service { plain, decayed }, as_of }
    }
}

impl User {
    pub fn into_books(self, id: u64) -> ledger::User {
        let run = |PastRun { ran_ms, estimate_ms }| policy::PastRun { ran_ms, estimate_ms };
        ledger::User {
            id: UserId(id),
            name: self.name.into(),
            service: self.service.into(),
            runs: self.runs.into_iter().map(run).collect(),
            books: Default::default(),
        }
    }
}

impl From<GangSpec> for books::GangSpec {
    fn from(GangSpec { name, min, within, preferred }: GangSpec) -> Self {
        Self { name: name.map(Name::from), min, within: within.map(Name::from), preferred }
    }
}

impl Gang {
    pub fn into_books(self, id: u64) -> ledger::Gang {
        let Self { app, founder, spec, started_with, done, lost } = self;
        let (id, app, founder, books) =
            (GangId(id), AppId(app), AskKey(founder), Default::default());
        ledger::Gang { id, app, founder, spec: spec.into(), started_with, done, lost, books }
    }
}

impl Blacklist {
    pub fn into_books<T: FromIterator<Name>>(self) -> T {
        self.places.into_iter().map(Name::from).collect()
    }
}

impl Answers {
    pub fn into_books(self) -> Vec<Result<(), books::Refusal>> {
        let refused = |Refusal { code, message, current }| {
            Err(books::Refusal::Stored { code, message, current })
        };
        self.refusals.into_iter().map(|refusal| refusal.map_or(Ok(()), refused)).collect()
    }
}

impl From<Notice> for books::Notice {
    fn from(notice: Notice) -> Self {
        match notice {
            Notice::Granted { ask, locality, permit } => {
                Self::Granted(AskKey(ask), locality.into(), permit.into())
            }
            Notice::Increase { permit } => Self::Increase(permit.into()),
            Notice::Changed { container, status } => {
                Self::Changed(ContainerId(container), status.into())
            }
            Notice::Ended { container, exit, reason } => {
                Self::Ended(ContainerId(container), exit.into(), reason.map(Into::into))
            }
            Notice::Preempted { container, status, kill_at } => {
                Self::Preempted(ContainerId(container), status.into(), kill_at)
            }
            Notice::Recovered { ask, container, node } => {
                Self::Recovered(AskKey(ask), ContainerId(container), node.into())
            }
        }
    }
}

impl From<Permit> for books::Permit {
    fn from(permit: Permit) -> Self {
        let launch = |Launch { execution, app, queue, ask, priority, devices: own }| {
            let (app, queue, ask, devices) = (app.into(), queue.into(), AskKey(ask), devices(own));
            let origin = books::Origin { app, queue, ask, priority, devices };
            books::Purpose::Launch { execution: execution.into(), origin }
        };
        Self {
            container: ContainerId(permit.container),
            version: Version(permit.version),
            size: permit.size.into(),
            deadline: permit.deadline,
            epoch: Epoch(permit.epoch),
            node: permit.node.into(),
            incarnation: permit.incarnation,
            purpose: permit.launch.map_or(books::Purpose::Increase, launch),
        }
    }
}

impl From<Status> for books::Status {
    fn from(Status { version, size, execution }: Status) -> Self {
        Self { version: Version(version), size: size.into(), execution: execution.into() }
    }
}

impl From<LabelRule> for books::LabelRule {
    fn from(LabelRule { key, values, not }: LabelRule) -> Self {
        Self { key, values, not }
    }
}

impl From<Wait> for ledger::Wait {
    fn from(Wait { since, offers }: Wait) -> Self {
        Self { since, offers }
    }
}

impl Ask {
    pub fn into_books(self, id: u64) -> ledger::Ask {
        let preference =
            |(weight, rule): (_, LabelRule)| books::Preference { weight, rule: rule.into() };
        let class = books::Class {
            requires: self.requires.into_iter().map(Into::into).collect(),
            tolerates: self.tolerates,
            prefers: self.prefers.into_iter().map(preference).collect(),
            foreign: None,
        };
        let spec = books::AskSpec {
            size: self.size.into(),
            priority: self.priority,
            execution: self.execution.into(),
            class,
            tags: self.tags,
            widest: self.widest.into(),
            reuse: self.reuse.into(),
            promotable: self.promotable,
            importance: self.importance,
            estimate_ms: self.estimate_ms,
            checkpoint_ms: self.checkpoint_ms,
            gang: self.gang.map(|gang| Box::new(gang.into())),
        };
        ledger::Ask {
            id: AskId(id),
            app: AppId(self.app),
            key: AskKey(self.key),
            spec,
            pending: self.pending,
            owed: self.owed,
            peak: self.peak,
            hosts: counts(self.hosts),
            racks: counts(self.racks),
            listed_racks: self.listed_racks.into_iter().map(Name::from).collect(),
            pending_since: self.pending_since.unwrap_or(self.wait.since),
            wait: self.wait.into(),
            last_granted: self.last_granted.map(Into::into),
            declines: self.declines,
            avoided: self.avoided.into_iter().map(|(node, until)| (NodeId(node), until)).collect(),
            books: Default::default(),
        }
    }
}

impl From<ContainerState> for ledger::ContainerState {
    fn from(state: ContainerState) -> Self {
        match state {
            ContainerState::Proposed => Self::Proposed,
            ContainerState::Allocated => Self::Allocated,
            ContainerState::Acquired => Self::Acquired,
            ContainerState::Queued => Self::Queued,
            ContainerState::Running => Self::Running,
            ContainerState::Ending { exit } => Self::Ending(exit.into()),
            ContainerState::Idle { exit, since } => Self::Idle { exit: exit.into(), since },
        }
    }
}

impl From<Wish> for ledger::Wish {
    fn from(wish: Wish) -> Self {
        match wish {
            Wish::Increase { size } => Self::Increase(size.into()),
            Wish::Promote { since } => Self::Promote(since),
            Wish::Demote => Self::Demote,
        }
    }
}

impl Container {
    pub fn into_books(self, id: u64) -> ledger::Container {
        let hold =
            |Hold { size, token }| ledger::Hold { size: size.into(), token: token.map(Version) };
        let update = |Update { version, ceiling }| ledger::Update {
            version: Version(version),
            ceiling: ceiling.map(Into::into),
        };
        ledger::Container {
            id: ContainerId(id),
            app: AppId(self.app),
            ask: AskId(self.ask),
            node: NodeId(self.node),
            priority: self.priority,
            importance: self.importance,
            expected_end: self.expected_end,
            locality: self.locality.into(),
            devices: devices(self.devices),
            state: self.state.into(),
            status: self.status.into(),
            version: Version(self.version),
            execution: self.execution.into(),
            wish: self.wish.map(Into::into),
            hold: self.hold.map(hold),
            update: self.update.map(update),
            deadline: self.deadline,
            launch_by: self.launch_by,
            listed_in: self.listed_in,
            granted_at: self.granted_at,
            revision: self.revision,
            started_at: self.started_at,
            wait_before: self.wait_before.into(),
            promotable: self.promotable,
            successor: self.successor.map(AskKey),
            generation: self.generation,
            progress: self.progress,
            adopted_as: self.adopted_as.map(Name::from),
            preemption: self.preemption.map(|own| Box::new(own.into())),
            overdue: self.overdue.unwrap_or_default(),
        }
    }
}
