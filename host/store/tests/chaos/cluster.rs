//! Another system that keeps the record of containers, as YARN and Kubernetes do.

use std::collections::{BTreeMap, BTreeSet};

use loomyard_core::*;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use crate::app::{ASKS, any_size, is_met, spec};
use crate::host::{Host, Random, app_spec, full_spec, node_name};

const NODES: usize = 5;
const APPS: usize = 4;
const LOST_NODE_MS: Millis = 300;

pub const MILESTONES: [&str; 7] =
    ["committed", "rejected", "adopted", "restated", "increase taken", "started over", "forgotten"];

/// A container as the cluster knows it.
#[derive(Clone)]
struct Real {
    name: Name,
    app: usize,
    node: Name,
    size: Resources,
    execution: Execution,
    /// The guaranteed size that its app wants for it.
    wish: Option<Resources>,
}

pub struct Cluster {
    pub host: Host,
    random: Random,
    nodes: BTreeMap<Name, (NodeSpec, bool)>,
    containers: BTreeMap<ContainerId, Real>,
    /// How many more containers each ask of each app wants.
    wanted: BTreeMap<(usize, usize), u32>,
    /// Grants that have had no verdict, with their app and ask.
    proposals: BTreeMap<ContainerId, (usize, usize)>,
    /// Increases and promotions that have had none.
    changes: BTreeSet<ContainerId>,
    named: u64,
    calm: bool,
}

impl Cluster {
    pub fn new(seed: u64) -> Self {
        let (host, random) = (Host::new(seed, Custody::Cluster), Random::seed_from_u64(seed));
        let (nodes, containers, wanted, proposals, changes, named, calm) = Default::default();
        let mut cluster =
            Self { host, random, nodes, containers, wanted, proposals, changes, named, calm };
        cluster.state_everything();
        cluster
    }

    pub fn step(&mut self) {
        let (node, app) = (self.random.random_range(..NODES), self.random.random_range(..APPS));
        match self.random.random_range(..1000u32) {
            ..400 => self.judge_any(),
            400..520 => {
                let (key, count) =
                    (self.random.random_range(..ASKS), self.random.random_range(0..=3));
                self.ask(app, key, count);
            }
            520..680 => self.end_any(),
            680..780 => self.restate_any(),
            780..800 => self.adopt_stranger(app),
            800..830 => self.describe(node),
            830..836 => self.remove(&node_name(node)),
            836..850 => self.host.try_a_plan(),
            850..900 => drop(self.host.ledger().hear_of_node(&node_name(node), None)),
            900..985 => {
                let span = self.random.random_range(..200);
                self.pass_time(span);
            }
            985..987 => self.host.change_queues(),
            987..992 => self.host.change_policies(),
            992..995 => drop(self.host.commit()),
            995..998 => self.state_everything(),
            _ => {
                self.host.restart();
                self.state_everything();
            }
        }
        self.schedule_and_check();
    }

    fn pass_time(&mut self, span: Millis) {
        let ledger = self.host.ledger();
        let known = ledger.known_nodes().count();
        ledger.advance(ledger.now() + span);
        if ledger.known_nodes().count() < known {
            self.host.note("forgotten");
        }
    }

    fn ask(&mut self, app: usize, key: usize, count: u32) {
        self.wanted.insert((app, key), count);
        let mut demand = Demand::anywhere(count);
        if self.random.random_bool(0.3) {
            demand.hosts.insert(node_name(self.random.random_range(..NODES)), 1);
        }
        let id = self.host.ledger().register_app(app_spec(app)).unwrap();
        self.host
            .ledger()
            .request(id, 0, Request::Ask(AskKey(key as u64), spec(key), demand))
            .unwrap();
    }

