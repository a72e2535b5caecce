//! The queue tree: making and dropping queues, their guarantees, and their totals.

use std::ops::Index;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Account, Queue};
use crate::change_log::ChangeLog;
use crate::refusal::require;
use crate::{
    AppOrder, BadConfig, Config, DEFAULT_QUEUE, Name, QueueId, Refusal, Resources, limits,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Queues {
    all: Vec<Queue>,
    ids: FxHashMap<Name, QueueId>,
    /// The ids of queues that have gone.
    spare: Vec<QueueId>,
    /// The queues that have a maximum.
    limited: Vec<QueueId>,
    /// Those of them that are past it.
    overdrawn: Vec<QueueId>,
    any_is_fair: bool,
    /// Whether a stated share is a share of an unstated one, so that a new queue can change it.
    has_floating_shares: bool,
    /// The queues whose own apps' use has changed.
    log: ChangeLog<QueueId>,
}

impl Queues {
    pub const ROOT: QueueId = QueueId(0);

    pub fn new(config: &Config) -> Result<Self, BadConfig> {
        let mut queues = Self::default();
        queues.push("", Vec::new(), config.app_order);
        let mut names = FxHashSet::default();
        for listed in &config.queues {
            let bad = |cause: &str| BadConfig::new("queues", format!("`{}`: {cause}", listed.name));
            require!(names.insert(&listed.name), bad("it is listed twice. Remove one"));
            let mut shares = listed.guaranteed.iter().chain(&listed.max);
            require!(
                shares.all(|share| (0.0..=1.0).contains(share)),
                bad("give `guaranteed` and `max` as shares from 0 to 1, such as 0.25")
            );
            queues.check_new(&listed.name).map_err(|cause| bad(&cause.to_string()))?;
            let id = queues.make(&listed.name, config.app_order);
            let queue = &mut queues.all[id.index()];
            (queue.stated_share, queue.max) = (listed.guaranteed, listed.max);
            queue.cap = listed.cap.clone();
            queue.app_order = listed.app_order.unwrap_or(config.app_order);
        }
        (0..queues.all.len() as u32).try_for_each(|id| queues.settle_listed(QueueId(id)))?;
        Ok(queues)
    }

    /// Works out what follows from a listed queue's settings.
    fn settle_listed(&mut self, id: QueueId) -> Result<(), BadConfig> {
        let queue = &self[id];
        let shares = || queue.children.iter().filter_map(|child| self[*child].stated_share);
        let (stated, sum, name) = (shares().count(), shares().sum::<f64>(), &queue.name);
        let whose = if name.is_empty() { "the top".into() } else { format!("`{name}`'s") };
        require!(
            sum <= 1.0 + 1e-9,
            BadConfig::new("queues", format!("{whose} queues are guaranteed {sum} of 1"))
        );
        let floats = stated > 0 && self.lineage(id).skip(1).any(|own| own.stated_share.is_none());
        let queue = &mut self.all[id.index()];
        (queue.listed, queue.stated_below) = (true, (stated, sum));
        self.has_floating_shares |= floats;
        self.any_is_fair |= queue.app_order == AppOrder::Fair;
        self.limited.extend(queue.is_limited().then_some(id));
        Ok(())
    }

    pub fn all(&self) -> &[Queue] {
        &self.all
    }

    pub fn log(&self) -> &ChangeLog<QueueId> {
        &self.log
    }

    pub fn any_is_fair(&self) -> bool {
        self.any_is_fair
    }

    pub fn any_is_overdrawn(&self) -> bool {
        !self.overdrawn.is_empty()
    }

    /// Whether an app may be put in this queue. Only the configuration can make a queue a parent
    /// that takes no apps. Otherwise one app in `a.b` could close `a` to everyone else.
    pub fn check_leaf(&self, name: &Name, may_create: bool) -> Result<(), Refusal> {
        match self.ids.get(name) {
            Some(id) if *id != Self::ROOT && !self.has_listed_children(*id) => Ok(()),
            Some(_) => Err(Refusal::NotALeaf { queue: name.clone() }),
            None if may_create => self.check_new(name),
            None => Err(Refusal::UnknownQueue { queue: name.clone() }),
        }
    }

    /// Listed queues are made before any others, so the first child tells.
    fn has_listed_children(&self, id: QueueId) -> bool {
        self[id].children.first().is_some_and(|child| self[*child].listed)
    }

    fn check_new(&self, name: &str) -> Result<(), Refusal> {
        limits::check_name("a queue", name)?;
        name.split('.').try_for_each(|part| limits::check_name("a level of a queue", part))?;
        let depth = name.split('.').count();
        limits::check_count("levels of queues", depth, limits::QUEUE_DEPTH)?;
        // Apps that name no queue must be able to run, however many queues others have made.
        let count = if name == DEFAULT_QUEUE { 0 } else { self.count_with(name) };
        limits::check_count("queues", count, limits::QUEUES)
    }

    /// How many queues there would be below the root, were this one made.
    fn count_with(&self, name: &str) -> usize {
        let levels = name.match_indices('.').map(|(end, _)| &name[..end]).chain([name]);
        self.ids.len() - 1 + levels.filter(|level| !self.ids.contains_key(*level)).count()
    }

    pub fn is_too_full_for(&self, name: &str) -> bool {
        !self.ids.contains_key(name) && self.count_with(name) > limits::QUEUES
    }

    /// Drops every queue that is neither listed, nor one of these, nor above one of them.
    pub fn drop_unused(&mut self, used: impl Iterator<Item = QueueId>) {
        let mut kept = Vec::from_iter(self.all.iter().map(|queue| queue.listed));
        used.flat_map(|id| &self[id].path).for_each(|id| kept[id.index()] = true);
        for (queue, id) in self.all.iter_mut().zip(0..) {
            queue.children.retain(|child| kept[child.index()]);
            if !kept[id as usize] && !queue.name.is_empty() {
                self.ids.remove(&std::mem::take(&mut queue.name));
                self.spare.push(QueueId(id));
            }
        }
        self.log.invalidate();
    }

    /// The queue of this name, made if need be. Where it cannot be, the root takes the charge.
    pub fn find_or_make(&mut self, name: &str, order: AppOrder) -> QueueId {
        if let Some(id) = self.ids.get(name) {
            return *id;
        }
        if self.check_new(name).is_err() {
            return Self::ROOT;
        }
        if self.has_floating_shares {
            self.log.invalidate();
        }
        self.make(name, order)
    }

    fn make(&mut self, name: &str, order: AppOrder) -> QueueId {
        if let Some(id) = self.ids.get(name) {
            return *id;
        }
        let parent = self.make(name.rsplit_once('.').map_or("", |(parent, _)| parent), order);
        let id = self.push(name, self[parent].path.clone(), order);
        let parent = &mut self.all[parent.index()];
        parent.own_use = parent.own_use();
        parent.children.push(id);
        id
    }

    fn push(&mut self, name: &str, mut path: Vec<QueueId>, app_order: AppOrder) -> QueueId {
        let id = self.spare.pop().unwrap_or(QueueId(self.all.len() as u32));
        let name = Name::from(name);
        path.push(id);
        self.ids.insert(name.clone(), id);
        let queue = Queue { name, app_order, path, ..Queue::default() };
        match self.all.get_mut(id.index()) {
            Some(gone) => *gone = queue,
            None => self.all.push(queue),
        }
        id
    }

    /// A queue and those above it, from the root down.
    #[inline]
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = &Queue> {
        self[id].path.iter().map(|id| &self[*id])
    }

    /// The share of the cluster that a queue is guaranteed.
    pub fn guarantee(&self, queue: &Queue) -> f64 {
        let share = |pair: &[QueueId]| {
            self[pair[1]].stated_share.unwrap_or_else(|| self[pair[0]].equal_share())
        };
        queue.path.windows(2).map(share).product()
    }

    /// The guarantee of each of a queue's children that has no stated share.
    pub fn equal_guarantee(&self, parent: QueueId) -> f64 {
        self.guarantee(&self[parent]) * self[parent].equal_share()
    }

    /// A queue's dominant share over its guarantee.
    pub fn fill(&self, id: QueueId, cluster: &Resources) -> f64 {
        fill(self[id].account.used().dominant_share(cluster), self.guarantee(&self[id]))
    }

    /// Changes the totals of a queue and of those above it.
    #[inline]
    pub(super) fn post(&mut self, id: QueueId, cluster: &Resources, edit: impl Fn(&mut Account)) {
        let before = (!self[id].children.is_empty()).then(|| self[id].account.used());
        for level in 0..self[id].path.len() {
            let above = self[id].path[level];
            edit(&mut self.all[above.index()].account);
            if self[above].overdrawn {
                self.note_overdraft(above, cluster);
            }
        }
        if let Some(before) = before {
            let queue = &mut self.all[id.index()];
            let grown = queue.own_use.saturating_add(&queue.account.used());
            queue.own_use = grown.saturating_sub(&before);
        }
        self.log.push(id, self.all.len());
    }

    /// Follows a change of the cluster's size. If nothing shrank, no queue is newly past its limit.
    pub fn resize_cluster(&mut self, before: &Resources, after: &Resources) {
        if before.fits_in(after) {
            self.overdrawn.clone().into_iter().for_each(|id| self.note_overdraft(id, after));
        } else {
            self.note_overdrafts(after);
        }
        self.log.invalidate();
    }

    pub(super) fn note_overdrafts(&mut self, cluster: &Resources) {
        self.limited.clone().into_iter().for_each(|id| self.note_overdraft(id, cluster));
    }

    pub(super) fn note_overdrafts_above(&mut self, id: QueueId, cluster: &Resources) {
        (0..self[id].path.len())
            .for_each(|level| self.note_overdraft(self[id].path[level], cluster));
    }

    fn note_overdraft(&mut self, id: QueueId, cluster: &Resources) {
        let past = self[id].is_past_limit(cluster);
        match (std::mem::replace(&mut self.all[id.index()].overdrawn, past), past) {
            (false, true) => self.overdrawn.push(id),
            (true, false) => self.overdrawn.retain(|other| *other != id),
            _ => {}
        }
    }
}

/// A share over its guarantee. It is infinite where nothing is guaranteed.
pub(crate) fn fill(share: f64, guarantee: f64) -> f64 {
    if guarantee > 0.0 { share / guarantee } else { f64::INFINITY }
}

impl Index<QueueId> for Queues {
    type Output = Queue;

    #[inline]
    fn index(&self, id: QueueId) -> &Queue {
        &self.all[id.index()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_counts_each_queue_below_the_root_once() {
        let mut queues = Queues::new(&Config::default()).unwrap();
        for index in 2..limits::QUEUES {
            queues.make(&format!("a.{index}"), AppOrder::Fifo);
        }
        assert!(queues.check_new("a.last").is_ok() && queues.check_new("b.last").is_err());
        queues.make("a.last", AppOrder::Fifo);
        assert!(queues.check_new("b").is_err());
    }
}
