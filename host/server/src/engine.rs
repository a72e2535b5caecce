//! The one thread that owns the scheduler and the store.
//!
//! It takes whatever jobs are waiting, runs one pass, commits once, and only then answers.

use std::collections::HashMap;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant, SystemTime};

use loomyard_core::{AppId, Custody, Event, Ledger, Millis, Scheduler};
use tokio::sync::oneshot;

use crate::jobs::{GROUP, Jobs};
use crate::recorder::Recorder;
use crate::relay::Linkage;
use crate::revisions::Revisions;
use crate::store::{Change, Kind, Store, StoreError};
use crate::trials::Trial;
use crate::views::Audit;

/// How long what no one waits for may stay uncommitted, when a cluster keeps the record.
const LAZY: Duration = Duration::from_secs(1);

pub struct State {
    pub scheduler: Scheduler,
    pub revisions: Revisions,
    pub trials: Vec<Trial>,
    pub recorder: Recorder,
    pub store: Store,
    pub audit: Audit,
    pub linkage: Linkage,
    /// The daemon's own rows for the next commit.
    pub changes: Vec<Change>,
    /// Why the watched folder was last refused.
    pub watch_failure: Option<String>,
    /// Long polls, each woken by dropping its sender.
    waiters: HashMap<AppId, Vec<oneshot::Sender<()>>>,
}

pub fn wall_clock() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}

impl State {
    /// `record_bytes` is the room for the record of the workload.
    pub fn open(scheduler: Scheduler, store: Store, record_bytes: u64) -> Result<Self, StoreError> {
        let (revisions, recorder) =
            (Revisions::new(store.load(Kind::Revision)?), Recorder::open(&store, record_bytes)?);
        let (trials, audit, linkage, changes, watch_failure, waiters) = Default::default();
        Ok(Self {
            scheduler,
            revisions,
            trials,
            recorder,
            store,
            audit,
            linkage,
            changes,
            watch_failure,
            waiters,
        })
    }

    pub fn ledger(&mut self) -> &mut Ledger {
        self.scheduler.ledger_mut()
    }

    /// Resolves when the app next has news, or ends.
    pub fn wait_for(&mut self, app: AppId) -> oneshot::Receiver<()> {
        let (waiters, (sender, receiver)) =
            (self.waiters.entry(app).or_default(), oneshot::channel());
        waiters.retain(|waiter| !waiter.is_closed());
        waiters.push(sender);
        receiver
    }

    pub fn wake(&mut self, app: AppId) {
        self.waiters.remove(&app);
    }

    /// Hands what the ledger has observed to the experiments and the record.
    pub fn observe(&mut self) {
        let observed = self.ledger().take_observations();
        self.trials
            .iter_mut()
            .for_each(|trial| trial.experiment.advance(&mut self.scheduler, &observed));
        self.recorder.record(self.scheduler.ledger(), observed);
    }

    pub fn pass(&mut self, between: &mut dyn FnMut(&mut Ledger)) {
        self.observe();
        self.scheduler.schedule_with(between);
        self.observe();
        self.note_ejections();
    }

    pub fn commit(&mut self) -> Result<(), StoreError> {
        self.observe();
        self.save_trials();
        self.recorder.flush(&mut self.changes);
        let books = self.scheduler.ledger_mut().take_changes().map(Change::of_books);
        self.store.commit(books.chain(self.changes.drain(..)))
    }

    fn take_events(&mut self, events: &mut Vec<Event>) {
        self.ledger().take_events(events);
        for event in events.drain(..) {
            let ledger = self.scheduler.ledger();
            match event {
                Event::News(app) => self.wake(app),
                Event::AppExpired(app) => {
                    tracing::warn!(%app, "an app expired");
                    self.wake(app);
                }
                Event::NodeLost(node) => {
                    tracing::warn!(node = &*ledger.node(node).name, "a node was lost");
                }
                other => tracing::trace!(event = ?other),
            }
        }
    }

    /// Runs until every handle is gone, or the store fails. The books are then ahead of the store,
    /// so nothing more may be answered.
    pub fn run(mut self, jobs: &Jobs) -> Result<(), StoreError> {
        // Time runs on from here even if the system's clock is set back or forward.
        let (start, started_at) = (Instant::now(), self.ledger().now().max(wall_clock()));
        let now = || started_at + start.elapsed().as_millis() as Millis;
        let (mut events, mut idle, mut committed) = (Vec::new(), Duration::ZERO, start);
        let in_charge = self.ledger().config().custody == Custody::Host;
        loop {
            let first = match jobs.recv_timeout(idle) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                received => received.ok(),
            };
            let opened = Instant::now();
            self.ledger().advance(now());
            let more =
                std::iter::from_fn(|| (opened.elapsed() < GROUP).then(|| jobs.try_recv().ok())?);
            let group: Vec<_> =
                first.into_iter().chain(more).filter_map(|job| job(&mut self)).collect();
            if in_charge {
                self.pass(&mut |_| {});
            } else {
                self.observe();
            }
            self.take_events(&mut events);
            let answers: Vec<_> = group.into_iter().map(|job| job(&mut self)).collect();
            self.note_ejections();
            if in_charge || !answers.is_empty() || committed.elapsed() >= LAZY {
                self.commit()?;
                committed = Instant::now();
            }
            answers.into_iter().for_each(|answer| answer());
            let due =
                self.ledger().next_deadline().into_iter().chain(self.next_trial_deadline()).min();
            idle =
                due.map_or(Duration::MAX, |due| Duration::from_millis(due.saturating_sub(now())));
            idle = if in_charge { idle } else { idle.min(LAZY) };
        }
    }
}
