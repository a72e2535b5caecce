//! Whether an app, its user and its queues may be charged more.

use super::allowance::Allowance;
use super::{Account, App, Ask, Claim, Footing, Ledger, Need, Queue};
use crate::refusal::require;
use crate::{AppId, QueueId, Resources};

/// Which limit a grant would pass. Each queue here is the app's, or one above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The maximum of this queue.
    Queue(QueueId),
    /// The amounts that this queue allows each user.
    User(QueueId),
    /// The number of apps that this queue lets each user run.
    UserApps(QueueId),
    /// A user's part of this queue, by YARN's rule.
    UserShare(QueueId),
    /// The app's own limit.
    App,
}

impl Ledger {
    /// The most that a queue's charge and reservations may come to. It is `u64::MAX` for a resource
    /// that the queue's maximum leaves out.
    #[inline]
    pub fn queue_limit(&self, queue: &Queue) -> Option<Resources> {
        self.queues.limit(queue)
    }

    /// The most that a queue could have, by the cluster's size and its own and its parents' limits.
    pub(super) fn reach_of(&self, queue: &Queue) -> Resources {
        let limits = self.queues.lineage(queue.id()).filter_map(|above| self.queue_limit(above));
        limits.fold(self.capacity_for(queue).clone(), |least, limit| least.min(&limit))
    }

    /// A queue's maximum as a share of the cluster. For amounts, it is the least such share.
    pub fn maximum_share(&self, queue: &Queue) -> Option<f64> {
        let (max, cluster) = (queue.terms.max.as_ref()?, self.capacity_for(queue).amounts());
        if let Allowance::Share(share) = max {
            return Some(*share);
        }
        let share = |(index, whole): (usize, &u64)| Some(max.amount(index)? as f64 / *whole as f64);
        Some(cluster.iter().enumerate().filter_map(share).fold(1.0, f64::min))
    }

    /// The account that one of an app's limits applies to.
    pub fn account_under<'a>(&'a self, limit: Limit, app: &'a App) -> &'a Account {
        let queue = |id: QueueId| &self.queues()[id.index()];
        match limit {
            Limit::Queue(id) => queue(id).account(),
            Limit::User(id) | Limit::UserApps(id) | Limit::UserShare(id) => {
                queue(id).account_of(app.tenant())
            }
            Limit::App => app.account(),
        }
    }

    /// As [`queue_limit`](Self::queue_limit), for an app's own limit.
    pub fn app_limit(&self, app: &App) -> Option<Resources> {
        let most = |index| Some(app.spec.limit.get(index)).filter(|most| *most > 0);
        let limit = self.queues.units.resources().map(|index| most(index).unwrap_or(u64::MAX));
        (!app.spec.limit.is_zero()).then(|| limit.collect())
    }

    /// Puts a test to each limit by amounts that an app is under in a queue, with the account that it applies
    /// to, and gives the first that fails.
    #[inline]
    pub(crate) fn check_each_limit(
        &self,
        app: &App,
        queue: QueueId,
        mut holds: impl FnMut(Limit, &Resources, &Account) -> bool,
    ) -> Result<(), Limit> {
        let mut check = |limit, most: Option<Resources>, account: &Account| {
            most.is_none_or(|most| holds(limit, &most, account)).then_some(()).ok_or(limit)
        };
        for queue in self.queues.lineage(queue).filter(|queue| queue.is_limited()) {
            check(Limit::Queue(queue.id()), self.queue_limit(queue), queue.account())?;
        }
        for queue in self.queues_that_limit_users(queue) {
            check(Limit::User(queue.id()), self.user_limit(queue), queue.account_of(app.tenant()))?;
        }
        check(Limit::App, self.app_limit(app), app.account())
    }

    #[inline]
    pub(crate) fn queues_that_limit_users(&self, queue: QueueId) -> impl Iterator<Item = &Queue> {
        let any = self.queues.features.user_limits;
        self.queues.lineage(queue).take_while(move |_| any).filter(|own| own.limits_users())
    }

    /// Whether a limit could stop this app where it would not stop another of its queue.
    #[inline]
    pub(crate) fn has_limits_of_its_own(&self, app: &App) -> bool {
        !app.spec.limit.is_zero() || self.queues_that_limit_users(app.books.queue).next().is_some()
    }

