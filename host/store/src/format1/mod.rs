//! The records of format 1, frozen. They are only ever read, to be migrated.
//!
//! They are in postcard, which stores no names: the order of fields and variants is the format.
//! Fields that start with an underscore repeat the id of their row.

mod convert;
mod refusal;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use refusal::Refusal;
use serde::Deserialize;

type Amounts = Vec<u64>;

#[derive(Deserialize)]
pub enum Record {
    Head(Head),
    Node(Node),
    App(App),
    Ask(Ask),
    Container(Container),
}

#[derive(Deserialize)]
pub struct Head {
    resources: Vec<(String, bool)>,
    now: u64,
    epoch: u32,
    last_app: u64,
    last_ask: u64,
    last_container: u64,
    grants: u64,
    digest: u64,
    census: [u64; 4],
}

#[derive(Deserialize)]
pub struct Node {
    _id: u32,
    name: String,
    rack: String,
    capacity: Amounts,
    labels: BTreeMap<String, String>,
    taints: BTreeSet<String>,
    queue_limit: u32,
    spec_sequence: u64,
    incarnation: u64,
    live: bool,
    cordoned: bool,
}

#[derive(Deserialize)]
pub struct App {
    _id: u64,
    name: String,
    queue: String,
    limit: Amounts,
    finished: bool,
    blacklist: Vec<String>,
    sequence: u64,
    answers: Vec<Result<(), Refusal>>,
    seen: u64,
    seen_grant: u64,
    notices: Vec<Notice>,
}

#[derive(Deserialize)]
pub struct Ask {
    _id: u64,
    app: u64,
    key: u64,
    size: Amounts,
    priority: i32,
    execution: Execution,
    requires: Vec<LabelRule>,
    tolerates: BTreeSet<String>,
    prefers: Vec<(u32, LabelRule)>,
    tags: BTreeMap<String, String>,
    widest: Locality,
    reuse: Reuse,
    promotable: bool,
    pending: u32,
    owed: u32,
    peak: u32,
    hosts: Vec<(String, u32)>,
    racks: Vec<(String, u32)>,
    wait: Wait,
    last_granted: Option<Locality>,
    declines: u32,
    avoided: Vec<(u32, u64)>,
}

#[derive(Deserialize)]
pub struct Container {
    _id: u64,
    app: u64,
    ask: u64,
    node: u32,
    priority: i32,
    locality: Locality,
    devices: Vec<(u16, u16)>,
    state: ContainerState,
    status: Status,
    version: u32,
    execution: Execution,
    wish: Option<Wish>,
    hold: Option<Hold>,
    update: Option<Update>,
    deadline: Option<u64>,
    launch_by: u64,
    listed_in: Option<u64>,
    granted_at: u64,
    revision: u64,
    started_at: Option<u64>,
    wait_before: Wait,
    promotable: bool,
    successor: Option<u64>,
    generation: u32,
    progress: Option<u16>,
    adopted_as: Option<String>,
}

#[derive(Deserialize)]
enum Notice {
    Granted(u64, Locality, Permit),
    Increase(Permit),
    Changed(u64, Status),
    Ended(u64, Exit),
    Recovered(u64, u64, String),
}

#[derive(Deserialize)]
struct Permit {
    container: u64,
    version: u32,
    size: Amounts,
    deadline: u64,
    epoch: u32,
    node: String,
    incarnation: u64,
    purpose: Purpose,
}

#[derive(Deserialize)]
enum Purpose {
    Launch {
        execution: Execution,
        app: String,
        queue: String,
        ask: u64,
        priority: i32,
        devices: Vec<(u16, u16)>,
    },
    Increase,
}

#[derive(Deserialize)]
struct LabelRule {
    key: String,
    values: BTreeSet<String>,
    not: bool,
}

#[derive(Deserialize)]
struct Wait {
    since: u64,
    offers: u32,
}

#[derive(Deserialize)]
enum ContainerState {
    Proposed,
    Allocated,
    Acquired,
    Queued,
    Running,
    Ending(Exit),
    Idle(Exit, u64),
}

#[derive(Deserialize)]
struct Status {
    version: u32,
    size: Amounts,
    execution: Execution,
}

#[derive(Deserialize)]
enum Wish {
    Increase(Amounts),
    Promote(u64),
    Demote,
}

#[derive(Deserialize)]
struct Hold {
    size: Amounts,
    token: Option<u32>,
}

#[derive(Deserialize)]
struct Update {
    version: u32,
    ceiling: Option<Amounts>,
}

#[derive(Deserialize)]
enum Execution {
    Guaranteed,
    Opportunistic,
}

#[derive(Deserialize)]
enum Locality {
    Node,
    Rack,
    Any,
}

#[derive(Deserialize)]
enum Reuse {
    Named,
    Allowed,
    Only,
}

#[derive(Deserialize)]
enum Exit {
    Succeeded,
    Failed,
    Released,
    Declined,
    Expired,
    Killed,
    Evicted,
    Shed,
    Lost,
}
