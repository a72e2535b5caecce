//! From a row to a job.

use std::collections::BTreeMap;

use loomyard_core::{Millis, Name, WHOLE_DEVICE};

use super::cell::Cell;
use super::columns::Columns;
use super::fields::{Field, Per};
use super::moments::{Calendar, Moment};
use super::units::{self, Unit};
use super::{Job, Request};
use crate::limits;
use crate::trace::table::Row;
use crate::workload::{Invalid, check_time, require};

/// A job whose times wait for the whole table, which says how its dates are written.
pub struct Draft {
    job: Job,
    submit: Option<Moment>,
    start: Option<Moment>,
    end: Option<Moment>,
    duration_ms: Option<Millis>,
}

pub struct RowReader<'a> {
    columns: &'a Columns,
    pub calendar: Calendar,
    /// The unit that each column's plain numbers were read in.
    pub units: BTreeMap<Field, Unit>,
    pub steps: u64,
    jobs: u64,
}

impl<'a> RowReader<'a> {
    pub fn new(columns: &'a Columns) -> Self {
        Self { columns, calendar: Calendar::default(), units: BTreeMap::new(), steps: 0, jobs: 0 }
    }

    /// None if there is no such column, or the cell holds no value.
    fn cell<'r>(&self, row: &'r Row<'_>, field: Field) -> Result<Option<Cell<'r>>, Invalid>
    where
        'a: 'r,
    {
        let Some(column) = self.columns.get(field) else { return Ok(None) };
        let cell = Cell { text: row.text_at(column.index)?, field, column, table: self.columns };
        Ok(cell.is_filled().then_some(cell))
    }

    /// None for a step of a Slurm job, whose resources are part of that job's.
    pub fn read(&mut self, row: &Row<'_>) -> Result<Option<Draft>, Invalid> {
        let text =
            |field| Ok::<_, Invalid>(self.cell(row, field)?.map(|cell| Name::from(cell.text)));
        let (name, user, queue) = (text(Field::Name)?, text(Field::User)?, text(Field::Queue)?);
        if self.columns.of_slurm && name.as_deref().is_some_and(is_step) {
            self.steps += 1;
            return Ok(None);
        }
        self.jobs += 1;
        require!(
            self.jobs <= limits::APPS as u64,
            "there are more than {} jobs, which is the limit. Use a part of the table",
            limits::APPS
        );
        let (submit, start) = (self.moment(row, Field::Submit)?, self.moment(row, Field::Start)?);
        let (end, duration_ms) =
            (self.moment(row, Field::End)?, self.length(row, Field::Duration)?);
        let job = Job {
            line: row.line,
            name: name.unwrap_or_else(|| format!("job-{}", self.jobs).into()),
            user,
            queue,
            submit_ms: 0,
            duration_ms: 0,
            estimate_ms: self.length(row, Field::Estimate)?,
            request: self.request(row)?,
        };
        Ok(Some(Draft { job, submit, start, end, duration_ms }))
    }

    fn moment(&mut self, row: &Row<'_>, field: Field) -> Result<Option<Moment>, Invalid> {
        let Some(cell) = self.cell(row, field)? else { return Ok(None) };
        let moment = self.calendar.read(cell, row.line)?;
        // 0 is the same in every unit.
        let Some(unit) = moment.unit.filter(|_| moment.readings[0] != Some(0)) else {
            return Ok(Some(moment));
        };
        let mut others = self.units.iter().filter(|(field, _)| field.is_moment());
        if cell.column.unit.is_none() && others.any(|(_, other)| *other != unit) {
            return Err(cell.unclear_unit("ms"));
        }
        self.units.insert(field, unit);
        Ok(Some(moment))
    }

    fn length(&mut self, row: &Row<'_>, field: Field) -> Result<Option<Millis>, Invalid> {
        let Some(cell) = self.cell(row, field)? else { return Ok(None) };
        let (ms, is_assumed) = cell.length()?;
        if is_assumed {
            // Beside times in another unit, a plain number is as likely to be in that one.
            if self.units.values().any(|unit| *unit != units::SECONDS) {
                return Err(cell.unclear_unit("s"));
            }
            self.units.insert(field, units::SECONDS);
        }
        check_time(&format!("`{}`", cell.column.title), ms).map(|()| Some(ms))
    }

