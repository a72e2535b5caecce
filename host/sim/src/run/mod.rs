//! Replaying a workload: a discrete-event simulation of nodes and apps around the real core.
//!
//! Nodes are real [`NodeAgent`](loomyard_core::NodeAgent)s.
//! Only processes, and the passing of time, are made up.

mod agenda;
mod apps;
mod backlog;
mod drive;
mod host;
mod nodes;
mod rehearsal;
mod stages;
mod tally;
mod tasks;
mod timeline;

use std::collections::BTreeSet;

use loomyard_core::policy::Policy;
use loomyard_core::{
    AppId, BadConfig, Config, ContainerId, Event, Ledger, Millis, Mode, Name, Scheduler, Violation,
};
use rustc_hash::FxHashMap;

use crate::summary::Summary;
use crate::{Setup, SetupError};
use agenda::{Agenda, Happening};
use apps::AppRun;
pub use drive::Remote;
pub use host::Host;
use nodes::Machine;
pub use rehearsal::Rehearsal;
use tally::Tally;
use tasks::Attempt;

/// With nothing but heartbeats left, this many rounds of them without a grant is a stall.
const STALLED_ROUNDS: Millis = 50;
/// The books are audited each time that they could have turned over this often.
const AUDIT_TURNOVER: usize = 32;

/// Everything around the scheduler.
struct World<'a> {
    setup: &'a Setup<'a>,
    /// Or else only with a heartbeat.
    reports_at_once: bool,
    node_indexes: FxHashMap<Name, usize>,
    app_names: BTreeSet<Name>,
    /// How many apps have arrived.
    arrived: u64,
    agenda: Agenda,
    /// By node id.
    machines: Vec<Machine>,
    /// Nodes with no heartbeat coming.
    quiet: BTreeSet<usize>,
    apps: FxHashMap<AppId, AppRun<'a>>,
    attempts: FxHashMap<ContainerId, Attempt>,
    events: Vec<Event>,
    tally: Tally,
    summary: Summary,
    /// When anything but a heartbeat last happened.
    active_at: Millis,
}

impl Setup<'_> {
    /// Runs the workload to its end. `progress` is told how many of how many tasks are settled.
    pub fn replay(
        &self,
        seed: u64,
        policies: Vec<Box<dyn Policy>>,
        progress: impl FnMut(u64, u64),
    ) -> Result<Summary, SetupError> {
        Ok(self.replay_beside(seed, policies, progress, |_| Ok(None))?.0)
    }

    /// `beside` is called before every pass, and says when it next must be.
    fn replay_beside(
        &self,
        seed: u64,
        policies: Vec<Box<dyn Policy>>,
        mut progress: impl FnMut(u64, u64),
        mut beside: impl FnMut(&mut Scheduler) -> Result<Option<Millis>, SetupError>,
    ) -> Result<(Summary, Scheduler), SetupError> {
        if self.workload.untimed {
            return Err(SetupError::Untimed);
        }
        self.check_timers()?;
        // Sending every heartbeat would swamp the run, so the world expires nodes itself.
        let config = Config { seed, node_expiry_ms: 0, app_expiry_ms: 0, ..self.scheduler.clone() };
        let (mut scheduler, summary) = self.start(config, policies)?;
        let mut world = World::new(self, seed, summary);
        world.start_nodes(scheduler.ledger_mut())?;

        let mut until_audit = 0;
        let mut wake_at = beside(&mut scheduler)?;
        while world.step(scheduler.ledger_mut(), wake_at) {
            let mut unsettled = true;
            while unsettled {
                wake_at = beside(&mut scheduler)?;
                scheduler.schedule_with(&mut |ledger| _ = world.react(ledger));
                unsettled = world.react(scheduler.ledger_mut());
            }
            let ledger = scheduler.ledger();
            if until_audit == 0 {
                world.audit(ledger);
                let records =
                    ledger.nodes().len() + ledger.containers().len() + ledger.asks().len();
                until_audit = AUDIT_TURNOVER * records;
            }
            until_audit -= 1;
            let tasks = &world.summary.tasks;
            progress(tasks.completed + tasks.unplaced, self.totals.tasks);
        }
        let mut summary = world.finish(scheduler.ledger());
        beside(&mut scheduler)?;
        summary.close(&scheduler);
        Ok((summary, scheduler))
    }

    /// Refuses timers under which the run could never end.
    fn check_timers(&self) -> Result<(), BadConfig> {
        let Config { collect_ms, launch_ms, node_expiry_ms, mode, .. } = self.scheduler;
        let stated = self.workload.apps().iter().map(|app| app.allocation_latency_ms);
        let latency = stated.map(|ms| ms.unwrap_or(self.settings.allocation_latency_ms)).max();
        let beat = if mode == Mode::Heartbeat { self.settings.heartbeat_ms } else { 0 };
        let mut outages = self.nodes.iter().flat_map(|(node, _)| &node.outages);
        let problems = [
            (
                "collect_ms",
                latency >= Some(collect_ms.max(1)),
                "an app's allocation latency is as long",
            ),
            ("launch_ms", beat >= launch_ms.max(1), "the time between heartbeats is as long"),
            (
                "node_expiry_ms",
                node_expiry_ms == 0 && outages.any(|outage| outage.back_ms.is_none()),
                "it is 0, and a node fails for good",
            ),
        ];
        match problems.into_iter().find(|(_, applies, _)| *applies) {
            Some((setting, _, cause)) => {
                Err(BadConfig { setting, cause: format!("{cause}. Raise it") })
            }
            None => Ok(()),
        }
    }
}

