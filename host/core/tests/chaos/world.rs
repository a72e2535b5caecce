//! The host, its nodes and apps, and the unreliable network between them.

use std::collections::BTreeMap;

use loomyard_core::*;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::app::{App, any_size};
use crate::policy::Erratic;

pub type Random = Xoshiro256PlusPlus;

const NODES: usize = 3;
const QUEUES: [&str; 3] = ["capped.one", "capped.two", "fair"];
const IN_FLIGHT: usize = 40;

#[derive(Clone, Debug)]
pub enum Message {
    Report(usize, Report),
    Reply(usize, Result<Reply, Refusal>),
    Register(usize),
    Registered(usize, AppId),
    Batch(usize, AppId, Batch),
    Answers(usize, AppId, u64, Vec<Result<(), Refusal>>),
    Collect(usize, AppId, u64),
    Mail(usize, AppId, Vec<(u64, Notice)>),
    Disowned(usize, AppId),
    Redeem(Permit),
    Decrease(usize, ContainerId, Version, Resources),
}

pub struct Machine {
    pub agent: NodeAgent,
    pub clock: Millis,
    skew: i64,
    /// Cut off from the host until this time, though not from apps.
    cut_until: Millis,
}

pub struct World {
    pub random: Random,
    config: Config,
    pub scheduler: Scheduler,
    keyring: Keyring,
    pub machines: Vec<Machine>,
    apps: Vec<App>,
    pub network: Vec<Message>,
    /// Every permit that the host has issued and a node's clock might still allow.
    pub permits: Vec<Permit>,
    /// What the host last knew of each container.
    pub statuses: BTreeMap<ContainerId, Status>,
    pub seen: BTreeMap<&'static str, u64>,
    pub digests: Vec<u64>,
    stored: BTreeMap<ledger::Key, String>,
    calm: bool,
}

pub fn node_name(index: usize) -> Name {
    format!("n{index}").into()
}

fn full_spec(index: usize) -> NodeSpec {
    let capacity = Resources::new(16, 16).with(2, 2000);
    NodeSpec { queue_limit: 2, ..NodeSpec::new(format!("r{}", index % 2), capacity) }
}

