//! Each way in which a record can be wrong has its own message.

use std::path::Path;
use std::sync::Arc;

use loomyard_core::*;
use loomyard_store::{Change, Folder, Store, StoreError, Table};

fn open(path: &Path) -> Store {
    Store::open(Arc::new(Folder::open(path).unwrap())).unwrap()
}

fn load(store: &Store) -> Result<Ledger, StoreError> {
    store.load_books(Config::default(), &ResourceNames::default()).map(Result::unwrap)
}

/// One node, and one app with a user, a blacklist, an answer, a gang, a container and a notice.
fn fill(store: &mut Store) {
    let mut ledger = Ledger::new(Config::default(), ResourceNames::default(), Epoch(0)).unwrap();
    ledger.keep_journal();
    let app = AppSpec { user: Some("u".into()), ..AppSpec::new("a", "q") };
    let (size, app) = (Resources::new(1, 1), ledger.register_app(app).unwrap());
    let spec = Some(NodeSpec::new("r", size.clone()));
    ledger.report(&Report { node: "n".into(), spec, complete: true, ..Report::default() }).unwrap();
    let member = AskSpec { gang: Some(GangSpec::default().into()), ..AskSpec::of(size) };
    let ask = Request::Ask(AskKey(0), member, Demand::anywhere(1));
    let requests = vec![ask, Request::Blacklist(vec!["other".into()])];
    ledger.submit(app, Batch { sequence: 1, seen: 0, requests }).unwrap();
    let (mut scheduler, mut changes) = (Scheduler::new(ledger), Vec::new());
    scheduler.schedule();
    assert_eq!(scheduler.ledger_mut().collect(app, 0).unwrap().count(), 1);
    Change::of_books(scheduler.ledger_mut(), &mut changes);
    store.commit(changes).unwrap();
}

#[test]
fn a_record_that_cannot_be_decoded_is_not_called_damaged() {
    let mut store = Store::in_memory().unwrap();
    fill(&mut store);
    store
        .commit(
            [Table::Containers, Table::Revisions].map(|table| Change::bytes(table, 1, vec![0xff])),
        )
        .unwrap();
    for (error, record) in [
        (load(&store).err(), "containers/1"),
        (store.load::<u32>(Table::Revisions).err(), "revisions/1"),
    ] {
        let error = error.unwrap();
        assert!(matches!(&error, StoreError::Undecodable { record: named, .. } if named == record));
        assert!(!error.to_string().contains("checksum"), "{error}");
    }
}

#[test]
fn a_row_that_is_lost_or_altered_in_any_table_of_the_books_is_noticed() {
    for table in [
        "head",
        "nodes",
        "apps",
        "blacklists",
        "answers",
        "notices",
        "asks",
        "containers",
        "users",
        "gangs",
    ] {
        for (damage, cause) in [
            (format!("DELETE FROM {table}"), "missing"),
            (format!("UPDATE {table} SET body = x'00'"), "checksum"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            fill(&mut open(folder.path()));
            assert!(load(&open(folder.path())).is_ok());
            let file = rusqlite::Connection::open(folder.path().join("books.sqlite")).unwrap();
            assert_eq!(file.execute(&damage, []), Ok(1));
            drop(file);
            let error = load(&open(folder.path())).unwrap_err();
            assert!(
                matches!(&error, StoreError::Damaged(_, text) if text.contains(cause)),
                "{error}"
            );
        }
    }
}
