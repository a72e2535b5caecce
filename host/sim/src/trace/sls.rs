//! The job and nodes files of Hadoop's Scheduler Load Simulator.

use std::collections::BTreeMap;

use bytesize::MIB;
use loomyard_core::{
    CPU, DEFAULT_QUEUE, Execution, GPU, LabelRule, MEMORY, Millis, Resources, WHOLE_DEVICE,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Failure, Input, json};
use crate::limits;
use crate::workload::{App, Invalid, MAP_PRIORITY, Node, Stage, Workload, require};

/// The keys of a task, after `container.`, that name no resource.
const TASK_KEYS: [&str; 9] = [
    "host",
    "priority",
    "type",
    "execution.type",
    "allocation.id",
    "request.delay",
    "start.ms",
    "end.ms",
    "duration.ms",
];
const NODE_SIZE: (u64, u64) = (10_000, 10_240 * MIB);
const TASK_SIZE: (u64, u64) = (1000, 1024 * MIB);

/// An object with open keys. Hadoop reads every value as text, so a number may be in quotes.
#[derive(Deserialize)]
struct Fields(BTreeMap<String, Value>);

#[derive(Deserialize)]
#[serde(expecting = "a job")]
struct Job {
    #[serde(rename = "job.tasks")]
    tasks: Option<Vec<Fields>>,
    #[serde(flatten)]
    fields: Fields,
}

#[derive(Deserialize)]
#[serde(expecting = "a rack")]
struct Rack {
    rack: String,
    nodes: Vec<Fields>,
}

impl Fields {
    fn text(&self, key: &str) -> Option<String> {
        let text = match self.0.get(key)? {
            Value::Null => return None,
            Value::String(text) => text.trim().to_owned(),
            other => other.to_string(),
        };
        (!text.is_empty()).then_some(text)
    }

    fn number(&self, key: &str, most: u64) -> Result<Option<u64>, Invalid> {
        let read = |text: String| {
            let number = text
                .strip_suffix(".0")
                .unwrap_or(&text)
                .parse()
                .ok()
                .filter(|number| *number <= most);
            number.ok_or_else(|| {
                Invalid(format!("`{key}` is `{text}`. Give a whole number from 0 to {most}"))
            })
        };
        self.text(key).map(read).transpose()
    }

    fn time(&self, key: &str) -> Result<Option<Millis>, Invalid> {
        self.number(key, limits::TIME_MS)
    }

    /// Every key with this prefix that is not among `others` is a resource.
    fn size(
        &self,
        (prefix, others): (&str, &[&str]),
        (cpu, memory): (u64, u64),
        workload: &mut Workload,
    ) -> Result<Resources, Invalid> {
        let mut size = Resources::new(cpu, memory);
        for (key, name) in self.0.keys().filter_map(|key| Some((key, key.strip_prefix(prefix)?))) {
            let (index, unit) = match name {
                _ if others.contains(&name) => continue,
                "vcores" => (CPU, 1000),
                "memory-mb" => (MEMORY, MIB),
                "yarn.io/gpu" => (workload.resources.declare(GPU, true)?, WHOLE_DEVICE),
                _ => (workload.resources.declare(name, false)?, 1),
            };
            if let Some(amount) = self.number(key, limits::AMOUNT / unit)? {
                size = size.with(index, amount * unit);
            }
        }
        Ok(size)
    }

    fn duration(&self) -> Result<Millis, Invalid> {
        let stated = self.time("container.duration.ms")?.or(self.time("duration.ms")?);
        let span = self.time("container.end.ms")?.zip(self.time("container.start.ms")?);
        let duration =
            stated.or(span.map(|(end, start)| end.saturating_sub(start))).filter(|ms| *ms > 0);
        duration.ok_or_else(|| {
            Invalid("it has no duration. Give `container.duration.ms`, or a `container.end.ms` after `container.start.ms`".into())
        })
    }
}

pub(super) fn read_jobs(input: Input, workload: &mut Workload) -> Result<(), Failure> {
    json::for_each(input.without_comments(), |Job { tasks, fields }| {
        match (tasks, fields.number("num.nodes", limits::NODES as u64)?) {
            (None, Some(nodes)) => add_cluster(nodes, &fields, workload),
            (tasks, _) => {
                let number = workload.totals().apps;
                let name = fields.text("job.id").unwrap_or_else(|| format!("job-{number}"));
                add_job(&name, &fields, &tasks.unwrap_or_default(), workload)
                    .map_err(|cause| Invalid(format!("job `{name}`: {cause}")))
            }
        }
    })?;
    workload.start_at_zero();
    workload
        .assume("Application masters take no room, and reduces start when their job's maps end.");
    Ok(())
}

fn add_cluster(nodes: u64, fields: &Fields, workload: &mut Workload) -> Result<(), Invalid> {
    let racks = fields.number("num.racks", limits::NODES as u64)?.unwrap_or(1).max(1);
    let size = Resources::new(NODE_SIZE.0, NODE_SIZE.1);
    let node = |index| {
        Node::new(format!("node{index}"), format!("rack{}", index % racks), Some(size.clone()))
    };
    (0..nodes).try_for_each(|index| workload.add_node(node(index)))
}

