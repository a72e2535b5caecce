//! Forgetting lost nodes, so that a cluster whose machines come and go does not grow for ever.
//!
//! A lost node's record is what refuses its last incarnation, for which tokens may still be about.
//! It is therefore kept until those have long expired.

use crate::ledger::{Key, Timer};
use crate::{Custody, Ledger, Millis, NodeId};

/// While more nodes than this are lost, one that had no containers is forgotten at once.
const LOST_NODES_KEPT: usize = 1000;

impl Ledger {
    /// From now on, a lost node is forgotten this long after its last token has expired, and a new
    /// node may then be given its id.
    pub fn forget_lost_nodes_after(&mut self, lost_node_ms: Millis) {
        self.lost_node_ms = Some(lost_node_ms);
        let unplanned = self.known_nodes().filter(|node| !node.live && node.forget_at.is_none());
        for id in Vec::from_iter(unplanned.map(|node| node.id)) {
            self.plan_to_forget(id, self.usual_memory(id));
        }
    }

    pub(crate) fn memory_of_lost_nodes(&self) -> Option<Millis> {
        let has_tokens = self.config.custody == Custody::Host;
        Some(self.lost_node_ms?.saturating_add(if has_tokens { self.config.launch_ms } else { 0 }))
    }

    /// A node that is cordoned for repair must still be so when it returns, however long that
    /// takes. Another system's nodes bring their cordon with them.
    pub(crate) fn usual_memory(&self, id: NodeId) -> Option<Millis> {
        let under_repair = self.nodes[id].cordoned && self.config.custody == Custody::Host;
        self.memory_of_lost_nodes().filter(|_| !under_repair)
    }

    pub(crate) fn remember_lost_node(&mut self, id: NodeId, was_empty: bool) {
        let crowded = self.nodes.known() - self.nodes.live() as usize > LOST_NODES_KEPT;
        let memory =
            self.usual_memory(id).map(|usual| if was_empty && crowded { 0 } else { usual });
        self.plan_to_forget(id, memory);
    }

    /// Sets when a lost node is forgotten, in place of any earlier time. A live node never is.
    pub(crate) fn plan_to_forget(&mut self, id: NodeId, after: Option<Millis>) {
        let due =
            after.filter(|_| !self.nodes[id].live).map(|after| self.now.saturating_add(after));
        let earlier = self.nodes.set_forget_at(id, due);
        earlier.into_iter().for_each(|at| self.timers.cancel(at, Timer::Forget(id)));
        due.into_iter().for_each(|at| self.timers.set(at, Timer::Forget(id)));
        self.mark(Key::Node(id));
    }

    pub(crate) fn forget_node(&mut self, id: NodeId) {
        let rack = self.nodes[id].spec.rack.clone();
        self.move_host(id, Some(&rack), None);
        self.nodes.forget(id);
        self.locate_in_domains(id);
        self.mark(Key::Node(id));
    }
}
