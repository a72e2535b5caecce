//! Which pods may be preempted, what that does to disruption budgets, and which have been.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use loomyard_core::ledger::{Container, Evictor, Node};
use loomyard_core::{AskKey, ContainerId, Ledger, PreemptionRule};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::neighbours::{Shared, World};
use crate::objects::{DisruptionBudget, Meta, Pod, Selector};
use crate::{Mapping, PodRef};

/// The priority of `system-cluster-critical`.
const CRITICAL: i32 = 2_000_000_000;

#[derive(Debug)]
struct Budget {
    object: DisruptionBudget,
    /// Our own victims under it, which its status may not count yet.
    spent: Vec<ContainerId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protection {
    /// Its group needs it in its role, so it goes only with all the others.
    FillsRole,
    /// Its group may not be preempted.
    Exempt,
}

#[derive(Debug, Default)]
pub(crate) struct Disruptions {
    /// The pod of each container.
    pub pods: FxHashMap<ContainerId, PodRef>,
    /// The containers that their groups protect.
    pub members: FxHashMap<ContainerId, Protection>,
    /// The asks that may take no victim.
    pub patient: FxHashSet<AskKey>,
    /// The containers that the host has ended, and the placer has yet to act on.
    pub evicted: Vec<ContainerId>,
    /// By namespace, and then by name.
    budgets: FxHashMap<String, BTreeMap<String, Budget>>,
}

impl Budget {
    /// As in kube-scheduler, an empty selector covers no pod, and none covers a pod with no labels.
    fn covers(&self, pod: &Pod) -> bool {
        let DisruptionBudget { spec, status, .. } = &self.object;
        spec.selector != Selector::default()
            && !pod.metadata.labels.is_empty()
            && spec.selector.matches(&pod.metadata.labels)
            && !status.disrupted_pods.contains_key(&pod.metadata.name)
    }
}

impl Disruptions {
    /// `key` is `namespace/name`.
    pub fn take_budget(&mut self, key: &str, object: Option<Box<DisruptionBudget>>) {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        let budgets = self.budgets.entry(namespace.into()).or_default();
        let mut spent = budgets.remove(name).map(|known| known.spent).unwrap_or_default();
        // The new status has counted the victims that had been deleted by then.
        spent.retain(|victim| self.pods.get(victim).is_some_and(|pod| !pod.is_terminating()));
        budgets.extend(object.map(|object| (name.into(), Budget { object: *object, spent })));
        if budgets.is_empty() {
            self.budgets.remove(namespace);
        }
    }
}

/// The books' [`Evictor`].
#[derive(Debug)]
pub(crate) struct PodEvictor {
    mapping: Mapping,
    world: Shared,
    disruptions: Mutex<Disruptions>,
}

impl PodEvictor {
    pub fn attach(mapping: Mapping, world: Shared, ledger: &mut Ledger) -> Arc<Self> {
        let evictor = Arc::new(Self { mapping, world, disruptions: Mutex::default() });
        ledger.set_evictor(evictor.clone());
        evictor
    }

