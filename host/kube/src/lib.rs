//! The daemon as a scheduler of a Kubernetes cluster. **Internal**: use `loomyard kube` instead.

mod drive;
mod lease;
mod policies;
mod watch;
mod writes;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use loomyard_core::{GPU, limits};
use loomyard_pods::objects::Node;
pub use loomyard_pods::{Mapping, QueueBy};
use loomyard_server::{Custodian, Options, ServeError, ServerConfig};

use lease::Election;
use watch::Watched;

/// Which cluster, and how to take part in it.
pub struct Cluster {
    /// Without one: `KUBECONFIG`, the usual file, or the pod's own service account.
    pub kubeconfig: Option<PathBuf>,
    /// Where the Lease and the policies are kept. Without one, that of the credentials.
    pub namespace: Option<String>,
    /// How long a silent leader keeps its place.
    pub lease: Duration,
    /// Which pods to schedule, and in which queues.
    pub mapping: Mapping,
}

/// Why it could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum KubeError {
    #[error("cannot find how to reach the cluster: {0}. Give a working --kubeconfig")]
    Config(String),
    #[error("cannot {0}: {1}. Check the connection, and that the shipped role is applied")]
    Api(&'static str, String),
    #[error(
        "the policies kept in ConfigMap {0} cannot be used: {1}. Delete it to start without them"
    )]
    Policies(String, String),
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
    // One thread has the least overhead for each request, and keeps up with an API server.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .map_err(misconfigured)?;
    let Cluster { kubeconfig, namespace, lease, mapping } = cluster;
    let client = runtime.block_on(connect(kubeconfig, namespace))?;
    let mut election = Election::new(&client, &mapping.scheduler, lease);
    runtime.block_on(election.win())?;
    let identity = election.identity.clone();
    runtime.spawn(async move { fatal(election.hold().await) });
    runtime.block_on(declare_resources(&client, &mut options.server))?;

    let usual = loomyard_core::Config::default();
    let settings = &mut options.scheduler;
    // Requests count exactly, nodes send no heartbeats, and pods may never end to fill a reservation.
    (settings.min_size, settings.size_step, settings.mode) =
        (usual.min_size, usual.size_step, usual.mode);
    (settings.reserved_share, options.custodian) = (0.0, Custodian::Kubernetes);
    Ok(loomyard_server::serve(options, |url, relay| {
        runtime.spawn(async move {
            if let Err(error) = drive::drive(client, relay, mapping, identity).await {
                fatal(error);
            }
        });
        ready(url);
    })?)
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
    // A retry that we did not see could make a refusal look like the whole story of a bind.
    config.default_retry = false;
    Client::try_from(config).map_err(misconfigured)
}

/// The books' resources are fixed at the start. If there are too many, the commonest are taken.
async fn declare_resources(client: &Client, server: &mut ServerConfig) -> Result<(), KubeError> {
    let (api, mut page) =
        (Api::<Watched<Node>>::all(client.clone()), ListParams::default().limit(500));
    let mut counts =
        BTreeMap::from([("pods".to_owned(), usize::MAX), ("ephemeral-storage".into(), usize::MAX)]);
    loop {
        let nodes = api.list(&page).await.map_err(cannot("list nodes"))?;
        for name in nodes.items.iter().flat_map(|node| node.object.extra_resources()) {
            counts
                .entry(name.into())
                .and_modify(|count| *count = count.saturating_add(1))
                .or_insert(1);
        }
        page.continue_token = nodes.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            break;
        }
    }
    counts.retain(|name, _| {
        name != GPU && !server.resources.contains(name) && !server.devices.contains(name)
    });
    let mut found = Vec::from_iter(counts);
    found.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let room = limits::RESOURCES.saturating_sub(3 + server.resources.len() + server.devices.len());
    for (name, _) in found.split_off(room.min(found.len())) {
        tracing::warn!(
            name,
            "there are too many resources, so pods that ask for this one will wait"
        );
    }
    server.resources.extend(found.into_iter().map(|(name, _)| name));
    Ok(())
}
