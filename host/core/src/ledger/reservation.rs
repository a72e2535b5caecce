//! Claims that are kept waiting: by smaller ones, which leads to a reservation, or by a policy,
//! which is overruled in the end.

use super::{Claim, Ledger, Node, Timer};
use crate::{AppId, Event, Locality, Millis, Mode, NodeId, Resources};

/// Withheld time is sampled this many times within the starvation limit.
const SAMPLES: Millis = 20;

/// A node that is kept for one claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    /// The claim.
    pub claim: Claim,
    /// Its app.
    pub app: AppId,
    /// What it needs.
    pub size: Resources,
}

/// What a claim has put up with since its last grant. It is not durable.
#[derive(Clone, Debug, Default)]
pub(crate) struct Patience {
    overtaken: u32,
    pub reserved: Option<NodeId>,
    withheld_ms: Millis,
    withheld_at: Option<Millis>,
    recheck_at: Millis,
    /// Stays set until the claim is met in full, so that one episode is one fault.
    overruled: bool,
}

impl Ledger {
    pub(crate) fn reserved_for(&self, claim: Claim) -> Option<NodeId> {
        self.patience.get(&claim)?.reserved
    }

    pub(crate) fn note_overtaken(&mut self, claim: Claim, node: NodeId) {
        if self.could_use(claim, &self.nodes[node]) {
            let patience = self.patience.entry(claim).or_default();
            patience.overtaken = patience.overtaken.saturating_add(1);
        }
    }

    /// For a claim that found no room and is within its limits: reserves the node that is nearest
    /// to having room, if the claim has been overtaken often enough.
    pub(crate) fn reserve_if_due(&mut self, claim: Claim, only: Option<NodeId>) {
        let (overtaken, reserved) =
            self.patience.get(&claim).map_or((0, None), |p| (p.overtaken, p.reserved));
        let most = (f64::from(self.nodes.live) * self.config.reserved_share).ceil() as usize;
        if reserved.is_some()
            || overtaken < self.config.reserve_after
            || self.reserved.len() >= most
        {
            return;
        }
        let (app, size, ask) = match claim {
            Claim::Ask(id) => (self.asks[&id].app, self.asks[&id].spec.size.clone(), Some(id)),
            Claim::Change(id) => (self.containers[&id].app, self.containers[&id].need(), None),
        };
        let distance = |node: &&Node| {
            let short = size.saturating_sub(&node.books.free).dominant_share(&node.spec.capacity);
            let locality = ask.map_or(Locality::Any, |id| self.asks[&id].locality(node));
            (locality, short.to_bits(), node.books.tiebreak)
        };
        let nodes = only.map_or(self.nodes.all(), |id| std::slice::from_ref(&self.nodes[id]));
        let usable = |node: &&Node| {
            node.is_open() && node.books.reservation.is_none() && self.could_use(claim, node)
        };
        let Some(node) = nodes.iter().filter(usable).min_by_key(distance).map(|node| node.id)
        else {
            // Counting afresh keeps a hopeless claim from scanning the cluster in every pass.
            self.patience.entry(claim).and_modify(|p| p.overtaken *= u32::from(only.is_some()));
            return;
        };
        self.post_reserved(app, |total| total.add(&size));
        self.nodes[node].books.reservation = Some(Reservation { claim, app, size });
        self.nodes.touch(node);
        self.reserved.insert(node);
        self.patience.entry(claim).or_default().reserved = Some(node);
        self.events.push(Event::Reserved(node));
    }

    pub(crate) fn unreserve(&mut self, node: NodeId) {
        let Some(Reservation { claim, app, size }) = self.nodes[node].books.reservation.take()
        else {
            return;
        };
        self.post_reserved(app, |total| total.remove(&size));
        self.reserved.remove(&node);
        self.patience.entry(claim).and_modify(|p| (p.reserved, p.overtaken) = (None, 0));
        self.nodes.touch(node);
        self.wake_node(node);
    }

    fn post_reserved(&mut self, app: AppId, edit: impl Fn(&mut Resources)) {
        edit(&mut self.app_books(app).reserved);
        self.queues.post(self.queue_of(app), &self.nodes.total, |queue| edit(&mut queue.reserved));
    }

    /// Ends a node's reservation if its claim can no longer use the node, or is past a limit.
    pub(crate) fn review_reservation(&mut self, id: NodeId) {
        let node = &self.nodes[id];
        let stands = |kept: &Reservation| {
            let within = self.check_limits(&self.apps[&kept.app], &Resources::ZERO).is_ok();
            within && self.could_use(kept.claim, node)
        };
        if !node.books.reservation.as_ref().is_none_or(stands) {
            self.unreserve(id);
        }
    }

    /// After a change to the nodes, a limit or a blacklist.
    pub(crate) fn review_reservations(&mut self) {
        self.reserved.clone().into_iter().for_each(|node| self.review_reservation(node));
    }

    /// For a claim that has been met, withdrawn or replaced.
    pub(crate) fn forget_claim(&mut self, claim: Claim) {
        if let Some(node) = self.patience.remove(&claim).and_then(|patience| patience.reserved) {
            self.unreserve(node);
        }
    }

    /// For a claim that is granted one container and may want more.
    pub(crate) fn note_served(&mut self, claim: Claim) {
        let overruled = self.is_overruled(claim);
        self.forget_claim(claim);
        if overruled {
            self.patience.entry(claim).or_default().overruled = true;
        }
    }

    pub(crate) fn is_overruled(&self, claim: Claim) -> bool {
        self.patience.get(&claim).is_some_and(|patience| patience.overruled)
    }

    /// Notes that a policy keeps a claim from room, and says whether it is now overruled.
    ///
    /// A pass never reaches a claim that has no room, so nothing marks when a cluster fills up.
    /// Time is therefore counted only between sightings that are close together.
    pub(crate) fn note_withheld(&mut self, claim: Claim, node: NodeId) -> bool {
        let (now, limit) = (self.now, self.config.starvation_ms);
        let sample = (limit / SAMPLES).max(1);
        let close = match self.config.mode {
            Mode::Continuous => 2 * sample,
            Mode::Heartbeat => self.nodes[node].books.report_gap.max(2 * sample),
        };
        let patience = self.patience.entry(claim).or_default();
        let gap = patience.withheld_at.replace(now).map(|last| now - last);
        patience.withheld_ms += gap.filter(|gap| *gap <= close).unwrap_or(0);
        patience.overruled = patience.withheld_ms >= limit;
        if !patience.overruled && patience.recheck_at <= now {
            patience.recheck_at = now + sample;
            self.timers.insert((patience.recheck_at, Timer::Pass));
        }
        patience.overruled
    }
}
