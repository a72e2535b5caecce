//! What a leader keeps in the cluster for the next one. `NAME` is the scheduler's first name.
//!
//! | Object | Content |
//! |---|---|
//! | ConfigMap `NAME-handover` | The [`Handover`] as JSON under zstd, and the parts that each component is in |
//! | ConfigMaps `NAME-handover-*` | The components, each under zstd and written once, and the rest of a large handover |
//! | Secret `NAME-tokens` | The bearer tokens |
//! | ConfigMaps `NAME-policies*` | What release 1 left |

mod keeper;
mod parts;
mod release_1;
#[cfg(test)]
mod stored;
mod tokens;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use loomyard_server::{Handover, Inheritance};

use crate::KubeError;
pub use keeper::Keeper;
use parts::{Parts, bytes_of, field, unpack, versioned};
use tokens::TokenSecret;

const FORMAT_VERSION: &str = "1";

/// The kept objects, and what has been read of them.
pub struct Kept {
    parts: Parts,
    release_1: Parts,
    tokens: TokenSecret,
    /// The version of the head that `inheritance` is from.
    version: Option<String>,
    /// The list of parts that each component is in, by digest.
    components: BTreeMap<String, String>,
    inheritance: Inheritance,
}

impl Kept {
    pub fn new(client: &Client, scheduler: &str) -> Self {
        Self {
            parts: Parts::new(client, format!("{scheduler}-handover")),
            release_1: Parts::new(client, format!("{scheduler}-policies")),
            tokens: TokenSecret::new(client, format!("{scheduler}-tokens")),
            version: None,
            components: BTreeMap::new(),
            inheritance: Inheritance::default(),
        }
    }

    pub fn inheritance(&self) -> &Inheritance {
        &self.inheritance
    }

    /// Reads whatever has changed, apart from the tokens. It may be cancelled at any point.
    pub async fn refresh(&mut self) -> Result<(), KubeError> {
        let head = self.parts.head().await?;
        let version = head.as_ref().and_then(|head| head.metadata.resource_version.clone());
        if version != self.version {
            (self.inheritance.handover, self.components) = match head {
                Some(head) => self.decode(&head).await.map(|(own, index)| (Some(own), index))?,
                None => Default::default(),
            };
            self.fetch_components_in_use().await?;
            self.version = version;
        }
        // A leader of release 1 may have come after the last handover.
        let handed_over = self.inheritance.handover.as_ref().map_or(0, Handover::revision);
        let old = &mut self.inheritance.release_1;
        old.take_if(|old| old.revision <= handed_over);
        let known = old.as_ref().map_or(handed_over, |old| old.revision);
        if let Some(later) = release_1::read_after(&self.release_1, known).await? {
            *old = Some(later);
        }
        Ok(())
    }

    /// Returns all that the last leader left. Only the holder of the Lease can be sure of that.
    pub async fn inherit(&mut self) -> Result<Inheritance, KubeError> {
        self.refresh().await?;
        let tokens = self.tokens.read().await?;
        Ok(Inheritance { tokens, ..std::mem::take(&mut self.inheritance) })
    }

    pub fn unusable_release_1(&self, cause: String) -> KubeError {
        self.release_1.unusable(cause)
    }

    async fn decode(
        &self,
        head: &ConfigMap,
    ) -> Result<(Handover, BTreeMap<String, String>), KubeError> {
        let parts = &self.parts;
        versioned(field(head, "version"), FORMAT_VERSION).map_err(|cause| parts.unusable(cause))?;
        let rest = parts.read(field(head, "parts")).await?;
        let json = unpack(bytes_of(head).copied().chain(rest).collect()).await;
        let handover = serde_json::from_slice(&json.map_err(|cause| parts.unusable(cause))?);
        let both = handover
            .and_then(|handover| Ok((handover, serde_json::from_str(field(head, "components"))?)));
        both.map_err(|cause| parts.unusable(cause))
    }

    async fn fetch_components_in_use(&mut self) -> Result<(), KubeError> {
        let in_use = self.inheritance.components_in_use();
        self.inheritance.components.retain(|digest, _| in_use.contains(digest));
        for digest in in_use {
            if !self.inheritance.components.contains_key(&digest)
                && let Some(bytes) = self.fetch_component(&digest).await?
            {
                self.inheritance.components.insert(digest, bytes.into());
            }
        }
        Ok(())
    }

    /// A damaged component is done without, as one in the data folder is. If it stopped every
    /// replica, no one could push another.
    async fn fetch_component(&mut self, digest: &str) -> Result<Option<Vec<u8>>, KubeError> {
        let Some(names) = self.components.get(digest) else { return Ok(None) };
        let unpacked = match self.parts.read(names).await {
            Ok(packed) => unpack(packed).await.map_err(|cause| cause.to_string()),
            Err(KubeError::Unusable(_, cause)) => Err(cause),
            Err(error) => return Err(error),
        };
        if let Err(cause) = &unpacked {
            tracing::warn!(digest, cause, "a kept component is damaged");
            self.components.remove(digest);
        }
        Ok(unpacked.ok())
    }
}
