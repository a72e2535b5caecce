//! Spark's event logs. Each task becomes a container with its share of an executor.

use std::collections::{BTreeMap, HashSet};

use bytesize::MIB;
use loomyard_core::{DEFAULT_QUEUE, DEFAULT_RACK, GPU, Millis, Resources, WHOLE_DEVICE};
use serde::Deserialize;

use super::{Failure, Input, json};
use crate::limits;
use crate::workload::{
    App, HostId, Invalid, Node, Recorded, Stage, Tasks, Workload, check_time, link_by_times,
    require,
};

/// The fields that are read from any kind of event. Most of a log is other fields, which are
/// skipped unparsed.
#[derive(Deserialize)]
#[serde(expecting = "an event")]
struct Event {
    #[serde(rename = "Event")]
    kind: String,
    #[serde(rename = "App ID")]
    app: Option<String>,
    #[serde(rename = "Timestamp")]
    at: Option<Millis>,
    #[serde(rename = "Spark Properties")]
    properties: Option<BTreeMap<String, String>>,
    #[serde(rename = "Executor ID")]
    executor_id: Option<String>,
    #[serde(rename = "Executor Info")]
    executor: Option<Executor>,
    #[serde(rename = "Stage Info")]
    stage: Option<StageInfo>,
    #[serde(rename = "Stage ID")]
    stage_id: Option<i64>,
    #[serde(rename = "Task End Reason")]
    ending: Option<Ending>,
    #[serde(rename = "Task Info")]
    task: Option<Task>,
}

#[derive(Deserialize)]
struct Executor {
    #[serde(rename = "Host")]
    host: String,
    #[serde(rename = "Total Cores")]
    cores: u16,
}

#[derive(Deserialize)]
struct StageInfo {
    #[serde(rename = "Stage ID")]
    id: i64,
    #[serde(rename = "Parent IDs", default)]
    parents: Vec<i64>,
    #[serde(rename = "Submission Time")]
    submitted: Option<Millis>,
}

#[derive(Deserialize)]
struct Ending {
    #[serde(rename = "Reason")]
    reason: String,
}

#[derive(Deserialize)]
struct Task {
    #[serde(rename = "Task ID")]
    id: i64,
    #[serde(rename = "Launch Time")]
    launched: Millis,
    #[serde(rename = "Finish Time")]
    finished: Millis,
    #[serde(rename = "Host")]
    host: String,
    #[serde(rename = "Locality", default)]
    locality: String,
}

#[derive(Default)]
struct StageLog {
    parents: Vec<i64>,
    asked_ms: Option<Millis>,
    ended_ms: Millis,
    tasks: Tasks,
}

/// One app, as far as it has been read.
#[derive(Default)]
struct Log {
    name: Option<String>,
    started: Option<Millis>,
    properties: BTreeMap<String, String>,
    executor_cores: u64,
    /// The host and cores of each live executor.
    executors: BTreeMap<String, (HostId, u64)>,
    /// The cores that it has on each host, and the most that it ever had.
    cores: BTreeMap<HostId, (u64, u64)>,
    stages: BTreeMap<i64, StageLog>,
    ended_tasks: HashSet<i64>,
}

pub(super) fn read(input: Input, workload: &mut Workload) -> Result<(), Failure> {
    let (mut log, mut capacities) = (Log::default(), BTreeMap::new());
    json::for_each(input, |event: Event| {
        let starts = match &*event.kind {
            "SparkListenerApplicationStart" => log.started.is_some(),
            kind => kind == "SparkListenerLogStart",
        };
        if starts {
            std::mem::take(&mut log).close(workload, &mut capacities)?;
        }
        log.take(event, workload)
    })?;
    log.close(workload, &mut capacities)?;
    for (host, capacity) in capacities {
        workload.add_node(Node::new(
            workload.hosts.get(host).name.clone(),
            DEFAULT_RACK,
            Some(capacity),
        ))?;
    }
    workload.start_at_zero();
    workload.assume("Each successful Spark task is a container with its share of an executor, and may reuse its app's finished ones.");
    workload.assume("A stage follows its parents, and the stage that last ended before it, after the pause that the log shows.");
    workload.assume("A task wants its host only if it ran NODE_LOCAL there. Unless a file lists the nodes, each has what one app's executors held on it at most.");
    Ok(())
}

