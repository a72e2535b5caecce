//! Simulated apps: they ask for their stages in order, and give containers to tasks.

use std::collections::BTreeSet;

use loomyard_core::{
    AppId, AppSpec, AskKey, AskSpec, Demand, Locality, Millis, Name, NodeSpec, Notice, Permit,
    Refusal, Request, Reuse,
};

use super::agenda::Happening;
use super::backlog::Backlog;
use super::stages::{Phase, StageRun, Stages};
use super::{Host, World};
use crate::summary::Unplaced;
use crate::workload::App;

pub struct AppRun<'a> {
    pub plan: &'a App,
    name: Name,
    arrived_at: Millis,
    /// Its place among the arrivals, which no policy changes.
    pub number: u64,
    pub stages: Stages<'a>,
    /// The number of the last notice that it has seen.
    pub seen: u64,
    collecting: bool,
}

impl<'a> World<'a> {
    pub(super) fn app(&mut self, id: AppId) -> &mut AppRun<'a> {
        self.apps.get_mut(&id).expect("an app runs until its last task is settled")
    }

    pub(super) fn request(
        &mut self,
        host: &mut impl Host,
        app: AppId,
        request: Request,
    ) -> Result<(), Refusal> {
        host.request(app, self.app(app).seen, request)
    }

    pub(super) fn submit(&mut self, host: &mut impl Host, index: usize, arrived_at: Millis) {
        self.arrived += 1;
        let plan = &self.setup.workload.apps()[index];
        let mut name = plan.name.clone();
        while self.app_names.contains(&name) {
            name = format!("{}#{}", &name[..name.floor_char_boundary(400)], self.arrived).into();
        }
        match host.register_app(AppSpec::new(name.clone(), plan.queue.clone())) {
            Ok(id) => {
                self.app_names.insert(name.clone());
                let stages = Stages::new(&plan.stages);
                self.apps.insert(
                    id,
                    AppRun {
                        plan,
                        name,
                        arrived_at,
                        number: self.arrived,
                        stages,
                        seen: 0,
                        collecting: false,
                    },
                );
                self.open_stages(host, id);
            }
            Err(refusal) => (0..plan.stages.len()).for_each(|stage| {
                self.note_unplaced(
                    plan,
                    stage,
                    plan.stages[stage].tasks.len(),
                    refusal.to_string(),
                );
            }),
        }
    }

    fn note_unplaced(&mut self, plan: &App, stage: usize, tasks: usize, reason: String) {
        let (app, stage) = (plan.name.clone(), plan.stages[stage].name.clone());
        if tasks > 0 {
            self.summary.add_unplaced(Unplaced { app, stage, tasks: tasks as u64, reason });
        }
    }

    pub(super) fn end_delay(&mut self, host: &mut impl Host, id: AppId, stage: usize) {
        self.app(id).stages.end_delay(stage);
        self.open_stages(host, id);
    }

    /// Asks for every stage that can now go, and ends the app after its last.
    fn open_stages(&mut self, host: &mut impl Host, id: AppId) {
        let (hosts, plan) = (&self.setup.workload.hosts, self.app(id).plan);
        while let Some(index) = self.app(id).stages.pop_due() {
            let (stage, stages) = (&plan.stages[index], &mut self.app(id).stages);
            let unblocked = matches!(stages.phases[index], Phase::Blocked)
                && stage.after.iter().all(|earlier| stages.is_done(*earlier));
            let inherits = stage.successor_of.is_some_and(|earlier| !stages.is_done(earlier));
            match &mut stages.phases[index] {
                Phase::Open(run) if run.heirs.is_some() && !inherits => run.heirs = None,
                phase if unblocked && stage.delay_ms > 0 => {
                    *phase = Phase::Delayed;
                    self.agenda.plan(host.now() + stage.delay_ms, Happening::Ready(id, index));
                    continue;
                }
                phase if unblocked || matches!(phase, Phase::Ready) => {
                    *phase = Phase::Open(Box::new(StageRun {
                        backlog: Backlog::new(&stage.tasks, hosts),
                        running: 0,
                        opened_at: host.now(),
                        started: vec![false; stage.tasks.len()],
                        heirs: inherits.then(BTreeSet::new),
                    }));
                }
                _ => continue,
            }
            self.ask(host, id, index);
            self.app(id).stages.close_if_settled(index);
        }
        if self.app(id).stages.all_done()
            && let Some(app) = self.apps.remove(&id)
        {
            self.app_names.remove(&app.name);
            host.finish_app(id);
            self.tally.app_done(plan, host.now() - app.arrived_at);
            self.summary.makespan_ms = host.now();
        }
    }

    /// Sends a stage's whole ask.
    fn ask(&mut self, host: &mut impl Host, id: AppId, index: usize) {
        let (setup, app) = (self.setup, self.app(id));
        let spec = app.plan.stages[index].ask_spec();
        let Some(run) = app.stages.open(index) else { return };
        let holds = |node: &NodeSpec| spec.size.fits_in(&node.capacity) && spec.class.allows(node);
        if !setup.nodes.iter().any(|(_, node)| holds(node)) {
            let size = setup.names.describe(&spec.size);
            return self.abandon(id, index, format!("no node could ever hold a task of {size}"));
        }
        let spec = if run.heirs.is_some() { AskSpec { reuse: Reuse::Only, ..spec } } else { spec };
        let ask = Request::Ask(AskKey(index as u64), spec, run.backlog.demand(true));
        if let Err(refusal) = self.request(host, id, ask) {
            self.abandon(id, index, refusal.to_string());
        }
    }

    fn abandon(&mut self, id: AppId, index: usize, reason: String) {
        let app = self.app(id);
        let (plan, Some(run)) = (app.plan, app.stages.open(index)) else { return };
        let tasks = run.backlog.len() as usize;
        while let Some(task) = run.backlog.find((Locality::Any, &plan.name)) {
            run.backlog.take(task);
        }
        self.note_unplaced(plan, index, tasks, reason);
    }

    /// Nothing runs and nothing will change, so what waits is unplaced. False if nothing waits.
    pub(super) fn give_up(&mut self, host: &mut impl Host) -> bool {
        let before = self.summary.tasks.unplaced;
        let mut ids: Vec<_> = self.apps.keys().copied().collect();
        ids.sort_unstable();
        for id in ids {
            for index in 0..self.app(id).plan.stages.len() {
                // Successors get their turn once the stage before them is given up.
                if self.app(id).stages.open(index).is_some_and(|run| run.heirs.is_none()) {
                    let reason = "its queue's maximum, its hosts or lost nodes left it no room";
                    self.abandon(id, index, reason.into());
                    let cancel = Request::Recount(AskKey(index as u64), Demand::default());
                    let _ = self.request(host, id, cancel);
                    self.app(id).stages.close_if_settled(index);
                }
            }
            self.open_stages(host, id);
        }
        self.summary.tasks.unplaced > before
    }

    pub(super) fn deliver(&mut self, host: &mut impl Host, id: AppId) {
        let Some(app) = self.apps.get_mut(&id).filter(|app| !app.collecting) else { return };
        match app.plan.allocation_latency_ms.unwrap_or(self.setup.settings.allocation_latency_ms) {
            0 => self.collect(host, id),
            latency => {
                app.collecting = true;
                self.agenda.plan(host.now() + latency, Happening::Collect(id));
            }
        }
    }

    pub(super) fn collect(&mut self, host: &mut impl Host, id: AppId) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        let notices = host.collect(id, app.seen);
        (app.seen, app.collecting) = (app.seen + notices.len() as u64, false);

        let (mut grants, mut recounted, mut touched) =
            (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for notice in notices {
            match notice {
                Notice::Granted(ask, _, permit) => grants.push((ask.0 as usize, permit)),
                Notice::Increase(permit) => self.use_increase(host, permit),
                Notice::Ended(container, exit) => {
                    let ended = self.conclude(container, exit);
                    touched.extend(ended.map(|(stage, _)| stage));
                    recounted.extend(ended.filter(|(_, again)| *again).map(|(stage, _)| stage));
                }
                Notice::Changed(..) | Notice::Recovered(..) => {}
            }
        }
        recounted.extend(grants.iter().map(|(stage, _)| *stage));
        self.assign(host, id, grants);
        recounted.into_iter().for_each(|stage| self.recount(host, id, stage));
        let closed = touched.iter().filter(|stage| self.app(id).stages.close_if_settled(**stage));
        if closed.count() > 0 {
            self.open_stages(host, id);
        }
    }

    /// Gives out containers level by level, so that none takes a task that another is closer to.
    fn assign(&mut self, host: &mut impl Host, id: AppId, mut grants: Vec<(usize, Permit)>) {
        for level in [Locality::Node, Locality::Rack, Locality::Any] {
            grants.retain(|(stage, permit)| !self.try_launch(host, id, *stage, permit, level));
        }
        for (_, surplus) in grants {
            // It may have been lost with its node already.
            let _ = self.request(host, id, Request::Release(surplus.container));
        }
    }

    fn recount(&mut self, host: &mut impl Host, id: AppId, stage: usize) {
        let demand = self.app(id).stages.open(stage).map(|run| run.backlog.demand(false));
        let recount = Request::Recount(AskKey(stage as u64), demand.unwrap_or_default());
        if self.request(host, id, recount).is_err() {
            self.ask(host, id, stage);
        }
    }
}
