//! Reading a request's body, in bounded time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;

use crate::base::failure::Failure;

/// A body has this long to arrive, and a second more for each [`BODY_BYTES_PER_S`] that have.
const BODY_TIME: Duration = Duration::from_secs(10);
const BODY_BYTES_PER_S: u64 = 16 << 10;
/// A larger body takes about a millisecond or more to decode.
const BULKY_BYTES: usize = 256 << 10;

/// A JSON body, whatever its content type. Errors name the field, and no body means `{}`.
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let bytes = read_in_time(request, state).await?;
        let json = if bytes.is_empty() { b"{}" } else { &bytes[..] };
        // Tracking the path is slow, so it is done only to describe an error.
        let decoded = step_aside_if(json.len() > BULKY_BYTES, || serde_json::from_slice(json));
        decoded.map(Self).map_err(|error| {
            let placed = serde_path_to_error::deserialize::<_, T>(
                &mut serde_json::Deserializer::from_slice(json),
            );
            Failure::invalid(placed.err().map_or(error.to_string(), |e| e.to_string()))
                .into_response()
        })
    }
}

async fn read_in_time<S: Send + Sync>(request: Request, state: &S) -> Result<Bytes, Response> {
    let (start, received) = (tokio::time::Instant::now(), Arc::new(AtomicU64::new(0)));
    let counter = received.clone();
    let count = move |chunk: &Bytes| _ = counter.fetch_add(chunk.len() as u64, Relaxed);
    let counted = |body: axum::body::Body| {
        axum::body::Body::from_stream(body.into_data_stream().inspect_ok(count))
    };
    let mut reading = std::pin::pin!(Bytes::from_request(request.map(counted), state));
    let deadline =
        || start + BODY_TIME + Duration::from_secs(received.load(Relaxed) / BODY_BYTES_PER_S);
    while tokio::time::Instant::now() < deadline() {
        if let Ok(read) = tokio::time::timeout_at(deadline(), &mut reading).await {
            return read.map_err(IntoResponse::into_response);
        }
    }
    let message = "the body came too slowly, and nothing was done; send it again";
    Err(Failure::new(StatusCode::REQUEST_TIMEOUT, "request-timeout", message).into_response())
}

/// Runs `work`, and if it is `long`, first hands this thread's other requests to another thread.
pub fn step_aside_if<T>(long: bool, work: impl FnOnce() -> T) -> T {
    if long { tokio::task::block_in_place(work) } else { work() }
}
