//! What a loaded policy has cost and printed, over all its instances.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// How many lines are kept, and how many bytes of each.
const LINES: usize = 200;
const LINE_BYTES: usize = 2048;

/// Shared between a policy's instances and whoever watches them.
#[derive(Debug, Default)]
pub struct Meter {
    calls: AtomicU64,
    nanos: AtomicU64,
    fuel: AtomicU64,
    memory: AtomicU64,
    lines: Mutex<VecDeque<String>>,
}

impl Meter {
    /// Calls to its hooks, the time that they took, and the fuel that they used.
    pub fn cost(&self) -> (u64, Duration, u64) {
        let time = Duration::from_nanos(self.nanos.load(Relaxed));
        (self.calls.load(Relaxed), time, self.fuel.load(Relaxed))
    }

    /// The most memory that any one instance has had.
    pub fn peak_memory(&self) -> u64 {
        self.memory.load(Relaxed)
    }

    /// Forgets its calls and its lines.
    pub fn clear(&self) {
        [&self.calls, &self.nanos, &self.fuel]
            .into_iter()
            .for_each(|count| count.store(0, Relaxed));
        self.lines.lock().into_iter().for_each(|mut lines| lines.clear());
    }

    pub(crate) fn note_memory(&self, bytes: usize) {
        self.memory.fetch_max(bytes as u64, Relaxed);
    }

    /// The last lines that it printed.
    pub fn lines(&self) -> Vec<String> {
        self.lines.lock().map(|lines| lines.iter().cloned().collect()).unwrap_or_default()
    }

    pub(crate) fn add_call(&self, time: Duration, fuel: u64) {
        self.calls.fetch_add(1, Relaxed);
        self.nanos.fetch_add(time.as_nanos() as u64, Relaxed);
        self.fuel.fetch_add(fuel, Relaxed);
    }

    pub(crate) fn add_line(&self, line: &str) {
        if let Ok(mut lines) = self.lines.lock() {
            let excess = (lines.len() + 1).saturating_sub(LINES);
            lines.drain(..excess);
            lines.push_back(line[..line.floor_char_boundary(LINE_BYTES)].into());
        }
    }
}