fn add_job(
    name: &str,
    job: &Fields,
    tasks: &[Fields],
    workload: &mut Workload,
) -> Result<(), Invalid> {
    require!(!tasks.is_empty(), "it has no `job.tasks`. Add some, or remove the job");
    let submit_ms = job
        .time("job.start.ms")?
        .ok_or_else(|| Invalid("it has no `job.start.ms`. Give it one".into()))?;
    let label = job.text("job.label.expression");
    let mut stages: Vec<Stage> = Vec::new();
    let mut count = 0;
    for (task, number) in tasks.iter().zip(1..) {
        count += add_task(task, count, &mut stages, workload)
            .map_err(|cause| Invalid(format!("task {number}: {cause}")))?;
    }
    stages.sort_by_key(|stage| &*stage.name == "reduce");
    let maps = Vec::from_iter(0..stages.partition_point(|stage| &*stage.name != "reduce"));
    for (index, stage) in stages.iter_mut().enumerate() {
        stage.after = if index < maps.len() { Vec::new() } else { maps.clone() };
        stage.name = format!("{}-{index}", stage.name).into();
        stage.class.requires.extend(label.iter().map(|label| LabelRule::one_of(label, [""; 0])));
        stage.class.tolerates.extend(label.clone());
    }
    let copies = job.number("job.count", limits::APPS as u64)?.unwrap_or(1).max(1);
    workload.check_room(count * copies, 0)?;
    let queue = job.text("job.queue.name").unwrap_or_else(|| DEFAULT_QUEUE.into());
    let app = App::new(name, queue.strip_prefix("root.").unwrap_or(&queue), submit_ms, stages);
    let app = app.with_user(job.text("job.user").as_deref());
    (0..copies).try_for_each(|_| workload.add_app(app.clone()))
}

/// Adds a task to the stage of identical tasks, and returns its count. The job has `earlier` tasks
/// so far.
fn add_task(
    task: &Fields,
    earlier: u64,
    stages: &mut Vec<Stage>,
    workload: &mut Workload,
) -> Result<u64, Invalid> {
    let kind = task.text("container.type").unwrap_or_else(|| "map".into()).to_lowercase();
    let execution =
        match task.text("container.execution.type").map(|text| text.to_lowercase()).as_deref() {
            None | Some("guaranteed") => Execution::Guaranteed,
            Some("opportunistic") => Execution::Opportunistic,
            Some(other) => {
                return Err(Invalid(format!(
                    "`container.execution.type` is `{other}`. Give GUARANTEED or OPPORTUNISTIC"
                )));
            }
        };
    let like = Stage {
        execution,
        priority: task
            .number("container.priority", i32::MAX as u64)?
            .map_or(MAP_PRIORITY, |p| p as i32),
        delay_ms: task.time("container.request.delay")?.unwrap_or(0),
        ..Stage::new(kind, task.size(("container.", &TASK_KEYS), TASK_SIZE, workload)?)
    };
    let key = |stage: &Stage| (stage.execution, stage.priority, stage.delay_ms);
    let known = stages
        .iter()
        .rposition(|own| (key(own), &own.name, &own.size) == (key(&like), &like.name, &like.size));
    let index = known.unwrap_or(stages.len());
    require!(index < limits::STAGES, "the job has over {} kinds of task. Split it", limits::STAGES);
    stages.extend(known.is_none().then_some(like));
    let host = task
        .text("container.host")
        .map(|path| workload.hosts.mention_path(&path))
        .transpose()?
        .flatten();
    let (duration, count) =
        (task.duration()?, task.number("count", limits::TASKS)?.unwrap_or(1).max(1));
    workload.check_room(earlier + count, 0)?;
    (0..count).try_for_each(|_| stages[index].tasks.push(duration, host.as_slice()))?;
    Ok(count)
}

pub(super) fn read_nodes(input: Input, workload: &mut Workload) -> Result<(), Failure> {
    json::for_each(input.without_comments(), |Rack { rack, nodes }| {
        for fields in nodes.iter().filter(|fields| !fields.0.is_empty()) {
            let name = fields.text("node").ok_or_else(|| {
                Invalid(format!("a node in rack `{rack}` has no `node`. Name it"))
            })?;
            let size = fields.size(("", &["node", "labels"]), NODE_SIZE, workload);
            let size = size.map_err(|cause| Invalid(format!("node `{name}`: {cause}")))?;
            let mut node = Node::new(name, rack.trim_start_matches('/'), Some(size));
            for label in fields.text("labels").unwrap_or_default().split(',') {
                let (label, terms) = label.split_once('(').unwrap_or((label, ""));
                if !label.trim().is_empty() {
                    let label = label.trim().to_owned();
                    // An exclusive label keeps out the jobs that do not ask for it.
                    node.taints
                        .extend((!terms.to_lowercase().contains("false")).then(|| label.clone()));
                    node.labels.insert(label, "true".into());
                }
            }
            workload.add_node(node)?;
        }
        Ok(())
    })
}
