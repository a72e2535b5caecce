//! The API's bodies, applied to real books. An input has one call a line:
//!
//! `register APP BODY`, `exchange APP BODY`, `finish APP`, `reports BODY`, `queues BODY`,
//! `signal NAME BODY`, `yarn BODY`, `wait MS`, `restart`, or `configure JSON`, which restarts with
//! those settings. If the first is `yarn`, the books are a ResourceManager's and take only its calls.
//! If it is `kube`, the input is as `kube.rs` describes.

use loomyard_core::ledger::{Record, RestoreError};
use loomyard_core::{
    AppId, AppSpec, Batch, Config, Custody, Epoch, Event, GPU, Keyring, Ledger, ResourceNames,
    Scheduler,
};
use loomyard_server::yarn::{Books, Bridge};
use loomyard_server::{LinkStatus, wire};
use serde::de::DeserializeOwned;

/// Not the first, so that a node can bring containers from an earlier one.
const EPOCH: Epoch = Epoch(1);

struct Daemon {
    scheduler: Scheduler,
    link_status: LinkStatus,
    names: ResourceNames,
}

pub fn call(input: &[u8]) -> bool {
    let input = String::from_utf8_lossy(input);
    if let Some(objects) = input.strip_prefix("kube ") {
        return crate::kube::watch(objects).is_some();
    }
    let custody = if input.starts_with("yarn") { Custody::Cluster } else { Custody::Host };
    let (mut daemon, mut bridge) = (Daemon::new(custody), Bridge::default());
    let refused = input.lines().filter(|line| {
        let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (app, body) = rest.split_once(' ').unwrap_or((rest, ""));
        let done = match (custody, verb) {
            (Custody::Host, "register") => daemon.register(app, body),
            (Custody::Host, "exchange") => daemon.exchange(app, body),
            (Custody::Host, "finish") => daemon.finish(app),
            (Custody::Host, "reports") => daemon.report(rest),
            (Custody::Host, "queues") => decode(rest).and_then(|body| daemon.apply_queues(body)),
            (Custody::Host, "signal") => daemon.signal(app, body),
            (Custody::Host, "configure") => daemon.configure(rest),
            (Custody::Cluster, "yarn") => {
                decode(rest).and_then(|body| bridge.exchange(&mut daemon, body).ok().map(drop))
            }
            (_, "wait") => rest.parse().ok().map(|ms| daemon.wait(ms)),
            (_, "restart") => {
                (daemon, bridge) = (daemon.restarted(), Bridge::default());
                Some(())
            }
            _ => return true,
        };
        // A ResourceManager's books have a pass only when the bridge asks for one.
        if custody == Custody::Host {
            daemon.pass();
        }
        let violations = daemon.ledger().audit();
        assert!(violations.is_empty(), "after `{line}`: {violations:?}");
        done.is_none()
    });
    refused.count() == 0
}

pub fn decode<T: DeserializeOwned>(body: &str) -> Option<T> {
    serde_json::from_str(body).ok()
}

/// The resources that a `[server]` table declares.
pub fn declared(resources: &[String], devices: &[String]) -> Option<ResourceNames> {
    let mut names = ResourceNames::default();
    names.declare(GPU, true).ok()?;
    devices.iter().try_for_each(|name| names.declare(name, true).ok().map(drop))?;
    resources.iter().try_for_each(|name| names.declare(name, false).ok().map(drop))?;
    Some(names)
}

impl Daemon {
    fn new(custody: Custody) -> Self {
        let names = declared(&["licences".into()], &[]).expect("it is a new name");
        let config = Config { custody, ..Config::default() };
        Self::over(Ledger::new(config, names, EPOCH).expect("the defaults are valid"))
    }

    fn over(ledger: Ledger) -> Self {
        let names = ledger.names().clone();
        Self { scheduler: Scheduler::new(ledger), link_status: LinkStatus::default(), names }
    }

