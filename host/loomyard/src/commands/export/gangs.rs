//! Tells the starts of an app's gangs apart. A daemon's gang can start many times, and a trace's
//! starts once.

use std::collections::{HashMap, HashSet};

use loomyard_core::{GangSpec, Millis, Name};
use loomyard_sim::workload::Stage;

/// An increase in the count of a gang's ask, and when the containers for it ran.
pub struct Members {
    pub ask: u64,
    pub terms: GangSpec,
    pub asked_ms: Millis,
    pub first_granted_ms: Millis,
    pub last_ended_ms: Millis,
}

/// The members that one plan started.
struct Start {
    terms: GangSpec,
    granted_ms: Millis,
    ended_ms: Millis,
    stages: usize,
}

/// The gang of each of an app's waves, which are in order. Members that were asked for while their
/// gang ran are ordinary work.
pub fn of_waves(waves: impl Iterator<Item = Option<Members>>) -> Vec<Option<GangSpec>> {
    let (mut starts, mut latest) = (Vec::<Start>::new(), HashMap::new());
    let mut join = |Members { ask, terms, asked_ms, first_granted_ms, last_ended_ms }| {
        let gang = terms.name.clone().ok_or(ask);
        let live =
            latest.get(&gang).copied().filter(|own: &usize| asked_ms < starts[*own].ended_ms);
        let Some(index) = live else {
            latest.insert(gang, starts.len());
            let (granted_ms, ended_ms) = (first_granted_ms, last_ended_ms);
            starts.push(Start { terms, granted_ms, ended_ms, stages: 1 });
            return Some(starts.len() - 1);
        };
        let start = &mut starts[index];
        (asked_ms <= start.granted_ms).then(|| {
            (start.terms, start.stages) = (terms, start.stages + 1);
            start.ended_ms = start.ended_ms.max(last_ended_ms);
            index
        })
    };
    let indexes = Vec::from_iter(waves.map(|members| join(members?)));
    let mut names = HashSet::<Name>::new();
    for (Start { terms, stages, .. }, number) in starts.iter_mut().zip(1..) {
        terms.preferred &= terms.within.is_some();
        if terms.name.is_some() || *stages > 1 {
            let spare = (number..).map(|number: usize| Name::from(format!("gang-{number}")));
            terms.name =
                terms.name.take().into_iter().chain(spare).find(|own| names.insert(own.clone()));
        }
    }
    indexes.into_iter().map(|index| Some(starts[index?].terms.clone())).collect()
}

/// Drops each minimum that is not below its gang's tasks, since lost members are not exported.
pub fn drop_full_minimums(stages: &mut [Stage]) {
    let mut sizes = HashMap::<Name, usize>::new();
    for stage in &*stages {
        if let Some(name) = stage.gang.as_ref().and_then(|gang| gang.name.clone()) {
            *sizes.entry(name).or_default() += stage.tasks.len();
        }
    }
    for Stage { gang, tasks, .. } in stages {
        if let Some(gang) = gang {
            let size = gang.name.as_ref().map_or(tasks.len(), |name| sizes[name]);
            gang.min = gang.min.filter(|min| (*min as usize) < size);
        }
    }
}
