//! One pass, as a series of steps that each make at most one decision, so that it can pause.

use std::collections::BTreeSet;
use std::mem::take;

use super::offer::{Outcome, Terms};
use super::turns::Turns;
use super::{Between, Scheduler};
use crate::ledger::Lane;
use crate::{Mode, NodeId, QueueId};

pub(super) struct Pass {
    terms: Terms,
    /// Nodes where a reservation, an increase or a promotion may be able to go ahead.
    woken_nodes: Vec<NodeId>,
    phase: Phase,
    steps: u64,
    grants: u64,
    /// The agenda's `changed` and `woken` as the pass paused. They are kept here so that the
    /// agenda shows what commands have done since.
    follow_up: (bool, bool),
    /// Commands have changed room or demand since it began.
    outdated: bool,
}

/// In order. A number is an index into `woken_nodes`.
enum Phase {
    Reservations(usize),
    Guaranteed(Turns),
    /// With the queues that may still have a candidate on the node before that index.
    Promotions(usize, BTreeSet<QueueId>),
    Opportunistic(Turns),
}

impl Pass {
    fn new(terms: Terms, woken_nodes: Vec<NodeId>, phase: Phase) -> Self {
        let (steps, grants, follow_up, outdated) = Default::default();
        Self { terms, woken_nodes, phase, steps, grants, follow_up, outdated }
    }
}

impl Scheduler {
    /// The pass that the agenda calls for, if any.
    pub(super) fn next_pass(&mut self) -> Option<Pass> {
        let ledger = self.ledger_mut();
        let agenda = &mut ledger.agenda;
        if let Some(node) = agenda.reported.pop_front() {
            agenda.woken_nodes.remove(&node);
            ledger.nodes[node].books.offers_waiting -= 1;
            let terms = Terms { only: Some(node), fresh: true };
            return Some(Pass::new(terms, vec![node], Phase::Reservations(0)));
        }
        if !agenda.changed && !agenda.woken {
            return None;
        }
        let terms = Terms { only: None, fresh: take(&mut agenda.changed) };
        (agenda.woken, agenda.skipped) = (false, false);
        Some(match ledger.config.mode {
            Mode::Continuous => Pass::new(
                terms,
                Vec::from_iter(take(&mut agenda.woken_nodes)),
                Phase::Reservations(0),
            ),
            // Placing by load needs a view of all nodes, in either mode.
            Mode::Heartbeat => Pass::new(terms, Vec::new(), self.opportunistic_phase(terms)),
        })
    }

    fn opportunistic_phase(&self, terms: Terms) -> Phase {
        Phase::Opportunistic(Turns::new(&self.ledger, terms, [Lane::OPPORTUNISTIC]))
    }

    /// Makes the pass's next decision. Returns false if it has none left.
    pub(super) fn step(&mut self, pass: &mut Pass, between: Between<'_>) -> bool {
        let granted = loop {
            pass.phase = match &mut pass.phase {
                Phase::Reservations(next) => {
                    if let Some(&node) = pass.woken_nodes.get(*next) {
                        *next += 1;
                        break self.fill_reservation(node);
                    }
                    let pinned =
                        pass.woken_nodes.iter().map(|id| Lane::Node(*id)..=Lane::Node(*id));
                    let lanes = pinned.chain([Lane::GUARANTEED]);
                    Phase::Guaranteed(Turns::new(&self.ledger, pass.terms, lanes))
                }
                Phase::Guaranteed(turns) => match self.next_turn(turns, between) {
                    Some(granted) => break granted,
                    None => Phase::Promotions(0, BTreeSet::new()),
                },
                Phase::Promotions(next, queues) if !queues.is_empty() => {
                    break self.promote_into_leftovers(pass.woken_nodes[*next - 1], queues);
                }
                Phase::Promotions(next, _) => match pass.woken_nodes.get(*next) {
                    Some(&node) => Phase::Promotions(*next + 1, self.queues_to_promote(node)),
                    None if pass.terms.only.is_some() => return false,
                    None => self.opportunistic_phase(pass.terms),
                },
                Phase::Opportunistic(turns) => match self.next_turn(turns, between) {
                    Some(granted) => break granted,
                    None => return false,
                },
            };
        };
        pass.steps += 1;
        pass.grants += u64::from(granted);
        true
    }

    /// A reservation becomes a charge in one step, or ends if its claim cannot take the room.
    fn fill_reservation(&mut self, node: NodeId) -> bool {
        let Some(kept) = &self.ledger.nodes[node].books.reservation else { return false };
        let outcome = self.offer(kept.claim, Terms { only: Some(node), fresh: true });
        if !matches!(outcome, Outcome::NoRoom { .. }) {
            self.ledger_mut().unreserve(node);
        }
        matches!(outcome, Outcome::Granted { .. })
    }

    pub(super) fn pause_pass(&mut self, mut pass: Pass) {
        let agenda = &mut self.ledger_mut().agenda;
        pass.follow_up.0 |= take(&mut agenda.changed);
        pass.follow_up.1 |= take(&mut agenda.woken);
        self.paused = Some(pass);
    }

    pub(super) fn end_pass(&mut self, pass: &Pass) {
        let agenda = &mut self.ledger_mut().agenda;
        agenda.changed |= pass.follow_up.0;
        agenda.woken |= pass.follow_up.1;
    }

    /// A paused pass knows nothing of claims made since it began, so it gives way to a new one.
    /// It does so only once half of its steps have been grants. Otherwise a steady stream of
    /// commands could keep every pass among the blocked claims at the front of the backlog.
    pub(super) fn review_paused_pass(&mut self) {
        let void = take(&mut self.ledger_mut().agenda.queues_replaced);
        let Some(mut pass) = self.paused.take() else { return };
        let agenda = &mut self.ledger_mut().agenda;
        pass.outdated |= agenda.changed || agenda.woken;
        let paid_for = pass.terms.only.is_none() && 2 * pass.grants >= pass.steps;
        if void || (pass.outdated && paid_for) {
            agenda.changed |= pass.terms.fresh;
            agenda.woken = true;
            agenda.woken_nodes.extend(&pass.woken_nodes);
            self.end_pass(&pass);
        } else {
            self.paused = Some(pass);
        }
    }
}
