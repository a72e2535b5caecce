//! Fitting a table's jobs to nodes, and making up nodes when there are none.

use std::collections::BTreeMap;

use bytesize::TIB;
use loomyard_core::{CPU, DEFAULT_QUEUE, GPU, GangSpec, MEMORY, Resources, WHOLE_DEVICE};
use loomyard_experiments::metric::{count, counted};

use super::{Amounts, Job, Request};
use crate::trace::Failure;
use crate::workload::{App, Invalid, Node, Stage, Workload};
use crate::{SimConfig, limits};

/// The place of GPUs in [`Amounts`].
const GPUS: usize = 2;
/// The largest node that is made up, unless a job says that it had a larger one.
const LARGE_NODE: Amounts = [128_000, TIB, 8 * WHOLE_DEVICE];
/// A made-up node's amount of each resource is one of these times a power of two.
const STEPS: Amounts = [1000, 1 << 30, WHOLE_DEVICE];
/// How full the jobs keep the scarcest resource of a made-up cluster.
const LOAD: f64 = 0.8;

/// How many nodes there are of each size.
type Sizes = BTreeMap<Amounts, u64>;

/// Adds each job as an app, and nodes too if the workload has none.
pub fn model(jobs: &[Job], settings: &SimConfig, workload: &mut Workload) -> Result<(), Failure> {
    let asks_for_gpus = jobs.iter().any(|job| job.request.amounts[GPUS] > 0);
    let gpu = asks_for_gpus
        .then(|| workload.resources.declare(GPU, true))
        .transpose()
        .map_err(Invalid::from)?;
    let to_amounts =
        |size: &Resources| [size.get(CPU), size.get(MEMORY), gpu.map_or(0, |gpu| size.get(gpu))];
    let to_size = |[cpu, memory, gpus]: Amounts| {
        gpu.into_iter().fold(Resources::new(cpu, memory), |size, gpu| size.with(gpu, gpus))
    };
    let usual = settings.node_capacity(&mut workload.resources);
    let usual =
        usual.map_err(|cause| Invalid(format!("simulator setting `node_size`: {cause}")))?;
    if workload.nodes.is_empty() {
        let size =
            if settings.node_size.is_some() { usual.clone() } else { to_size(node_for(jobs)) };
        jobs.iter().try_for_each(|job| job.parts(&[(to_amounts(&size), 1)].into()).map(drop))?;
        add_nodes(jobs, (&size, to_amounts(&size)), settings.nodes, workload)?;
    }
    let mut sizes = Sizes::new();
    for node in &workload.nodes {
        *sizes.entry(to_amounts(node.capacity.as_ref().unwrap_or(&usual))).or_default() += 1;
    }

    let (mut divided, mut widened) = (0, 0);
    for job in jobs {
        let parts = job.parts(&sizes)?;
        divided += u64::from(parts > 1);
        widened += u64::from(job.request.nodes.is_some_and(|nodes| parts > nodes));
        let app = workload.check_room(parts, 0).and_then(|()| job.as_app(parts, to_size));
        app.and_then(|app| workload.add_app(app)).map_err(|invalid| invalid.at(job.line))?;
    }
    if divided > 0 {
        workload.assume(format!(
            "A job that had several nodes, or is larger than one, is divided evenly into tasks, which \
             start together as a gang. That is so of {}.",
            counted(divided, "job")
        ));
    }
    if widened > 0 {
        workload.assume(format!(
            "Jobs that need more of these nodes than they really had are divided further: {}. The \
             real nodes were probably larger.",
            counted(widened, "job")
        ));
    }
    Ok(())
}

/// The smallest node, in powers of two, that holds any job's share of a node.
fn node_for(jobs: &[Job]) -> Amounts {
    std::array::from_fn(|resource| {
        let shares = jobs.iter().map(|Job { request, .. }| match request.nodes {
            Some(nodes) => request.amounts[resource].div_ceil(nodes).min(limits::AMOUNT / 2),
            None => request.amounts[resource].min(LARGE_NODE[resource]),
        });
        match shares.max().unwrap_or(0) {
            0 => 0,
            most => most.div_ceil(STEPS[resource]).next_power_of_two() * STEPS[resource],
        }
    })
}

fn add_nodes(
    jobs: &[Job],
    (size, amounts): (&Resources, Amounts),
    wanted: Option<usize>,
    workload: &mut Workload,
) -> Result<(), Invalid> {
    let nodes = wanted.unwrap_or_else(|| nodes_kept_busy(jobs, amounts)).clamp(1, limits::NODES);
    for index in 0..nodes {
        workload.add_node(Node { capacity: Some(size.clone()), ..Node::numbered(index) })?;
    }
    let why = match wanted {
        Some(_) => String::new(),
        None => format!(
            " That is the fewest that hold the largest job, and that the jobs keep at most {}% busy on average. \
             Give --nodes for your own.",
            100.0 * LOAD
        ),
    };
    let how = if wanted.is_some() { "all are taken to be alike" } else { "a cluster is made up" };
    workload.assume(format!(
        "No file lists the nodes, so {how}: {} of {}.{why}",
        counted(nodes as u64, "node"),
        workload.resources.describe(size)
    ));
    Ok(())
}

