//! Reading the log of a Pod's container.

use serde::{Deserialize, Serialize};

use super::Target;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Logs {
    /// The guard adds the subresource.
    pub target: Target,
    pub pod: String,
    /// Empty for the Pod's only one.
    pub container: String,
    pub tail_lines: u32,
    pub since_seconds: Option<u32>,
    /// Of the container's last run before a restart.
    pub previous: bool,
}
