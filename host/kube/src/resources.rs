//! The extended resources that the cluster's nodes have.

use std::collections::BTreeMap;

use kube::api::ListParams;
use kube::{Api, Client};
use loomyard_core::{GPU, limits};
use loomyard_pods::objects::Node;
use loomyard_server::ServerConfig;

use crate::watch::Watched;
use crate::{KubeError, cannot};

/// The books' resources are fixed at the start. If there are too many, the commonest are taken.
pub async fn declare_resources(
    client: &Client,
    server: &mut ServerConfig,
) -> Result<(), KubeError> {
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
