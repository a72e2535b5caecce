//! Containers that may not be launched, though their tokens have not expired.

use std::collections::VecDeque;

use crate::{ContainerId, Millis};

/// They are in order of id. Ids and deadlines rise together, so nearly every change is at an end.
#[derive(Clone, Debug, Default)]
pub(super) struct Revoked {
    ids: VecDeque<(ContainerId, Millis)>,
    /// Nothing can be forgotten before this, so most ticks of the clock need not read the list.
    unchanged_until: Millis,
}

impl Revoked {
    pub fn contains(&self, id: ContainerId) -> bool {
        self.ids.back().is_some_and(|(newest, _)| id <= *newest)
            && self.ids.binary_search_by_key(&id, |(id, _)| *id).is_ok()
    }

    pub fn insert(&mut self, id: ContainerId, until: Millis) {
        self.unchanged_until = self.unchanged_until.min(until);
        match self.ids.iter().rposition(|(other, _)| *other <= id) {
            Some(at) if self.ids[at].0 == id => {}
            before => self.ids.insert(before.map_or(0, |at| at + 1), (id, until)),
        }
    }

    /// An id may be kept past its token's expiry while a lower id is still kept, which is harmless.
    pub fn forget_expired(&mut self, now: Millis) {
        if now >= self.unchanged_until {
            while self.ids.pop_front_if(|(_, until)| *until <= now).is_some() {}
            self.unchanged_until = self.ids.front().map_or(Millis::MAX, |(_, until)| *until);
        }
    }
}
