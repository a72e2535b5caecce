//! The host, its nodes and apps, and the unreliable network between them.

use std::collections::BTreeMap;

use loomyard_core::*;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use crate::app::{App, any_size};
use crate::host::{Host, Random, app_spec, full_spec, node_name};

const NODES: usize = 3;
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

/// What the apps do once the faults have stopped.
#[derive(Clone, Copy, PartialEq)]
enum Apps {
    Running,
    Finishing,
    Silent,
}

pub struct Machine {
    pub agent: NodeAgent,
    pub clock: Millis,
    skew: i64,
    /// Cut off from the host until this time, though not from apps.
    cut_until: Millis,
    /// Processes that it has been told to stop, and that go on until the faults stop.
    stuck: Vec<ContainerId>,
}

pub struct World {
    pub random: Random,
    pub host: Host,
    keyring: Keyring,
    pub machines: Vec<Machine>,
    apps: Vec<App>,
    pub network: Vec<Message>,
    /// Every permit that the host has issued and a node's clock might still allow.
    pub permits: Vec<Permit>,
    /// What the host last knew of each container.
    pub statuses: BTreeMap<ContainerId, Status>,
    pub calm: bool,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Random::seed_from_u64(seed);
        let keyring = Keyring::new(b"chaos");
        let machine = |index| {
            let (name, key) = (node_name(index), keyring.node_key(&node_name(index)));
            Machine {
                agent: NodeAgent::new(name, full_spec(index), key, 0),
                clock: 0,
                skew: random.random_range(-3_000..500),
                cut_until: 0,
                stuck: Vec::new(),
            }
        };
        let machines = (0..NODES).map(machine).collect();
        let (network, permits, statuses) = Default::default();
        let (host, apps) =
            (Host::new(seed, Custody::Host), (0..4).map(|_| App::default()).collect());
        Self { random, host, keyring, machines, apps, network, permits, statuses, calm: false }
    }

    fn ledger(&mut self) -> &mut Ledger {
        self.host.ledger()
    }

    pub fn step(&mut self) {
        let (node, app) =
            (self.random.random_range(..NODES), self.random.random_range(..self.apps.len()));
        match self.random.random_range(..1000u32) {
            ..535 => self.deliver_any(),
            535..540 => self.host.try_a_plan(),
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
            940..942 => drop(self.host.commit()),
            942..945 => self.host.change_policies(),
            945..947 => self.host.change_queues(),
            947..951 => {
                let (value, ttl_ms) = (self.random.random(), self.random.random_range(..5000));
                let id = self.ledger().find_node(&node_name(node)).map(|own| own.id);
                id.into_iter().for_each(|id| {
                    self.ledger()
                        .set_signal(id, crate::policy::SIGNAL, Some(value), ttl_ms)
                        .unwrap()
                });
            }
            951..994 => {
                let span = self.random.random_range(..200);
                self.pass_time(span);
            }
            _ => self.mishap(node, app),
        }
        self.schedule_and_check();
    }

    fn mishap(&mut self, node: usize, app: usize) {
        let (now, name) = (self.host.books().now(), node_name(node));
        let (machine, random) = (&mut self.machines[node], &mut self.random);
        match random.random_range(..23u32) {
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
            11 => drop(self.host.ledger().cordon(&name, random.random_bool(0.3))),
            12 => {
                let victim = self.statuses.keys().choose(random).copied().unwrap_or_default();
                drop(self.ledger().kill(victim));
            }
            13 => drop(self.apps[app].id.map(|id| self.host.ledger().finish_app(id))),
            14..18 => self.host.restart(),
            18 => {
                self.statuses.clear();
                self.host.lose_the_store();
            }
            19..22 => {
                let wall = now.saturating_add_signed(random.random_range(-3_000..6_000));
                self.ledger().set_wall_time(wall);
                self.host.note("clock set");
            }
            _ => self.go_deaf(),
        }
    }

    /// However long the host cannot listen, no node or app that was in good time expires for it.
    fn go_deaf(&mut self) {
        let (now, span) = (self.host.books().now(), self.random.random_range(..12_000u64));
        let census = |ledger: &Ledger| {
            (ledger.live_nodes().count(), ledger.apps().filter(|app| !app.finished).count())
        };
        let before = census(self.ledger());
        self.ledger().advance_after_deafness(now + span, span);
        assert_eq!(census(self.ledger()), before);
        self.host.short_gangs = Default::default();
        self.pass_time(0);
        self.host.note("deaf");
    }

    fn pass_time(&mut self, span: Millis) {
        let now = self.host.books().now() + span;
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
        let (complete, now) = (self.random.random_bool(0.2), self.host.books().now());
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
        let Machine { agent, stuck, .. } = &mut self.machines[node];
        while let Some(action) = agent.next_action() {
            match action {
                Action::Start(_) => continue,
                Action::Stop(id) if !self.calm && self.random.random_bool(0.1) => stuck.push(id),
                Action::Stop(id) => agent.exited(id, Exit::Killed),
                Action::Resize(id, _) => agent.resized(id),
            }
            if !self.calm {
                return;
            }
        }
    }

    fn exit_any(&mut self, node: usize) {
        let Machine { agent, stuck, .. } = &mut self.machines[node];
        let running = agent.containers().filter(|(id, _)| !stuck.contains(id));
        if let Some((id, _)) = running.choose(&mut self.random) {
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
        let answer = match message {
            Message::Report(node, report) => {
                let answer = self.ledger().report(&report);
                assert!(!matches!(answer, Err(Refusal::NeverGranted { .. })), "{answer:?}");
                Message::Reply(node, answer)
            }
            Message::Register(slot) => match self.ledger().register_app(app_spec(slot)) {
                Err(Refusal::QueueDraining { .. }) => return,
                registered => Message::Registered(slot, registered.unwrap()),
            },
            Message::Batch(slot, id, batch) => {
                match (batch.sequence, self.ledger().submit(id, batch)) {
                    (sequence, Ok(answers)) => {
                        Message::Answers(slot, id, sequence, answers.to_vec())
                    }
                    (_, Err(_)) => return,
                }
            }
            Message::Collect(slot, id, seen) => {
                match self.host.ledger().collect_at_most(id, seen, 6) {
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
                }
            }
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
        let now = self.host.books().now();
        self.ledger().set_wall_time(now);
        for (node, machine) in self.machines.iter_mut().enumerate() {
            (machine.skew, machine.cut_until) = (0, 0);
            machine.agent.set_spec(full_spec(node));
            drop(self.host.ledger().cordon(&node_name(node), false));
        }
        self.await_the_end_of_preemption();
        self.host.lift_limits();
        for Machine { agent, stuck, .. } in &mut self.machines {
            stuck.drain(..).for_each(|id| agent.exited(id, Exit::Killed));
        }
        let met =
            |world: &Self| world.apps.iter().all(|app| app.id.is_some() && app.is_satisfied());
        self.run_until("invariant 6: an ask was never met", Apps::Finishing, met);
        self.host.digests.push(self.host.books().decision_digest());
        self.run_until("the books never emptied", Apps::Silent, |world| {
            let ledger = world.host.books();
            ledger.apps().len() + ledger.asks().len() + ledger.containers().len() == 0
                && ledger.queues().iter().all(|queue| queue.account().used().is_zero())
                && world.machines.iter().all(|machine| machine.agent.containers().count() == 0)
        });
    }

    /// Invariant 10. No work ends by itself, and each victim is asked for again.
    fn await_the_end_of_preemption(&mut self) {
        let config = self.host.books().config().clone();
        if !config.preemption.is_on() || config.preemption.has(PreemptionRule::Order) {
            return;
        }
        // In this time a victim is killed and asked for again, or a policy that spares is overruled.
        let (start, quiet_ms) =
            (self.host.books().now(), config.starvation_ms + config.preemption.grace_ms + 1_000);
        self.apps.iter_mut().for_each(|app| app.replaces_victims = true);
        self.run_until("invariant 10: preemption goes on", Apps::Running, |world| {
            let ledger = world.host.books();
            let latest = ledger.preemptions().rfind(|own| !own.only_observed);
            latest.map_or(start, |own| own.preemption.at.max(start)) + quiet_ms < ledger.now()
        });
        self.apps.iter_mut().for_each(|app| app.replaces_victims = false);
        self.host.note("preemption ended");
    }

    fn run_until(&mut self, failure: &str, apps: Apps, done: impl Fn(&Self) -> bool) {
        let apps_speak = apps != Apps::Silent;
        for _ in 0..600 {
            for node in 0..NODES {
                self.act(node);
                // Once their apps are silent, it is for the host to end containers.
                if apps == Apps::Finishing {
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
