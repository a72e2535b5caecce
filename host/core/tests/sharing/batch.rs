//! A batch system, in which each job is one app with one gang of one-CPU members.

use std::collections::{BTreeMap, BTreeSet};

use loomyard_core::*;
use proptest::collection::vec;
use proptest::prelude::*;

const GPU_INDEX: usize = 2;

/// Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub arrival: u64,
    pub width: u32,
    /// The thousandths of a GPU that each member has too.
    pub gpu: u64,
    pub run: u64,
    pub estimate: Option<u64>,
}

/// Jobs in order of arrival, none of which outlives its estimate.
pub fn jobs(widest: u32) -> impl Strategy<Value = Vec<Job>> {
    vec((0..4u64, 1..=widest, 1..20u64, 0..15u64), 1..40).prop_map(|all| {
        let mut arrival = 0;
        let job = |(gap, width, run, slack)| {
            arrival += gap;
            Job { arrival, width, gpu: 0, run, estimate: Some(run + slack) }
        };
        all.into_iter().map(job).collect()
    })
}

/// Nodes of these sizes, with two in each rack and two GPUs on each.
pub fn cluster(config: Config, nodes: &[u64]) -> Scheduler {
    let config = Config { custody: Custody::Cluster, ..config };
    let mut names = ResourceNames::default();
    assert_eq!(names.declare("gpu", true).unwrap(), GPU_INDEX);
    let mut ledger = Ledger::new(config, names, Epoch(0)).unwrap();
    for (index, cpu) in nodes.iter().enumerate() {
        let spec =
            NodeSpec::new(format!("r{}", index / 2), Resources::new(*cpu, 1).with(GPU_INDEX, 2000));
        ledger.describe_node(&format!("n{index}").into(), spec, false).unwrap();
    }
    Scheduler::new(ledger)
}

pub fn member(cpu: u64, gang: GangSpec) -> AskSpec {
    AskSpec { gang: Some(gang.into()), ..AskSpec::of(Resources::new(cpu, 0)) }
}

pub fn ask(ledger: &mut Ledger, app: AppId, key: u64, spec: AskSpec, count: u32) {
    ledger.request(app, 0, Request::Ask(AskKey(key), spec, Demand::anywhere(count))).unwrap();
}

/// Decides, commits what was granted, and returns it.
pub fn settle(scheduler: &mut Scheduler) -> Vec<(AppId, ContainerId)> {
    scheduler.schedule();
    assert_eq!(scheduler.audit(), []);
    let (ledger, mut events) = (scheduler.ledger_mut(), Vec::new());
    ledger.take_events(&mut events);
    let grants = events.into_iter().filter_map(|event| match event {
        Event::Granted { app, container, .. } => Some((app, container)),
        _ => None,
    });
    grants.inspect(|(_, container)| ledger.commit(*container).unwrap()).collect()
}

/// When each job starts, if it ever does. `watch` sees the scheduler after each second's pass.
pub fn starts(
    mut scheduler: Scheduler,
    jobs: &[Job],
    mut watch: impl FnMut(&Scheduler, &BTreeMap<AppId, usize>),
) -> Vec<Option<u64>> {
    let (mut starts, mut apps) = (vec![None; jobs.len()], BTreeMap::new());
    let mut running = BTreeSet::<(u64, AppId, ContainerId)>::new();
    let last_arrival = jobs.iter().map(|job| job.arrival).max().unwrap();
    for now in 0..=last_arrival + jobs.iter().map(|job| job.run).sum::<u64>() {
        let ledger = scheduler.ledger_mut();
        ledger.advance(now * 1000);
        let ended = Vec::from_iter(running.extract_if(.., |(end, ..)| *end == now));
        ended.iter().for_each(|(.., id)| ledger.ended(*id, Exit::Succeeded).unwrap());
        for app in BTreeSet::from_iter(ended.iter().map(|(_, app, _)| *app)) {
            ledger.finish_app(app).unwrap();
        }
        for (index, job) in jobs.iter().enumerate().filter(|(_, job)| job.arrival == now) {
            let user = Some(format!("user{}", index % 3).into());
            let spec = AppSpec { user, ..AppSpec::new(format!("job{index}"), "batch") };
            let app = ledger.register_app(spec).unwrap();
            let estimate_ms = job.estimate.map(|seconds| seconds * 1000);
            let size = Resources::new(1, 0).with(GPU_INDEX, job.gpu);
            let spec = AskSpec { size, estimate_ms, ..member(1, GangSpec::default()) };
            ask(ledger, app, 0, spec, job.width);
            apps.insert(app, index);
        }
        for (app, container) in settle(&mut scheduler) {
            assert_eq!(*starts[apps[&app]].get_or_insert(now), now, "a gang started in waves");
            running.insert((now + jobs[apps[&app]].run, app, container));
        }
        watch(&scheduler, &apps);
    }
    starts
}
