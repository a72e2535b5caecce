//! The locality-delay hook.

use super::offer::Outcome;
use super::{Decision, Scheduler};
use crate::ledger::{Claim, Timer};
use crate::policy::{DelayVerdict, Hook, Offer, Question, native};
use crate::{AskId, Locality, NodeId};

impl Scheduler {
    /// Asks whether to take a node that is less local than the ask wants. If it is to be taken, the
    /// answer is whether that resets the ask's wait. If not, the error is the outcome of the turn.
    pub(super) fn weigh_delay(
        &mut self,
        id: AskId,
        node: NodeId,
        (wanted, offered): (Locality, Locality),
        fresh: bool,
    ) -> Result<bool, Outcome> {
        let (now, cluster_nodes) = (self.ledger.now, self.ledger.nodes.live());
        let ask = self.ledger_mut().ask_mut(id);
        ask.wait.offers = ask.wait.offers.saturating_add(fresh.into()).max(1);
        let deferred =
            ask.books.deferred.is_some_and(|(level, until)| level <= offered && now < until);
        let offer = Offer {
            ask: id,
            node,
            offered,
            wanted,
            last_granted: ask.last_granted,
            waited_ms: now - ask.wait.since,
            offers: ask.wait.offers,
            pending: ask.pending,
            locations: (ask.hosts.len() + ask.racks.len()) as u32,
            cluster_nodes,
            declines: ask.declines,
        };
        let waiting = match (!deferred).then(|| self.ask_delay_policy(&offer)) {
            None => Outcome::Passed,
            Some(DelayVerdict::Accept) => return Ok(false),
            Some(DelayVerdict::AcceptAndReset) => return Ok(true),
            Some(DelayVerdict::WaitMs(wait)) => {
                let ledger = self.ledger_mut();
                // A longer wait would be overruled anyway, and its timer would stay set for ever.
                let until = now.saturating_add(wait.min(ledger.config.starvation_ms).max(1));
                ledger.ask_mut(id).books.deferred = Some((offered, until));
                ledger.timers.set(until, Timer::Pass);
                Outcome::Passed
            }
            Some(skip @ (DelayVerdict::Skip | DelayVerdict::SkipApp)) => {
                self.ledger_mut().agenda.skipped = true;
                if skip == DelayVerdict::Skip { Outcome::Passed } else { Outcome::HoldsApp }
            }
        };
        if self.overrule(Claim::Ask(id), node, |_| Question::Delay { offer }) {
            Ok(false)
        } else {
            Err(waiting)
        }
    }

    fn ask_delay_policy(&mut self, offer: &Offer) -> DelayVerdict {
        let question = || Question::Delay { offer: offer.clone() };
        let app = self.ledger.asks[&offer.ask].app;
        let verdict = self.policies.consult(
            (self.ledger.arm_of(app), Hook::LocalityDelay),
            &self.ledger,
            None,
            question,
            |policy, context| policy.decide_delay(context, offer),
        );
        let verdict = verdict.unwrap_or_else(|| native::decide_delay(offer));
        if self.is_sampled(Hook::LocalityDelay, app) {
            self.copy_decision(question(), Decision::Delay(verdict));
        }
        verdict
    }
}
