//! The scheduler's own reasons for work that will never start, in a replay's words.

use loomyard_core::{AppId, AskKey, Explanation, GangStatus, MEMORY, PendingReason, Scheduler};
use loomyard_experiments::metric::counted;
use rustc_hash::FxHashMap;

use super::World;

impl World<'_> {
    /// Why each stage waits, where that is for its gang or for its turn. All are asked at once,
    /// because giving one up changes the answer for the next.
    pub(super) fn pending_reasons(
        &self,
        scheduler: &Scheduler,
    ) -> FxHashMap<(AppId, usize), String> {
        let apps = self.apps.iter().filter(|_| self.is_ordered);
        let stages = apps.flat_map(|(id, app)| (0..app.stages.phases.len()).map(|own| (*id, own)));
        stages.filter_map(|own| Some((own, self.why_pending(scheduler, own.0, own.1)?))).collect()
    }

    fn why_pending(&self, scheduler: &Scheduler, id: AppId, stage: usize) -> Option<String> {
        let ask = scheduler.ledger().ask(id, AskKey(stage as u64))?;
        let Explanation { cause, gang, behind, .. } =
            scheduler.explain(ask.id, &mut scheduler.explainer(id))?;
        match cause {
            PendingReason::GangIncomplete => Some(self.why_incomplete(id, stage, &gang?)),
            PendingReason::GangNeverFits => {
                Some(format!("its gang could never fit: {}", self.shortfall(&gang?)))
            }
            PendingReason::GangOverLimit => Some(format!(
                "its gang could never fit: it needs {} at once, which is past its queue's maximum",
                counted(gang?.need.into(), "task")
            )),
            PendingReason::GangNoRoom => {
                Some(format!("its gang has no room: {}", self.shortfall(&gang?)))
            }
            PendingReason::Behind => {
                let ahead = behind.and_then(|app| self.apps.get(&app));
                let ahead = ahead.map(|app| format!("app `{}`", app.result.plan.name));
                let ahead = ahead.unwrap_or_else(|| "other work".into());
                Some(format!("it may not overtake {ahead}, which cannot start"))
            }
            PendingReason::HeldByOrder => Some("the order policy holds its app back".into()),
            _ => None,
        }
    }

    fn why_incomplete(&self, id: AppId, stage: usize, gang: &GangStatus) -> String {
        let plan = self.apps[&id].result.plan;
        let mut members = plan.gang_stages(stage).map(|member| &plan.stages[member]);
        match members.find_map(|own| Some((&own.name, self.setup.why_no_node_suits(own)?))) {
            Some((name, why)) => format!("its gang could never fit: for stage `{name}`, {why}"),
            None => format!(
                "its gang needs {} at once, and only {} could be asked for",
                counted(gang.need.into(), "task"),
                gang.pending
            ),
        }
    }

    fn shortfall(&self, gang: &GangStatus) -> String {
        let need = counted(gang.need.into(), "task");
        let within = gang.within.as_ref().map(|label| format!(" within one `{label}`"));
        // A job that is divided evenly has parts of an odd number of bytes.
        let memory = gang.lacks.get(MEMORY).checked_next_multiple_of(1 << 20).unwrap_or(u64::MAX);
        let lacks = gang.lacks.with(MEMORY, memory);
        let lacks = (!lacks.is_zero())
            .then(|| format!(". The rest come to {}", self.setup.names.describe(&lacks)));
        let [within, lacks] = [within, lacks].map(Option::unwrap_or_default);
        format!("it needs {need} at once{within}, and there is room for {}{lacks}", gang.with_room)
    }
}
