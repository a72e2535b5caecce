//! The one thread that owns the scheduler and the store.
//!
//! It takes whatever jobs are waiting, runs one pass, commits once, and only then answers.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::time::{Duration, Instant, SystemTime};

use crate::relay::Linkage;
use loomyard_core::{AppId, Custody, Event, Ledger, Millis, Scheduler};
use tokio::sync::oneshot;

use crate::problem::Failure;
use crate::recorder::Recorder;
use crate::revisions::Revisions;
use crate::store::{Change, Kind, Store, StoreError};
use crate::trials::Trial;
use crate::views::Audit;

/// How many jobs may wait. Past that, requests are refused.
const QUEUE: usize = 4096;
/// A group stops taking jobs after this long, so that its first is not kept waiting.
const GROUP: Duration = Duration::from_millis(20);

/// How long what no one waits for may stay uncommitted, when a cluster keeps the record.
const LAZY: Duration = Duration::from_secs(1);

/// A job runs in three parts: before the pass, after it, and after the commit.
/// One that need not be durable has only the first.
type Job = Box<dyn FnOnce(&mut State) -> Option<AfterPass> + Send>;
type AfterPass = Box<dyn FnOnce(&mut State) -> AfterCommit>;
type AfterCommit = Box<dyn FnOnce()>;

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
                    tracing::warn!(
                        node = &*ledger.nodes()[node.0 as usize].name,
                        "a node was lost"
                    );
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
            let first = match jobs.0.recv_timeout(idle) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                received => received.ok(),
            };
            let opened = Instant::now();
            self.ledger().advance(now());
            let more = std::iter::from_fn(|| {
                (opened.elapsed() < GROUP).then(|| jobs.0.try_recv().ok())?
            });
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

/// The engine's end of the queue.
pub struct Jobs(Receiver<Job>);

/// Sends jobs to the engine.
#[derive(Clone)]
pub struct Handle(SyncSender<Job>);

pub fn queue() -> (Handle, Jobs) {
    let (sender, receiver) = mpsc::sync_channel(QUEUE);
    (Handle(sender), Jobs(receiver))
}

fn stopped<E>(_: E) -> Failure {
    Failure::unavailable("the daemon is stopping, and may not have done this; try again")
}

impl Handle {
    fn send<A: 'static, R: Send + 'static>(
        &self,
        before: impl FnOnce(&mut State) -> A + Send + 'static,
        after: impl FnOnce(&mut State, A) -> R + Send + 'static,
    ) -> Result<oneshot::Receiver<R>, Failure> {
        let (sender, receiver) = oneshot::channel();
        let job: Job = Box::new(move |state| {
            let applied = before(state);
            Some(Box::new(move |state| {
                let answer = after(state, applied);
                Box::new(move || drop(sender.send(answer)))
            }))
        });
        self.0.try_send(job).map(|()| receiver).map_err(|error| match error {
            TrySendError::Full(_) => Failure::overloaded(),
            TrySendError::Disconnected(_) => stopped(()),
        })
    }

    /// Answers without waiting for a pass or a commit.
    pub async fn at_once<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        let (sender, receiver) = oneshot::channel();
        let mut job: Job = Box::new(move |state| {
            drop(sender.send(work(state)));
            None
        });
        // There is one driver, and a flood of other requests must not end its stream.
        while let Err(TrySendError::Full(back)) = self.0.try_send(job) {
            job = back;
            tokio::time::sleep(GROUP).await;
        }
        receiver.await.map_err(stopped)
    }

    /// Runs `before`, a pass and `after`, and returns once all of it is durable.
    pub async fn around_pass<A: 'static, R: Send + 'static>(
        &self,
        before: impl FnOnce(&mut State) -> A + Send + 'static,
        after: impl FnOnce(&mut State, A) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        self.send(before, after)?.await.map_err(stopped)
    }

    pub async fn apply<R: Send + 'static>(
        &self,
        command: impl FnOnce(&mut State) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        self.around_pass(command, |_, answer| answer).await
    }

    /// Looks at the books as a pass has left them.
    pub async fn view<R: Send + 'static>(
        &self,
        view: impl FnOnce(&mut State) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        self.around_pass(|_| (), |state, ()| view(state)).await
    }

    /// As [`apply`](Self::apply), from a thread that may block.
    pub fn apply_blocking<R: Send + 'static>(
        &self,
        command: impl FnOnce(&mut State) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        self.send(command, |_, answer| answer)?.blocking_recv().map_err(stopped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_refuses_at_once_and_a_stopped_engine_says_so() {
        let (handle, jobs) = queue();
        let send =
            || handle.send(|_| (), |_, ()| ()).map(drop).map_err(|failure| failure.problem.code);
        assert!((0..QUEUE).all(|_| send().is_ok()));
        assert_eq!(send(), Err("overloaded".into()));
        drop(jobs);
        assert_eq!(send(), Err("unavailable".into()));
    }
}