    fn describe(&mut self, index: usize) {
        let (mut spec, cordoned) = (full_spec(index), !self.calm && self.random.random_bool(0.1));
        if !self.calm && self.random.random_bool(0.3) {
            let (side, gpus) = (self.random.random_range(8..=18), self.random.random_range(0..=2));
            spec.capacity = Resources::new(side, side).with(2, gpus * 1000);
            spec.rack = format!("r{}", self.random.random_range(..3u32)).into();
        }
        self.host.ledger().describe_node(&node_name(index), spec.clone(), cordoned).unwrap();
        self.nodes.insert(node_name(index), (spec, cordoned));
    }

    fn remove(&mut self, node: &Name) {
        if self.nodes.remove(node).is_some() {
            self.containers.retain(|_, real| real.node != *node);
            self.host.ledger().remove_node(node).unwrap();
        }
    }

    fn judge_any(&mut self) {
        let Some(id) = self.proposals.keys().copied().choose(&mut self.random) else { return };
        let (ask, ledger) = (self.proposals.remove(&id).unwrap(), self.host.ledger());
        let Some(proposed) = ledger.container(id).cloned() else {
            // Its node has gone.
            return assert_eq!(ledger.commit(id), Err(Refusal::UnknownContainer { container: id }));
        };
        let wanted = self.wanted.get_mut(&ask).unwrap();
        if proposed.state != ledger::ContainerState::Proposed {
            // Its app has withdrawn it meanwhile.
            ledger.ended(id, Exit::Declined).unwrap();
        } else if !self.calm && self.random.random_bool(0.2) {
            ledger.reject(id).unwrap();
            self.host.note("rejected");
        } else {
            *wanted = wanted.checked_sub(1).expect("invariant 7: granted too many");
            // Invariant 7: a repeat changes nothing.
            (0..2).for_each(|_| ledger.commit(id).unwrap());
            assert_eq!(ledger.reject(id), Err(Refusal::AlreadyCommitted));
            let (node, status) = (ledger.node(proposed.node).name.clone(), proposed.status);
            let (name, size, execution) = (self.new_name(), status.size, status.execution);
            self.containers
                .insert(id, Real { name, app: ask.0, node, size, execution, wish: None });
            self.host.note("committed");
        }
    }

    fn new_name(&mut self) -> Name {
        self.named += 1;
        format!("container-{}", self.named).into()
    }

    fn end_any(&mut self) {
        if let Some(id) = self.containers.keys().copied().choose(&mut self.random) {
            self.containers.remove(&id);
            self.host.ledger().ended(id, Exit::Succeeded).unwrap();
        }
    }

    /// Carries out a proposed change, or else changes a container's size or wish by itself.
    fn restate_any(&mut self) {
        let proposed = self.changes.pop_first().filter(|id| self.containers.contains_key(id));
        let any = || self.containers.keys().copied().choose(&mut self.random);
        let Some(id) = proposed.or_else(any) else { return };
        let real = self.containers.get_mut(&id).unwrap();
        let other = any_size(&mut self.random, real.size.get(2));
        match (real.wish.take().filter(|_| proposed.is_some()), real.execution) {
            (Some(wish), _) if self.random.random_bool(0.8) => {
                (real.size, real.execution) = (wish, Execution::Guaranteed);
                self.host.note("increase taken");
            }
            (_, Execution::Opportunistic) => real.wish = Some(real.size.clone()),
            _ if self.random.random_bool(0.5) => real.size = other,
            _ => real.wish = Some(other.max(&real.size)).filter(|wish| *wish != real.size),
        }
        let Real { size, execution, wish, .. } = real.clone();
        self.changes.remove(&id);
        self.host.ledger().restate(id, size, execution, wish).unwrap();
        self.host.note("restated");
    }

    /// Another scheduler's work, which need not fit.
    fn adopt_stranger(&mut self, app: usize) {
        let Some(node) = self.nodes.keys().choose(&mut self.random).cloned() else { return };
        let gpu = [0, 0, 500, 1000][self.random.random_range(..4usize)];
        let (name, size) = (self.new_name(), any_size(&mut self.random, gpu));
        self.adopt(Real { name, app, node, size, execution: Execution::Guaranteed, wish: None });
        self.host.note("adopted");
    }

