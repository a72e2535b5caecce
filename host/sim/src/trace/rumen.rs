//! Hadoop job traces and cluster topologies, as Rumen's TraceBuilder writes them.

use bytesize::MIB;
use loomyard_core::{DEFAULT_QUEUE, DEFAULT_RACK, Millis, Resources};
use serde::Deserialize;

use super::{Failure, Input, json};
use crate::limits;
use crate::workload::{App, HostId, Invalid, Node, Stage, Workload, require};

// The size that MapReduce gives its containers by default.
const TASK_MILLICORES: u64 = 1000;
const TASK_MEMORY_MIB: u64 = 1024;

/// A number that Rumen may not know, and then writes as -1, as null, or not at all.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "Option<i64>")]
struct Known(Option<u64>);

impl From<Option<i64>> for Known {
    fn from(number: Option<i64>) -> Self {
        Self(number.and_then(|number| number.try_into().ok()))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a job")]
struct Job {
    #[serde(rename = "jobID")]
    id: String,
    queue: Option<String>,
    user: Option<String>,
    #[serde(default)]
    submit_time: Known,
    #[serde(default)]
    launch_time: Known,
    #[serde(default)]
    heap_megabytes: Known,
    #[serde(default, rename = "jobMapMB")]
    map_megabytes: Known,
    #[serde(default, rename = "jobReduceMB")]
    reduce_megabytes: Known,
    map_tasks: Option<Vec<Task>>,
    reduce_tasks: Option<Vec<Task>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a task")]
struct Task {
    attempts: Option<Vec<Attempt>>,
    preferred_locations: Option<Vec<Location>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an attempt")]
struct Attempt {
    result: Option<String>,
    host_name: Option<String>,
    start_time: Known,
    finish_time: Known,
    shuffle_finished: Known,
}

#[derive(Deserialize)]
#[serde(expecting = "a location")]
struct Location {
    layers: Vec<String>,
}

/// A level of the topology: the root, a rack or a host.
#[derive(Deserialize)]
#[serde(expecting = "a rack or host")]
struct Branch {
    name: String,
    children: Option<Vec<Branch>>,
}

pub(super) fn read_trace(input: Input, workload: &mut Workload) -> Result<(), Failure> {
    let mut reader = Reader { workload, untimed_tasks: 0, has_reduces: false };
    json::for_each(input, |job| reader.add_job(&job))?;
    let Reader { untimed_tasks, has_reduces, .. } = reader;
    workload.start_at_zero();
    let assumptions = &mut workload.assumptions;
    assumptions.push(
        "A task needs 1 CPU and its job's memory, and takes as long as its successful attempt."
            .into(),
    );
    if has_reduces {
        assumptions.push(
            "Reduces start when their job's maps end, so their recorded wait for maps is left out."
                .into(),
        );
    }
    if untimed_tasks > 0 {
        assumptions.push(format!(
            "Tasks whose times are unknown or reversed ({untimed_tasks}) take their stage's mean."
        ));
    }
    Ok(())
}

struct Reader<'a> {
    workload: &'a mut Workload,
    untimed_tasks: u64,
    has_reduces: bool,
}

impl Reader<'_> {
    fn add_job(&mut self, job: &Job) -> Result<(), Invalid> {
        let Some(submit_ms) = job.submit_time.0.or(job.launch_time.0) else {
            return Err(Invalid(format!("job `{}` has no `submitTime`. Give it one", job.id)));
        };
        require!(
            job.map_tasks.is_some() || job.reduce_tasks.is_some(),
            "job `{}` has neither `mapTasks` nor `reduceTasks`. Add them, or remove the job",
            job.id
        );
        let maps = job.map_tasks.as_deref().unwrap_or_default();
        let reduces = job.reduce_tasks.as_deref().unwrap_or_default();
        let maps_end = maps.iter().filter_map(|map| map.success()?.finish_time.0).max();

        let mut map = Stage::map(job.task_size(job.map_megabytes)?);
        self.add_tasks(&mut map, maps, None)?;
        let mut reduce = Stage::reduce(job.task_size(job.reduce_megabytes)?);
        self.add_tasks(&mut reduce, reduces, maps_end)?;
        if !map.tasks.is_empty() {
            reduce.after.push(0);
            self.has_reduces |= !reduce.tasks.is_empty();
        }
        let stages = [map, reduce].into_iter().filter(|stage| !stage.tasks.is_empty()).collect();
        let queue = job.queue.as_deref().filter(|queue| !queue.trim().is_empty());
        let app = App::new(&*job.id, queue.unwrap_or(DEFAULT_QUEUE), submit_ms, stages);
        self.workload.add_app(app.with_user(job.user.as_deref()))
    }

    fn add_tasks(
        &mut self,
        stage: &mut Stage,
        tasks: &[Task],
        maps_end: Option<Millis>,
    ) -> Result<(), Invalid> {
        let known = tasks.iter().filter_map(|task| task.success()?.work_ms(maps_end));
        let (total, count) = known.fold((0, 0), |(sum, n), ms| (sum + u128::from(ms), n + 1));
        let mean_ms = total.checked_div(count).unwrap_or(0) as Millis;
        for task in tasks {
            let replicas = self.mention_hosts(task)?;
            let Some(attempt) = task.success() else {
                self.workload.skip_task();
                continue;
            };
            let work_ms = attempt.work_ms(maps_end);
            self.untimed_tasks += u64::from(work_ms.is_none());
            stage.tasks.push(work_ms.unwrap_or(mean_ms), &replicas)?;
        }
        Ok(())
    }

    /// Notes every host that the task names, to infer nodes from, and returns its replicas.
    fn mention_hosts(&mut self, task: &Task) -> Result<Vec<HostId>, Invalid> {
        let hosts = &mut self.workload.hosts;
        for path in task.attempts.iter().flatten().filter_map(|a| a.host_name.as_deref()) {
            hosts.mention_path(path)?;
        }
        let locations = task.preferred_locations.iter().flatten();
        let replicas = locations.filter_map(|location| {
            let (host, above) = location.layers.split_last()?;
            Some(hosts.mention(host, above.last().map(String::as_str)))
        });
        replicas.collect()
    }
}

impl Job {
    fn task_size(&self, megabytes: Known) -> Result<Resources, Invalid> {
        let stated = [megabytes.0, self.heap_megabytes.0].into_iter().flatten().find(|mb| *mb > 0);
        let megabytes = stated.unwrap_or(TASK_MEMORY_MIB);
        require!(
            megabytes <= limits::AMOUNT / MIB,
            "job `{}` asks for {megabytes} MiB a task, which is past the limit. Check the unit",
            self.id
        );
        Ok(Resources::new(TASK_MILLICORES, megabytes * MIB))
    }
}

impl Task {
    /// The last successful attempt, since a map whose output was lost can succeed twice.
    fn success(&self) -> Option<&Attempt> {
        self.attempts.iter().flatten().rfind(|attempt| {
            attempt
                .result
                .as_deref()
                .is_some_and(|result| result.trim().eq_ignore_ascii_case("SUCCESS"))
        })
    }
}

impl Attempt {
    /// Its running time, less any that it spent waiting for the maps to end.
    fn work_ms(&self, maps_end: Option<Millis>) -> Option<Millis> {
        let (start, finish) = (self.start_time.0?, self.finish_time.0?);
        // A map may have been run again after this reduce had fetched all that it needed.
        let shuffled = self.shuffle_finished.0.unwrap_or(finish).min(finish);
        let waited_until = maps_end.map_or(start, |end| end.min(shuffled));
        finish.checked_sub(start.max(waited_until))
    }
}

pub(super) fn read_topology(input: Input, workload: &mut Workload) -> Result<(), Failure> {
    json::for_each(input, |root: Branch| {
        root.children.iter().flatten().try_for_each(|child| add_hosts(child, None, workload))
    })
}

/// Leaves are hosts, and their parents are racks. The JSON parser bounds the depth.
fn add_hosts(branch: &Branch, rack: Option<&str>, workload: &mut Workload) -> Result<(), Invalid> {
    match (branch.children.as_deref(), rack) {
        // A rack with no hosts.
        (Some([]), None) => Ok(()),
        (None | Some([]), _) => {
            workload.add_node(Node::new(&*branch.name, rack.unwrap_or(DEFAULT_RACK), None))
        }
        (Some(children), _) => {
            children.iter().try_for_each(|child| add_hosts(child, Some(&branch.name), workload))
        }
    }
}
