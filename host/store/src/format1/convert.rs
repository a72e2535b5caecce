//! From the records of format 1 to those of format 2.

use super::*;
use crate::{format2 as new, same_variants};

same_variants!(Execution => new::Execution: Guaranteed, Opportunistic);
same_variants!(Locality => new::Locality: Node, Rack, Any);
same_variants!(Reuse => new::Reuse: Named, Allowed, Only);
same_variants!(Exit => new::Exit: Succeeded, Failed, Released, Declined, Expired, Killed, Evicted, Shed, Lost);

impl From<Head> for new::Head {
    fn from(old: Head) -> Self {
        let resources = old.resources.into_iter();
        Self {
            resources: resources
                .map(|(name, is_device)| new::Resource { name, is_device })
                .collect(),
            now: old.now,
            clock_offset: 0,
            epoch: old.epoch,
            last_app: old.last_app,
            last_ask: old.last_ask,
            last_container: old.last_container,
            grants: old.grants,
            digest: old.digest,
            census: old.census.into(),
        }
    }
}

impl From<Node> for new::Node {
    fn from(old: Node) -> Self {
        Self {
            nominees: Vec::new(),
            name: old.name,
            rack: old.rack,
            capacity: old.capacity,
            labels: old.labels,
            taints: old.taints,
            queue_limit: old.queue_limit,
            spec_sequence: old.spec_sequence,
            incarnation: old.incarnation,
            live: old.live,
            cordoned: old.cordoned,
            forget_at: None,
        }
    }
}

impl App {
    /// Splits an app into the parts that format 2 keeps in rows of their own.
    pub fn split(self) -> (new::App, new::Blacklist, new::Answers, Vec<new::Notice>) {
        let app = new::App {
            name: self.name,
            queue: self.queue,
            limit: self.limit,
            finished: self.finished,
            sequence: self.sequence,
            seen: self.seen,
            seen_grant: self.seen_grant,
            last_notice: self.seen + self.notices.len() as u64,
            blacklisted: self.blacklist.len() as u64,
            answered: self.answers.len() as u64,
            user: None,
            importance: 0,
            arrived_at: None,
            started_at: None,
            longest_estimate_ms: None,
            service: Default::default(),
        };
        let refusals = self.answers.into_iter().map(|answer| answer.err().map(Into::into));
        let (blacklist, answers) = (
            new::Blacklist { places: self.blacklist },
            new::Answers { refusals: refusals.collect() },
        );
        (app, blacklist, answers, self.notices.into_iter().map(Into::into).collect())
    }
}

impl From<Notice> for new::Notice {
    fn from(old: Notice) -> Self {
        match old {
            Notice::Granted(ask, locality, permit) => {
                Self::Granted { ask, locality: locality.into(), permit: permit.into() }
            }
            Notice::Increase(permit) => Self::Increase { permit: permit.into() },
            Notice::Changed(container, status) => {
                Self::Changed { container, status: status.into() }
            }
            Notice::Ended(container, exit) => {
                Self::Ended { container, exit: exit.into(), reason: None }
            }
            Notice::Recovered(ask, container, node) => Self::Recovered { ask, container, node },
        }
    }
}

impl From<Permit> for new::Permit {
    fn from(old: Permit) -> Self {
        let launch = match old.purpose {
            Purpose::Launch { execution, app, queue, ask, priority, devices } => {
                Some(new::Launch {
                    execution: execution.into(),
                    app,
                    queue,
                    ask,
                    priority,
                    devices,
                })
            }
            Purpose::Increase => None,
        };
        Self {
            container: old.container,
            version: old.version,
            size: old.size,
            deadline: old.deadline,
            epoch: old.epoch,
            node: old.node,
            incarnation: old.incarnation,
            launch,
        }
    }
}

impl From<Ask> for new::Ask {
    fn from(old: Ask) -> Self {
        // Format 1 does not say which racks' counts the app gave itself. It never changed a count
        // when a host joined, so all count as given.
        let listed_racks = old.racks.iter().map(|(rack, _)| rack.clone()).collect();
        Self {
            checkpoint_ms: None,
            app: old.app,
            key: old.key,
            size: old.size,
            priority: old.priority,
            execution: old.execution.into(),
            requires: old.requires.into_iter().map(Into::into).collect(),
            tolerates: old.tolerates,
            prefers: old.prefers.into_iter().map(|(weight, rule)| (weight, rule.into())).collect(),
            tags: old.tags,
            widest: old.widest.into(),
            reuse: old.reuse.into(),
            promotable: old.promotable,
            pending: old.pending,
            owed: old.owed,
            peak: old.peak,
            hosts: old.hosts,
            racks: old.racks,
            listed_racks,
            pending_since: None,
            wait: old.wait.into(),
            last_granted: old.last_granted.map(Into::into),
            declines: old.declines,
            avoided: old.avoided,
            importance: None,
            estimate_ms: None,
            gang: None,
        }
    }
}

impl From<Container> for new::Container {
    fn from(old: Container) -> Self {
        Self {
            overdue: None,
            preemption: None,
            app: old.app,
            ask: old.ask,
            node: old.node,
            priority: old.priority,
            locality: old.locality.into(),
            devices: old.devices,
            state: old.state.into(),
            status: old.status.into(),
            version: old.version,
            execution: old.execution.into(),
            wish: old.wish.map(Into::into),
            hold: old.hold.map(|Hold { size, token }| new::Hold { size, token }),
            update: old.update.map(|Update { version, ceiling }| new::Update { version, ceiling }),
            deadline: old.deadline,
            launch_by: old.launch_by,
            listed_in: old.listed_in,
            granted_at: old.granted_at,
            revision: old.revision,
            started_at: old.started_at,
            wait_before: old.wait_before.into(),
            promotable: old.promotable,
            successor: old.successor,
            generation: old.generation,
            progress: old.progress,
            adopted_as: old.adopted_as,
            importance: 0,
            expected_end: None,
        }
    }
}

impl From<LabelRule> for new::LabelRule {
    fn from(old: LabelRule) -> Self {
        Self { key: old.key, values: old.values, not: old.not }
    }
}

impl From<Wait> for new::Wait {
    fn from(old: Wait) -> Self {
        Self { since: old.since, offers: old.offers }
    }
}

impl From<Status> for new::Status {
    fn from(old: Status) -> Self {
        Self { version: old.version, size: old.size, execution: old.execution.into() }
    }
}

impl From<ContainerState> for new::ContainerState {
    fn from(old: ContainerState) -> Self {
        match old {
            ContainerState::Proposed => Self::Proposed,
            ContainerState::Allocated => Self::Allocated,
            ContainerState::Acquired => Self::Acquired,
            ContainerState::Queued => Self::Queued,
            ContainerState::Running => Self::Running,
            ContainerState::Ending(exit) => Self::Ending { exit: exit.into() },
            ContainerState::Idle(exit, since) => Self::Idle { exit: exit.into(), since },
        }
    }
}

impl From<Wish> for new::Wish {
    fn from(old: Wish) -> Self {
        match old {
            Wish::Increase(size) => Self::Increase { size },
            Wish::Promote(since) => Self::Promote { since },
            Wish::Demote => Self::Demote,
        }
    }
}
