//! Bringing a store of format 1 to format 2.
//!
//! It happens in one transaction, so a crash at any moment leaves one format or the other.

use std::io;
use std::ops::RangeInclusive;

use crate::books::encode;
use crate::format1::Record;
use crate::store::{schema, write};
use crate::{Change, Folder, Store, StoreError, Table, format2};

/// Where the old store is kept.
const COPY: &str = "books.format-1.sqlite";
/// Format 1 has one table, in which a row's `kind` is the number of its table in format 2.
const ROWS: &str = "SELECT id, sum, body FROM records WHERE kind = ? ORDER BY id";
const BOOKS: RangeInclusive<u8> = Table::Head as u8..=Table::Containers as u8;

impl Store {
    pub(crate) fn format1_commits(&self) -> Result<u64, StoreError> {
        let (table, mut commits) = (Table::Commits, 0);
        self.read((table.name(), table as u8), ROWS, [table as u8], |_, body| {
            serde_json::from_slice(body).map(|number| commits = number)
        })?;
        Ok(commits)
    }

    /// Migrates the store. The transaction is left open, and the next commit ends it.
    pub(crate) fn migrate_from_format1(&self, folder: &Folder) -> Result<(), StoreError> {
        tracing::info!("migrating the store to format 2; the old one is kept as {COPY}");
        folder.replace(COPY, |draft| {
            // The path is passed as bytes, because it need not be UTF-8.
            let (copy, path) = ("VACUUM INTO CAST(? AS TEXT)", std::path::absolute(draft)?);
            let copied = self.connection.execute(copy, [path.as_os_str().as_encoded_bytes()]);
            copied.map(drop).map_err(io::Error::other)
        })?;
        let sql = StoreError::sql(&self.path);
        self.connection.execute_batch(&format!("BEGIN; {}", schema())).map_err(sql)?;
        let mut now = 0;
        for table in Table::ALL {
            let mut written = Ok(());
            self.read((table.name(), table as u8), ROWS, [table as u8], |id, body| {
                let changes = match BOOKS.contains(&(table as u8)) {
                    true => convert(id, postcard::from_bytes(body)?, &mut now),
                    // The daemon's JSON records name their fields, so they need no conversion.
                    false => vec![Change::bytes(table, id, body.into())],
                };
                if written.is_ok() {
                    written = write(&self.connection, changes);
                }
                Ok::<_, postcard::Error>(())
            })?;
            written.map_err(sql)?;
        }
        self.connection.execute_batch("DROP TABLE records").map_err(sql)
    }
}

/// The head comes first, and sets `now` for the records after it.
fn convert(id: u64, record: Record, now: &mut u64) -> Vec<Change> {
    let (table, body) = match record {
        Record::Head(head) => {
            let head = format2::Head::from(head);
            *now = head.now;
            (Table::Head, encode(head))
        }
        Record::Node(node) => (Table::Nodes, encode(format2::Node::from(node))),
        Record::Ask(ask) => (Table::Asks, encode(format2::Ask::from(ask))),
        Record::Container(own) => (Table::Containers, encode(format2::Container::from(own))),
        Record::App(app) => {
            let (mut app, blacklist, answers, notices) = app.split();
            app.date_if_undated(*now);
            let mut changes = Vec::new();
            Change::of_notices(id, app.seen + 1, notices.into_iter(), &mut changes);
            changes.push(Change::bytes(Table::Apps, id, encode(app)));
            changes.push(Change::bytes(Table::Blacklists, id, encode(blacklist)));
            changes.push(Change::bytes(Table::Answers, id, encode(answers)));
            return changes;
        }
    };
    vec![Change::bytes(table, id, body)]
}
