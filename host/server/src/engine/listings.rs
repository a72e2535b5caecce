//! Taking the censuses of apps, nodes and queues, and looking at one app or node.

use std::collections::BTreeMap;
use std::sync::Arc;

use loomyard_core::ledger::{App, Ask, Node};
use loomyard_core::{Ledger, PendingReason, ReasonSurvey, ResourceNames};

use crate::engine::census::{AppCensus, AppRow, AppWait, Census, cause_name};
use crate::engine::queue_views::standings;
use crate::engine::state::State;
use crate::engine::views::{node_viewer, urgency};
use crate::wire::{Amounts, AppDetail, AppView, Id, NodeDetail, NodeView, QueueStanding, Timeline};

fn census<T>(ledger: &Ledger, rows: impl IntoIterator<Item = T>) -> Census<T> {
    Census { at_ms: ledger.wall_time(ledger.now()), rows: Vec::from_iter(rows) }
}

/// `note` is told the reason of each of the app's asks that waits.
fn app_row(
    ledger: &Ledger,
    app: &App,
    survey: &mut ReasonSurvey<'_>,
    mut note: impl FnMut(&Ask, Option<PendingReason>),
) -> AppRow {
    let asks = app.books.asks.values().filter_map(|id| ledger.ask_by_id(*id));
    let mut asks = Vec::from_iter(asks.filter(|ask| ask.pending > 0));
    asks.sort_unstable_by_key(urgency);
    let mut misfit = None;
    let waits = asks.into_iter().map(|ask| {
        let (cause, longest_ms) = (survey.reason(ask), ledger.now() - ask.pending_since);
        note(ask, cause);
        misfit = misfit.or_else(|| survey.misfit(ask, cause));
        AppWait { pending: ask.pending.into(), longest_ms, cause }
    });
    let wait = waits.reduce(|first, next| AppWait {
        pending: first.pending + next.pending,
        longest_ms: first.longest_ms.max(next.longest_ms),
        ..first
    });
    AppRow {
        id: app.id,
        spec: app.spec.clone(),
        containers: app.live_containers(),
        charge: app.account().charge.clone(),
        share: app.account().charge.dominant_share(ledger.capacity()),
        arrived_ms: ledger.wall_time(app.arrived_at),
        misfit,
        wait,
    }
}

impl AppRow {
    pub fn state(&self) -> &'static str {
        match (self.wait, self.containers) {
            (Some(_), _) => "waiting",
            (None, 0) => "idle",
            (None, _) => "running",
        }
    }

    pub fn view(&self, names: &ResourceNames) -> AppView {
        AppView {
            name: self.spec.name.clone(),
            id: Id(self.id.0),
            queue: self.spec.queue.clone(),
            user: self.spec.user.clone(),
            importance: self.spec.importance,
            state: self.state().into(),
            cause: self.wait.map(|wait| cause_name(wait.cause)),
            misfit: self.misfit.map(|own| own.name().into()),
            containers: self.containers,
            charge: Amounts::of(&self.charge, names),
            share: self.share,
            pending: self.wait.map_or(0, |wait| wait.pending),
            waited_ms: self.wait.map(|wait| wait.longest_ms),
            arrived_ms: self.arrived_ms,
        }
    }
}

impl State {
    pub fn app_census(&mut self) -> Arc<AppCensus> {
        let Self { scheduler, censuses, .. } = self;
        censuses.apps.get(|| {
            let (ledger, mut survey, mut pending) =
                (scheduler.ledger(), scheduler.survey_reasons(), BTreeMap::new());
            // The oldest come first, so that the survey's budget goes to them.
            let mut apps =
                Vec::from_iter(ledger.apps().filter(|app| !app.finished).map(|app| (app.id, app)));
            apps.sort_unstable_by_key(|(id, _)| *id);
            let rows = apps.into_iter().map(|(_, app)| {
                app_row(ledger, app, &mut survey, |ask, cause| {
                    *pending.entry((app.spec.queue.clone(), cause)).or_default() +=
                        u64::from(ask.pending);
                })
            });
            AppCensus { apps: census(ledger, rows), pending }
        })
    }

    pub fn node_census(&mut self) -> Arc<Census<NodeView>> {
        let ledger = self.scheduler.ledger();
        self.censuses.nodes.get(|| census(ledger, ledger.known_nodes().map(node_viewer(ledger))))
    }

    pub fn queue_census(&mut self) -> Arc<Census<QueueStanding>> {
        let ledger = self.scheduler.ledger();
        self.censuses.queues.get(|| census(ledger, standings(ledger)))
    }

    /// `page` is the offset and the limit for its containers.
    pub fn app_detail(&self, app: &App, page: (usize, usize)) -> AppDetail {
        let (ledger, mut survey) = (self.scheduler.ledger(), self.scheduler.survey_reasons());
        AppDetail {
            app: app_row(ledger, app, &mut survey, |_, _| ()).view(ledger.names()),
            placed: self.page_of_containers(ledger.containers_of(app), page),
        }
    }

    /// `page` is the offset and the limit for its containers.
    pub fn node_detail(&self, own: &Node, page: (usize, usize)) -> NodeDetail {
        let ledger = self.scheduler.ledger();
        let reservers = own.reservations().iter().filter_map(|kept| ledger.app(kept.app));
        let mut reserved_for = Vec::from_iter(reservers.map(|app| app.spec.name.clone()));
        reserved_for.dedup();
        NodeDetail {
            node: node_viewer(ledger)(own),
            capacity: Amounts::of(&own.spec.capacity, ledger.names()),
            charge: Amounts::of(&own.account().charge, ledger.names()),
            labels: own.spec.labels.clone(),
            taints: own.spec.taints.clone(),
            signals: ledger.signals_on(own.id).map(|(name, value)| (name.clone(), value)).collect(),
            reserved_for,
            placed: self.page_of_containers(
                own.containers().iter().filter_map(|id| ledger.container(*id)),
                page,
            ),
        }
    }

    pub fn timeline(&self) -> Timeline {
        let latest = self.activity.point(self.scheduler.ledger());
        Timeline { points: self.activity.timeline.iter().cloned().chain([latest]).collect() }
    }
}
