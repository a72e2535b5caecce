//! The one thread that owns the scheduler.
//!
//! In each turn it takes the jobs that are waiting, decides for a few milliseconds, and hands what
//! changed to the writer, which answers the jobs once that is durable. A long pass takes many turns.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use loomyard_core::{AppId, Custody, Event, Ledger, Observation, Scheduler};
use loomyard_store::{Change, Store, StoreError};
use tokio::sync::{oneshot, watch};

use crate::clock::Clock;
use crate::heartbeats::Heartbeats;
use crate::jobs::{AfterCommit, GROUP, Job, Jobs};
use crate::recorder::Recorder;
use crate::relay::Linkage;
use crate::revisions::Revisions;
use crate::trials::Trial;
use crate::views::Audit;
use crate::vitals::Vitals;
use crate::writer::Commit;

/// A pass pauses at its first decision after this long, so that waiting jobs are served.
const SLICE: Duration = Duration::from_millis(10);
/// The engine takes a turn and reaches the writer at least this often, which shows that both work.
const PULSE: Duration = Duration::from_millis(250);
/// No more of one turn than this counts as time in which the daemon listened.
const ORDINARY_TURN: Duration = Duration::from_millis(100);
/// While the engine is behind, one part in this many of its time counts. Callers are then served
/// slowly, and yet a node that has died must be noticed in the end.
const BEHIND_DISCOUNT: u32 = 10;

/// A further long poll ends the app's oldest, so that one app cannot use up `max_requests`.
const POLLS_PER_APP: usize = 8;

pub struct State {
    pub scheduler: Scheduler,
    pub clock: Clock,
    pub revisions: Revisions,
    pub trials: Vec<Trial>,
    pub recorder: Recorder,
    pub audit: Audit,
    pub linkage: Linkage,
    pub heartbeats: Arc<Heartbeats>,
    pub vitals: Arc<Vitals>,
    /// The daemon's own rows for the next commit.
    pub changes: Vec<Change>,
    /// Why the watched folder was last refused.
    pub watch_failure: Option<String>,
    /// Long polls, each woken by dropping its sender.
    waiters: HashMap<AppId, Vec<oneshot::Sender<()>>>,
    /// Sent to when there is nothing left to decide.
    pub decided: watch::Sender<()>,
    /// Since when the engine has had a paused pass, or more jobs than a turn takes.
    pub behind_since: Option<Instant>,
}

