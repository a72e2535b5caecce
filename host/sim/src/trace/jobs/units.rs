//! The units that a header, a cell or `--column` can name.

use bytesize::{GIB, KIB, MIB, TIB};

use super::fields::Field;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// Its name, and its size in milliseconds, bytes, cores or devices.
    Scale(&'static str, f64),
    /// Dates such as 01/02/2024 start with the day.
    DayFirst,
    MonthFirst,
}

pub const MILLISECONDS: Unit = Unit::Scale("milliseconds", 1.0);
pub const SECONDS: Unit = Unit::Scale("seconds", 1e3);
pub const MINUTES: Unit = Unit::Scale("minutes", 6e4);
pub const HOURS: Unit = Unit::Scale("hours", 3.6e6);

/// The unit that a word in lower case names, for this field.
pub fn named(field: Field, word: &str) -> Option<Unit> {
    let is_moment = field.is_moment();
    match (field, word) {
        (_, "dmy") if is_moment => Some(Unit::DayFirst),
        (_, "mdy") if is_moment => Some(Unit::MonthFirst),
        (Field::Submit | Field::Start | Field::End | Field::Duration | Field::Estimate, _) => {
            of_time(word)
        }
        (Field::Memory, _) => of_memory(word),
        (Field::Cpus | Field::Gpus, "milli" | "millicores" | "m") => {
            Some(Unit::Scale("thousandths", 0.001))
        }
        (Field::Cpus, "cores") => Some(Unit::Scale("cores", 1.0)),
        _ => None,
    }
}

fn of_time(word: &str) -> Option<Unit> {
    Some(match word {
        "ns" | "nanoseconds" => Unit::Scale("nanoseconds", 1e-6),
        "us" | "microseconds" => Unit::Scale("microseconds", 1e-3),
        "ms" | "msec" | "millis" | "milliseconds" => MILLISECONDS,
        "s" | "sec" | "secs" | "second" | "seconds" => SECONDS,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTES,
        "h" | "hr" | "hrs" | "hour" | "hours" => HOURS,
        "d" | "day" | "days" => Unit::Scale("days", 8.64e7),
        _ => return None,
    })
}

/// Batch schedulers write MB and GB for the binary units, so all of these are binary.
fn of_memory(word: &str) -> Option<Unit> {
    let (name, bytes) = match word {
        "b" | "byte" | "bytes" => ("bytes", 1),
        "k" | "kb" | "ki" | "kib" => ("KiB", KIB),
        "m" | "mb" | "mi" | "mib" => ("MiB", MIB),
        "g" | "gb" | "gi" | "gib" => ("GiB", GIB),
        "t" | "tb" | "ti" | "tib" => ("TiB", TIB),
        _ => return None,
    };
    Some(Unit::Scale(name, bytes as f64))
}

impl Unit {
    pub fn scale(self) -> Option<f64> {
        match self {
            Self::Scale(_, scale) => Some(scale),
            Self::DayFirst | Self::MonthFirst => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Scale(name, _) => name,
            Self::DayFirst => "day first",
            Self::MonthFirst => "month first",
        }
    }
}
