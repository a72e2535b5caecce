//! How many containers each app has in each rack, zone or other domain.
//!
//! A domain is the set of nodes that share one value of a label. Counting starts when a policy
//! first asks about that label, so a cluster whose policies never ask pays nothing.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::{App, Ledger, Node};
use crate::{AppId, NodeId};

/// For any further label, each question walks the app's nodes.
const LABELS_COUNTED: usize = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct Domains([OnceLock<Counts>; LABELS_COUNTED]);

#[derive(Clone, Debug, Default)]
struct Counts {
    label: String,
    /// The number of the domain that has each value.
    numbers: FxHashMap<String, u32>,
    /// By node id.
    of_node: Vec<Option<u32>>,
    containers: FxHashMap<(AppId, u32), u32>,
}

impl Counts {
    fn new(ledger: &Ledger, label: &str) -> Self {
        let mut counts = Self { label: label.into(), ..Self::default() };
        ledger.nodes().iter().for_each(|node| _ = counts.locate(node));
        for app in ledger.apps() {
            for (node, count) in &app.books.nodes {
                counts.add(app.id, *node, *count as i32);
            }
        }
        counts
    }

    /// Notes the node's domain, and says whether that has changed.
    fn locate(&mut self, node: &Node) -> bool {
        let next = self.numbers.len() as u32;
        let value = node.spec.label(&self.label);
        let domain = value.map(|value| *self.numbers.entry(value.into()).or_insert(next));
        self.of_node.resize(self.of_node.len().max(node.id.index() + 1), None);
        std::mem::replace(&mut self.of_node[node.id.index()], domain) != domain
    }

    fn add(&mut self, app: AppId, node: NodeId, change: i32) {
        let Some(domain) = self.of_node[node.index()] else { return };
        let count = self.containers.entry((app, domain)).or_default();
        *count = count.strict_add_signed(change);
        if *count == 0 {
            self.containers.remove(&(app, domain));
        }
    }
}

impl Domains {
    #[inline]
    pub fn add(&mut self, app: AppId, node: NodeId, change: i32) {
        for counts in self.0.iter_mut().filter_map(OnceLock::get_mut) {
            counts.add(app, node, change);
        }
    }
}

impl Ledger {
    /// Follows a node that is new or has new labels. Where containers have changed domain, or most
    /// values are no longer in use, counting starts again at the next question.
    pub(crate) fn locate_in_domains(&mut self, id: NodeId) {
        let (node, most_values) = (&self.nodes[id], 2 * self.nodes.all().len());
        for slot in &mut self.domains.0 {
            let Some(counts) = slot.get_mut() else { continue };
            let moved = counts.locate(node) && node.load().containers > 0;
            if moved || counts.numbers.len() > most_values {
                slot.take();
            }
        }
    }

    /// The app's live containers on all nodes that share this node's value of a label.
    pub(super) fn containers_in_domain(&self, app: AppId, node: NodeId, label: &str) -> u32 {
        let slots = || self.domains.0.iter();
        let counted = slots().filter_map(OnceLock::get).find(|counts| counts.label == label);
        let vacant = || slots().find(|slot| slot.get().is_none());
        match counted.or_else(|| Some(vacant()?.get_or_init(|| Counts::new(self, label)))) {
            // Another thread may have taken the vacant slot for another label.
            Some(counts) if counted.is_some() || counts.label == label => {
                let domain = counts.of_node[node.index()];
                domain.and_then(|domain| counts.containers.get(&(app, domain))).map_or(0, |n| *n)
            }
            _ => self.count_in_domain(&self.apps[&app], node, label),
        }
    }

    fn count_in_domain(&self, app: &App, node: NodeId, label: &str) -> u32 {
        let Some(value) = self.nodes[node].spec.label(label) else { return 0 };
        let is_near = |id: &NodeId| self.nodes[*id].spec.label(label) == Some(value);
        app.books.nodes.iter().filter(|(id, _)| is_near(id)).map(|(_, count)| count).sum()
    }

    /// Whether what has been counted is what a fresh count gives.
    pub(super) fn domains_agree(&self) -> bool {
        let by_value = |counts: &Counts| {
            let values: FxHashMap<_, _> = counts.numbers.iter().map(|(v, n)| (*n, v)).collect();
            let named = counts
                .containers
                .iter()
                .map(|((app, n), count)| ((*app, values[n].clone()), *count));
            named.collect::<FxHashMap<_, _>>()
        };
        let mut counted = self.domains.0.iter().filter_map(OnceLock::get);
        counted.all(|counts| by_value(counts) == by_value(&Counts::new(self, &counts.label)))
    }
}
