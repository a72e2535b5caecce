//! The invariants, as far as they can be seen from outside the books.

use std::collections::BTreeMap;

use loomyard_core::*;

use crate::world::{Message, World};

pub const MILESTONES: [&str; 14] = [
    "restart with a nomination",
    "preemption ended",
    "declined",
    "increased",
    "rolled back",
    "decreased",
    "demoted",
    "evicted",
    "shed",
    "expired",
    "rebuild",
    "repeat",
    "clock set",
    "deaf",
];

impl World {
    pub fn schedule_and_check(&mut self) {
        self.host.schedule();
        self.machines.iter().for_each(|machine| self.check_node(&machine.agent));
        self.check_increases();
        self.check_statuses();
    }

    /// Invariant 3: what the node enforces, or could on any token or update that exists.
    fn check_node(&self, agent: &NodeAgent) {
        let ledger = self.host.books();
        assert_eq!(ledger.audit_agent(agent), []);
        if !ledger.has_registered(agent) {
            return;
        }
        let charge =
            |id| ledger.container(id).map(|container| container.charge()).unwrap_or_default();
        for permit in self.permits.iter().filter(|permit| permit.node == *agent.name()) {
            let usable = match agent.check(permit) {
                Err(NodeRefusal::ChangeInProgress) => {
                    agent.status(permit.container).unwrap().version < permit.version
                }
                verdict => verdict.is_ok(),
            };
            let covered = match permit.purpose {
                Purpose::Launch { execution: Execution::Opportunistic, .. } => {
                    ledger.container(permit.container).is_some()
                }
                _ => permit.size.fits_in(&charge(permit.container)),
            };
            assert!(!usable || covered, "invariant 3: {permit:?}");
        }
        let current = |r: &&Reply| (r.epoch, r.incarnation) == (agent.epoch(), agent.incarnation());
        let replies = self.network.iter().filter_map(|message| match message {
            Message::Reply(_, reply) => reply.as_ref().ok().filter(current),
            _ => None,
        });
        for order in replies.flat_map(|reply| &reply.orders) {
            if let Order::Update { container, version, ceiling, execution: Execution::Guaranteed } =
                order
                && let Some(status) = agent.status(*container).filter(|s| s.version < *version)
            {
                let size = ceiling.as_ref().unwrap_or(&status.size).min(&status.size);
                assert!(size.fits_in(&charge(*container)), "invariant 3: {order:?}");
            }
        }
    }

    /// Invariant 4, from the tokens that were handed out.
    fn check_increases(&self) {
        let ledger = self.host.books();
        let mut unsettled = Vec::new();
        for permit in &self.permits {
            let reported = ledger.container(permit.container).map(|known| known.status.version);
            if permit.epoch == ledger.epoch() && reported.is_some_and(|v| v < permit.version) {
                assert!(!unsettled.contains(&permit.container), "invariant 4: {permit:?}");
                unsettled.push(permit.container);
            }
        }
    }

    /// Invariant 7: no late message takes a container back to an older state.
    fn check_statuses(&mut self) {
        let containers = self.host.books().containers();
        let now: BTreeMap<_, _> =
            containers.map(|known| (known.id, known.status.clone())).collect();
        for (id, status) in &now {
            let onward = self.statuses.get(id).is_none_or(|before| {
                let fell = status.version == before.version && status.size.fits_in(&before.size);
                status.version > before.version || fell
            });
            assert!(onward, "invariant 7: container {id} went back to {status:?}");
        }
        self.statuses = now;
    }

    /// Invariant 7: a message that has just been delivered changes nothing the second time.
    pub fn check_repeat(&mut self, message: Message) {
        let state = |world: &Self| {
            let nodes: Vec<_> = world.machines.iter().flat_map(|m| m.agent.containers()).collect();
            (serde_json::to_string(&world.host.books().snapshot()).unwrap(), nodes)
        };
        let before = state(self);
        self.deliver(message.clone());
        assert_eq!(before, state(self), "invariant 7: {message:?}");
        self.host.note("repeat");
    }
}
