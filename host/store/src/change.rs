//! The tables, and the changes that a commit makes to them.

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A table of records by id. The books are in CBOR, and the daemon's own records in JSON.
///
/// Each number seeds its table's checksums, and so never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// The one record of the books that is not part of any other.
    Head = 0,
    /// Nodes that are live, or lost and not yet forgotten.
    Nodes = 1,
    /// Apps, less their blacklists, answers and notices.
    Apps = 2,
    /// Asks.
    Asks = 3,
    /// Containers.
    Containers = 4,
    /// Each app's blacklist.
    Blacklists = 5,
    /// The answers to each app's last batch.
    Answers = 6,
    /// Lists of containers that have ended, and whose rows may not have been deleted yet.
    Ended = 8,
    /// The number of the last commit.
    Commits = 10,
    /// What tokens are signed with.
    Secret = 11,
    /// Bearer tokens' hashes.
    Credentials = 12,
    /// The history of policies.
    Revisions = 13,
    /// A digest of what was last deployed from the watched folder.
    Watched = 14,
    /// Experiments.
    Experiments = 15,
    /// The apps in a split.
    Subjects = 16,
    /// The record of the workload, as JSON lines under zstd.
    Pages = 17,
    /// The plain lines since the last of those pages.
    Recent = 18,
    /// Who keeps the record of containers.
    Custodian = 19,
    /// Users, with their service and latest runs.
    Users = 20,
    /// Gangs.
    Gangs = 21,
    /// The listed queues, and those that are draining.
    Queues = 22,
    /// The history of changes to the queues.
    QueueRevisions = 23,
    /// Policies' faults, by policy and kind.
    Faults = 24,
    /// How each experiment's intervals have moved.
    Intervals = 25,
}

impl Table {
    pub(crate) const ALL: [Self; 24] = [
        Self::Head,
        Self::Nodes,
        Self::Apps,
        Self::Asks,
        Self::Containers,
        Self::Blacklists,
        Self::Answers,
        Self::Ended,
        Self::Commits,
        Self::Secret,
        Self::Credentials,
        Self::Revisions,
        Self::Watched,
        Self::Experiments,
        Self::Subjects,
        Self::Pages,
        Self::Recent,
        Self::Custodian,
        Self::Users,
        Self::Gangs,
        Self::Queues,
        Self::QueueRevisions,
        Self::Faults,
        Self::Intervals,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Head => "head",
            Self::Nodes => "nodes",
            Self::Apps => "apps",
            Self::Asks => "asks",
            Self::Containers => "containers",
            Self::Blacklists => "blacklists",
            Self::Answers => "answers",
            Self::Ended => "ended",
            Self::Commits => "commits",
            Self::Secret => "secret",
            Self::Credentials => "credentials",
            Self::Revisions => "revisions",
            Self::Watched => "watched",
            Self::Experiments => "experiments",
            Self::Subjects => "subjects",
            Self::Pages => "pages",
            Self::Recent => "recent",
            Self::Custodian => "custodian",
            Self::Users => "users",
            Self::Gangs => "gangs",
            Self::Queues => "queues",
            Self::QueueRevisions => "queue_revisions",
            Self::Faults => "faults",
            Self::Intervals => "intervals",
        }
    }
}

/// One change to the store.
#[derive(Debug)]
pub struct Change(pub(crate) Edit);

#[derive(Debug)]
pub(crate) enum Edit {
    /// With no body, it deletes the row.
    Row { table: Table, id: u64, body: Option<Vec<u8>> },
    /// Adds a run of an app's notices, which is known by the number of its last.
    Notices { app: u64, last: u64, body: Vec<u8> },
    /// Deletes the runs that end at or before this number.
    Acknowledged { app: u64, seen: u64 },
}

impl Change {
    /// Writes a row as JSON.
    pub fn put(table: Table, id: u64, value: &impl Serialize) -> Self {
        Self::bytes(table, id, serde_json::to_vec(value).expect("it is plain data"))
    }

    /// Writes a row as it is.
    pub fn bytes(table: Table, id: u64, body: Vec<u8>) -> Self {
        Self(Edit::Row { table, id, body: Some(body) })
    }

    /// Writes a run of an app's notices as it is. `last` is the number of the last of them.
    pub fn notices(app: u64, last: u64, body: Vec<u8>) -> Self {
        Self(Edit::Notices { app, last, body })
    }

    /// Deletes a row, if it is there.
    pub fn delete(table: Table, id: u64) -> Self {
        Self(Edit::Row { table, id, body: None })
    }
}

/// Notices have no [`Table`], so their checksums use this number in place of one.
pub(crate) const NOTICES: u8 = 7;

/// Each row has a checksum, because SQLite checks the structure of its pages but not their content.
pub(crate) fn checksum(table: u8, id: u64, body: &[u8]) -> i64 {
    xxh3_64_with_seed(body, id.rotate_left(8) ^ u64::from(table)) as i64
}