    /// Whether an app may be charged this much more in a queue, which is its own or a twin of that.
    #[inline]
    pub(crate) fn check_limits(
        &self,
        app: &App,
        queue: QueueId,
        more: &Resources,
    ) -> Result<(), Limit> {
        self.check_use(app, queue, |account| account.used().saturating_add(more))?;
        if more.is_zero() { Ok(()) } else { self.check_admissions(app, queue, Footing::Own) }
    }

    /// The same for a guest. It has only room that no one else wants, so no quota limits it, and
    /// users only share that room out.
    pub(crate) fn check_guest_limits(
        &self,
        app: &App,
        queue: QueueId,
        more: &Resources,
    ) -> Result<(), Limit> {
        let used = app.account().used().saturating_add(more);
        require!(self.app_limit(app).is_none_or(|most| used.fits_in(&most)), Limit::App);
        self.check_admissions(app, queue, Footing::Guest)
    }

    /// The limits on users that do not depend on the size of the claim.
    #[inline]
    pub(crate) fn check_admissions(
        &self,
        app: &App,
        queue: QueueId,
        footing: Footing,
    ) -> Result<(), Limit> {
        let mut queues = self.queues_that_limit_users(queue);
        queues.try_for_each(|queue| self.check_admission(queue, app, footing))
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
        let queue = match self.queues.has_partitions() {
            true => self.queue_of_claim(claim),
            false => app.books.queue,
        };
        self.check_limits(app, queue, if is_reserved { &Resources::ZERO } else { need })
    }

    /// Whether a need could be charged if its app, its user and its queues had nothing else.
    pub(crate) fn is_within_limits_alone(&self, need: &Need) -> bool {
        self.check_use(&self.apps[&need.app], need.queue, |_| need.total()).is_ok()
    }

    /// Whether an app will be within its limits in a queue once what is ending has ended.
    pub(super) fn check_limits_after_releases(
        &self,
        app: &App,
        queue: QueueId,
    ) -> Result<(), Limit> {
        self.check_use(app, queue, |account| account.used().saturating_sub(&account.releasing))
    }

    /// Whether an app is past a limit in a queue only until what is ending has ended.
    pub(crate) fn awaits_release(&self, app: AppId, queue: QueueId) -> bool {
        let app = &self.apps[&app];
        self.check_limits(app, queue, &Resources::ZERO).is_err()
            && self.check_limits_after_releases(app, queue).is_ok()
    }

    #[inline]
    fn check_use(
        &self,
        app: &App,
        queue: QueueId,
        used: impl Fn(&Account) -> Resources,
    ) -> Result<(), Limit> {
        self.check_each_limit(app, queue, |_, most, account| used(account).fits_in(most))
    }

    /// The limit that an ask's next container, or its gang, would pass, and the size of that. One that
    /// it would pass by itself comes first, since no wait helps there.
    pub fn limit_against(&self, ask: &Ask) -> Option<(Limit, Resources)> {
        let claim = Claim::Ask(ask.id);
        let need = self.need_of(claim)?;
        let (app, size) = (&self.apps[&ask.app], need.total());
        let alone = self.check_use(app, need.queue, |_| size.clone());
        Some((alone.and_then(|()| self.check_claim(claim, app, &size)).err()?, size))
    }

    /// How much more an app could be charged, as far as the cluster's size and its limits go.
    pub fn headroom(&self, app: AppId) -> Option<Resources> {
        let (app, mut left) = (self.apps.get(&app)?, self.capacity().saturating_sub(self.charge()));
        let mut keep_to = |most: &Resources, account: &Account| {
            left = left.min(&most.saturating_sub(&account.used()));
            true
        };
        self.check_each_limit(app, app.books.queue, |_, most, own| keep_to(most, own)).ok()?;
        for queue in self.queues_that_limit_users(app.books.queue) {
            let limit = self.elastic_limit(queue, app.spec.user.as_ref());
            limit.map(|most| keep_to(&most, queue.account_of(app.tenant())));
        }
        Some(left)
    }
}
