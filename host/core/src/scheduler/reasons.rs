//! Why each of many asks waits, without asking a policy.

use rustc_hash::FxHashMap;

use super::scan::{Probe, fits_anywhere};
use super::{PendingReason, Scheduler};
use crate::ledger::{Ask, Claim, Node, ShapeId};
use crate::{Ledger, Locality, NodeId};

/// How many nodes one survey may try asks on. That takes a few milliseconds.
const TRIES: usize = 2_000_000;
/// Packing a gang costs about as much as trying it on each node this many times.
const TRIES_FOR_A_GANG: usize = 20;

/// Why an ask would go on waiting even if the cluster were empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    /// Its containers are larger than every node in service.
    TooLarge,
    /// Its class allows none of the nodes in service that are large enough.
    NoMatch,
    /// One container, or its gang, is more than a limit of its queue, its user or its app.
    OverLimit,
    /// Its containers would fit one by one, but not all that its gang needs at once.
    GangTooLarge,
}

impl Misfit {
    /// Its code in the API.
    pub const fn name(self) -> &'static str {
        match self {
            Self::TooLarge => "too-large",
            Self::NoMatch => "no-match",
            Self::OverLimit => "over-limit",
            Self::GangTooLarge => "gang-too-large",
        }
    }
}

/// Finds the reasons that [`Scheduler::explain`] would, at a bounded cost for all asks together. It
/// goes by what the placement policy last said of an ask, and not by what it would say now.
pub struct ReasonSurvey<'a> {
    scheduler: &'a Scheduler,
    has_room: FxHashMap<ShapeId, bool>,
    with_nodes: FxHashMap<ShapeId, Option<Misfit>>,
    has_nodes: bool,
    tries_left: usize,
}

impl Scheduler {
    /// A survey of the books as they are.
    pub fn survey_reasons(&self) -> ReasonSurvey<'_> {
        let (has_room, with_nodes) = Default::default();
        let has_nodes = in_service(self.ledger()).next().is_some();
        ReasonSurvey { scheduler: self, has_room, with_nodes, has_nodes, tries_left: TRIES }
    }
}

impl ReasonSurvey<'_> {
    /// Why an ask waits, unless finding out would take more than is left of the survey's budget.
    pub fn reason(&mut self, ask: &Ask) -> Option<PendingReason> {
        let (scheduler, ledger) = (self.scheduler, self.scheduler.ledger());
        let gang = match ledger.gang_in_need(ask) {
            Some(gang) => {
                self.spend(TRIES_FOR_A_GANG * ledger.nodes().len())?;
                Some(scheduler.gang_status(ask, gang))
            }
            None => None,
        };
        let best =
            self.closest_room(ask)?.map(|level| (ledger.was_refused(Claim::Ask(ask.id)), level));
        Some(scheduler.cause(
            ask,
            gang.as_ref(),
            best,
            !scheduler.protected_ahead_of(ask).is_empty(),
        ))
    }

    /// Why an ask that waits for this reason cannot start, if it cannot. Nothing is said of a cluster
    /// with no node in service.
    pub fn misfit(&mut self, ask: &Ask, reason: Option<PendingReason>) -> Option<Misfit> {
        if !self.has_nodes {
            return None;
        }
        let ledger = self.scheduler.ledger();
        self.misfit_with_nodes(ask).or_else(|| {
            if reason == Some(PendingReason::GangNeverFits) {
                return Some(Misfit::GangTooLarge);
            }
            let need = ledger.need_of(Claim::Ask(ask.id)).filter(|_| ask.is_guaranteed())?;
            (!ledger.is_within_limits_alone(&need)).then_some(Misfit::OverLimit)
        })
    }

    fn misfit_with_nodes(&mut self, ask: &Ask) -> Option<Misfit> {
        let (ledger, shape) = (self.scheduler.ledger(), ask.shape());
        if !self.with_nodes.contains_key(&shape.id) {
            self.spend(ledger.nodes().len())?;
            let mut large_enough = in_service(ledger)
                .filter(|node| ask.spec.size.fits_in(&node.spec.capacity))
                .peekable();
            let misfit = match large_enough.peek() {
                None => Some(Misfit::TooLarge),
                _ => (!large_enough.any(|node| shape.class.allows(&node.spec)))
                    .then_some(Misfit::NoMatch),
            };
            self.with_nodes.insert(shape.id, misfit);
        }
        self.with_nodes[&shape.id]
    }

    fn spend(&mut self, tries: usize) -> Option<()> {
        self.tries_left.checked_sub(tries).map(|left| self.tries_left = left)
    }

    /// The closest level at which a node that the ask may use has room, if any does.
    fn closest_room(&mut self, ask: &Ask) -> Option<Option<Locality>> {
        let (ledger, shape) = (self.scheduler.ledger(), ask.shape());
        let (app, nodes) = (&ledger.apps[&ask.app], ledger.nodes().len());
        if !self.has_room.contains_key(&shape.id) {
            self.spend(nodes)?;
            self.has_room.insert(shape.id, fits_anywhere(ledger, shape));
        }
        if !self.has_room[&shape.id] {
            return Some(None);
        }
        if ledger.accepts_all(ask, app) {
            let wanted = ask.books.hosts.iter().copied();
            let near = wanted.chain(ask.racks.keys().flat_map(|rack| ledger.nodes.in_rack(rack)));
            return Some(self.closest_among(ask, near)?.or(Some(Locality::Any)));
        }
        self.closest_among(ask, ledger.within_reach(Claim::Ask(ask.id), None))
    }

    fn closest_among(
        &mut self,
        ask: &Ask,
        nodes: impl Iterator<Item = NodeId>,
    ) -> Option<Option<Locality>> {
        let (ledger, mut closest) = (self.scheduler.ledger(), None);
        let (app, probe) = (&ledger.apps[&ask.app], Probe::new(ledger, ask.shape()));
        for node in nodes {
            self.spend(1)?;
            if probe.fits(node) && ledger.accepts(ask, app, ledger.node(node)) {
                closest = closest.into_iter().chain([ask.locality(ledger.node(node))]).min();
            }
            if closest == Some(ask.wanted()) {
                break;
            }
        }
        Some(closest)
    }
}

fn in_service(ledger: &Ledger) -> impl Iterator<Item = &Node> {
    ledger.known_nodes().filter(|node| node.live && !node.cordoned)
}
