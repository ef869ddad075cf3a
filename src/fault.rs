//! Why a call failed.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema, schemars::JsonSchema)]
pub enum ErrorKind {
    /// Refused by the chore's permissions.
    Denied,
    /// Refused by the API server.
    Forbidden,
    NotFound,
    AlreadyExists,
    Conflict,
    Invalid,
    Unavailable,
    Timeout,
    MemoryLimit,
    LimitExceeded,
    Script,
}

impl ErrorKind {
    /// Whether the error ends the run, whatever the script catches.
    pub fn is_fatal(self) -> bool {
        matches!(self, Self::Timeout | Self::MemoryLimit | Self::LimitExceeded)
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A failed host call.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: ErrorKind,
    pub message: String,
    /// The HTTP status, where a server answered.
    pub code: Option<u16>,
}

impl Fault {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), code: None }
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Denied, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// The server said that this one object does not exist.
    pub fn is_missing_object(&self) -> bool {
        self.kind == ErrorKind::NotFound && self.code.is_some()
    }

    /// The whole resource is not installed.
    pub fn is_missing_resource(&self) -> bool {
        self.kind == ErrorKind::NotFound && self.code.is_none()
    }

    /// Puts the step that failed in front of the message.
    pub fn during(mut self, step: impl fmt::Display) -> Self {
        self.message = format!("{step}: {}", self.message);
        self
    }
}

/// An error and its sources as one line, with nothing said twice.
pub fn causes(error: &dyn std::error::Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}
