//! The score cache must pick exactly what scoring every node for every decision would.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use loomyard_core::policy::native::Native;
use loomyard_core::policy::{Context, Fault, Info, NodeTable, Policy, Reads};
use loomyard_core::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngSeed};
use rustc_hash::FxBuildHasher;

/// A hash of everything that a cached score may read, with many ties and some refusals.
struct Fussy {
    reads_mix: bool,
    rows: Arc<AtomicUsize>,
}

impl Policy for Fussy {
    fn info(&self) -> &Info {
        Native.info()
    }

    fn score(
        &mut self,
        context: Context,
        shape: &Shape,
        nodes: &NodeTable,
        scores: &mut Vec<f64>,
    ) -> Result<Reads, Fault> {
        let facts = &*context.facts;
        let shared =
            (shape, facts.largest_node(), self.reads_mix.then(|| facts.demand_mix_revision()));
        self.rows.fetch_add(nodes.ids.len(), Relaxed);
        scores.extend(nodes.ids.iter().zip(nodes.free.chunks(facts.width())).map(|(&id, free)| {
            let (node, load) = (NodeId(id), facts.node_load(NodeId(id)).unwrap());
            let counts = (load.containers, load.opportunistic_running, &load.opportunistic);
            let own = (
                facts.node_label(node, "zone"),
                facts.node_usage(node),
                facts.node_devices(node, 2),
            );
            match FxBuildHasher.hash_one((shared, free, counts, own)) % 13 {
                0 => f64::NEG_INFINITY,
                other => other as f64 - 6.0,
            }
        }));
        Ok(Reads { demand_mix: self.reads_mix })
    }
}

#[derive(Clone, Debug)]
enum Step {
    Describe { node: usize, cpu: u64, zone: u8 },
    Ask { shape: u64, count: u32, hosts: Vec<usize>, widest: Locality },
    Recount { shape: u64, count: u32, hosts: Vec<(usize, u32)> },
    Run(usize),
    End(usize),
    Usage(usize, u64),
    Cordon(usize, bool),
    Lose(usize),
    Blacklist(Vec<usize>),
    Wait(u64),
}

fn steps(nodes: usize, shapes: u64) -> impl Strategy<Value = Step> {
    let node = move || 0..nodes + 12;
    let widest =
        prop_oneof![6 => Just(Locality::Any), 1 => Just(Locality::Rack), 1 => Just(Locality::Node)];
    let hosts = prop_oneof![2 => Just(Vec::new()), 1 => vec(node(), 1..4), 1 => vec(node(), 8..40)];
    prop_oneof![
        2 => (node(), 4..20u64, 0..3u8).prop_map(|(node, cpu, zone)| Step::Describe { node, cpu, zone }),
        8 => (0..shapes, 0..6u32, hosts, widest)
            .prop_map(|(shape, count, hosts, widest)| Step::Ask { shape, count, hosts, widest }),
        4 => (0..shapes, 0..12u32, vec((node(), 0..4u32), 0..6))
            .prop_map(|(shape, count, hosts)| Step::Recount { shape, count, hosts }),
        2 => any::<usize>().prop_map(Step::Run),
        6 => any::<usize>().prop_map(Step::End),
        1 => (node(), 0..8u64).prop_map(|(node, used)| Step::Usage(node, used)),
        1 => (node(), any::<bool>()).prop_map(|(node, on)| Step::Cordon(node, on)),
        1 => node().prop_map(Step::Lose),
        1 => vec(node(), 0..10).prop_map(Step::Blacklist),
        2 => (0..4000u64).prop_map(Step::Wait),
    ]
}

struct Cluster {
    scheduler: Scheduler,
    app: AppId,
    seen: u64,
    sequence: u64,
    held: Vec<Permit>,
    rows: Arc<AtomicUsize>,
}

fn name(node: usize) -> Name {
    format!("n{node}").into()
}

impl Cluster {
    fn new(score_cache_mib: u32, nodes: usize, policy: Option<bool>) -> Self {
        let config = Config {
            score_cache_mib,
            reserve_after: 1,
            starvation_ms: 5000,
            eject_after: 1000,
            ..Config::default()
        };
        let mut names = ResourceNames::default();
        names.declare(GPU, true).unwrap();
        let mut scheduler = Scheduler::new(Ledger::new(config, names, Epoch(0)).unwrap());
        let rows = Arc::<AtomicUsize>::default();
        scheduler.install(
            policy.map(|reads_mix| Box::new(Fussy { reads_mix, rows: rows.clone() }) as _),
        );
        let app = scheduler.ledger_mut().register_app(AppSpec::new("app", "default")).unwrap();
        let mut cluster = Self { scheduler, app, seen: 0, sequence: 0, held: Vec::new(), rows };
        (0..nodes)
            .for_each(|node| cluster.apply(&Step::Describe { node, cpu: 8, zone: node as u8 % 3 }));
        cluster
    }

    fn report(&mut self, node: Name, report: Report) {
        self.sequence += 1;
        let known = self.scheduler.ledger().find_node(&node);
        let incarnation = known.map_or(0, |known| known.incarnation + u64::from(!known.live));
        let complete = known.is_none_or(|known| !known.live);
        let report = Report { node, incarnation, complete, sequence: self.sequence, ..report };
        drop(self.scheduler.ledger_mut().report(&report));
    }

