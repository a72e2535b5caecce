//! The queue by which other threads reach the engine.

use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::engine::State;
use crate::problem::Failure;

/// How many jobs may wait. Past that, requests are refused.
const QUEUE: usize = 4096;
/// A group stops taking jobs after this long, so that its first is not kept waiting.
pub const GROUP: Duration = Duration::from_millis(20);

/// A job runs in three parts: before the pass, after it, and after the commit.
/// One that need not be durable has only the first.
type Job = Box<dyn FnOnce(&mut State) -> Option<AfterPass> + Send>;
type AfterPass = Box<dyn FnOnce(&mut State) -> AfterCommit>;
type AfterCommit = Box<dyn FnOnce()>;

/// The engine's end of the queue.
pub type Jobs = Receiver<Job>;

/// Sends jobs to the engine.
#[derive(Clone)]
pub struct Handle(SyncSender<Job>);

pub fn queue() -> (Handle, Jobs) {
    let (sender, receiver) = mpsc::sync_channel(QUEUE);
    (Handle(sender), receiver)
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
