//! The queues, from the ConfigMap `NAME-queues` for as long as there is one.
//!
//! It is polled, because release 1's role may get a ConfigMap but not watch one.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Api, Client, Resource};
use loomyard_core::QueueConfig;
use loomyard_server::wire::ApplyQueues;
use loomyard_server::{DriverError, DriverHandle};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

const KEY: &str = "queues.toml";
const PERIOD: Duration = Duration::from_secs(1);
const CALL_TIME: Duration = Duration::from_secs(10);
/// The API's limit on an event's note.
const NOTE_BYTES: usize = 1024;

/// The part of a configuration file that can be applied live.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    scheduler: SchedulerTable,
    server: ServerTable,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SchedulerTable {
    queues: Vec<QueueConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerTable {
    resources: Vec<String>,
    devices: Vec<String>,
}

fn parse(map: &ConfigMap) -> Result<ApplyQueues, String> {
    let text = map.data.as_ref().and_then(|data| data.get(KEY));
    let text = text.ok_or_else(|| format!("it has no key `{KEY}`"))?;
    let version = map.metadata.resource_version.as_deref().unwrap_or_default();
    Ok(ApplyQueues { message: format!("resourceVersion {version}"), ..parse_queues(text)? })
}

/// Reads the text of the ConfigMap's one key.
pub fn parse_queues(text: &str) -> Result<ApplyQueues, String> {
    let File { scheduler: SchedulerTable { queues }, server: ServerTable { resources, devices } } =
        toml::from_str(text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|byte| *byte == b'\n').count();
            format!("{KEY}, line {line}: {}", error.message())
        })?;
    let message = String::new();
    Ok(ApplyQueues { queues, resources, devices, dry_run: false, expect: None, message })
}

pub struct QueueSource {
    client: Client,
    daemon: DriverHandle,
    reporter: Reporter,
    name: String,
    /// What was last applied, which is none while there is no ConfigMap.
    applied: Option<ConfigMap>,
    is_refused: bool,
}

impl QueueSource {
    pub fn new(client: &Client, daemon: &DriverHandle, scheduler: &str, identity: &str) -> Self {
        Self {
            client: client.clone(),
            daemon: daemon.clone(),
            reporter: Reporter { controller: scheduler.into(), instance: Some(identity.into()) },
            name: format!("{scheduler}-queues"),
            applied: None,
            is_refused: false,
        }
    }

    /// Returns once the ConfigMap has been read, so that no pod is placed before its quota is known.
    /// A task then follows it until the daemon stops.
    pub async fn follow(mut self) -> Result<(), DriverError> {
        while !self.look().await? {
            sleep(PERIOD).await;
        }
        tokio::spawn(async move {
            while self.look().await.is_ok() {
                sleep(PERIOD).await;
            }
        });
        Ok(())
    }

    /// Returns whether the API server answered.
    async fn look(&mut self) -> Result<bool, DriverError> {
        let api = Api::<ConfigMap>::default_namespaced(self.client.clone());
        let Ok(Ok(found)) = timeout(CALL_TIME, api.get_opt(&self.name)).await else {
            return Ok(false);
        };
        // A refused one is tried again, since a node may have brought the resource that it names.
        if found != self.applied || self.is_refused {
            let event = self.apply(found.as_ref().map(parse)).await?;
            if let Some((event, map)) = event.zip(found.as_ref()) {
                // A new recorder has no series to continue, so it needs no right to patch.
                let recorder = Recorder::new(self.client.clone(), self.reporter.clone());
                let written =
                    timeout(CALL_TIME, recorder.publish(&event, &map.object_ref(&()))).await;
                if !matches!(written, Ok(Ok(()))) {
                    tracing::warn!(reason = event.reason, "an event was not written");
                }
            }
            self.applied = found;
        }
        Ok(true)
    }

    /// Returns the event that tells of the outcome, if that is news.
    async fn apply(
        &mut self,
        request: Option<Result<ApplyQueues, String>>,
    ) -> Result<Option<Event>, DriverError> {
        let source = format!("ConfigMap {}", self.name);
        let applying = self.daemon.run(move |context| {
            context.set_queue_source(request.is_some().then(|| source.clone()));
            let outcome = request.map_or(Ok(None), |request| {
                context.apply_queues(request?, &source).map_err(|error| error.to_string())
            });
            let outcome = outcome.map_err(|cause| {
                format!("{source} is refused, so the queues stay as they were: {cause}")
            });
            let is_new = context.link_status().set_warning("queues", outcome.clone().err());
            (outcome, is_new)
        });
        let (outcome, is_new_refusal) = applying.await?;
        self.is_refused = outcome.is_err();
        let (type_, reason, mut note) = match outcome {
            Ok(Some(revision)) => (
                EventType::Normal,
                "QueuesApplied",
                format!("The queues are at revision {revision}"),
            ),
            Err(warning) if is_new_refusal => (EventType::Warning, "QueuesRefused", warning),
            _ => return Ok(None),
        };
        note.truncate(note.floor_char_boundary(NOTE_BYTES));
        let (reason, action) = (reason.into(), "ApplyQueues".into());
        Ok(Some(Event { type_, reason, note: Some(note), action, secondary: None }))
    }
}