impl Log {
    fn take(&mut self, event: Event, workload: &mut Workload) -> Result<(), Invalid> {
        let lacks = |field| {
            Invalid(format!("this `{}` has no `{field}`. Correct or remove it", event.kind))
        };
        match event.kind.strip_prefix("SparkListener").unwrap_or_default() {
            "ApplicationStart" => (self.name, self.started) = (event.app, event.at),
            "EnvironmentUpdate" => self.properties.extend(event.properties.unwrap_or_default()),
            "ExecutorAdded" => {
                let Executor { host, cores } =
                    event.executor.ok_or_else(|| lacks("Executor Info"))?;
                let (host, cores) = (workload.hosts.mention(&host, None)?, u64::from(cores));
                self.executor_cores = self.executor_cores.max(cores);
                if self
                    .executors
                    .insert(event.executor_id.unwrap_or_default(), (host, cores))
                    .is_none()
                {
                    let (now, most) = self.cores.entry(host).or_default();
                    *now += cores;
                    *most = (*most).max(*now);
                }
            }
            "ExecutorRemoved" => {
                if let Some((host, cores)) =
                    event.executor_id.and_then(|id| self.executors.remove(&id))
                {
                    self.cores.entry(host).and_modify(|(now, _)| *now = now.saturating_sub(cores));
                }
            }
            "StageSubmitted" => {
                let StageInfo { id, parents, submitted } =
                    event.stage.ok_or_else(|| lacks("Stage Info"))?;
                let stage = self.stages.entry(id).or_default();
                (stage.parents, stage.asked_ms) = (parents, stage.asked_ms.or(submitted));
            }
            "TaskEnd" => {
                let stage = event.stage_id.ok_or_else(|| lacks("Stage ID"))?;
                let ending = event.ending.ok_or_else(|| lacks("Task End Reason"))?;
                let task = event.task.ok_or_else(|| lacks("Task Info"))?;
                self.end_task(
                    stage,
                    &task,
                    ending.reason.eq_ignore_ascii_case("success"),
                    workload,
                )?;
            }
            _ => {}
        }
        Ok(())
    }

    fn end_task(
        &mut self,
        stage: i64,
        task: &Task,
        succeeded: bool,
        workload: &mut Workload,
    ) -> Result<(), Invalid> {
        // A task whose output is lost with its executor is reported to have ended again.
        if !self.ended_tasks.insert(task.id) {
            return Ok(());
        }
        workload.check_room(self.ended_tasks.len() as u64, 0)?;
        if !succeeded {
            workload.skip_task();
            return Ok(());
        }
        check_time("the task's finish time", task.finished)?;
        require!(
            task.launched <= task.finished,
            "task {} finishes before it is launched. Correct its times",
            task.id
        );
        let host = workload.hosts.mention(&task.host, None)?;
        let stage = self.stages.entry(stage).or_default();
        stage.asked_ms = Some(stage.asked_ms.unwrap_or(task.launched).min(task.launched));
        stage.ended_ms = stage.ended_ms.max(task.finished);
        let wanted = task.locality.eq_ignore_ascii_case("NODE_LOCAL").then_some(host);
        stage.tasks.push(task.finished - task.launched, wanted.as_slice())
    }

