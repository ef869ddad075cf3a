//! How a chore's triggers are doing.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TriggerHealth {
    /// Why the trigger can't fire now: a missing CRD, a refused watch, no webhook flag.
    pub waiting: Option<String>,
    /// Of a watch: since when.
    #[schema(value_type = Option<String>)]
    pub waiting_since: Option<Timestamp>,
    /// The size of a watch's cache.
    pub objects: Option<usize>,
    #[schema(value_type = Option<String>)]
    pub last_event: Option<Timestamp>,
}

/// What waits in the queue for one chore.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Load {
    /// For a worker, or behind another event of the same object.
    pub waiting: usize,
    /// Of the event whose turn comes next.
    pub longest_wait: Duration,
    /// Their pause is over, but the chore has failed too often for them to go yet.
    pub held_retries: usize,
}
