//! A question together with the facts around it, so that it can be asked again elsewhere.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Context, DelayVerdict, Facts, Fault, Load, Policy, Question, ReuseVerdict, check};
use crate::refusal::require;
use crate::{AskId, ClassId, ContainerId, Millis, NodeId, Resources, Shape, Tags, limits};

/// What the imports would answer about the nodes, asks and containers that a question names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FactSnapshot {
    pub(crate) resources: Vec<String>,
    pub(crate) devices: Vec<u32>,
    pub(crate) largest_node: Resources,
    pub(crate) demand_mix: Vec<(Shape, u64)>,
    pub(crate) demand_mix_revision: u64,
    pub(crate) now_ms: Millis,
    pub(crate) current_ask: Option<AskId>,
    pub(crate) nodes: BTreeMap<NodeId, NodeFacts>,
    pub(crate) asks: BTreeMap<AskId, AskFacts>,
    pub(crate) progress: BTreeMap<ContainerId, Option<f64>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NodeFacts {
    pub name: String,
    /// The rack is among them.
    pub labels: Tags,
    pub load: Load,
    pub usage: Option<Resources>,
    pub devices: BTreeMap<usize, Vec<u32>>,
    /// Whether each class allows the node, and how much it likes it.
    pub classes: BTreeMap<ClassId, (bool, u32)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AskFacts {
    pub app: String,
    pub queue: String,
    /// None for infinity, which JSON lacks.
    pub queue_share: Option<f64>,
    pub tags: Tags,
    pub seed: u64,
    /// A sample of the app's live containers: each one's node, and its ask's tags.
    pub containers: Vec<(NodeId, Tags)>,
}

/// The input of `loomyard policy eval`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    /// The version of this format.
    pub version: u32,
    /// The call.
    pub question: Question,
    /// What the policy may read.
    pub facts: Arc<FactSnapshot>,
    /// Questions that the same instance was put first, where a flaw shows only after them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Replay>,
}

/// A policy's answer. In JSON, a refusal among scores or ranks is `null`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "wit/hooks.wit documents each answer")]
pub enum Answer {
    Scores(Vec<f64>),
    Device(u32),
    Delay(DelayVerdict),
    Reuse(ReuseVerdict),
    Ranks(Vec<f64>),
}

/// Why a replay gives no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    /// The input is at fault.
    #[error("{0}")]
    Input(&'static str),
    /// The policy is.
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl Replay {
    /// The version that is written and read.
    pub const VERSION: u32 = 1;

    /// Asks the question, and checks the answer as the scheduler would.
    pub fn ask(&self, policy: &mut dyn Policy) -> Result<Answer, ReplayError> {
        self.check(policy).map_err(ReplayError::Input)?;
        let context = Context { facts: self.facts.clone(), ask: self.facts.current_ask };
        Ok(match &self.question {
            Question::Score { shape, nodes } => {
                let mut scores = Vec::new();
                policy.score(context, shape, nodes, &mut scores)?;
                check::scores(&scores, nodes.ids.len()).map(|()| Answer::Scores(scores))?
            }
            Question::Device { shape, node, resource } => {
                let index = policy.choose_device(context, shape, *node, *resource)?;
                Answer::Device(check::device(index, &*self.facts, shape, *node, *resource)?)
            }
            Question::Delay { offer } => Answer::Delay(policy.decide_delay(context, offer)?),
            Question::Reuse { finished, successors } => {
                let verdict = policy.choose_successor(context, finished, successors)?;
                Answer::Reuse(check::successor(verdict, successors.len())?)
            }
            Question::Promotion { node, free, candidates } => {
                let ranks = policy.rank_promotions(context, *node, free, candidates)?;
                check::scores(&ranks, candidates.len()).map(|()| Answer::Ranks(ranks))?
            }
        })
    }

    /// The same question about some of its rows, in this order.
    #[must_use]
    pub fn with_rows(&self, rows: &[usize]) -> Self {
        fn pick<T: Clone>(all: &mut Vec<T>, width: usize, rows: &[usize]) {
            *all = rows.iter().flat_map(|row| &all[row * width..][..width]).cloned().collect();
        }
        let mut question = self.question.clone();
        match &mut question {
            Question::Score { nodes, .. } => {
                pick(&mut nodes.ids, 1, rows);
                pick(&mut nodes.capacity, self.facts.width(), rows);
                pick(&mut nodes.free, self.facts.width(), rows);
            }
            Question::Reuse { successors, .. } => pick(successors, 1, rows),
            Question::Promotion { candidates, .. } => pick(candidates, 1, rows),
            Question::Device { .. } | Question::Delay { .. } => {}
        }
        Self { question, ..self.clone() }
    }

    /// Without the facts about nodes and containers that the question does not name.
    #[must_use]
    pub fn pruned(&self) -> Self {
        let (mut facts, named) = ((*self.facts).clone(), self.question.nodes());
        facts.nodes.retain(|id, _| named.contains(id));
        facts
            .asks
            .values_mut()
            .for_each(|ask| ask.containers.retain(|(node, _)| named.contains(node)));
        if let Question::Promotion { candidates, .. } = &self.question {
            facts.progress.retain(|id, _| candidates.iter().any(|own| own.container == *id));
        }
        Self { facts: facts.into(), ..self.clone() }
    }

    fn check(&self, policy: &dyn Policy) -> Result<(), &'static str> {
        let (width, info) = (self.facts.width(), policy.info());
        require!(self.version == Self::VERSION, "this Loomyard reads inputs of version 1");
        require!((2..=limits::RESOURCES).contains(&width), "`facts.resources` must name 2 to 16");
        let of_device = matches!(self.question, Question::Device { .. });
        require!(
            info.hooks.contains(&self.question.hook()) && (info.chooses_devices || !of_device),
            "the policy does not export the hook that the question is for"
        );
        if let Question::Score { nodes, .. } = &self.question {
            require!(
                [nodes.capacity.len(), nodes.free.len()] == [nodes.ids.len() * width; 2]
                    && nodes.free.iter().zip(&nodes.capacity).all(|(free, all)| free <= all),
                "each node needs a capacity, and no more than that free, of each resource"
            );
        }
        Ok(())
    }
}

