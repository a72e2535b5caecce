//! The invariants, as far as they can be seen from outside the books.

use std::collections::BTreeMap;

use loomyard_core::*;

use crate::world::{Message, World};

pub const MILESTONES: [&str; 16] = [
    "granted",
    "reused",
    "declined",
    "increased",
    "rolled back",
    "decreased",
    "promoted",
    "demoted",
    "reserved",
    "node lost",
    "evicted",
    "shed",
    "expired",
    "restart",
    "rebuild",
    "repeat",
];

fn milestone(event: Event) -> Option<&'static str> {
    Some(match event {
        Event::Granted { reused: false, .. } => "granted",
        Event::Granted { .. } => "reused",
        Event::Declined(_) => "declined",
        Event::Increased(_) => "increased",
        Event::RolledBack(_) => "rolled back",
        Event::Decreased(_) => "decreased",
        Event::Promoted(_) => "promoted",
        Event::Demoted(_) => "demoted",
        Event::Reserved(_) => "reserved",
        Event::NodeLost(_) => "node lost",
        Event::Ended(_, Exit::Evicted) => "evicted",
        Event::Ended(_, Exit::Shed) => "shed",
        Event::Ended(_, Exit::Expired) => "expired",
        _ => return None,
    })
}

impl World {
    pub fn note(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    pub fn schedule_and_check(&mut self) {
        let ledger = self.scheduler.ledger();
        let nodes: Vec<_> = ledger.nodes().iter().map(|node| node.books.charge.clone()).collect();
        let queues: Vec<_> = ledger.queues().iter().map(|queue| queue.used()).collect();
        self.scheduler.schedule();

        let ledger = self.scheduler.ledger();
        assert_eq!(ledger.audit(), []);
        for (node, before) in ledger.nodes().iter().zip(nodes) {
            let charge = &node.books.charge;
            assert!(charge.fits_in(&before) || charge.fits_in(&node.spec.capacity), "invariant 2");
        }
        for (queue, before) in ledger.queues().iter().zip(queues) {
            let within = |limit: Resources| queue.used().fits_in(&limit);
            assert!(
                within(before) || queue.limit(ledger.capacity()).is_none_or(within),
                "invariant 2"
            );
        }
        self.machines.iter().for_each(|machine| self.check_node(&machine.agent));
        self.check_increases();
        self.check_statuses();

        let mut events = Vec::new();
        self.scheduler.ledger_mut().take_events(&mut events);
        events.into_iter().filter_map(milestone).for_each(|what| self.note(what));
    }

    /// Invariant 3: what the node enforces, or could on any token or update that exists.
    fn check_node(&self, agent: &NodeAgent) {
        let ledger = self.scheduler.ledger();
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
        let ledger = self.scheduler.ledger();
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
        let containers = self.scheduler.ledger().containers();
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
            (serde_json::to_string(&world.scheduler.ledger().snapshot()).unwrap(), nodes)
        };
        let before = state(self);
        self.deliver(message.clone());
        assert_eq!(before, state(self), "invariant 7: {message:?}");
        self.note("repeat");
    }
}