    fn adopt(&mut self, real: Real) {
        let (AppSpec { name: app, queue, .. }, devices) = (app_spec(real.app), Devices::new());
        let origin = Origin { app, queue, ask: AskKey(ASKS as u64), priority: 0, devices };
        let Real { name, node, size, execution, .. } = real.clone();
        let adoption = Adoption { name, node, size, execution, origin };
        let ids = [adoption.clone(), adoption].map(|own| self.host.ledger().adopt(own).unwrap());
        assert_eq!(ids[0], ids[1], "invariant 7");
        self.containers.insert(ids[0], Real { wish: None, ..real });
    }

    /// As after a break in the link: the books start over, and the cluster sends all that it has.
    fn state_everything(&mut self) {
        let ledger = self.host.ledger();
        ledger.forget_lost_nodes_after(LOST_NODE_MS);
        ledger.start_over(ledger.config().queues.clone()).unwrap();
        (0..APPS).for_each(|app| _ = ledger.register_app(app_spec(app)).unwrap());
        for (name, (spec, cordoned)) in &self.nodes {
            ledger.describe_node(name, spec.clone(), *cordoned).unwrap();
        }
        (self.proposals, self.changes) = Default::default();
        std::mem::take(&mut self.containers).into_values().for_each(|real| self.adopt(real));
        self.wanted.clone().into_iter().for_each(|((app, key), count)| self.ask(app, key, count));
        self.host.note("started over");
    }

    fn schedule_and_check(&mut self) {
        for event in self.host.schedule() {
            match event {
                Event::Granted { container, app, ask, .. } => {
                    let name = &self.host.ledger().app(app).unwrap().spec.name;
                    let slot = (0..APPS).find(|slot| app_spec(*slot).name == *name).unwrap();
                    self.proposals.insert(container, (slot, ask.0 as usize));
                }
                Event::IncreaseGranted(id) | Event::Promoted(id) => _ = self.changes.insert(id),
                _ => {}
            }
        }
        let ledger = self.host.books();
        for (id, real) in &self.containers {
            let known = ledger.container(*id).expect("a container was lost");
            let state = (&ledger.node(known.node).name, &known.status.size, known.status.execution);
            assert_eq!(state, (&real.node, &real.size, real.execution));
            let covered =
                real.execution == Execution::Opportunistic || real.size.fits_in(&known.charge());
            assert!(covered, "invariant 3: container {id}");
        }
        for known in ledger.containers().filter(|known| !known.is_idle()) {
            let exists =
                self.containers.contains_key(&known.id) || self.proposals.contains_key(&known.id);
            assert!(exists, "the books keep {known:?}, which the cluster does not have");
        }
    }

    /// The faults stop. Every ask must be met with no reminder, and then the books must empty.
    pub fn settle(&mut self) {
        self.calm = true;
        self.host.lift_limits();
        (0..NODES).for_each(|node| self.describe(node));
        let are_met = |own: &Self| {
            (0..APPS)
                .all(|app| is_met(|key| own.wanted.get(&(app, key)).map_or(0, |n| (*n).into())))
        };
        let is_empty = |own: &Self| own.containers.is_empty() && own.proposals.is_empty();
        for round in 0.. {
            assert!(round < 2_000, "invariant 6: never met: {:?}", self.wanted);
            self.schedule_and_check();
            if are_met(self) && is_empty(self) {
                break;
            }
            self.judge_any();
            self.end_any();
            self.pass_time(150);
            self.host.ledger().hear_of_node(&node_name(round % NODES), None).unwrap();
        }
        let ledger = self.host.ledger();
        Vec::from_iter(ledger.apps().map(|app| app.id))
            .into_iter()
            .for_each(|app| ledger.finish_app(app).unwrap());
        assert_eq!([ledger.apps().len(), ledger.asks().len(), ledger.containers().len()], [0; 3]);
        assert!(ledger.queues().iter().all(|queue| queue.account().used().is_zero()));
        let digest = ledger.decision_digest();
        self.host.digests.push(digest);
    }
}
