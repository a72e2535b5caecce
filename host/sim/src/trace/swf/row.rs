//! One job's line.

use loomyard_core::{Millis, Name};

use super::Job;
use crate::limits;
use crate::workload::{Invalid, check_time, require};

const FIELDS: usize = 18;

/// A field's number, from 1 as the format counts, and what it holds.
type Field = (usize, &'static str);

const NUMBER: Field = (1, "the job's number");
const SUBMIT: Field = (2, "the submit time");
const RUN: Field = (4, "the run time");
const GIVEN: Field = (5, "the processors given");
const ASKED: Field = (8, "the processors asked for");
const LIMIT: Field = (9, "the time asked for");
const USER: Field = (12, "the user");
const QUEUE: Field = (15, "the queue");

pub struct Row<'a>(Vec<&'a str>);

/// Whether a line is at least 18 numbers with white space between them.
pub fn is_one(line: &str) -> bool {
    let row = Row::new(line);
    row.len() >= FIELDS && row.0.iter().all(|field| number(field).is_some())
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

impl<'a> Row<'a> {
    pub fn new(line: &'a str) -> Self {
        Self(line.split_whitespace().collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Some logs have further fields, so a row is held to the length of the first.
    pub fn check(&self, first: usize) -> Result<(), Invalid> {
        let (found, wanted) = (self.len(), first.max(FIELDS));
        require!(
            found == wanted,
            "a job has {wanted} fields, and this line has {found}. Put spaces between them, write \
             -1 for what is unknown, and start a comment with `;`"
        );
        Ok(())
    }

    /// None if the job has no run time or no width.
    pub fn job(&self, line: u64) -> Result<Option<Job>, Invalid> {
        let (name, submit_ms) = (self.text(NUMBER).into(), self.time(SUBMIT)?);
        self.known(NUMBER)?;
        let positive = |amount: Option<u64>| amount.filter(|amount| *amount > 0);
        let width = positive(self.count(ASKED)?).or(positive(self.count(GIVEN)?));
        let (run_ms, limit_ms) = (positive(self.time(RUN)?), positive(self.time(LIMIT)?));
        let Some((run_ms, width)) = run_ms.zip(width) else { return Ok(None) };
        let submit_ms = submit_ms.ok_or_else(|| {
            Invalid("the job ran, but has no submit time. Give it one, or remove the line".into())
        })?;
        check_time(SUBMIT.1, submit_ms).and(check_time(RUN.1, run_ms))?;
        let estimate_ms = limit_ms.unwrap_or(run_ms).min(limits::ESTIMATE_MS);
        let (user, queue) = (self.name(USER), self.name(QUEUE));
        Ok(Some(Job { line, name, user, queue, submit_ms, run_ms, estimate_ms, width }))
    }

    fn text(&self, (place, _): Field) -> &'a str {
        self.0[place - 1]
    }

    fn invalid(&self, field @ (place, what): Field, remedy: &str) -> Invalid {
        Invalid(format!("field {place}, {what}, is `{}`. {remedy}", self.text(field)))
    }

    /// A negative number means that it is unknown.
    fn known(&self, field: Field) -> Result<Option<f64>, Invalid> {
        let number = number(self.text(field));
        let number = number.ok_or_else(|| self.invalid(field, "Give a plain number, or -1"))?;
        Ok((number >= 0.0).then_some(number))
    }

    fn time(&self, field: Field) -> Result<Option<Millis>, Invalid> {
        Ok(self.known(field)?.map(|seconds| (1000.0 * seconds).round() as Millis))
    }

    fn count(&self, field: Field) -> Result<Option<u64>, Invalid> {
        match self.known(field)? {
            Some(count) if count.fract() != 0.0 => Err(self.invalid(field, "Give a whole number")),
            count => Ok(count.map(|count| count as u64)),
        }
    }

    /// Logs that were not made anonymous have a name in place of the number.
    fn name(&self, field: Field) -> Option<Name> {
        match self.known(field) {
            Ok(number) => number.map(|number| number.to_string().into()),
            Err(_) => Some(self.text(field).into()),
        }
    }
}
