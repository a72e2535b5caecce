//! The scheduler with its store and its experiment, and what every pass is checked for.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};

use loomyard_core::ledger::Record;
use loomyard_core::*;
use loomyard_store::{Change, Store};
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

use crate::gangs::{Gangs, ShortGangs};
use crate::plans::try_a_plan;
use crate::policy::Erratic;
use crate::preemption::{Watch, nominees};
use crate::queues::{self, Uses};

pub type Random = Xoshiro256PlusPlus;
pub type Seen = BTreeMap<&'static str, u64>;

pub const MILESTONES: [&str; 27] = [
    "preempted by importance",
    "preempted by guarantee",
    "preempted by order",
    "nomination granted",
    "granted beside a nomination",
    "would preempt",
    "given up on",
    "queues changed",
    "user at its limit",
    "gang started",
    "gang refilled",
    "gang ended",
    "plan broke a gang",
    "start expected",
    "granted beside a protected claim",
    "plan undone",
    "plan granted",
    "granted",
    "reused",
    "promoted",
    "reserved",
    "node lost",
    "restart",
    "paused",
    "candidate asked",
    "class met",
    "app at its limit",
];

pub fn node_name(index: usize) -> Name {
    format!("n{index}").into()
}

/// Odd nodes have fast disks, and the third is kept for work that tolerates it.
pub fn full_spec(index: usize) -> NodeSpec {
    let capacity = Resources::new(16, 16).with(2, 2000);
    NodeSpec {
        queue_limit: 2,
        labels: (index % 2 == 1).then(|| ("disk".into(), "fast".into())).into_iter().collect(),
        taints: (index == 2).then(|| "spot".into()).into_iter().collect(),
        ..NodeSpec::new(format!("r{}", index % 2), capacity)
    }
}

/// The last app has a limit of its own, and the first shares its queue with one below it.
pub fn app_spec(slot: usize) -> AppSpec {
    let limit = if slot == 3 { Resources::new(10, 0) } else { Resources::ZERO };
    let queue = ["capped", "capped.two", "fair"][slot.min(2)];
    let (user, importance) =
        ((slot > 0).then(|| format!("user{}", slot % 2).into()), slot as i32 / 3);
    AppSpec { limit, user, importance, ..AppSpec::new(format!("app{slot}"), queue) }
}

fn names() -> ResourceNames {
    let mut names = ResourceNames::default();
    names.declare(GPU, true).unwrap();
    names
}

fn config(seed: u64, custody: Custody, random: &mut Random) -> Config {
    let by_heartbeat = custody == Custody::Host && random.random_bool(0.3);
    let rules = [Overtaking::Free, Overtaking::Never, Overtaking::Backfill, Overtaking::Backfill];
    let by = [PreemptionRule::Importance, PreemptionRule::Guarantee, PreemptionRule::Order];
    let preempts = random.random_bool(0.7);
    let by = Vec::from_iter(by.into_iter().filter(|_| preempts && random.random_bool(0.7)));
    let is_on = !by.is_empty();
    Config {
        seed,
        overtaking: rules[if by_heartbeat { 0 } else { random.random_range(..rules.len()) }],
        backfill_depth: random.random_range(1..4),
        gang_grace_ms: 1_000,
        service_half_life_ms: 3_000,
        custody,
        mode: if by_heartbeat { Mode::Heartbeat } else { Mode::Continuous },
        queues: if random.random() { queues::any(random) } else { queues::plain() },
        preemption: PreemptionConfig {
            by,
            grace_ms: [0, 100, 1_000][random.random_range(..3usize)],
            min_run_ms: random.random_range(..500),
            give_up_ms: random.random_range(300..3_000),
            max_at_once: [0.1, 1.0, 1.0][random.random_range(..3usize)],
            search_victims: [1, 128][random.random_range(..2usize)],
            observe_only: is_on && random.random_bool(0.05),
            ..PreemptionConfig::default()
        },
        collect_ms: 1_500,
        launch_ms: 2_500,
        increase_ms: random.random_range(200..2_000),
        node_expiry_ms: 5_000,
        app_expiry_ms: 8_000,
        reserve_after: random.random_range(..3),
        reserved_share: 0.5,
        reuse_chain: 2,
        idle_ms: 500,
        contended_idle_ms: 100,
        backoff_ms: 500,
        starvation_ms: 2_000,
        eject_after: 50,
        ..Config::default()
    }
}

/// Where passes pause.
#[derive(Clone, Copy, PartialEq)]
pub enum Pausing {
    Never,
    /// After every decision, and they go on at once.
    Always,
    /// Now and then, and commands come before they go on.
    AtRandom,
}

/// Which arm's policy was asked to place which app's ask.
type Asked = (Arm, String);

