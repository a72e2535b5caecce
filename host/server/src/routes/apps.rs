//! What apps call, and what operators ask about them.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use loomyard_core::ledger::App;
use loomyard_core::{
    AppId, AppSpec, Batch, ContainerId, DEFAULT_QUEUE, Ledger, Notice, Refusal, Request, Resources,
};
use serde::Deserialize;
use tokio::sync::oneshot;
use utoipa::IntoParams;

use super::{BATCH, Shared, check_batch};
use crate::access::{Admin, AppCaller, AppOrReader, Caller};
use crate::engine;
use crate::problem::{Answer, Body, Failure};
use crate::wire::{self, Amounts, Exchange, Exchanged, Explanation, Id, Registration, Session};

const LONGEST_WAIT_MS: u64 = 60_000;
/// Containers that one batch may ask for. One pass grants them all while other requests wait.
const BATCH_COUNT: u64 = 250_000;

/// The running app of this name, if the caller's token covers its queue.
fn find<'a, const ROLES: u8>(
    ledger: &'a Ledger,
    caller: &Caller<ROLES>,
    name: &str,
) -> Result<&'a App, Failure> {
    let app = ledger.find_app(name).ok_or_else(|| {
        let message =
            format!("no app `{name}` is running; it has finished, expired or never registered");
        Failure::new(StatusCode::NOT_FOUND, "unknown-app", message)
    })?;
    caller.check_queue(&app.spec.queue).map(|()| app)
}

/// Starts an app, or finds the running one of that name.
#[utoipa::path(put, path = "/v1/apps/{app}", params(("app" = String, Path)), request_body = Registration, responses((status = OK, body = Session)))]
pub async fn register(
    caller: AppCaller,
    State(api): Shared,
    Path(name): Path<String>,
    Body(Registration { queue, limit }): Body<Registration>,
) -> Answer<Session> {
    let queue = queue.or(caller.0.queue.clone()).unwrap_or_else(|| DEFAULT_QUEUE.into());
    caller.check_owns(&name).and(caller.check_queue(&queue))?;
    let spec = AppSpec { limit: limit.resolve(&api.names)?, ..AppSpec::new(name.as_str(), queue) };
    let session = api.engine.apply(move |state| {
        state.ledger().register_app(spec)?;
        let app = find(state.ledger(), &caller, &name)?;
        tracing::debug!(app = name, "an app registered");
        Ok(Json(Session { id: Id(app.id.0), sequence: app.sequence, seen: app.seen }))
    });
    session.await?
}

/// What an app is handed, before it is signed.
struct Mail {
    notices: Vec<Notice>,
    last: u64,
    headroom: Resources,
    /// If there are no notices and the app will wait.
    woken: Option<oneshot::Receiver<()>>,
}

fn collect(state: &mut engine::State, app: AppId, seen: u64, waits: bool) -> Result<Mail, Refusal> {
    let mail = state.ledger().collect(app, seen)?.take(BATCH);
    let (numbers, notices): (Vec<_>, Vec<_>) = mail.map(|(n, notice)| (n, notice.clone())).unzip();
    Ok(Mail {
        last: numbers.last().copied().unwrap_or(seen),
        headroom: state.ledger().headroom(app).unwrap_or_default(),
        woken: (waits && notices.is_empty()).then(|| state.wait_for(app)),
        notices,
    })
}

