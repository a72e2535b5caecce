//! From the books to their stored records.
//!
//! Each type is taken apart in full, so a field that the books gain does not compile until it has
//! been given a place here.

use loomyard_core as books;
use loomyard_core::{ledger, policy};

use super::*;
use crate::same_variants;

same_variants!(books::Execution => Execution: Guaranteed, Opportunistic);
same_variants!(books::Locality => Locality: Node, Rack, Any);
same_variants!(books::Reuse => Reuse: Named, Allowed, Only);
same_variants!(books::PreemptionRule => PreemptionRule: Importance, Guarantee, Order);
same_variants!(books::ExitReason => ExitReason: Preempted);
same_variants!(books::Exit => Exit: Succeeded, Failed, Released, Declined, Expired, Killed, Evicted, Shed, Lost);

fn amounts(size: &books::Resources) -> Amounts {
    size.amounts().to_vec()
}

fn devices(devices: &books::Devices) -> Vec<Device> {
    devices.iter().map(|device| (device.resource, device.index)).collect()
}

fn counts<'a>(counts: impl IntoIterator<Item = (&'a books::Name, &'a u32)>) -> Vec<(String, u32)> {
    counts.into_iter().map(|(place, count)| (String::from(&**place), *count)).collect()
}

impl From<&ledger::Head> for Head {
    fn from(head: &ledger::Head) -> Self {
        let ledger::Head { ref names, now, clock_offset, epoch, counters, ref census } = *head;
        let ledger::Counters { apps, asks, containers, grants, digest } = counters;
        let resource = |(name, is_device): (&str, _)| Resource { name: name.into(), is_device };
        Self {
            resources: names.extras().map(resource).collect(),
            now,
            clock_offset,
            epoch: epoch.0,
            last_app: apps,
            last_ask: asks,
            last_container: containers,
            grants,
            digest,
            census: census.iter().map(|count| *count as u64).collect(),
        }
    }
}

impl From<&ledger::Node> for Node {
    fn from(node: &ledger::Node) -> Self {
        let ledger::Node {
            id: _,
            ref name,
            ref spec,
            spec_sequence,
            incarnation,
            live,
            cordoned,
            forget_at,
            ref nominees,
            books: _,
        } = *node;
        let books::NodeSpec { rack, capacity, labels, taints, queue_limit } = spec.clone();
        let (name, rack, capacity) = (name.to_string(), rack.to_string(), amounts(&capacity));
        Self {
            name,
            rack,
            capacity,
            labels,
            taints,
            queue_limit,
            spec_sequence,
            incarnation,
            live,
            cordoned,
            forget_at,
            nominees: nominees.iter().copied().map(Claim::from).collect(),
        }
    }
}

impl From<ledger::Claim> for Claim {
    fn from(claim: ledger::Claim) -> Self {
        match claim {
            ledger::Claim::Ask(ask) => Self::Ask { ask: ask.0 },
            ledger::Claim::Change(container) => Self::Change { container: container.0 },
        }
    }
}

impl From<&books::Preemption> for Preemption {
    fn from(preemption: &books::Preemption) -> Self {
        let books::Preemption {
            rule,
            ref taker,
            ref taker_queue,
            taker_ask,
            ref policy,
            revision,
            at,
            kill_at,
        } = *preemption;
        let [taker, taker_queue, policy] = [taker, taker_queue, policy].map(ToString::to_string);
        Self {
            rule: rule.into(),
            taker,
            taker_queue,
            taker_ask: taker_ask.0,
            policy,
            revision,
            at,
            kill_at,
        }
    }
}

impl From<&ledger::App> for App {
    fn from(app: &ledger::App) -> Self {
        let ledger::App {
            id: _,
            spec: books::AppSpec { ref name, ref queue, ref limit, ref user, importance },
            finished,
            arrived_at,
            started_at,
            longest_estimate_ms,
            ref service,
            ref blacklist,
            sequence,
            ref answers,
            seen,
            seen_grant,
            notices: _,
            books: _,
        } = *app;
        Self {
            name: name.to_string(),
            queue: queue.to_string(),
            limit: amounts(limit),
            finished,
            sequence,
            seen,
            seen_grant,
            last_notice: app.last_notice(),
            blacklisted: blacklist.len() as u64,
            answered: answers.len() as u64,
            user: user.as_deref().map(String::from),
            importance,
            arrived_at: Some(arrived_at),
            started_at,
            longest_estimate_ms,
            service: service.into(),
        }
    }
}