pub struct Host {
    pub pausing: Pausing,
    scheduler: Scheduler,
    /// Whether the scheduler can have changed since it was last checked. Most steps concern only
    /// nodes, apps and the network, and checking the same books again would take most of the time.
    is_touched: bool,
    store: Store,
    random: Random,
    asked: (Sender<Asked>, Receiver<Asked>),
    pub short_gangs: ShortGangs,
    watch: Watch,
    pub seen: Seen,
    pub digests: Vec<u64>,
}

impl Host {
    pub fn new(seed: u64, custody: Custody) -> Self {
        let mut random = Random::seed_from_u64(!seed);
        let ledger = Ledger::new(config(seed, custody, &mut random), names(), Epoch(0)).unwrap();
        let (scheduler, store) = (Scheduler::new(ledger.clone()), Store::in_memory().unwrap());
        let (short_gangs, watch, seen, digests) = Default::default();
        let mut host = Self {
            pausing: Pausing::Never,
            scheduler,
            is_touched: true,
            store,
            random,
            asked: mpsc::channel(),
            short_gangs,
            watch,
            seen,
            digests,
        };
        host.start(ledger);
        host
    }

    pub fn books(&self) -> &Ledger {
        self.scheduler.ledger()
    }

    pub fn ledger(&mut self) -> &mut Ledger {
        self.is_touched = true;
        self.scheduler.ledger_mut()
    }