impl State {
    /// `record_bytes` is the room for the record of the workload.
    pub fn open(
        mut ledger: Ledger,
        store: &Store,
        record_bytes: u64,
        vitals: Arc<Vitals>,
    ) -> Result<Self, StoreError> {
        let (revisions, recorder) = (Revisions::open(store)?, Recorder::open(store, record_bytes)?);
        let (trials, audit, linkage, heartbeats, changes, watch_failure, waiters, decided) =
            Default::default();
        Ok(Self {
            clock: Clock::start(&mut ledger),
            scheduler: Scheduler::new(ledger),
            revisions,
            trials,
            recorder,
            audit,
            linkage,
            heartbeats,
            vitals,
            changes,
            watch_failure,
            waiters,
            decided,
            behind_since: None,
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
        waiters.drain(..waiters.len().saturating_sub(POLLS_PER_APP));
        receiver
    }

    pub fn wake(&mut self, app: AppId) {
        self.waiters.remove(&app);
    }

    /// Hands what the ledger has observed to the experiments and the record.
    pub fn observe(&mut self) {
        let observed = self.ledger().take_observations();
        for (_, observation) in &observed {
            if let Observation::Node { name, live: false } = observation {
                tracing::warn!(node = &**name, "a node was lost");
                self.heartbeats.note_news_for(name);
            }
        }
        self.trials
            .iter_mut()
            .for_each(|trial| trial.experiment.advance(&mut self.scheduler, &observed));
        self.recorder.record(self.scheduler.ledger(), observed);
    }

    /// Decides until nothing is left to decide, or `slice` has passed.
    pub fn decide(&mut self, slice: Duration, between: &mut dyn FnMut(&mut Ledger)) {
        self.observe();
        let (vitals, start) = (&self.vitals, Instant::now());
        if !vitals.wants_engine_back() {
            let mut pause = || start.elapsed() >= slice || vitals.wants_engine_back();
            self.scheduler.schedule_until(between, &mut pause);
        }
        self.observe();
        self.note_ejections();
    }

    /// The rows for all that has changed since the last call.
    pub fn take_changes(&mut self) -> Vec<Change> {
        self.observe();
        self.save_trials();
        self.recorder.flush(&mut self.changes);
        Change::of_books(self.scheduler.ledger_mut(), &mut self.changes);
        std::mem::take(&mut self.changes)
    }

    fn take_events(&mut self) {
        let mut events = Vec::new();
        self.ledger().take_events(&mut events);
        for event in events {
            match event {
                Event::News(app) => self.wake(app),
                Event::Orders(node) => {
                    self.heartbeats.note_news_for(&self.scheduler.ledger().node(node).name);
                }
                Event::AppExpired(app) => {
                    tracing::warn!(%app, "an app expired");
                    self.wake(app);
                }
                other => tracing::trace!(event = ?other),
            }
        }
    }

    /// Runs until it is told to stop, or the writer has failed.
    pub fn run(mut self, jobs: &Jobs, writer: &SyncSender<Commit>) {
        let in_charge = self.ledger().config().custody == Custody::Host;
        let (mut idle, mut sent_at, mut woke_at) = (Duration::ZERO, Instant::now(), Instant::now());
        loop {
            let (asleep, first) = (Instant::now(), jobs.recv_timeout(idle));
            let is_last = jobs.is_closed();
            let busy = asleep - std::mem::replace(&mut woke_at, Instant::now());
            let deaf = self.deafness(busy, woke_at - asleep, idle);
            self.clock.advance(self.scheduler.ledger_mut(), deaf);
            self.heartbeats.pass_on(self.scheduler.ledger_mut());

            let answers = self.turn(first, jobs, in_charge);
            // Where another system keeps the record, no one waits for most changes.
            let is_due = is_last || !answers.is_empty() || sent_at.elapsed() >= PULSE;
            let changes = if in_charge || is_due { self.take_changes() } else { Vec::new() };
            if is_due || !changes.is_empty() {
                if writer.send(Commit { changes, answers }).is_err() || is_last {
                    return;
                }
                sent_at = Instant::now();
            }
            idle = self.time_to_next_turn(in_charge);
        }
    }

    /// For how much of the last turn, and of the sleep after it, the daemon could not listen.
    fn deafness(&self, busy: Duration, slept: Duration, meant_to_sleep: Duration) -> Duration {
        if self.vitals.is_turning_away() {
            return busy + slept;
        }
        let counted = if self.behind_since.is_some() { busy / BEHIND_DISCOUNT } else { busy };
        // Sleeping for much longer than was meant shows that the process was suspended.
        busy - counted.min(ORDINARY_TURN) + slept.saturating_sub(meant_to_sleep + ORDINARY_TURN)
    }

    fn turn(&mut self, first: Option<Job>, jobs: &Jobs, in_charge: bool) -> Vec<AfterCommit> {
        let opened = Instant::now();
        let more = std::iter::from_fn(|| (opened.elapsed() < GROUP).then(|| jobs.try_recv())?);
        let group: Vec<_> = first.into_iter().chain(more).filter_map(|job| job(self)).collect();
        let is_full = opened.elapsed() >= GROUP;
        if in_charge {
            self.decide(SLICE, &mut |_| {});
        } else {
            self.observe();
        }
        self.take_events();
        if !self.scheduler.has_work() {
            // It fails only if no one is waiting.
            let _ = self.decided.send(());
        }
        let is_behind = is_full || self.scheduler.has_work();
        self.behind_since = is_behind.then(|| self.behind_since.unwrap_or(opened));
        group.into_iter().map(|job| job(self)).collect()
    }

    fn time_to_next_turn(&self, in_charge: bool) -> Duration {
        if in_charge && self.scheduler.has_work() && !self.vitals.wants_engine_back() {
            return Duration::ZERO;
        }
        let due =
            self.scheduler.ledger().next_deadline().into_iter().chain(self.next_trial_deadline());
        due.map(|due| Duration::from_millis(due.saturating_sub(self.clock.now())))
            .fold(PULSE, Ord::min)
    }
}
