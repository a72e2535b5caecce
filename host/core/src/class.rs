//! Labels and taints on nodes, and what an ask requires of them.

use std::collections::{BTreeMap, BTreeSet};

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::NodeSpec;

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
    /// Another system's rules, which then judge in place of the three above. They are not stored.
    #[serde(skip)]
    pub foreign: Option<Foreign>,
}

/// Needs and likes that are written in another system's terms.
pub trait NodeRules: fmt::Debug + Send + Sync {
    /// Equal for rules that judge alike.
    fn key(&self) -> &str;
    /// As [`Class::allows`].
    fn allows(&self, node: &NodeSpec) -> bool;
    /// As [`Class::preference`].
    fn preference(&self, node: &NodeSpec) -> u32;
}

/// Such rules, compared by their key.
#[derive(Clone, Debug)]
pub struct Foreign(pub Arc<dyn NodeRules>);

impl PartialEq for Foreign {
    fn eq(&self, other: &Self) -> bool {
        self.0.key() == other.0.key()
    }
}

impl Eq for Foreign {}

impl Hash for Foreign {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.key().hash(state);
    }
}

impl LabelRule {
    /// The label has one of these values.
    pub fn one_of<V: Into<String>>(key: &str, values: impl IntoIterator<Item = V>) -> Self {
        Self { key: key.into(), values: values.into_iter().map(Into::into).collect(), not: false }
    }

    fn passes(&self, node: &NodeSpec) -> bool {
        let value = node.label(&self.key);
        self.not != value.is_some_and(|v| self.values.is_empty() || self.values.contains(v))
    }
}

impl Class {
    /// Whether the node meets the hard requirements.
    #[inline]
    pub fn allows(&self, node: &NodeSpec) -> bool {
        if let Some(Foreign(rules)) = &self.foreign {
            return rules.allows(node);
        }
        (node.taints.is_empty() || node.taints.is_subset(&self.tolerates))
            && self.requires.iter().all(|rule| rule.passes(node))
    }

    /// The percentage of the preferences' weight that the node meets.
    pub fn preference(&self, node: &NodeSpec) -> u32 {
        if let Some(Foreign(rules)) = &self.foreign {
            return rules.preference(node);
        }
        let weight = |preference: &Preference| u64::from(preference.weight);
        let all: u64 = self.prefers.iter().map(weight).sum();
        let met: u64 = self.prefers.iter().filter(|p| p.rule.passes(node)).map(weight).sum();
        (100 * met).checked_div(all).unwrap_or(0) as u32
    }

    /// Every piece of text in it.
    pub(crate) fn words(&self) -> impl Iterator<Item = &String> {
        let rules = self.requires.iter().chain(self.prefers.iter().map(|p| &p.rule));
        rules.flat_map(|rule| rule.values.iter().chain([&rule.key])).chain(&self.tolerates)
    }
}
