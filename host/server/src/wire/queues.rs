//! The queues: how they stand, and changing them.

use loomyard_core::{Name, QueueConfig};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Amounts;

/// Every queue that is listed or has apps.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Queues {
    /// The revision of the queues. It counts apart from that of the policies.
    pub revision: u64,
    /// Each is followed by the queues below it.
    pub queues: Vec<QueueStanding>,
}

/// How one queue stands. Its totals include those of the queues below it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueStanding {
    /// Its path. Under YARN, `prod.web@gpu` is the queue `prod.web` in the partition `gpu`.
    #[schema(value_type = String)]
    pub name: Name,
    /// Whether the configuration names it, or a queue below it.
    pub listed: bool,
    /// Whether it was removed while it had apps. It takes no new ones until those have gone.
    pub draining: bool,
    /// How many apps it has.
    pub apps: u32,
    /// Its charge. Its reservations, which count against its limits too, are left out.
    pub used: Amounts,
    /// The dominant share of the cluster that this is.
    #[serde(default)]
    pub share: f64,
    /// What it is guaranteed on the cluster as it now is.
    pub guaranteed: Amounts,
    /// The same, as a share.
    #[serde(default)]
    pub guaranteed_share: f64,
    /// Its own maximum, if it has one. A resource that is left out is not limited.
    pub max: Option<Amounts>,
    /// Its charge beyond its guarantee. Of a resource that the guarantee leaves out, that is what it
    /// has of its siblings' stated guarantees.
    pub borrowed: Amounts,
    /// How many containers its apps wait for.
    pub pending: u64,
    /// What those come to.
    pub pending_size: Amounts,
    /// For how long it has been under its guarantee with work waiting, since the daemon last stopped.
    pub under_guarantee_ms: u64,
    /// Since when it has been so, if it is now. In milliseconds since 1970.
    pub under_guarantee_since_ms: Option<u64>,
    /// The amounts that no user may pass in it.
    pub user_max: Option<Amounts>,
    /// How many of one user's apps may have containers in it.
    pub user_max_apps: Option<u32>,
    /// What YARN's rule allows a user of weight 1 at this moment.
    pub user_limit: Option<Amounts>,
    /// The users of its own apps and, if it limits its users, of those below it.
    pub users: Vec<UserStanding>,
}

/// What one user has in one queue.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UserStanding {
    /// Null for the apps that have no user, to each of which the limits apply by itself.
    #[schema(value_type = Option<String>)]
    pub user: Option<Name>,
    /// How many apps it has there.
    pub apps: u32,
    /// Their charge.
    pub used: Amounts,
    /// How many containers they wait for.
    pub pending: u64,
}

/// Replaces the listed queues, and declares any new resources.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyQueues {
    /// Every queue that is to be listed, each as under `[[scheduler.queues]]` in the configuration.
    /// Its amounts are therefore in cores and whole devices, and not in thousandths.
    #[schema(value_type = Vec<Object>)]
    pub queues: Vec<QueueConfig>,
    /// Countable resources. Those that the daemon knows stay, whether or not they are here.
    #[serde(default)]
    pub resources: Vec<String>,
    /// The same, for resources that are booked device by device.
    #[serde(default)]
    pub devices: Vec<String>,
    /// Check, and say what would change.
    #[serde(default)]
    pub dry_run: bool,
    /// Go ahead only if the queues are at this revision.
    #[serde(default)]
    pub expect: Option<u64>,
    /// For the history.
    #[serde(default)]
    pub message: String,
}

/// The outcome of applying queues.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueuesApplied {
    /// The revision of the queues that is now in force.
    pub revision: u64,
    /// Whether nothing was done.
    pub dry_run: bool,
    /// If there are none, no revision was made.
    pub changes: QueueChanges,
    /// The queues that are not listed, and take no new apps until those that they have are gone.
    #[schema(value_type = Vec<String>)]
    pub draining: Vec<Name>,
    /// The queues that use more than their maximum. They keep it, and are granted no more.
    pub past_maximum: Vec<PastMaximum>,
}

/// How one list of queues differs from the one before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct QueueChanges {
    /// The queues that are newly listed.
    pub added: Vec<QueueChange>,
    /// Those that have other settings.
    pub changed: Vec<QueueChange>,
    /// Those that are no longer listed.
    pub removed: Vec<QueueChange>,
    /// The resources that are new.
    pub resources: Vec<String>,
}

impl QueueChanges {
    /// Whether nothing differs.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// One queue, and those of its settings that differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueueChange {
    /// Its path.
    pub name: String,
    /// By key.
    pub settings: Vec<SettingChange>,
}

/// One setting of a queue. A value is null where it is not set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SettingChange {
    /// Its key in the configuration.
    pub key: String,
    /// What it was.
    pub from: Value,
    /// What it is.
    pub to: Value,
}

/// A queue that uses more than its maximum.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PastMaximum {
    /// Its path.
    #[schema(value_type = String)]
    pub name: Name,
    /// Its charge and its reservations.
    pub used: Amounts,
    /// Its maximum.
    pub max: Amounts,
}

/// One change of the queues.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueRevision {
    /// Counts from 1.
    pub revision: u64,
    /// When it was made, in milliseconds since 1970.
    pub at_ms: u64,
    /// The name of the token that made it, or `loomyard` for the configuration file.
    pub who: String,
    /// Why.
    pub message: String,
    /// What it changed.
    pub changes: QueueChanges,
}

/// The latest changes of the queues.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueHistory {
    /// Oldest first.
    pub revisions: Vec<QueueRevision>,
}

/// The settings in force, with the keys that they have in the configuration.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Settings {
    /// `[scheduler]`, with the queues as they were last applied.
    #[schema(value_type = Object)]
    pub scheduler: Value,
    /// `[server]`.
    #[schema(value_type = Object)]
    pub server: Value,
}
