//! Cells that say when something happened: dates, or numbers on some clock.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use super::cell::Cell;
use super::units::{self, Unit};
use crate::workload::Invalid;

/// A number this large is taken as milliseconds since 1970, which makes it 1973. As seconds it
/// would be thousands of years.
const LEAST_EPOCH_MS: f64 = 1e11;

/// Spreadsheets write a date as a count of days. This range covers 1982 to 2064.
const SPREADSHEET_DAYS: Range<f64> = 30_000.0..60_000.0;

/// A table with a moment after this, which is in 1979, is on a clock that starts in 1970.
const LEAST_RECENT_MS: i64 = 300_000_000_000;
pub const DAY_MS: i64 = 86_400_000;

const PLAIN_DATES: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
];
/// With the day first, and with the month first.
const TWO_WAY_DATES: [[&str; 2]; 2] = [["%d/%m/%Y", "%m/%d/%Y"], ["%d-%m-%Y", "%m-%d-%Y"]];
const TIMES: [&str; 6] =
    ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f %z", "%H:%M:%S%.f %:z"];

#[derive(Clone, Copy)]
pub struct Moment {
    /// The moment in milliseconds, read with the day first and read with the month first.
    pub readings: [Option<i64>; 2],
    /// The unit of a number. A date has none.
    pub unit: Option<Unit>,
}

impl Cell<'_> {
    pub fn moment(&self) -> Result<Moment, Invalid> {
        let date = || dates(self.text).map(|readings| Moment { readings, unit: None });
        let Some(number) = self.number(self.text)? else {
            let remedy =
                "Give seconds, or a date such as 2024-03-01 09:00:00 with the year in full";
            return date().ok_or_else(|| self.invalid(remedy));
        };
        // Digits such as `202403010900` are read as a date, because as a number they would be in
        // the 1970s. Eight digits could well be seconds, though.
        let is_date = self.column.unit.and_then(Unit::scale).is_none() && self.text.len() > 8;
        if let Some(ms) = run_together(self.text).filter(|_| is_date) {
            return Ok(Moment { readings: [Some(ms); 2], unit: None });
        }
        let usual = if number < LEAST_EPOCH_MS { units::SECONDS } else { units::MILLISECONDS };
        let unit = self.column.unit.unwrap_or(usual);
        let ms = number * unit.scale().ok_or_else(|| self.invalid("Give a date"))?;
        if ms > crate::limits::TIME_MS as f64 {
            return Err(self.unclear_unit("us"));
        }
        Ok(Moment { readings: [Some(ms.round() as i64); 2], unit: Some(unit) })
    }
}

/// Reads a date with no separators, such as `20240301`, `202403010900` or `20240301090000`.
fn run_together(text: &str) -> Option<i64> {
    if ![8, 12, 14].contains(&text.len()) {
        return None;
    }
    let time = DateTime::strptime("%Y%m%d%H%M%S", format!("{text:0<14}")).ok()?;
    let time = Offset::UTC.to_timestamp(time).ok().filter(|_| (1990..2100).contains(&time.year()));
    Some(time?.as_millisecond())
}

/// A time with no zone is taken as UTC, since only differences matter.
fn dates(text: &str) -> Option<[Option<i64>; 2]> {
    let text = text.trim_end_matches("UTC").trim_end_matches("GMT").trim_end();
    let in_utc = |time: DateTime| Offset::UTC.to_timestamp(time).ok();
    let standard = text.parse().ok().or_else(|| in_utc(text.parse().ok()?));
    let plain = standard
        .or_else(|| PLAIN_DATES.iter().find_map(|format| date_and_time(format, text)))
        .or_else(|| in_utc(DateTime::strptime("%a %b %e %H:%M:%S %Y", text).ok()?));
    let readings = match plain {
        Some(time) => [Some(time); 2],
        None => TWO_WAY_DATES
            .iter()
            .map(|formats| formats.map(|format| date_and_time(format, text)))
            .find(|readings| *readings != [None; 2])?,
    };
    Some(readings.map(|time| time.map(|time| time.as_millisecond())))
}

