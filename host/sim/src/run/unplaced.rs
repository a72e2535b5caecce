//! Work that never runs, and the reason for it.

use loomyard_core::{AppId, AskKey, Class, Demand, LabelRule, NodeSpec, Request, Resources};
use rustc_hash::FxHashMap;

use super::{Host, World};
use crate::Setup;
use crate::results::{AppResult, History, TaskResult};
use crate::summary::Unplaced;
use crate::workload::Stage;

fn suits(node: &NodeSpec, stage: &Stage) -> bool {
    stage.size.fits_in(&node.capacity) && stage.class.allows(node)
}

impl Setup<'_> {
    fn any_node(&self, test: impl Fn(&NodeSpec) -> bool) -> bool {
        self.nodes.iter().any(|(_, node)| test(node))
    }

    /// None if some node could run the stage's tasks, were it empty.
    pub(super) fn why_no_node_suits(&self, stage: &Stage) -> Option<String> {
        if self.any_node(|node| suits(node, stage)) {
            return None;
        }
        let size = self.names.describe(&stage.size);
        Some(if !self.any_node(|node| stage.size.fits_in(&node.capacity)) {
            format!("no node could ever hold a task of {size}, since {}", self.shortage(stage))
        } else if !self.any_node(|node| stage.class.allows(node)) {
            self.why_no_node_is_allowed(&stage.class)
        } else {
            format!("the nodes that its label rules and tolerations allow are too small for {size}")
        })
    }

    fn shortage(&self, stage: &Stage) -> String {
        let largest = self.nodes.iter().map(|(_, node)| node.capacity.clone());
        let largest = largest.reduce(|most, own| most.max(&own)).unwrap_or_default();
        let mut resources = self.names.names().enumerate();
        match resources.find(|(index, _)| stage.size.get(*index) > largest.get(*index)) {
            Some((index, name)) if largest.get(index) == 0 => format!("none has any {name}"),
            Some((index, _)) => {
                let most = Resources::ZERO.with(index, largest.get(index));
                format!("none has more than {}", self.names.describe(&most))
            }
            None => "none has enough of each at once".into(),
        }
    }

    fn why_no_node_is_allowed(&self, class: &Class) -> String {
        if class.foreign.is_some() {
            return "its node selector, node affinity or tolerations rule out every node".into();
        }
        let any_passes = |rules: &[LabelRule]| {
            let untainted = |node: &NodeSpec| Class {
                requires: rules.into(),
                tolerates: node.taints.clone(),
                ..Class::default()
            };
            self.any_node(|node| untainted(node).allows(node))
        };
        match class.requires.iter().find(|rule| !any_passes(std::slice::from_ref(rule))) {
            Some(LabelRule { key, values, not }) => {
                let values = Vec::from_iter(values.iter().map(|value| format!("`{value}`")));
                let with = if values.is_empty() { "" } else { " with the value " };
                let label = format!("the label `{key}`{with}{}", values.join(" or "));
                match not {
                    true => format!("every node has {label}, which it rules out"),
                    false => format!("no node has {label}, which it requires"),
                }
            }
            None if any_passes(&class.requires) => {
                "every node that it could use has a taint that it does not tolerate".into()
            }
            None => "no one node passes all of its label rules".into(),
        }
    }
}

impl World<'_> {
    /// The scheduler would not register it.
    pub(super) fn refuse_app(&mut self, mut result: AppResult<'_>, reason: &str) {
        for stage in &result.plan.stages {
            for index in 0..stage.tasks.len() as u32 {
                let (app, history) = (&result, History::default());
                let task =
                    TaskResult { app, stage, index, asked_ms: None, history, completion: None };
                self.observer.task(&task);
            }
            self.note_unplaced(&result.plan.name, stage, stage.tasks.len() as u64, reason.into());
            result.unplaced_tasks += stage.tasks.len() as u64;
        }
        self.settle_app(&result);
    }

    /// Gives up the tasks of an open stage that have no container.
    pub(super) fn abandon(&mut self, id: AppId, stage: usize, reason: String) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        let (plan, Some(run)) = (app.result.plan, app.stages.open(stage)) else { return };
        let (stage, tasks) = (&plan.stages[stage], u64::from(run.waiting.len()));
        app.result.unplaced_tasks += tasks;
        while let Some(index) = run.waiting.first() {
            run.waiting.take(index);
            let (app, asked_ms, history) = (&app.result, Some(run.opened_at), run.history(index));
            self.observer.task(&TaskResult {
                app,
                stage,
                index,
                asked_ms,
                history,
                completion: None,
            });
        }
        self.note_unplaced(&plan.name, stage, tasks, reason);
    }

    fn note_unplaced(&mut self, app: &str, stage: &Stage, tasks: u64, reason: String) {
        if tasks > 0 {
            let (app, stage) = (app.into(), stage.name.clone());
            self.summary.add_unplaced(Unplaced { app, stage, tasks, reason });
        }
    }

    /// Nothing runs and nothing will change, so what waits is unplaced. False if nothing waits.
    /// `reasons` has those that the scheduler gave, by app and stage.
    pub(super) fn give_up(
        &mut self,
        host: &mut impl Host,
        mut reasons: FxHashMap<(AppId, usize), String>,
    ) -> bool {
        let before = self.summary.tasks.unplaced;
        let mut ids: Vec<_> = self.apps.keys().copied().collect();
        ids.sort_unstable();
        for id in ids {
            for index in 0..self.app(id).result.plan.stages.len() {
                // Successors get their turn once the stage before them is given up.
                if self.app(id).stages.open(index).is_some_and(|run| run.heirs.is_none()) {
                    let reason = reasons.remove(&(id, index));
                    let reason = reason.unwrap_or_else(|| self.why_still_waiting(id, index).into());
                    self.abandon(id, index, reason);
                    let cancel = Request::Recount(AskKey(index as u64), Demand::default());
                    let _ = self.request(host, id, cancel);
                    self.app(id).stages.close_if_settled(index);
                }
            }
            self.open_stages(host, id);
        }
        self.summary.tasks.unplaced > before
    }

    /// Some node suits the stage, or it would not have been asked for.
    fn why_still_waiting(&mut self, id: AppId, index: usize) -> &'static str {
        let app = self.app(id);
        let stage = &app.result.plan.stages[index];
        let wanted = app.stages.open(index).map(|run| run.waiting.demand(true).hosts);
        let is_wanted = |name| wanted.as_ref().and_then(|hosts| hosts.get(name)) > Some(&0);
        let nodes = self.setup.nodes.iter().zip(&self.machines);
        let mut usable =
            nodes.filter(|((_, spec), machine)| machine.up && suits(spec, stage)).peekable();
        if usable.peek().is_none() {
            "every node that could run it has failed for good"
        } else if !stage.relax_locality && !usable.any(|((node, _), _)| is_wanted(&node.name)) {
            "its tasks may run only on their own hosts, and none of those is a node that can run them"
        } else if stage.gang.is_some() {
            "its gang was never granted whole, for want of room or because of a limit such as its queue's maximum"
        } else {
            "a node has room, but the scheduler's settings, such as its queue's maximum, do not allow it"
        }
    }
}
