//! The running containers, in the order in which they are expected to end.

use std::cmp::Reverse;

use super::timeline::UNKNOWN;
use crate::ledger::Container;
use crate::{ContainerId, Ledger, Millis, NodeId};

/// The least that a container which has outlived its estimate is expected to go on for.
const SHORTEST_OVERRUN_MS: Millis = 1000;

/// When a container is now expected to end. One that has outlived its estimate is expected to go on
/// for as long again as it is late, so that the cluster does not stand idle for a runaway.
pub fn release_time(container: &Container, now: Millis) -> Millis {
    match container.expected_end {
        Some(end) if end > now => end,
        Some(end) => now + (now - end).max(SHORTEST_OVERRUN_MS),
        None => UNKNOWN,
    }
}

/// It reads only as far as it is asked to.
pub struct Releases {
    /// Containers that are granted later are not its business.
    newest: ContainerId,
    /// Those that have outlived their estimate, with the next to end last.
    overdue: Vec<(Millis, ContainerId)>,
    /// The last that was taken of those that have not.
    taken: (Millis, ContainerId),
    /// The nodes whose work without an estimate is yet to be taken, with the next last.
    nodes: Option<Vec<NodeId>>,
    /// What is left of that on the node in hand.
    unestimated: Vec<ContainerId>,
}

impl Releases {
    pub fn new(ledger: &Ledger) -> Self {
        let overdue = ledger.expected_ends.iter().take_while(|(end, _)| *end <= ledger.now);
        let again = |(_, id)| (release_time(&ledger.containers[&id], ledger.now), id);
        let mut overdue = Vec::from_iter(overdue.map(again));
        overdue.sort_unstable_by_key(|release| Reverse(*release));
        let (newest, taken) = (ledger.counters.containers, (ledger.now, ContainerId(u64::MAX)));
        Self { newest: ContainerId(newest), overdue, taken, nodes: None, unestimated: Vec::new() }
    }

    /// The next container with an estimate, and when it ends.
    pub fn peek(&mut self, ledger: &Ledger) -> Option<(Millis, ContainerId)> {
        let is_newer = |(_, id): &(Millis, ContainerId)| *id > self.newest;
        while let Some(newer) = ledger.expected_ends.after(self.taken).filter(is_newer) {
            self.taken = newer;
        }
        ledger.expected_ends.after(self.taken).into_iter().chain(self.overdue.last().copied()).min()
    }

    /// Takes the next container with an estimate, if it ends by this time.
    pub fn take_due(&mut self, ledger: &Ledger, time: Millis) -> Option<ContainerId> {
        let next = self.peek(ledger).filter(|(end, _)| *end <= time)?;
        if self.overdue.pop_if(|overdue| *overdue == next).is_none() {
            self.taken = next;
        }
        Some(next.1)
    }

    /// Takes one with no estimate: the oldest on the emptiest node. A node that is being drained
    /// only gets emptier, so later forecasts choose the same.
    pub fn take_unestimated(&mut self, ledger: &Ledger) -> Option<ContainerId> {
        let nodes = self.nodes.get_or_insert_with(|| {
            let busy = ledger.live_nodes().filter(|node| !node.account().charge.is_zero());
            let mut nodes = Vec::from_iter(busy.map(|node| node.id));
            nodes.sort_by_cached_key(|id| {
                let node = ledger.node(*id);
                Reverse((node.account().charge.dominant_share(&node.spec.capacity).to_bits(), *id))
            });
            nodes
        });
        while self.unestimated.is_empty() {
            let on_node = ledger.node(nodes.pop()?).containers().iter().rev();
            let is_unestimated = |id: &&ContainerId| {
                **id <= self.newest && ledger.containers[id].expected_end.is_none()
            };
            self.unestimated.extend(on_node.filter(is_unestimated));
        }
        self.unestimated.pop()
    }
}
