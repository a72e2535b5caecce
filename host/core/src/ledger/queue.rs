//! One queue, and its limit.

use super::Account;
use crate::{AppOrder, Name, QueueId, Resources};

/// Shares are applied in whole millionths, so that a limit does not depend on rounding.
const MILLION: u128 = 1_000_000;

/// A queue.
#[derive(Clone, Debug, Default)]
pub struct Queue {
    /// Its path, such as `prod.web`. It is empty for the root, and for a queue that has gone.
    pub name: Name,
    /// The share of the cluster that it may not pass.
    pub max: Option<f64>,
    /// Which of its apps goes first.
    pub app_order: AppOrder,
    /// The ids from the root down to itself.
    pub(crate) path: Vec<QueueId>,
    /// Its share of its parent's guarantee, if the configuration states one.
    pub(crate) stated_share: Option<f64>,
    /// What it may not pass, as amounts. A zero sets no limit.
    pub(super) cap: Resources,
    /// Whether the configuration names it, or a queue below it.
    pub(super) listed: bool,
    pub(super) children: Vec<QueueId>,
    /// How many of its children have a stated share, and the sum of those shares.
    pub(super) stated_below: (usize, f64),
    pub(super) account: Account,
    /// What its own apps use, which is kept only while it has queues below it.
    pub(super) own_use: Resources,
    /// Whether the cluster shrank, or it adopted containers, past its maximum.
    pub(super) overdrawn: bool,
}

impl Queue {
    /// Its totals, which include those of the queues below it.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// What its own apps use, without the queues below it.
    pub(crate) fn own_use(&self) -> Resources {
        if self.children.is_empty() { self.account.used() } else { self.own_use.clone() }
    }

    #[inline]
    pub(crate) fn is_limited(&self) -> bool {
        self.max.is_some() || !self.cap.is_zero()
    }

    /// The most that its charge and reservations may come to.
    #[inline]
    pub fn limit(&self, cluster: &Resources) -> Option<Resources> {
        self.is_limited().then(|| {
            let millionths = (self.max.unwrap_or(1.0) * MILLION as f64).round() as u128;
            let share = |amount: &u64| (u128::from(*amount) * millionths / MILLION) as u64;
            let capped = |(index, amount)| match self.cap.get(index) {
                0 => share(amount),
                cap => cap.min(share(amount)),
            };
            cluster.amounts().iter().enumerate().map(capped).collect()
        })
    }

    pub(crate) fn is_past_limit(&self, cluster: &Resources) -> bool {
        self.limit(cluster).is_some_and(|limit| !self.account.used().fits_in(&limit))
    }

    /// The share of its guarantee that goes to each child that has no stated share.
    pub(super) fn equal_share(&self) -> f64 {
        let (stated, sum) = self.stated_below;
        (1.0 - sum).max(0.0) / (self.children.len() - stated).max(1) as f64
    }
}
