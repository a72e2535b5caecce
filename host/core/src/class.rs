//! Labels and taints on nodes, and what an ask requires of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Keys and values: a node's labels, or an ask's tags.
pub type Tags = BTreeMap<String, String>;

/// A test of one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LabelRule {
    /// The label.
    pub key: String,
    /// The label has one of these values or, if there are none, any value.
    #[serde(default)]
    pub values: BTreeSet<String>,
    /// Turns the test round, so that a node without the label passes.
    #[serde(default)]
    pub not: bool,
}

/// A rule that a good node passes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preference {
    /// How much it counts beside the class's other preferences.
    pub weight: u32,
    /// The test.
    pub rule: LabelRule,
}

/// What an ask needs and likes in a node. The host enforces the needs; policies weigh the likes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Class {
    /// Every one must pass.
    pub requires: Vec<LabelRule>,
    /// A node with any other taint is ruled out.
    pub tolerates: BTreeSet<String>,
    /// Soft preferences.
    pub prefers: Vec<Preference>,
}

impl LabelRule {
    /// The label has one of these values.
    pub fn one_of<V: Into<String>>(key: &str, values: impl IntoIterator<Item = V>) -> Self {
        Self { key: key.into(), values: values.into_iter().map(Into::into).collect(), not: false }
    }
}
