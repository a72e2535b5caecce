//! Tables with a row for each job, as spreadsheets, databases and Slurm's `sacct` write them.

mod cell;
mod cluster;
mod columns;
mod draft;
mod fields;
mod moments;
mod rows;
mod slurm;
mod units;

use std::collections::BTreeSet;

pub(super) use cluster::model;
pub use fields::ColumnChoice;
use loomyard_core::{DEFAULT_QUEUE, Millis, Name};
use loomyard_experiments::metric::counted;

use super::table::{self, Header};
use super::{Failure, Input, Problem};
use crate::workload::Workload;
use columns::Columns;
use fields::Field;
use rows::RowReader;

/// Millicores, bytes, and thousandths of a GPU.
type Amounts = [u64; 3];

/// One job of the table. It becomes an app once the nodes are known, because their size decides how
/// many tasks it takes.
pub(super) struct Job {
    line: u64,
    name: Name,
    user: Option<Name>,
    queue: Option<Name>,
    submit_ms: Millis,
    duration_ms: Millis,
    estimate_ms: Option<Millis>,
    request: Request,
}

#[derive(Default)]
struct Request {
    /// For the whole job.
    amounts: Amounts,
    /// How many nodes it had, if the table says.
    nodes: Option<u64>,
}

/// The row near the top that names the most fields, if any names two.
pub(super) fn header(head: &str, choices: &[ColumnChoice]) -> Option<Header> {
    let named = table::first_rows(head).map(|row| (columns::fields_named(&row, choices), row));
    let best = named.min_by_key(|(fields, _)| std::cmp::Reverse(*fields));
    best.filter(|(fields, _)| *fields >= 2).map(|(_, header)| header)
}

/// Whether it says both when jobs came and how long they ran.
pub(super) fn has_times(header: &Header) -> bool {
    let has_either =
        |fields: [Field; 2]| fields.iter().any(|field| columns::names(header, *field, &[]));
    has_either([Field::Submit, Field::Start]) && has_either([Field::Duration, Field::End])
}

pub(super) fn read(
    input: Input,
    choices: &[ColumnChoice],
    workload: &mut Workload,
) -> Result<Vec<Job>, Failure> {
    let header = header(&input.head(), choices).or_else(|| Header::above_rows(&input.head()));
    let header = header.ok_or_else(|| Problem::Unrecognised("it has no header row".into()))?;
    let columns = Columns::new(&header, choices).map_err(|invalid| invalid.at(header.line()))?;
    let (mut reader, mut drafts) = (RowReader::new(&columns), Vec::new());
    header.for_each_row(input, |row| reader.read(row).map(|draft| drafts.extend(draft)))?;

    let RowReader { calendar, units, steps, .. } = reader;
    let reading = calendar.reading().map_err(|(invalid, line)| invalid.at(line))?;
    let steps = steps + draft::drop_steps(&mut drafts);
    if units.contains_key(&Field::Duration) {
        draft::check_seconds(&drafts, &columns, reading)?;
    }
    let first = drafts.iter().filter_map(|draft| draft.submitted(reading)).min().unwrap_or(0);
    let mut jobs = Vec::new();
    for draft in drafts {
        let line = draft.job.line;
        match draft.settle(&columns, reading, first).map_err(|invalid| invalid.at(line))? {
            Some(job) => jobs.push(job),
            None => workload.skip_job(),
        }
    }
    let Some(first) = jobs.iter().map(|job| job.submit_ms).min() else {
        return Err(Problem::NoTasks { skipped: workload.totals().skipped_tasks }.into());
    };
    jobs.iter_mut().for_each(|job| job.submit_ms -= first);

    workload.assumptions.extend(columns.describe(|field| units.get(&field).copied()));
    workload.assume(cluster::totals(&jobs));
    workload.assumptions.extend(move_to_leaves(&mut jobs));
    workload.assumptions.extend(gaps(&columns, &jobs, steps, workload.totals().skipped_apps));
    Ok(jobs)
}

/// Moves jobs out of any queue that has others below it, as `gpu` has `gpu.large`, because such a
/// queue takes no apps. Returns a sentence that says which were moved.
fn move_to_leaves(jobs: &mut [Job]) -> Option<String> {
    let queue_of = |job: &Job| job.queue.clone().unwrap_or_else(|| DEFAULT_QUEUE.into());
    let queues = BTreeSet::from_iter(jobs.iter().map(queue_of));
    let parents = queues.iter().flat_map(|own| own.match_indices('.').map(|(at, _)| &own[..at]));
    let parents = BTreeSet::from_iter(parents);
    let mut example = None;
    for job in jobs {
        let mut queue = queue_of(job);
        while parents.contains(&*queue) {
            example.get_or_insert_with(|| queue.clone());
            queue = format!("{queue}.{DEFAULT_QUEUE}").into();
            job.queue = Some(queue.clone());
        }
    }
    example.map(|queue| {
        format!("A dot puts one queue below another. The jobs of a queue that has others below it, such as `{queue}`, go to its `.{DEFAULT_QUEUE}`.")
    })
}

/// What was supplied or left out, a sentence each.
fn gaps(
    columns: &Columns,
    jobs: &[Job],
    steps: u64,
    skipped: u64,
) -> impl Iterator<Item = String> + use<> {
    let lacks = |fields: &[Field]| fields.iter().all(|field| !columns.has(*field));
    let is_by_day = jobs.iter().all(|job| job.submit_ms.is_multiple_of(moments::DAY_MS as u64))
        && jobs.iter().any(|job| job.submit_ms > 0);
    let sentences = [
        (is_by_day, "Submit times differ only by whole days, so each day's jobs all arrive at once.".into()),
        (steps > 0, format!("Job steps are not jobs, and are left out: {}.", counted(steps, "row"))),
        (skipped > 0, format!("Jobs with no run time, which never ran or have not ended, are skipped: {}.", counted(skipped, "job"))),
        (lacks(&[Field::Submit]), "No column says when jobs were submitted, so each arrives when it started.".into()),
        (
            lacks(&[Field::Duration, Field::Start]),
            "No column says when jobs started, so each runs from its submission to its end, which holds any wait that it had.".into(),
        ),
        (
            lacks(&[Field::Cpus, Field::Memory, Field::Gpus, Field::Tres]),
            "No column says how large jobs are, so each needs 1 CPU on each of its nodes.".into(),
        ),
    ];
    sentences.into_iter().filter(|(applies, _)| *applies).map(|(_, sentence)| sentence)
}
