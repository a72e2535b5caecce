//! One app, and the notices that wait for it.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::Node;
use crate::{
    AppId, AppSpec, AskId, AskKey, ContainerId, Millis, Name, NodeId, Notice, QueueId, Refusal,
    Resources,
};

/// An app. Once it has finished, it lives until its last container is gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct App {
    /// Its id.
    pub id: AppId,
    /// Who it is.
    pub spec: AppSpec,
    /// Whether it has finished or expired.
    pub finished: bool,
    /// Hosts and racks where it wants nothing new.
    pub blacklist: FxHashSet<Name>,
    /// The number of its last batch.
    pub sequence: u64,
    /// The answer to that batch, for a repeat of it.
    pub answers: Vec<Result<(), Refusal>>,
    /// The number of the last notice that it has seen.
    pub seen: u64,
    /// The number of the last grant among those.
    pub seen_grant: u64,
    /// The notices after `seen`.
    pub notices: VecDeque<Notice>,
    /// What is derived.
    #[serde(skip)]
    pub books: AppBooks,
}

/// The derived part of an [`App`].
#[derive(Clone, Debug, Default)]
pub struct AppBooks {
    /// Its queue.
    pub queue: QueueId,
    /// The sum of its containers' charges.
    pub charge: Resources,
    /// The sum of its reservations.
    pub reserved: Resources,
    /// How many live containers it has on each node.
    pub nodes: FxHashMap<NodeId, u32>,
    /// Its asks.
    pub asks: FxHashMap<AskKey, AskId>,
    /// Its own arm, which an experiment sets.
    pub(crate) arm: crate::Arm,
    /// Its place in its queue: lower goes first, then the lower id.
    pub(crate) rank: u64,
    /// Containers with a grant or an increase to collect, and proposals.
    pub(crate) uncollected: BTreeSet<ContainerId>,
    pub(crate) idle: BTreeSet<ContainerId>,
    /// Pending asks that allow reuse, by priority.
    pub(crate) reusers: BTreeSet<(i32, AskId)>,
    /// When it was last heard from, less the time for which the driver had been deaf by then.
    pub(crate) silent_since: Millis,
    /// When its liveness is next looked at.
    pub(crate) check_at: Option<Millis>,
}

impl AppBooks {
    /// How many grants wait for the app to collect them.
    pub fn uncollected(&self) -> usize {
        self.uncollected.len()
    }
}

impl App {
    pub(crate) fn bars(&self, node: &Node) -> bool {
        self.blacklist.contains(&node.name) || self.blacklist.contains(&node.spec.rack)
    }

    /// The number of its latest notice.
    pub fn last_notice(&self) -> u64 {
        self.seen + self.notices.len() as u64
    }

    /// Drops the notices up to this number.
    pub(crate) fn acknowledge(&mut self, seen: u64) {
        while self.seen < seen {
            self.seen += 1;
            if let Some(Notice::Granted(..) | Notice::Recovered(..)) = self.notices.pop_front() {
                self.seen_grant = self.seen;
            }
        }
    }
}