fn date_and_time(format: &str, text: &str) -> Option<Timestamp> {
    let (date, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    // A year of two digits could be taken for a day.
    let date = date.to_date().ok().filter(|date| date.year() >= 1000)?;
    let (time, offset) = match text.get(length..)?.trim_start_matches([' ', ',', 'T']) {
        "" => (Time::midnight(), None),
        rest => TIMES.iter().find_map(|format| {
            let parsed = BrokenDownTime::parse(format, rest).ok()?;
            Some((parsed.to_time().ok()?, parsed.offset()))
        })?,
    };
    offset.unwrap_or(Offset::UTC).to_timestamp(date.to_datetime(time)).ok()
}

/// What the moments read so far show about how the table writes its dates.
#[derive(Default)]
pub struct Calendar {
    /// Whether a date has ruled out that days come first, and that months do.
    ruled_out: [bool; 2],
    /// The error to report for the first date that can be read in two ways, and its line.
    two_ways: Option<(Invalid, u64)>,
    has_dates: Option<bool>,
    /// The error to report for the first number without a unit, while all of them could be
    /// spreadsheet dates.
    maybe_days: Option<(Invalid, u64)>,
    days_ruled_out: bool,
    is_recent: bool,
}

/// How a table's moments are to be read.
#[derive(Clone, Copy)]
pub struct Reading {
    /// Which of each moment's readings holds.
    order: usize,
    is_recent: bool,
}

impl Reading {
    /// Returns the moment in milliseconds. In a table of recent times, the start of 1970 in any
    /// zone means never, because databases write it so.
    pub fn of(self, moment: Option<Moment>) -> Option<i64> {
        moment?.readings[self.order].filter(|ms| !self.is_recent || ms.abs() >= DAY_MS)
    }
}

impl Calendar {
    pub fn read(&mut self, cell: Cell<'_>, line: u64) -> Result<Moment, Invalid> {
        let moment = cell.moment()?;
        if *self.has_dates.get_or_insert(moment.unit.is_none()) != moment.unit.is_none() {
            return Err(
                cell.invalid("The table's times mix dates and numbers. Give them all in one way")
            );
        }
        let [day_first, month_first] = moment.readings;
        self.is_recent |= day_first.or(month_first) > Some(LEAST_RECENT_MS);
        if let (Some(ms), Some(_), None) = (day_first, moment.unit, cell.column.unit) {
            let is_run_together = run_together(cell.text).is_some();
            self.days_ruled_out |=
                !is_run_together && !SPREADSHEET_DAYS.contains(&(ms as f64 / 1000.0));
            self.maybe_days.get_or_insert_with(|| {
                let [days, seconds] = ["d", "s"].map(|unit| cell.column.flag(cell.field, unit));
                let remedy = match is_run_together {
                    true => format!("That could be a date, or seconds. Write dates as 2024-03-01, or give {seconds}"),
                    false => format!("That could be a spreadsheet's date, or seconds. Give {days} or {seconds}"),
                };
                (cell.invalid(remedy), line)
            });
        }
        self.ruled_out[0] |= day_first.is_none() || cell.column.unit == Some(Unit::MonthFirst);
        self.ruled_out[1] |= month_first.is_none() || cell.column.unit == Some(Unit::DayFirst);
        if self.ruled_out == [true; 2] {
            return Err(cell
                .invalid("Its day and month are not in the same order as the others. Correct it"));
        }
        if day_first != month_first && self.two_ways.is_none() {
            let [dmy, mdy] = ["dmy", "mdy"].map(|order| cell.column.flag(cell.field, order));
            let remedy = format!(
                "No date shows whether the day or the month comes first. Give {dmy} or {mdy}"
            );
            self.two_ways = Some((cell.invalid(remedy), line));
        }
        Ok(moment)
    }

    /// Decides how the table's moments are read, or returns an error and its line.
    pub fn reading(self) -> Result<Reading, (Invalid, u64)> {
        if let Some(complaint) = self.maybe_days.filter(|_| !self.days_ruled_out) {
            return Err(complaint);
        }
        match (self.ruled_out, self.two_ways) {
            ([false, false], Some(complaint)) => Err(complaint),
            ([day_first_ruled_out, _], _) => {
                Ok(Reading { order: day_first_ruled_out.into(), is_recent: self.is_recent })
            }
        }
    }
}
