//! Whether an app and its queues may be charged more.

use super::{Account, App, Claim, Ledger};
use crate::{AppId, QueueId, Resources};

/// Which limit a grant would pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The maximum of this queue, which is the app's or one above it.
    Queue(QueueId),
    /// The app's own limit.
    App,
}

impl App {
    /// Its limit, with all of the cluster in place of each resource for which it sets none.
    pub(crate) fn limit_in(&self, cluster: &Resources) -> Resources {
        let limit = |(index, all): (usize, &u64)| match self.spec.limit.get(index) {
            0 => *all,
            limit => limit,
        };
        cluster.amounts().iter().enumerate().map(limit).collect()
    }
}

impl Ledger {
    /// Whether an app and its queues may be charged this much more.
    #[inline]
    pub(crate) fn check_limits(&self, app: &App, more: &Resources) -> Result<(), Limit> {
        self.check_use(app, |account| account.used().saturating_add(more))
    }

    /// As [`check_limits`](Self::check_limits), for a claim that may have reserved its need.
    #[inline]
    pub(crate) fn check_claim(
        &self,
        claim: Claim,
        app: &App,
        need: &Resources,
    ) -> Result<(), Limit> {
        let is_reserved = !self.reservations.nodes_of(claim).is_empty();
        self.check_limits(app, if is_reserved { &Resources::ZERO } else { need })
    }

    /// Whether an app and its queues could be charged this much if they had nothing else.
    pub(crate) fn is_within_limits_alone(&self, app: AppId, size: &Resources) -> bool {
        self.check_use(&self.apps[&app], |_| size.clone()).is_ok()
    }

    /// Whether an app and its queues will be within their limits once what is ending has ended.
    pub(super) fn check_limits_after_releases(&self, app: &App) -> Result<(), Limit> {
        self.check_use(app, |account| account.used().saturating_sub(&account.releasing))
    }

    /// Whether an app or one of its queues is past a limit only until what is ending has ended.
    pub(crate) fn awaits_release(&self, app: AppId) -> bool {
        let app = &self.apps[&app];
        self.check_limits(app, &Resources::ZERO).is_err()
            && self.check_limits_after_releases(app).is_ok()
    }

    #[inline]
    fn check_use(&self, app: &App, used: impl Fn(&Account) -> Resources) -> Result<(), Limit> {
        for &id in &self.queues[app.books.queue].path {
            let (queue, cluster) = (&self.queues[id], self.capacity());
            if queue.limit(cluster).is_some_and(|limit| !used(queue.account()).fits_in(&limit)) {
                return Err(Limit::Queue(id));
            }
        }
        let passes = |(i, &limit): (usize, &u64)| limit > 0 && used(app.account()).get(i) > limit;
        if app.spec.limit.amounts().iter().enumerate().any(passes) {
            return Err(Limit::App);
        }
        Ok(())
    }

    /// How much more an app could be charged, as far as the cluster's size and its limits go.
    pub fn headroom(&self, app: AppId) -> Option<Resources> {
        let (app, cluster) = (self.apps.get(&app)?, self.capacity());
        let queues = self.queues.lineage(app.books.queue);
        let shared = queues
            .filter_map(|queue| Some(queue.limit(cluster)?.saturating_sub(&queue.account().used())))
            .fold(cluster.saturating_sub(self.charge()), |least, left| least.min(&left));
        let used = app.account().used();
        let own = |(i, &left): (usize, &u64)| match app.spec.limit.get(i) {
            0 => left,
            limit => left.min(limit.saturating_sub(used.get(i))),
        };
        Some(shared.amounts().iter().enumerate().map(own).collect())
    }
}
