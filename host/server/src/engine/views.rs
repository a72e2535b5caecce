//! The books, as operators look at them. All of this runs on the engine's thread.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Instant;

use loomyard_core::ledger::{Ask, Node};
use loomyard_core::policy::Hook;
use loomyard_core::{AppId, AppSpec, Ledger, Name};

use crate::engine::container_views::{change, least};
use crate::engine::rationed::REST;
use crate::engine::state::State;
use crate::wire::{Amounts, Containers, Cost, NodeView, Overview, QueueView, Status, Waiting};

const NODES_SHOWN: usize = 10_000;
const ROWS_SHOWN: usize = 100;

impl State {
    pub fn status(&mut self) -> Status {
        let (ledger, start) = (self.scheduler.ledger(), Instant::now());
        if self.audit.due.is_none_or(|due| due <= start) {
            self.audit.violations = self.scheduler.audit();
            self.audit.due = Some(start + start.elapsed() * REST);
        }
        let link = (ledger.config().custody == loomyard_core::Custody::Cluster)
            .then(|| self.link_status.view(ledger.now()));
        let silence = link
            .as_ref()
            .filter(|link| !link.connected)
            .map(|_| "the cluster is not connected, so nothing is being scheduled".into());
        let violations = self.audit.violations.iter().take(ROWS_SHOWN).map(ToString::to_string);
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            epoch: ledger.epoch().0,
            now_ms: ledger.wall_time(ledger.now()),
            nodes: ledger.live_nodes().count(),
            apps: ledger.apps().len(),
            containers: Containers {
                live: ledger.containers().len(),
                pending: ledger.pending(),
                granted_total: ledger.granted_total(),
            },
            capacity: Amounts::of(ledger.capacity(), ledger.names()),
            charge: Amounts::of(ledger.charge(), ledger.names()),
            revision: self.revisions.current(),
            policies: Hook::ALL.map(|hook| (hook, self.revisions.serving(hook).0.clone())).into(),
            policy_faults: self.scheduler.policies().fault_count(),
            audit_violations: self.audit.violations.len(),
            decision_digest: format!("{:016x}", ledger.decision_digest()),
            warnings: (self.revisions.ejections())
                .chain(self.halt_warnings())
                .chain(self.watch_failure.clone())
                .chain(self.clock.warning())
                .chain(self.vitals.warning())
                .chain(silence)
                .chain(violations)
                .collect(),
            link,
            preemption: self.preemption_status(),
        }
    }

    pub fn policy_costs(&self) -> Vec<Cost> {
        let serving = BTreeSet::from(Hook::ALL.map(|hook| self.scheduler.policies().serial(hook)));
        let metered = serving.iter().filter_map(|serial| self.revisions.installed.get(serial));
        Vec::from_iter(metered.map(|(own, meter)| {
            let ((calls, time, fuel), policy) = (meter.cost(), own.name.clone());
            Cost {
                policy,
                calls,
                seconds: time.as_secs_f64(),
                fuel,
                memory_bytes: meter.peak_memory(),
            }
        }))
    }

    pub fn overview(&mut self) -> Overview {
        let (status, ledger) = (self.status(), self.scheduler.ledger());
        let queues = least(ledger.named_queues(), ROWS_SHOWN, |queue| queue.name.clone());
        let pending = ledger.asks().filter(|ask| ask.pending > 0);
        let pending = least(pending, ROWS_SHOWN, |ask| (ask.pending_since, ask.id));
        let changing = ledger.containers().filter(|container| change(container).is_some());
        let changing = least(changing, ROWS_SHOWN, |container| container.id);
        let queue = |queue: &loomyard_core::ledger::Queue| QueueView {
            name: queue.name.clone(),
            share: queue.account().charge.dominant_share(ledger.capacity_for(queue)),
            guaranteed: ledger.guaranteed_share(queue),
            max: ledger.maximum_share(queue),
            charge: Amounts::of(&queue.account().charge, ledger.names()),
        };
        let lost = ledger.known_nodes().filter(|node| !node.live);
        Overview {
            status,
            nodes: ledger
                .live_nodes()
                .chain(lost)
                .take(NODES_SHOWN)
                .map(node_viewer(ledger))
                .collect(),
            queues: queues.into_iter().map(queue).collect(),
            waiting: pending.into_iter().map(|ask| waiting(ledger, ask)).collect(),
            resizes: changing.into_iter().map(|own| self.view_container(own)).collect(),
        }
    }
}

/// Makes the views of nodes, which share the names of their resources.
pub(super) fn node_viewer(ledger: &Ledger) -> impl Fn(&Node) -> NodeView {
    let resources = Vec::from_iter(ledger.names().names().map(Name::from));
    move |node| {
        let states = [
            ("lost", !node.live),
            ("cordoned", node.cordoned),
            ("overdrawn", node.is_overdrawn()),
            ("reserved", !node.reservations().is_empty()),
        ];
        let (charge, capacity) = (&node.account().charge, &node.spec.capacity);
        let share = charge.dominant_share(capacity);
        let is_fullest =
            |index: &usize| charge.get(*index) as f64 / capacity.get(*index) as f64 == share;
        let fullest = (0..resources.len()).find(is_fullest).filter(|_| share > 0.0);
        NodeView {
            name: node.name.clone(),
            rack: node.spec.rack.clone(),
            state: states.into_iter().find(|(_, is)| *is).map_or("open", |(state, _)| state).into(),
            share,
            fullest: fullest.map(|index| resources[index].clone()),
            containers: node.load().containers,
        }
    }
}

/// The least is the most urgent of an app's asks.
pub(super) fn urgency(ask: &&Ask) -> impl Ord + use<> {
    (ask.pending == 0, Reverse(ask.importance()), ask.spec.priority, ask.id)
}

fn app_spec(ledger: &Ledger, app: AppId) -> &AppSpec {
    &ledger.app(app).expect("an app outlives its asks and containers").spec
}

pub(super) fn waiting(ledger: &Ledger, ask: &Ask) -> Waiting {
    Waiting {
        app: app_spec(ledger, ask.app).name.clone(),
        queue: app_spec(ledger, ask.app).queue.clone(),
        ask: ask.key.0,
        pending: ask.pending,
        size: Amounts::of(&ask.spec.size, ledger.names()),
        waited_ms: ledger.now() - ask.pending_since,
        user: app_spec(ledger, ask.app).user.clone(),
        importance: ask.importance(),
        estimate_ms: ask.spec.estimate_ms,
        gang: ledger.gang_of(ask).map(|gang| gang.spec.clone().into()),
    }
}
