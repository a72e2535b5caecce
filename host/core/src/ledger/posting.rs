//! The one way in which containers and asks change.
//!
//! A rule edits a record and nothing else. The difference between its footprints before and after
//! is then posted to every total, index and timer, so that no rule can forget one.

use std::collections::BTreeSet;

use super::{Ask, Claim, Container, ContainerState, Key, Lane, Ledger, Timer};
use crate::{
    AppId, AppOrder, AskId, ContainerId, Event, Millis, NodeId, Observation, Resources, Version,
    WHOLE_DEVICE,
};

/// All that the rest of the books know of one container. The default is that of no container.
#[derive(Default, PartialEq)]
struct Footprint {
    live: bool,
    idle: bool,
    charge: Resources,
    /// Its size, and whether it runs.
    opportunistic: Option<(Resources, bool)>,
    deadline: Option<Millis>,
    /// The version of its update, or none for a kill.
    order: Option<Option<Version>>,
    undelivered: bool,
    uncollected: bool,
    claim: Option<Resources>,
    awaits_leftovers: bool,
}

impl Footprint {
    fn of(container: &Container) -> Self {
        let Container { state, status, hold, update, .. } = container;
        Self {
            live: !container.is_idle(),
            idle: container.is_idle(),
            charge: container.charge(),
            opportunistic: (!container.is_charged())
                .then(|| (status.size.clone(), container.started_at.is_some())),
            deadline: container.deadline,
            order: match state {
                ContainerState::Ending(_) => Some(None),
                _ => update.as_ref().map(|update| Some(update.version)),
            },
            undelivered: container.is_undelivered(),
            uncollected: container.is_undelivered()
                || hold.as_ref().is_some_and(|hold| hold.token.is_none()),
            claim: container.has_claim().then(|| container.need()),
            awaits_leftovers: container.awaits_leftovers(),
        }
    }

