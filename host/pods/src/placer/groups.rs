//! Makes a gang of each PodGroup's pods, and keeps the group's status.
//!
//! The books learn a gang's minimum and progress from here after each change, and never count for
//! themselves. A new leader therefore sees a group exactly as the last one did.

use std::collections::BTreeSet;
use std::sync::Arc;

use loomyard_core::{AppSpec, Ledger, Millis, Resources};

use super::{Action, Placer, PodRef, PodState, TrackedPod};
use crate::disruption::Protection;
use crate::groups::min_resources::{Outlook, Promise};
use crate::groups::registry::{Group, Groups, Roles, Run, controller_of};
use crate::groups::{Counts, Dialect, GroupApi, GroupKey};
use crate::mapping::size;
use crate::objects::{Pod, PodGroup};
use crate::unscheduled::Unscheduled;

/// A status that has not shown up after this long is written again.
const REWRITE_MS: Millis = 10_000;
/// How often a group that waits for its `minResources` is looked at.
const RETRY_MS: Millis = 1_000;

impl Placer {
    pub(super) fn take_group(
        &mut self,
        ledger: &mut Ledger,
        api: GroupApi,
        path: String,
        object: Option<Box<PodGroup>>,
    ) {
        let group = self.groups.edit(&GroupKey(api.dialect, path.into()));
        let before = std::mem::replace(&mut group.object, object.map(|own| (api, own.into())));
        match (&before, &group.object) {
            // The API's counts are of 31 bits, which leaves room to add the pods that we see.
            (None, Some((_, first))) => {
                group.run.inherited = first.status.succeeded.min(i32::MAX as u32)
            }
            (_, None) => group.run = Run::default(),
            _ => {}
        }
        let terms = |object: &Option<(_, Arc<PodGroup>)>| {
            object.as_ref().map(|(_, own)| {
                (own.spec.clone(), own.metadata.labels.clone(), own.metadata.annotations.clone())
            })
        };
        if terms(&before) == terms(&group.object) {
            return;
        }
        for uid in group.members.clone() {
            if matches!(self.pods[&uid].state, PodState::Waiting(_)) {
                self.start_again(ledger, &uid);
            }
        }
    }

    /// The app of a pod in this group, or in none.
    pub(super) fn app_of(&self, pod: &Pod, group: Option<&GroupKey>) -> AppSpec {
        self.mapping.app(pod, group.map(|key| (key, self.groups.object(group))))
    }

    /// Brings each group that has changed in line with its pods, oldest first.
    pub(super) fn settle_groups(&mut self, ledger: &mut Ledger) {
        let Groups { stale, due, .. } = &mut self.groups;
        while due.first().is_some_and(|(at, _)| *at <= ledger.now()) {
            stale.extend(due.pop_first().map(|(_, key)| key));
        }
        let (mut stale, mut outlook) = (Vec::from_iter(std::mem::take(stale)), None);
        stale.sort_by_cached_key(|key| {
            self.groups.object(Some(key)).map(|own| own.metadata.creation_timestamp.clone())
        });
        for key in stale {
            let Some(group) = self.groups.all.get(&key) else { continue };
            if group.object.is_none() && group.members.is_empty() {
                self.groups.all.remove(&key);
                continue;
            }
            self.notice_new_run(ledger, &key);
            let counts = self.count(ledger, &self.groups.all[&key]);
            let hold = self.reason_to_hold(&key, counts);
            match hold.or_else(|| self.await_room(ledger, &key, counts, &mut outlook)) {
                Some(why) => self.hold_members(ledger, &key, &why),
                None => self.release_members(ledger, &key),
            }
            self.restate_gang(ledger, &key, counts);
            self.protect_members(ledger, &key);
            self.write_status(ledger.now(), &key, counts);
        }
    }