    fn restarted(&self) -> Self {
        let ledger = self.scheduler.ledger();
        let config = ledger.config().clone();
        let mut stored = ledger.snapshot();
        if config.custody == Custody::Cluster {
            stored.retain(|record| {
                matches!(record, Record::Head(_) | Record::User(_) | Record::App(_))
            });
        }
        let restored = Ledger::restore(config, &self.names, stored);
        Self::over(restored.expect("whatever was taken can be restored"))
    }

    fn configure(&mut self, body: &str) -> Option<()> {
        let restored =
            Ledger::restore(decode(body)?, &self.names, self.scheduler.ledger().snapshot());
        assert!(!matches!(restored, Err(RestoreError::Incomplete)));
        *self = Self::over(restored.ok()?);
        Some(())
    }

    fn apply_queues(&mut self, request: wire::ApplyQueues) -> Option<()> {
        let names = declared(&request.resources, &request.devices)?;
        let preview = self.ledger().preview_queues(&request.queues, &names).map(drop);
        assert_eq!(self.ledger().set_queues(request.queues, &names), preview);
        self.names = self.ledger().names().clone();
        preview.ok()
    }

    fn signal(&mut self, name: &str, body: &str) -> Option<()> {
        let wire::SetSignal { value, labels, nodes, ttl_ms } = decode(body)?;
        let ledger = self.ledger();
        let values = Vec::from_iter(ledger.live_nodes().filter_map(|node| {
            let common = (value.is_some() && node.spec.has_labels(&labels)).then_some(value);
            Some((node.id, nodes.get(&node.name).copied().or(common)?))
        }));
        let ttl_ms = ttl_ms.unwrap_or(ledger.config().signal_ttl_ms);
        values
            .into_iter()
            .try_for_each(|(id, value)| ledger.set_signal(id, name, value, ttl_ms))
            .ok()
    }

    fn wait(&mut self, ms: u32) {
        let until = self.ledger().now() + u64::from(ms);
        self.ledger().advance(until);
    }

    fn register(&mut self, name: &str, body: &str) -> Option<()> {
        let wire::Registration { queue, limit, user, importance } = decode(body)?;
        let spec = AppSpec::new(name, queue.as_deref().unwrap_or("default"));
        let limit = limit.resolve(&self.names).ok()?;
        let user = user.map(Into::into);
        self.ledger().register_app(AppSpec { limit, user, importance, ..spec }).ok().map(drop)
    }

    fn finish(&mut self, name: &str) -> Option<()> {
        let app = self.ledger().find_app(name)?.id;
        self.ledger().finish_app(app).ok()
    }

    fn exchange(&mut self, name: &str, body: &str) -> Option<()> {
        let wire::Exchange { id, seen, sequence, requests, .. } = decode(body)?;
        let requests = requests.into_iter().map(|request| request.resolve(&self.names).ok());
        let batch = Batch { sequence, seen, requests: requests.collect::<Option<_>>()? };
        let app = Some(self.ledger().find_app(name)?.id).filter(|app| *app == AppId(id.0))?;
        let applied = batch.requests.is_empty()
            || self.ledger().submit(app, batch).ok()?.iter().all(Result::is_ok);
        self.pass();
        let keyring = Keyring::new(b"fuzz");
        for (_, notice) in self.scheduler.ledger_mut().collect(app, seen).ok()? {
            wire::Notice::of(notice.clone(), &self.names, &keyring);
        }
        wire::Amounts::of(&self.ledger().headroom(app)?, &self.names);
        applied.then_some(())
    }

    fn report(&mut self, body: &str) -> Option<()> {
        let wire::Reports { reports } = decode(body)?;
        let refused = reports.into_iter().filter_map(|report| {
            let report = report.resolve(&self.names);
            let answer = report.and_then(|report| self.ledger().report(&report));
            wire::Reply::of(answer, &self.names).refused
        });
        (refused.count() == 0).then_some(())
    }
}

impl Books for Daemon {
    fn ledger(&mut self) -> &mut Ledger {
        self.scheduler.ledger_mut()
    }

    fn link_status(&mut self) -> &mut LinkStatus {
        &mut self.link_status
    }

    fn pass(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        self.scheduler.schedule();
        self.ledger().take_events(&mut events);
        events
    }
}