    pub fn note(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    fn policy(&mut self, arm: Arm) -> Box<dyn policy::Policy> {
        Erratic::boxed(self.random.random(), arm, self.asked.0.clone())
    }

    /// Some policies have a blend above them, which takes over their placement.
    fn policies(&mut self, arm: Arm) -> Vec<Box<dyn policy::Policy>> {
        let mut set = vec![self.policy(arm)];
        if self.random.random_bool(0.3) {
            let members = [0.0, 2.5].map(|weight| (weight, self.policy(arm)));
            set.push(Box::new(policy::Blend::new(members)));
        }
        set
    }

    fn start(&mut self, mut ledger: Ledger) {
        ledger.keep_journal();
        self.digests.push(self.scheduler.ledger().decision_digest());
        (self.scheduler, self.is_touched) = (Scheduler::new(ledger), true);
        self.short_gangs = ShortGangs::default();
        let (running, candidate) = (self.policies(Arm::Control), self.policies(Arm::Candidate));
        self.scheduler.install(running);
        self.scheduler.set_candidates(candidate);
    }

    /// Swaps the policy, starts or ends an experiment, or moves the cluster or an app between arms.
    pub fn change_policies(&mut self) {
        let arm = [Arm::Control, Arm::Candidate][self.random.random_range(..2usize)];
        let set = self.policies(arm);
        self.is_touched = true;
        match (self.random.random_range(..8u32), arm) {
            (0, Arm::Control) => self.scheduler.install(set),
            (0, Arm::Candidate) => self.scheduler.set_candidates(set),
            (1, Arm::Control) => self.scheduler.set_candidates(Vec::new()),
            (1..4, _) => self.scheduler.switch(arm),
            _ => {
                let mut apps = Vec::from_iter(self.scheduler.ledger().apps().map(|app| app.id));
                apps.sort_unstable();
                let app = apps.into_iter().choose(&mut self.random);
                app.into_iter().for_each(|app| self.ledger().assign(app, arm));
            }
        }
    }

    pub fn change_queues(&mut self) {
        let queues = queues::any(&mut self.random);
        self.ledger().set_queues(queues, &names()).unwrap();
        self.note("queues changed");
    }

    /// Lifts the limits that could keep an ask waiting for ever, and keeps the guarantees.
    pub fn lift_limits(&mut self) {
        let mut queues = queues::plain();
        for (queue, own) in queues.iter_mut().zip(&self.scheduler.ledger().config().queues) {
            queue.guaranteed = own.guaranteed.clone();
        }
        self.ledger().set_queues(queues, &names()).unwrap();
    }

    pub fn try_a_plan(&mut self) {
        self.is_touched = true;
        let outcome = try_a_plan(self.scheduler.ledger_mut(), &mut self.random);
        self.note(outcome);
    }

    /// Commits only what has changed, and all the commits so far must add up to the books.
    pub fn commit(&mut self) -> Ledger {
        let mut changes = Vec::new();
        Change::of_books(self.ledger(), &mut changes);
        self.store.commit(changes).unwrap();
        let ledger = self.scheduler.ledger();
        let stored = self.store.load_books(ledger.config().clone(), &names()).unwrap().unwrap();
        assert_eq!(durable_part(&stored), durable_part(ledger));
        stored
    }

    pub fn restart(&mut self) {
        let (mut stored, now) = (self.commit(), self.ledger().now());
        if !nominees(&stored).is_empty() {
            self.note("restart with a nomination");
        }
        stored.keep_journal();
        stored.advance_after_deafness(now, Millis::MAX);
        self.start(stored);
        self.note("restart");
    }

    pub fn lose_the_store(&mut self) {
        let old = self.scheduler.ledger();
        let mut ledger =
            Ledger::new(old.config().clone(), names(), Epoch(old.epoch().0 + 1)).unwrap();
        ledger.advance(old.now());
        self.store = Store::in_memory().unwrap();
        self.start(ledger);
        self.note("rebuild");
    }

    /// Decides, and returns all that has happened since the last call.
    pub fn schedule(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        if !self.is_touched && !self.scheduler.has_work() {
            return events;
        }
        self.ledger().take_events(&mut events);
        let (earlier, before) = (events.len(), Uses::of(self.scheduler.ledger()));
        let gangs = Gangs::of(self.scheduler.ledger());
        let mut seen = Vec::new();
        match self.pausing {
            Pausing::Never => self.scheduler.schedule(),
            Pausing::AtRandom => {
                let is_watched = self.ledger().config().preemption.is_on();
                loop {
                    let (first, mut pauses) = (events.len(), false);
                    self.watch.before_deciding(self.scheduler.ledger());
                    self.scheduler.schedule_until(&mut |_| {}, &mut || {
                        pauses = self.random.random_bool(0.1);
                        pauses || is_watched
                    });
                    self.ledger().take_events(&mut events);
                    if is_watched {
                        self.watch.check_decision(
                            self.scheduler.ledger(),
                            &events[first..],
                            &mut seen,
                        );
                    }
                    if pauses || !self.scheduler.has_work() {
                        break;
                    }
                }
            }
            Pausing::Always => {
                while self.scheduler.has_work() {
                    self.scheduler.schedule_until(&mut |_| {}, &mut || true);
                }
            }
        }
        self.ledger().take_events(&mut events);
        self.is_touched = false;

        let ledger = self.scheduler.ledger();
        assert_eq!(self.scheduler.audit(), []);
        seen.extend(gangs.check_pass(ledger));
        self.short_gangs.check(ledger);
        if self.scheduler.expected_starts().iter().any(|(_, start)| start.is_some()) {
            let is_grant = |event: &Event| matches!(event, Event::Granted { .. });
            let has_granted = events[earlier..].iter().any(is_grant);
            seen.push(if has_granted {
                "granted beside a protected claim"
            } else {
                "start expected"
            });
        }
        before.check_pass(ledger, &mut seen);
        for event in &events[earlier..] {
            if let Event::Granted { app, ask, node, .. } = *event {
                let class = &ledger.ask(app, ask).unwrap().spec.class;
                assert!(class.allows(&ledger.node(node).spec), "{event:?} breaks {class:?}");
                seen.extend((!class.requires.is_empty()).then_some("class met"));
            }
        }
        // The running policy stands in for a candidate that is absent, and never the other way.
        for (_, app) in self.asked.1.try_iter().filter(|(arm, _)| *arm == Arm::Candidate) {
            assert_eq!(ledger.arm_of(ledger.find_app(&app).unwrap().id), Arm::Candidate);
            seen.push("candidate asked");
        }
        seen.extend(ledger.containers().any(|own| own.overdue).then_some("given up on"));
        seen.extend(self.scheduler.has_work().then_some("paused"));
        seen.extend(events.iter().copied().filter_map(milestone));
        seen.into_iter().for_each(|what| self.note(what));
        events
    }
}

/// Refusals are stored as what their apps are told, and the time only along with another change.
fn durable_part(ledger: &Ledger) -> Vec<Value> {
    let has_custody = ledger.config().custody == Custody::Host;
    let durable = |record: Record<'_>| match &record {
        Record::Head(head) => Some(json!([head.clock_offset, head.epoch, head.counters.apps])),
        Record::App(app) => {
            let told = |refusal: &Refusal| (refusal.code(), refusal.to_string(), refusal.current());
            let mut value = json!(app);
            value["answers"] = json!(Vec::from_iter(
                app.answers.iter().map(|answer| answer.as_ref().map_err(told))
            ));
            if !has_custody {
                // It grows with containers, which are not stored.
                value["service"] = Value::Null;
            }
            value["blacklist"] = json!(std::collections::BTreeSet::from_iter(&app.blacklist));
            Some(value)
        }
        _ => has_custody.then(|| json!(record)),
    };
    ledger.snapshot().into_iter().filter_map(durable).collect()
}

fn milestone(event: Event) -> Option<&'static str> {
    Some(match event {
        Event::Granted { reused: false, .. } => "granted",
        Event::Granted { .. } => "reused",
        Event::Declined(_) => "declined",
        Event::Increased(_) => "increased",
        Event::RolledBack(_) => "rolled back",
        Event::Decreased(_) => "decreased",
        Event::Promoted(_) => "promoted",
        Event::Demoted(_) => "demoted",
        Event::Reserved(_) => "reserved",
        Event::NodeLost(_) => "node lost",
        Event::WouldPreempt { .. } => "would preempt",
        Event::GangEnded(_) => "gang ended",
        Event::Ended(_, Exit::Evicted) => "evicted",
        Event::Ended(_, Exit::Shed) => "shed",
        Event::Ended(_, Exit::Expired) => "expired",
        _ => return None,
    })
}
