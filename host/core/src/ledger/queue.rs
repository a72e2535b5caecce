//! The queue tree: guarantees, maximums, and who goes first.

use std::cmp::Ordering;
use std::ops::Index;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::refusal::require;
use crate::{AppOrder, BadConfig, Config, Name, QueueId, Refusal, Resources, limits};

/// Shares are applied in whole millionths, so that a limit does not depend on rounding.
const MILLION: u128 = 1_000_000;

/// A queue. Its totals include those of the queues below it.
#[derive(Clone, Debug)]
pub struct Queue {
    /// Its path, such as `prod.web`. The root's is empty.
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
}

impl Queues {
    pub const ROOT: QueueId = QueueId(0);

    pub fn new(config: &Config) -> Result<Self, BadConfig> {
        let mut queues = Self { all: Vec::new(), ids: FxHashMap::default() };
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

    /// Whether an app may be put in this queue.
    pub fn check_leaf(&self, name: &Name, may_create: bool) -> Result<(), Refusal> {
        match self.ids.get(name) {
            Some(id) if self[*id].children.is_empty() && *id != Self::ROOT => Ok(()),
            Some(_) => Err(Refusal::NotALeaf { queue: name.clone() }),
            None if may_create => self.check_new(name),
            None => Err(Refusal::UnknownQueue { queue: name.clone() }),
        }
    }

    fn check_new(&self, name: &str) -> Result<(), Refusal> {
        limits::check_name("a queue", name)?;
        name.split('.').try_for_each(|part| limits::check_name("a level of a queue", part))?;
        let depth = name.split('.').count();
        limits::check_count("levels of queues", depth, limits::QUEUE_DEPTH)?;
        let levels = name.match_indices('.').map(|(end, _)| &name[..end]).chain([name]);
        let new = levels.filter(|level| !self.ids.contains_key(*level)).count();
        limits::check_count("queues", self.all.len() - 1 + new, limits::QUEUES)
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
        self.all[parent.index()].children.push(id);
        id
    }

    fn push(&mut self, name: &str, mut path: Vec<QueueId>, app_order: AppOrder) -> QueueId {
        let (id, name) = (QueueId(self.all.len() as u32), Name::from(name));
        path.push(id);
        self.ids.insert(name.clone(), id);
        self.all.push(Queue {
            name,
            guaranteed: 1.0,
            max: None,
            app_order,
            charge: Resources::ZERO,
            reserved: Resources::ZERO,
            overdrawn: false,
            path,
            children: Vec::new(),
            share_of_parent: None,
            cap: Resources::ZERO,
        });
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
        for level in 0..self[id].path.len() {
            let above = self[id].path[level];
            let queue = &mut self.all[above.index()];
            edit(queue);
            queue.overdrawn = queue.overdrawn && queue.is_past_limit(cluster);
        }
    }

    /// Notes which queues are past their maximum through no grant.
    pub fn excuse(&mut self, cluster: &Resources) {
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
            fork.map_or(a.cmp(b), |(a, b)| {
                let fills = self[*a].fill(cluster).partial_cmp(&self[*b].fill(cluster));
                fills.unwrap_or(Ordering::Equal).then(a.cmp(b))
            })
        })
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
