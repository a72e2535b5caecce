//! Which blocked claims are protected, and what the work behind them may still have.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::Scheduler;
use super::first_fit::could_ever_fit;
use super::forecast::{Forecast, Span};
use super::offer::{OfferScope, Outcome};
use super::topology::Topologies;
use crate::ledger::{Claim, Lane, Move, Need};
use crate::{Devices, Ledger, Millis, Mode, NodeId, Overtaking, QueueId, Resources, Violation};

/// Under `free`, how many gangs that are short of their minimum are protected at once.
const REFILLS_PROTECTED: usize = 32;

/// The claims that the latest pass has protected.
#[derive(Default)]
pub(super) struct Protection {
    /// In the order in which they were blocked.
    claims: Vec<Claim>,
    /// Under `free`, the one that has been overtaken too often. It stays so from pass to pass.
    pub gathering: Option<Claim>,
    /// Under `never`, the queues whose maximum stops a claim, and so all that is behind it there.
    pub closed_queues: BTreeMap<QueueId, Claim>,
    /// It is made only when some other work has room, and holds this many of the claims.
    forecast: Option<(Forecast, usize)>,
    /// Whether any work that had room has been held back.
    has_held_back: bool,
    /// Whether the order policy has held an app back.
    pub awaits_key: bool,
}

impl Protection {
    /// For a new pass, which finds the blocked claims afresh.
    #[inline]
    pub fn clear(&mut self) {
        self.claims.clear();
        self.closed_queues.clear();
        (self.forecast, self.has_held_back, self.awaits_key) = (None, false, false);
    }

    #[inline]
    pub fn claims(&self) -> &[Claim] {
        &self.claims
    }

    /// Whether the next claim that is blocked would be protected, however long it has waited.
    #[inline]
    pub fn wants_more(&self, ledger: &Ledger) -> bool {
        match ledger.config.overtaking {
            Overtaking::Free => false,
            Overtaking::Never => self.claims.is_empty(),
            Overtaking::Backfill => self.claims.len() < ledger.config.backfill_depth as usize,
        }
    }

    /// Whether nothing more may be charged in this pass.
    #[inline]
    pub fn stops_all(&self, ledger: &Ledger) -> bool {
        !self.claims.is_empty() && ledger.config.overtaking == Overtaking::Never
    }

    /// The claim that all of a queue waits behind.
    #[inline]
    pub fn closer_of(&self, ledger: &Ledger, queue: QueueId) -> Option<Claim> {
        if self.closed_queues.is_empty() {
            return None;
        }
        ledger.queues[queue].path.iter().find_map(|above| self.closed_queues.get(above).copied())
    }

    /// Whether a claim that other work was kept behind has gone, which calls for a pass. In
    /// heartbeat mode, the next report brings one.
    #[inline]
    pub fn has_lapsed(&self, ledger: &Ledger) -> bool {
        let mut ahead = self.claims.iter().chain(self.closed_queues.values());
        ahead.any(|claim| !ledger.is_waiting(*claim)) && ledger.config.mode == Mode::Continuous
    }

    /// Whether a claim must fit the forecast. Under `free`, a gang that is to be refilled need not.
    #[inline]
    pub fn binds(&self, ledger: &Ledger, claim: Claim) -> bool {
        let is_exempt = || ledger.config.overtaking == Overtaking::Free && ledger.is_refill(claim);
        !self.claims.is_empty() && !is_exempt()
    }

    /// The forecast, with every protected claim in it. No what-if may be under way, unless this has
    /// been called since the books last changed.
    pub fn forecast(&mut self, ledger: &Ledger, topologies: &mut Topologies) -> &mut Forecast {
        self.forecast.take_if(|(forecast, _)| !forecast.is_current(ledger));
        let (forecast, promised) = self.forecast.get_or_insert_with(|| (Forecast::new(ledger), 0));
        for claim in &self.claims[std::mem::replace(promised, self.claims.len())..] {
            forecast.promise(ledger, topologies, *claim);
        }
        forecast
    }

    /// Keeps what has been entered in the forecast.
    pub fn commit(&mut self) {
        self.forecast.iter_mut().for_each(|(forecast, _)| forecast.commit());
    }

