//! Turns failures into HTTP responses.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::base::failure::Failure;

pub type Answer<T> = Result<Json<T>, Failure>;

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
