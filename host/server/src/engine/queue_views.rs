//! The queues, as operators look at them.

use std::collections::{BTreeMap, HashMap};

use loomyard_core::ledger::{App, Queue};
use loomyard_core::{Ledger, Name, QueueId, Resources};

use crate::engine::state::State;
use crate::wire::{Amounts, QueueStanding, Queues, UserStanding};

/// What some apps have, and wait for.
#[derive(Clone, Default)]
struct Totals {
    apps: u32,
    used: Resources,
    pending: u64,
    pending_size: Resources,
}

impl Totals {
    /// What an app has, and waits for, in its queue of one partition.
    fn of(ledger: &Ledger, app: &App, queue: QueueId, used: Resources) -> Self {
        let mut own = Self { apps: 1, used, ..Self::default() };
        let asks = app.books.asks.keys().filter_map(|key| ledger.ask(app.id, *key));
        for ask in asks.filter(|ask| ask.queue() == queue) {
            let (pending, pending_size) =
                (ask.pending.into(), ask.spec.size.times(ask.pending.into()));
            own.add(&Self { pending, pending_size, ..Self::default() });
        }
        own
    }

    fn add(&mut self, other: &Self) {
        self.apps += other.apps;
        self.used = self.used.saturating_add(&other.used);
        self.pending += other.pending;
        self.pending_size = self.pending_size.saturating_add(&other.pending_size);
    }
}

/// What the apps in one queue, and below it, come to.
#[derive(Default)]
struct QueueTotals {
    all: Totals,
    users: BTreeMap<Option<Name>, Totals>,
}

/// Returns the queue of this name and those above it, as far as they exist.
fn lineage<'a>(ledger: &'a Ledger, name: &'a str) -> impl Iterator<Item = &'a Queue> {
    let levels = name.match_indices('.').map(|(end, _)| &name[..end]).chain([name]);
    levels.filter_map(|level| ledger.find_queue(level))
}

fn count_apps(ledger: &Ledger) -> HashMap<QueueId, QueueTotals> {
    let mut totals = HashMap::<_, QueueTotals>::new();
    for app in ledger.apps() {
        for (leaf, account) in ledger.accounts_of(app) {
            let own = Totals::of(ledger, app, leaf, account.charge.clone());
            for queue in ledger.lineage(leaf) {
                let QueueTotals { all, users } = totals.entry(queue.id()).or_default();
                all.add(&own);
                if queue.limits_users() || queue.id() == leaf {
                    users.entry(app.spec.user.clone()).or_default().add(&own);
                }
            }
        }
    }
    totals
}

impl State {
    /// Whether a queue, or one above it, limits its users.
    pub fn limits_users_in(&self, queue: &str) -> bool {
        lineage(self.scheduler.ledger(), queue).any(Queue::limits_users)
    }

    pub fn list_queues(&self) -> Queues {
        let queues = standings(self.scheduler.ledger());
        Queues { revision: self.queue_revisions.current(), queues }
    }
}

/// Every queue, each before those below it.
pub(super) fn standings(ledger: &Ledger) -> Vec<QueueStanding> {
    let (mut totals, mut queues) = (count_apps(ledger), Vec::from_iter(ledger.named_queues()));
    queues.sort_by(|one, other| one.name.split('.').cmp(other.name.split('.')));
    let settings = ledger.config().queues.iter();
    let most_apps: HashMap<_, _> =
        settings.filter_map(|own| Some((own.name.as_str(), own.user_max_apps?))).collect();
    let amounts = |size: &Resources| Amounts::of(size, ledger.names());
    let limit = |most: Resources| Amounts::of_limit(&most, ledger.names());
    let standing = |queue: &Queue| {
        let QueueTotals { all, users } = totals.remove(&queue.id()).unwrap_or_default();
        let guarantee = ledger.guarantee(queue);
        let users = users.into_iter().map(|(user, Totals { apps, used, pending, .. })| {
            UserStanding { user, apps, used: amounts(&used), pending }
        });
        QueueStanding {
            name: queue.name.clone(),
            listed: queue.is_listed(),
            draining: queue.is_draining(),
            apps: queue.apps(),
            used: amounts(&queue.account().charge),
            share: queue.account().charge.dominant_share(ledger.capacity_for(queue)),
            guaranteed: amounts(&guarantee.amounts),
            guaranteed_share: ledger.guaranteed_share(queue),
            max: ledger.queue_limit(queue).map(limit),
            borrowed: amounts(&guarantee.excess(&queue.account().charge)),
            pending: all.pending,
            pending_size: amounts(&all.pending_size),
            under_guarantee_ms: ledger.under_guarantee_ms(queue),
            under_guarantee_since_ms: ledger
                .under_guarantee_since(queue)
                .map(|at| ledger.wall_time(at)),
            user_max: ledger.user_limit(queue).map(limit),
            user_max_apps: most_apps.get(&*queue.name).copied(),
            user_limit: ledger.elastic_limit(queue, None).map(|most| amounts(&most)),
            users: users.collect(),
        }
    };
    queues.into_iter().map(standing).collect()
}
