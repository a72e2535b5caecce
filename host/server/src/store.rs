//! The SQLite store: one row for each record that is live.
//!
//! SQLite's write-ahead log is the journal, and its checkpoints are the snapshots. The file is
//! therefore as large as the books and the bounded record of the workload, however long the daemon
//! has run, and no pause is needed to copy them.

use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use loomyard_core::ledger::{Key, Record};
use rusqlite::{Connection, ErrorCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::folder::Folder;

/// Of the schema and of every record in it.
const FORMAT_VERSION: u32 = 1;
/// `LOOM`.
const APPLICATION_ID: u32 = 0x4c4f_4f4d;

const ALL_IDS: [i64; 2] = [i64::MIN, i64::MAX];

/// Why the data folder cannot be used. Each message ends with what to do.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum StoreError {
    #[error("{} is in use by another daemon. Stop that, or give another --data", .0.display())]
    Locked(PathBuf),
    #[error("cannot use {}: {}. Check its permissions, and that the disk has room", .0.display(), .1)]
    Io(PathBuf, String),
    #[error(
        "{} is damaged: {}. Move the data folder away, and start again to rebuild the books \
         from the nodes", .0.display(), .1
    )]
    Damaged(PathBuf, String),
    #[error(
        "{} has format version {}, and this Loomyard reads version {FORMAT_VERSION}. Upgrade it",
        .0.display(), .1
    )]
    Newer(PathBuf, u32),
}

impl StoreError {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self + Copy {
        move |error| Self::Io(path.into(), error.to_string())
    }

    fn sql(path: &Path) -> impl Fn(rusqlite::Error) -> Self + Copy {
        move |error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Self::Damaged(path.into(), error.to_string()),
            Some(_) => Self::Io(path.into(), error.to_string()),
        }
    }
}

/// The kinds of row that are the daemon's own, in JSON. Kinds below these are the books'.
#[derive(Clone, Copy)]
pub enum Kind {
    /// The number of the last commit.
    Commits = 10,
    /// What tokens are signed with.
    Secret,
    Credential,
    Revision,
    /// A digest of what was last deployed from the watched folder.
    Watched,
    Experiment,
    /// An app in a split, by its id.
    Subject,
    /// The workload's record: JSON lines under zstd, and the plain lines since the last of those.
    Page,
    Recent,
    /// Who keeps the record of containers.
    Custodian,
}

/// A row to write or, with no body, to delete.
pub struct Change {
    kind: u8,
    id: u64,
    body: Option<Vec<u8>>,
}

impl Change {
    pub fn put(kind: Kind, id: u64, value: &impl Serialize) -> Self {
        Self::bytes(kind, id, serde_json::to_vec(value).expect("it is plain data"))
    }

    pub fn bytes(kind: Kind, id: u64, body: Vec<u8>) -> Self {
        Self { kind: kind as u8, id, body: Some(body) }
    }

    pub fn delete(kind: Kind, id: u64) -> Self {
        Self { kind: kind as u8, id, body: None }
    }

    pub fn of_books((key, record): (Key, Option<Record<'_>>)) -> Self {
        let (kind, id) = match key {
            Key::Head => (0, 0),
            Key::Node(id) => (1, id.0.into()),
            Key::App(id) => (2, id.0),
            Key::Ask(id) => (3, id.0),
            Key::Container(id) => (4, id.0),
        };
        let body = record.map(|record| postcard::to_stdvec(&record).expect("it is plain data"));
        Self { kind, id, body }
    }
}

/// SQLite checks the structure of its pages, and not their content.
fn checksum(kind: u8, id: u64, body: &[u8]) -> i64 {
    xxh3_64_with_seed(body, id.rotate_left(8) ^ u64::from(kind)) as i64
}

pub struct Store {
    connection: Connection,
    path: PathBuf,
    folder: Arc<Folder>,
    commits: u64,
}

impl Store {
    pub fn open(folder: Arc<Folder>) -> Result<Self, StoreError> {
        let path = folder.private_file("books.sqlite")?;
        let connection = Connection::open(&path).map_err(StoreError::sql(&path))?;
        let mut store = Self { connection, path, folder, commits: 0 };
        store.prepare()?;
        store.commits = store.load(Kind::Commits)?.pop().unwrap_or(0);
        let known = store.folder.high_water();
        if store.commits < known {
            return Err(store.damaged(format!("it has {} of {known} commits", store.commits)));
        }
        Ok(store)
    }