    pub(super) fn members(&self, key: &GroupKey) -> impl Iterator<Item = &TrackedPod> + use<'_> {
        self.groups.all[key].members.iter().map(|uid| &self.pods[uid])
    }

    /// A CronJob's next Job may use the same group, and must be a whole gang again. A run is new if
    /// nothing is placed, and no waiting pod's controller has had a pod finish in the group.
    fn notice_new_run(&mut self, ledger: &Ledger, key: &GroupKey) {
        let Group { run, members, .. } = &self.groups.all[key];
        let is_new = |own: &TrackedPod| match own.waiting() {
            Some(_) => !run.controllers.contains(controller_of(&own.pod)),
            None => own.is_leaving(ledger),
        };
        let minimum = self.groups.object(Some(key)).map_or(1, PodGroup::minimum);
        if (!run.controllers.is_empty() || run.succeeded() >= minimum)
            && !members.is_empty()
            && self.members(key).all(is_new)
            && self.members(key).any(|own| own.waiting().is_some())
        {
            self.groups.all.entry(key.clone()).and_modify(|group| group.run = Run::default());
        }
    }

    fn protect_members(&self, ledger: &Ledger, key: &GroupKey) {
        let group = self.groups.object(Some(key));
        let is_exempt = group.is_some_and(|group| !group.metadata.is_preemptable());
        let mut roles = Roles::of(group);
        let staying = self.members(key).filter(|own| !own.is_leaving(ledger));
        let mut placed =
            Vec::from_iter(staying.filter_map(|own| Some((own.container()?, &own.pod))));
        placed.sort_unstable_by_key(|(container, _)| *container);
        let members = &mut self.evictor.lock().members;
        for (container, pod) in placed {
            match (is_exempt, roles.fill(pod)) {
                (true, _) => members.insert(container, Protection::Exempt),
                (_, true) => members.insert(container, Protection::FillsRole),
                _ => members.remove(&container),
            };
        }
    }

    fn count(&self, ledger: &Ledger, group: &Group) -> Counts {
        let (succeeded, failed) = (group.run.succeeded(), group.run.failed);
        let mut counts = Counts { succeeded, failed, ..Counts::default() };
        for member in group.members.iter().map(|uid| &self.pods[uid]) {
            match &member.state {
                PodState::Waiting(_) => counts.waiting += 1,
                PodState::Placed { .. } if member.is_leaving(ledger) => {}
                PodState::Placed { binding, .. } => {
                    counts.placed += 1;
                    counts.bound += u32::from(binding.is_none());
                    counts.running += u32::from(member.pod.status.phase == "Running");
                }
            }
        }
        counts
    }

    /// Why none of a group's pods may ask yet, going by the group and its pods alone.
    fn reason_to_hold(&self, key: &GroupKey, counts: Counts) -> Option<Unscheduled> {
        let name = key.name();
        let Some(group) = self.groups.object(Some(key)) else {
            return Some(Unscheduled::waiting_for_group(format!("PodGroup {name} does not exist")));
        };
        if let Some(field) = group.unhonoured() {
            return Some(Unscheduled::unsupported(&format!("{field} in PodGroup {name}")));
        }
        let too_few = |has: u32, needs: u32, of: &str| {
            (has < needs).then(|| {
                let message =
                    format!("PodGroup {name} has {has} of the {needs} pods{of} that it needs for this scheduler");
                Unscheduled::waiting_for_group(message)
            })
        };
        let lacks_task = |(task, needs)| {
            let has = self.members(key).filter(|own| own.pod.task() == task).count() as u32;
            too_few(has, needs, &format!(" of the task {task}")).filter(|_| counts.succeeded == 0)
        };
        (counts.placed == 0).then_some(())?;
        too_few(counts.waiting + counts.succeeded, group.minimum(), "")
            .or_else(|| group.task_minimums().find_map(lacks_task))
    }

    /// Why a group is not yet let in by its `minResources`, if those are more than its pods ask for.
    fn await_room(
        &mut self,
        ledger: &mut Ledger,
        key: &GroupKey,
        counts: Counts,
        outlook: &mut Option<Outlook>,
    ) -> Option<Unscheduled> {
        if counts.present() == 0 {
            self.groups.all.get_mut(key)?.promised = None;
        }
        let (group, first) = (&self.groups.all[key], &self.members(key).next()?.pod);
        let amounts = size(&self.groups.object(Some(key))?.spec.min_resources, ledger.names());
        (group.promised.is_none() && counts.present() > 0 && !amounts.is_zero()).then_some(())?;
        let sizes = self.members(key).map(|own| own.pod.size(ledger.names()));
        let asked = sizes.fold(Resources::ZERO, |total, size| total.saturating_add(&size));
        (!amounts.fits_in(&asked)).then_some(())?;
        let (app, importance) =
            (self.app_of(first, Some(key)), self.groups.importance(Some(key), first));
        let promise = Promise { app: app.name.clone(), importance, amounts };
        if counts.placed + counts.succeeded == 0 {
            let promises = self.groups.all.values().filter_map(|group| group.promised.as_ref());
            let outlook = outlook.get_or_insert_with(|| Outlook::new(ledger, promises));
            let app = ledger.register_app(app).ok()?;
            if let why @ Some(_) = outlook.objection(ledger, app, &promise, key.name()) {
                // All such groups are looked at together, so that the oldest goes first.
                self.groups.due.insert(((ledger.now() / RETRY_MS + 1) * RETRY_MS, key.clone()));
                return why;
            }
        }
        outlook.iter_mut().for_each(|outlook| outlook.note(ledger, &promise));
        self.groups.all.get_mut(key)?.promised = Some(promise);
        None
    }

    fn hold_members(&mut self, ledger: &mut Ledger, key: &GroupKey, why: &Unscheduled) {
        let Some(group) = self.groups.all.get_mut(key) else { return };
        group.why = Some((why.clone(), 0));
        group.members.clone().iter().for_each(|uid| self.keep_held(ledger, uid, why));
    }

    /// Lets the pods that were held ask. Those that make up each role's minimum are the more urgent.
    fn release_members(&mut self, ledger: &mut Ledger, key: &GroupKey) {
        let is_held = |own: &&TrackedPod| own.waiting().is_some_and(|own| own.is_held());
        let mut held: Vec<PodRef> =
            self.members(key).filter(is_held).map(|own| own.pod.clone()).collect();
        if held.is_empty() {
            return;
        }
        let mut roles = Roles::of(self.groups.object(Some(key)));
        self.members(key).filter(|own| !is_held(own)).for_each(|own| _ = roles.fill(&own.pod));
        held.sort_by(|a, b| a.arrival().cmp(&b.arrival()));
        for pod in held {
            self.release(ledger, &pod.metadata.uid, roles.fill(&pod));
        }
    }

    /// Once a gang has started, a pod that has gone and has not been made again counts as done. A
    /// gang is therefore short only while pods that it needs are waiting.
    fn restate_gang(&mut self, ledger: &mut Ledger, key: &GroupKey, counts: Counts) {
        let group = self.groups.object(Some(key));
        let mut minimum = group.map_or(1, PodGroup::minimum);
        let absent = if counts.placed > 0 { minimum.saturating_sub(counts.present()) } else { 0 };
        let done = counts.succeeded.max(absent);
        if group.is_some_and(PodGroup::is_indivisible) && counts.placed > 0 {
            minimum = minimum.max(counts.placed + done);
        }
        let apps = BTreeSet::from_iter(self.members(key).map(|own| &own.app));
        let gangs = apps.into_iter().filter_map(|app| ledger.find_app(app));
        for gang in Vec::from_iter(gangs.flat_map(|app| ledger.gangs_of(app)).map(|own| own.id)) {
            ledger.restate_progress(gang, minimum, done);
        }
    }

    /// A group with no pod of ours may be another scheduler's, and is left alone. The exception is a
    /// new one of Volcano's where we answer to that name, as its pods are made only once it is let in.
    fn write_status(&mut self, now: Millis, key: &GroupKey, counts: Counts) {
        let Groups { all, due, .. } = &mut self.groups;
        let Some(Group { object: Some((api, object)), members, why, written, .. }) =
            all.get_mut(key)
        else {
            return;
        };
        let awaits_entry = key.0 == Dialect::Volcano
            && ["", "Pending"].contains(&&*object.status.phase)
            && self.mapping.schedulers.iter().any(|name| name == "volcano");
        if members.is_empty() && counts.succeeded + counts.failed == 0 && !awaits_entry {
            return;
        }
        why.take_if(|_| counts.waiting == 0);
        let status = object.due_status(*api, counts, why.as_ref().map(|(why, _)| why));
        let is_on_its_way =
            written.as_ref().is_some_and(|(own, until)| *own == status && now < *until);
        if status != object.status && !is_on_its_way {
            *written = Some((status.clone(), now + REWRITE_MS));
            due.insert((now + REWRITE_MS, key.clone()));
            self.actions.push(Action::GroupStatus(*api, object.clone(), status));
        }
    }
}