    fn request(&self, row: &Row<'_>) -> Result<Request, Invalid> {
        let tres = self.cell(row, Field::Tres)?;
        // What Slurm allocated is a total, and is surer than a column of what was asked for.
        let cell = |field, name| match tres.and_then(|tres| entry(tres, field, name)) {
            Some(entry) => Ok(Some(entry)),
            None => self.cell(row, field),
        };
        let nodes = cell(Field::Nodes, "node")?.map(|cell| match cell.count()? {
            count if count.fract() == 0.0 && count <= limits::NODES as f64 => Ok(count.max(1.0)),
            _ => {
                Err(cell.invalid(format!("Give a whole number of nodes, up to {}", limits::NODES)))
            }
        });
        let nodes = nodes.transpose()?;
        let total = |cell: Option<Cell<'_>>| {
            let Some(cell) = cell else { return Ok::<_, Invalid>(0.0) };
            Ok(cell.count()?
                * if cell.column.per == Per::Node { nodes.unwrap_or(1.0) } else { 1.0 })
        };
        let (cpus, gpu_cell) = (total(cell(Field::Cpus, "cpu")?)?, cell(Field::Gpus, "gres/gpu")?);
        let gpus = (total(gpu_cell)? * WHOLE_DEVICE as f64).round() as u64;
        if let Some(cell) =
            gpu_cell.filter(|_| gpus > WHOLE_DEVICE && !gpus.is_multiple_of(WHOLE_DEVICE))
        {
            return Err(cell.invalid("Give a fraction of one GPU, or a whole number"));
        }
        let memory = match cell(Field::Memory, "mem")?.map(|cell| cell.memory()).transpose()? {
            None => 0.0,
            Some((bytes, Per::Job)) => bytes,
            Some((bytes, Per::Node)) => bytes * nodes.unwrap_or(1.0),
            Some((bytes, Per::Cpu)) => bytes * cpus.max(1.0),
        };
        let amounts = [(cpus * 1000.0).round() as u64, memory.round() as u64, gpus];
        let amounts = if amounts == [0; 3] { [1000, 0, 0] } else { amounts };
        Ok(Request { amounts, nodes: nodes.map(|nodes| nodes as u64) })
    }
}

/// One entry of a list such as `cpu=4,mem=16G,gres/gpu=1`. GPUs may be listed only by their model.
fn entry<'a>(tres: Cell<'a>, field: Field, name: &str) -> Option<Cell<'a>> {
    let entries = || tres.text.split(',').filter_map(|entry| entry.trim().split_once('='));
    let of_model =
        |key: &str| key.split_once(':').is_some_and(|(kind, _)| kind.eq_ignore_ascii_case(name));
    let found = entries().find(|(key, _)| key.eq_ignore_ascii_case(name));
    let (_, text) = found.or_else(|| entries().find(|(key, _)| of_model(key)))?;
    Some(Cell { text, field, ..tres })
}

/// As in `123.batch`, `123.0` and `123_7.extern`, or by name alone.
fn is_step(name: &str) -> bool {
    let is_number = |text: &str| text.starts_with(|first: char| first.is_ascii_digit());
    let is_special = |step: &str| {
        ["batch", "extern", "interactive"].iter().any(|own| own.eq_ignore_ascii_case(step))
    };
    match name.split_once('.') {
        Some((job, step)) => is_number(job) && (is_number(step) || is_special(step)),
        None => ["batch", "extern"].contains(&name),
    }
}

impl Draft {
    /// Its submit time, which may be before 1970, under one of the two readings of dates.
    pub fn submitted(&self, reading: usize) -> Option<i64> {
        self.submit.or(self.start)?.readings[reading]
    }

    pub fn line(&self) -> u64 {
        self.job.line
    }

    /// None if it never ran. `first` is the table's earliest submit time.
    pub fn settle(
        self,
        columns: &Columns,
        reading: usize,
        first: i64,
    ) -> Result<Option<Job>, Invalid> {
        let at = |moment: Option<Moment>| moment?.readings[reading];
        let began = at(if columns.has(Field::Start) { self.start } else { self.submit });
        // Slurm's database has a start of 0 for a job that never started.
        let began = began.filter(|began| *began != 0 || at(self.submit) <= Some(0));
        let duration_ms = match (self.duration_ms, began.zip(at(self.end))) {
            (Some(duration_ms), _) => duration_ms,
            (None, Some((began, ended))) => Millis::try_from(ended - began)
                .map_err(|_| Invalid("the job ends before it starts. Correct its times".into()))?,
            (None, None) => 0,
        };
        if duration_ms == 0 {
            return Ok(None);
        }
        let submitted = self.submitted(reading).ok_or_else(|| {
            Invalid("the job ran, but has no submit time. Give it one, or remove the row".into())
        })?;
        Ok(Some(Job { submit_ms: submitted.abs_diff(first), duration_ms, ..self.job }))
    }
}
