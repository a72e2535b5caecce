//! The running policies, kept in ConfigMaps so that the next leader has them.
//!
//! They are JSON under zstd, cut into parts that fit. The parts are written first, under new names,
//! and then the head that names them, so that a reader always finds a whole set.

use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, Client};
use loomyard_server::{DriverHandle, PortableRevision};

use crate::{KubeError, cannot, put};

const FORMAT_VERSION: &str = "1";
const PART_BYTES: usize = 900 << 10;
const PERIOD: Duration = Duration::from_millis(250);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// Each part has this label, whose value is the name of the head ConfigMap.
const LABEL: &str = "loomyard/part-of";

pub struct PolicyStore {
    api: Api<ConfigMap>,
    head: String,
}

impl PolicyStore {
    pub fn new(client: &Client, scheduler: &str) -> Self {
        Self { api: Api::default_namespaced(client.clone()), head: format!("{scheduler}-policies") }
    }

    fn unusable(&self, cause: impl ToString) -> KubeError {
        KubeError::Policies(self.head.clone(), cause.to_string())
    }

    /// Installs the stored policies, and returns their revision.
    pub async fn restore(&self, daemon: &DriverHandle) -> Result<u64, KubeError> {
        let Some(head) =
            self.api.get_opt(&self.head).await.map_err(cannot("read the kept policies"))?
        else {
            return Ok(0);
        };
        let data = head.data.unwrap_or_default();
        if data.get("version").is_none_or(|version| version != FORMAT_VERSION) {
            return Err(
                self.unusable(format!("this Loomyard reads only format version {FORMAT_VERSION}"))
            );
        }
        let mut packed = Vec::new();
        for name in data.get("parts").into_iter().flat_map(|parts| parts.split(',')) {
            let part = self.api.get(name).await.map_err(|error| self.unusable(error))?;
            packed.extend(part.binary_data.into_iter().flatten().flat_map(|(_, bytes)| bytes.0));
        }
        let json = zstd::decode_all(&packed[..]).map_err(|error| self.unusable(error))?;
        let policies: PortableRevision =
            serde_json::from_slice(&json).map_err(|error| self.unusable(error))?;
        let revision = policies.revision;
        daemon.take_over(policies).await.map_err(|error| self.unusable(error)).map(|()| revision)
    }

    /// Saves each revision that is later than `kept`, until the daemon stops.
    pub async fn keep(self, daemon: DriverHandle, mut kept: u64) {
        loop {
            let saved = match daemon.policies_after(kept).await {
                Ok(Some(policies)) => self.save(policies).await.map(|revision| kept = revision),
                Ok(None) => Ok(()),
                Err(error) => Err(self.unusable(error)),
            };
            let warning = saved
                .err()
                .map(|error| format!("the policies would not survive a change of leader: {error}"));
            let pause = warning
                .as_ref()
                .inspect(|warning| tracing::warn!(warning))
                .map_or(PERIOD, |_| AFTER_FAILURE);
            if daemon
                .run(|context| context.link_status().warnings = Vec::from_iter(warning))
                .await
                .is_err()
            {
                return;
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn save(&self, policies: PortableRevision) -> Result<u64, KubeError> {
        let (failed, revision) = (cannot("save the policies"), policies.revision);
        let packed = tokio::task::spawn_blocking(move || {
            zstd::encode_all(&serde_json::to_vec(&policies)?[..], 3)
        });
        let packed = packed
            .await
            .map_err(|error| self.unusable(error))?
            .map_err(|error| self.unusable(error))?;
        let mut names = Vec::new();
        for bytes in packed.chunks(PART_BYTES) {
            let mut part = ConfigMap {
                binary_data: Some([("part".into(), ByteString(bytes.into()))].into()),
                ..ConfigMap::default()
            };
            part.metadata.generate_name = Some(format!("{}-", self.head));
            part.metadata.labels = Some([(LABEL.into(), self.head.clone())].into());
            names.extend(
                self.api
                    .create(&PostParams::default(), &part)
                    .await
                    .map_err(&failed)?
                    .metadata
                    .name,
            );
        }
        let mut head = self.api.get_opt(&self.head).await.map_err(&failed)?.unwrap_or_default();
        let data = [
            ("version", FORMAT_VERSION.into()),
            ("revision", revision.to_string()),
            ("parts", names.join(",")),
        ];
        head.data = Some(data.map(|(key, value)| (key.into(), value)).into());
        put(&self.api, &self.head, head).await.map_err(&failed)?;
        let parts = self
            .api
            .list(&ListParams::default().labels(&format!("{LABEL}={}", self.head)))
            .await
            .map_err(&failed)?;
        for old in parts
            .into_iter()
            .filter_map(|part| part.metadata.name)
            .filter(|name| !names.contains(name))
        {
            self.api.delete(&old, &DeleteParams::default()).await.map_err(&failed)?;
        }
        Ok(revision)
    }
}
