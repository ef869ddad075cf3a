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
    /// A person ended the run.
    Cancelled,
    /// The chore was paused during the run.
    Paused,
    /// The run tried a write that its plan did not hold.
    Unplanned,
}

impl ErrorKind {
    /// Whether the error ends the run, whatever the script catches.
    pub fn is_fatal(self) -> bool {
        matches!(
            self,
            Self::Timeout | Self::MemoryLimit | Self::LimitExceeded | Self::Cancelled | Self::Paused | Self::Unplanned
        )
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A failed host call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: ErrorKind,
    pub message: String,
    /// The HTTP status, where a server answered.
    pub code: Option<u16>,
    pub cause: Option<Cause>,
    /// What a server or the network said, if it was one of those that failed a script's call.
    pub remote: Option<String>,
    /// Where a list whose snapshot has expired can go on, in a newer one.
    pub resume_token: Option<Box<str>>,
}

/// What code needs to know of a fault beyond its kind, so that none reads its message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// A write got no clear answer.
    MayHaveApplied,
    /// It is a namespace that was not found.
    MissingNamespace,
    /// The namespace is being deleted, and takes no new object.
    TerminatingNamespace,
    /// The object would be larger than the server takes, or the answer than was asked for.
    TooLarge,
    /// A namespace was given for a resource that has none.
    ClusterScoped,
    /// A script reached into a value that is `()`.
    MissingValue,
    /// The run reached `limits.writes`, `limits.deletes` or `limits.stateBytes`. A retry would get around that.
    ChangeLimit,
    /// The chore is paused, by a person or by its budget. The run is owed again once it is resumed.
    Paused,
}

impl Fault {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), code: None, cause: None, remote: None, resume_token: None }
    }

    pub fn with_code(self, code: u16) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// For a write that got no clear answer.
    pub fn may_have_applied(mut self) -> Self {
        self.message += "; the write may have been applied, so it was not repeated";
        self.because(Cause::MayHaveApplied)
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

    /// The same for a script's call, whose recording needs the message as it came.
    pub fn in_call(self, call: impl fmt::Display) -> Self {
        Self { remote: Some(self.message.clone()), ..self.during(call) }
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
