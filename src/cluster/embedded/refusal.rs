//! Errors as a real API server words them.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value, json};

use super::store::Key;
use crate::json::reply::Json;

#[derive(Debug)]
pub struct Refusal {
    code: u16,
    reason: &'static str,
    message: String,
}

impl Refusal {
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        let reason = match code {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            409 => "Conflict",
            410 => "Expired",
            413 => "RequestEntityTooLarge",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "InternalError",
        };
        Self { code, reason, message: message.into() }
    }

    pub fn because(self, reason: &'static str) -> Self {
        Self { reason, ..self }
    }

    /// For what a real server has and this one doesn't.
    pub fn lacking(code: u16, what: &str) -> Self {
        Self::new(code, format!("the embedded cluster does not support {what}; that needs a real cluster"))
    }

    pub fn no_such_path() -> Self {
        Self::new(404, "the server could not find the requested resource")
    }

    pub fn not_found(key: &Key) -> Self {
        Self::new(404, format!("{key} not found"))
    }

    pub fn conflict(key: &Key, cause: &str) -> Self {
        Self::new(409, format!("Operation cannot be fulfilled on {key}: {cause}"))
    }

    pub fn invalid(object: &Value, cause: &str) -> Self {
        let (kind, name) = (object["kind"].as_str(), object["metadata"]["name"].as_str());
        Self::new(422, format!("{} {:?} is invalid: {cause}", kind.unwrap_or_default(), name.unwrap_or_default()))
    }

    pub fn status(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code, "reason": self.reason, "message": self.message,
        })
    }
}

impl From<Refusal> for String {
    fn from(refusal: Refusal) -> Self {
        refusal.message
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = StatusCode::from_u16(self.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        // A client that retries an injected error has nothing to wait for.
        (code, [(http::header::RETRY_AFTER, "0")], Json(self.status())).into_response()
    }
}
