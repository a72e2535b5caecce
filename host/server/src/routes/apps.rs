//! What apps call, and what operators ask about them.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use loomyard_core::ledger::App;
use loomyard_core::{
    AppId, AppSpec, Batch, Config, ContainerId, DEFAULT_QUEUE, Ledger, Notice, Refusal, Request,
    Resources,
};
use serde::Deserialize;
use tokio::sync::{oneshot, watch};
use utoipa::IntoParams;

use super::{Api, BATCH, Shared, check_batch};
use crate::access::{Admin, AppCaller, AppOrReader, Caller};
use crate::body::{Body, step_aside_if};
use crate::engine;
use crate::problem::{Answer, Failure};
use crate::wire::{self, Amounts, Exchange, Exchanged, Explanation, Id, Registration, Session};

const LONGEST_WAIT_MS: u64 = 60_000;
/// Containers that one batch may ask for.
const BATCH_COUNT: u64 = 250_000;
/// The answer to a batch stops waiting for a pass that has granted its app nothing for this long.
const STALL: Duration = Duration::from_millis(250);
/// So many notices take about a millisecond to sign and encode.
const BULKY_NOTICES: usize = 256;

/// How long the answer to a batch may wait for its pass. The caller may send no heartbeat meanwhile,
/// for its app or for any nodes that it speaks for, so this is well within both expiries.
pub fn longest_hold(config: &Config) -> Duration {
    let expiries = [config.app_expiry_ms, config.node_expiry_ms].into_iter().filter(|ms| *ms > 0);
    Duration::from_millis(expiries.map(|ms| ms / 4).fold(30_000, u64::min))
}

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
    let mail = state.ledger().collect_at_most(app, seen, BATCH)?;
    let (numbers, notices): (Vec<_>, Vec<_>) = mail.map(|(n, notice)| (n, notice.clone())).unzip();
    Ok(Mail {
        last: numbers.last().copied().unwrap_or(seen),
        headroom: state.ledger().headroom(app).unwrap_or_default(),
        woken: (waits && notices.is_empty()).then(|| state.wait_for(app)),
        notices,
    })
}

/// A pass that is under way, and may yet grant the app something.
struct Deciding {
    grants: usize,
    decided: watch::Receiver<()>,
}

fn deciding(state: &engine::State, app: AppId) -> Option<Deciding> {
    let ledger = state.scheduler.ledger();
    let grants = ledger.app(app)?.books.uncollected();
    (state.scheduler.has_work() && ledger.has_claims(app))
        .then(|| Deciding { grants, decided: state.decided.subscribe() })
}

/// Waits for as long as a long pass keeps granting to the app, so that the answer to a batch has
/// the grants that the batch led to, however many turns of the engine they took.
async fn follow_pass(api: &Api, app: AppId, mut pass: Deciding) {
    let until = Instant::now() + api.longest_hold;
    loop {
        let pause = STALL.min(until.saturating_duration_since(Instant::now()));
        let is_over = tokio::time::timeout(pause, pass.decided.changed()).await.is_ok();
        if is_over || Instant::now() >= until {
            return;
        }
        match api.engine.view(move |state| deciding(state, app)).await {
            Ok(Some(later)) if later.grants > pass.grants => pass = later,
            _ => return,
        }
    }
}

/// Sends a batch of requests, and collects notices, waiting for one if asked to.
#[utoipa::path(post, path = "/v1/apps/{app}/exchange", params(("app" = String, Path)), request_body = Exchange, responses((status = OK, body = Exchanged)))]
pub async fn exchange(
    caller: AppCaller,
    State(api): Shared,
    Path(name): Path<String>,
    Body(Exchange { id, seen, sequence, requests, wait_ms }): Body<Exchange>,
) -> Result<Response, Failure> {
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
        let answers: Vec<_> = answers?;
        let mail = match deciding(state, app).filter(|_| !answers.is_empty()) {
            Some(pass) => Err(pass),
            None => Ok(collect(state, app, seen, wait_ms > 0)?),
        };
        Ok::<_, Failure>((answers, mail))
    });
    let (answers, mail) = exchanged.await??;
    let mut mail = match mail {
        Ok(mail) => mail,
        Err(pass) => {
            follow_pass(&api, app, pass).await;
            let mail = api.engine.view(move |state| collect(state, app, seen, wait_ms > 0)).await;
            // The batch is applied, so overload now must not read as "nothing was done".
            mail.map_err(|_| {
                Failure::unavailable("the answer could not be made; send the batch again")
            })??
        }
    };

    if let Some(woken) = mail.woken.take() {
        let mut draining = api.draining.clone();
        let has_news = tokio::select! {
            _ = woken => true,
            _ = draining.wait_for(|draining| *draining) => false,
            () = tokio::time::sleep(Duration::from_millis(wait_ms.min(LONGEST_WAIT_MS))) => false,
        };
        // If the engine is overloaded now, the answer with no notices stands.
        if has_news
            && let Ok(news) = api.engine.view(move |state| collect(state, app, seen, false)).await
        {
            mail = news?;
        }
    }
    Ok(step_aside_if(mail.notices.len() > BULKY_NOTICES, || {
        let sign = |notice| wire::Notice::of(notice, &api.names, &api.keyring);
        let (notices, headroom) =
            (mail.notices.into_iter().map(sign).collect(), Amounts::of(&mail.headroom, &api.names));
        Json(Exchanged { answers, notices, seen: mail.last, headroom }).into_response()
    }))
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
    let asked_about = node.clone();
    let outline = api.engine.view(move |state| {
        let ledger = state.scheduler.ledger();
        let app = find(ledger, &caller, &name)?;
        if let Some(name) = asked_about.filter(|name| ledger.find_node(name).is_none()) {
            return Err(Failure::not_found(format!("there is no node `{name}`")));
        }
        Ok((app.id, state.outline(app), state.scheduler.explainer(app.id)))
    });
    let (app, (mut explanation, asks), mut explainer) = outline.await??;
    // Each ask scores every node, so each is a job of its own, and other work goes on between them.
    for ask in asks {
        let node = node.clone();
        let explained = api.engine.view(move |state| {
            (state.explain_ask(app, ask, node.as_deref(), &mut explainer), explainer)
        });
        let found;
        (found, explainer) = explained.await?;
        explanation.asks.extend(found);
    }
    explanation.fault = explainer.fault().map(ToString::to_string);
    Ok(Json(explanation))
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