/// Sends a batch of requests, and collects notices, waiting for one if asked to.
#[utoipa::path(post, path = "/v1/apps/{app}/exchange", params(("app" = String, Path)), request_body = Exchange, responses((status = OK, body = Exchanged)))]
pub async fn exchange(
    caller: AppCaller,
    State(api): Shared,
    Path(name): Path<String>,
    Body(Exchange { id, seen, sequence, requests, wait_ms }): Body<Exchange>,
) -> Answer<Exchanged> {
    caller.check_owns(&name)?;
    check_batch("requests in a batch", requests.len())?;
    let requests = requests.into_iter().map(|request| request.resolve(&api.names));
    let (app, requests) = (AppId(id.0), requests.collect::<Result<Vec<_>, _>>()?);
    if requests.iter().map(count).sum::<u64>() > BATCH_COUNT {
        let (what, limit) = ("containers asked for in one batch".into(), BATCH_COUNT as usize);
        return Err(Refusal::TooMany { what, limit }.into());
    }
    let submit = move |state: &mut engine::State| {
        if find(state.ledger(), &caller, &name)?.id != app {
            return Err(Failure::from(Refusal::UnknownApp { app }));
        }
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let answers = state.ledger().submit(app, Batch { sequence, seen, requests })?;
        Ok(answers.iter().map(|answer| answer.as_ref().err().map(Into::into)).collect())
    };
    let exchanged = api.engine.around_pass(submit, move |state, answers| {
        Ok::<_, Failure>((answers?, collect(state, app, seen, wait_ms > 0)?))
    });
    let (answers, mut mail) = exchanged.await??;

    if let Some(woken) = mail.woken.take() {
        let mut draining = api.draining.clone();
        let has_news = tokio::select! {
            _ = woken => true,
            _ = draining.wait_for(|draining| *draining) => false,
            () = tokio::time::sleep(Duration::from_millis(wait_ms.min(LONGEST_WAIT_MS))) => false,
        };
        // The batch is applied, so overload now must not read as "nothing was done".
        if has_news
            && let Ok(news) = api.engine.view(move |state| collect(state, app, seen, false)).await
        {
            mail = news?;
        }
    }
    let sign = |notice| wire::Notice::of(notice, &api.names, &api.keyring);
    let (notices, headroom) =
        (mail.notices.into_iter().map(sign).collect(), Amounts::of(&mail.headroom, &api.names));
    Ok(Json(Exchanged { answers, notices, seen: mail.last, headroom }))
}

fn count(request: &Request) -> u64 {
    match request {
        Request::Ask(.., demand) | Request::Recount(_, demand) => demand.count.into(),
        _ => 0,
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Which {
    /// Finish it only if it has this id, so that a late repeat cannot end a later app.
    id: Option<Id>,
}

/// Cancels an app's asks and releases its containers. An app that is not running is no error.
#[utoipa::path(delete, path = "/v1/apps/{app}", params(("app" = String, Path), Which), responses((status = NO_CONTENT)))]
pub async fn finish(
    caller: AppCaller,
    State(api): Shared,
    Path(name): Path<String>,
    Query(Which { id }): Query<Which>,
) -> Result<StatusCode, Failure> {
    caller.check_owns(&name)?;
    let finished = api.engine.apply(move |state| {
        let meant = |app: &&App| id.is_none_or(|id| id.0 == app.id.0);
        if state.ledger().find_app(&name).filter(meant).is_some() {
            let app = find(state.ledger(), &caller, &name)?.id;
            state.ledger().finish_app(app)?;
            state.wake(app);
        }
        Ok(StatusCode::NO_CONTENT)
    });
    finished.await?
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct About {
    /// Also say how this node stands with each ask.
    node: Option<String>,
}

/// Says why an app waits.
#[utoipa::path(get, path = "/v1/apps/{app}/explanation", params(("app" = String, Path), About), responses((status = OK, body = Explanation)))]
pub async fn explain(
    caller: AppOrReader,
    State(api): Shared,
    Path(name): Path<String>,
    Query(About { node }): Query<About>,
) -> Answer<Explanation> {
    caller.check_owns(&name)?;
    let explained = api.engine.view(move |state| {
        let ledger = state.scheduler.ledger();
        let unknown = |name| Failure::not_found(format!("there is no node `{name}`"));
        let node = node
            .map(|name| ledger.find_node(&name).map(|node| node.id).ok_or_else(|| unknown(name)));
        let (app, node) = (find(ledger, &caller, &name)?.id, node.transpose()?);
        Ok(Json(state.explain(app, node).ok_or(Refusal::UnknownApp { app })?))
    });
    explained.await?
}

/// Ends a container.
#[utoipa::path(delete, path = "/v1/containers/{container}", params(("container" = Id, Path)), responses((status = NO_CONTENT)))]
pub async fn kill(
    _: Admin,
    State(api): Shared,
    Path(Id(id)): Path<Id>,
) -> Result<StatusCode, Failure> {
    api.engine.apply(move |state| state.ledger().kill(ContainerId(id))).await??;
    Ok(StatusCode::NO_CONTENT)
}
