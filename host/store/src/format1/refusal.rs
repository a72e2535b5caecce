//! Refusals as format 1 stored them, with the words in which apps were told of them.

use std::fmt;

use loomyard_core::{Resources, rule_name};
use serde::{Deserialize, Serialize};

use crate::format2;

#[derive(Debug, Serialize, Deserialize)]
pub struct Size(super::Amounts);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Resources::from(self.0.clone()).fmt(f)
    }
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    #[error("the name of {of} is blank or longer than 512 bytes")]
    BadName { of: String },
    #[error("there may be at most {limit} {what}")]
    TooMany { what: String, limit: u64 },
    #[error("a size must have some of at least one resource")]
    EmptySize,
    #[error("the size has a resource that the cluster does not declare")]
    UnknownResource,
    #[error("{resource} is above the maximum of {maximum}")]
    AboveMaximum { resource: String, maximum: u64 },
    #[error("{resource} comes in whole devices or, for a container, a fraction of one")]
    SplitDevice { resource: String },

    #[error("there is no queue `{queue}`")]
    UnknownQueue { queue: String },
    #[error("queue `{queue}` has queues below it; use one of those")]
    NotALeaf { queue: String },
    #[error("app {app} has finished, expired or never registered; register again")]
    UnknownApp { app: u64 },
    #[error("an app `{name}` is already running in queue `{queue}`")]
    NameTaken { name: String, queue: String },
    #[error("this batch is out of sequence; the next is number {expected}")]
    OutOfSequence { expected: u64 },
    #[error("the app claims to have seen notices after the last one, number {last}")]
    SeenTooFar { last: u64 },
    #[error("the count predates grants that the app has acknowledged since; count again")]
    StaleCount,

    #[error("the app has no ask {ask} that wants a container")]
    UnknownAsk { ask: u64 },
    #[error("locality may not relax, yet the ask names no place where it could run")]
    NowhereToRun,
    #[error("opportunistic containers have no devices, and are neither resized nor reused")]
    Opportunistic,
    #[error("the ask has declined {limit} containers, which is its limit")]
    TooManyDeclines { limit: u32 },

    #[error("the caller has no live container {container}")]
    UnknownContainer { container: u64 },
    #[error("the container is at version {current}")]
    WrongVersion { current: u32 },
    #[error("only a container that has not been launched can be declined; release it instead")]
    AlreadyLaunched,
    #[error("an increase must raise some resource above {current}")]
    NotLarger { current: Size },
    #[error("a decrease must lower some resource of {current}, and raise none")]
    NotSmaller { current: Size },
    #[error("a container's devices cannot be resized")]
    DevicesFixed,
    #[error("the container's node has only {capacity}")]
    LargerThanNode { capacity: Size },
    #[error("that change is already waiting for room")]
    ChangePending,
    #[error("a successor must be no larger than the container's {current}")]
    SuccessorTooLarge { current: Size },

    #[error("node `{node}` is not registered; send a complete report with its description")]
    UnknownNode { node: String },
    #[error("the host is at epoch {current}; adopt it and register again")]
    WrongEpoch { current: u32 },
    #[error("incarnation {incarnation} of the node is over; end its containers, then rejoin")]
    NodeExpired { incarnation: u64 },
    #[error("container {container} has a version, size or device that the host never granted")]
    NeverGranted { container: u64 },

    #[error("that command belongs to the other kind of custody")]
    WrongCustody,
    #[error("the proposal has been committed already")]
    AlreadyCommitted,

    #[error("{0}")]
    Relayed(String),

    #[error("progress must be from 0 to 1")]
    BadProgress,
}

impl From<Refusal> for format2::Refusal {
    fn from(refusal: Refusal) -> Self {
        let current = match refusal {
            Refusal::WrongEpoch { current } | Refusal::WrongVersion { current } => {
                Some(current.into())
            }
            Refusal::OutOfSequence { expected } => Some(expected),
            Refusal::NodeExpired { incarnation } => Some(incarnation),
            _ => None,
        };
        Self { code: rule_name(&refusal), message: refusal.to_string(), current }
    }
}
