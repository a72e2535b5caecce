//! From a row to a job.

use std::collections::BTreeMap;

use loomyard_core::{Millis, Name, WHOLE_DEVICE};

use super::cell::Cell;
use super::columns::Columns;
use super::draft::Draft;
use super::fields::{Field, Per, key};
use super::moments::{Calendar, Moment};
use super::units::{self, Unit};
use super::{Job, Request, slurm};
use crate::limits;
use crate::trace::table::Row;
use crate::workload::{Invalid, check_time, require};

/// As seconds since 1970, this is in 1973. A smaller number is on a clock of the table's own.
const LEAST_EPOCH_MS: i64 = 100_000_000_000;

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

    /// Reads one row. It returns `None` for a step of a Slurm job, because the job's own row
    /// includes the step's resources.
    pub fn read(&mut self, row: &Row<'_>) -> Result<Option<Draft>, Invalid> {
        let text =
            |field| Ok::<_, Invalid>(self.cell(row, field)?.map(|cell| Name::from(cell.text)));
        let (name, user, queue) = (text(Field::Name)?, text(Field::User)?, text(Field::Queue)?);
        let id = self.columns.id.map(|index| row.text_at(index)).transpose()?;
        if self.is_step(id, name.as_deref(), user.is_some() || queue.is_some())? {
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
        // A job that waits may have no size yet, or a range such as `1-4`.
        let may_have_run = duration_ms.map_or(end.is_some(), |ms| ms > 0);
        let job = Job {
            line: row.line,
            name: name.unwrap_or_else(|| format!("job-{}", self.jobs).into()),
            user,
            queue,
            submit_ms: 0,
            duration_ms: 0,
            estimate_ms: self.length(row, Field::Estimate)?,
            request: if may_have_run { self.request(row)? } else { Request::default() },
        };
        Ok(Some(Draft { job, id: id.map(Name::from), submit, start, end, duration_ms }))
    }

    /// Whether a row is a step of a Slurm job. Outside Slurm's tables, `123.0` may be how a data
    /// frame writes 123, and only the whole table can show which.
    fn is_step(
        &self,
        id: Option<&str>,
        name: Option<&str>,
        has_owner: bool,
    ) -> Result<bool, Invalid> {
        let Columns { of_slurm, .. } = *self.columns;
        if let Some((_, step)) = id.or(name).and_then(slurm::job_and_step) {
            return Ok(slurm::names_a_step(step) || of_slurm && id.is_some());
        }
        if id.is_some() || !of_slurm {
            return Ok(false);
        }
        // `sacct` gives a step neither a user nor a partition.
        if self.columns.has(Field::User) || self.columns.has(Field::Queue) {
            return Ok(!has_owner);
        }
        require!(
            !name.is_some_and(slurm::names_a_step),
            "this is a job step, and no column tells other steps from jobs. Give sacct \
             --allocations, or add JobID to its --format"
        );
        Ok(false)
    }

    fn moment(&mut self, row: &Row<'_>, field: Field) -> Result<Option<Moment>, Invalid> {
        let Some(cell) = self.cell(row, field)? else { return Ok(None) };
        let moment = self.calendar.read(cell, row.line)?;
        // 0 is the same in every unit.
        let Some(unit) = moment.unit.filter(|_| moment.readings[0] != Some(0)) else {
            return Ok(Some(moment));
        };
        let mut others = self.units.iter().filter(|(field, _)| field.is_moment());
        let duration_unit = self.columns.get(Field::Duration).and_then(|own| own.unit?.scale());
        let may_be_finer = duration_unit.is_some_and(|scale| scale < 1000.0)
            && moment.readings[0] < Some(LEAST_EPOCH_MS);
        if cell.column.unit.is_none() && (may_be_finer || others.any(|(_, other)| *other != unit)) {
            return Err(cell.unclear_unit("ms"));
        }
        self.units.insert(field, unit);
        Ok(Some(moment))
    }

    fn length(&mut self, row: &Row<'_>, field: Field) -> Result<Option<Millis>, Invalid> {
        let Some(cell) = self.cell(row, field)? else { return Ok(None) };
        let (ms, is_assumed) = cell.length()?;
        if is_assumed {
            // If other times in the table have another unit, a plain number is as likely to be in
            // that unit as in seconds.
            if self.units.values().any(|unit| *unit != units::SECONDS) {
                return Err(cell.unclear_unit("s"));
            }
            self.units.insert(field, units::SECONDS);
        }
        // Batch systems write "no limit" as 0, or as a huge number.
        if field == Field::Estimate && !(1..=limits::ESTIMATE_MS).contains(&ms) {
            return Ok(None);
        }
        check_time(&format!("`{}`", cell.column.title), ms).map(|()| Some(ms))
    }

    /// Reads the job's resources. What Slurm allocated is preferred to what was asked for, because
    /// it is a total and more reliable.
    fn amounts<'r>(
        &self,
        row: &'r Row<'_>,
        field: Field,
        name: &str,
    ) -> Result<Vec<Cell<'r>>, Invalid>
    where
        'a: 'r,
    {
        let is_asked = |cell: &Cell<'_>| key(&cell.column.title).starts_with("req");
        let own = self.cell(row, field)?;
        let is_allocated = own.is_some_and(|own| {
            let title = key(&own.column.title);
            title.starts_with("alloc") || ["ncpus", "nnodes"].contains(&&*title)
        });
        let tres = self.cell(row, Field::Tres)?.filter(|tres| !(is_asked(tres) && is_allocated));
        let listed = tres.map(|tres| slurm::entries(tres, field, name));
        Ok(listed.filter(|listed| !listed.is_empty()).unwrap_or_else(|| Vec::from_iter(own)))
    }

    fn request(&self, row: &Row<'_>) -> Result<Request, Invalid> {
        let nodes =
            self.amounts(row, Field::Nodes, "node")?.pop().map(|cell| match cell.count()? {
                count if count.fract() == 0.0 && count <= limits::NODES as f64 => {
                    Ok(count.max(1.0))
                }
                _ => {
                    Err(cell
                        .invalid(format!("Give a whole number of nodes, up to {}", limits::NODES)))
                }
            });
        let nodes = nodes.transpose()?;
        let spread = nodes.unwrap_or(1.0);
        let total = |cells: &[Cell<'_>]| {
            let times = |cell: &Cell<'_>| if cell.column.per == Per::Node { spread } else { 1.0 };
            cells.iter().map(|cell| Ok(cell.count()? * times(cell))).sum::<Result<f64, Invalid>>()
        };
        let cpus = total(&self.amounts(row, Field::Cpus, "cpu")?)?;
        let gpu_cells = self.amounts(row, Field::Gpus, "gres/gpu")?;
        let devices = total(&gpu_cells)?;
        let gpus = (devices * WHOLE_DEVICE as f64).round() as u64;
        if gpus > WHOLE_DEVICE && !gpus.is_multiple_of(WHOLE_DEVICE) {
            return Err(gpu_cells[0].invalid("Give a fraction of one GPU, or a whole number"));
        }
        let memory = self.amounts(row, Field::Memory, "mem")?.pop().map(|cell| cell.memory());
        let memory = match memory.transpose()? {
            None => 0.0,
            Some((bytes, Per::Job)) => bytes,
            Some((bytes, Per::Node)) => bytes * spread,
            Some((bytes, Per::Cpu)) => bytes * cpus.max(1.0),
            Some((bytes, Per::Gpu)) => bytes * devices,
        };
        let amounts = [(cpus * 1000.0).round() as u64, memory.round() as u64, gpus];
        let amounts = if amounts == [0; 3] { [1000 * spread as u64, 0, 0] } else { amounts };
        Ok(Request { amounts, nodes: nodes.map(|nodes| nodes as u64) })
    }
}
