//! Which nodes share each value of a label, for gangs that keep to one domain.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Ledger, Name, NodeId};

/// With more labels than this in use, they are worked out again as they come round.
const LABELS_KEPT: usize = 16;

/// Numbers the sets of live nodes that share one value of a label.
pub(super) type Domain = u32;

#[derive(Debug, Default)]
pub(super) struct Topology {
    /// By node id.
    of_node: Vec<Option<Domain>>,
    /// Each domain's nodes, in order of id.
    nodes: Vec<Vec<NodeId>>,
}

impl Topology {
    /// Without a label, the whole cluster is one domain.
    fn new(ledger: &Ledger, label: Option<&Name>) -> Self {
        let mut topology = Self { of_node: vec![None; ledger.nodes().len()], nodes: Vec::new() };
        let mut numbers = FxHashMap::default();
        for node in ledger.live_nodes() {
            let Some(value) = label.map_or(Some(""), |label| node.spec.label(label)) else {
                continue;
            };
            let next = numbers.len() as Domain;
            let domain = *numbers.entry(value).or_insert(next);
            topology.nodes.resize(numbers.len(), Vec::new());
            topology.nodes[domain as usize].push(node.id);
            topology.of_node[node.id.index()] = Some(domain);
        }
        topology
    }

    #[inline]
    pub fn domain_of(&self, node: NodeId) -> Option<Domain> {
        self.of_node[node.index()]
    }

    pub fn nodes_in(&self, domain: Domain) -> &[NodeId] {
        &self.nodes[domain as usize]
    }

    /// The nodes of each domain.
    pub fn domains(&self) -> impl Iterator<Item = &[NodeId]> {
        self.nodes.iter().map(Vec::as_slice)
    }
}

/// Topologies by label, kept until a node joins, leaves or is described anew.
#[derive(Default)]
pub(super) struct Topologies {
    by_label: FxHashMap<Option<Name>, Arc<Topology>>,
    descriptions: u64,
}

impl Topologies {
    pub fn get(&mut self, ledger: &Ledger, label: Option<&Name>) -> Arc<Topology> {
        if self.descriptions != ledger.nodes.descriptions() || self.by_label.len() > LABELS_KEPT {
            self.descriptions = ledger.nodes.descriptions();
            self.by_label.clear();
        }
        let new = || Arc::new(Topology::new(ledger, label));
        self.by_label.entry(label.cloned()).or_insert_with(new).clone()
    }
}
