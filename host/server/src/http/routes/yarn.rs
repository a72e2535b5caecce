//! What the ResourceManager's plug-in calls. It is private to the two, and has its own version.

use std::sync::PoisonError;

use axum::Json;
use axum::extract::State;

use crate::base::failure::Failure;
use crate::driver::{Custodian, DriverContext};
use crate::http::access::YarnCaller;
use crate::http::api::Shared;
use crate::http::body::Body;
use crate::http::problem::Answer;
use crate::yarn::wire::{Exchange, Reply};

pub async fn exchange(
    _: YarnCaller,
    State(api): Shared,
    Body(exchange): Body<Exchange>,
) -> Answer<Reply> {
    if api.custodian != Custodian::Yarn {
        let message = "this daemon was not started with --yarn";
        return Err(Failure::conflict("wrong-custody", message));
    }
    let bridge = api.yarn.clone();
    let reply = api.engine.at_once(move |state| {
        bridge
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .exchange(&mut DriverContext(state), exchange)
    });
    reply.await?.map(Json).map_err(|error| Failure::conflict("broken-stream", error))
}
