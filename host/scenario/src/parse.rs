//! From a file's text to scenarios.

use crate::{Scenario, step_for};

/// A line that cannot be read, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ParseError {
    /// The line's number, counted from 1.
    pub line: usize,
    /// The cause and the remedy.
    pub cause: String,
}

/// Splits a file into scenarios. A step's arguments are checked when it runs.
pub fn parse(text: &str) -> Result<Vec<Scenario>, ParseError> {
    let mut scenarios: Vec<(usize, Scenario)> = Vec::new();
    let lines = text.lines().flat_map(|line| line.split('\r'));
    let mut at_start = true;
    for (line, text) in (1..).zip(lines) {
        let text = text.split('#').next().unwrap_or_default().trim();
        let (verb, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let error = |cause| Err(ParseError { line, cause });
        if verb.eq_ignore_ascii_case("version") {
            if !at_start {
                return error("give `version` once, above the first scenario".into());
            }
            if rest.trim() != "1" {
                return error(
                    "this Loomyard reads scenarios of version 1. Write `version 1`, or upgrade it"
                        .into(),
                );
            }
        } else if verb.eq_ignore_ascii_case("scenario") {
            scenarios.push((line, Scenario { name: rest.trim().into(), steps: Vec::new() }));
        } else if !verb.is_empty() {
            let shown = &verb[..verb.floor_char_boundary(40)];
            match (step_for(verb), scenarios.last_mut()) {
                (None, _) => return error(format!("`{shown}` is not a step. Check its spelling")),
                (_, None) => return error("put `scenario NAME` above the first step".into()),
                (_, Some((_, scenario))) => scenario.steps.push((line, text.into())),
            }
        }
        at_start &= verb.is_empty();
    }
    let checks = |(_, step): &(usize, String)| {
        ["expect", "refused"].iter().any(|verb| step.to_lowercase().starts_with(verb))
    };
    match scenarios.iter().find(|(_, scenario)| !scenario.steps.iter().any(checks)) {
        Some(&(line, _)) => {
            Err(ParseError { line, cause: "this scenario checks nothing. Add an `expect`".into() })
        }
        None if scenarios.is_empty() => {
            Err(ParseError { line: 1, cause: "there is no scenario. Add `scenario NAME`".into() })
        }
        None => Ok(scenarios.into_iter().map(|(_, scenario)| scenario).collect()),
    }
}
