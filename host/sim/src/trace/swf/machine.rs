//! Making a log's machine into nodes, and its jobs into gangs.

use loomyard_core::{CPU, DEFAULT_QUEUE, GangSpec, Resources};
use loomyard_experiments::metric::counted;

use super::{Job, Log};
use crate::trace::{Failure, Problem};
use crate::workload::{App, Invalid, Node, Stage, Workload, require};
use crate::{SimConfig, limits};

/// Millicores.
const PROCESSOR: u64 = 1000;
/// A log is replayed processor by processor only if that makes at most this many tasks,
const FINE_TASKS: u64 = 1_000_000;
/// and its jobs times its processors, which bounds the cost of forecasts, is at most this.
const FINE_WORK: u64 = 50_000_000;

/// Adds each job as an app, and nodes too if the workload has none.
pub fn model(log: &Log, settings: &SimConfig, workload: &mut Workload) -> Result<(), Failure> {
    let usual = settings.node_capacity(&mut workload.resources);
    let usual =
        usual.map_err(|cause| Invalid(format!("simulator setting `node_size`: {cause}")))?;
    if workload.nodes.is_empty() {
        log.add_nodes(settings, &usual, workload)?;
    }
    let sizes = workload.nodes.iter().map(|node| node.capacity.as_ref().unwrap_or(&usual));
    let sizes = Vec::from_iter(sizes.map(|size| size.get(CPU) / PROCESSOR).filter(|own| *own > 0));
    let (processors, smallest) = (sizes.iter().sum(), sizes.iter().min().copied());
    let smallest = smallest
        .ok_or_else(|| Invalid("no node has a whole CPU for its jobs. Give larger nodes".into()))?;
    let holds_tasks = sizes.iter().all(|size| *size <= limits::CONTAINERS_ON_NODE as u64);
    let task_width = if holds_tasks && log.is_small(processors) { 1 } else { smallest };

    let mut too_wide = 0;
    for job in &log.jobs {
        if job.width > processors {
            too_wide += 1;
            workload.skip_job();
            continue;
        }
        let room = workload.check_room(job.width.div_ceil(task_width), 0);
        let app = room.and_then(|()| job.as_app(task_width));
        app.and_then(|app| workload.add_app(app)).map_err(|invalid| invalid.at(job.line))?;
    }
    if too_wide > 0 {
        let jobs = counted(too_wide, "job");
        workload.assume(format!("Jobs that are wider than the machine are skipped: {jobs}."));
    }
    workload.assume(match task_width {
        1 => "Each job is a gang, with a task of 1 CPU for each of its processors.",
        _ if sizes.len() == 1 => "The log is large, so each job is one task as wide as the job.",
        _ => "The log is large, so each job is a gang of tasks as wide as the smallest node, and one for the rest.",
    });
    match workload.totals() {
        totals if totals.tasks > 0 => Ok(()),
        totals => Err(Problem::NoJobs { skipped: totals.skipped_apps }.into()),
    }
}

impl Log {
    fn is_small(&self, processors: u64) -> bool {
        let widths = self.jobs.iter().map(|job| job.width).filter(|width| *width <= processors);
        (self.jobs.len() as u64).saturating_mul(processors) <= FINE_WORK
            && widths.sum::<u64>() <= FINE_TASKS
    }

    /// Tasks of one processor fit wherever there is room, so jobs start at the same times on one
    /// large node as on many small ones.
    fn add_nodes(
        &self,
        settings: &SimConfig,
        usual: &Resources,
        workload: &mut Workload,
    ) -> Result<(), Invalid> {
        let processors = || {
            self.max_procs.or(self.max_nodes).ok_or_else(|| {
                let cause = "the header does not say how large the machine is. Add a line such as \
                             `; MaxProcs: 128`, or give --nodes";
                Invalid(cause.into())
            })
        };
        let of_width = |width| Resources::new(width * PROCESSOR, 0);
        let (nodes, size) = match (settings.nodes, &settings.node_size) {
            (Some(nodes), Some(_)) => (nodes as u64, usual.clone()),
            (Some(nodes), None) => (nodes as u64, of_width(self.node_width())),
            (None, Some(_)) => {
                (processors()?.div_ceil((usual.get(CPU) / PROCESSOR).max(1)), usual.clone())
            }
            (None, None) => {
                let (all, each) = (processors()?, self.node_width());
                let is_fine = self.is_small(all) && all / each <= limits::NODES as u64;
                if is_fine { (all / each, of_width(each)) } else { (1, of_width(all)) }
            }
        };
        let most = limits::NODES as u64;
        require!(
            (1..=most).contains(&nodes),
            "the settings make {nodes} nodes. Give `nodes` and `node_size` that make 1 to {most}"
        );
        for index in 0..nodes as usize {
            workload.add_node(Node { capacity: Some(size.clone()), ..Node::numbered(index) })?;
        }
        let is_set = settings.nodes.is_some() || settings.node_size.is_some();
        workload.assume(format!(
            "By the {}, the machine is {} of {}.",
            if is_set { "settings" } else { "log's header" },
            counted(nodes, "node"),
            workload.resources.describe(&size)
        ));
        Ok(())
    }

    /// The processors of each node, if the header's two sizes agree on that.
    fn node_width(&self) -> u64 {
        let sizes = self.max_procs.zip(self.max_nodes);
        let even = sizes.filter(|(processors, nodes)| processors.is_multiple_of(*nodes));
        let width = even.map(|(processors, nodes)| processors / nodes);
        width.filter(|width| *width <= limits::CONTAINERS_ON_NODE as u64).unwrap_or(1)
    }
}

impl Job {
    fn as_app(&self, task_width: u64) -> Result<App, Invalid> {
        let task_width = task_width.min(self.width);
        let (whole, rest) = (self.width / task_width, self.width % task_width);
        let gang = GangSpec { name: (rest > 0).then(|| "job".into()), ..GangSpec::default() };
        let parts = [("job", task_width, whole), ("job-rest", rest, 1)];
        let mut stages = Vec::new();
        for (name, width, tasks) in parts.into_iter().filter(|(_, width, _)| *width > 0) {
            let mut stage = Stage::new(name, Resources::new(width * PROCESSOR, 0));
            (stage.estimate_ms, stage.gang) = (Some(self.estimate_ms), Some(gang.clone().into()));
            (0..tasks).try_for_each(|_| stage.tasks.push(self.run_ms, &[]))?;
            stages.push(stage);
        }
        let queue = self.queue.clone().unwrap_or_else(|| DEFAULT_QUEUE.into());
        let app = App::new(self.name.clone(), queue, self.submit_ms, stages);
        Ok(App { user: self.user.clone(), ..app })
    }
}
