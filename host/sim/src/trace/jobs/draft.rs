//! Jobs as their rows give them, and what only the whole table can settle.

use std::collections::HashSet;

use loomyard_core::{Millis, Name};

use super::columns::Columns;
use super::fields::Field;
use super::moments::{Moment, Reading};
use super::{Job, slurm};
use crate::trace::Failure;
use crate::workload::Invalid;

/// Neighbouring units of time differ by a factor of 60 or more, so two lengths that differ by this
/// factor are taken to be in different units.
const UNITS_APART: i64 = 30;
/// Dates may be rounded to the minute, so lengths below this say nothing about their unit.
const LEAST_TELLING_MS: i64 = 120_000;

/// A job whose times are not resolved yet, because only the whole table shows how its dates are
/// written.
pub struct Draft {
    pub job: Job,
    pub id: Option<Name>,
    pub submit: Option<Moment>,
    pub start: Option<Moment>,
    pub end: Option<Moment>,
    pub duration_ms: Option<Millis>,
}

/// Drops Slurm's job steps, such as `123.0`, whose job is in the table too. Returns how many it
/// dropped.
pub fn drop_steps(drafts: &mut Vec<Draft>) -> u64 {
    let ids = HashSet::<Name>::from_iter(drafts.iter().map(|draft| draft.id().clone()));
    let before = drafts.len();
    drafts
        .retain(|draft| slurm::job_and_step(draft.id()).is_none_or(|(job, _)| !ids.contains(job)));
    (before - drafts.len()) as u64
}

/// Refuses durations that were taken as seconds, if most jobs' starts and ends say otherwise.
pub fn check_seconds(drafts: &[Draft], columns: &Columns, reading: Reading) -> Result<(), Failure> {
    let lengths = drafts.iter().filter_map(|draft| {
        let between = reading.of(draft.end)? - reading.of(draft.start)?;
        let stated = draft.duration_ms.filter(|ms| *ms > 0)? as i64;
        let (short, long) = (between.min(stated), between.max(stated));
        (long >= LEAST_TELLING_MS).then_some((draft.job.line, long / UNITS_APART > short))
    });
    let (apart, alike): (Vec<_>, Vec<_>) = lengths.partition(|(_, is_apart)| *is_apart);
    let Some(column) = columns.get(Field::Duration).filter(|_| apart.len() > alike.len()) else {
        return Ok(());
    };
    let (title, flag) = (&column.title, column.flag(Field::Duration, "min"));
    let cause = format!(
        "as seconds, `{title}` is far from the time between the job's start and end. Give its unit, as in {flag}"
    );
    Err(Invalid(cause).at(apart[0].0))
}

impl Draft {
    fn id(&self) -> &Name {
        self.id.as_ref().unwrap_or(&self.job.name)
    }

    /// Its submit time, which may be before 1970.
    pub fn submitted(&self, reading: Reading) -> Option<i64> {
        reading.of(self.submit).or(reading.of(self.start))
    }

    /// Resolves the job's times, or returns `None` if it never ran. `first` is the table's earliest
    /// submit time.
    pub fn settle(
        self,
        columns: &Columns,
        reading: Reading,
        first: i64,
    ) -> Result<Option<Job>, Invalid> {
        let began = reading.of(if columns.has(Field::Start) { self.start } else { self.submit });
        // A start of 0 after the submission is that of a job that never started.
        let began = began.filter(|began| *began != 0 || reading.of(self.submit) <= Some(0));
        let duration_ms = match (self.duration_ms, began.zip(reading.of(self.end))) {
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
