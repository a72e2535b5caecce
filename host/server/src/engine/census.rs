//! Every app, node or queue at one moment, from which pages are cut away from the engine's thread.

use std::collections::BTreeMap;

use loomyard_core::{AppId, AppSpec, Millis, Misfit, Name, PendingReason, Resources};

use crate::engine::rationed::Rationed;
use crate::wire::{NodeView, QueueStanding};

pub struct Census<T> {
    /// In milliseconds since 1970.
    pub at_ms: u64,
    pub rows: Vec<T>,
}

/// An app, with nothing in it that takes an allocation to copy.
pub struct AppRow {
    pub id: AppId,
    pub spec: AppSpec,
    pub containers: u32,
    pub charge: Resources,
    pub share: f64,
    pub arrived_ms: u64,
    pub wait: Option<AppWait>,
    /// That of the most urgent ask that has one.
    pub misfit: Option<Misfit>,
}

#[derive(Clone, Copy)]
pub struct AppWait {
    pub pending: u64,
    pub longest_ms: Millis,
    /// That of its most urgent ask, if it was examined.
    pub cause: Option<PendingReason>,
}

pub struct AppCensus {
    pub apps: Census<AppRow>,
    /// How many containers are wanted, by queue and cause.
    pub pending: BTreeMap<(Name, Option<PendingReason>), u64>,
}

#[derive(Default)]
pub struct Censuses {
    pub apps: Rationed<AppCensus>,
    pub nodes: Rationed<Census<NodeView>>,
    pub queues: Rationed<Census<QueueStanding>>,
}

pub fn cause_name(cause: Option<PendingReason>) -> String {
    cause.map_or_else(|| "not-examined".into(), |cause| cause.to_string())
}