    fn prepare(&self) -> Result<(), StoreError> {
        let (sql, connection) = (StoreError::sql(&self.path), &self.connection);
        let number =
            |query| connection.query_row(query, [], |row| row.get::<_, u32>(0)).map_err(sql);
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE").map_err(sql)?;
        let empty = number("SELECT count(*) FROM sqlite_schema")? == 0;
        match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
            (APPLICATION_ID, FORMAT_VERSION) => {}
            (APPLICATION_ID, version) => return Err(StoreError::Newer(self.path.clone(), version)),
            _ if empty => connection
                .execute_batch(&format!(
                    "BEGIN;
                     CREATE TABLE records (kind INTEGER, id INTEGER, sum INTEGER, body BLOB,
                                           PRIMARY KEY (kind, id)) WITHOUT ROWID;
                     PRAGMA application_id = {APPLICATION_ID};
                     PRAGMA user_version = {FORMAT_VERSION};
                     COMMIT;"
                ))
                .map_err(sql)?,
            _ => return Err(self.damaged("it is not a store of Loomyard's")),
        }
        let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                        PRAGMA cache_size = -65536; PRAGMA journal_size_limit = 67108864;";
        connection.execute_batch(settings).map_err(sql)?;
        let verdict: String =
            connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)).map_err(sql)?;
        if verdict == "ok" { Ok(()) } else { Err(self.damaged(verdict)) }
    }

    pub fn damaged(&self, cause: impl ToString) -> StoreError {
        StoreError::Damaged(self.path.clone(), cause.to_string())
    }

    pub fn is_new(&self) -> bool {
        self.commits == 0
    }

    /// All rows of one kind, by id.
    pub fn load<T: DeserializeOwned>(&self, kind: Kind) -> Result<Vec<T>, StoreError> {
        let decode = |body: &[u8]| serde_json::from_slice(body).ok();
        self.read([kind as u8; 2], ALL_IDS, decode, |rows| rows.collect())
    }

    /// Some rows of one kind, as they are.
    pub fn load_bytes(
        &self,
        kind: Kind,
        ids: RangeInclusive<u64>,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let ids = [*ids.start(), *ids.end()].map(|id| id.try_into().unwrap_or(i64::MAX));
        self.read([kind as u8; 2], ids, |body| Some(body.to_vec()), |rows| rows.collect())
    }

    /// The id and size of each row of one kind.
    pub fn sizes(&self, kind: Kind) -> Result<Vec<(u64, u64)>, StoreError> {
        let query = "SELECT id, length(body) FROM records WHERE kind = ? ORDER BY id";
        let read = |row: &rusqlite::Row<'_>| {
            Ok((row.get::<_, i64>(0)? as u64, row.get::<_, i64>(1)? as u64))
        };
        let sizes = self
            .connection
            .prepare(query)
            .and_then(|mut rows| rows.query_map([kind as u8], read)?.collect());
        sizes.map_err(StoreError::sql(&self.path))
    }

    /// Streams the books' records, in order, to `take`.
    pub fn load_books<T>(
        &self,
        take: impl FnOnce(&mut dyn Iterator<Item = Record<'static>>) -> T,
    ) -> Result<T, StoreError> {
        self.read(
            [0, Kind::Commits as u8 - 1],
            ALL_IDS,
            |body| postcard::from_bytes(body).ok(),
            take,
        )
    }

    fn read<R, T>(
        &self,
        kinds: [u8; 2],
        ids: [i64; 2],
        decode: impl Fn(&[u8]) -> Option<R>,
        take: impl FnOnce(&mut dyn Iterator<Item = R>) -> T,
    ) -> Result<T, StoreError> {
        let sql = StoreError::sql(&self.path);
        let query = "SELECT kind, id, sum, body FROM records WHERE (kind, id) BETWEEN (?, ?) AND (?, ?) \
                     ORDER BY kind, id";
        let mut statement = self.connection.prepare(query).map_err(sql)?;
        let rows = statement.query_map((kinds[0], ids[0], kinds[1], ids[1]), |row| {
            let (kind, id, body) = (row.get(0)?, row.get::<_, i64>(1)?, row.get_ref(3)?.as_blob()?);
            let intact = checksum(kind, id as u64, body) == row.get::<_, i64>(2)?;
            Ok(intact.then(|| decode(body)).flatten().ok_or((kind, id)))
        });
        let mut failure = None;
        let taken = take(&mut rows.map_err(sql)?.map_while(|row| {
            let unreadable =
                |(kind, id)| self.damaged(format!("record {kind}/{id} fails its checksum"));
            row.map_err(sql)
                .and_then(|row| row.map_err(unreadable))
                .map_err(|e| failure = Some(e))
                .ok()
        }));
        failure.map_or(Ok(taken), Err)
    }

    /// Makes these changes durable, all or none.
    pub fn commit(&mut self, changes: impl Iterator<Item = Change>) -> Result<(), StoreError> {
        let mut changes = changes.peekable();
        if changes.peek().is_none() {
            return Ok(());
        }
        self.commits += 1;
        let changes = changes.chain([Change::put(Kind::Commits, 0, &self.commits)]);
        write(&mut self.connection, changes).map_err(StoreError::sql(&self.path))?;
        self.folder.set_high_water(self.commits)
    }

    pub fn commits(&self) -> u64 {
        self.commits
    }
}

fn write(
    connection: &mut Connection,
    changes: impl Iterator<Item = Change>,
) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    let mut put =
        transaction.prepare_cached("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)")?;
    let mut delete = transaction.prepare_cached("DELETE FROM records WHERE kind = ? AND id = ?")?;
    for Change { kind, id, body } in changes {
        match body {
            Some(body) => put.execute((kind, id as i64, checksum(kind, id, &body), body))?,
            None => delete.execute((kind, id as i64))?,
        };
    }
    drop((put, delete));
    transaction.commit()
}
