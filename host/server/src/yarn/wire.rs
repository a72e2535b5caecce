//! What the plug-in and the daemon say. The other half is `host/yarn/plugin/.../Wire.java`.
//!
//! Sizes are lists of amounts in YARN's units, in the order that `Start` gives.

use std::collections::BTreeMap;

use loomyard_core::{Exit, Locality, Name};
use serde::{Deserialize, Serialize};

/// A daemon has to go on taking every version that a released plug-in speaks.
pub const VERSION: u32 = 1;

/// The verdict that the node cannot take a proposal which is still wanted. A lower verdict means
/// that it is no longer wanted, and a higher one is the new container's number.
pub const UNUSABLE: i64 = 0;

pub type Amounts = Vec<u64>;

#[derive(Deserialize)]
pub struct Exchange {
    pub version: u32,
    /// When the ResourceManager became active.
    pub epoch: u64,
    pub stream: u64,
    /// The call's number in its stream. Call 0 opens the stream and has no facts, and call 1 begins
    /// with `Start`.
    pub sequence: u64,
    /// The facts go on in the next call, so nothing may be decided yet.
    pub more: bool,
    /// One for each proposal of the last reply.
    pub verdicts: Vec<i64>,
    pub facts: Vec<Fact>,
}

#[derive(Default, Serialize)]
pub struct Reply {
    pub proposals: Vec<Proposal>,
    /// Whether every heartbeat should be passed on.
    pub heartbeats: bool,
    /// The ledgers differ, so a new stream is needed.
    pub rebuild: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Proposal {
    Grant {
        ask: u64,
        node: Name,
    },
    /// There is room for the increase or promotion that a container asked for. The plug-in answers
    /// with a `Changed` fact, whatever its verdict.
    Change {
        container: u64,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fact {
    Start(Start),
    Node {
        name: Name,
        rack: Name,
        capacity: Amounts,
        partition: String,
        leaving: bool,
    },
    /// Usage is in millicores and mebibytes.
    Heard {
        node: Name,
        usage: Option<(u64, u64)>,
    },
    Lost {
        node: Name,
    },
    App {
        app: Name,
        queue: Name,
    },
    Finished {
        app: Name,
    },
    Blacklist {
        app: Name,
        places: Vec<Name>,
    },
    Ask(Box<Ask>),
    Met {
        app: Name,
        ask: u64,
    },
    Adopted(Box<Adopted>),
    Changed {
        container: u64,
        size: Amounts,
        guaranteed: bool,
        wish: Option<Amounts>,
    },
    Ended {
        container: u64,
        exit: Exit,
    },
    Totals(Totals),
}

#[derive(Deserialize)]
pub struct Start {
    pub resources: Vec<String>,
    pub queues: Vec<Queue>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
pub struct Queue {
    pub name: String,
    pub guaranteed: f64,
    pub max: f64,
    pub limit: Amounts,
    pub fair: bool,
}

#[derive(Deserialize)]
pub struct Ask {
    pub app: Name,
    pub ask: u64,
    pub priority: i32,
    pub size: Amounts,
    pub count: u32,
    pub hosts: BTreeMap<Name, u32>,
    pub racks: BTreeMap<Name, u32>,
    pub widest: Locality,
    pub partition: String,
    pub master: bool,
}

#[derive(Deserialize)]
pub struct Adopted {
    pub container: u64,
    pub name: Name,
    pub node: Name,
    pub app: Name,
    pub queue: Name,
    pub priority: i32,
    pub size: Amounts,
    pub guaranteed: bool,
}

#[derive(Deserialize)]
pub struct Totals {
    pub nodes: Vec<NodeTotal>,
    pub apps: usize,
    pub pending: u64,
}

#[derive(Deserialize)]
pub struct NodeTotal {
    pub name: Name,
    pub containers: u32,
    pub charge: Amounts,
}