    /// Takes back what has been entered in the forecast since it was last kept.
    pub fn roll_back(&mut self, ledger: &Ledger) {
        self.forecast.iter_mut().for_each(|(forecast, _)| forecast.roll_back(ledger));
    }

    /// After a grant that the forecast has not been told of.
    pub fn drop_forecast(&mut self) {
        self.forecast = None;
    }

    /// A copy, whose forecast can be made without touching the scheduler.
    pub fn of_same_claims(&self) -> Self {
        Self { claims: self.claims.clone(), ..Self::default() }
    }
}

/// Keeps a search to the nodes where one container fits the forecast.
pub(super) struct Backfiller<'a> {
    ledger: &'a Ledger,
    forecast: RefCell<&'a mut Forecast>,
    size: &'a Resources,
    span: Span,
    /// Whether it has refused a node that has room.
    pub has_refused: Cell<bool>,
}

impl<'a> Backfiller<'a> {
    pub fn new(
        ledger: &'a Ledger,
        forecast: &'a mut Forecast,
        size: &'a Resources,
        span: Span,
    ) -> Self {
        Self { ledger, forecast: RefCell::new(forecast), size, span, has_refused: Cell::new(false) }
    }

    pub fn admits(&self, node: NodeId) -> bool {
        let admits = self.forecast.borrow_mut().admits(self.ledger, node, self.size, self.span);
        self.has_refused.set(self.has_refused.get() || !admits);
        admits
    }
}

impl Ledger {
    fn is_waiting(&self, claim: Claim) -> bool {
        match claim {
            Claim::Ask(id) => self.asks.get(&id).is_some_and(|ask| ask.lane().is_some()),
            Claim::Change(id) => self.container(id).is_some_and(|own| own.has_claim()),
        }
    }

    fn is_refill(&self, claim: Claim) -> bool {
        let lane = claim.ask().and_then(|id| self.asks.get(&id)?.lane());
        matches!(lane, Some(Lane::Refill(..)))
    }

    /// Whether, under `free`, an overtaken claim gathers room by a forecast and does not close a
    /// node. A gang needs more than one node. Where asks have estimates, a forecast lets short work
    /// use the room meanwhile.
    pub(super) fn gathers(&self, claim: Claim) -> bool {
        claim.ask().map(|id| &self.asks[&id]).is_some_and(|ask| {
            self.gang_in_need(ask).is_some()
                || (ask.spec.estimate_ms.is_some() && self.config.mode == Mode::Continuous)
        })
    }
}

impl Scheduler {
    /// Protects a claim that is blocked, if the rule for overtaking calls for that. A claim that
    /// could never fit is never protected, since it would keep room for nothing.
    pub(super) fn protect(&mut self, claim: Claim) -> bool {
        let (ledger, protection) = (&*self.ledger, &self.protection);
        let is_free = ledger.config.overtaking == Overtaking::Free;
        let is_refill = is_free && ledger.is_refill(claim);
        let is_wanted = match is_free {
            false => protection.wants_more(ledger),
            _ if ledger.config.reserved_share == 0.0 => false,
            _ if is_refill => protection.claims.len() < REFILLS_PROTECTED,
            _ => protection.gathering.is_none() && ledger.is_due(claim),
        };
        let is_protected = is_wanted && self.could_ever_fit(claim);
        if is_protected {
            self.protection.claims.push(claim);
            if is_free && !is_refill {
                self.protection.gathering = Some(claim);
            }
        }
        is_protected
    }

    /// Whether a claim would be granted if nothing else ran. One that is held back would not be.
    pub(super) fn could_ever_fit(&mut self, claim: Claim) -> bool {
        self.ledger.need_of(claim).is_some_and(|need| {
            !self.ledger.is_held_by_order(need.app)
                && could_ever_fit(&self.ledger, &mut self.topologies, &need)
        })
    }

    /// Under `free`, the claim that is gathering room has the first turn of each pass.
    pub(super) fn offer_to_gathering(&mut self, scope: OfferScope) -> bool {
        let Some(claim) = self.protection.gathering.take() else { return false };
        if !self.ledger.is_waiting(claim) || !self.ledger.is_due(claim) {
            return false;
        }
        match self.offer(claim, OfferScope { fresh: false, ..scope }) {
            Outcome::Granted { .. } => return true,
            Outcome::NoRoom { .. } | Outcome::QueueFull(_) => _ = self.protect(claim),
            _ => {}
        }
        false
    }