fn names() -> ResourceNames {
    let mut names = ResourceNames::default();
    names.declare(GPU, true).unwrap();
    names
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Random::seed_from_u64(seed);
        let queue = |name: &str, max, app_order| QueueConfig {
            cap: Default::default(),
            name: name.into(),
            guaranteed: None,
            max,
            app_order,
        };
        let config = Config {
            seed,
            mode: if random.random_bool(0.3) { Mode::Heartbeat } else { Mode::Continuous },
            queues: vec![
                queue("capped", Some(0.6), None),
                queue("fair", None, Some(AppOrder::Fair)),
            ],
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
        };
        let keyring = Keyring::new(b"chaos");
        let machine = |index| {
            let (name, key) = (node_name(index), keyring.node_key(&node_name(index)));
            Machine {
                agent: NodeAgent::new(name, full_spec(index), key, 0),
                clock: 0,
                skew: random.random_range(-3_000..500),
                cut_until: 0,
            }
        };
        let machines = (0..NODES).map(machine).collect();
        let mut scheduler = Scheduler::new(Ledger::new(config.clone(), names(), Epoch(0)).unwrap());
        scheduler.install([Erratic::boxed(seed)]);
        scheduler.ledger_mut().keep_journal();
        let (network, permits, statuses, seen, digests) = Default::default();
        Self {
            machines,
            apps: (0..4).map(|_| App::default()).collect(),
            calm: false,
            stored: BTreeMap::new(),
            random,
            config,
            scheduler,
            keyring,
            network,
            permits,
            statuses,
            seen,
            digests,
        }
    }

    fn ledger(&mut self) -> &mut Ledger {
        self.scheduler.ledger_mut()
    }

    pub fn step(&mut self) {
        let (node, app) =
            (self.random.random_range(..NODES), self.random.random_range(..self.apps.len()));
        match self.random.random_range(..1000u32) {
            ..540 => self.deliver_any(),
            540..620 => self.send_report(node),
            620..690 => self.send_batch(app),
            690..770 => self.send_collect(app),
            770..870 => self.act(node),
            870..882 => self.exit_any(node),
            882..900 => self.decrease_any(node),
            900..940 => {
                let stale = self.permits.iter().choose(&mut self.random).cloned();
                self.network.extend(stale.map(Message::Redeem));
            }
            940..943 => self.store(),
            943..995 => {
                let span = self.random.random_range(..200);
                self.pass_time(span);
            }
            _ => self.mishap(node, app),
        }
        self.schedule_and_check();
    }

    fn mishap(&mut self, node: usize, app: usize) {
        let (now, name) = (self.ledger().now(), node_name(node));
        let (machine, random) = (&mut self.machines[node], &mut self.random);
        match random.random_range(..20u32) {
            0..5 => machine.skew = random.random_range(-6_000..1_500),
            5..7 => machine.cut_until = now + random.random_range(..8_000u64),
            7 => {
                let (key, next) = (self.keyring.node_key(&name), machine.agent.incarnation() + 1);
                machine.agent = NodeAgent::new(name, full_spec(node), key, next);
            }
            8..11 => {
                let (side, gpus) = (random.random_range(8..=18), random.random_range(0..=2));
                let capacity = Resources::new(side, side).with(2, gpus * 1000);
                machine.agent.set_spec(NodeSpec {
                    capacity,
                    queue_limit: gpus as u32,
                    ..full_spec(node)
                });
            }
            11 => drop(self.scheduler.ledger_mut().cordon(&name, random.random_bool(0.3))),
            12 => {
                let victim = self.statuses.keys().choose(random).copied().unwrap_or_default();
                drop(self.ledger().kill(victim));
            }
            13 => drop(self.apps[app].id.map(|id| self.scheduler.ledger_mut().finish_app(id))),
            14..18 => {
                self.store();
                let records = self.stored.values().map(|text| serde_json::from_str(text).unwrap());
                let mut ledger =
                    Ledger::restore(self.config.clone(), &names(), records, now).unwrap();
                ledger.advance(now);
                self.restart("restart", ledger);
            }
            18 => {
                let epoch = Epoch(self.ledger().epoch().0 + 1);
                let mut ledger = Ledger::new(self.config.clone(), names(), epoch).unwrap();
                ledger.advance(now);
                self.statuses.clear();
                self.stored.clear();
                self.restart("rebuild", ledger);
            }
            _ => self.scheduler.install([Erratic::boxed(random.random())]),
        }
    }

    /// Keeps only the changes, as a daemon's store does, and they must add up to the books.
    fn store(&mut self) {
        for (key, record) in self.scheduler.ledger_mut().take_changes() {
            match record {
                Some(record) => self.stored.insert(key, serde_json::to_string(&record).unwrap()),
                None => self.stored.remove(&key),
            };
        }
        let books = self.scheduler.ledger().snapshot();
        let books = books.iter().map(|record| serde_json::to_value(record).unwrap());
        let stored = self
            .stored
            .values()
            .map(|text| serde_json::from_str::<serde_json::Value>(text).unwrap());
        // The head has the time, which is stored only along with some other change.
        assert_eq!(Vec::from_iter(stored.skip(1)), Vec::from_iter(books.skip(1)));
    }

    fn restart(&mut self, kind: &'static str, mut ledger: Ledger) {
        ledger.keep_journal();
        self.note(kind);
        self.digests.push(self.scheduler.ledger().decision_digest());
        self.scheduler = Scheduler::new(ledger);
        self.scheduler.install([Erratic::boxed(self.random.random())]);
    }

    fn pass_time(&mut self, span: Millis) {
        let now = self.ledger().now() + span;
        self.ledger().advance(now);
        for machine in &mut self.machines {
            let reading = now.saturating_add_signed(machine.skew);
            machine.agent.advance(reading);
            machine.clock = machine.clock.max(reading);
        }
        let slowest = self.machines.iter().map(|machine| machine.clock).min().unwrap();
        self.permits.retain(|permit| permit.deadline + 1_000 > slowest);
    }

    fn send_report(&mut self, node: usize) {
        let (complete, now) = (self.random.random_bool(0.2), self.ledger().now());
        let machine = &mut self.machines[node];
        if machine.cut_until <= now {
            self.network.push(Message::Report(node, machine.agent.report(complete)));
        }
    }

    fn send_batch(&mut self, slot: usize) {
        let Some(id) = self.apps[slot].id else { return };
        let batch = self.apps[slot].batch(&mut self.random, self.calm);
        self.network.extend(batch.map(|batch| Message::Batch(slot, id, batch)));
    }

    fn send_collect(&mut self, slot: usize) {
        let App { id, seen, .. } = self.apps[slot];
        self.network
            .push(id.map_or(Message::Register(slot), |id| Message::Collect(slot, id, seen)));
    }

    /// Processes stop and resize in their own time.
    fn act(&mut self, node: usize) {
        let agent = &mut self.machines[node].agent;
        while let Some(action) = agent.next_action() {
            match action {
                Action::Start(_) => continue,
                Action::Stop(id) => agent.exited(id, Exit::Killed),
                Action::Resize(id, _) => agent.resized(id),
            }
            if !self.calm {
                return;
            }
        }
    }

    fn exit_any(&mut self, node: usize) {
        let agent = &mut self.machines[node].agent;
        if let Some((id, _)) = agent.containers().choose(&mut self.random) {
            agent.exited(
                id,
                if self.random.random_bool(0.8) { Exit::Succeeded } else { Exit::Failed },
            );
        }
    }

    fn decrease_any(&mut self, node: usize) {
        let agent = &self.machines[node].agent;
        if let Some((id, Sighting::Running(status))) = agent.containers().choose(&mut self.random) {
            let size = any_size(&mut self.random, status.size.get(2)).min(&status.size);
            self.network.push(Message::Decrease(node, id, status.version, size));
        }
    }

    fn deliver_any(&mut self) {
        if self.network.is_empty() {
            return;
        }
        // The oldest few linger, so that some messages arrive very late.
        let first = if self.random.random_bool(0.02) { 0 } else { self.network.len().min(9) / 2 };
        let at = self.random.random_range(first..self.network.len());
        let dice = self.random.random_range(..100u32);
        let message = if dice < 10 { self.network[at].clone() } else { self.network.remove(at) };
        if dice >= 90 || self.network.len() > IN_FLIGHT {
            return;
        }
        self.deliver(message.clone());
        if dice == 50 {
            self.check_repeat(message);
        }
    }

    pub fn deliver(&mut self, message: Message) {
        let ledger = self.scheduler.ledger_mut();
        let answer = match message {
            Message::Report(node, report) => {
                let answer = ledger.report(&report);
                assert!(!matches!(answer, Err(Refusal::NeverGranted { .. })), "{answer:?}");
                Message::Reply(node, answer)
            }
            Message::Register(slot) => {
                let spec = AppSpec::new(format!("app{slot}"), QUEUES[slot.min(2)]);
                Message::Registered(slot, ledger.register_app(spec).unwrap())
            }
            Message::Batch(slot, id, batch) => match (batch.sequence, ledger.submit(id, batch)) {
                (sequence, Ok(answers)) => Message::Answers(slot, id, sequence, answers.to_vec()),
                (_, Err(_)) => return,
            },
            Message::Collect(slot, id, seen) => match ledger.collect(id, seen) {
                Ok(mail) => {
                    let mail: Vec<_> =
                        mail.map(|(number, notice)| (number, notice.clone())).collect();
                    for (_, notice) in &mail {
                        if let Notice::Granted(.., permit) | Notice::Increase(permit) = notice
                            && !self.permits.contains(permit)
                        {
                            self.permits.push(permit.clone());
                        }
                    }
                    Message::Mail(slot, id, mail)
                }
                Err(_) => Message::Disowned(slot, id),
            },
            other => return self.deliver_outward(other),
        };
        self.network.push(answer);
    }

    fn deliver_outward(&mut self, message: Message) {
        match message {
            Message::Reply(node, answer) => self.machines[node].agent.hear(&answer),
            Message::Decrease(node, id, version, size) => {
                drop(self.machines[node].agent.decrease(id, version, size));
            }
            Message::Redeem(permit) => {
                let machine = self.machines.iter_mut().find(|m| *m.agent.name() == permit.node);
                drop(machine.unwrap().agent.redeem(&self.keyring.sign(permit)));
            }
            Message::Registered(slot, id) => self.apps[slot].registered(id),
            Message::Disowned(slot, id) => drop(self.apps[slot].id.take_if(|own| *own == id)),
            Message::Answers(slot, id, sequence, answers) if self.apps[slot].id == Some(id) => {
                self.apps[slot].answered(sequence, &answers);
            }
            Message::Mail(slot, id, mail) if self.apps[slot].id == Some(id) => {
                let permits = self.apps[slot].read(mail).into_iter();
                let used = permits.filter(|_| self.calm || self.random.random_bool(0.8));
                self.network.extend(used.map(Message::Redeem));
            }
            _ => {}
        }
    }

    /// The faults stop. Every ask must be met with no reminder, and then the books must empty.
    pub fn settle(&mut self) {
        self.calm = true;
        for (node, machine) in self.machines.iter_mut().enumerate() {
            (machine.skew, machine.cut_until) = (0, 0);
            machine.agent.set_spec(full_spec(node));
            drop(self.scheduler.ledger_mut().cordon(&node_name(node), false));
        }
        let met =
            |world: &Self| world.apps.iter().all(|app| app.id.is_some() && app.is_satisfied());
        self.run_until("invariant 6: an ask was never met", true, met);
        self.digests.push(self.scheduler.ledger().decision_digest());
        self.run_until("the books never emptied", false, |world| {
            let ledger = world.scheduler.ledger();
            ledger.apps().len() + ledger.asks().len() + ledger.containers().len() == 0
                && ledger.queues().iter().all(|queue| queue.used().is_zero())
                && world.machines.iter().all(|machine| machine.agent.containers().count() == 0)
        });
    }

    fn run_until(&mut self, failure: &str, apps_speak: bool, done: impl Fn(&Self) -> bool) {
        for _ in 0..600 {
            for node in 0..NODES {
                self.act(node);
                // Once their apps are silent, it is for the host to end containers.
                if apps_speak {
                    self.exit_any(node);
                }
                self.send_report(node);
            }
            for slot in (0..self.apps.len()).filter(|_| apps_speak) {
                self.send_batch(slot);
                self.send_collect(slot);
            }
            while !self.network.is_empty() {
                std::mem::take(&mut self.network).into_iter().for_each(|m| self.deliver(m));
                self.schedule_and_check();
            }
            if done(self) {
                return;
            }
            self.pass_time(if apps_speak { 150 } else { 1_000 });
        }
        panic!("{failure}");
    }
}
