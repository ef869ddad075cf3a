//! How a chore's triggers are doing.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TriggerHealth {
    /// Why the trigger can't fire now: a missing CRD, a refused watch, no webhook flag.
    pub waiting: Option<String>,
    /// The size of a watch's cache.
    pub objects: Option<usize>,
    #[schema(value_type = Option<String>)]
    pub last_event: Option<Timestamp>,
}
