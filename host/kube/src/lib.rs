//! The daemon as a scheduler of a Kubernetes cluster. **Internal**: use `loomyard kube` instead.

mod drive;
mod kept;
mod kinds;
mod lease;
mod queues;
mod replica;
mod resources;
mod sent_binds;
mod turn;
mod usage;
mod watch;
mod writes;

use std::fmt::Debug;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use kube::api::PostParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
pub use loomyard_pods::{Mapping, QueueBy};
use loomyard_server::{Custodian, Options, ServeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use queues::parse_queues;
use replica::Replica;

/// Which cluster, and how to take part in it.
pub struct Cluster {
    /// The kubeconfig file. The default is `KUBECONFIG`, then the usual file, then the pod's
    /// service account.
    pub kubeconfig: Option<PathBuf>,
    /// The namespace of the Lease and of what is handed over. The default is that of the credentials.
    pub namespace: Option<String>,
    /// How long a silent leader keeps its place.
    pub lease: Duration,
    /// Which pods to schedule, and in which queues.
    pub mapping: Mapping,
    /// Whether the configured `reserved_share` counts. Pods may run for ever, so a reserved node
    /// might never have room.
    pub reserve: bool,
    /// Whether the pods of a gang that stays short of its minimum are deleted.
    pub end_short_gangs: bool,
    /// Where to answer probes and scrapes, with no token asked for.
    pub monitor: Option<SocketAddr>,
}

/// Why it could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum KubeError {
    #[error("cannot find how to reach the cluster: {0}. Give a working --kubeconfig")]
    Config(String),
    #[error("cannot {0}: {1}. Check the connection, and that the shipped role is applied")]
    Api(&'static str, String),
    #[error("{0} cannot be used: {1}. Delete it to start without what it keeps")]
    Unusable(String, String),
    #[error("cannot listen on {0}: {1}. Give another --monitor")]
    Monitor(SocketAddr, std::io::Error),
    #[error("the Lease was lost, so another replica may be scheduling")]
    Deposed,
    #[error(transparent)]
    Serve(#[from] ServeError),
}

fn cannot(doing: &'static str) -> impl Fn(kube::Error) -> KubeError {
    move |error| match error {
        kube::Error::Api(status) => KubeError::Api(doing, status.message),
        other => KubeError::Api(doing, other.to_string()),
    }
}

/// Replaces an object at the version that was read, or creates one that has none.
async fn put<K>(api: &Api<K>, name: &str, mut object: K) -> kube::Result<K>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    object.meta_mut().name = Some(name.into());
    if object.meta().resource_version.is_some() {
        api.replace(name, &PostParams::default(), &object).await
    } else {
        api.create(&PostParams::default(), &object).await
    }
}

fn misconfigured(cause: impl ToString) -> KubeError {
    KubeError::Config(cause.to_string())
}

/// Waits to be the leader, then serves and schedules until it is told to stop. `fatal` must end
/// the process at once, since a leader that has lost its place may bind nothing more.
pub fn run(
    cluster: Cluster,
    mut options: Options,
    ready: impl FnOnce(&str),
    fatal: fn(KubeError) -> !,
) -> Result<(), KubeError> {
    loomyard_server::install_crypto();
    options.custodian = Custodian::Kubernetes;
    options.server.resources.extend(resources::OF_EVERY_NODE.map(String::from));
    if !cluster.reserve {
        options.scheduler.reserved_share = 0.0;
    }
    if !cluster.end_short_gangs {
        options.scheduler.gang_grace_ms = loomyard_core::LONGEST_MS;
    }
    // One thread has the least overhead for each request, and keeps up with an API server.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name(loomyard_server::DRIVER_THREAD)
        .enable_all()
        .build()
        .map_err(misconfigured)?;
    let outcome = runtime.block_on(Replica::join(cluster)).and_then(|mut replica| {
        match runtime.block_on(replica.stand_by(&options))? {
            true => replica.lead(&runtime, options, ready, fatal),
            false => Ok(()),
        }
    });
    // A compile that was begun ahead is not waited for.
    runtime.shutdown_background();
    outcome
}

async fn connect(
    kubeconfig: Option<PathBuf>,
    namespace: Option<String>,
) -> Result<Client, KubeError> {
    let mut config = match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).map_err(misconfigured)?;
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                .await
                .map_err(misconfigured)?
        }
        None => Config::infer().await.map_err(misconfigured)?,
    };
    config.default_namespace = namespace.unwrap_or(config.default_namespace);
    // Hidden retries are off. If a first try had succeeded unseen, the retry's refusal would
    // wrongly suggest that the pod is not bound.
    config.default_retry = false;
    Client::try_from(config).map_err(misconfigured)
}
