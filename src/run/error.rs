//! Why a run failed.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fault::{Cause, ErrorKind, Fault};

/// A failed run, with the place in the script where that is known.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RunError {
    pub kind: ErrorKind,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The text of that line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The calls that led there, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
    #[serde(skip)]
    pub cause: Option<Cause>,
}

/// A call of `function` made at `file` and `line`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Frame {
    pub function: String,
    pub file: String,
    pub line: Option<u32>,
}

impl RunError {
    /// Of its `stack`.
    pub const MAX_FRAMES: usize = 20;

    /// Whether the run ended at a limit on what it may change, and so is not to be tried again.
    pub fn is_at_change_limit(&self) -> bool {
        self.cause == Some(Cause::ChangeLimit)
    }
}

impl From<Fault> for RunError {
    fn from(fault: Fault) -> Self {
        let Fault { kind, message, cause, .. } = fault;
        Self { kind, message, file: None, line: None, source: None, stack: Vec::new(), cause }
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(file), Some(line)) = (&self.file, self.line) {
            write!(f, "{file}:{line}: ")?;
        }
        write!(f, "{}: {}", self.kind, self.message)
    }
}
