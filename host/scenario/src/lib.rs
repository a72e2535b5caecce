//! The scenario language and its runner. **Internal**: use `loomyard scenario` instead.
//!
//! `docs/scenarios.md` is the reference.

mod apps;
mod expect;
mod harness;
mod host;
mod nodes;
mod parse;
mod words;

use loomyard_core::Config;
use loomyard_core::policy::Policy;
use serde::Serialize;

use harness::Harness;
pub use parse::{ParseError, parse};
use words::Words;

/// Loads a set of policies or, given none, the set that every scenario starts with.
pub type Loader<'a> = &'a dyn Fn(Option<&str>) -> Result<Vec<Box<dyn Policy>>, String>;

/// A named list of steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scenario {
    /// What it shows.
    pub name: String,
    steps: Vec<(usize, String)>,
}

/// The step at which a scenario failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Failure {
    /// Its line, from 1.
    pub line: usize,
    /// Its text.
    pub step: String,
    /// What the step expected.
    pub expected: String,
    /// What happened instead.
    pub actual: String,
}

/// Why a step did not go through.
enum Stop {
    /// The host or a node turned it down: the rule's name, and the message.
    Refused(String, String),
    Mismatch {
        expected: String,
        actual: String,
    },
}

type Done = Result<(), Stop>;
type Step = fn(&mut Harness<'_>, &mut Words<'_>) -> Done;

impl Stop {
    fn mismatch(expected: impl ToString, actual: impl ToString) -> Self {
        Self::Mismatch { expected: expected.to_string(), actual: actual.to_string() }
    }

    fn refused(refusal: impl Serialize + ToString) -> Self {
        Self::Refused(loomyard_core::rule_name(&refusal), refusal.to_string())
    }
}

impl From<loomyard_core::Refusal> for Stop {
    fn from(refusal: loomyard_core::Refusal) -> Self {
        Self::refused(refusal)
    }
}

fn step_for(verb: &str) -> Option<Step> {
    let all = [host::STEPS, nodes::STEPS, apps::STEPS, expect::STEPS].into_iter().flatten();
    all.filter(|(name, _)| verb.eq_ignore_ascii_case(name)).map(|(_, step)| *step).next()
}

impl Scenario {
    /// Runs it against the real core. The scheduler runs, and is audited, after every step.
    pub fn run(&self, config: &Config, load: Loader<'_>) -> Result<(), Failure> {
        let mut harness = Harness::new(config.clone(), load);
        for (line, step) in &self.steps {
            let (expected, actual) = match harness.perform(step).and_then(|()| harness.settle()) {
                Ok(()) => continue,
                Err(Stop::Mismatch { expected, actual }) => (expected, actual),
                Err(Stop::Refused(rule, why)) => ("no refusal".into(), format!("{rule}: {why}")),
            };
            return Err(Failure { line: *line, step: step.clone(), expected, actual });
        }
        Ok(())
    }
}
