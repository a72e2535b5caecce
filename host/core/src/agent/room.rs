//! Physical room on a node: who starts, who waits, and who is evicted.

use super::{Action, NodeAgent, Phase, Tenant};
use crate::{ContainerId, Exit, Resources};

impl NodeAgent {
    /// Runs after every change.
    pub(super) fn balance(&mut self) {
        self.unsettled.retain(|id| self.tenants.get(id).is_some_and(|tenant| !tenant.is_settled()));
        if self.unsettled_tenants().any(|(_, tenant)| !tenant.is_guaranteed()) {
            self.evict();
            if self.admit_guaranteed() {
                self.admit_opportunistic();
            }
            self.shed();
        } else if !self.unsettled.is_empty() {
            self.admit_guaranteed();
        }
        self.rejoin_if_ready();
    }

    fn unsettled_tenants(&self) -> impl Iterator<Item = (ContainerId, &Tenant)> {
        self.unsettled.iter().filter_map(|id| Some((*id, &**self.tenants.get(id)?)))
    }

    /// Those of the unsettled tenants that are chosen, oldest first.
    fn in_turn(&self, chosen: impl Fn(&Tenant) -> bool) -> Vec<ContainerId> {
        let mut ids: Vec<_> =
            self.unsettled_tenants().filter(|t| chosen(t.1)).map(|t| t.0).collect();
        ids.sort_by_key(|id| self.tenants[id].turn);
        ids
    }

    fn opportunistic(&self, phase: Phase) -> Vec<ContainerId> {
        self.in_turn(|tenant| !tenant.is_guaranteed() && tenant.phase == phase)
    }

    /// What processes have now, those that are stopping included.
    fn in_use(&self) -> Resources {
        let started = self.tenants.values().filter(|tenant| tenant.phase != Phase::Queued);
        started.fold(Resources::ZERO, |total, tenant| match &tenant.resizing {
            Some(change) if change.started => total.saturating_add(&tenant.ceiling()),
            _ => total.saturating_add(&tenant.status.size),
        })
    }

    /// Makes way for all guaranteed work: newest first, and no more than is needed.
    fn evict(&mut self) {
        let running = self.opportunistic(Phase::Running);
        if running.is_empty() {
            return;
        }
        let staying = self.tenants.values().filter(|tenant| match tenant.phase {
            Phase::Queued => tenant.is_guaranteed(),
            Phase::Running => true,
            Phase::Stopping(_) => false,
        });
        let mut wanted = staying.fold(Resources::ZERO, |sum, t| sum.saturating_add(&t.ceiling()));
        let excess = |wanted: &Resources| wanted.saturating_sub(&self.spec.capacity);
        let size = |id: &ContainerId| self.tenants[id].ceiling();
        let mut victims = Vec::new();
        for id in running.iter().rev() {
            if !excess(&wanted).min(&size(id)).is_zero() {
                wanted = wanted.saturating_sub(&size(id));
                victims.push(*id);
            }
        }
        // Evicting a large old container may have made it needless to evict a small new one.
        victims.reverse();
        victims.retain(|id| {
            let spared = wanted.saturating_add(&size(id));
            let needed = excess(&spared) != excess(&wanted);
            if !needed {
                wanted = spared;
            }
            needed
        });
        victims.into_iter().for_each(|id| self.stop(id, Exit::Evicted));
    }

    /// Starts and resizes guaranteed containers, and says whether none is left waiting.
    ///
    /// They wait only for evictions. The host has charged them, so one never waits for another.
    fn admit_guaranteed(&mut self) -> bool {
        let waiting = self.in_turn(|tenant| {
            let unstarted = tenant.resizing.as_ref().is_some_and(|change| !change.started);
            unstarted || (tenant.is_guaranteed() && tenant.phase == Phase::Queued)
        });
        let leaving = |t: &Tenant| !t.is_guaranteed() && matches!(t.phase, Phase::Stopping(_));
        let evicting = self.unsettled_tenants().any(|(_, tenant)| leaving(tenant));
        let mut all_admitted = true;
        for id in waiting {
            let tenant = &self.tenants[&id];
            let more = match tenant.phase {
                Phase::Queued => tenant.ceiling(),
                _ => tenant.ceiling().saturating_sub(&tenant.status.size),
            };
            if !evicting || self.has_room(&more) {
                self.proceed(id);
            } else {
                all_admitted = false;
            }
        }
        all_admitted
    }

    fn has_room(&self, more: &Resources) -> bool {
        more.fits_in(&self.spec.capacity.saturating_sub(&self.in_use()))
    }

    /// First come, first served, so that a large one is not starved.
    fn admit_opportunistic(&mut self) {
        for id in self.opportunistic(Phase::Queued) {
            let size = &self.tenants[&id].status.size;
            if !size.fits_in(&self.spec.capacity) {
                self.stop(id, Exit::Shed);
            } else if self.has_room(size) {
                self.proceed(id);
            } else {
                return;
            }
        }
    }

    fn shed(&mut self) {
        let beyond =
            self.opportunistic(Phase::Queued).into_iter().skip(self.spec.queue_limit as usize);
        beyond.for_each(|id| self.stop(id, Exit::Shed));
    }

    fn proceed(&mut self, id: ContainerId) {
        let Some(tenant) = self.tenants.get_mut(&id) else { return };
        if let Some(change) = &mut tenant.resizing {
            change.started = true;
            self.actions.push_back(Action::Resize(id, change.size.clone()));
        } else {
            self.turns += 1;
            (tenant.phase, tenant.turn) = (Phase::Running, self.turns);
            self.actions.push_back(Action::Start(id));
            self.note(id);
        }
    }
}
