//! The allocation benchmark: ask, place, acquire, launch and complete, on one thread.
//!
//! Every arm starts from the same books, 70% full. Arms take turns in short rounds, so that a busy
//! machine slows them alike and their ratios hold.

use std::time::{Duration, Instant};

use bytesize::GIB;
use loomyard_core::policy::Policy;
use loomyard_core::{
    AppId, AppSpec, AskKey, AskSpec, CPU, Config, ContainerId, Demand, Epoch, Event, Exit, Ledger,
    Name, NodeSpec, Notice, Refusal, Report, Request, ResourceNames, Resources, Row, Scheduler,
    Sighting, Status,
};
use loomyard_experiments::{Experiment, Kind, Plan};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::Serialize;

const FULL: f64 = 0.7;
const ROUNDS: usize = 15;
/// Each idle app has a liveness timer.
const IDLE_TIMERS: usize = 100_000;

/// What to measure.
#[derive(Clone, Copy, Debug)]
pub struct Bench {
    /// Nodes, each of 32 CPU and 128 GiB.
    pub nodes: usize,
    /// Distinct sizes, asked for in turn.
    pub shapes: usize,
    /// How long to measure for, in all.
    pub duration: Duration,
}

/// Allocations a second: the median of each arm's rounds.
#[derive(Clone, Debug, Serialize)]
pub struct Rates {
    /// With the policies, and the score cache.
    pub allocations_per_s: f64,
    /// With the native policy, and the score cache.
    pub native_per_s: f64,
    /// With the policies, scoring every node for every decision.
    pub rescoring_per_s: f64,
    /// As the first, with 100,000 more timers that are not due.
    pub idle_timers_per_s: f64,
    /// As the first, with a shadow running, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadowed_per_s: Option<f64>,
    /// How many questions that shadow answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow_questions: Option<u64>,
    /// In all arms together.
    pub policy_faults: u64,
    /// In all arms together.
    pub audit_violations: usize,
}

/// Why the benchmark could not run.
#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    /// The books turned a command down.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A policy left an ask waiting.
    #[error("the placement policy refused every node, so there is no rate to measure")]
    NotPlaced,
    /// The fallback decided in a policy's place.
    #[error(
        "a policy faulted, so its rate would not be its own. Run `loomyard policy check` on it"
    )]
    Faulted,
}

struct Arm {
    scheduler: Scheduler,
    app: AppId,
    seen: u64,
    shapes: u64,
    asked: u64,
    running: Vec<(ContainerId, Name)>,
    random: Xoshiro256PlusPlus,
    report: Report,
    events: Vec<Event>,
    rates: Vec<f64>,
}

impl Bench {
    /// `policies` is called once for each arm that uses them.
    pub fn run(
        &self,
        policies: impl Fn() -> Vec<Box<dyn Policy>>,
        shadow: Option<impl Fn() -> Vec<Box<dyn Policy>>>,
    ) -> Result<Rates, BenchError> {
        let filled = self.filled()?;
        let uncached = Config { score_cache_mib: 0, ..Config::default() };
        let mut arms = [
            filled.fork(Config::default(), policies()),
            filled.fork(Config::default(), Vec::new()),
            filled.fork(uncached, policies()),
            filled.fork(Config::default(), policies()),
        ];
        for index in 0..IDLE_TIMERS {
            arms[3].ledger().register_app(AppSpec::new(format!("idle-{index}"), "default"))?;
        }
        let mut shadowed =
            shadow.map(|shadow| (filled.fork(Config::default(), policies()), shadow, 0));
        let round = self.duration / (ROUNDS * (arms.len() + shadowed.iter().len())) as u32;
        for _ in 0..ROUNDS {
            arms.iter_mut().try_for_each(|arm| arm.measure(round))?;
            if let Some((arm, shadow, questions)) = &mut shadowed {
                *questions += arm.measure_shadowed(round, shadow())?;
            }
        }
        let (shadowed_per_s, shadow_questions) =
            shadowed.map(|(arm, _, questions)| (arm.median(), questions)).unzip();
        let policy_faults = arms.iter().map(|arm| arm.scheduler.policies().fault_count()).sum();
        let audit_violations = arms.iter().map(|arm| arm.scheduler.ledger().audit().len()).sum();
        let [allocations_per_s, native_per_s, rescoring_per_s, idle_timers_per_s] =
            arms.map(Arm::median);
        Ok(Rates {
            allocations_per_s,
            native_per_s,
            rescoring_per_s,
            idle_timers_per_s,
            shadowed_per_s,
            shadow_questions,
            policy_faults,
            audit_violations,
        })
    }

    /// The rate of each of some sets, with the score cache.
    pub fn race(&self, sets: Vec<Vec<Box<dyn Policy>>>) -> Result<Vec<f64>, BenchError> {
        let filled = self.filled()?;
        let mut arms =
            Vec::from_iter(sets.into_iter().map(|set| filled.fork(Config::default(), set)));
        let round = self.duration / (ROUNDS * arms.len()) as u32;
        for _ in 0..ROUNDS {
            arms.iter_mut().try_for_each(|arm| arm.measure(round))?;
        }
        if arms.iter().any(|arm| arm.scheduler.policies().fault_count() > 0) {
            return Err(BenchError::Faulted);
        }
        Ok(arms.into_iter().map(Arm::median).collect())
    }

