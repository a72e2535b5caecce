//! The pod and node lists of Alibaba's 2023 GPU cluster trace.

use bytesize::MIB;
use loomyard_core::{
    DEFAULT_QUEUE, DEFAULT_RACK, GPU, LabelRule, Millis, Name, Resources, WHOLE_DEVICE,
};

use super::table::{Header, Row};
use super::{Failure, Format, Input, Problem};
use crate::limits;
use crate::workload::{App, Invalid, Node, Stage, Workload, require};

/// Every column that is read, of either list.
pub(super) const COLUMNS: &[&str] = &[
    "cpu_milli",
    "memory_mib",
    "sn",
    "gpu",
    "model",
    "name",
    "num_gpu",
    "gpu_milli",
    "gpu_spec",
    "qos",
    "creation_time",
    "deletion_time",
    "scheduled_time",
];
/// The node label that holds the GPU model.
const MODEL: &str = "model";
const MOST_GPUS: u64 = 1024;

/// Whether the header has a column that only openb uses. Names such as `name` and `gpu` do not
/// count, because tables of jobs have them too.
pub(super) fn has_own_column(header: &Header) -> bool {
    ["cpu_milli", "gpu_milli", "sn"].iter().any(|column| header.has(column))
}

pub(super) fn format_of(header: &Header) -> Format {
    let of_pods = header.has("num_gpu") || header.has("gpu_milli");
    let of_nodes = header.has("sn") || header.has("gpu");
    if of_nodes && !of_pods { Format::OpenbNodes } else { Format::OpenbPods }
}

pub(super) fn read_nodes(input: Input, workload: &mut Workload) -> Result<(), Failure> {
    let header = header(&input, &["sn", "cpu_milli", "memory_mib", "gpu"])?;
    let gpu = workload.resources.declare(GPU, true).map_err(Invalid::from)?;
    let rack = Name::from(DEFAULT_RACK);
    header.for_each_row(input, |row| {
        let capacity = cpu_and_memory(row)?.with(gpu, row.number("gpu", MOST_GPUS)? * WHOLE_DEVICE);
        let mut node = Node::new(row.text("sn")?, rack.clone(), Some(capacity));
        let model = row.text("model")?;
        if !model.is_empty() {
            node.labels.insert(MODEL.into(), model.into());
        }
        workload.add_node(node)
    })
}

/// Each pod is an app of one task.
pub(super) fn read_pods(input: Input, workload: &mut Workload) -> Result<(), Failure> {
    let header = header(&input, &["name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"])?;
    let gpu = workload.resources.declare(GPU, true).map_err(Invalid::from)?;
    let (queue, stage_name) = (Name::from(DEFAULT_QUEUE), Name::from("pod"));
    let mut never_scheduled = 0;
    header.for_each_row(input, |row| {
        let mut stage =
            Stage::new(stage_name.clone(), cpu_and_memory(row)?.with(gpu, gpu_milli(row)?));
        let models = row.text("gpu_spec")?.split('|').map(str::trim).filter(|m| !m.is_empty());
        let models = LabelRule::one_of(MODEL, models);
        if !models.values.is_empty() {
            stage.class.requires.push(models);
        }
        let qos = row.text("qos")?;
        if !qos.is_empty() {
            stage.tags.insert("qos".into(), qos.into());
        }
        let times = times(row)?;
        workload.untimed |= times.is_none();
        never_scheduled += u64::from(times.is_some() && row.text("scheduled_time")?.is_empty());
        let (submit_ms, duration_ms) = times.unwrap_or_default();
        stage.tasks.push(duration_ms, &[])?;
        workload.add_app(App::new(row.text("name")?, queue.clone(), submit_ms, vec![stage]))
    })?;
    workload.start_at_zero();
    if never_scheduled > 0 {
        workload.assumptions.push(format!(
            "Pods with no scheduled time ({never_scheduled}) run for as long as they existed."
        ));
    }
    Ok(())
}

fn header(input: &Input, needed: &[&str]) -> Result<Header, Failure> {
    let header = Header::find(&input.head(), COLUMNS);
    let header = header.ok_or_else(|| Problem::Unrecognised("it has no header row".into()))?;
    header.check(needed, COLUMNS)?;
    Ok(header)
}

fn cpu_and_memory(row: &Row<'_>) -> Result<Resources, Invalid> {
    let memory_mib = row.number("memory_mib", limits::AMOUNT / MIB)?;
    Ok(Resources::new(row.number("cpu_milli", limits::AMOUNT)?, memory_mib * MIB))
}

fn gpu_milli(row: &Row<'_>) -> Result<u64, Invalid> {
    let devices = row.number("num_gpu", MOST_GPUS)?;
    let of_each = row.optional_number("gpu_milli", WHOLE_DEVICE)?.unwrap_or(0);
    require!(
        devices == 0 || of_each == WHOLE_DEVICE || (devices == 1 && of_each > 0),
        "`num_gpu` is {devices} and `gpu_milli` is {of_each}. Give 1 to 1000 for one GPU, and \
         1000 for several"
    );
    Ok(devices * of_each)
}

/// When the pod arrives and how long it runs, if the row says.
fn times(row: &Row<'_>) -> Result<Option<(Millis, Millis)>, Invalid> {
    let time = |column| row.optional_number(column, limits::TIME_MS / 1000);
    let (Some(created), Some(deleted)) = (time("creation_time")?, time("deletion_time")?) else {
        return Ok(None);
    };
    let started = time("scheduled_time")?.unwrap_or(created);
    require!(
        started <= deleted,
        "the pod is deleted at {deleted}, before it starts at {started}. Correct its times"
    );
    Ok(Some((created * 1000, (deleted - started) * 1000)))
}
