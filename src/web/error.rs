//! The one form of every refusal: `{error: {kind, message}}` with a fitting status.

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};

use super::wire::{ErrorBody, ErrorDetail};
use crate::chore::{ChoreName, tenant_of};
use crate::diagnostic::{Diagnostic, closest};
use crate::fault::Fault;
use crate::json::reply::Json;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    status: StatusCode,
    message: String,
    problems: Vec<Diagnostic>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), problems: Vec::new() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn busy(message: impl Into<String>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the daemon failed to answer: {cause}"))
    }

    pub fn no_such_chore<'a>(name: &str, known: impl IntoIterator<Item = &'a ChoreName>) -> Self {
        // Whoever may ask about one tenant's chores may know of no others.
        let is_near = |other: &&ChoreName| tenant_of(name).is_none_or(|tenant| other.tenant() == Some(tenant));
        let guess = closest(name, known.into_iter().filter(is_near).map(ChoreName::as_str));
        let hint = guess.map(|guess| format!("; did you mean `{guess}`?")).unwrap_or_default();
        Self::not_found(format!("there is no chore `{name}`{hint}"))
    }

    pub fn no_held_edit(chore: &str) -> Self {
        Self::conflict(format!("no edit of `{chore}` is held by a rehearsal"))
    }

    /// Names the first error of `problems` after `what`, and carries them all.
    pub fn unloadable(status: StatusCode, what: &str, problems: Vec<Diagnostic>) -> Self {
        let first = problems.iter().find(|problem| problem.is_error());
        let message = first.map_or_else(|| what.to_owned(), |problem| format!("{what}: {problem}"));
        Self { status, message, problems }
    }

    fn kind(&self) -> &'static str {
        match self.status {
            StatusCode::BAD_REQUEST => "Invalid",
            StatusCode::UNAUTHORIZED => "Unauthorized",
            StatusCode::FORBIDDEN => "Forbidden",
            StatusCode::NOT_FOUND => "NotFound",
            StatusCode::METHOD_NOT_ALLOWED => "MethodNotAllowed",
            StatusCode::REQUEST_TIMEOUT => "Timeout",
            StatusCode::CONFLICT => "Conflict",
            StatusCode::PAYLOAD_TOO_LARGE => "TooLarge",
            StatusCode::UNPROCESSABLE_ENTITY => "Script",
            StatusCode::TOO_MANY_REQUESTS => "TooManyRequests",
            StatusCode::MISDIRECTED_REQUEST | StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE => {
                "Unavailable"
            }
            _ => "Internal",
        }
    }
}

/// For a call to the cluster that a request depends on.
impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        Self::unavailable(fault.message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let error = ErrorDetail { kind: self.kind().into(), message: self.message, problems: self.problems };
        let mut response = (self.status, Json(ErrorBody { error })).into_response();
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE | StatusCode::MISDIRECTED_REQUEST => {
                (header::RETRY_AFTER, "1")
            }
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
