//! The Standard Workload Format of the Parallel Workloads Archive: comments that describe a
//! machine, and then 18 numbers for each job.

mod machine;
mod row;

use std::io::{BufRead, BufReader, Read};

use loomyard_core::{Millis, Name};
use loomyard_experiments::metric::counted;
pub(super) use machine::model;

use super::table::Lines;
use super::{ColumnChoice, Failure, Input, Problem};
use crate::limits;
use crate::workload::{Invalid, Workload, require};
use row::Row;

/// Labels that only this format's header has, in lower case.
const OWN_LABELS: [&str; 5] = ["maxprocs", "maxnodes", "maxjobs", "maxrecords", "unixstarttime"];

/// What a log says. Its jobs become apps once the nodes are known.
#[derive(Default)]
pub(super) struct Log {
    max_procs: Option<u64>,
    max_nodes: Option<u64>,
    jobs: Vec<Job>,
}

struct Job {
    line: u64,
    name: Name,
    user: Option<Name>,
    queue: Option<Name>,
    submit_ms: Millis,
    run_ms: Millis,
    estimate_ms: Millis,
    /// In processors.
    width: u64,
}

/// Whether the header has one of the format's labels, or the first other line is a job.
pub(super) fn is_log(head: &str) -> bool {
    let mut lines = head.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let is_own = |(label, _): (String, _)| OWN_LABELS.contains(&&*label);
    let telling = lines.clone().find(|line| !line.starts_with(';'));
    telling.is_some_and(row::is_one)
        || lines.any(|line| line.strip_prefix(';').and_then(labelled).is_some_and(is_own))
}

/// The label and the value of a comment such as `MaxProcs: 128`.
fn labelled(comment: &str) -> Option<(String, &str)> {
    comment.split_once(':').map(|(label, value)| (label.trim().to_lowercase(), value.trim()))
}

pub(super) fn read(
    input: Input,
    choices: &[ColumnChoice],
    workload: &mut Workload,
) -> Result<Log, Failure> {
    if !choices.iter().all(ColumnChoice::drops_queue) {
        return Err(Problem::FixedFields.into());
    }
    let (text, meter) = input.metered(limits::ROW_BYTES);
    let mut lines = BufReader::new(Lines::new(BufReader::new(text)));
    let (mut log, mut bytes) = (Log::default(), Vec::new());
    let (mut fields, mut cut) = (None, 0);
    loop {
        meter.restart();
        let ended = read_line(&mut lines, &mut bytes);
        let line = lines.get_ref().line();
        let ended = ended.map_err(|error| Problem::reading(error).at(line))?;
        // Only comments can hold more than ASCII, and old logs have them in other encodings.
        let text = String::from_utf8_lossy(&bytes);
        let (numbers, comment) = text.split_once(';').unwrap_or((&text, ""));
        if numbers.trim().is_empty() {
            log.take_comment(comment).map_err(|invalid| invalid.at(line))?;
        } else {
            let row = Row::new(numbers);
            if !ended && fields.is_some_and(|fields| row.len() < fields) {
                return Err(Problem::CutOff.at(line));
            }
            let job = row.check(*fields.get_or_insert(row.len())).and_then(|()| row.job(line));
            match job.map_err(|invalid| invalid.at(line))? {
                Some(job) => {
                    cut += u64::from(job.run_ms > job.estimate_ms);
                    let queue = job.queue.filter(|_| choices.is_empty());
                    let job = Job { run_ms: job.run_ms.min(job.estimate_ms), queue, ..job };
                    log.add(job).map_err(|invalid| invalid.at(line))?;
                }
                None => workload.skip_job(),
            }
        }
        if !ended {
            break;
        }
    }
    log.describe(cut, workload);
    Ok(log)
}

/// Reads up to a line's end of any kind, and says whether there was one.
fn read_line(text: &mut BufReader<impl Read>, line: &mut Vec<u8>) -> std::io::Result<bool> {
    line.clear();
    loop {
        let part = text.fill_buf()?;
        let (count, ended) = (part.len(), part.ends_with(b"\n") || part.ends_with(b"\r"));
        line.extend(part);
        text.consume(count);
        if ended || count == 0 {
            return Ok(ended);
        }
    }
}

impl Log {
    fn take_comment(&mut self, comment: &str) -> Result<(), Invalid> {
        let Some((label, value)) = labelled(comment) else { return Ok(()) };
        let (title, size) = match &*label {
            "maxprocs" => ("MaxProcs", &mut self.max_procs),
            "maxnodes" => ("MaxNodes", &mut self.max_nodes),
            _ => return Ok(()),
        };
        // The sizes of partitions may follow in brackets.
        let number = value.split('(').next().unwrap_or_default().trim();
        if ["", "-1"].contains(&number) {
            return Ok(());
        }
        let most = limits::PROCESSORS;
        let stated = number.parse().ok().filter(|number| (1..=most).contains(number));
        require!(stated.is_some(), "`{title}` is `{value}`. Give 1 to {most}, in plain digits");
        require!(
            size.is_none() || *size == stated,
            "an earlier line gives `{title}` another value. Use the log of one machine"
        );
        *size = stated;
        Ok(())
    }

    fn add(&mut self, job: Job) -> Result<(), Invalid> {
        require!(
            self.jobs.len() < limits::APPS,
            "there are more than {} jobs, which is the limit. Use a part of the log",
            limits::APPS
        );
        self.jobs.push(job);
        Ok(())
    }

    fn describe(&self, cut: u64, workload: &mut Workload) {
        let skipped = workload.totals().skipped_apps;
        if skipped > 0 {
            let jobs = counted(skipped, "job");
            workload.assume(format!("Jobs with no run time or no width are skipped: {jobs}."));
        }
        workload.assume("A job's estimate is the time that it asked for, or else its run time.");
        if cut > 0 {
            let jobs = counted(cut, "job");
            workload.assume(format!("A run that outlasts its estimate is cut there: {jobs}."));
        }
        if self.jobs.windows(2).any(|pair| pair[0].queue != pair[1].queue) {
            workload.assume(
                "Jobs are in the log's queues, which share the machine. Give --column queue= to \
                 put them all in one.",
            );
        }
    }
}