impl From<&ledger::ServiceMeter> for ServiceMeter {
    fn from(meter: &ledger::ServiceMeter) -> Self {
        let ledger::ServiceMeter { total: policy::Service { plain, decayed }, as_of } =
            meter.clone();
        Self { plain, decayed, as_of }
    }
}

impl From<&ledger::User> for User {
    fn from(ledger::User { id: _, name, service, runs, books: _ }: &ledger::User) -> Self {
        let run = |&policy::PastRun { ran_ms, estimate_ms }| PastRun { ran_ms, estimate_ms };
        Self {
            name: name.to_string(),
            service: service.into(),
            runs: runs.iter().map(run).collect(),
        }
    }
}

impl From<&books::GangSpec> for GangSpec {
    fn from(spec: &books::GangSpec) -> Self {
        let books::GangSpec { ref name, min, ref within, preferred } = *spec;
        let [name, within] = [name, within].map(|own| own.as_deref().map(String::from));
        Self { name, min, within, preferred }
    }
}

impl From<&ledger::Gang> for Gang {
    fn from(gang: &ledger::Gang) -> Self {
        let ledger::Gang { id: _, app, founder, ref spec, started_with, done, lost, books: _ } =
            *gang;
        Self { app: app.0, founder: founder.0, spec: spec.into(), started_with, done, lost }
    }
}

impl From<&ledger::App> for Blacklist {
    fn from(app: &ledger::App) -> Self {
        Self { places: app.blacklist.iter().map(ToString::to_string).collect() }
    }
}

impl From<&ledger::App> for Answers {
    fn from(app: &ledger::App) -> Self {
        let refusal = |refusal: &books::Refusal| Refusal {
            code: refusal.code(),
            message: refusal.to_string(),
            current: refusal.current(),
        };
        Self {
            refusals: app.answers.iter().map(|answer| answer.as_ref().err().map(refusal)).collect(),
        }
    }
}

impl From<&books::Notice> for Notice {
    fn from(notice: &books::Notice) -> Self {
        match notice {
            books::Notice::Granted(ask, locality, permit) => {
                Self::Granted { ask: ask.0, locality: (*locality).into(), permit: permit.into() }
            }
            books::Notice::Increase(permit) => Self::Increase { permit: permit.into() },
            books::Notice::Changed(id, status) => {
                Self::Changed { container: id.0, status: status.into() }
            }
            books::Notice::Ended(id, exit, reason) => Self::Ended {
                container: id.0,
                exit: (*exit).into(),
                reason: reason.map(Into::into),
            },
            books::Notice::Preempted(id, status, kill_at) => {
                Self::Preempted { container: id.0, status: status.into(), kill_at: *kill_at }
            }
            books::Notice::Recovered(ask, id, node) => {
                Self::Recovered { ask: ask.0, container: id.0, node: node.to_string() }
            }
        }
    }
}

impl From<&books::Permit> for Permit {
    fn from(permit: &books::Permit) -> Self {
        let books::Permit {
            container,
            version,
            ref size,
            deadline,
            epoch,
            ref node,
            incarnation,
            ref purpose,
        } = *permit;
        let launch = match purpose {
            books::Purpose::Increase => None,
            books::Purpose::Launch { execution, origin } => {
                let books::Origin { app, queue, ask, priority, devices: own } = origin;
                Some(Launch {
                    execution: (*execution).into(),
                    app: String::from(&**app),
                    queue: String::from(&**queue),
                    ask: ask.0,
                    priority: *priority,
                    devices: devices(own),
                })
            }
        };
        Self {
            container: container.0,
            version: version.0,
            size: amounts(size),
            deadline,
            epoch: epoch.0,
            node: String::from(&**node),
            incarnation,
            launch,
        }
    }
}

impl From<&books::Status> for Status {
    fn from(books::Status { version, size, execution }: &books::Status) -> Self {
        Self { version: version.0, size: amounts(size), execution: (*execution).into() }
    }
}

impl From<books::LabelRule> for LabelRule {
    fn from(books::LabelRule { key, values, not }: books::LabelRule) -> Self {
        Self { key, values, not }
    }
}

impl From<ledger::Wait> for Wait {
    fn from(ledger::Wait { since, offers }: ledger::Wait) -> Self {
        Self { since, offers }
    }
}

