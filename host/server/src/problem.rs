//! Errors as HTTP responses.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use loomyard_core::Refusal;
use loomyard_store::StoreError;

use crate::wire::Problem;

/// A request that failed as a whole.
#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    pub problem: Problem,
}

pub type Answer<T> = Result<Json<T>, Failure>;

impl Failure {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        let problem = Problem { code: code.into(), message: message.to_string(), current: None };
        Self { status, problem }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad-request", message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not-found", message)
    }

    pub fn conflict(code: &str, message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, code, message)
    }

    pub fn store(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "store", message)
    }

    pub fn overloaded() -> Self {
        let message = "the daemon is overloaded, and did nothing; try again shortly";
        Self::new(StatusCode::TOO_MANY_REQUESTS, "overloaded", message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::UnknownApp { .. }
            | Refusal::UnknownNode { .. }
            | Refusal::UnknownContainer { .. } => StatusCode::NOT_FOUND,
            Refusal::NameTaken { .. } | Refusal::OutOfSequence { .. } => StatusCode::CONFLICT,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self { status, problem: (&refusal).into() }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::store(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.problem)).into_response();
        let hint = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                (header::RETRY_AFTER, "1")
            }
            _ => return response,
        };
        response.headers_mut().insert(hint.0, HeaderValue::from_static(hint.1));
        response
    }
}

/// Gives the framework's own errors, such as an unknown route, the same form as ours.
pub async fn as_problem(response: Response) -> Response {
    let (status, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    if !status.is_client_error() || kind.is_some_and(|kind| kind == "application/json") {
        return response;
    }
    let reason = status.canonical_reason().unwrap_or_default().to_lowercase();
    let text = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
    let message =
        if text.is_empty() { reason.as_str().into() } else { String::from_utf8_lossy(&text) };
    Failure::new(status, &reason.replace(' ', "-"), message).into_response()
}
