//! The parts of Kubernetes' objects that bear on placement. The rest is skipped as it is parsed,
//! which takes a fraction of the time and memory that whole objects do.
#![expect(missing_docs, reason = "each has its name in the Kubernetes API")]

use std::collections::BTreeMap;

use loomyard_core::Tags;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use crate::Quantity;

pub type Amounts = BTreeMap<String, Quantity>;
/// The other fields of a volume, one of which names its kind.
pub type Sources = BTreeMap<String, Skipped>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Skipped(IgnoredAny);

/// Kinds of disk that predate CSI, and have limits and conflicts of their own.
pub(crate) const IN_TREE_DISKS: [&str; 8] = [
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "gcePersistentDisk",
    "iscsi",
    "portworxVolume",
    "rbd",
    "vsphereVolume",
];

macro_rules! objects {
    ($($object:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $object
    )*};
}

objects! {
    pub struct Meta {
        pub name: String,
        pub namespace: String,
        pub uid: String,
        pub resource_version: String,
        pub labels: Tags,
        #[serde(deserialize_with = "our_annotations")]
        pub annotations: Tags,
        pub owner_references: Vec<Owner>,
        pub creation_timestamp: Option<String>,
        pub deletion_timestamp: Option<String>,
    }

    pub struct Owner {
        pub kind: String,
        pub name: String,
        pub controller: bool,
    }

    pub struct Pod {
        pub metadata: Meta,
        pub spec: PodSpec,
        pub status: PodStatus,
    }

    pub struct PodSpec {
        pub scheduler_name: String,
        pub node_name: String,
        pub priority: i32,
        pub scheduling_gates: Vec<Named>,
        pub resource_claims: Vec<Named>,
        pub containers: Vec<Container>,
        pub init_containers: Vec<Container>,
        pub resources: Requirements,
        pub overhead: Amounts,
        pub node_selector: Tags,
        pub tolerations: Vec<Toleration>,
        pub affinity: Affinity,
        pub topology_spread_constraints: Vec<Spread>,
        #[serde(deserialize_with = "persistent")]
        pub volumes: Vec<Volume>,
    }

    pub struct Named {
        pub name: String,
    }

    pub struct Container {
        pub name: String,
        pub resources: Requirements,
        pub restart_policy: String,
        #[serde(deserialize_with = "host_ports")]
        pub ports: Vec<Port>,
    }

    pub struct Requirements {
        pub requests: Amounts,
    }

    pub struct Port {
        pub host_port: u16,
        #[serde(rename = "hostIP")]
        pub host_ip: String,
        pub protocol: String,
    }

    pub struct Toleration {
        pub key: String,
        pub operator: String,
        pub value: String,
        pub effect: String,
    }

    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<Preferred>,
    }

    pub struct Preferred {
        pub weight: u32,
        pub preference: NodeTerm,
    }

    pub struct NodeSelector {
        pub node_selector_terms: Vec<NodeTerm>,
    }

    pub struct NodeTerm {
        pub match_expressions: Vec<Expression>,
        pub match_fields: Vec<Expression>,
    }

    pub struct Expression {
        pub key: String,
        pub operator: String,
        pub values: Vec<String>,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodTerm>,
    }

    /// The API server has merged `matchLabelKeys` into the selector already.
    pub struct PodTerm {
        pub label_selector: Option<Selector>,
        pub namespaces: Vec<String>,
        pub namespace_selector: Option<Selector>,
        pub topology_key: String,
    }

    pub struct Selector {
        pub match_labels: Tags,
        pub match_expressions: Vec<Expression>,
    }

    pub struct Spread {
        pub max_skew: u32,
        pub topology_key: String,
        pub when_unsatisfiable: String,
        pub label_selector: Option<Selector>,
        pub match_label_keys: Vec<String>,
        pub min_domains: usize,
        pub node_affinity_policy: String,
        pub node_taints_policy: String,
    }

    pub struct Volume {
        pub name: String,
        pub persistent_volume_claim: Option<ClaimRef>,
        #[serde(flatten)]
        pub sources: Sources,
    }

    pub struct ClaimRef {
        pub claim_name: String,
    }

    pub struct PodStatus {
        pub phase: String,
        #[serde(deserialize_with = "scheduling_conditions")]
        pub conditions: Vec<Condition>,
        pub container_statuses: Vec<ContainerStatus>,
        pub init_container_statuses: Vec<ContainerStatus>,
    }

    pub struct Condition {
        pub r#type: String,
        pub reason: String,
        pub message: String,
    }

    pub struct ContainerStatus {
        pub name: String,
        pub resources: Option<Requirements>,
        pub allocated_resources: Amounts,
    }

    pub struct Node {
        pub metadata: Meta,
        pub spec: NodeSpec,
        pub status: NodeStatus,
    }

    pub struct NodeSpec {
        pub unschedulable: bool,
        pub taints: Vec<Taint>,
    }

    pub struct Taint {
        pub key: String,
        pub value: String,
        pub effect: String,
    }

    pub struct NodeStatus {
        pub allocatable: Amounts,
    }

    pub struct Namespace {
        pub metadata: Meta,
    }

    /// A PersistentVolumeClaim.
    pub struct Claim {
        pub metadata: Meta,
        pub spec: ClaimSpec,
        pub status: ClaimStatus,
    }

    pub struct ClaimSpec {
        pub volume_name: String,
        pub access_modes: Vec<String>,
    }

    pub struct ClaimStatus {
        pub phase: String,
    }

    pub struct PersistentVolume {
        pub metadata: Meta,
        pub spec: VolumeSpec,
    }

    pub struct VolumeSpec {
        pub node_affinity: VolumeAffinity,
        pub csi: Option<Csi>,
        #[serde(flatten)]
        pub sources: Sources,
    }

    pub struct VolumeAffinity {
        pub required: Option<NodeSelector>,
    }

    pub struct Csi {
        pub driver: String,
        pub volume_handle: String,
    }

    pub struct CsiNode {
        pub metadata: Meta,
        pub spec: CsiNodeSpec,
    }

    pub struct CsiNodeSpec {
        pub drivers: Option<Vec<CsiDriver>>,
    }

    pub struct CsiDriver {
        pub name: String,
        pub allocatable: Option<Attachable>,
    }

    pub struct Attachable {
        pub count: Option<usize>,
    }
}

