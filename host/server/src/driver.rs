//! How a driver that follows another system's cluster reaches the books.
//!
//! That system keeps the record, so a driver is answered at once and not after a commit. Passes run
//! only when it asks, since it is the one that has to act on what they propose.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use loomyard_core::{Event, Ledger};
use serde::{Deserialize, Serialize};

use crate::base::failure::Failure;
use crate::deploy::deployer::{Deployer, PortableRevision};
use crate::engine::link::LinkStatus;
use crate::engine::state::State;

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

/// The books, for the length of one call.
pub struct DriverContext<'a>(pub(crate) &'a mut State);

impl DriverContext<'_> {
    /// To apply the cluster's facts to.
    pub fn ledger(&mut self) -> &mut Ledger {
        self.0.ledger()
    }

    /// What operators are shown of the link.
    pub fn link_status(&mut self) -> &mut LinkStatus {
        &mut self.0.link_status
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
pub struct DriverError(String);

impl From<Failure> for DriverError {
    fn from(failure: Failure) -> Self {
        Self(failure.problem.message)
    }
}

/// A driver's way to the daemon. It does not keep the daemon from stopping.
#[derive(Clone)]
pub struct DriverHandle(pub(crate) Weak<Deployer>);

impl DriverHandle {
    fn deployer(&self) -> Result<Arc<Deployer>, DriverError> {
        self.0.upgrade().ok_or_else(|| DriverError("the daemon has stopped".into()))
    }

    /// Runs `work` on the engine's thread. It fails only when the daemon stops.
    pub async fn run<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut DriverContext<'_>) -> R + Send + 'static,
    ) -> Result<R, DriverError> {
        Ok(self.deployer()?.engine.at_once(|state| work(&mut DriverContext(state))).await?)
    }

    async fn blocking<R: Send + 'static>(
        &self,
        work: impl FnOnce(&Deployer) -> Result<R, Failure> + Send + 'static,
    ) -> Result<R, DriverError> {
        let deployer = self.deployer()?;
        Ok(tokio::task::spawn_blocking(move || work(&deployer))
            .await
            .map_err(Failure::unavailable)??)
    }

    /// The running revision, if it is later than this one.
    pub async fn policies_after(
        &self,
        revision: u64,
    ) -> Result<Option<PortableRevision>, DriverError> {
        let later = self.run(move |context| {
            context.0.revisions.history.back().filter(|last| last.revision > revision).cloned()
        });
        match later.await? {
            Some(later) => self.blocking(move |deployer| deployer.pack(later)).await.map(Some),
            None => Ok(None),
        }
    }

    /// Installs another daemon's revision, unless this one has gone further.
    pub async fn take_over(&self, policies: PortableRevision) -> Result<(), DriverError> {
        self.blocking(move |deployer| deployer.take_over(&policies)).await
    }
}