fn nodes_kept_busy(jobs: &[Job], node: Amounts) -> usize {
    let fitting = || jobs.iter().filter_map(|job| Some((job, job.request.parts_on(node)?)));
    let first = fitting().map(|(job, _)| job.submit_ms).min().unwrap_or(0);
    let span_ms =
        fitting().map(|(job, _)| job.submit_ms + job.duration_ms - first).max().unwrap_or(1);
    let for_work = (0..node.len()).filter(|resource| node[*resource] > 0).map(|resource| {
        let work =
            fitting().map(|(job, _)| job.request.amounts[resource] as f64 * job.duration_ms as f64);
        (work.sum::<f64>() / (node[resource] as f64 * span_ms as f64 * LOAD)).ceil() as usize
    });
    for_work.chain(fitting().map(|(_, parts)| parts as usize)).max().unwrap_or(1)
}

impl Request {
    /// How many tasks it takes on nodes of this size. None if they lack something that it needs.
    fn parts_on(&self, node: Amounts) -> Option<u64> {
        let mut needed = self.amounts.into_iter().zip(node).filter(|(need, _)| *need > 0);
        needed.try_fold(self.nodes.unwrap_or(1), |parts, (need, has)| {
            (has > 0).then(|| parts.max(need.div_ceil(has)))
        })
    }

    /// Whether empty nodes hold this many parts at once, were each as large as the largest.
    fn fits_whole(&self, parts: u64, sizes: &Sizes) -> bool {
        let mut part = self.amounts.map(|amount| amount.div_ceil(parts));
        part[GPUS] = part[GPUS].next_multiple_of(self.amounts[GPUS].clamp(1, WHOLE_DEVICE));
        let held = sizes.iter().map(|(node, count)| {
            let each = node.iter().zip(part).filter_map(|(has, need)| has.checked_div(need)).min();
            each.unwrap_or(0).saturating_mul(*count)
        });
        held.fold(0, u64::saturating_add) >= parts
    }
}

impl Job {
    /// The fewest tasks that it can be divided into, of which the nodes hold all at once if they can.
    fn parts(&self, sizes: &Sizes) -> Result<u64, Failure> {
        let choices = sizes.keys().filter_map(|node| self.request.parts_on(*node));
        let parts = choices.min_by_key(|parts| (!self.request.fits_whole(*parts, sizes), *parts));
        match parts.or(self.request.nodes).unwrap_or(1) {
            parts @ ..=limits::NODES_OF_JOB => Ok(parts),
            parts => {
                let [parts, limit] = [parts, limits::NODES_OF_JOB].map(count);
                let cause = format!(
                    "the job needs {parts} nodes, and the limit is {limit}. Check its units"
                );
                Err(Invalid(cause).at(self.line))
            }
        }
    }

    /// GPUs stay whole, so some tasks may have one more than the rest. Those are a stage of their own.
    fn as_app(&self, parts: u64, to_size: impl Fn(Amounts) -> Resources) -> Result<App, Invalid> {
        let [cpu, memory, gpus] = self.request.amounts;
        let step = gpus.clamp(1, WHOLE_DEVICE);
        let (each, larger) = (gpus / step / parts * step, gpus / step % parts);
        let gang = GangSpec { name: (larger > 0).then(|| "job".into()), ..GangSpec::default() };
        let mut stages = Vec::new();
        for (name, gpus, tasks) in
            [("job", each, parts - larger), ("job-larger", each + step, larger)]
        {
            let amounts = [cpu.div_ceil(parts), memory.div_ceil(parts), gpus];
            if amounts.iter().any(|amount| *amount > limits::AMOUNT) && tasks > 0 {
                return Err(Invalid("the job's size is past the limit. Check its units".into()));
            }
            let mut stage = Stage::new(name, to_size(amounts));
            stage.estimate_ms = self.estimate_ms;
            stage.gang = (parts > 1).then(|| gang.clone().into());
            if tasks > 0 && !stage.size.is_zero() {
                (0..tasks).try_for_each(|_| stage.tasks.push(self.duration_ms, &[]))?;
                stages.push(stage);
            }
        }
        let queue = self.queue.clone().unwrap_or_else(|| DEFAULT_QUEUE.into());
        Ok(App {
            user: self.user.clone(),
            ..App::new(self.name.clone(), queue, self.submit_ms, stages)
        })
    }
}

/// Describes what the jobs ask for in total, so that a user can check it against their own count.
pub fn totals(jobs: &[Job]) -> String {
    let of = |resource: usize, name: &str| {
        let sum = |weight: fn(&Job) -> f64| {
            let amounts =
                jobs.iter().map(|job| job.request.amounts[resource] as f64 / 1000.0 * weight(job));
            amounts.sum::<f64>().round() as u64
        };
        let (asked, seconds) = (sum(|_| 1.0), sum(|job| job.duration_ms as f64 / 1000.0));
        let (asked, used) = (counted(asked, name), count(seconds));
        (seconds > 0)
            .then(|| format!(" They ask for {asked} in all, and hold {used} {name}-seconds."))
    };
    let sums = String::from_iter([of(CPU, "CPU"), of(GPUS, "GPU")].into_iter().flatten());
    format!("The table has {} that ran.{sums}", counted(jobs.len() as u64, "job"))
}
