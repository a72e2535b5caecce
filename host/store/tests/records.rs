//! What the books know of users and gangs comes back from the store, and what old stores lack is made up.

use std::path::Path;
use std::sync::Arc;

use loomyard_core::*;
use loomyard_store::{Change, Folder, Store};
use serde_json::json;

fn load(store: &Store) -> Ledger {
    store.load_books(Config::default(), &ResourceNames::default()).unwrap().unwrap()
}

#[test]
fn users_importance_estimates_and_gangs_come_back_as_they_were() {
    let config = Config { custody: Custody::Host, ..Config::default() };
    let mut scheduler = Scheduler::new(Ledger::new(config, Default::default(), Epoch(0)).unwrap());
    let ledger = scheduler.ledger_mut();
    ledger.keep_journal();
    let spec = Some(NodeSpec::new("r", Resources::new(8, 8)));
    ledger.report(&Report { node: "n".into(), spec, complete: true, ..Report::default() }).unwrap();
    for (name, now) in [("finished", 1000), ("running", 7000)] {
        let ledger = scheduler.ledger_mut();
        ledger.advance(now);
        let app = AppSpec { user: Some("ann".into()), importance: 5, ..AppSpec::new(name, "q") };
        let (name, within) = (Some("job".into()), Some("rack".into()));
        let spec = AskSpec {
            importance: Some(-6),
            estimate_ms: Some(9000),
            gang: Some(Box::new(GangSpec { name, min: Some(3), within, preferred: true })),
            ..AskSpec::of(Resources::new(1, 1))
        };
        let app = ledger.register_app(app).unwrap();
        ledger.request(app, 0, Request::Ask(AskKey(7), spec, Demand::anywhere(4))).unwrap();
        ledger.advance(now + 500);
        scheduler.schedule();
    }
    let ledger = scheduler.ledger_mut();
    let [finished, running] = ["finished", "running"].map(|name| ledger.find_app(name).unwrap().id);
    let granted = ledger.collect(running, 0).unwrap().filter_map(|(_, notice)| match notice {
        Notice::Granted(.., permit) => Some(permit.container),
        _ => None,
    });
    let members = Vec::from_iter(granted);
    ledger.advance(9000);
    ledger.request(running, 4, Request::Release(members[0])).unwrap();
    members[1..3].iter().for_each(|member| ledger.kill(*member).unwrap());
    ledger.finish_app(finished).unwrap();

    let (mut store, mut changes) = (Store::in_memory().unwrap(), Vec::new());
    Change::of_books(ledger, &mut changes);
    store.commit(changes).unwrap();
    let restored = load(&store);
    assert_eq!(json!(restored.snapshot()), json!(ledger.snapshot()));
    let gangs = Vec::from_iter(restored.gangs().map(|own| (own.started_with, own.done, own.lost)));
    assert_eq!(gangs, [(3, 1, 2)]);
    let user = restored.user_of(restored.app(running).unwrap()).unwrap();
    assert_eq!((user.runs[0].ran_ms, user.runs[0].estimate_ms), (7500, Some(9000)));
    assert!(user.service.total.decayed[0] < user.service.total.plain[0]);
}

#[test]
fn apps_of_format_1_arrive_at_the_stores_last_commit_and_stay_so() {
    let (old, folder) = ("../../tests/stored/format-1-experiments", tempfile::tempdir().unwrap());
    let old = Path::new(env!("CARGO_MANIFEST_DIR")).join(old).join("books.sqlite");
    std::fs::copy(old, folder.path().join("books.sqlite")).unwrap();
    let mut store = Store::open(Arc::new(Folder::open(folder.path()).unwrap())).unwrap();
    let (mut ledger, mut changes) = (load(&store), Vec::new());
    let then = ledger.now();
    // This rewrites the head, with a later time, and none of the old apps.
    ledger.keep_journal();
    ledger.advance(then + 1);
    ledger.register_app(AppSpec::new("new", "q")).unwrap();
    Change::of_books(&mut ledger, &mut changes);
    store.commit(changes).unwrap();

    let ledger = load(&store);
    assert_eq!((ledger.now(), ledger.apps().len()), (then + 1, 5));
    for app in ledger.apps().filter(|app| &*app.spec.name != "new") {
        assert_eq!((app.arrived_at, app.service.as_of, app.started_at), (then, then, Some(then)));
    }
}
