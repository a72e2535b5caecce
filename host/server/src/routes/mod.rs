//! The routes, and what guards them all.

mod apps;
mod exchange;
mod experiments;
mod nodes;
mod observe;
mod openapi;
mod policies;
mod tokens;
mod yarn;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::HttpBody;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Json, Router};
use loomyard_core::{Epoch, Keyring, ResourceNames};
use loomyard_store::Store;
use tokio::sync::{Semaphore, watch};

use crate::access::Directory;
use crate::deploy::Deployer;
use crate::heartbeats::Heartbeats;
use crate::jobs::Handle;
use crate::metrics::Requests;
use crate::problem::{Answer, Failure, as_problem};
use crate::vitals::Vitals;
pub use exchange::longest_hold;

const REPORTS: &str = "/v1/reports";
const PUSH: &str = "/v1/policies/push";
const ROLLBACK: &str = "/v1/policies/rollback";
/// A rollback or `push native` is no larger.
const RESCUE_BYTES: u64 = 64 << 10;
const BODY_BYTES: usize = 16 << 20;
/// The largest component, in base64, and a little more.
const PUSH_BYTES: usize = 96 << 20;
/// Requests in one batch, reports in one call, and notices in one answer.
const BATCH: usize = 10_000;
/// Pushes that may be under way or waiting. `push native` and rollbacks do not count.
pub const DEPLOYMENTS: usize = 4;

/// What every handler has.
pub struct Api {
    pub engine: Handle,
    pub heartbeats: Arc<Heartbeats>,
    pub vitals: Arc<Vitals>,
    /// The writer holds it while it commits.
    pub store: Arc<Mutex<Store>>,
    /// How long the answer to a batch may wait for the pass that serves it.
    pub longest_hold: Duration,
    pub directory: Arc<Directory>,
    pub deployer: Deployer,
    pub deployments: Arc<Semaphore>,
    pub in_flight: Semaphore,
    /// Nodes' reports are counted apart, so that apps cannot keep them out.
    pub reports_in_flight: Semaphore,
    pub explaining: tokio::sync::Mutex<()>,
    pub keyring: Keyring,
    pub names: ResourceNames,
    pub epoch: Epoch,
    pub custodian: crate::Custodian,
    /// Locked only on the engine's thread.
    pub yarn: Arc<Mutex<crate::yarn::Bridge>>,
    pub requests: Requests,
    /// Becomes true when the daemon starts to stop.
    pub draining: watch::Receiver<bool>,
}

type Shared = State<Arc<Api>>;

pub fn router(api: Arc<Api>) -> Router {
    Router::new()
        .route("/v1/apps/{app}", put(apps::register).delete(apps::finish))
        .route("/v1/apps/{app}/exchange", post(exchange::exchange))
        .route("/v1/containers/{container}", delete(apps::kill))
        .route(REPORTS, post(nodes::report))
        .route("/v1/nodes/{node}", delete(nodes::remove))
        .route("/v1/nodes/{node}/key", get(nodes::key))
        .route("/v1/nodes/{node}/cordon", put(nodes::cordon).delete(nodes::uncordon))
        .route_layer(from_fn_with_state(api.clone(), in_charge))
        .route("/v1/apps/{app}/explanation", get(apps::explain))
        .route("/v1/yarn/exchange", post(yarn::exchange).layer(DefaultBodyLimit::max(PUSH_BYTES)))
        .route(PUSH, post(policies::push).layer(DefaultBodyLimit::max(PUSH_BYTES)))
        .route(ROLLBACK, post(policies::roll_back))
        .route("/v1/policies/history", get(policies::history))
        .route("/v1/policies/faults", get(policies::faults))
        .route("/v1/policies/logs", get(policies::logs))
        .route(
            "/v1/experiments",
            post(experiments::start)
                .layer(DefaultBodyLimit::max(PUSH_BYTES))
                .get(experiments::list),
        )
        .route("/v1/experiments/{name}", get(experiments::status))
        .route("/v1/experiments/{name}/disagreements", get(experiments::disagreements))
        .route("/v1/experiments/{name}/share", put(experiments::share))
        .route("/v1/experiments/{name}/promote", post(experiments::promote))
        .route("/v1/experiments/{name}/stop", post(experiments::stop))
        .route("/v1/workload", get(experiments::workload))
        .route("/v1/tokens", post(tokens::issue).get(tokens::list))
        .route("/v1/tokens/{id}", delete(tokens::revoke))
        .route("/v1/status", get(observe::status))
        .route("/v1/overview", get(observe::overview))
        .route("/v1/openapi.json", get(observe::openapi))
        .route("/metrics", get(observe::metrics))
        .route_layer(from_fn_with_state(api.clone(), admit))
        .merge(observe::open_routes())
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .layer(map_response(as_problem))
        .with_state(api)
}

/// Guards the routes that change nodes, apps and containers.
async fn in_charge(State(api): Shared, request: Request, next: Next) -> Response {
    if api.custodian == crate::Custodian::Host {
        return next.run(request).await;
    }
    let message = format!(
        "under `{}`, nodes, apps and containers are changed through the cluster",
        api.custodian
    );
    Failure::conflict("wrong-custody", message).into_response()
}

/// Bounds the requests that are under way, and times them.
async fn admit(State(api): Shared, route: MatchedPath, request: Request, next: Next) -> Response {
    let start = Instant::now();
    let slots = if route.as_str() == REPORTS { &api.reports_in_flight } else { &api.in_flight };
    let is_small = request.body().size_hint().upper().is_some_and(|bytes| bytes <= RESCUE_BYTES);
    let response = match slots.try_acquire() {
        Ok(_slot) => next.run(request).await,
        // An operator must be able to replace the policy that has caused the overload.
        Err(_) if is_small && [PUSH, ROLLBACK].contains(&route.as_str()) => next.run(request).await,
        Err(_) => {
            api.vitals.note_turned_away("`max_requests` requests are under way");
            Failure::overloaded().into_response()
        }
    };
    let (route, status) = (route.as_str(), response.status().as_u16());
    tracing::debug!(route, status, "answered");
    api.requests.observe(route, status, start.elapsed());
    response
}

/// It runs to its end even if the client goes away.
async fn deploy<T: Send + 'static>(
    api: Arc<Api>,
    work: impl FnOnce(&Api) -> Result<T, Failure> + Send + 'static,
) -> Answer<T> {
    let slot = api.deployments.clone().try_acquire_owned().map_err(|_| Failure::overloaded())?;
    blocking(api, move |api| (work(api), drop(slot)).0).await
}

async fn blocking<T: Send + 'static>(
    api: Arc<Api>,
    work: impl FnOnce(&Api) -> Result<T, Failure> + Send + 'static,
) -> Answer<T> {
    let done = tokio::task::spawn_blocking(move || work(&api));
    done.await.map_err(Failure::unavailable)?.map(Json)
}

fn check_batch(what: &str, count: usize) -> Result<(), Failure> {
    if count > BATCH {
        return Err(loomyard_core::Refusal::TooMany { what: what.into(), limit: BATCH }.into());
    }
    Ok(())
}
