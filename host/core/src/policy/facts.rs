//! What policies may read.

use crate::{AskId, ClassId, ContainerId, Millis, NodeId, Resources, Shape};

/// The work on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Load {
    /// Live containers of both kinds.
    pub containers: u32,
    /// Opportunistic containers seen running.
    pub opportunistic_running: u32,
    /// Opportunistic containers placed and not yet seen running.
    pub opportunistic_queued: u32,
    /// The total size of both.
    pub opportunistic: Resources,
}

/// The `cluster` and `asks` imports of `wit/imports.wit`, function for function.
///
/// Ids come from the policy, so every function that takes one returns `None` if it names nothing.
#[expect(missing_docs, reason = "the WIT documents each function")]
pub trait Facts: Send + Sync {
    /// How many resources there are: the length of every list of amounts that a policy sees.
    fn width(&self) -> usize;
    fn resource_names(&self) -> Vec<String>;
    fn device_resources(&self) -> Vec<u32>;
    fn largest_node(&self) -> &Resources;
    fn node_name(&self, node: NodeId) -> Option<&str>;
    fn node_rack(&self, node: NodeId) -> Option<&str>;
    fn node_label(&self, node: NodeId, key: &str) -> Option<Option<&str>>;
    fn node_load(&self, node: NodeId) -> Option<&Load>;
    fn node_usage(&self, node: NodeId) -> Option<Option<&Resources>>;
    fn node_devices(&self, node: NodeId, resource: usize) -> Option<Vec<u32>>;
    fn class_allows(&self, class: ClassId, node: NodeId) -> Option<bool>;
    fn class_preference(&self, class: ClassId, node: NodeId) -> Option<u32>;
    fn demand_mix(&self) -> &[(Shape, u64)];
    fn demand_mix_revision(&self) -> u64;

    fn now(&self) -> Millis;
    fn ask_queue(&self, ask: AskId) -> Option<&str>;
    fn ask_queue_share(&self, ask: AskId) -> Option<f64>;
    fn ask_app(&self, ask: AskId) -> Option<&str>;
    fn ask_tags(&self, ask: AskId) -> Option<&crate::Tags>;
    fn ask_seed(&self, ask: AskId) -> Option<u64>;
    fn app_containers_on(&self, ask: AskId, node: NodeId, tag: Option<(&str, &str)>)
    -> Option<u32>;
    fn app_containers_near(&self, ask: AskId, node: NodeId, label: &str) -> Option<u32>;
    fn progress(&self, container: ContainerId) -> Option<Option<f64>>;
}
