//! Matching labels.

use loomyard_core::Tags;

use crate::objects::{Expression, NodeSelector, NodeTerm, Selector};

/// Fields of a node are kept among its labels, under keys that no real label can have.
pub(crate) const NAME_FIELD: &str = "field:metadata.name";
pub(crate) const CORDON_FIELD: &str = "field:spec.unschedulable";

pub(crate) fn has_all(labels: &Tags, wanted: &Tags) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

impl Expression {
    fn passes(&self, value: Option<&String>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        let numbers =
            || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match &*self.operator {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            _ => false,
        }
    }
}

impl Selector {
    pub(crate) fn matches(&self, labels: &Tags) -> bool {
        has_all(labels, &self.match_labels)
            && self.match_expressions.iter().all(|rule| rule.passes(labels.get(&rule.key)))
    }
}

impl NodeTerm {
    /// An empty term matches nothing.
    pub(crate) fn matches(&self, labels: &Tags) -> bool {
        *self != Self::default()
            && self.match_expressions.iter().all(|rule| rule.passes(labels.get(&rule.key)))
            && self
                .match_fields
                .iter()
                .all(|rule| rule.key == "metadata.name" && rule.passes(labels.get(NAME_FIELD)))
    }
}

impl NodeSelector {
    pub(crate) fn matches(&self, labels: &Tags) -> bool {
        self.node_selector_terms.iter().any(|term| term.matches(labels))
    }

    pub(crate) fn of_label(key: &str, values: impl IntoIterator<Item = String>) -> Self {
        let rule = Expression {
            key: key.into(),
            operator: "In".into(),
            values: values.into_iter().collect(),
        };
        Self {
            node_selector_terms: vec![NodeTerm {
                match_expressions: vec![rule],
                ..NodeTerm::default()
            }],
        }
    }
}
