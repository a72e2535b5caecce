//! Long lists, a page at a time, and the things that they list.
#![expect(missing_docs, reason = "the names of counts and amounts say what they are")]

use std::collections::{BTreeMap, BTreeSet};

use loomyard_core::{Name, Tags};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Amounts, ContainerView, Id, NodeView};

/// Which part of a list is wanted.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct PageRequest {
    /// Words that must each stand somewhere in an item's names, in any letter case.
    pub search: Option<String>,
    /// Only nodes in this state, or apps in this state or with this cause.
    pub state: Option<String>,
    /// Only this queue and those below it, or their apps.
    pub queue: Option<String>,
    /// The field to sort by. A `-` before it puts the greatest first.
    pub sort: Option<String>,
    /// How many items to skip.
    pub offset: usize,
    /// How many to give: at most 1,000, and 100 by default.
    pub limit: Option<usize>,
}

/// A part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// When the list was taken, in milliseconds since 1970. A long list is taken less often.
    pub as_of_ms: u64,
    /// How many items match.
    pub total: usize,
    pub offset: usize,
    /// How many items are in each state, of those that match in every other way.
    pub states: BTreeMap<String, usize>,
    pub items: Vec<T>,
}

/// A running app.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AppView {
    #[schema(value_type = String)]
    pub name: Name,
    pub id: Id,
    #[schema(value_type = String)]
    pub queue: Name,
    #[schema(value_type = Option<String>)]
    pub user: Option<Name>,
    pub importance: i32,
    /// `waiting` if it wants any container, `running` if it only has some, and otherwise `idle`.
    pub state: String,
    /// Why its most urgent ask waits. It is `not-examined` if there were too many to go through.
    pub cause: Option<String>,
    /// Why one of its asks would go on waiting even if the cluster were empty.
    pub misfit: Option<String>,
    pub containers: u32,
    pub charge: Amounts,
    /// That charge's dominant share of the cluster.
    pub share: f64,
    /// How many containers it waits for.
    pub pending: u64,
    /// The longest that any of its asks has wanted containers without a break.
    pub waited_ms: Option<u64>,
    /// When it registered, in milliseconds since 1970.
    pub arrived_ms: u64,
}

/// One app, and the newest of its containers.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AppDetail {
    #[serde(flatten)]
    pub app: AppView,
    pub placed: Page<ContainerView>,
}

/// One node, and the newest of its containers.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeDetail {
    #[serde(flatten)]
    pub node: NodeView,
    pub capacity: Amounts,
    pub charge: Amounts,
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Tags,
    pub taints: BTreeSet<String>,
    #[schema(value_type = BTreeMap<String, f64>)]
    pub signals: BTreeMap<Name, f64>,
    /// The apps for which room on it is being kept.
    #[schema(value_type = Vec<String>)]
    pub reserved_for: Vec<Name>,
    pub placed: Page<ContainerView>,
}

/// The last hour, or as much of it as the daemon has run for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Timeline {
    /// Oldest first, about ten seconds apart.
    pub points: Vec<TimelinePoint>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TimelinePoint {
    pub at_ms: u64,
    /// The share of each resource that was charged then.
    pub shares: BTreeMap<String, f64>,
    /// How many containers were wanted then.
    pub pending: u64,
    /// How many were granted since the point before.
    pub grants: u64,
    /// How long their asks had waited. Both are 0 if there was no grant.
    pub mean_wait_ms: f64,
    pub longest_wait_ms: u64,
}
