//! The log of a daemon, which a thread of its own writes.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

use super::filter;

/// A daemon drops lines while this many wait to be written.
const LINES_WAITING: usize = 16_384;
const FLUSH_TIME: Duration = Duration::from_millis(700);

static WORKER: Mutex<Option<WorkerGuard>> = Mutex::new(None);

/// Lines are written by a thread of their own, since a pipe that no one reads blocks its writer.
pub fn start(json: bool) {
    let (writer, worker) =
        NonBlockingBuilder::default().buffered_lines_limit(LINES_WAITING).finish(io::stderr());
    WORKER.lock().into_iter().zip([worker]).for_each(|(mut kept, worker)| *kept = Some(worker));
    let usual = "warn,loomyard_server=info,loomyard_store=info,loomyard_kube=info";
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter(usual))
        .log_internal_errors(false)
        .with_writer(writer);
    if json { logs.json().init() } else { logs.with_ansi(io::stderr().is_terminal()).init() }
}

/// Takes the thread that writes the log, if [`start`] made one.
pub(super) fn take_worker() -> Option<WorkerGuard> {
    WORKER.lock().ok().and_then(|mut kept| kept.take())
}

/// Writes the waiting lines, and then runs `last`. It waits only a moment for that, because a daemon
/// must end even if standard error is blocked.
pub(super) fn flush(worker: WorkerGuard, last: impl FnOnce() + Send + 'static) {
    let (done, written) = mpsc::channel::<()>();
    let write = move || {
        drop(worker);
        last();
        drop(done);
    };
    if std::thread::Builder::new().spawn(write).is_ok() {
        let _ = written.recv_timeout(FLUSH_TIME);
    }
}
