//! Allocations in batches, from one client. Nodes and shapes are those of `loomyard bench`.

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
pub const ROUND: Duration = Duration::from_secs(1);

fn amounts(cpu: u64, memory: u64) -> Amounts {
    Amounts([("cpu".into(), cpu), ("memory".into(), memory)].into())
}

/// One app, and the nodes as far as they run its containers.
pub struct Load {
    client: Client,
    epoch: u32,
    exchange: Exchange,
    pub running: Vec<(Id, Name)>,
    random: Xoshiro256PlusPlus,
    /// Every size is divided by this.
    shrink: u64,
}

impl Load {
    pub fn new(daemon: &Daemon, nodes: usize, shrink: u64) -> Self {
        let (client, epoch) = (daemon.admin(), daemon.status()["epoch"].as_u64().unwrap() as u32);
        let session: Session = client.put(&["apps", "load"], &json!({})).unwrap();
        let exchange = Exchange { id: session.id, ..Exchange::default() };
        let random = Xoshiro256PlusPlus::seed_from_u64(0);
        let load = Self { client, epoch, exchange, running: Vec::new(), random, shrink };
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

    /// On a cluster that it has filled to 70%.
    pub fn busy(daemon: &Daemon) -> Self {
        let mut load = Self::new(daemon, NODES, 1);
        // The mean shape has 2.5 of a node's 32 CPU.
        while (load.running.len() as f64) < 0.7 * NODES as f64 * 32.0 / 2.5 {
            load.batch(false);
        }
        load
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
            self.client.post(&["apps", "load", "exchange"], &self.exchange).unwrap();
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

    pub fn rate(&mut self) -> f64 {
        let (start, mut granted) = (Instant::now(), 0);
        while start.elapsed() < ROUND {
            granted += self.batch(true);
        }
        granted as f64 / start.elapsed().as_secs_f64()
    }
}
