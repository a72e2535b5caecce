//! The queue tree: guarantees, maximums, and who goes first.

use std::cmp::Ordering;
use std::ops::Index;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::refusal::require;
use crate::{
    AppOrder, BadConfig, Config, DEFAULT_QUEUE, Name, QueueId, Refusal, Resources, limits,
};

/// Shares are applied in whole millionths, so that a limit does not depend on rounding.
const MILLION: u128 = 1_000_000;

/// A queue. Its totals include those of the queues below it.
#[derive(Clone, Debug)]
pub struct Queue {
    /// Its path, such as `prod.web`. It is empty for the root, and for a queue that has gone.
    pub name: Name,
    /// The share of the cluster that it is guaranteed.
    pub guaranteed: f64,
    /// The share of the cluster that it may not pass.
    pub max: Option<f64>,
    /// Which of its apps goes first.
    pub app_order: AppOrder,
    /// The sum of its containers' charges.
    pub charge: Resources,
    /// The sum of its reservations.
    pub reserved: Resources,
    /// The cluster shrank, or it adopted containers, past its maximum.
    pub overdrawn: bool,
    /// From the root down to itself.
    pub(crate) path: Vec<QueueId>,
    children: Vec<QueueId>,
    /// The configuration names it, or a queue below it.
    listed: bool,
    /// What its own apps use, kept while it has queues below it.
    own_use: Resources,
    share_of_parent: Option<f64>,
    cap: Resources,
}

impl Queue {
    /// The most that its charge and reservations may come to.
    pub fn limit(&self, cluster: &Resources) -> Option<Resources> {
        let max = self.max.or((!self.cap.is_zero()).then_some(1.0))?;
        let millionths = (max * MILLION as f64).round() as u128;
        let share = |amount: &u64| (u128::from(*amount) * millionths / MILLION) as u64;
        let capped = |(index, amount)| match self.cap.get(index) {
            0 => share(amount),
            cap => cap.min(share(amount)),
        };
        Some(cluster.amounts().iter().enumerate().map(capped).collect())
    }

    /// Its charge and its reservations.
    pub fn used(&self) -> Resources {
        self.charge.saturating_add(&self.reserved)
    }

    pub(crate) fn is_past_limit(&self, cluster: &Resources) -> bool {
        self.limit(cluster).is_some_and(|limit| !self.used().fits_in(&limit))
    }