impl FactSnapshot {
    /// The ask that a placement is for.
    pub fn current_ask(&self) -> Option<AskId> {
        self.current_ask
    }

    fn count_containers(&self, ask: AskId, counts: impl Fn(NodeId, &Tags) -> bool) -> Option<u32> {
        let containers = self.asks.get(&ask)?.containers.iter();
        Some(containers.filter(|(node, tags)| counts(*node, tags)).count() as u32)
    }

    fn class(&self, class: ClassId, node: NodeId) -> Option<(bool, u32)> {
        Some(self.nodes.get(&node)?.classes.get(&class).copied().unwrap_or((true, 0)))
    }
}

impl Facts for FactSnapshot {
    fn width(&self) -> usize {
        self.resources.len()
    }
    fn resource_names(&self) -> Vec<String> {
        self.resources.clone()
    }
    fn device_resources(&self) -> Vec<u32> {
        self.devices.clone()
    }
    fn largest_node(&self) -> &Resources {
        &self.largest_node
    }
    fn node_name(&self, node: NodeId) -> Option<&str> {
        Some(&self.nodes.get(&node)?.name)
    }
    fn node_rack(&self, node: NodeId) -> Option<&str> {
        self.node_label(node, "rack").map(Option::unwrap_or_default)
    }
    fn node_label(&self, node: NodeId, key: &str) -> Option<Option<&str>> {
        Some(self.nodes.get(&node)?.labels.get(key).map(String::as_str))
    }
    fn node_load(&self, node: NodeId) -> Option<&Load> {
        Some(&self.nodes.get(&node)?.load)
    }
    fn node_usage(&self, node: NodeId) -> Option<Option<&Resources>> {
        Some(self.nodes.get(&node)?.usage.as_ref())
    }
    fn node_devices(&self, node: NodeId, resource: usize) -> Option<Vec<u32>> {
        let node = self.nodes.get(&node).filter(|_| resource < self.width())?;
        Some(node.devices.get(&resource).cloned().unwrap_or_default())
    }
    fn class_allows(&self, class: ClassId, node: NodeId) -> Option<bool> {
        Some(self.class(class, node)?.0)
    }
    fn class_preference(&self, class: ClassId, node: NodeId) -> Option<u32> {
        Some(self.class(class, node)?.1)
    }
    fn demand_mix(&self) -> &[(Shape, u64)] {
        &self.demand_mix
    }
    fn demand_mix_revision(&self) -> u64 {
        self.demand_mix_revision
    }
    fn now(&self) -> Millis {
        self.now_ms
    }
    fn ask_queue(&self, ask: AskId) -> Option<&str> {
        Some(&self.asks.get(&ask)?.queue)
    }
    fn ask_queue_share(&self, ask: AskId) -> Option<f64> {
        Some(self.asks.get(&ask)?.queue_share.unwrap_or(f64::INFINITY))
    }
    fn ask_app(&self, ask: AskId) -> Option<&str> {
        Some(&self.asks.get(&ask)?.app)
    }
    fn ask_tags(&self, ask: AskId) -> Option<&Tags> {
        Some(&self.asks.get(&ask)?.tags)
    }
    fn ask_seed(&self, ask: AskId) -> Option<u64> {
        Some(self.asks.get(&ask)?.seed)
    }
    fn app_containers_on(
        &self,
        ask: AskId,
        node: NodeId,
        tag: Option<(&str, &str)>,
    ) -> Option<u32> {
        let tagged = |tags: &Tags| tag.is_none_or(|(k, v)| tags.get(k).is_some_and(|own| own == v));
        self.nodes.get(&node).and(self.count_containers(ask, |on, tags| on == node && tagged(tags)))
    }
    fn app_containers_near(&self, ask: AskId, node: NodeId, label: &str) -> Option<u32> {
        let value = self.node_label(node, label)?;
        self.count_containers(ask, |on, _| {
            value.is_some() && self.node_label(on, label) == Some(value)
        })
    }
    fn progress(&self, container: ContainerId) -> Option<Option<f64>> {
        self.progress.get(&container).copied()
    }
}
