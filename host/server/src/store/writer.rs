//! The thread that commits to the store, so that the engine decides while the disk works.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Mutex, PoisonError};

use loomyard_store::{Change, Store, StoreError};
use tokio::sync::oneshot;

use crate::base::vitals::Vitals;

/// How many of the engine's turns may wait to be written, before the engine waits too.
const BACKLOG: usize = 4;

/// The writer signals this once the commit is durable.
pub type AfterCommit = oneshot::Sender<()>;

/// What one turn of the engine changed, and the callers to answer once that is durable.
pub struct Commit {
    pub changes: Vec<Change>,
    pub answers: Vec<AfterCommit>,
}

pub fn queue() -> (SyncSender<Commit>, Receiver<Commit>) {
    mpsc::sync_channel(BACKLOG)
}

/// Commits until the engine has stopped or the store fails. After a failure the books are ahead of
/// the store, so no more callers are answered.
pub fn run(
    store: &Mutex<Store>,
    commits: Receiver<Commit>,
    vitals: &Vitals,
) -> Result<(), StoreError> {
    while let Ok(first) = commits.recv() {
        let waiting = [first].into_iter().chain(commits.try_iter().take(BACKLOG));
        let (changes, answers): (Vec<_>, Vec<_>) =
            waiting.map(|commit| (commit.changes, commit.answers)).unzip();
        let mut store = store.lock().unwrap_or_else(PoisonError::into_inner);
        store.commit(changes.into_iter().flatten())?;
        vitals.commits.store(store.commits(), Relaxed);
        vitals.note_progress();
        answers.into_iter().flatten().for_each(|answer| _ = answer.send(()));
    }
    Ok(())
}