    /// Its dominant share over its guarantee, and that share alone to order the unguaranteed.
    pub(crate) fn fill(&self, cluster: &Resources) -> (f64, f64) {
        let share = self.used().dominant_share(cluster);
        (if self.guaranteed > 0.0 { share / self.guaranteed } else { f64::INFINITY }, share)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Queues {
    all: Vec<Queue>,
    ids: FxHashMap<Name, QueueId>,
    /// The ids of queues that have gone.
    spare: Vec<QueueId>,
}

impl Queues {
    pub const ROOT: QueueId = QueueId(0);

    pub fn new(config: &Config) -> Result<Self, BadConfig> {
        let mut queues = Self { all: Vec::new(), ids: FxHashMap::default(), spare: Vec::new() };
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
            (queue.share_of_parent, queue.max) = (listed.guaranteed, listed.max);
            queue.cap = listed.cap.clone();
            queue.app_order = listed.app_order.unwrap_or(config.app_order);
        }
        queues.all.iter_mut().for_each(|queue| queue.listed = true);
        for parent in &queues.all {
            let shares = parent.children.iter().filter_map(|id| queues[*id].share_of_parent);
            let (sum, name) = (shares.sum::<f64>(), &parent.name);
            let whose = if name.is_empty() { "the top".into() } else { format!("`{name}`'s") };
            require!(
                sum <= 1.0 + 1e-9,
                BadConfig::new("queues", format!("{whose} queues are guaranteed {sum} of 1"))
            );
        }
        queues.share_out(Self::ROOT);
        Ok(queues)
    }

    pub fn all(&self) -> &[Queue] {
        &self.all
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

    /// Listed queues are made first.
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
        self.share_out(Self::ROOT);
    }

    /// The queue of this name, made if need be. Where it cannot be, the root takes the charge.
    pub fn find_or_make(&mut self, name: &str, order: AppOrder) -> QueueId {
        if let Some(id) = self.ids.get(name) {
            return *id;
        }
        if self.check_new(name).is_err() {
            return Self::ROOT;
        }
        let id = self.make(name, order);
        self.share_out(Self::ROOT);
        id
    }

    fn make(&mut self, name: &str, order: AppOrder) -> QueueId {
        if let Some(id) = self.ids.get(name) {
            return *id;
        }
        let parent = self.make(name.rsplit_once('.').map_or("", |(parent, _)| parent), order);
        let id = self.push(name, self[parent].path.clone(), order);
        let parent = &mut self.all[parent.index()];
        if parent.children.is_empty() {
            parent.own_use = parent.used();
        }
        parent.children.push(id);
        id
    }

    fn push(&mut self, name: &str, mut path: Vec<QueueId>, app_order: AppOrder) -> QueueId {
        let id = self.spare.pop().unwrap_or(QueueId(self.all.len() as u32));
        let name = Name::from(name);
        path.push(id);
        self.ids.insert(name.clone(), id);
        let queue = Queue {
            name,
            guaranteed: 1.0,
            max: None,
            app_order,
            charge: Resources::ZERO,
            reserved: Resources::ZERO,
            overdrawn: false,
            path,
            children: Vec::new(),
            listed: false,
            own_use: Resources::ZERO,
            share_of_parent: None,
            cap: Resources::ZERO,
        };
        match self.all.get_mut(id.index()) {
            Some(gone) => *gone = queue,
            None => self.all.push(queue),
        }
        id
    }

    fn share_out(&mut self, parent: QueueId) {
        let children = self[parent].children.clone();
        let shares = || children.iter().filter_map(|id| self[*id].share_of_parent);
        let unstated = (children.len() - shares().count()).max(1);
        let equal = (1.0 - shares().sum::<f64>()).max(0.0) / unstated as f64;
        for child in children {
            let share = self[child].share_of_parent.unwrap_or(equal);
            self.all[child.index()].guaranteed = self[parent].guaranteed * share;
            self.share_out(child);
        }
    }

    /// A queue and those above it.
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = &Queue> {
        self[id].path.iter().map(|id| &self[*id])
    }

    /// Changes the totals of a queue and of those above it.
    pub fn post(&mut self, id: QueueId, cluster: &Resources, edit: impl Fn(&mut Queue)) {
        let before = (!self[id].children.is_empty()).then(|| self[id].used());
        for level in 0..self[id].path.len() {
            let above = self[id].path[level];
            let queue = &mut self.all[above.index()];
            edit(queue);
            queue.overdrawn = queue.overdrawn && queue.is_past_limit(cluster);
        }
        if let Some(before) = before {
            let queue = &mut self.all[id.index()];
            queue.own_use = queue.own_use.saturating_add(&queue.used()).saturating_sub(&before);
        }
    }

    /// Notes which queues are past their maximum through no grant.
    pub fn note_overdrafts(&mut self, cluster: &Resources) {
        self.all.iter_mut().for_each(|queue| queue.overdrawn = queue.is_past_limit(cluster));
    }

    /// The queue to serve first: at each level, the one furthest below its guarantee.
    pub fn neediest(
        &self,
        among: impl Iterator<Item = QueueId>,
        cluster: &Resources,
    ) -> Option<QueueId> {
        among.min_by(|a, b| {
            let fork = self[*a].path.iter().zip(&self[*b].path).find(|(a, b)| a != b);
            let Some((a, b)) = fork else { return self.compare_in_one_line(*a, *b, cluster) };
            let fills = self[*a].fill(cluster).partial_cmp(&self[*b].fill(cluster));
            fills.unwrap_or(Ordering::Equal).then(a.cmp(b))
        })
    }

    /// For a queue and one below it. The upper one's own apps take turns with the branch below,
    /// as if they were another queue beside it.
    fn compare_in_one_line(&self, a: QueueId, b: QueueId, cluster: &Resources) -> Ordering {
        let depth = self[a].path.len().min(self[b].path.len());
        let share = |id: QueueId| match self[id].path.get(depth) {
            Some(branch) => self[*branch].used().dominant_share(cluster),
            None => self[id].own_use.dominant_share(cluster),
        };
        share(a).total_cmp(&share(b)).then(a.cmp(&b))
    }
}

impl Index<QueueId> for Queues {
    type Output = Queue;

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
