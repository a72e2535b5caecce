//! A stage's tasks, by column: 24 bytes for a task with three replicas.

use loomyard_core::Millis;

use super::{HostId, Invalid, require};
use crate::limits;

/// One task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task<'a> {
    /// How long it works when it runs beside its data.
    pub duration_ms: Millis,
    /// The hosts that hold its data, each once.
    pub replicas: &'a [HostId],
}

/// A list of tasks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tasks {
    durations: Vec<Millis>,
    /// Where each task's replicas end in `replicas`.
    ends: Vec<u32>,
    replicas: Vec<HostId>,
}

impl Tasks {
    /// Adds a task. A host that is named twice counts once.
    pub fn push(&mut self, duration_ms: Millis, replicas: &[HostId]) -> Result<(), Invalid> {
        require!(
            replicas.len() <= limits::REPLICAS_OF_TASK,
            "a task names {} hosts, and the limit is {}. Name fewer, or none",
            replicas.len(),
            limits::REPLICAS_OF_TASK
        );
        let start = self.replicas.len();
        for host in replicas {
            if !self.replicas[start..].contains(host) {
                self.replicas.push(*host);
            }
        }
        let end = u32::try_from(self.replicas.len());
        self.ends.push(end.map_err(|_| Invalid(super::too_many("replicas", limits::REPLICAS)))?);
        self.durations.push(duration_ms);
        Ok(())
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.durations.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.durations.is_empty()
    }

    /// The task at an index below [`len`](Self::len).
    pub fn get(&self, index: usize) -> Task<'_> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        let replicas = &self.replicas[start as usize..self.ends[index] as usize];
        Task { duration_ms: self.durations[index], replicas }
    }

    /// Every task, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Task<'_>> + DoubleEndedIterator {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(super) fn replica_count(&self) -> usize {
        self.replicas.len()
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.durations.shrink_to_fit();
        self.ends.shrink_to_fit();
        self.replicas.shrink_to_fit();
    }
}
