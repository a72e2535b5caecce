//! How a driver that follows another system's cluster reaches the books.
//!
//! That system keeps the record, so a driver is answered at once and not after a commit. Passes run
//! only when it asks, since it is the one that has to act on what they propose.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use loomyard_core::{Event, Ledger, Millis};
use serde::{Deserialize, Serialize};

use crate::engine::State;
use crate::problem::Failure;
use crate::routes::Api;
use crate::wire::{Link, Pushed};

/// A driver calls several times a second, so after this long it is gone.
const SILENCE_MS: Millis = 5_000;
/// A pass pauses after this long, so that the driver can act on it and bring more news.
const SLICE: Duration = Duration::from_millis(100);

/// Who keeps the record of containers. A data folder is for one of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Custodian {
    /// The daemon itself.
    #[default]
    Host,
    /// A ResourceManager.
    Yarn,
    /// An API server.
    Kubernetes,
}

impl fmt::Display for Custodian {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Host => "loomyard serve",
            Self::Yarn => "loomyard serve --yarn",
            Self::Kubernetes => "loomyard kube",
        })
    }
}

/// How the books have stood with the cluster since the daemon started.
#[derive(Default)]
pub struct Linkage {
    /// When the cluster was last heard from.
    pub heard_at: Option<Millis>,
    /// How often the books were built from the cluster.
    pub rebuilds: u64,
    /// How often the two ledgers were compared.
    pub checks: u64,
    /// How many differences that found.
    pub differences: u64,
    /// What the cluster's operator should know.
    pub warnings: Vec<String>,
}

impl Linkage {
    pub(crate) fn is_up(&self, now: Millis) -> bool {
        self.heard_at.is_some_and(|at| now - at < SILENCE_MS)
    }

    pub(crate) fn view(&self, now: Millis) -> Link {
        let Self { rebuilds, checks, differences, .. } = *self;
        Link {
            connected: self.is_up(now),
            rebuilds,
            checks,
            differences,
            warnings: self.warnings.clone(),
        }
    }
}

/// The books, for the length of one call.
pub struct Desk<'a>(pub(crate) &'a mut State);

impl Desk<'_> {
    /// To apply the cluster's facts to.
    pub fn ledger(&mut self) -> &mut Ledger {
        self.0.ledger()
    }

    /// What operators are shown of the link.
    pub fn linkage(&mut self) -> &mut Linkage {
        &mut self.0.linkage
    }

    /// Decides for a while, with `between` after each grant, and returns all that has happened.
    pub fn decide(&mut self, between: &mut dyn FnMut(&mut Ledger)) -> Vec<Event> {
        let mut events = Vec::new();
        self.0.decide(SLICE, between);
        self.0.ledger().take_events(&mut events);
        events
    }
}

/// Why the daemon did not do what a driver asked.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unserved(String);

impl From<Failure> for Unserved {
    fn from(failure: Failure) -> Self {
        Self(failure.problem.message)
    }
}

/// A revision with its components, for another daemon to take over. It is a stored format.
#[derive(Serialize, Deserialize)]
pub struct Portable {
    /// Its number.
    pub revision: u64,
    /// Each hook is served by the last of these that exports it.
    pub policies: Vec<Pushed>,
}

/// A driver's way to the daemon. It does not keep the daemon from stopping.
#[derive(Clone)]
pub struct Relay(pub(crate) Weak<Api>);

impl Relay {
    fn api(&self) -> Result<Arc<Api>, Unserved> {
        self.0.upgrade().ok_or_else(|| Unserved("the daemon has stopped".into()))
    }

    /// Runs `work` on the engine's thread. It fails only when the daemon stops.
    pub async fn run<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Desk<'_>) -> R + Send + 'static,
    ) -> Result<R, Unserved> {
        Ok(self.api()?.engine.at_once(|state| work(&mut Desk(state))).await?)
    }

    async fn blocking<R: Send + 'static>(
        &self,
        work: impl FnOnce(&Api) -> Result<R, Failure> + Send + 'static,
    ) -> Result<R, Unserved> {
        let api = self.api()?;
        Ok(tokio::task::spawn_blocking(move || work(&api))
            .await
            .map_err(Failure::unavailable)??)
    }

    /// The running revision, if it is later than this one.
    pub async fn policies_after(&self, revision: u64) -> Result<Option<Portable>, Unserved> {
        let later = self.run(move |desk| {
            desk.0.revisions.history.back().filter(|last| last.revision > revision).cloned()
        });
        match later.await? {
            Some(later) => self.blocking(move |api| api.deployer.pack(later)).await.map(Some),
            None => Ok(None),
        }
    }

    /// Installs another daemon's revision, unless this one has gone further.
    pub async fn take_over(&self, policies: Portable) -> Result<(), Unserved> {
        self.blocking(move |api| api.deployer.take_over(&policies)).await
    }
}
