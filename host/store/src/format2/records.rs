//! Fields mean what they do in the books' types of the same names.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};

/// By the index of each resource in [`Head::resources`], after CPU and memory.
pub type Amounts = Vec<u64>;
/// The index of a resource, and of the device among those of its node.
pub type Device = (u16, u16);

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Head {
    #[n(0)] pub resources: Vec<Resource>,
    #[n(1)] pub now: u64,
    #[n(2)] pub clock_offset: i64,
    #[n(3)] pub epoch: u32,
    #[n(4)] pub last_app: u64,
    #[n(5)] pub last_ask: u64,
    #[n(6)] pub last_container: u64,
    #[n(7)] pub grants: u64,
    #[n(8)] pub digest: u64,
    /// How many nodes, apps, asks and containers there are.
    #[n(9)] pub census: Vec<u64>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Resource {
    #[n(0)] pub name: String,
    #[n(1)] pub is_device: bool,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Node {
    #[n(0)] pub name: String,
    #[n(1)] pub rack: String,
    #[n(2)] pub capacity: Amounts,
    #[n(3)] pub labels: BTreeMap<String, String>,
    #[n(4)] pub taints: BTreeSet<String>,
    #[n(5)] pub queue_limit: u32,
    #[n(6)] pub spec_sequence: u64,
    #[n(7)] pub incarnation: u64,
    #[n(8)] pub live: bool,
    #[n(9)] pub cordoned: bool,
    #[n(10)] pub forget_at: Option<u64>,
    #[n(11)] #[cbor(default)] pub nominees: Vec<Claim>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub enum Claim {
    #[n(0)] Ask { #[n(0)] ask: u64 },
    #[n(1)] Change { #[n(0)] container: u64 },
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct App {
    #[n(0)] pub name: String,
    #[n(1)] pub queue: String,
    #[n(2)] pub limit: Amounts,
    #[n(3)] pub finished: bool,
    #[n(4)] pub sequence: u64,
    #[n(5)] pub seen: u64,
    #[n(6)] pub seen_grant: u64,
    /// This field and the next two show whether any of the app's other rows has been lost.
    #[n(7)] pub last_notice: u64,
    #[n(8)] pub blacklisted: u64,
    #[n(9)] pub answered: u64,
    #[n(10)] pub user: Option<String>,
    #[n(11)] #[cbor(default)] pub importance: i32,
    /// An app from before arrivals were kept has none, until [`App::date_if_undated`].
    #[n(12)] pub arrived_at: Option<u64>,
    #[n(13)] pub started_at: Option<u64>,
    #[n(14)] pub longest_estimate_ms: Option<u64>,
    #[n(15)] #[cbor(default)] pub service: ServiceMeter,
}

#[derive(Debug, Default, Encode, Decode)]
#[cbor(map)]
pub struct ServiceMeter {
    #[n(0)] pub plain: Vec<f64>,
    #[n(1)] pub decayed: Vec<f64>,
    #[n(2)] pub as_of: u64,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct User {
    #[n(0)] pub name: String,
    #[n(1)] pub service: ServiceMeter,
    #[n(2)] pub runs: Vec<PastRun>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct PastRun {
    #[n(0)] pub ran_ms: u64,
    #[n(1)] pub estimate_ms: Option<u64>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Gang {
    #[n(0)] pub app: u64,
    #[n(1)] pub founder: u64,
    #[n(2)] pub spec: GangSpec,
    #[n(3)] pub started_with: u32,
    #[n(4)] pub done: u32,
    #[n(5)] pub lost: u32,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct GangSpec {
    #[n(0)] pub name: Option<String>,
    #[n(1)] pub min: Option<u32>,
    #[n(2)] pub within: Option<String>,
    #[n(3)] pub preferred: bool,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Blacklist {
    #[n(0)] pub places: Vec<String>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Answers {
    /// One for each request of the batch.
    #[n(0)] pub refusals: Vec<Option<Refusal>>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Refusal {
    #[n(0)] pub code: String,
    #[n(1)] pub message: String,
    #[n(2)] pub current: Option<u64>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Notices {
    /// The number of the first notice.
    #[n(0)] pub first: u64,
    #[n(1)] pub notices: Vec<Notice>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub enum Notice {
    #[n(0)] Granted { #[n(0)] ask: u64, #[n(1)] locality: Locality, #[n(2)] permit: Permit },
    #[n(1)] Increase { #[n(0)] permit: Permit },
    #[n(2)] Changed { #[n(0)] container: u64, #[n(1)] status: Status },
    #[n(3)] Ended { #[n(0)] container: u64, #[n(1)] exit: Exit, #[n(2)] reason: Option<ExitReason> },
    #[n(4)] Recovered { #[n(0)] ask: u64, #[n(1)] container: u64, #[n(2)] node: String },
    #[n(5)] Preempted { #[n(0)] container: u64, #[n(1)] status: Status, #[n(2)] kill_at: u64 },
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Permit {
    #[n(0)] pub container: u64,
    #[n(1)] pub version: u32,
    #[n(2)] pub size: Amounts,
    #[n(3)] pub deadline: u64,
    #[n(4)] pub epoch: u32,
    #[n(5)] pub node: String,
    #[n(6)] pub incarnation: u64,
    /// A permit with no launch is for an increase.
    #[n(7)] pub launch: Option<Launch>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Launch {
    #[n(0)] pub execution: Execution,
    #[n(1)] pub app: String,
    #[n(2)] pub queue: String,
    #[n(3)] pub ask: u64,
    #[n(4)] pub priority: i32,
    #[n(5)] pub devices: Vec<Device>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Ask {
    #[n(0)] pub app: u64,
    #[n(1)] pub key: u64,
    #[n(2)] pub size: Amounts,
    #[n(3)] pub priority: i32,
    #[n(4)] pub execution: Execution,
    #[n(5)] pub requires: Vec<LabelRule>,
    #[n(6)] pub tolerates: BTreeSet<String>,
    /// Each with its weight.
    #[n(7)] pub prefers: Vec<(u32, LabelRule)>,
    #[n(8)] pub tags: BTreeMap<String, String>,
    #[n(9)] pub widest: Locality,
    #[n(10)] pub reuse: Reuse,
    #[n(11)] pub promotable: bool,
    #[n(12)] pub pending: u32,
    #[n(13)] pub owed: u32,
    #[n(14)] pub peak: u32,
    #[n(15)] pub hosts: Vec<(String, u32)>,
    #[n(16)] pub racks: Vec<(String, u32)>,
    #[n(17)] pub listed_racks: Vec<String>,
    #[n(18)] pub wait: Wait,
    #[n(19)] pub last_granted: Option<Locality>,
    #[n(20)] pub declines: u32,
    /// Nodes, and until when each is kept from it.
    #[n(21)] pub avoided: Vec<(u32, u64)>,
    #[n(22)] pub importance: Option<i32>,
    #[n(23)] pub estimate_ms: Option<u64>,
    #[n(24)] pub gang: Option<GangSpec>,
    #[n(25)] pub checkpoint_ms: Option<u64>,
    /// It is left out where it is the start of `wait`.
    #[n(26)] pub pending_since: Option<u64>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct LabelRule {
    #[n(0)] pub key: String,
    #[n(1)] pub values: BTreeSet<String>,
    #[n(2)] pub not: bool,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Wait {
    #[n(0)] pub since: u64,
    #[n(1)] pub offers: u32,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Container {
    #[n(0)] pub app: u64,
    #[n(1)] pub ask: u64,
    #[n(2)] pub node: u32,
    #[n(3)] pub priority: i32,
    #[n(4)] pub locality: Locality,
    #[n(5)] pub devices: Vec<Device>,
    #[n(6)] pub state: ContainerState,
    #[n(7)] pub status: Status,
    #[n(8)] pub version: u32,
    #[n(9)] pub execution: Execution,
    #[n(10)] pub wish: Option<Wish>,
    #[n(11)] pub hold: Option<Hold>,
    #[n(12)] pub update: Option<Update>,
    #[n(13)] pub deadline: Option<u64>,
    #[n(14)] pub launch_by: u64,
    #[n(15)] pub listed_in: Option<u64>,
    #[n(16)] pub granted_at: u64,
    #[n(17)] pub revision: u64,
    #[n(18)] pub started_at: Option<u64>,
    #[n(19)] pub wait_before: Wait,
    #[n(20)] pub promotable: bool,
    #[n(21)] pub successor: Option<u64>,
    #[n(22)] pub generation: u32,
    #[n(23)] pub progress: Option<u16>,
    #[n(24)] pub adopted_as: Option<String>,
    #[n(25)] #[cbor(default)] pub importance: i32,
    #[n(26)] pub expected_end: Option<u64>,
    #[n(27)] pub preemption: Option<Preemption>,
    /// It is left out unless it is true.
    #[n(28)] pub overdue: Option<bool>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Preemption {
    #[n(0)] pub rule: PreemptionRule,
    #[n(1)] pub taker: String,
    #[n(2)] pub taker_queue: String,
    #[n(3)] pub taker_ask: u64,
    #[n(4)] pub policy: String,
    #[n(5)] pub revision: u64,
    #[n(6)] pub at: u64,
    #[n(7)] pub kill_at: u64,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum PreemptionRule {
    #[n(0)] Importance,
    #[n(1)] Guarantee,
    #[n(2)] Order,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum ExitReason {
    #[n(0)] Preempted,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub enum ContainerState {
    #[n(0)] Proposed,
    #[n(1)] Allocated,
    #[n(2)] Acquired,
    #[n(3)] Queued,
    #[n(4)] Running,
    #[n(5)] Ending { #[n(0)] exit: Exit },
    #[n(6)] Idle { #[n(0)] exit: Exit, #[n(1)] since: u64 },
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Status {
    #[n(0)] pub version: u32,
    #[n(1)] pub size: Amounts,
    #[n(2)] pub execution: Execution,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub enum Wish {
    #[n(0)] Increase { #[n(0)] size: Amounts },
    #[n(1)] Promote { #[n(0)] since: u64 },
    #[n(2)] Demote,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Hold {
    #[n(0)] pub size: Amounts,
    #[n(1)] pub token: Option<u32>,
}

#[derive(Debug, Encode, Decode)]
#[cbor(map)]
pub struct Update {
    #[n(0)] pub version: u32,
    #[n(1)] pub ceiling: Option<Amounts>,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum Execution {
    #[n(0)] Guaranteed,
    #[n(1)] Opportunistic,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum Locality {
    #[n(0)] Node,
    #[n(1)] Rack,
    #[n(2)] Any,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum Reuse {
    #[n(0)] Named,
    #[n(1)] Allowed,
    #[n(2)] Only,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
#[cbor(index_only)]
pub enum Exit {
    #[n(0)] Succeeded,
    #[n(1)] Failed,
    #[n(2)] Released,
    #[n(3)] Declined,
    #[n(4)] Expired,
    #[n(5)] Killed,
    #[n(6)] Evicted,
    #[n(7)] Shed,
    #[n(8)] Lost,
}