    fn filled(&self) -> Result<Arm, BenchError> {
        let mut ledger = Ledger::new(Config::default(), ResourceNames::default(), Epoch(0))
            .expect("the default settings are valid");
        for index in 0..self.nodes {
            let spec =
                NodeSpec::new(format!("rack-{}", index / 40), Resources::new(32_000, 128 * GIB));
            let node = format!("node-{index}").into();
            ledger.report(&Report {
                node,
                spec: Some(spec),
                complete: true,
                ..Report::default()
            })?;
        }
        let app = ledger.register_app(AppSpec::new("bench", "default"))?;
        let mut arm = Arm::new(ledger, app, self.shapes as u64);
        let target = FULL * arm.ledger().capacity().get(CPU) as f64;
        while (arm.ledger().charge().get(CPU) as f64) < target {
            arm.allocate()?;
        }
        Ok(arm)
    }
}

impl Arm {
    fn new(ledger: Ledger, app: AppId, shapes: u64) -> Self {
        let (seen, asked, running, report, events, rates) = Default::default();
        let (scheduler, random) = (Scheduler::new(ledger), Xoshiro256PlusPlus::seed_from_u64(0));
        Self { scheduler, app, seen, shapes, asked, running, random, report, events, rates }
    }

    fn fork(&self, config: Config, policies: Vec<Box<dyn Policy>>) -> Self {
        let books = self.scheduler.ledger();
        let ledger = Ledger::restore(config, books.names(), books.snapshot(), 0);
        let mut arm = Self::new(ledger.expect("the settings are valid"), self.app, self.shapes);
        arm.scheduler.install(policies);
        Self { seen: self.seen, asked: self.asked, running: self.running.clone(), ..arm }
    }

    fn ledger(&mut self) -> &mut Ledger {
        self.scheduler.ledger_mut()
    }

    fn measure(&mut self, duration: Duration) -> Result<(), BenchError> {
        let (start, mut count) = (Instant::now(), 0);
        let now = self.ledger().now() + 1;
        while count == 0 || start.elapsed() < duration {
            for _ in 0..16 {
                self.ledger().advance(now);
                self.complete()?;
                self.allocate()?;
                count += 1;
            }
        }
        self.rates.push(f64::from(count) / start.elapsed().as_secs_f64());
        Ok(())
    }

    /// The shadow runs for this round only, so that its thread slows no other arm.
    fn measure_shadowed(
        &mut self,
        duration: Duration,
        shadow: Vec<Box<dyn Policy>>,
    ) -> Result<u64, BenchError> {
        let plan = Plan::new(Kind::Shadow, self.scheduler.ledger().names());
        let experiment = Experiment::start(plan, 1.0, 0, shadow, &mut self.scheduler)
            .expect("the plan is valid");
        self.measure(duration)?;
        Ok(experiment
            .finish(&mut self.scheduler)
            .shadow
            .hooks
            .values()
            .map(|hook| hook.questions)
            .sum())
    }

    fn median(mut self) -> f64 {
        *self.rates.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    }

    fn allocate(&mut self) -> Result<(), BenchError> {
        let (app, seen, shape) = (self.app, self.seen, self.asked % self.shapes);
        self.asked += 1;
        let size = Resources::new(1000 * (1 + shape % 4), (1 + shape / 4 % 4) * 2 * GIB + shape);
        let ask = Request::Ask(AskKey(shape), AskSpec::of(size), Demand::anywhere(1));
        self.ledger().request(app, seen, ask)?;
        self.scheduler.schedule();
        let Some((last, Notice::Granted(.., permit))) = self.ledger().collect(app, seen)?.last()
        else {
            return Err(BenchError::NotPlaced);
        };
        let (container, node) = (permit.container, permit.node.clone());
        let status = Status {
            version: permit.version,
            size: permit.size.clone(),
            execution: Default::default(),
        };
        self.seen = last;
        self.running.push((container, node.clone()));
        self.tell(node, container, Sighting::Running(status))
    }

    fn complete(&mut self) -> Result<(), BenchError> {
        let (container, node) =
            self.running.swap_remove(self.random.random_range(..self.running.len()));
        self.tell(node, container, Sighting::Gone(Exit::Succeeded))
    }

    fn tell(
        &mut self,
        node: Name,
        container: ContainerId,
        sighting: Sighting,
    ) -> Result<(), BenchError> {
        self.report.node = node;
        self.report.sequence += 1;
        self.report.rows.clear();
        self.report.rows.push(Row { container, sighting, origin: None });
        let ledger = self.scheduler.ledger_mut();
        ledger.report(&self.report)?;
        ledger.take_events(&mut self.events);
        self.events.clear();
        Ok(())
    }
}
