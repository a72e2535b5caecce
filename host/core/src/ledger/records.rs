//! The durable part of the books, from which all the rest is rebuilt.
//!
//! These types are the stored format. A change to any of them, even to the order of an enum's
//! variants, needs a new version of the store and a migration.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{App, Ask, Container, Counters, Ledger, Node, Timer};
use crate::refusal::require;
use crate::{
    AppId, AskId, BadConfig, Config, ContainerId, Custody, Epoch, Millis, NodeId, ResourceNames,
};

/// Names a record. Records are restored in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "each is named for its record")]
pub enum Key {
    Head,
    Node(NodeId),
    App(AppId),
    Ask(AskId),
    Container(ContainerId),
}

/// One thing that survives a restart. Reservations and liveness do not.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is named for its content")]
pub enum Record<'a> {
    Head(Head),
    Node(Cow<'a, Node>),
    App(Cow<'a, App>),
    Ask(Cow<'a, Ask>),
    Container(Cow<'a, Container>),
}

/// What is not part of any other record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    names: ResourceNames,
    now: Millis,
    epoch: Epoch,
    counters: Counters,
    /// Of nodes, apps, asks and containers, so that a lost record is noticed.
    census: [usize; 4],
}

/// Why the books cannot be rebuilt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    /// The settings are at fault.
    #[error(transparent)]
    Config(#[from] BadConfig),
    /// The records are.
    #[error("some records of the books are missing")]
    Incomplete,
}

impl Ledger {
    /// From now on, notes which records change.
    pub fn keep_journal(&mut self) {
        self.journal.get_or_insert_default().insert(Key::Head);
    }

    pub(crate) fn mark(&mut self, key: Key) {
        // A cluster that keeps the record states all but the apps' ids again.
        let kept = self.config.custody == Custody::Host || matches!(key, Key::Head | Key::App(_));
        if let Some(journal) = self.journal.as_mut().filter(|_| kept) {
            journal.insert(key);
        }
    }

    /// The records that changed since the last call, in order. One that is absent has ended.
    pub fn take_changes(&mut self) -> impl Iterator<Item = (Key, Option<Record<'_>>)> {
        let mut keys: Vec<_> = self.journal.iter_mut().flat_map(std::mem::take).collect();
        keys.extend(keys.first().map(|_| Key::Head));
        keys.sort_unstable();
        keys.dedup();
        keys.into_iter().map(|key| (key, self.record(key)))
    }

    /// Every record, in order.
    pub fn snapshot(&self) -> Vec<Record<'_>> {
        let mut keys = vec![Key::Head];
        keys.extend(self.nodes().iter().map(|node| Key::Node(node.id)));
        keys.extend(self.apps.keys().copied().map(Key::App));
        keys.extend(self.asks.keys().copied().map(Key::Ask));
        keys.extend(self.containers.keys().copied().map(Key::Container));
        keys.sort_unstable();
        keys.into_iter().filter_map(|key| self.record(key)).collect()
    }

    fn record(&self, key: Key) -> Option<Record<'_>> {
        let Self { names, now, epoch, counters, .. } = self;
        Some(match key {
            Key::Head => Record::Head(Head {
                names: names.clone(),
                now: *now,
                epoch: *epoch,
                counters: *counters,
                census: self.census(),
            }),
            Key::Node(id) => Record::Node(Cow::Borrowed(&self.nodes[id])),
            Key::App(id) => Record::App(Cow::Borrowed(self.apps.get(&id)?)),
            Key::Ask(id) => Record::Ask(Cow::Borrowed(self.asks.get(&id)?)),
            Key::Container(id) => Record::Container(Cow::Borrowed(self.containers.get(&id)?)),
        })
    }

    fn census(&self) -> [usize; 4] {
        match self.config.custody {
            Custody::Host => {
                [self.nodes().len(), self.apps.len(), self.asks.len(), self.containers.len()]
            }
            Custody::Cluster => [0, self.apps.len(), 0, 0],
        }
    }

    /// Rebuilds the books as of `now`, with no policy. The settings may have changed, and `names`
    /// may add resources. Deadlines stand, but every node and app starts its liveness afresh.
    pub fn restore<'a>(
        config: Config,
        names: &ResourceNames,
        records: impl IntoIterator<Item = Record<'a>>,
        now: Millis,
    ) -> Result<Self, RestoreError> {
        let mut records = records.into_iter();
        let Some(Record::Head(mut head)) = records.next() else {
            return Err(RestoreError::Incomplete);
        };
        for (name, is_device) in names.extras() {
            head.names
                .declare(name, is_device)
                .map_err(|cause| BadConfig::new("resources", cause))?;
        }
        let mut ledger = Self::new(config, head.names, head.epoch)?;
        (ledger.now, ledger.counters) = (head.now.max(now), head.counters);
        records.try_for_each(|record| ledger.take_record(record))?;
        require!(ledger.census() == head.census, RestoreError::Incomplete);

        for node in (0..ledger.nodes().len() as u32).map(NodeId) {
            ledger.nodes[node].books.overdrawn = ledger.nodes[node].is_past_capacity();
            ledger.hear_node(node);
        }
        ledger.queues.excuse(&ledger.nodes.total);
        ledger.agenda.changed = true;
        ledger.events.clear();
        Ok(ledger)
    }

    fn take_record(&mut self, record: Record<'_>) -> Result<(), RestoreError> {
        match record {
            Record::Node(node) if node.id.index() == self.nodes().len() => {
                self.nodes.add(node.into_owned(), self.config.seed);
            }
            Record::App(app) => self.insert_app(app.into_owned()),
            Record::Ask(ask) if self.apps.contains_key(&ask.app) => {
                self.timers.extend(ask.avoided.values().map(|until| (*until, Timer::Pass)));
                self.insert_ask(ask.into_owned());
            }
            Record::Container(container)
                if self.asks.contains_key(&container.ask)
                    && container.node.index() < self.nodes().len() =>
            {
                self.agenda.finished.extend(container.is_idle().then_some(container.id));
                self.insert_container(container.into_owned());
            }
            _ => return Err(RestoreError::Incomplete),
        }
        Ok(())
    }
}
