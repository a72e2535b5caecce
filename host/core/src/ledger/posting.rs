//! The one way in which containers change.
//!
//! A rule edits a record and nothing else. The difference between its footprints before and after
//! is then posted, first to the accounts and then to every index, timer and event, so that no rule
//! can forget one.

use std::collections::BTreeSet;

use super::accounting::{Occupancy, Usage, shift};
use super::{Claim, Container, ContainerState, Key, Lane, Ledger, Timer};
use crate::{AppId, AppOrder, AskId, ContainerId, Event, Millis, NodeId, Resources, Version};

/// All that the rest of the books know of one container. The default is that of no container.
#[derive(Default)]
struct Footprint {
    usage: Usage,
    idle: bool,
    deadline: Option<Millis>,
    /// The version of its update, or none for a kill.
    order: Option<Option<Version>>,
    undelivered: bool,
    uncollected: bool,
    claim: Option<Resources>,
    /// Whether it has a claim, or may be promoted unasked.
    awaits_room: bool,
}

impl Footprint {
    #[inline]
    fn of(container: &Container) -> Self {
        let Container { state, hold, update, .. } = container;
        Self {
            usage: Usage::of(container),
            idle: container.is_idle(),
            deadline: container.deadline,
            order: match state {
                ContainerState::Ending(_) => Some(None),
                _ => update.as_ref().map(|update| Some(update.version)),
            },
            undelivered: container.is_undelivered(),
            uncollected: container.is_undelivered()
                || hold.as_ref().is_some_and(|hold| hold.token.is_none()),
            claim: container.has_claim().then(|| container.need()),
            awaits_room: container.has_claim() || container.awaits_leftovers(),
        }
    }
}

/// The parts of a container that never change.
#[derive(Clone, Copy)]
struct Keys {
    id: ContainerId,
    app: AppId,
    ask: AskId,
    node: NodeId,
    priority: i32,
}

impl Keys {
    fn of(&Container { id, app, ask, node, priority, .. }: &Container) -> Self {
        Self { id, app, ask, node, priority }
    }
}

#[inline]
fn set_member<T: Ord>(set: &mut BTreeSet<T>, member: T, before: bool, after: bool) {
    match (before, after) {
        (false, true) => drop(set.insert(member)),
        (true, false) => drop(set.remove(&member)),
        _ => {}
    }
}

impl Ledger {
    pub(crate) fn insert_container(&mut self, container: Box<Container>) {
        let (keys, footprint) = (Keys::of(&container), Footprint::of(&container));
        self.ask_mut(keys.ask).books.containers += 1;
        if let Some(name) = &container.adopted_as {
            self.adopted.insert(name.clone(), keys.id);
        }
        self.enter(container);
        self.post(keys, &Footprint::default(), &footprint);
    }

    pub(crate) fn edit_container<R>(
        &mut self,
        id: ContainerId,
        edit: impl FnOnce(&mut Container) -> R,
    ) -> R {
        let container = self.containers.get_mut(&id).expect("the caller has found the container");
        let before = Footprint::of(container);
        let result = edit(container);
        let (keys, after) = (Keys::of(container), Footprint::of(container));
        if before.usage != after.usage {
            self.account(keys.app, keys.node, &before.usage, &after.usage);
        }
        self.post(keys, &before, &after);
        result
    }

    /// Its ask and its app go too, if it was the last thing that kept them.
    pub(crate) fn remove_container(&mut self, id: ContainerId) -> Box<Container> {
        let container = self.strike(id);
        let keys = Keys::of(&container);
        if let Some(name) = &container.adopted_as {
            self.adopted.remove(name);
        }
        self.post(keys, &Footprint::of(&container), &Footprint::default());
        self.edit_ask(keys.ask, |ask| ask.books.containers -= 1);
        container
    }

    /// The consequences of a change that has been accounted for.
    fn post(&mut self, keys: Keys, before: &Footprint, after: &Footprint) {
        self.mark(Key::Container(keys.id));
        if before.claim != after.claim {
            self.post_claim(keys, before.claim.is_some(), after.claim.is_some());
        }
        if before.deadline != after.deadline {
            let timer = Timer::Container(keys.id);
            before.deadline.into_iter().for_each(|at| self.timers.cancel(at, timer));
            after.deadline.into_iter().for_each(|at| self.timers.set(at, timer));
        }
        if before.undelivered != after.undelivered {
            self.ask_mut(keys.ask).books.set_undelivered(keys.id, after.undelivered);
        }
        self.post_to_app(keys, before, after);
        self.post_to_node(keys, before, after);
    }

    fn post_claim(&mut self, keys: Keys, before: bool, after: bool) {
        let (app, lane) = (&self.apps[&keys.app], Lane::Node(keys.node));
        let claim = Claim::Change(keys.id);
        if after {
            self.backlog.insert(app, lane, keys.priority, claim);
        } else {
            self.backlog.remove(app, lane, keys.priority, claim);
        }
        if before {
            self.forget_claim(claim);
        }
    }

    fn post_to_app(&mut self, keys: Keys, before: &Footprint, after: &Footprint) {
        if self.queues.any_is_fair() && before.usage.charge() != after.usage.charge() {
            self.rerank_if_fair(keys.app);
        }
        if (before.idle, before.uncollected) == (after.idle, after.uncollected) {
            return;
        }
        let books = self.app_books(keys.app);
        set_member(&mut books.idle, keys.id, before.idle, after.idle);
        if after.uncollected && !before.uncollected {
            books.uncollected.insert(keys.id);
            self.events.push(Event::News(keys.app));
        } else if before.uncollected && !after.uncollected {
            books.uncollected.remove(keys.id);
        }
    }

    /// In a fair queue, an app's place follows its dominant share of the cluster.
    pub(crate) fn rerank_if_fair(&mut self, id: AppId) {
        let app = &self.apps[&id];
        if self.queues[app.books.queue].app_order == AppOrder::Fair {
            // The bits of a float that is not negative sort as the float does.
            let rank = app.account().charge.dominant_share(self.nodes.total()).to_bits();
            self.backlog.rerank(app, rank);
        }
    }

    fn post_to_node(&mut self, keys: Keys, before: &Footprint, after: &Footprint) {
        let books = self.nodes.books_mut(keys.node);
        set_member(&mut books.ordered, keys.id, before.order.is_some(), after.order.is_some());
        shift(&mut books.changes_waiting, before.awaits_room, after.awaits_room);
        if after.order.is_some() && after.order != before.order {
            self.events.push(Event::Orders(keys.node));
        }
        let (was, is) = (&before.usage, &after.usage);
        let queued = Occupancy::OpportunisticQueued;
        let freed = (was.live && !is.live)
            || (was.is(queued) && !is.is(queued))
            || was
                .charge()
                .is_some_and(|was| !was.fits_in(is.charge().unwrap_or(&Resources::ZERO)));
        let wants_more = after.awaits_room && (!before.awaits_room || before.claim != after.claim);
        if freed || wants_more {
            self.wake_node(keys.node);
        }
    }

    /// Calls for a pass, because something may now fit on this node.
    pub(crate) fn wake_node(&mut self, id: NodeId) {
        self.agenda.changed = true;
        let node = &self.nodes[id];
        if node.has_changes_waiting() || !node.reservations().is_empty() {
            self.agenda.woken_nodes.insert(id);
        }
    }
}