impl<'a> World<'a> {
    fn new(setup: &'a Setup<'a>, seed: u64, summary: Summary) -> Self {
        Self {
            setup,
            reports_at_once: setup.scheduler.mode == Mode::Continuous,
            node_indexes: FxHashMap::default(),
            app_names: BTreeSet::new(),
            arrived: 0,
            agenda: Agenda::new(setup, seed),
            machines: Vec::new(),
            quiet: BTreeSet::new(),
            apps: FxHashMap::default(),
            attempts: FxHashMap::default(),
            events: Vec::new(),
            tally: Tally::new(setup),
            summary,
            active_at: 0,
        }
    }

    /// Moves to the next moment, and makes one thing happen. False when the workload is done.
    fn step(&mut self, ledger: &mut Ledger, wake_at: Option<Millis>) -> bool {
        if self.apps.is_empty() && !self.agenda.has_arrivals() && ledger.apps().len() == 0 {
            return false;
        }
        if ledger.awaits_heartbeats() {
            while let Some(&node) = self.quiet.first() {
                self.wake(ledger, node);
            }
        }
        let busy = self.agenda.has_work() || ledger.next_deadline().is_some();
        let patience = STALLED_ROUNDS * self.setup.settings.heartbeat_ms;
        let next = self.agenda.next_at().into_iter().chain(ledger.next_deadline()).min();
        let Some(now) = next.filter(|next| busy || *next <= self.active_at + patience) else {
            self.active_at = ledger.now();
            return self.give_up(ledger);
        };
        let woken_at = wake_at.filter(|at| *at < now);
        self.tally.pass_time(ledger, woken_at.unwrap_or(now));
        ledger.advance(woken_at.unwrap_or(now));
        if woken_at.is_some() {
            return true;
        }
        let happening = self.agenda.pop_due(now);
        if !matches!(happening, Some(Happening::Heartbeat(_))) {
            self.active_at = now;
        }
        happening.into_iter().for_each(|happening| self.happen(ledger, happening));
        self.react(ledger);
        true
    }

    fn happen(&mut self, host: &mut impl Host, happening: Happening) {
        match happening {
            Happening::Arrival(app, at) => self.submit(host, app, at),
            Happening::Ready(app, stage) => self.end_delay(host, app, stage),
            Happening::Collect(app) => self.collect(host, app),
            Happening::Milestone(container, what) => self.reach(host, container, what),
            Happening::Heartbeat(node) => self.heartbeat(host, node),
            Happening::Failure(node) => self.fail(host, node),
            Happening::Expiry(node, incarnation) => self.expire(host, node, incarnation),
            Happening::Return(node) => self.restart(host, node),
        }
    }

    /// Acts on what has happened in the books, and says whether anything had.
    fn react(&mut self, ledger: &mut Ledger) -> bool {
        let (mut events, mut any) = (std::mem::take(&mut self.events), false);
        ledger.take_events(&mut events);
        while !events.is_empty() {
            (any, self.active_at) = (true, ledger.now());
            for event in events.drain(..) {
                self.summary.lifecycle.count(event);
                match event {
                    Event::News(app) => self.deliver(ledger, app),
                    Event::Orders(node) => self.report_soon(ledger, node.0 as usize),
                    _ => {}
                }
            }
            ledger.take_events(&mut events);
        }
        self.events = events;
        any
    }

    fn audit(&mut self, ledger: &Ledger) {
        let agents = self.machines.iter().filter(|machine| machine.up);
        let on_nodes = agents.flat_map(|machine| ledger.audit_agent(&machine.agent));
        self.summary.add_violations(on_nodes.chain(ledger.audit()).collect());
    }

    fn finish(mut self, ledger: &Ledger) -> Summary {
        if ledger.containers().len() > 0 || !ledger.charge().is_zero() {
            let detail = format!("{} is still charged after the last app", ledger.charge());
            self.summary.add_violations(vec![Violation { invariant: 1, detail }]);
        }
        let settings = &self.setup.settings;
        if self.setup.workload.totals().tasks_with_replicas > 0 {
            self.summary.assumptions.push(format!(
                "A task takes {} times as long in its data's rack, and {} times elsewhere.",
                settings.rack_slowdown, settings.remote_slowdown
            ));
        }
        self.summary.assumptions.push(match self.setup.scheduler.mode {
            Mode::Continuous => "Nodes report each change at once.".into(),
            Mode::Heartbeat => format!("Nodes report every {} ms.", settings.heartbeat_ms),
        });
        self.summary.assumptions.push(format!(
            "Unless the trace says otherwise, an app hears of a grant after {} ms, and a launch \
             takes {} ms.",
            settings.allocation_latency_ms, settings.launch_latency_ms
        ));
        let capacity = self.setup.nodes.iter().map(|(_, spec)| &spec.capacity).sum();
        self.tally.close(ledger, &capacity, &mut self.summary);
        self.summary
    }
}
