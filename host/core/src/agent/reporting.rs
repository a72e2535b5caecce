//! Reports to the host, and its replies. Either may be lost, repeated or late.

use super::{Membership, NodeAgent, Phase};
use crate::{Exit, Order, Refusal, Reply, Report, Row, Sighting};

impl NodeAgent {
    /// Whether it has something to tell the host that the host has not acknowledged.
    pub fn has_news(&self) -> bool {
        self.membership != Membership::Registered
            || self.spec_news.is_some()
            || !self.news.is_empty()
    }

    /// Its next report: what has changed or, if `complete`, everything.
    pub fn report(&mut self, complete: bool) -> Report {
        self.sequence += 1;
        let joining = self.membership == Membership::Joining;
        let complete = complete || joining;
        // A host that does not know it would take a description for a wish to join.
        let has_new_spec = self.spec_news.is_some() && self.membership != Membership::Expired;
        let live = |id| {
            let tenant = self.tenants.get(id)?;
            let origin = joining.then(|| Box::new(tenant.origin.clone()));
            Some(Row { container: *id, sighting: tenant.sighting(), origin })
        };
        let changed = self.news.iter().filter_map(|(id, (_, exit))| match exit {
            Some(exit) => {
                Some(Row { container: *id, sighting: Sighting::Gone(*exit), origin: None })
            }
            None => live(id).filter(|_| !complete),
        });
        let all = self.tenants.keys().take_while(|_| complete).filter_map(live);
        Report {
            node: self.name.clone(),
            incarnation: self.incarnation,
            epoch: self.epoch,
            sequence: self.sequence,
            spec: (joining || has_new_spec).then(|| self.spec.clone()),
            complete,
            rows: changed.chain(all).collect(),
            ..Report::default()
        }
    }

    /// Takes the host's answer to any of its reports.
    pub fn hear(&mut self, answer: &Result<Reply, Refusal>) {
        match (answer, self.membership) {
            (Ok(reply), _)
                if (reply.epoch, reply.incarnation) == (self.epoch, self.incarnation) =>
            {
                self.take_reply(reply);
            }
            (_, Membership::Expired) => {}
            (Err(Refusal::NodeExpired { incarnation }), _) if *incarnation == self.incarnation => {
                self.membership = Membership::Expired;
                let all: Vec<_> = self.tenants.keys().copied().collect();
                all.into_iter().for_each(|id| self.stop(id, Exit::Lost));
            }
            (Err(Refusal::WrongEpoch { current }), _) if *current > self.epoch => {
                self.membership = Membership::Adopting(*current);
            }
            (Err(Refusal::UnknownNode { .. }), Membership::Registered) => {
                self.membership = Membership::Joining;
            }
            _ => {}
        }
        self.balance();
    }

    fn take_reply(&mut self, reply: &Reply) {
        if self.membership == Membership::Joining {
            self.membership = Membership::Registered;
        }
        self.news.retain(|_, (first_in, _)| *first_in > reply.sequence);
        self.spec_news.take_if(|first_in| *first_in <= reply.sequence);
        reply.orders.iter().for_each(|order| self.obey(order));
    }

    /// An order that cannot be carried out now is dropped, since the host repeats it.
    fn obey(&mut self, order: &Order) {
        match *order {
            Order::Kill { container, .. } if self.tenants.contains_key(&container) => {
                self.stop(container, Exit::Killed);
            }
            Order::Kill { container, until } => {
                self.revoke(container, until);
                self.news.entry(container).or_insert((self.sequence + 1, Some(Exit::Killed)));
            }
            Order::Update { container, version, ref ceiling, execution } => {
                let Some(tenant) = self.tenants.get_mut(&container) else { return };
                let busy = tenant.resizing.is_some() || matches!(tenant.phase, Phase::Stopping(_));
                if busy || version <= tenant.status.version {
                    return;
                }
                tenant.status.execution = execution;
                let size = &tenant.status.size;
                let size = ceiling.as_ref().map_or_else(|| size.clone(), |most| most.min(size));
                self.resize(container, version, size);
            }
        }
    }

    /// Moves on from adopting an epoch, or from expiry, once nothing is in the way.
    pub(super) fn rejoin_if_ready(&mut self) {
        match self.membership {
            Membership::Adopting(epoch) if self.tenants.values().all(|t| t.resizing.is_none()) => {
                self.epoch = epoch;
            }
            Membership::Expired if self.tenants.is_empty() => {
                self.incarnation += 1;
                self.news.clear();
            }
            _ => return,
        }
        self.membership = Membership::Joining;
    }
}
