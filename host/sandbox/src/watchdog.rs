//! The limit on the time of a live policy's call, and cutting a call short.
//!
//! Fuel does not bound time: one instruction can take a hundred times as long as another.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use loomyard_core::policy::FaultKind;
use rustix::time::{ClockId, clock_gettime};
use wasmtime::{Engine, Result};

use crate::state::fault;

/// How often a running call is looked at.
const TICK: Duration = Duration::from_millis(5);

/// Says when the host wants compiling and calls to stop, through no fault of the policy.
#[derive(Clone, Default)]
pub struct Interrupt(Option<Arc<dyn Fn() -> bool + Send + Sync>>);

impl Interrupt {
    /// One that is raised while this holds. It is asked at every call, so it must be quick.
    pub fn when(raised: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(raised)))
    }

    /// Whether work should stop now.
    pub fn is_raised(&self) -> bool {
        self.0.as_ref().is_some_and(|raised| raised())
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.is_raised() {
            true => Err(fault(FaultKind::Interrupted, "the host cut the call short")),
            false => Ok(()),
        }
    }
}

/// Makes running code call back at every tick, for as long as the engine lives.
pub fn start_ticking(engine: &Engine) -> io::Result<()> {
    let engine = engine.weak();
    let tick = move || {
        while engine.upgrade().inspect(Engine::increment_epoch).is_some() {
            std::thread::sleep(TICK);
        }
    };
    std::thread::Builder::new().name("watchdog".into()).spawn(tick).map(drop)
}

/// For how long this thread has run.
pub fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Times one call.
///
/// A policy cannot wait for anything, so its wall time is the time that its thread ran. Counting
/// that leaves out time in which the machine was busy or the daemon was suspended.
#[derive(Default)]
pub struct Stopwatch {
    limit: Duration,
    /// Read at the call's first tick, since most calls end before one and reading is a system call.
    started: Option<Duration>,
}

impl Stopwatch {
    pub fn new(limit: Duration) -> Self {
        Self { limit, started: None }
    }

    pub fn tick(&mut self) -> Result<()> {
        let now = thread_time();
        if now - *self.started.get_or_insert(now) < self.limit {
            return Ok(());
        }
        let ms = self.limit.as_millis();
        let message = format!("it ran for over {ms} ms in one call; `time_ms` sets that limit");
        Err(fault(FaultKind::OutOfTime, message))
    }
}