impl From<&ledger::Ask> for Ask {
    fn from(ask: &ledger::Ask) -> Self {
        let ledger::Ask {
            id: _,
            app,
            key,
            ref spec,
            pending,
            owed,
            peak,
            ref hosts,
            ref racks,
            ref listed_racks,
            pending_since,
            wait,
            last_granted,
            declines,
            ref avoided,
            books: _,
        } = *ask;
        let books::AskSpec {
            size,
            priority,
            execution,
            class,
            tags,
            widest,
            reuse,
            promotable,
            importance,
            estimate_ms,
            checkpoint_ms,
            gang,
        } = spec.clone();
        let books::Class { requires, tolerates, prefers, foreign: _ } = class;
        Self {
            app: app.0,
            key: key.0,
            size: amounts(&size),
            priority,
            execution: execution.into(),
            requires: requires.into_iter().map(Into::into).collect(),
            tolerates,
            prefers: prefers.into_iter().map(|liked| (liked.weight, liked.rule.into())).collect(),
            tags,
            widest: widest.into(),
            reuse: reuse.into(),
            promotable,
            pending,
            owed,
            peak,
            hosts: counts(hosts),
            racks: counts(racks),
            listed_racks: listed_racks.iter().map(ToString::to_string).collect(),
            pending_since: (pending_since != wait.since).then_some(pending_since),
            wait: wait.into(),
            last_granted: last_granted.map(Into::into),
            declines,
            avoided: avoided.iter().map(|(node, until)| (node.0, *until)).collect(),
            importance,
            estimate_ms,
            checkpoint_ms,
            gang: gang.as_deref().map(Into::into),
        }
    }
}

impl From<ledger::ContainerState> for ContainerState {
    fn from(state: ledger::ContainerState) -> Self {
        match state {
            ledger::ContainerState::Proposed => Self::Proposed,
            ledger::ContainerState::Allocated => Self::Allocated,
            ledger::ContainerState::Acquired => Self::Acquired,
            ledger::ContainerState::Queued => Self::Queued,
            ledger::ContainerState::Running => Self::Running,
            ledger::ContainerState::Ending(exit) => Self::Ending { exit: exit.into() },
            ledger::ContainerState::Idle { exit, since } => Self::Idle { exit: exit.into(), since },
        }
    }
}

impl From<&ledger::Wish> for Wish {
    fn from(wish: &ledger::Wish) -> Self {
        match wish {
            ledger::Wish::Increase(size) => Self::Increase { size: amounts(size) },
            ledger::Wish::Promote(since) => Self::Promote { since: *since },
            ledger::Wish::Demote => Self::Demote,
        }
    }
}

impl From<&ledger::Container> for Container {
    fn from(container: &ledger::Container) -> Self {
        let ledger::Container {
            id: _,
            app,
            ask,
            node,
            priority,
            importance,
            expected_end,
            locality,
            devices: ref own_devices,
            state,
            ref status,
            version,
            execution,
            ref wish,
            ref hold,
            ref update,
            deadline,
            launch_by,
            listed_in,
            granted_at,
            revision,
            started_at,
            wait_before,
            promotable,
            successor,
            generation,
            progress,
            ref adopted_as,
            ref preemption,
            overdue,
        } = *container;
        Self {
            app: app.0,
            ask: ask.0,
            node: node.0,
            priority,
            locality: locality.into(),
            devices: devices(own_devices),
            state: state.into(),
            status: status.into(),
            version: version.0,
            execution: execution.into(),
            wish: wish.as_ref().map(Into::into),
            hold: hold.as_ref().map(|ledger::Hold { size, token }| Hold {
                size: amounts(size),
                token: token.map(|version| version.0),
            }),
            update: update.as_ref().map(|ledger::Update { version, ceiling }| Update {
                version: version.0,
                ceiling: ceiling.as_ref().map(amounts),
            }),
            deadline,
            launch_by,
            listed_in,
            granted_at,
            revision,
            started_at,
            wait_before: wait_before.into(),
            promotable,
            successor: successor.map(|key| key.0),
            generation,
            progress,
            adopted_as: adopted_as.as_ref().map(ToString::to_string),
            importance,
            expected_end,
            preemption: preemption.as_deref().map(Into::into),
            overdue: overdue.then_some(true),
        }
    }
}
