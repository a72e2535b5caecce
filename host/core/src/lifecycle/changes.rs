//! An app's requests to resize, promote and demote.

use crate::ledger::{Container, Wish};
use crate::refusal::require;
use crate::{
    AppId, Change, ContainerId, Custody, Event, Execution, Ledger, Refusal, Resources, Version,
};

impl Ledger {
    pub(crate) fn change(
        &mut self,
        app: AppId,
        id: ContainerId,
        version: Option<Version>,
        change: Change,
    ) -> Result<(), Refusal> {
        require!(self.config.custody == Custody::Host, Refusal::WrongCustody);
        let container = self.container_in_use(app, id)?;
        let current = container.version;
        require!(version.is_none_or(|named| named == current), Refusal::WrongVersion { current });
        let wish = match change {
            Change::Increase(size) => self.wish_increase(container, &size)?,
            Change::Decrease(size) => return self.decrease(id, &size),
            Change::Promote => {
                require!(!matches!(container.wish, Some(Wish::Promote(_))), Refusal::ChangePending);
                match container.execution {
                    Execution::Opportunistic => Some(Wish::Promote(self.now)),
                    Execution::Guaranteed => container.wish.clone().filter(|w| *w != Wish::Demote),
                }
            }
            Change::Demote => {
                require!(container.devices.is_empty(), Refusal::Opportunistic);
                let wish = (container.execution == Execution::Guaranteed).then_some(Wish::Demote);
                // Otherwise the host would promote it straight back.
                self.edit_container(id, |container| container.promotable = false);
                wish
            }
        };
        self.edit_container(id, |container| {
            container.wish = wish;
            container.demote_if_due();
        });
        Ok(())
    }

    fn wish_increase(
        &self,
        container: &Container,
        size: &Resources,
    ) -> Result<Option<Wish>, Refusal> {
        let size = self.check_resize(container, size)?;
        let current = &container.status.size;
        if size == *current {
            return Ok(None);
        }
        require!(!size.fits_in(current), Refusal::NotLarger { current: current.clone() });
        let capacity = &self.nodes[container.node].spec.capacity;
        require!(size.fits_in(capacity), Refusal::LargerThanNode { capacity: capacity.clone() });
        Ok(Some(Wish::Increase(size)))
    }

    fn decrease(&mut self, id: ContainerId, size: &Resources) -> Result<(), Refusal> {
        let container = &self.containers[&id];
        let (size, current) = (self.check_resize(container, size)?, container.ceiling());
        require!(size != current && size.fits_in(&current), Refusal::NotSmaller { current });
        self.undo_uncollected_increase(id);
        self.edit_container(id, |container| {
            container.wish = None;
            container.issue_update(Some(size));
        });
        Ok(())
    }

    fn check_resize(&self, container: &Container, size: &Resources) -> Result<Resources, Refusal> {
        require!(
            container.execution == Execution::Guaranteed && container.wish != Some(Wish::Demote),
            Refusal::Opportunistic
        );
        let size = self.normalise(size)?;
        require!(self.same_devices(&size, &container.status.size), Refusal::DevicesFixed);
        Ok(size)
    }

    /// Cancels an increase that the app has not collected, and says whether there was one. No token
    /// exists for it, so its room can be freed at once.
    pub(crate) fn undo_uncollected_increase(&mut self, id: ContainerId) -> bool {
        let undone = self.edit_container(id, |container| {
            let undone = container.hold.take_if(|hold| hold.token.is_none()).is_some();
            container.deadline.take_if(|_| undone);
            undone
        });
        self.events.extend(undone.then_some(Event::RolledBack(id)));
        undone
    }
}

impl Container {
    /// A demotion needs no room, so it is issued as soon as earlier changes have settled.
    pub(crate) fn demote_if_due(&mut self) {
        if self.wish == Some(Wish::Demote) && self.is_settled() {
            (self.wish, self.execution) = (None, Execution::Opportunistic);
            self.issue_update(None);
        }
    }
}
