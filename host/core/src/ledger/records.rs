//! The durable part of the books, from which all the rest is rebuilt.
//!
//! The store has types of its own for these records, so they are free to change.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{App, Ask, Container, Counters, Gang, Ledger, Node, Timer, User};
use crate::refusal::require;
use crate::{
    AppId, AskId, BadConfig, Config, ContainerId, Custody, Epoch, GangId, Millis, NodeId,
    ResourceNames, UserId, limits,
};

/// Names a record. Records are restored in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "each is named for its record")]
pub enum Key {
    Head,
    Node(NodeId),
    User(UserId),
    App(AppId),
    Gang(GangId),
    Ask(AskId),
    Container(ContainerId),
}

/// One thing that survives a restart. Reservations of whole nodes, liveness and a gang's grace period do not.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is named for its content")]
#[expect(clippy::large_enum_variant, reason = "records are passed one at a time, and most borrow")]
pub enum Record<'a> {
    Head(Head),
    Node(Cow<'a, Node>),
    User(Cow<'a, User>),
    App(Cow<'a, App>),
    Gang(Cow<'a, Gang>),
    Ask(Cow<'a, Ask>),
    Container(Cow<'a, Container>),
}

/// What is not part of any other record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    /// What the indexes of every size mean.
    pub names: ResourceNames,
    /// The time on the books' own clock.
    pub now: Millis,
    /// What to add to that for the time of day.
    pub clock_offset: i64,
    /// The epoch.
    pub epoch: Epoch,
    /// The last ids, and the digest.
    pub counters: Counters,
    /// How many nodes, apps, asks, containers, users and gangs there are, so that a lost record is
    /// noticed. An older store's list is shorter.
    pub census: Vec<usize>,
}

/// How many records there are of each kind.
#[derive(Default)]
struct Census {
    nodes: usize,
    apps: usize,
    asks: usize,
    containers: usize,
    users: usize,
    gangs: usize,
}

impl Census {
    fn count(&mut self, record: &Record<'_>) {
        match record {
            Record::Head(_) => {}
            Record::Node(_) => self.nodes += 1,
            Record::App(_) => self.apps += 1,
            Record::Ask(_) => self.asks += 1,
            Record::Container(_) => self.containers += 1,
            Record::User(_) => self.users += 1,
            Record::Gang(_) => self.gangs += 1,
        }
    }

    /// A cluster that has custody restates all but the apps and their users.
    fn stored_under(self, custody: Custody) -> [usize; 6] {
        let Self { nodes, apps, asks, containers, users, gangs } = self;
        match custody {
            Custody::Host => [nodes, apps, asks, containers, users, gangs],
            Custody::Cluster => [0, apps, 0, 0, users, 0],
        }
    }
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
    /// Every record, in order.
    pub fn snapshot(&self) -> Vec<Record<'_>> {
        let mut keys = vec![Key::Head];
        keys.extend(self.known_nodes().map(|node| Key::Node(node.id)));
        keys.extend(self.apps.keys().copied().map(Key::App));
        keys.extend(self.users.all.keys().copied().map(Key::User));
        keys.extend(self.gangs.keys().copied().map(Key::Gang));
        keys.extend(self.asks.keys().copied().map(Key::Ask));
        keys.extend(self.containers.keys().copied().map(Key::Container));
        keys.sort_unstable();
        keys.into_iter().filter_map(|key| self.record(key)).collect()
    }

    pub(super) fn record(&self, key: Key) -> Option<Record<'_>> {
        let Self { names, now, epoch, counters, .. } = self;
        Some(match key {
            Key::Head => Record::Head(Head {
                names: names.clone(),
                now: *now,
                clock_offset: self.clock_offset,
                epoch: *epoch,
                counters: *counters,
                census: self.census().stored_under(self.config.custody).into(),
            }),
            Key::Node(id) if self.nodes[id].is_blank() => return None,
            Key::Node(id) => Record::Node(Cow::Borrowed(&self.nodes[id])),
            Key::App(id) => Record::App(Cow::Borrowed(self.apps.get(&id)?)),
            Key::User(id) => Record::User(Cow::Borrowed(self.users.all.get(&id)?)),
            Key::Gang(id) => Record::Gang(Cow::Borrowed(self.gangs.get(&id)?)),
            Key::Ask(id) => Record::Ask(Cow::Borrowed(self.asks.get(&id)?)),
            Key::Container(id) => Record::Container(Cow::Borrowed(self.containers.get(&id)?)),
        })
    }

    fn census(&self) -> Census {
        Census {
            nodes: self.nodes.known(),
            apps: self.apps.len(),
            asks: self.asks.len(),
            containers: self.containers.len(),
            users: self.users.all.len(),
            gangs: self.gangs.len(),
        }
    }

    /// Rebuilds the books as of when they were stored, with no policy. The settings may have
    /// changed, and `names` may add resources. Deadlines stand, but every node and app starts its
    /// liveness afresh.
    pub fn restore<'a>(
        config: Config,
        names: &ResourceNames,
        records: impl IntoIterator<Item = Record<'a>>,
    ) -> Result<Self, RestoreError> {
        let mut records = records.into_iter();
        let head = match records.next() {
            Some(Record::Head(head)) => Some(head),
            _ => None,
        };
        let mut restorer = Restorer::new(config, names, head)?;
        records.for_each(|record| restorer.take(record));
        restorer.finish()
    }

    fn take_record(&mut self, record: Record<'_>) -> Result<(), RestoreError> {
        match record {
            Record::Node(node)
                if (self.nodes().len()..limits::NODES).contains(&node.id.index()) =>
            {
                node.forget_at
                    .into_iter()
                    .for_each(|at| self.timers.set(at, Timer::Forget(node.id)));
                self.nodes.add(node.into_owned());
            }
            Record::User(user) => self.users.insert(user.into_owned()),
            Record::App(app) => self.insert_app(app.into_owned()),
            Record::Gang(gang) if self.apps.contains_key(&gang.app) => {
                self.insert_gang(gang.into_owned());
            }
            Record::Ask(ask) if self.apps.contains_key(&ask.app) => {
                ask.avoided.values().for_each(|until| self.timers.set(*until, Timer::Pass));
                self.insert_ask(Box::new(ask.into_owned()));
            }
            Record::Container(container)
                if self.asks.get(&container.ask).is_some_and(|ask| ask.app == container.app)
                    && self.nodes().get(container.node.index()).is_some_and(|node| node.live) =>
            {
                self.agenda.finished.extend(container.is_idle().then_some(container.id));
                self.restore_container(Box::new(container.into_owned()));
            }
            _ => return Err(RestoreError::Incomplete),
        }
        Ok(())
    }
}

/// Does what [`Ledger::restore`] does, for records that are read one at a time.
pub struct Restorer {
    ledger: Ledger,
    expected: Vec<usize>,
    /// The books cannot be counted instead, since they make up a user or a gang that is missing.
    taken: Census,
    whole: bool,
}

impl Restorer {
    /// Starts from the head.
    pub fn new(
        config: Config,
        names: &ResourceNames,
        head: Option<Head>,
    ) -> Result<Self, RestoreError> {
        let mut head = head.ok_or(RestoreError::Incomplete)?;
        head.names.extend(names)?;
        let mut ledger = Ledger::new(config, head.names, head.epoch)?;
        (ledger.now, ledger.clock_offset) = (head.now, head.clock_offset);
        ledger.counters = head.counters;
        Ok(Self { ledger, expected: head.census, taken: Census::default(), whole: true })
    }

    /// Takes the next record, in the order of [`Key`].
    pub fn take(&mut self, record: Record<'_>) {
        self.taken.count(&record);
        self.whole = self.whole && self.ledger.take_record(record).is_ok();
    }

    /// The books, if no record was missing.
    pub fn finish(self) -> Result<Ledger, RestoreError> {
        let Self { mut ledger, expected, taken, whole } = self;
        let taken = taken.stored_under(ledger.config.custody);
        require!(whole && taken.starts_with(&expected), RestoreError::Incomplete);
        for node in (0..ledger.nodes().len() as u32).map(NodeId) {
            ledger.nodes.edit(node, |node| node.books.overdrawn = node.is_past_capacity());
            ledger.hear_node(node);
        }
        ledger.queues.resize(ledger.nodes.partition_totals());
        ledger.queues.note_overdrafts();
        ledger.resume_preemptions();
        ledger.agenda.changed = true;
        ledger.events.clear();
        Ok(ledger)
    }
}
