//! What each device of a node is expected to have free.
//!
//! The timeline counts amounts, which is exact while devices are taken whole. On a node where they
//! are shared, this works the room out from the containers and the pencils.

use super::Forecast;
use super::releases::release_time;
use super::timeline::{Span, UNKNOWN};
use crate::ledger::{Container, Node};
use crate::scheduler::room::DeviceRoom;
use crate::{Devices, Ledger, Millis, NodeId, Resources};

/// A container with devices that is being fitted in, and is not in the books yet.
pub struct Newcomer {
    pub node: NodeId,
    pub size: Resources,
    pub devices: Devices,
    pub span: Span,
}

impl Forecast {
    /// The least that is free during a span, or `None` if the pencils themselves do not fit.
    pub(super) fn devices_during(
        &self,
        ledger: &Ledger,
        node: &Node,
        span: Span,
    ) -> Option<DeviceRoom> {
        if !self.shares_devices(ledger, node) {
            return Some(DeviceRoom::default());
        }
        let pencils = self.pencils.get(&node.id).into_iter().flatten();
        let starts = pencils.map(|((promise, _), _)| self.promises[*promise].span.from);
        let first = self.devices_at(ledger, node, span.from)?;
        (starts.filter(|start| span.contains(*start)))
            .try_fold(first, |least, start| Some(least.min(&self.devices_at(ledger, node, start)?)))
    }

    fn shares_devices(&self, ledger: &Ledger, node: &Node) -> bool {
        let sizes = node.containers().iter().map(|id| &ledger.containers[id].status.size);
        let mut sizes = sizes.chain(self.newcomer.iter().map(|own| &own.size));
        ledger.names().devices().any(|resource| node.spec.capacity.get(resource) > 0)
            && (self.pencils_split_devices || sizes.any(|size| ledger.splits_device(size)))
    }

    fn devices_at(&self, ledger: &Ledger, node: &Node, at: Millis) -> Option<DeviceRoom> {
        let has_ended = |own: &&Container| match own.expected_end {
            Some(_) => release_time(own, ledger.now) <= at,
            None => at == UNKNOWN && self.released_unestimated.contains(&own.id),
        };
        let mut room = DeviceRoom::now(ledger, node);
        for ended in node.containers().iter().map(|id| &*ledger.containers[id]).filter(has_ended) {
            room.give(&ended.status.size, &ended.devices);
        }
        let newcomer = self.newcomer.iter().filter(|own| own.node == node.id);
        for Newcomer { size, devices, .. } in newcomer.filter(|own| own.span.contains(at)) {
            room.take(size, devices);
        }
        let mut pencils = self.pencils.get(&node.id).into_iter().flatten();
        let all_fit = pencils.all(|&((promise, group), count)| {
            let promise = &self.promises[promise];
            !promise.span.contains(at) || room.take_many(&promise.need.groups[group].size, count)
        });
        all_fit.then_some(room)
    }
}
