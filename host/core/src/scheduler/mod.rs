//! The decisions: who is served next, and what the policies say about it.

mod arms;
mod delay;
mod explain;
mod offer;
mod pass;
mod policies;
mod promotion;
mod reuse;
mod scores;
mod search;
mod shortlist;
mod tap;
mod tree;

use std::mem::take;
use std::sync::Arc;

pub use arms::Arm;
pub use explain::{Cause, Explanation, Rule};
pub use policies::{FaultTally, Policies, Trial};
pub use tap::{Decision, Sample, Tap};

use crate::ledger::Lane;
use crate::policy::Policy;
use crate::{Ledger, Mode, NodeId};
use pass::Pass;
use scores::ScoreCache;

type Between<'a> = &'a mut dyn FnMut(&mut Ledger);

/// The books, and the policies that decide over them.
pub struct Scheduler {
    /// Shared with a policy for the length of one call, and otherwise unshared.
    ledger: Arc<Ledger>,
    policies: Policies,
    scores: ScoreCache,
    tap: Option<Box<dyn Tap>>,
}

impl Scheduler {
    /// A scheduler over these books, with the native policy for every hook.
    pub fn new(ledger: Ledger) -> Self {
        let (policies, scores) = Default::default();
        Self { ledger: Arc::new(ledger), policies, scores, tap: None }
    }

    /// The books.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The books, to apply commands to.
    pub fn ledger_mut(&mut self) -> &mut Ledger {
        Arc::make_mut(&mut self.ledger)
    }

    /// Which policies serve, and how they have failed.
    pub fn policies(&self) -> &Policies {
        &self.policies
    }

    /// Gives each policy the hooks that it exports, from the next decision on.
    pub fn install(&mut self, set: impl IntoIterator<Item = Box<dyn Policy>>) {
        set.into_iter().for_each(|policy| self.policies.install(policy));
        self.reconsider();
    }

    /// Other policies may not wait for what the last ones did.
    fn reconsider(&mut self) {
        let ledger = self.ledger_mut();
        ledger.asks.values_mut().for_each(|ask| ask.books.deferred = None);
        take(&mut ledger.agenda.put_off).into_iter().for_each(|node| ledger.stir(node));
        ledger.agenda.woken = true;
    }

    /// Makes every decision that the commands and timers since the last call allow.
    pub fn schedule(&mut self) {
        self.schedule_with(&mut |_| {});
    }

    /// As [`schedule`](Self::schedule), and lets the driver apply commands after each grant, as a
    /// simulated app that answers at once does.
    pub fn schedule_with(&mut self, between: Between<'_>) {
        loop {
            let agenda = &self.ledger.agenda;
            if agenda.reranked {
                self.ledger_mut().agenda.reranked = false;
                self.ledger_mut().rerank_fair_apps();
            } else if let Some(&container) = agenda.finished.first() {
                self.decide_reuse(container);
                between(self.ledger_mut());
            } else if let Some(&node) = agenda.reported.front() {
                self.ledger_mut().agenda.reported.pop_front();
                self.ledger_mut().agenda.stirred.remove(&node);
                let pass = Pass::over_node(node, self.ledger.config());
                self.serve_guaranteed(&[node], pass, between);
            } else if agenda.changed || agenda.woken {
                self.serve_cluster(between);
            } else {
                return;
            }
        }
    }

    fn serve_cluster(&mut self, between: Between<'_>) {
        let continuous = self.ledger.config.mode == Mode::Continuous;
        let agenda = &mut self.ledger_mut().agenda;
        let fresh = take(&mut agenda.changed);
        (agenda.woken, agenda.skipped) = (false, false);
        if continuous {
            let stirred = Vec::from_iter(take(&mut agenda.stirred));
            self.serve_guaranteed(&stirred, Pass::over_cluster(fresh), between);
        }
        // Placing by load needs a view of all nodes, in either mode.
        self.run(Pass::over_cluster(fresh), [Lane::OPPORTUNISTIC], between);
    }

    /// Reservations, then claims in their turn, then promotions into what is left.
    fn serve_guaranteed(&mut self, stirred: &[NodeId], pass: Pass, between: Between<'_>) {
        stirred.iter().for_each(|node| self.fill_reservation(*node));
        let pinned = stirred.iter().map(|node| Lane::Node(*node)..=Lane::Node(*node));
        self.run(pass, pinned.chain([Lane::GUARANTEED]), between);
        stirred.iter().for_each(|node| self.promote_into_leftovers(*node));
    }
}
