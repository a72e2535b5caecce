//! What a pod needs and likes in a node by itself, whatever else runs there.

use std::sync::Arc;

use loomyard_core::{Class, Foreign, NodeRules, NodeSpec, Tags};

use crate::objects::{NodeAffinity, NodeSelector, Pod, Taint, Toleration};
use crate::selectors::{CORDON_FIELD, has_all};

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable=:NoSchedule";
const SOFT: &str = ":PreferNoSchedule";
/// These are the weights that kube-scheduler gives its plug-ins for node affinity and for taints.
const WEIGHTS: (u32, u32) = (2, 3);

#[derive(Debug)]
pub(crate) struct Rules {
    selector: Tags,
    affinity: NodeAffinity,
    tolerations: Vec<Toleration>,
    volumes: Vec<NodeSelector>,
    key: String,
}

impl Taint {
    pub(crate) fn written(&self) -> String {
        format!("{}={}:{}", self.key, self.value, self.effect)
    }
}

impl Rules {
    pub fn of(pod: &Pod, volumes: Vec<NodeSelector>) -> Arc<Self> {
        let (selector, tolerations) =
            (pod.spec.node_selector.clone(), pod.spec.tolerations.clone());
        let affinity = pod.spec.affinity.node_affinity.clone();
        let mut rules = Self { selector, affinity, tolerations, volumes, key: String::new() };
        rules.key = format!("{rules:?}");
        Arc::new(rules)
    }

    pub fn class(self: Arc<Self>) -> Class {
        Class { foreign: Some(Foreign(self)), ..Class::default() }
    }

    pub fn selects(&self, node: &NodeSpec) -> bool {
        has_all(&node.labels, &self.selector)
            && self.affinity.required.iter().all(|any| any.matches(&node.labels))
    }

    pub fn tolerates_node(&self, node: &NodeSpec) -> bool {
        node.taints.iter().all(|taint| taint.ends_with(SOFT) || self.tolerates(taint))
    }

    fn tolerates(&self, taint: &str) -> bool {
        let (pair, effect) = taint.rsplit_once(':').unwrap_or_default();
        let (key, value) = pair.split_once('=').unwrap_or_default();
        self.tolerations.iter().any(|own| {
            let same_value = match &*own.operator {
                "Exists" => true,
                "Equal" | "" => own.value == value,
                _ => false,
            };
            same_value && ["", key].contains(&&*own.key) && ["", effect].contains(&&*own.effect)
        })
    }

    pub fn objection(&self, node: &NodeSpec) -> Option<&'static str> {
        if node.labels.contains_key(CORDON_FIELD) && !self.tolerates(CORDON_TAINT) {
            Some("cordoned")
        } else if !self.tolerates_node(node) {
            Some("with an untolerated taint")
        } else if !self.selects(node) {
            Some("outside the pod's node selector or affinity")
        } else if !self.volumes.iter().all(|any| any.matches(&node.labels)) {
            Some("outside a volume's node affinity")
        } else {
            None
        }
    }
}

impl NodeRules for Rules {
    fn key(&self) -> &str {
        &self.key
    }

    fn allows(&self, node: &NodeSpec) -> bool {
        self.objection(node).is_none()
    }

    fn preference(&self, node: &NodeSpec) -> u32 {
        let terms = || self.affinity.preferred.iter();
        let weight = |term: &crate::objects::Preferred| u64::from(term.weight);
        let met: u64 =
            terms().filter(|term| term.preference.matches(&node.labels)).map(weight).sum();
        let liked = (100 * met).checked_div(terms().map(weight).sum()).unwrap_or(0) as u32;
        let shunned =
            node.taints.iter().filter(|taint| taint.ends_with(SOFT) && !self.tolerates(taint));
        let untainted = 100 / (1 + shunned.count() as u32);
        (WEIGHTS.0 * liked + WEIGHTS.1 * untainted) / (WEIGHTS.0 + WEIGHTS.1)
    }
}
