//! The books as rows: what the ledger has journalled on the way in, and a ledger on the way out.

use std::borrow::Cow;
use std::collections::BTreeMap;

use loomyard_core::ledger::{self, Delta, Key, Record, RestoreError, Restorer};
use loomyard_core::{Config, Ledger, Millis, ResourceNames};
use minicbor::{Decode, Encode};

use crate::change::Edit;
use crate::ended::Ended;
use crate::format2::{Answers, App, Ask, Blacklist, Container, Gang, Head, Node, Notices, User};
use crate::sizes::HasSizes;
use crate::{Change, Store, StoreError, Table};

/// The most notices in one row. A row stays until all of its notices have been acknowledged.
const NOTICES_IN_ROW: usize = 1024;

pub(crate) fn encode(record: impl Encode<()>) -> Vec<u8> {
    let mut body = Body(Vec::with_capacity(128));
    minicbor::encode(record, &mut body).expect("it is plain data");
    body.0
}

/// A buffer for the CBOR encoder. The encoder writes a byte or two at a time, and its own writer
/// for a `Vec` is too slow for that because it is not inlined.
struct Body(Vec<u8>);

impl minicbor::encode::Write for Body {
    type Error = std::convert::Infallible;

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> Result<(), Self::Error> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

impl Change {
    /// Adds to `changes` the rows for all that has changed in the books since the last call.
    pub fn of_books(ledger: &mut Ledger, changes: &mut Vec<Self>) {
        let forget = |app, seen| Self(Edit::Acknowledged { app, seen });
        for delta in ledger.take_changes() {
            let (table, id, body) = match delta {
                Delta::Put(Record::Head(head)) => (Table::Head, 0, encode(Head::from(&head))),
                Delta::Put(Record::Node(node)) => {
                    (Table::Nodes, node.id.0.into(), encode(Node::from(&*node)))
                }
                Delta::Put(Record::App(app)) => {
                    changes.push(forget(app.id.0, if app.finished { u64::MAX } else { app.seen }));
                    (Table::Apps, app.id.0, encode(App::from(&*app)))
                }
                Delta::Put(Record::User(own)) => {
                    (Table::Users, own.id.0, encode(User::from(&*own)))
                }
                Delta::Put(Record::Gang(own)) => {
                    (Table::Gangs, own.id.0, encode(Gang::from(&*own)))
                }
                Delta::Put(Record::Ask(ask)) => (Table::Asks, ask.id.0, encode(Ask::from(&*ask))),
                Delta::Put(Record::Container(own)) => {
                    (Table::Containers, own.id.0, encode(Container::from(&*own)))
                }
                Delta::Blacklist(app) => {
                    (Table::Blacklists, app.id.0, encode(Blacklist::from(app)))
                }
                Delta::Answers(app) => (Table::Answers, app.id.0, encode(Answers::from(app))),
                Delta::Notices(app, first) => {
                    let stored =
                        (first.saturating_sub(app.seen + 1) as usize).min(app.notices.len());
                    let notices = app.notices.range(stored..).map(Into::into);
                    Self::of_notices(app.id.0, app.seen + stored as u64 + 1, notices, changes);
                    continue;
                }
                Delta::Delete(key) => {
                    let (tables, id): (&[_], _) = match key {
                        Key::Head => continue,
                        Key::Node(id) => (&[Table::Nodes], id.0.into()),
                        Key::App(id) => {
                            changes.push(forget(id.0, u64::MAX));
                            (&[Table::Apps, Table::Blacklists, Table::Answers], id.0)
                        }
                        Key::User(id) => (&[Table::Users], id.0),
                        Key::Gang(id) => (&[Table::Gangs], id.0),
                        Key::Ask(id) => (&[Table::Asks], id.0),
                        Key::Container(id) => (&[Table::Containers], id.0),
                    };
                    changes.extend(tables.iter().map(|table| Self::delete(*table, id)));
                    continue;
                }
            };
            changes.push(Self::bytes(table, id, body));
        }
    }

