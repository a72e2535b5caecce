//! JSON objects one after another, each parsed straight into its type.

use std::io::BufReader;

use serde::de::DeserializeOwned;
use serde_json::error::Category;

use super::{Failure, Input, Problem};
use crate::limits;
use crate::workload::Invalid;

/// Hands each record to `take`. An error from `take` is reported at the record's first line.
pub(super) fn for_each<T: DeserializeOwned>(
    input: Input,
    take: impl FnMut(T) -> Result<(), Invalid>,
) -> Result<(), Failure> {
    for_each_within(limits::RECORD_BYTES, input, take)
}

pub(super) fn for_each_within<T: DeserializeOwned>(
    record_bytes: u64,
    input: Input,
    mut take: impl FnMut(T) -> Result<(), Invalid>,
) -> Result<(), Failure> {
    let (text, meter) = input.metered(record_bytes);
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(text));
    let mut line = 1;
    // `end` skips white space and, if more follows, says where it starts.
    while let Err(more) = parser.end() {
        if more.is_io() {
            return Err(failure(more, None, line));
        }
        line = more.line() as u64;
        meter.restart();
        let record = serde_path_to_error::deserialize(&mut parser).map_err(|error| {
            let path = error.path().iter().next().map(|_| error.path().to_string());
            failure(error.into_inner(), path, line)
        })?;
        take(record).map_err(|invalid| invalid.at(line))?;
    }
    Ok(())
}

/// Describes an error in the record that starts at `record_line`.
pub(super) fn failure(error: serde_json::Error, path: Option<String>, record_line: u64) -> Failure {
    let line = record_line.max(error.line() as u64);
    let remedy = match error.classify() {
        Category::Io => return Problem::reading(error.into()).at(line),
        Category::Eof => return Problem::CutOff.at(line),
        Category::Syntax => "Mend the JSON there: it must be UTF-8, with no comments",
        Category::Data => "Correct that record",
    };
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    // A key that could not be read shows as `?`.
    let path = path.as_deref().map_or("", |path| path.trim_end_matches(['.', '?']));
    let within = if path.is_empty() { String::new() } else { format!(", in `{path}`") };
    Invalid(format!("{cause} (column {}{within}). {remedy}", error.column())).at(line)
}