    pub fn lock(&self) -> MutexGuard<'_, Disruptions> {
        self.disruptions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Evictor for PodEvictor {
    fn may_preempt(&self, ask: AskKey) -> bool {
        !self.lock().patient.contains(&ask) && self.world.lock().asking.contains_key(&ask)
    }

    /// Another scheduler minds no nomination of ours, so it would put a replacement straight back.
    /// Only priority gives a right over the pods that the cluster itself needs.
    fn may_take(&self, _: &Ledger, victim: &Container, rule: PreemptionRule) -> bool {
        let (disruptions, victim) = (self.lock(), victim.id);
        let Some(pod) = disruptions.pods.get(&victim) else { return false };
        let (is_ours, kind) = (self.mapping.is_ours(pod), pod.controller().map(|own| &*own.kind));
        let is_allowed = match rule {
            PreemptionRule::Importance => is_ours || kind.is_none(),
            _ => is_ours && pod.spec.priority < CRITICAL && kind != Some("DaemonSet"),
        };
        is_allowed
            && kind != Some("Node")
            && pod.metadata.is_preemptable()
            && disruptions.members.get(&victim) != Some(&Protection::Exempt)
    }

    fn is_dispensable(&self, member: ContainerId) -> bool {
        !self.lock().members.contains_key(&member)
    }

    fn critical_importance(&self) -> i32 {
        CRITICAL
    }

    /// As in kube-scheduler, what a budget allows goes to its most important pods.
    fn last_resorts(&self, _: &Ledger, victims: &[ContainerId]) -> Vec<bool> {
        let (disruptions, mut is_past) = (self.lock(), vec![false; victims.len()]);
        let covered = victims.iter().enumerate().filter_map(|(place, victim)| {
            let pod = disruptions.pods.get(victim)?;
            Some((place, pod, disruptions.budgets.get(&pod.metadata.namespace)?))
        });
        let (mut covered, mut left) = (Vec::from_iter(covered), FxHashMap::default());
        covered.sort_by_key(|(_, pod, _)| {
            (Reverse(pod.spec.priority), pod.status.start_time.unwrap_or(u64::MAX))
        });
        for (place, pod, budgets) in covered {
            for Budget { object, spent } in budgets.values().filter(|budget| budget.covers(pod)) {
                let allowed = object.status.disruptions_allowed.max(0) - spent.len() as i64;
                let key = (&object.metadata.namespace, &object.metadata.name);
                let left = left.entry(key).or_insert(allowed);
                *left -= 1;
                is_past[place] |= *left < 0;
            }
        }
        is_past
    }

    fn admits_without(
        &self,
        ledger: &Ledger,
        ask: AskKey,
        node: &Node,
        gone: &[ContainerId],
    ) -> bool {
        let (disruptions, mut world) = (self.lock(), self.world.lock());
        let needs_company = world.asking.get(&ask).is_some_and(|(pod, _)| pod.needs_company());
        if !needs_company && world.admits(ledger, ask, node) {
            return true;
        }
        let gone = || gone.iter().filter_map(|victim| disruptions.pods.get(victim));
        gone().for_each(|pod| world.remove(&node.name, &pod.metadata.uid));
        let admits = world.admits(ledger, ask, node);
        gone().for_each(|pod| world.place(&node.name, pod));
        admits
    }

    fn evict(&self, container: ContainerId) {
        let Disruptions { pods, budgets, evicted, .. } = &mut *self.lock();
        evicted.push(container);
        let Some(pod) = pods.get(&container) else { return };
        let budgets = budgets.get_mut(&pod.metadata.namespace).into_iter();
        for budget in budgets.flat_map(BTreeMap::values_mut).filter(|budget| budget.covers(pod)) {
            budget.spent.push(container);
        }
    }
}

impl World {
    /// Whether the rules between pods let an ask onto a node, both as it is and with the pods that
    /// are nominated to it and are no less important.
    pub fn admits(&mut self, ledger: &Ledger, ask: AskKey, node: &Node) -> bool {
        let Some(priority) = self.asking.get(&ask).map(|(pod, _)| pod.spec.priority) else {
            return false;
        };
        if self.objection(ledger, ask, node).is_some() {
            return false;
        }
        let nominations = node.reservations().iter();
        let ahead = nominations.filter(|kept| !kept.whole_node && kept.importance >= priority);
        let nominees = ahead.filter_map(|kept| ledger.ask_by_id(kept.claim.ask()?));
        let others = nominees.filter(|other| other.key != ask);
        let others =
            Vec::from_iter(others.filter_map(|own| Some(self.asking.get(&own.key)?.0.clone())));
        others.iter().for_each(|other| self.place(&node.name, other));
        let admits = others.is_empty() || self.objection(ledger, ask, node).is_none();
        others.iter().for_each(|other| self.remove(&node.name, &other.metadata.uid));
        admits
    }
}

impl Pod {
    /// Whether it can go only where certain other pods are.
    pub(crate) fn needs_company(&self) -> bool {
        !self.spec.affinity.pod_affinity.required.is_empty()
    }
}

impl Meta {
    pub(crate) fn is_preemptable(&self) -> bool {
        let stated = self.annotations.get("volcano.sh/preemptable");
        !stated.is_some_and(|value| value.trim().eq_ignore_ascii_case("false"))
    }
}
