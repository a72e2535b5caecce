//! Users, and the service that they and their apps have had.

use std::collections::BTreeSet;
use std::f64::consts::LN_2;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::keys::Topic;
use super::{App, Key, Ledger};
use crate::policy::{AppReads, PastRun, Service};
use crate::{AppId, Custody, Millis, Name, Resources, UserId, limits};

/// How many of a user's finished apps are remembered.
const RUNS_KEPT: usize = 16;

/// Service up to the last time that the charge changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceMeter {
    /// What there had been by then.
    pub total: Service,
    /// That time.
    pub as_of: Millis,
}

impl ServiceMeter {
    /// Adds the time since it was last read, throughout which the charge has been this.
    fn advance(&mut self, now: Millis, charge: &Resources, half_life_ms: Millis) {
        let seconds = now.saturating_sub(std::mem::replace(&mut self.as_of, now)) as f64 / 1000.0;
        let Service { plain, decayed } = &mut self.total;
        let width = charge.amounts().len().max(plain.len());
        if seconds == 0.0 || width == 0 {
            return;
        }
        plain.resize(width, 0.0);
        decayed.resize(width, 0.0);
        let mean_life = half_life_ms as f64 / 1000.0 / LN_2;
        let faded = -(-seconds / mean_life).exp_m1();
        for ((plain, decayed), amount) in plain.iter_mut().zip(decayed).zip(charge.padded(width)) {
            *plain += amount as f64 * seconds;
            *decayed += (amount as f64 * mean_life - *decayed) * faded;
        }
    }
}

/// Someone whom apps run for. It is remembered for a while after its last app.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct User {
    /// Its id.
    pub id: UserId,
    /// Its name.
    pub name: Name,
    /// The service of all its apps.
    pub service: ServiceMeter,
    /// Its latest finished apps, newest first.
    pub runs: Vec<PastRun>,
    /// What is derived.
    #[serde(skip)]
    pub books: UserBooks,
}

/// The derived part of a [`User`].
#[derive(Clone, Debug, Default)]
pub struct UserBooks {
    pub(super) charge: Resources,
    apps: u32,
}

impl User {
    /// What its apps are charged.
    pub fn charge(&self) -> &Resources {
        &self.books.charge
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Users {
    pub all: FxHashMap<UserId, User>,
    ids: FxHashMap<Name, UserId>,
    /// Those with no app, by when they were last charged.
    idle: BTreeSet<(Millis, UserId)>,
    last_id: UserId,
}

impl Users {
    pub fn insert(&mut self, user: User) {
        self.last_id = self.last_id.max(user.id);
        self.ids.insert(user.name.clone(), user.id);
        self.idle.insert((user.service.as_of, user.id));
        self.all.insert(user.id, User { books: UserBooks::default(), ..user });
    }

    fn get_mut(&mut self, id: UserId) -> &mut User {
        self.all.get_mut(&id).expect("a user outlives its apps")
    }
}

impl Ledger {
    /// The user that an app runs for.
    pub fn user_of(&self, app: &App) -> Option<&User> {
        app.books.user.map(|id| &self.users.all[&id])
    }

    /// Counts one more app for the user of this name, who may be new.
    pub(crate) fn join_user(&mut self, name: &Name) -> UserId {
        let id = self.users.ids.get(name).copied().unwrap_or_else(|| {
            let (id, (service, runs, books)) =
                (UserId(self.users.last_id.0 + 1), Default::default());
            self.users.insert(User { id, name: name.clone(), service, runs, books });
            self.mark(Key::User(id));
            id
        });
        let user = self.users.get_mut(id);
        user.books.apps += 1;
        let idle = (user.service.as_of, id);
        self.users.idle.remove(&idle);
        id
    }

    /// Gives an app that has no user this one, who is charged for it from now on.
    pub(crate) fn give_to_user(&mut self, id: AppId, name: Name) {
        let (user, half_life) = (self.join_user(&name), self.config.service_half_life_ms);
        self.drop_key(id);
        self.edit_owner_of(id, |app| (app.spec.user, app.books.user) = (Some(name), Some(user)));
        let charge = self.app_mut(id).account().charge.clone();
        let User { service, books, .. } = self.users.get_mut(user);
        service.advance(self.now, &books.charge, half_life);
        self.mark(Key::User(user));
        self.post_charge(id, &Resources::ZERO, &charge);
    }

    /// Counts one app fewer, and forgets whoever has been idle longest if there are too many.
    pub(super) fn leave_user(&mut self, id: UserId) {
        let user = self.users.get_mut(id);
        user.books.apps -= 1;
        let idle = (user.books.apps == 0).then_some((user.service.as_of, id));
        self.users.idle.extend(idle);
        if self.users.idle.len() > limits::IDLE_USERS
            && let Some((_, oldest)) = self.users.idle.pop_first()
            && let Some(user) = self.users.all.remove(&oldest)
        {
            self.users.ids.remove(&user.name);
            self.mark(Key::User(oldest));
        }
    }

    /// Adds an app that is finishing to its user's history, if it ever ran.
    pub(crate) fn record_run(&mut self, app: AppId) {
        let App { started_at, longest_estimate_ms: estimate_ms, ref books, .. } = self.apps[&app];
        let Some((user, started_at)) = books.user.zip(started_at) else { return };
        let runs = &mut self.users.get_mut(user).runs;
        runs.truncate(RUNS_KEPT - 1);
        runs.insert(0, PastRun { ran_ms: self.now - started_at, estimate_ms });
        self.mark(Key::User(user));
        self.agenda.woken |= self.keys.note_topic(Topic::UserRuns(user));
    }

    /// Call it just before an app's charge changes.
    #[inline]
    pub(super) fn meter_service(&mut self, id: AppId) {
        let (now, half_life) = (self.now, self.config.service_half_life_ms);
        let app = self.apps.get_mut(&id).expect("an app outlives its containers");
        if app.service.as_of == now {
            return;
        }
        app.service.advance(now, &app.books.account.charge, half_life);
        if let Some(id) = app.books.user {
            let user = self.users.get_mut(id);
            user.service.advance(now, &user.books.charge, half_life);
            self.mark(Key::User(id));
        }
        // Another system's containers come and go with no write, and this does not add one.
        if self.config.custody == Custody::Host {
            self.mark(Key::App(id));
        }
    }

    /// Follows a change in what one of an app's containers is charged.
    pub(super) fn post_charge(&mut self, app: AppId, before: &Resources, after: &Resources) {
        let own = AppReads::RUNNING.with(AppReads::SERVICE);
        self.note_app_changed(app, own.with(AppReads::USER_RUNNING).with(AppReads::USER_SERVICE));
        self.refile_running(app);
        let Some(id) = self.apps[&app].books.user else { return };
        let charge = &mut self.users.get_mut(id).books.charge;
        if charge.is_zero() {
            self.keys.note_topic(Topic::UserService(id));
        }
        charge.remove(before);
        charge.add(after);
        self.keys.note_topic(Topic::UserRunning(id));
    }

    /// What a meter reads now, with one amount for each resource.
    pub(super) fn read_meter(&self, meter: &ServiceMeter, charge: &Resources) -> Service {
        let mut meter = meter.clone();
        meter.advance(self.now, charge, self.config.service_half_life_ms);
        meter.total.plain.resize(self.names.width(), 0.0);
        meter.total.decayed.resize(self.names.width(), 0.0);
        meter.total
    }
}
