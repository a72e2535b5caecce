//! The log, on standard error. A log that cannot be written never fails or delays anything else.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

/// A daemon drops lines while this many wait to be written.
const LINES_WAITING: usize = 16_384;
const FLUSH_TIME: Duration = Duration::from_millis(700);

static WORKER: Mutex<Option<WorkerGuard>> = Mutex::new(None);

fn filter(usual: &str) -> EnvFilter {
    EnvFilter::try_from_env("LOOMYARD_LOG").unwrap_or_else(|_| usual.into())
}

pub fn start_for_command() {
    let logs = tracing_subscriber::fmt().with_env_filter(filter("warn")).log_internal_errors(false);
    logs.with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).init();
}

/// Lines are written by a thread of their own, since a pipe that no one reads blocks its writer.
pub fn start_for_daemon(json: bool) {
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

/// Writes any waiting lines, and then the last words. A daemon gives that only a moment, since it
/// must end even if standard error is blocked.
pub fn finish(last_words: Option<String>) {
    let worker = WORKER.lock().ok().and_then(|mut kept| kept.take());
    let (is_daemon, (done, written)) = (worker.is_some(), mpsc::channel::<()>());
    let write = move || {
        drop(worker);
        last_words.into_iter().for_each(crate::output::note);
        drop(done);
    };
    if !is_daemon {
        write();
    } else if std::thread::Builder::new().spawn(write).is_ok() {
        let _ = written.recv_timeout(FLUSH_TIME);
    }
}