    fn close(
        mut self,
        workload: &mut Workload,
        capacities: &mut BTreeMap<HostId, Resources>,
    ) -> Result<(), Invalid> {
        let mut logs = Vec::from_iter(
            std::mem::take(&mut self.stages).into_iter().filter(|(_, log)| !log.tasks.is_empty()),
        );
        logs.sort_by_key(|(id, log)| (log.asked_ms, *id));
        let Some(submit_ms) = self.started.or(logs.first().and_then(|(_, log)| log.asked_ms))
        else {
            return Ok(());
        };
        let (size, task_cores) = self.task_size(workload)?;
        for (host, (_, cores)) in &self.cores {
            let slots = (cores / task_cores).max(1);
            let mut amounts =
                Vec::from_iter(size.amounts().iter().map(|amount| amount.saturating_mul(slots)));
            workload.resources.devices().for_each(|device| {
                amounts.get_mut(device).into_iter().for_each(|amount| {
                    *amount = amount.div_ceil(WHOLE_DEVICE).saturating_mul(WHOLE_DEVICE)
                });
            });
            let capacity = capacities.entry(*host).or_default();
            *capacity = capacity.max(&amounts.into());
        }
        let mut indexes = BTreeMap::new();
        let recorded = logs.into_iter().enumerate().map(|(index, (id, log))| {
            let after =
                log.parents.iter().filter_map(|parent| indexes.get(parent).copied()).collect();
            indexes.insert(id, index);
            let stage = Stage {
                after,
                reuse: true,
                tasks: log.tasks,
                ..Stage::new(format!("stage-{id}"), size.clone())
            };
            Recorded { stage, asked_ms: log.asked_ms.unwrap_or(submit_ms), ended_ms: log.ended_ms }
        });
        let stages = link_by_times(recorded.collect(), submit_ms);
        let queue = self.properties.get("spark.yarn.queue").map_or(DEFAULT_QUEUE, String::as_str);
        let name = self.name.as_deref().unwrap_or("spark");
        workload.add_app(App::new(
            name,
            queue.strip_prefix("root.").unwrap_or(queue),
            submit_ms,
            stages,
        ))
    }

    /// Returns a task's size, using Spark's defaults for settings that the log lacks.
    fn task_size(&self, workload: &mut Workload) -> Result<(Resources, u64), Invalid> {
        let task_cores =
            self.setting("spark.task.cpus", number)?.map_or(1, |cores| cores.max(1.0) as u64);
        let heap = self.setting("spark.executor.memory", mebibytes)?.unwrap_or(1024.0);
        let overhead = self
            .setting("spark.executor.memoryOverhead", mebibytes)?
            .unwrap_or((heap / 10.0).max(384.0));
        let slots = (self.executor_cores / task_cores).max(1);
        let size = Resources::new(1000 * task_cores, (heap + overhead) as u64 / slots * MIB);
        Ok(match self.setting("spark.task.resource.gpu.amount", number)? {
            Some(gpus) if gpus > 0.0 => {
                let thousandths =
                    if gpus < 1.0 { (1000.0 * gpus).max(1.0) } else { 1000.0 * gpus.round() };
                (size.with(workload.resources.declare(GPU, true)?, thousandths as u64), task_cores)
            }
            _ => (size, task_cores),
        })
    }

    fn setting(&self, key: &str, read: fn(&str) -> Option<f64>) -> Result<Option<f64>, Invalid> {
        let read = |text: &String| {
            let amount = read(text.trim())
                .filter(|amount| (0.0..=(limits::AMOUNT / MIB / 2) as f64).contains(amount));
            amount.ok_or_else(|| Invalid(format!("the property `{key}` is `{text}`. Correct it")))
        };
        self.properties.get(key).map(read).transpose()
    }
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok()
}

/// Spark's `g` and `gb` are both gibibytes, and a bare number is mebibytes.
fn mebibytes(text: &str) -> Option<f64> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = "bkmgtp".find(unit.chars().next().unwrap_or('m').to_ascii_lowercase())?;
    Some(number(digits.trim())? * 1024_f64.powi(power as i32 - 2))
}
