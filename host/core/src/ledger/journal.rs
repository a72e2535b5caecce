//! What has changed since the books were last stored.
//!
//! An app's blacklist, answers and notices can each be large, so they are noted apart from the app.
//! The cost of storing a change then does not depend on them.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::{App, Key, Ledger, Record};
use crate::{AppId, Custody};

#[derive(Clone, Debug, Default)]
pub(crate) struct Journal {
    records: FxHashSet<Key>,
    pub blacklists: BTreeSet<AppId>,
    pub answers: BTreeSet<AppId>,
    /// The number of each app's first new notice.
    pub notices: BTreeMap<AppId, u64>,
}

/// One change to what is stored.
#[derive(Clone, Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "deltas are read one at a time, and a box would allocate for each"
)]
pub enum Delta<'a> {
    /// A record is new or has changed. Of an app, this covers all but the three parts below.
    Put(Record<'a>),
    /// A record has ended, and an app's parts with it.
    Delete(Key),
    /// An app has a new blacklist.
    Blacklist(&'a App),
    /// An app has new answers.
    Answers(&'a App),
    /// An app has new notices, from this number on.
    Notices(&'a App, u64),
}

impl Ledger {
    /// From now on, notes which records change.
    pub fn keep_journal(&mut self) {
        self.journal.get_or_insert_default().records.insert(Key::Head);
    }

    #[inline]
    pub(crate) fn mark(&mut self, key: Key) {
        // YARN and Kubernetes send their whole state after a restart, so only users and apps are
        // stored.
        if let Some(journal) = &mut self.journal
            && (self.config.custody == Custody::Host
                || matches!(key, Key::Head | Key::User(_) | Key::App(_)))
        {
            journal.records.insert(key);
        }
    }

    /// What has changed since the last call. If anything has, the head comes first.
    pub fn take_changes(&mut self) -> impl Iterator<Item = Delta<'_>> {
        let Journal { records, blacklists, answers, notices } =
            self.journal.as_mut().map(std::mem::take).unwrap_or_default();
        let mut keys = Vec::from_iter(records);
        keys.extend(keys.first().map(|_| Key::Head));
        keys.sort_unstable();
        keys.dedup();
        let ledger = &*self;
        let record = |key| ledger.record(key).map_or(Delta::Delete(key), Delta::Put);
        let notice = |(app, first)| Some(Delta::Notices(ledger.app(app)?, first));
        (keys.into_iter().map(record))
            .chain(blacklists.into_iter().filter_map(|app| ledger.app(app).map(Delta::Blacklist)))
            .chain(answers.into_iter().filter_map(|app| ledger.app(app).map(Delta::Answers)))
            .chain(notices.into_iter().filter_map(notice))
    }
}
