//! Signs of progress, which appear only once something has turned out to be long.

use std::sync::mpsc::{self, RecvTimeoutError::Timeout, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use loomyard_sim::results::Observer;

const QUIET_START: Duration = Duration::from_secs(1);

pub struct Progress {
    bar: ProgressBar,
    calls: u64,
    every: u64,
}

impl Progress {
    /// It looks at the clock once in `every` calls.
    pub fn new(every: u64) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} tasks, {eta}");
        let bar = ProgressBar::hidden().with_style(style.expect("the template is valid"));
        Self { bar, calls: 0, every }
    }
}

impl Observer for Progress {
    fn progress(&mut self, done: u64, total: u64) {
        self.calls += 1;
        if self.calls.is_multiple_of(self.every) && self.bar.elapsed() > QUIET_START {
            if self.bar.length().is_none() {
                self.bar.set_length(total);
                self.bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            self.bar.set_position(done);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Says what is being waited for, until it is dropped.
pub struct Wait(Option<(Sender<()>, JoinHandle<()>)>);

impl Wait {
    pub fn new(what: String) -> Self {
        let (sender, dropped) = mpsc::channel();
        let showing = thread::spawn(move || {
            if dropped.recv_timeout(QUIET_START) != Err(Timeout) {
                return;
            }
            let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})")
                .expect("the template is valid");
            let spinner = ProgressBar::new_spinner()
                .with_style(style)
                .with_message(loomyard_sim::printable(&what));
            if spinner.is_hidden() {
                tracing::warn!(target: "loomyard", "{}", spinner.message());
            }
            while dropped.recv_timeout(QUIET_START / 10) == Err(Timeout) {
                spinner.tick();
            }
            spinner.finish_and_clear();
        });
        Self(Some((sender, showing)))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some((sender, showing)) = self.0.take() {
            drop(sender);
            let _ = showing.join();
        }
    }
}
