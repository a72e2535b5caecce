//! Lists of apps, nodes and queues, and one app or node.

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use utoipa::IntoParams;

use super::apps::find;
use crate::base::failure::Failure;
use crate::http::access::{AppOrReader, Reader};
use crate::http::api::{Shared, blocking};
use crate::http::paging::{limit_of, page};
use crate::http::problem::Answer;
use crate::wire::{
    AppDetail, AppView, NodeDetail, NodeView, Page, PageRequest, QueueStanding, Timeline,
};

/// Lists the running apps, each with why it waits.
#[utoipa::path(get, path = "/v1/apps", params(PageRequest), responses((status = OK, body = Page<AppView>)))]
pub async fn apps(
    _: Reader,
    State(api): Shared,
    Query(request): Query<PageRequest>,
) -> Answer<Page<AppView>> {
    let census = api.engine.view(|state| state.app_census()).await?;
    blocking(api, move |api| {
        let names = api.names.get();
        page(&census.apps, &request, |app| app.view(&names))
    })
    .await
}

/// Lists the nodes, lost ones included.
#[utoipa::path(get, path = "/v1/nodes", params(PageRequest), responses((status = OK, body = Page<NodeView>)))]
pub async fn nodes(
    _: Reader,
    State(api): Shared,
    Query(request): Query<PageRequest>,
) -> Answer<Page<NodeView>> {
    if request.queue.is_some() {
        return Err(Failure::invalid("nodes are in no queue, so this list takes no `queue`"));
    }
    let census = api.engine.view(|state| state.node_census()).await?;
    blocking(api, move |_| page(&census, &request, Clone::clone)).await
}

/// Lists the queues a page at a time. Sorted by name, each comes before those below it.
#[utoipa::path(get, path = "/v1/queues/page", params(PageRequest), responses((status = OK, body = Page<QueueStanding>)))]
pub async fn queue_page(
    _: Reader,
    State(api): Shared,
    Query(request): Query<PageRequest>,
) -> Answer<Page<QueueStanding>> {
    let census = api.engine.view(|state| state.queue_census()).await?;
    blocking(api, move |_| page(&census, &request, Clone::clone)).await
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct WhichContainers {
    /// How many of the newest to skip.
    offset: usize,
    /// How many to give: at most 1,000, and 100 by default.
    limit: Option<usize>,
}

/// Shows a running app, and its containers.
#[utoipa::path(get, path = "/v1/apps/{app}", params(("app" = String, Path), WhichContainers), responses((status = OK, body = AppDetail)))]
pub async fn app(
    caller: AppOrReader,
    State(api): Shared,
    Path(name): Path<String>,
    Query(WhichContainers { offset, limit }): Query<WhichContainers>,
) -> Answer<AppDetail> {
    caller.check_owns(&name)?;
    let page = (offset, limit_of(limit)?);
    let detail = api.engine.view(move |state| {
        Ok(Json(state.app_detail(find(state.scheduler.ledger(), &caller, &name)?, page)))
    });
    detail.await?
}

/// Shows a node, and what runs there.
#[utoipa::path(get, path = "/v1/nodes/{node}", params(("node" = String, Path), WhichContainers), responses((status = OK, body = NodeDetail)))]
pub async fn node(
    _: Reader,
    State(api): Shared,
    Path(name): Path<String>,
    Query(WhichContainers { offset, limit }): Query<WhichContainers>,
) -> Answer<NodeDetail> {
    let page = (offset, limit_of(limit)?);
    let detail = api.engine.view(move |state| {
        let node = state.scheduler.ledger().find_node(&name);
        let node = node.ok_or_else(|| Failure::not_found(format!("there is no node `{name}`")))?;
        Ok(Json(state.node_detail(node, page)))
    });
    detail.await?
}

/// The cluster's use and waits over the last hour.
#[utoipa::path(get, path = "/v1/timeline", responses((status = OK, body = Timeline)))]
pub async fn timeline(_: Reader, State(api): Shared) -> Answer<Timeline> {
    api.engine.view(|state| Json(state.timeline())).await
}