    fn sight(&mut self, permit: Permit, sighting: Sighting) {
        let rows = vec![Row { container: permit.container, sighting, origin: None }];
        self.report(permit.node, Report { rows, ..Report::default() });
    }

    fn apply(&mut self, step: &Step) {
        let (ledger, app, seen) = (self.scheduler.ledger_mut(), self.app, self.seen);
        match *step {
            Step::Describe { node, cpu, zone } => {
                let mut spec = NodeSpec::new(
                    format!("r{}", node / 10 + cpu as usize / 16),
                    Resources::new(cpu, 16).with(2, 2000),
                );
                spec.labels.insert("zone".into(), zone.to_string());
                self.report(name(node), Report { spec: Some(spec), ..Report::default() });
            }
            Step::Ask { shape, count, ref hosts, widest } => {
                let gpu = [0, 0, 0, 300, 1000][shape as usize % 5];
                let mut spec =
                    AskSpec::of(Resources::new(1 + shape % 7, 1 + shape / 7 % 16).with(2, gpu));
                spec.widest = widest;
                if shape % 4 == 1 {
                    spec.class.requires.push(LabelRule::one_of("zone", ["1", "2"]));
                } else if shape % 5 == 2 {
                    spec.execution = Execution::Opportunistic;
                }
                let hosts = hosts.iter().map(|host| (name(*host), 1)).collect();
                let ask =
                    Request::Ask(AskKey(shape), spec, Demand { hosts, ..Demand::anywhere(count) });
                drop(ledger.request(app, seen, ask));
            }
            Step::Recount { shape, count, ref hosts } => {
                let hosts = hosts.iter().map(|(host, count)| (name(*host), *count)).collect();
                let demand = Demand { hosts, ..Demand::anywhere(count) };
                drop(ledger.request(app, seen, Request::Recount(AskKey(shape), demand)));
            }
            Step::Run(_) | Step::End(_) if self.held.is_empty() => {}
            Step::Run(which) => {
                let permit = self.held[which % self.held.len()].clone();
                let Purpose::Launch { execution, .. } = permit.purpose else { unreachable!() };
                let status =
                    Status { version: permit.version, size: permit.size.clone(), execution };
                self.sight(permit, Sighting::Running(status));
            }
            Step::End(which) => {
                let permit = self.held.swap_remove(which % self.held.len());
                self.sight(permit, Sighting::Gone(Exit::Succeeded));
            }
            Step::Usage(node, used) => {
                self.report(
                    name(node),
                    Report { usage: Some(Resources::new(used, used)), ..Report::default() },
                );
            }
            Step::Cordon(node, on) => drop(ledger.cordon(&name(node), on)),
            Step::Lose(node) => drop(ledger.remove_node(&name(node))),
            Step::Blacklist(ref nodes) => {
                let places = nodes.iter().copied().map(name).collect();
                ledger.request(app, seen, Request::Blacklist(places)).unwrap();
            }
            Step::Wait(span) => ledger.advance(ledger.now() + span),
        }
        self.scheduler.schedule();
        for (number, notice) in self.scheduler.ledger_mut().collect(app, seen).unwrap() {
            self.seen = number;
            if let Notice::Granted(.., permit) = notice {
                self.held.push(permit.clone());
            }
        }
    }
}

fn assert_alike(mib: u32, nodes: usize, policy: Option<bool>, steps: &[Step]) -> [usize; 2] {
    let mut both = [Cluster::new(mib, nodes, policy), Cluster::new(0, nodes, policy)];
    for step in steps {
        both.iter_mut().for_each(|cluster| cluster.apply(step));
        assert_eq!(both[0].held, both[1].held, "after {step:?}");
    }
    assert_eq!(both[0].scheduler.ledger().audit(), []);
    both.map(|cluster| cluster.rows.load(Relaxed))
}

fn runs(cases: u32) -> Runs {
    Runs { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Runs::default() }
}

proptest! {
    #![proptest_config(runs(200))]

    #[test]
    fn on_a_small_cluster_that_fills_up(policy: Option<bool>, steps in vec(steps(8, 12), 1..200)) {
        assert_alike(256, 8, policy, &steps);
    }

    #[test]
    fn on_a_larger_one(policy: Option<bool>, steps in vec(steps(70, 30), 1..200)) {
        assert_alike(256, 70, policy, &steps);
    }

    #[test]
    fn when_one_ask_is_served_again_and_again(policy: Option<bool>, steps in vec(steps(40, 1), 1..200)) {
        assert_alike(256, 40, policy, &steps);
    }
}

proptest! {
    #![proptest_config(runs(2))]

    #[test]
    fn when_there_are_more_shapes_than_the_budget_has_trees(steps in vec(steps(5000, 40), 150)) {
        assert_alike(1, 5000, Some(false), &steps);
    }
}

#[test]
fn the_cache_asks_only_about_nodes_that_changed() {
    let ask = Step::Ask { shape: 0, count: 100, hosts: Vec::new(), widest: Locality::Any };
    assert_eq!(assert_alike(256, 1000, Some(false), &[ask]), [1000 + 99, 100 * 1000]);
}

#[test]
fn a_shape_that_is_wanted_once_gets_no_tree_and_one_that_comes_back_does() {
    let ask = Step::Ask { shape: 0, count: 1, hosts: Vec::new(), widest: Locality::Any };
    assert_eq!(assert_alike(256, 1000, Some(false), &vec![ask; 3]), [2 * 1000 + 1, 3 * 1000]);
}
