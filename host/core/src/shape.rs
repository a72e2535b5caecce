//! What a container needs, and how local it is.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ClassId, Resources};

/// Whether a container's room is its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Execution {
    /// Charged to its node, app and queue.
    #[default]
    Guaranteed,
    /// Not charged, and evicted when guaranteed work needs the room.
    Opportunistic,
}

/// How close a node is to where an ask wants to run. Closer compares as less.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Locality {
    /// A wanted host.
    Node,
    /// A wanted rack.
    Rack,
    /// Anywhere else.
    #[default]
    Any,
}

/// All that a cached placement score may know about a container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// Its size.
    pub resources: Resources,
    /// Whether it is charged.
    pub execution: Execution,
    /// What it needs and likes in a node.
    pub class: ClassId,
}

impl fmt::Display for Execution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Locality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