fn only<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    list: D,
    kept: impl FnMut(&T) -> bool,
) -> Result<Vec<T>, D::Error> {
    let mut list = Vec::deserialize(list)?;
    list.retain(kept);
    list.shrink_to_fit();
    Ok(list)
}

fn host_ports<'de, D: Deserializer<'de>>(ports: D) -> Result<Vec<Port>, D::Error> {
    only(ports, |port: &Port| port.host_port > 0)
}

fn persistent<'de, D: Deserializer<'de>>(volumes: D) -> Result<Vec<Volume>, D::Error> {
    let bears = |kind: &String| kind == "ephemeral" || IN_TREE_DISKS.contains(&&**kind);
    only(volumes, |volume: &Volume| {
        volume.persistent_volume_claim.is_some() || volume.sources.keys().any(bears)
    })
}

fn scheduling_conditions<'de, D: Deserializer<'de>>(
    conditions: D,
) -> Result<Vec<Condition>, D::Error> {
    only(conditions, |condition: &Condition| {
        ["PodScheduled", "PodResizePending"].contains(&&*condition.r#type)
    })
}

fn our_annotations<'de, D: Deserializer<'de>>(annotations: D) -> Result<Tags, D::Error> {
    Ok(Tags::deserialize(annotations)?
        .into_iter()
        .filter(|(key, _)| key.starts_with("loomyard/"))
        .collect())
}

impl Pod {
    /// Whether the pod has succeeded or failed, and so takes no room on its node.
    pub fn has_finished(&self) -> bool {
        ["Succeeded", "Failed"].contains(&&*self.status.phase)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.metadata.owner_references.iter().find(|owner| owner.controller)
    }

    pub(crate) fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == kind)
    }
}

impl Container {
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}