    /// The outcome for a claim that has room, and would delay a protected one there.
    pub(super) fn hold_back(&mut self, span: Span, for_anyone: bool) -> Outcome {
        self.protection.has_held_back = true;
        let forecast = self.protection.forecast(&self.ledger, &mut self.topologies);
        Outcome::Behind { unless_within: for_anyone.then(|| forecast.longest_to_try(span)) }
    }

    /// Whether one step may be taken beside the protected claims. If so, the forecast counts it.
    pub(super) fn fits_forecast(&mut self, step: &Move) -> bool {
        let ledger = &*self.ledger;
        let (owner, size, estimate_ms) = match step {
            _ if self.protection.claims.is_empty() => return true,
            Move::Evict(_) => return true,
            Move::Place(placement) => match &*ledger.asks[&placement.ask] {
                ask if !ask.is_guaranteed() => return true,
                ask => ((ask.app, placement.node), ask.spec.size.clone(), ask.spec.estimate_ms),
            },
            Move::Increase(id) | Move::Promote(id) => {
                let own = &ledger.containers[id];
                ((own.app, own.node), own.need(), own.time_left(ledger.now))
            }
        };
        if self.protection.stops_all(ledger) {
            return false;
        }
        let forecast = self.protection.forecast(ledger, &mut self.topologies);
        let devices = if let Move::Place(own) = step { &own.devices } else { &Devices::new() };
        let fits = forecast.take(ledger, owner, &size, devices, Span::new(ledger.now, estimate_ms));
        match step {
            _ if !fits => forecast.roll_back(ledger),
            Move::Place(_) => forecast.commit(),
            // The forecast would release the container's new size, and also what it was just told.
            _ => self.protection.drop_forecast(),
        }
        self.protection.has_held_back |= !fits;
        fits
    }

    /// Calls for a pass at the first time at which the clock alone could let held work go.
    pub(super) fn plan_next_look(&mut self) {
        let (ledger, Protection { claims, forecast, has_held_back, awaits_key, .. }) =
            (&*self.ledger, &self.protection);
        let starts = forecast.iter().filter(|_| *has_held_back).flat_map(|own| own.0.starts());
        let is_ordered = ledger.config.overtaking != Overtaking::Free && !claims.is_empty();
        let keys_matter = *awaits_key || (is_ordered && !ledger.containers.is_empty());
        let again = ledger.keys.next_again().filter(|_| keys_matter);
        let next = starts.map(|(_, start)| start).chain(again).filter(|at| *at > ledger.now).min();
        self.ledger_mut().timers.replan(next);
    }

    /// The first of these protected claims that a need would delay, as far as amounts tell.
    pub(super) fn first_delayed_by(&self, need: &Need, ahead: &[Claim]) -> Option<Claim> {
        let (ledger, mut topologies) = (&*self.ledger, Topologies::default());
        let (mut forecast, (last, others)) = (Forecast::new(ledger), ahead.split_last()?);
        let is_delayed = |claim: &&Claim| {
            forecast.promise(ledger, &mut topologies, **claim);
            !forecast.has_room_for(ledger, need)
        };
        others.iter().find(is_delayed).or(Some(last)).copied()
    }

    /// The protected claims, in order, each with its expected start if the estimates give one.
    pub fn expected_starts(&self) -> Vec<(Claim, Option<Millis>)> {
        let mut copy = self.protection.of_same_claims();
        let forecast = copy.forecast(&self.ledger, &mut Topologies::default());
        let waiting =
            self.protection.claims.iter().filter(|own| self.ledger.need_of(**own).is_some());
        waiting.map(|claim| (*claim, forecast.expected_start(*claim))).collect()
    }

    /// As [`Ledger::audit`], and also that no grant has delayed a protected claim.
    pub fn audit(&self) -> Vec<Violation> {
        let forecasts = self.protection.forecast.iter().map(|(forecast, _)| forecast);
        let current = forecasts.filter(|forecast| forecast.is_current(&self.ledger));
        current
            .flat_map(|forecast| forecast.audit(&self.ledger))
            .chain(self.ledger.audit())
            .collect()
    }
}
