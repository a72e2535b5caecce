//! What operators look at.
#![expect(missing_docs, reason = "the names of counts say what they count")]

use std::collections::BTreeMap;

use loomyard_core::policy::Hook;
use loomyard_core::{Class, Name};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Amounts, Gang, Id, Nomination, Policy, Preemption, PreemptionStatus};

/// The daemon at a glance.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub version: String,
    pub epoch: u32,
    pub now_ms: u64,
    /// Live ones.
    pub nodes: usize,
    pub apps: usize,
    pub containers: Containers,
    pub capacity: Amounts,
    pub charge: Amounts,
    pub revision: u64,
    /// By hook.
    #[schema(value_type = BTreeMap<String, Policy>)]
    pub policies: BTreeMap<Hook, Policy>,
    /// Since the daemon started.
    pub policy_faults: u64,
    /// As of the last audit, which is repeated as often as takes 2% of the scheduler's time.
    pub audit_violations: usize,
    /// A hash of every grant so far, and of its time.
    pub decision_digest: String,
    /// Ejections, halted experiments, failed deployments from the watched folder, jumps of the
    /// clock, and violations.
    pub warnings: Vec<String>,
    /// Under YARN or Kubernetes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<Link>,
    /// If preemption is configured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemption: Option<PreemptionStatus>,
}

/// How the books have stood with the cluster that keeps the record, since the daemon started.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Link {
    pub connected: bool,
    pub rebuilds: u64,
    /// Comparisons of the two ledgers.
    pub checks: u64,
    /// What those found. Each is repaired.
    pub differences: u64,
    /// Settings of the cluster that have no effect.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Containers {
    pub live: usize,
    pub pending: u64,
    pub granted_total: u64,
}

/// The cluster in one answer. Each list is cut to its first or longest-waiting entries.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    pub status: Status,
    pub nodes: Vec<NodeView>,
    pub queues: Vec<QueueView>,
    pub waiting: Vec<Waiting>,
    pub resizes: Vec<ContainerView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    #[schema(value_type = String)]
    pub name: Name,
    #[schema(value_type = String)]
    pub rack: Name,
    /// `open`, `reserved`, `overdrawn`, `cordoned` or `lost`.
    pub state: String,
    /// The dominant share of its capacity that is charged.
    pub share: f64,
    /// The resource that has that share, unless nothing is charged.
    #[schema(value_type = Option<String>)]
    pub fullest: Option<Name>,
    pub containers: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueView {
    #[schema(value_type = String)]
    pub name: Name,
    /// These three are shares of the cluster.
    pub share: f64,
    pub guaranteed: f64,
    pub max: Option<f64>,
    pub charge: Amounts,
}

/// An ask that wants containers.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    #[schema(value_type = String)]
    pub app: Name,
    #[schema(value_type = String)]
    pub queue: Name,
    pub ask: u64,
    pub pending: u32,
    pub size: Amounts,
    /// For how long it has wanted containers without a break.
    pub waited_ms: u64,
    /// Its app's.
    #[schema(value_type = Option<String>)]
    pub user: Option<Name>,
    /// Its own, or else its app's.
    #[serde(default)]
    pub importance: i32,
    pub estimate_ms: Option<u64>,
    /// The terms of its gang.
    pub gang: Option<Gang>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ContainerView {
    pub container: Id,
    #[schema(value_type = String)]
    pub app: Name,
    #[schema(value_type = String)]
    pub node: Name,
    pub stage: String,
    pub size: Amounts,
    pub charge: Amounts,
    /// What is unsettled about it, if anything.
    pub change: Option<String>,
    pub deadline_ms: Option<u64>,
    /// Of the policies that were running when it was placed.
    pub revision: u64,
    /// The placement policy that chose its node, unless that is no longer known.
    #[serde(default)]
    pub policy: Option<String>,
    #[serde(default)]
    pub ask: u64,
    /// How close it is to where its ask wanted it.
    #[serde(default)]
    pub locality: String,
    /// When it was granted, in milliseconds since 1970.
    #[serde(default)]
    pub granted_ms: u64,
}

