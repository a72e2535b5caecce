//! Whether a claim may have room: the checks that no policy can get round.

use super::{App, Ask, Claim, InternedShape, Ledger, Node};
use crate::{AppId, Execution, Resources, limits};

/// A cluster's own hard rules that depend on what else runs, such as anti-affinity.
pub trait PlacementFilter: std::fmt::Debug + Send + Sync {
    /// Whether the ask's next container may go to this node now.
    fn admits(&self, ledger: &Ledger, ask: crate::AskKey, node: &Node) -> bool;
}

/// Which limit a grant would pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Queue,
    App,
}

impl Ledger {
    /// Whether a node has room for a shape now. `claim` may use its own reservation.
    #[inline]
    pub(crate) fn has_room(
        &self,
        node: &Node,
        shape: &InternedShape,
        claim: Option<Claim>,
    ) -> bool {
        let need = &shape.plain.resources;
        let fits = match shape.plain.execution {
            Execution::Guaranteed => {
                let fits_devices = |resource| node.fits_devices(resource, need.get(resource));
                self.can_charge(node, need, claim) && self.names.devices().all(fits_devices)
            }
            Execution::Opportunistic => {
                node.is_open()
                    && need.fits_in(&node.spec.capacity)
                    && node.books.load.opportunistic_queued < node.spec.queue_limit
            }
        };
        fits && node.books.containers.len() < limits::CONTAINERS_ON_NODE
            && shape.class.allows(&node.spec)
    }

    #[inline]
    pub(crate) fn can_charge(&self, node: &Node, need: &Resources, claim: Option<Claim>) -> bool {
        need.fits_in(&node.books.free)
            && node.is_open()
            && node.books.reservation.as_ref().is_none_or(|kept| Some(kept.claim) == claim)
    }

    /// The rules that are the ask's own and not its shape's.
    pub(crate) fn accepts(&self, ask: &Ask, app: &App, node: &Node) -> bool {
        !app.bars(node)
            && ask.avoided.get(&node.id).is_none_or(|until| *until <= self.now)
            && ask.locality(node) <= ask.spec.widest
            && self.filter.as_ref().is_none_or(|filter| filter.admits(self, ask.key, node))
    }

    /// Whether a claim could use a node, once enough had ended there.
    pub(crate) fn could_use(&self, claim: Claim, node: &Node) -> bool {
        let usable = match claim {
            Claim::Ask(id) => self.asks.get(&id).is_some_and(|ask| {
                ask.pending > 0
                    && ask.spec.size.fits_in(&node.spec.capacity)
                    && ask.spec.class.allows(&node.spec)
                    && self.accepts(ask, &self.apps[&ask.app], node)
            }),
            Claim::Change(id) => self.containers.get(&id).is_some_and(|container| {
                container.node == node.id
                    && container.has_claim()
                    && (container.charge().saturating_add(&container.need()))
                        .fits_in(&node.spec.capacity)
            }),
        };
        usable && node.live && !node.cordoned
    }

    /// Whether an app and its queues may be charged this much more.
    pub(crate) fn check_limits(&self, app: &App, more: &Resources) -> Result<(), Limit> {
        let cluster = &self.nodes.total;
        let passes_max = |queue: &super::Queue| {
            let limit = queue.limit(cluster);
            limit.is_some_and(|limit| !queue.used().saturating_add(more).fits_in(&limit))
        };
        if self.queues.lineage(app.books.queue).any(passes_max) {
            return Err(Limit::Queue);
        }
        let passes_own = |(i, &limit): (usize, &u64)| {
            let used = app.books.charge.get(i).saturating_add(app.books.reserved.get(i));
            limit > 0 && used.saturating_add(more.get(i)) > limit
        };
        if app.spec.limit.amounts().iter().enumerate().any(passes_own) {
            return Err(Limit::App);
        }
        Ok(())
    }

    /// As [`check_limits`](Self::check_limits), for a claim that may have reserved its need.
    pub(crate) fn check_claim(
        &self,
        claim: Claim,
        app: &App,
        need: &Resources,
    ) -> Result<(), Limit> {
        match self.reserved_for(claim) {
            Some(_) => self.check_limits(app, &Resources::ZERO),
            None => self.check_limits(app, need),
        }
    }

    /// How much more an app could be charged, as far as the cluster's size and its limits go.
    pub fn headroom(&self, app: AppId) -> Option<Resources> {
        let (app, cluster) = (self.apps.get(&app)?, &self.nodes.total);
        let queues = self.queues.lineage(app.books.queue);
        let shared = queues
            .filter_map(|queue| Some(queue.limit(cluster)?.saturating_sub(&queue.used())))
            .fold(cluster.saturating_sub(self.charge()), |least, left| least.min(&left));
        let used = app.books.charge.saturating_add(&app.books.reserved);
        let own = |(i, &left): (usize, &u64)| match app.spec.limit.get(i) {
            0 => left,
            limit => left.min(limit.saturating_sub(used.get(i))),
        };
        Some(shared.amounts().iter().enumerate().map(own).collect())
    }
}