    /// `first` is the number of the first of these notices.
    pub(crate) fn of_notices(
        app: u64,
        mut first: u64,
        notices: impl Iterator<Item = crate::format2::Notice>,
        changes: &mut Vec<Self>,
    ) {
        let mut notices = notices.peekable();
        while notices.peek().is_some() {
            let run = Notices { first, notices: notices.by_ref().take(NOTICES_IN_ROW).collect() };
            first += run.notices.len() as u64;
            changes.push(Self::notices(app, first - 1, encode(run)));
        }
    }
}

impl Store {
    /// Rebuilds the books as they were at the last commit. `names` may add resources.
    pub fn load_books(
        &self,
        config: Config,
        names: &ResourceNames,
    ) -> Result<Result<Ledger, loomyard_core::BadConfig>, StoreError> {
        let mut head = None;
        self.each(Table::Head, |_, stored: Head| head = Some(stored))?;
        let head = head.and_then(Head::into_books);
        let (now, resources) = head.as_ref().map_or((0, 0), |head| (head.now, head.names.width()));
        let restored = match Restorer::new(config, names, head) {
            Ok(restorer) => self.restore(restorer, now, resources)?,
            Err(error) => Err(error),
        };
        match restored {
            Ok(ledger) => Ok(Ok(ledger)),
            Err(RestoreError::Config(cause)) => Ok(Err(cause)),
            Err(error @ RestoreError::Incomplete) => Err(self.damaged(error)),
        }
    }

    fn restore(
        &self,
        mut books: Restorer,
        now: Millis,
        resources: usize,
    ) -> Result<Result<Ledger, RestoreError>, StoreError> {
        self.each_sized(Table::Nodes, resources, |id, node: Node| {
            books.take(Record::Node(Cow::Owned(node.into_books(id))));
        })?;
        self.each(Table::Users, |id, user: User| {
            books.take(Record::User(Cow::Owned(user.into_books(id))));
        })?;
        for app in self.load_apps(now)? {
            books.take(Record::App(Cow::Owned(app)));
        }
        self.each(Table::Gangs, |id, gang: Gang| {
            books.take(Record::Gang(Cow::Owned(gang.into_books(id))));
        })?;
        self.each_sized(Table::Asks, resources, |id, ask: Ask| {
            books.take(Record::Ask(Cow::Owned(ask.into_books(id))))
        })?;
        let ended = Ended::load(self, 0)?;
        self.each_sized(Table::Containers, resources, |id, container: Container| {
            if !ended.contains(id) {
                books.take(Record::Container(Cow::Owned(container.into_books(id))));
            }
        })?;
        Ok(books.finish())
    }

    /// Loads the apps, each with its blacklist, answers and notices.
    fn load_apps(&self, now: Millis) -> Result<Vec<ledger::App>, StoreError> {
        let mut apps = BTreeMap::new();
        self.each(Table::Apps, |id, mut app: App| {
            app.date_if_undated(now);
            let expected = (Some(app.last_notice), app.blacklisted, app.answered);
            apps.insert(id, (app.into_books(id), expected));
        })?;
        self.each(Table::Blacklists, |id, list: Blacklist| {
            apps.entry(id).and_modify(|(app, _)| app.blacklist = list.into_books());
        })?;
        self.each(Table::Answers, |id, answers: Answers| {
            apps.entry(id).and_modify(|(app, _)| app.answers = answers.into_books());
        })?;
        self.scan_notices(|id, body| {
            let Notices { first, notices } = minicbor::decode(body)?;
            apps.entry(id).and_modify(|(app, _)| {
                let acknowledged = app.seen.saturating_add(1).saturating_sub(first) as usize;
                app.notices.extend(notices.into_iter().skip(acknowledged).map(Into::into));
            });
            Ok::<_, minicbor::decode::Error>(())
        })?;
        let whole = |(app, expected): (ledger::App, _)| {
            let last_notice = app.seen.checked_add(app.notices.len() as u64);
            let found = (last_notice, app.blacklist.len() as u64, app.answers.len() as u64);
            (found == expected).then_some(app).ok_or_else(|| self.damaged(RestoreError::Incomplete))
        };
        apps.into_values().map(whole).collect()
    }

    fn each_sized<T: for<'a> Decode<'a, ()> + HasSizes>(
        &self,
        table: Table,
        resources: usize,
        mut take: impl FnMut(u64, T),
    ) -> Result<(), StoreError> {
        self.scan(table, |id, body| {
            let record: T = minicbor::decode(body)?;
            record.check_sizes(resources).map(|()| take(id, record))
        })
    }

    pub(crate) fn each<T: for<'a> Decode<'a, ()>>(
        &self,
        table: Table,
        mut take: impl FnMut(u64, T),
    ) -> Result<(), StoreError> {
        self.scan(table, |id, body| minicbor::decode(body).map(|record| take(id, record)))
    }
}