/// Why an app waits, and what preemption has done to it and for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    /// Of the policies that decide now.
    pub revision: u64,
    /// `candidate` while an experiment's policies decide for it, and otherwise `control`.
    #[schema(value_type = String)]
    pub arm: loomyard_core::Arm,
    /// Whom the app runs for.
    #[schema(value_type = Option<String>)]
    pub user: Option<Name>,
    /// The importance of those of its asks that state none.
    #[serde(default)]
    pub importance: i32,
    /// Its most urgent asks that want containers.
    pub asks: Vec<AskExplanation>,
    /// If a node was asked about: how that stands with the most urgent asks that are met in full.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placed: Vec<PlacedAsk>,
    /// Its gangs that are short of their minimum, with the next to be ended first.
    #[serde(default)]
    pub short_gangs: Vec<ShortGang>,
    /// Those with a change first, then the newest.
    pub containers: Vec<ContainerView>,
    /// The latest preemptions of its own containers, newest first.
    #[serde(default)]
    pub preempted: Vec<Preemption>,
    /// The latest preemptions of other containers for it, newest first.
    #[serde(default)]
    pub victims: Vec<Preemption>,
    /// Whether the app has finished or expired. Only its preemptions are then known.
    #[serde(default)]
    pub finished: bool,
    /// Set if the placement policy faulted when it was asked for these scores, so that `native`
    /// gave them. It is not counted against the policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AskExplanation {
    pub waiting: Waiting,
    pub cause: String,
    /// Why it would go on waiting even if the cluster were empty, such as `too-large`.
    pub misfit: Option<String>,
    /// Its `requires`, `prefers` and `tolerates`. Null for a pod, which has Kubernetes' own rules.
    #[schema(value_type = Option<Object>)]
    pub constraints: Option<Class>,
    /// The limit that its next container, or its gang, would pass.
    pub limit: Option<LimitView>,
    /// How many nodes each rule keeps it from.
    pub ruled_out: BTreeMap<String, u32>,
    /// The nodes that it would take first.
    pub top: Vec<Verdict>,
    /// The node that was asked about.
    pub node: Option<Verdict>,
    /// How its gang stands, if it is in one.
    pub gang: Option<GangStatus>,
    /// Whether the work behind it may not delay it.
    #[serde(default)]
    pub protected: bool,
    /// When it should start, if it is protected and the estimates tell. In milliseconds since 1970.
    pub expected_start_ms: Option<u64>,
    /// The app whose claim it may not overtake.
    #[schema(value_type = Option<String>)]
    pub behind: Option<Name>,
    /// Its app's key from the order policy. Lower goes first. Null if there is none, or it is
    /// infinite.
    pub order_key: Option<f64>,
    /// The node that is reserved for it.
    #[schema(value_type = Option<String>)]
    pub reserved_node: Option<Name>,
    /// Where room that is being freed is kept for it.
    #[serde(default)]
    pub nominated: Vec<Nomination>,
    /// Why it does not preempt, if preemption is on and could help it.
    #[serde(default)]
    pub preemption_obstacle: Option<String>,
}

/// A limit that holds an ask back.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LimitView {
    /// The queue that sets it. Null if it is the app's own.
    #[schema(value_type = Option<String>)]
    pub queue: Option<Name>,
    /// Whether it is on each of the queue's users, and not on the whole queue.
    pub for_each_user: bool,
    /// What it allows, of each resource in which it would be passed.
    pub max: Amounts,
    /// What is charged under it, of those resources.
    pub used: Amounts,
    /// What is reserved under it, of those resources. That counts against it too.
    pub reserved: Amounts,
    /// What the ask would add.
    pub wants: Amounts,
}

/// How a node stands with an ask that has all its containers.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PlacedAsk {
    pub ask: u64,
    pub size: Amounts,
    /// How many of its containers are on the node.
    pub on_node: usize,
    /// How the node would stand now for one more.
    pub node: Verdict,
    /// The nodes that one more would take first.
    pub top: Vec<Verdict>,
}

/// A gang of which too few members are granted, collected or launched.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ShortGang {
    /// Its name, if it has one.
    #[schema(value_type = Option<String>)]
    pub name: Option<Name>,
    /// Its first ask.
    pub ask: u64,
    /// How many members it must have.
    pub min: u32,
    /// How many are launched, or have finished.
    pub launched: u32,
    /// When it will be ended, if it stays short. In milliseconds since 1970.
    pub deadline_ms: u64,
}

/// How a gang stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GangStatus {
    /// How many members it must have.
    pub min: u32,
    /// How many are granted and not ending.
    pub members: u32,
    /// How many more its asks want.
    pub pending: u64,
    /// How many must be granted together next.
    pub need: u32,
    /// How many of those have room now or, if the gang could never fit, in an empty cluster.
    pub with_room: u32,
    /// What the others come to.
    pub lacks: Amounts,
    /// The label of which its members share one value.
    #[schema(value_type = Option<String>)]
    pub within: Option<Name>,
    /// When it will be ended, if it stays short of its minimum. In milliseconds since 1970.
    pub deadline_ms: Option<u64>,
}

/// How one node stands with one ask.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    #[schema(value_type = String)]
    pub node: Name,
    pub locality: String,
    /// What keeps the ask off it, if anything.
    pub rule: Option<String>,
    /// Null if it is ruled out, or the policy refuses it.
    pub score: Option<f64>,
    /// Each member's part in that, if the policy is a blend.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<ScorePart>,
}

/// What one member of a blend makes of a node.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ScorePart {
    /// The member's name.
    pub policy: String,
    pub weight: f64,
    /// Its score before the weight. Null if it refuses the node.
    pub score: Option<f64>,
}
