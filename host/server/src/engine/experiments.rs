//! One experiment as the engine keeps it, and how it is saved.

use std::sync::Arc;

use loomyard_experiments::Experiment;
use loomyard_sandbox::Meter;
use loomyard_store::{Change, Table};

use crate::store::records::ExperimentHeading;

/// An experiment that is running or has ended.
pub struct ExperimentEntry {
    pub heading: ExperimentHeading,
    pub experiment: Experiment,
    /// There is a meter for each policy, or none if the experiment ended before the daemon started.
    pub meters: Vec<Arc<Meter>>,
}

impl ExperimentEntry {
    /// Adds what has changed to the next commit. `revision` is the one that is running now.
    pub fn save(&mut self, revision: u64, changes: &mut Vec<Change>) {
        let Self { heading, experiment, .. } = self;
        changes.extend(experiment.take_subjects().map(|(app, subject)| match subject {
            Some(subject) => Change::put(Table::Subjects, app.0, subject),
            None => Change::delete(Table::Subjects, app.0),
        }));
        if experiment.take_change() {
            if let Some(ending) = &experiment.record().ending {
                heading.revisions.1.get_or_insert(revision);
                tracing::warn!(name = heading.name, reason = ending.reason, "an experiment ended");
            }
            let row = (&*heading, experiment.record());
            changes.push(Change::put(Table::Experiments, heading.id, &row));
        }
    }
}
