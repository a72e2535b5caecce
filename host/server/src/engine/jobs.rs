//! The queue by which other threads reach the engine.

use std::convert::identity;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::base::failure::Failure;
use crate::base::vitals::Vitals;
use crate::engine::state::State;
use crate::store::writer::AfterCommit;

/// How many jobs may wait. Past that, requests are refused.
const QUEUE: usize = 4096;
/// A turn stops taking jobs after this long, so that its first job is not kept waiting.
pub const GROUP: Duration = Duration::from_millis(20);

/// A job runs in three parts: before the engine decides, after that, and after the commit. A job
/// that need not be durable has only the first part.
pub type Job = Box<dyn FnOnce(&mut State) -> Option<AfterPass> + Send>;
type AfterPass = Box<dyn FnOnce(&mut State) -> AfterCommit>;

/// The engine's end of the queue.
pub struct Jobs {
    receiver: Receiver<Job>,
    closed: Arc<AtomicBool>,
}

impl Jobs {
    pub fn recv_timeout(&self, timeout: Duration) -> Option<Job> {
        self.receiver.recv_timeout(timeout).ok()
    }

    pub fn try_recv(&self) -> Option<Job> {
        self.receiver.try_recv().ok()
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }
}

/// Sends jobs to the engine.
#[derive(Clone)]
pub struct EngineHandle {
    sender: SyncSender<Job>,
    closed: Arc<AtomicBool>,
    vitals: Arc<Vitals>,
    viewing: Arc<tokio::sync::Mutex<()>>,
}

pub fn queue(vitals: Arc<Vitals>) -> (EngineHandle, Jobs) {
    let ((sender, receiver), closed) = (mpsc::sync_channel(QUEUE), Arc::<AtomicBool>::default());
    (
        EngineHandle { sender, closed: closed.clone(), vitals, viewing: Arc::default() },
        Jobs { receiver, closed },
    )
}

fn stopped<E>(_: E) -> Failure {
    Failure::unavailable("the daemon is stopping, and may not have done this; try again")
}

/// A job's result, which must not be acted on until the job's commit is durable.
pub struct Uncommitted<R> {
    result: oneshot::Receiver<R>,
    committed: oneshot::Receiver<()>,
}

impl<R> Uncommitted<R> {
    /// Passes the result through `prepare` while the commit is being written, and waits for that.
    pub async fn durably<T>(self, prepare: impl FnOnce(R) -> T) -> Result<T, Failure> {
        let prepared = prepare(self.result.await.map_err(stopped)?);
        self.committed.await.map(|()| prepared).map_err(stopped)
    }
}

fn durable_job<A: 'static, R: Send + 'static>(
    before: impl FnOnce(&mut State) -> A + Send + 'static,
    after: impl FnOnce(&mut State, A) -> R + Send + 'static,
) -> (Job, Uncommitted<R>) {
    let ((sender, result), (commit, committed)) = (oneshot::channel(), oneshot::channel());
    let job: Job = Box::new(move |state| {
        let applied = before(state);
        Some(Box::new(move |state| {
            drop(sender.send(after(state, applied)));
            commit
        }))
    });
    (job, Uncommitted { result, committed })
}

impl EngineHandle {
    fn offer(&self, job: Job) -> Result<(), Failure> {
        self.sender.try_send(job).map_err(|error| match error {
            TrySendError::Full(_) => {
                self.vitals.note_turned_away("too many requests wait for the scheduler");
                Failure::overloaded()
            }
            TrySendError::Disconnected(_) => stopped(()),
        })
    }

    /// Makes the engine take a turn. If the queue is full, the engine is about to take one anyway.
    pub fn wake(&self) {
        let _ = self.sender.try_send(Box::new(|_| None));
    }

    /// Makes the engine's next turn its last.
    pub fn close(&self) {
        self.closed.store(true, Relaxed);
        self.wake();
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
        // This waits for room in the queue, because a refusal would end the driver's stream.
        while let Err(TrySendError::Full(back)) = self.sender.try_send(job) {
            job = back;
            tokio::time::sleep(GROUP).await;
        }
        receiver.await.map_err(stopped)
    }

    /// Runs `before`, lets the engine decide for a moment, and runs `after`.
    pub fn around_pass<A: 'static, R: Send + 'static>(
        &self,
        before: impl FnOnce(&mut State) -> A + Send + 'static,
        after: impl FnOnce(&mut State, A) -> R + Send + 'static,
    ) -> Result<Uncommitted<R>, Failure> {
        let (job, answer) = durable_job(before, after);
        self.offer(job).map(|()| answer)
    }

    /// Returns once what the command did is durable.
    pub async fn apply<R: Send + 'static>(
        &self,
        command: impl FnOnce(&mut State) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        self.around_pass(command, |_, answer| answer)?.durably(identity).await
    }

    /// Runs `work` once the engine has had a moment to decide.
    pub fn after_pass<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> R + Send + 'static,
    ) -> Result<Uncommitted<R>, Failure> {
        self.around_pass(|_| (), |state, ()| work(state))
    }

    /// Runs a job that only reads the books. A view can be costly, so only one is queued at a time.
    /// Many readers then wait for each other, and do not hold up nodes and apps.
    pub async fn view<R: Send + 'static>(
        &self,
        view: impl FnOnce(&mut State) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        let _turn = self.viewing.lock().await;
        self.after_pass(view)?.durably(identity).await
    }

    /// As [`apply`](Self::apply), from a thread that may block. It waits for room in the queue.
    pub fn apply_blocking<R: Send + 'static>(
        &self,
        command: impl FnOnce(&mut State) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        let (job, answer) = durable_job(command, |_, answer| answer);
        self.sender.send(job).map_err(stopped)?;
        answer.committed.blocking_recv().map_err(stopped)?;
        answer.result.blocking_recv().map_err(stopped)
    }

    /// Works as [`apply_blocking`](Self::apply_blocking) does, but interrupts a policy that keeps
    /// the job waiting.
    pub fn apply_urgently<R: Send + 'static>(
        &self,
        command: impl FnOnce(&mut State) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        self.vitals.begin_urgent_wait();
        self.apply_blocking(|state| {
            state.vitals.end_urgent_wait();
            command(state)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_refuses_at_once_and_a_stopped_engine_says_so() {
        let (handle, jobs) = queue(Arc::new(Vitals::new()));
        let send = || handle.offer(Box::new(|_| None)).map_err(|failure| failure.problem.code);
        assert!((0..QUEUE).all(|_| send().is_ok()) && !handle.vitals.is_turning_away());
        assert_eq!(send(), Err("overloaded".into()));
        assert!(handle.vitals.is_turning_away());
        drop(jobs);
        assert_eq!(send(), Err("unavailable".into()));
    }
}
