//! The daemon's rates over HTTP, on loopback: `cargo bench --workspace --bench daemon-rates`.
//!
//! The load shares the machine with the daemon. Nodes and shapes are those of `loomyard bench`.

#[path = "../daemon/daemon.rs"]
mod daemon;

use std::time::{Duration, Instant};

use daemon::{Daemon, GIB};
use loomyard_core::Name;
use loomyard_server::Client;
use loomyard_server::wire::*;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;

const NODES: usize = 5000;
const SHAPES: u64 = 16;
/// Containers of each shape in one batch.
const EACH: u32 = 64;
const ROUND: Duration = Duration::from_secs(1);

fn amounts(cpu: u64, memory: u64) -> Amounts {
    Amounts([("cpu".into(), cpu), ("memory".into(), memory)].into())
}

/// One app, and the nodes as far as they run its containers.
struct Load {
    client: Client,
    epoch: u32,
    exchange: Exchange,
    running: Vec<(Id, Name)>,
    random: Xoshiro256PlusPlus,
    /// Every size is divided by this.
    shrink: u64,
}

impl Load {
    fn new(daemon: &Daemon, nodes: usize, shrink: u64) -> Self {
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
    fn batch(&mut self, steady: bool) -> usize {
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

    fn rate(&mut self) -> f64 {
        let (start, mut granted) = (Instant::now(), 0);
        while start.elapsed() < ROUND {
            granted += self.batch(true);
        }
        granted as f64 / start.elapsed().as_secs_f64()
    }
}

fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

fn rates(daemon: &Daemon, load: &mut Load) {
    let in_process = daemon.json(&["bench"])["allocations_per_s"].as_f64().unwrap();
    // The swapped policy is the same one under another label, so that only the swap differs.
    let mut pushed = Pushed::of(
        loomyard_sandbox::PolicyRef::parse(
            "least-allocated.wasm",
            &daemon::root().join("policies/built"),
        )
        .unwrap(),
    )
    .unwrap();
    let (mut calm, mut swapping, admin) = (Vec::new(), Vec::new(), daemon.admin());
    for round in 0..15 {
        calm.push(load.rate());
        pushed.name = format!("round-{round}");
        let push = Push { policies: vec![pushed.clone()], terms: Terms::default() };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                assert_eq!(
                    admin.post::<Swap>(&["policies", "push"], &push).unwrap().changes.len(),
                    1
                )
            });
            swapping.push(load.rate());
        });
    }
    let (calm, swapping) = (quantile(&mut calm, 0.5), quantile(&mut swapping, 0.5));
    println!("loomyard bench:            {in_process:.0} a second");
    println!("batched and durable:       {calm:.0} a second, {:.2} of that", calm / in_process);
    println!(
        "with a swap every second:  {swapping:.0} a second, {:.2} of undisturbed",
        swapping / calm
    );
}

/// Every node sends its own heartbeat once a second, while one app asks for one container at a time.
fn latency(daemon: &Daemon, load: &Load) {
    const THREADS: usize = 25;
    const SECONDS: usize = 10;
    let start = Instant::now();
    let beat = |first: usize| {
        let beats = (first..NODES * SECONDS).step_by(THREADS).map(|beat| {
            // Timed from when it was due, so that falling behind counts.
            let due = start + ROUND.mul_f64(beat as f64 / NODES as f64);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            load.send(vec![load.report(format!("node-{}", beat % NODES).into(), None)]);
            due.elapsed().as_secs_f64() * 1000.0
        });
        beats.collect::<Vec<_>>()
    };
    let (mut app, mut grants) = (daemon.app("single", "default"), Vec::new());
    let mut beats = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|first| scope.spawn(move || beat(first))).collect();
        while start.elapsed() < ROUND * SECONDS as u32 {
            let asked = Instant::now();
            assert_eq!(app.ask(1, GIB).len(), 1);
            grants.push(asked.elapsed().as_secs_f64() * 1000.0);
            std::thread::sleep(Duration::from_millis(20));
        }
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
    });
    for (what, times) in [("a heartbeat", &mut beats), ("ask to durable token", &mut grants)] {
        println!(
            "{what}: median {:.1} ms, p99 {:.1} ms",
            quantile(times, 0.5),
            quantile(times, 0.99)
        );
    }
}

fn recovery() {
    let daemon = Daemon::new("");
    let mut load = Load::new(&daemon, 50_000, 2);
    while load.running.len() < 1_000_000 {
        load.batch(false);
    }
    println!("50,000 nodes and {} containers: {}", load.running.len(), daemon.memory());
    daemon.kill();
    let start = Instant::now();
    daemon.start();
    let took = start.elapsed().as_secs_f64();
    let (status, store) =
        (daemon.status(), std::fs::metadata(daemon.path("data/books.sqlite")).unwrap());
    assert_eq!(
        [&status["containers"]["live"], &status["audit_violations"]],
        [load.running.len(), 0]
    );
    let (live, megabytes, memory) = (load.running.len(), store.len() >> 20, daemon.memory());
    println!("recovery of {live} containers: {took:.1} s, from {megabytes} MiB, into {memory}");
}

fn main() {
    let daemon = Daemon::new("");
    let mut load = Load::new(&daemon, NODES, 1);
    // The mean shape has 2.5 of a node's 32 CPU.
    while (load.running.len() as f64) < 0.7 * NODES as f64 * 32.0 / 2.5 {
        load.batch(false);
    }
    rates(&daemon, &mut load);
    latency(&daemon, &load);
    assert_eq!(daemon.status()["audit_violations"], 0);
    drop(daemon);
    recovery();
}
