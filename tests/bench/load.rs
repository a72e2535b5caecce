//! Allocations in batches, from clients that each wait for their answers. Nodes and shapes are those of `loomyard bench`.

use std::time::{Duration, Instant};

use loomyard_core::Name;
use loomyard_server::Client;
use loomyard_server::wire::*;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;

use crate::daemon::{Daemon, GIB};

pub const NODES: usize = 5000;
const SHAPES: u64 = 16;
/// Containers of each shape in one batch.
const EACH: u32 = 64;
const ROUND: Duration = Duration::from_secs(1);

fn amounts(cpu: u64, memory: u64) -> Amounts {
    Amounts([("cpu".into(), cpu), ("memory".into(), memory)].into())
}

/// One app, and the nodes as far as they run its containers.
pub struct Load {
    client: Client,
    app: String,
    epoch: u32,
    exchange: Exchange,
    pub running: Vec<(Id, Name)>,
    random: Xoshiro256PlusPlus,
    /// Every size is divided by this.
    shrink: u64,
}

impl Load {
    fn of_app(daemon: &Daemon, index: u64, shrink: u64) -> Self {
        let (client, epoch) = (daemon.admin(), daemon.status()["epoch"].as_u64().unwrap() as u32);
        let app = format!("load-{index}");
        let session: Session = client.put(&["apps", &app], &json!({})).unwrap();
        let exchange = Exchange { id: session.id, ..Exchange::default() };
        let random = Xoshiro256PlusPlus::seed_from_u64(index);
        Self { client, app, epoch, exchange, running: Vec::new(), random, shrink }
    }

    pub fn new(daemon: &Daemon, nodes: usize, shrink: u64) -> Self {
        let load = Self::of_app(daemon, 0, shrink);
        let node = |index| {
            let (rack, capacity) =
                (format!("rack-{}", index / 40).into(), amounts(32_000, 128 * GIB));
            let spec =
                Spec { rack, capacity, labels: [].into(), taints: [].into(), queue_limit: None };
            Report {
                spec: Some(spec),
                complete: true,
                ..load.report(format!("node-{index}").into(), None)
            }
        };
        let reports = Vec::from_iter((0..nodes).map(node));
        reports.chunks(NODES).for_each(|some| load.send(some.to_vec()));
        load
    }

    /// So many clients, on a cluster that they have filled to 70% in equal parts.
    pub fn busy(daemon: &Daemon, clients: u64) -> Vec<Self> {
        let mut loads = vec![Self::new(daemon, NODES, 1)];
        loads.extend((1..clients).map(|index| Self::of_app(daemon, index, 1)));
        // The mean shape has 2.5 of a node's 32 CPU.
        while ((loads[0].running.len() * loads.len()) as f64) < 0.7 * NODES as f64 * 32.0 / 2.5 {
            loads.iter_mut().for_each(|load| _ = load.batch(false));
        }
        loads
    }

    fn report(&self, node: Name, row: Option<Row>) -> Report {
        Report {
            node,
            epoch: self.epoch,
            containers: row.into_iter().collect(),
            ..Report::default()
        }
    }

    fn send(&self, reports: Vec<Report>) {
        let Replies { replies } = self.client.post(&["reports"], &Reports { reports }).unwrap();
        assert!(replies.iter().all(|reply| reply.refused.is_none()));
    }

    /// Asks, acquires and launches one batch and, if `steady`, completes as many older containers.
    pub fn batch(&mut self, steady: bool) -> usize {
        let ask = |shape| {
            let size = amounts(
                1000 * (1 + shape % 4) / self.shrink,
                (1 + shape / 4) * 2 * GIB / self.shrink,
            );
            Request::Ask(Box::new(Ask { ask: shape, size, count: EACH, ..Ask::default() }))
        };
        self.exchange.requests = (0..SHAPES).map(ask).collect();
        self.exchange.sequence += 1;
        let answer: Exchanged =
            self.client.post(&["apps", &self.app, "exchange"], &self.exchange).unwrap();
        self.exchange.seen = answer.seen;
        let (mut reports, before) = (Vec::new(), self.running.len());
        for notice in answer.notices {
            if let Notice::Granted { container, node, size, .. } = notice {
                let live = Live {
                    container,
                    version: 0,
                    size,
                    execution: Default::default(),
                    origin: None,
                };
                reports.push(self.report(node.clone(), Some(Row::Running(live))));
                self.running.push((container, node));
            }
        }
        let granted = self.running.len() - before;
        for _ in (0..granted).filter(|_| steady) {
            let (container, node) =
                self.running.swap_remove(self.random.random_range(..self.running.len()));
            reports.push(
                self.report(
                    node,
                    Some(Row::Gone { container, exit: loomyard_core::Exit::Succeeded }),
                ),
            );
        }
        self.send(reports);
        granted
    }
}

/// Allocations a second over one round, with all of these at work at once.
pub fn rate(loads: &mut [Load]) -> f64 {
    let start = Instant::now();
    let work = |load: &mut Load| {
        std::iter::from_fn(|| (start.elapsed() < ROUND).then(|| load.batch(true))).sum::<usize>()
    };
    let granted: usize = std::thread::scope(|scope| {
        let clients = Vec::from_iter(loads.iter_mut().map(|load| scope.spawn(move || work(load))));
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    granted as f64 / start.elapsed().as_secs_f64()
}
