//! The claims that have found no room in a walk. Each later grant on a node that one of them could
//! use overtakes it.

use rustc_hash::FxHashMap;

use super::prospects::Reach;
use crate::ledger::Claim;
use crate::{Ledger, NodeId};

#[derive(Default)]
pub(super) struct Unhoused {
    /// Those that have come since the last grant. Most walks make no further grant, so they are
    /// filed by reach only then.
    latest: Vec<Claim>,
    by_reach: FxHashMap<Reach, Vec<Claim>>,
}

impl Unhoused {
    pub fn push(&mut self, claim: Claim) {
        self.latest.push(claim);
    }

    pub fn overtake(&mut self, ledger: &mut Ledger, node: NodeId) {
        for claim in self.latest.drain(..) {
            for place in reach(ledger, claim) {
                self.by_reach.entry(place).or_default().push(claim);
            }
        }
        if self.by_reach.is_empty() {
            return;
        }
        let [anywhere, host, rack] = Reach::of_node(ledger.node(node));
        for place in [anywhere, host] {
            self.by_reach
                .entry(place)
                .and_modify(|claims| claims.retain(|claim| ledger.note_overtaken(*claim, node)));
        }
        // An ask that names both the node and its rack is overtaken only once.
        let names_node = |ledger: &Ledger, claim| matches!(claim, Claim::Ask(id) if ledger.asks.get(&id).is_some_and(|ask| ask.books.hosts.contains(&node)));
        self.by_reach.entry(rack).and_modify(|claims| {
            claims
                .retain(|claim| names_node(ledger, *claim) || ledger.note_overtaken(*claim, node));
        });
    }
}

/// A claim that has gone, or is larger than every node, cannot be overtaken anywhere.
fn reach(ledger: &Ledger, claim: Claim) -> Vec<Reach> {
    match claim {
        Claim::Ask(id) => {
            let ask =
                ledger.asks.get(&id).filter(|ask| ask.spec.size.fits_in(ledger.nodes.largest()));
            ask.map(|ask| Reach::of(ask)).unwrap_or_default()
        }
        Claim::Change(id) => Vec::from_iter(ledger.container(id).map(|own| Reach::Node(own.node))),
    }
}
