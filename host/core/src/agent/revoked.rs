//! Containers that may not be launched, though their tokens have not expired.

use std::collections::VecDeque;

use crate::{ContainerId, Millis};

/// By id. Ids and deadlines rise together, so nearly all the work is at the two ends.
#[derive(Clone, Debug, Default)]
pub(super) struct Revoked(VecDeque<(ContainerId, Millis)>);

impl Revoked {
    pub fn contains(&self, id: ContainerId) -> bool {
        self.0.back().is_some_and(|(newest, _)| id <= *newest)
            && self.0.binary_search_by_key(&id, |(id, _)| *id).is_ok()
    }

    pub fn insert(&mut self, id: ContainerId, until: Millis) {
        match self.0.iter().rposition(|(other, _)| *other <= id) {
            Some(at) if self.0[at].0 == id => {}
            before => self.0.insert(before.map_or(0, |at| at + 1), (id, until)),
        }
    }

    /// One may outstay its token behind an older one, which is harmless.
    pub fn forget_expired(&mut self, now: Millis) {
        while self.0.pop_front_if(|(_, until)| *until <= now).is_some() {}
    }
}