    fn awaits_room(&self) -> bool {
        self.claim.is_some() || self.awaits_leftovers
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

/// All that the rest of the books know of one ask.
#[derive(Clone, Copy, Default, PartialEq)]
struct Standing {
    lane: Option<Lane>,
    wants_reuse: bool,
    priority: i32,
}

impl Standing {
    fn of(ask: &Ask) -> Self {
        Self { lane: ask.lane(), wants_reuse: ask.wants_reuse(), priority: ask.spec.priority }
    }
}

fn shift(count: &mut u32, before: bool, after: bool) {
    *count = *count + u32::from(after) - u32::from(before);
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, member: T, before: bool, after: bool) {
    match (before, after) {
        (false, true) => drop(set.insert(member)),
        (true, false) => drop(set.remove(&member)),
        _ => {}
    }
}

impl Ledger {
    pub(crate) fn insert_container(&mut self, container: Container) {
        let (keys, footprint) = (Keys::of(&container), Footprint::of(&container));
        self.book_devices(&container, |booked, amount| *booked += amount);
        let on_node = &mut self.nodes[keys.node].books.containers;
        on_node.insert(on_node.partition_point(|id| *id < keys.id), keys.id);
        self.ask_mut(keys.ask).books.containers += 1;
        if let Some(name) = &container.adopted_as {
            self.adopted.insert(name.clone(), keys.id);
        }
        self.containers.insert(keys.id, Box::new(container));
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
        self.post(keys, &before, &after);
        result
    }

    /// Its ask and its app go too, if it was the last thing that kept them.
    pub(crate) fn remove_container(&mut self, id: ContainerId) -> Box<Container> {
        let container = self.containers.remove(&id).expect("the caller has found the container");
        let keys = Keys::of(&container);
        self.book_devices(&container, |booked, amount| *booked -= amount);
        let on_node = &mut self.nodes[keys.node].books.containers;
        on_node.remove(on_node.partition_point(|other| *other < id));
        if let Some(name) = &container.adopted_as {
            self.adopted.remove(name);
        }
        self.post(keys, &Footprint::of(&container), &Footprint::default());
        self.edit_ask(keys.ask, |ask| ask.books.containers -= 1);
        container
    }

    fn book_devices(&mut self, container: &Container, book: impl Fn(&mut u64, u64)) {
        let booked = &mut self.nodes[container.node].books.booked;
        for device in &container.devices {
            let (resource, index) = (usize::from(device.resource), usize::from(device.index));
            booked.resize(booked.len().max(resource + 1), Vec::new());
            let of_resource = &mut booked[resource];
            of_resource.resize(of_resource.len().max(index + 1), 0);
            book(&mut of_resource[index], container.status.size.get(resource).min(WHOLE_DEVICE));
        }
    }

    fn post(&mut self, keys: Keys, before: &Footprint, after: &Footprint) {
        self.mark(Key::Container(keys.id));
        if before.claim != after.claim {
            self.post_claim(keys, before.claim.is_some(), after.claim.is_some());
        }
        if before.charge != after.charge {
            self.post_charge(keys, &before.charge, &after.charge);
        }
        if before.deadline != after.deadline {
            let timer = |at| (at, Timer::Container(keys.id));
            before.deadline.map(|at| self.timers.remove(&timer(at)));
            self.timers.extend(after.deadline.map(timer));
        }
        if before.undelivered != after.undelivered {
            let count = &mut self.ask_mut(keys.ask).books.undelivered;
            shift(count, before.undelivered, after.undelivered);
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

    fn post_charge(&mut self, keys: Keys, before: &Resources, after: &Resources) {
        let recharge = |total: &mut Resources| {
            total.remove(before);
            total.add(after);
        };
        let node = &mut self.nodes[keys.node];
        recharge(&mut node.books.charge);
        node.books.free = node.spec.capacity.saturating_sub(&node.books.charge);
        node.books.overdrawn = node.books.overdrawn && node.is_past_capacity();
        let app = self.app_books(keys.app);
        recharge(&mut app.charge);
        let queue = app.queue;
        self.queues.post(queue, &self.nodes.total, |queue| recharge(&mut queue.charge));
        if self.queues[queue].app_order == AppOrder::Fair {
            self.rerank(keys.app);
        }
    }

    pub(crate) fn rerank(&mut self, id: AppId) {
        let app = self.apps.get_mut(&id).expect("the caller has found the app");
        // The bits of a float that is not negative sort as the float does.
        let rank = app.books.charge.dominant_share(&self.nodes.total).to_bits();
        self.backlog.rerank(app, rank);
    }

    fn post_to_app(&mut self, keys: Keys, before: &Footprint, after: &Footprint) {
        let seen = |f: &Footprint| (f.live, f.idle, f.uncollected);
        if seen(before) == seen(after) {
            return;
        }
        let books = self.app_books(keys.app);
        set_member(&mut books.idle, keys.id, before.idle, after.idle);
        set_member(&mut books.uncollected, keys.id, before.uncollected, after.uncollected);
        if before.live != after.live {
            let on_node = books.nodes.entry(keys.node).or_default();
            shift(on_node, before.live, after.live);
            if *on_node == 0 {
                books.nodes.remove(&keys.node);
            }
        }
        if after.uncollected && !before.uncollected {
            self.events.push(Event::News(keys.app));
        }
    }

    fn post_to_node(&mut self, keys: Keys, before: &Footprint, after: &Footprint) {
        let books = &mut self.nodes[keys.node].books;
        set_member(&mut books.ordered, keys.id, before.order.is_some(), after.order.is_some());
        shift(&mut books.changes_waiting, before.awaits_room(), after.awaits_room());
        shift(&mut books.load.containers, before.live, after.live);
        let reloaded = before.opportunistic != after.opportunistic;
        let is = |f: &Footprint, running| f.opportunistic.as_ref().is_some_and(|o| o.1 == running);
        if reloaded {
            let load = &mut books.load;
            shift(&mut load.opportunistic_queued, is(before, false), is(after, false));
            shift(&mut load.opportunistic_running, is(before, true), is(after, true));
            before.opportunistic.iter().for_each(|(size, _)| load.opportunistic.remove(size));
            after.opportunistic.iter().for_each(|(size, _)| load.opportunistic.add(size));
        }

        if after.order.is_some() && after.order != before.order {
            self.events.push(Event::Orders(keys.node));
        }
        if reloaded || before.live != after.live || before.charge != after.charge {
            self.nodes.touch(keys.node);
        }
        let freed = !before.charge.fits_in(&after.charge)
            || (before.live && !after.live)
            || (is(before, false) && !is(after, false));
        let began_to_wait =
            after.awaits_room() && (!before.awaits_room() || before.claim != after.claim);
        if freed || began_to_wait {
            self.wake_node(keys.node);
        }
    }

    /// Calls for a pass, because something may now fit on this node.
    pub(crate) fn wake_node(&mut self, node: NodeId) {
        self.agenda.changed = true;
        let books = &self.nodes[node].books;
        if books.changes_waiting > 0 || books.reservation.is_some() {
            self.agenda.woken_nodes.insert(node);
        }
    }

    pub(crate) fn insert_ask(&mut self, mut ask: Ask) {
        ask.books = Default::default();
        ask.books.shape = Some(self.shapes.intern(&ask.spec));
        ask.books.hosts = self.nodes.ids_of(ask.hosts.keys()).collect();
        let (id, app, standing) = (ask.id, ask.app, Standing::of(&ask));
        self.app_books(app).asks.insert(ask.key, id);
        self.asks.insert(id, Box::new(ask));
        self.mark(Key::Ask(id));
        self.post_standing(app, id, Standing::default(), standing);
    }

    /// The ask goes if this leaves it with nothing, and so does a finished app with its last ask.
    pub(crate) fn edit_ask(&mut self, id: AskId, edit: impl FnOnce(&mut Ask)) {
        let ask = self.ask_mut(id);
        let (before, was_pending) = (Standing::of(ask), ask.pending);
        edit(ask);
        let change = i64::from(ask.pending) - i64::from(was_pending);
        let (app, key, after) = (ask.app, ask.key, Standing::of(ask));
        let spent = ask.pending == 0 && ask.books.containers == 0;
        if change != 0 {
            self.observe(|_| Observation::Pending { app, change });
        }
        if before != after {
            self.post_standing(app, id, before, after);
        }
        if spent {
            self.asks.remove(&id);
            self.app_books(app).asks.remove(&key);
            self.remove_app_if_spent(app);
        } else if let Some(node) = self.reserved_for(Claim::Ask(id)) {
            self.review_reservation(node);
        }
    }

    pub(crate) fn remove_app_if_spent(&mut self, id: AppId) {
        if self.apps.get(&id).is_some_and(|app| app.finished && app.books.asks.is_empty()) {
            self.apps.remove(&id);
            self.mark(Key::App(id));
        }
    }

    /// For what is not part of an ask's standing, such as its wait.
    pub(crate) fn ask_mut(&mut self, id: AskId) -> &mut Ask {
        self.mark(Key::Ask(id));
        self.asks.get_mut(&id).expect("an ask outlives its claim and its containers")
    }

    fn post_standing(&mut self, app: AppId, id: AskId, before: Standing, after: Standing) {
        let claim = Claim::Ask(id);
        let app = self.apps.get_mut(&app).expect("an app outlives its asks");
        if before.wants_reuse {
            app.books.reusers.remove(&(before.priority, id));
        }
        if after.wants_reuse {
            app.books.reusers.insert((after.priority, id));
        }
        if let Some(lane) = before.lane {
            self.backlog.remove(app, lane, before.priority, claim);
        }
        if let Some(lane) = after.lane {
            self.backlog.insert(app, lane, after.priority, claim);
        }
        if before.lane.is_some() && before.lane != after.lane {
            self.forget_claim(claim);
        }
    }
}
