//! One cell of a job's row, as a number, a size or a length of time.

use jiff::SignedDuration;
use loomyard_core::Millis;

use super::columns::{Column, Columns};
use super::fields::{Field, Per};
use super::slurm;
use super::units::{self, Unit};
use crate::workload::Invalid;

/// What programs write where they have no value.
const NO_VALUE: [&str; 14] = [
    "", "-", "na", "<na>", "n/a", "#n/a", "nan", "nat", "null", "(null)", "none", "unknown",
    "invalid", "\\n",
];
const NO_LIMIT: [&str; 3] = ["unlimited", "partition_limit", "infinite"];

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub field: Field,
    pub column: &'a Column,
    pub table: &'a Columns,
}

impl Column {
    /// The flag that would give it a unit.
    pub fn flag(&self, field: Field, unit: &str) -> String {
        format!("--column '{field}={}:{unit}'", self.title)
    }
}

impl Cell<'_> {
    /// Whether the cell holds a value. Words such as `None` mean no value, except as the name of a
    /// job, a user or a queue.
    pub fn is_filled(&self) -> bool {
        let is_among =
            |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(self.text));
        match self.field {
            Field::Name | Field::User | Field::Queue => !self.text.is_empty(),
            _ => !is_among(&NO_VALUE) && !is_among(&NO_LIMIT) && self.text != "-1",
        }
    }

    pub fn invalid(&self, remedy: impl AsRef<str>) -> Invalid {
        Invalid(format!("`{}` is `{}`. {}", self.column.title, self.text, remedy.as_ref()))
    }

    pub fn unclear_unit(&self, example: &str) -> Invalid {
        let flag = self.column.flag(self.field, example);
        self.invalid(format!("Its unit is unclear. Give the unit, as in {flag}"))
    }

    /// None if it is not a number from 0 up.
    pub fn number(&self, text: &str) -> Result<Option<f64>, Invalid> {
        let text = text.replace([' ', '\u{a0}', '\u{202f}', '\'', '’'], "");
        if !text.starts_with(|first: char| first.is_ascii_digit() || "+.,".contains(first)) {
            return Ok(None);
        }
        let is_grouped = |mark: char, digits: &str| {
            let groups = Vec::from_iter(digits.split(mark));
            let is_digits = |group: &&str| group.bytes().all(|byte| byte.is_ascii_digit());
            groups.len() > 1
                && groups.iter().all(is_digits)
                && (1..=3).contains(&groups[0].len())
                && !groups[0].starts_with('0')
                && groups[1..].iter().all(|group| group.len() == 3)
        };
        let could_be_either =
            is_grouped(',', &text) || (self.table.decimal_comma && is_grouped('.', &text));
        if could_be_either && text.matches([',', '.']).count() == 1 {
            return Err(self.invalid("That could be a fraction or thousands. Save it without thousands separators, or with a fourth decimal"));
        }
        let whole = |decimal: char| text.split(decimal).next().unwrap_or_default();
        let plain = if is_grouped(',', whole('.')) {
            text.replace(',', "")
        } else if text.matches([',', '.']).count() > 1 && is_grouped('.', whole(',')) {
            text.replace('.', "").replace(',', ".")
        } else {
            text.replace(',', ".")
        };
        Ok(plain.parse().ok().filter(|number: &f64| number.is_finite()))
    }

    /// A number, and any letters after it in lower case.
    fn with_suffix(&self, text: &str) -> Result<Option<(f64, String)>, Invalid> {
        let digits = text.trim_end_matches(char::is_alphabetic);
        Ok(self.number(digits)?.map(|number| (number, text[digits.len()..].to_lowercase())))
    }

    /// Cores, devices or nodes.
    pub fn count(&self) -> Result<f64, Invalid> {
        if let Some(gpus) = slurm::gpus_in_gres(self.text).filter(|_| self.field == Field::Gpus) {
            return Ok(gpus);
        }
        let scale = |suffix: &str| match suffix {
            "" => Some(self.column.unit.and_then(Unit::scale).unwrap_or(1.0)),
            "k" if self.table.of_slurm => Some(1024.0),
            _ => units::named(self.field, suffix)?.scale(),
        };
        let count = self
            .with_suffix(self.text)?
            .and_then(|(number, suffix)| Some(number * scale(&suffix)?));
        count.ok_or_else(|| {
            let field = self.field;
            self.invalid(format!(
                "Give a number or, if this is not a count of {field}, --column {field}="
            ))
        })
    }

    /// Reads an amount of memory in bytes, and whether it is for the job, each node or each CPU.
    pub fn memory(&self) -> Result<(f64, Per), Invalid> {
        let unreadable = || self.invalid("Give a size such as 512M or 16 GiB");
        // Slurm writes `0?` when nothing was asked for.
        let (number, suffix) =
            self.with_suffix(self.text.trim_end_matches('?'))?.ok_or_else(unreadable)?;
        let (suffix, per) = match (suffix.strip_suffix('c'), suffix.strip_suffix('n')) {
            (Some(unit), _) => (unit, Per::Cpu),
            (_, Some(unit)) => (unit, Per::Node),
            _ => (&*suffix, self.column.per),
        };
        let unit = match suffix {
            "" if number == 0.0 => return Ok((0.0, per)),
            "" => self.column.unit.ok_or_else(|| self.unclear_unit("MiB"))?,
            _ => units::named(Field::Memory, suffix).ok_or_else(unreadable)?,
        };
        Ok((number * unit.scale().unwrap_or(1.0), per))
    }

    /// A length of time, and whether it is a number whose unit had to be assumed.
    pub fn length(&self) -> Result<(Millis, bool), Invalid> {
        let Some(number) = self.number(self.text)? else {
            let ms = if self.text.contains(':') { self.clock()? } else { spelt_out(self.text) };
            let remedy =
                "Give seconds, a time such as 1-02:30:00, or one with units such as 1h 30m";
            return Ok((ms.ok_or_else(|| self.invalid(remedy))?.round() as Millis, false));
        };
        let unit = match self.column.unit {
            // Slurm's limits are minutes, and most other programs' are seconds.
            None if self.column.title.to_lowercase().contains("limit") => {
                return Err(self.unclear_unit("min"));
            }
            unit => unit.unwrap_or(units::SECONDS),
        };
        Ok(((number * unit.scale().unwrap_or(1.0)).round() as Millis, self.column.unit.is_none()))
    }

    /// `[D-]HH:MM:SS`, or with `D days` in front as Python writes it, or `D.` as .NET does.
    fn clock(&self) -> Result<Option<f64>, Invalid> {
        let dotted = || self.text.split_once('.').filter(|(days, _)| !days.contains(':'));
        let split = self.text.split_once('-').or_else(|| self.text.split_once("day"));
        let (days, time) = match split.or_else(dotted) {
            Some((days, time)) => (Some(days), time.trim_start_matches(['s', ',', ' '])),
            None => (None, self.text),
        };
        let number =
            |part: &str| part.trim().parse().ok().filter(|n: &f64| (0.0..1e12).contains(n));
        let Some(parts) = time.split(':').map(number).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let seconds = match (&parts[..], self.column.unit) {
            ([hours, minutes, seconds], _) => 3600.0 * hours + 60.0 * minutes + seconds,
            ([hours, minutes], unit) if days.is_some() || unit == Some(units::HOURS) => {
                3600.0 * hours + 60.0 * minutes
            }
            ([minutes, seconds], unit) if self.table.of_slurm || unit == Some(units::MINUTES) => {
                60.0 * minutes + seconds
            }
            ([_, _], _) => {
                let [hours, minutes] = ["h", "min"].map(|unit| self.column.flag(self.field, unit));
                return Err(self.invalid(format!(
                    "That could start with hours or minutes. Give {hours} or {minutes}"
                )));
            }
            _ => return Ok(None),
        };
        Ok(days.map_or(Some(0.0), number).map(|days| 1000.0 * (86_400.0 * days + seconds)))
    }
}

/// As in `1h 30m`, `2 days` or `PT90M`.
fn spelt_out(text: &str) -> Option<f64> {
    let iso = || text.parse::<SignedDuration>().ok()?.try_into().ok();
    let length = humantime::parse_duration(&text.to_lowercase()).ok().or_else(iso)?;
    Some(1000.0 * length.as_secs_f64())
}
