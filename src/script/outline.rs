//! What the checks of a script need to know of its chore. It can be sent to a worker process.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::chore::permission::Permissions;
use crate::chore::{ChoreName, ChoreSpec, WatchTrigger};

#[derive(Clone, Serialize, Deserialize)]
pub struct Outline {
    pub name: ChoreName,
    pub script: String,
    pub params: Map<String, Value>,
    /// With what its watches imply.
    pub permissions: Permissions,
    pub watches: Vec<WatchTrigger>,
    pub watch_names: Vec<String>,
    /// How many it has, of any kind.
    pub triggers: usize,
    pub has_admission: bool,
    pub has_approval: bool,
}

impl Outline {
    pub fn of(spec: &ChoreSpec) -> Self {
        Self {
            name: spec.name.clone(),
            script: spec.script.clone(),
            params: spec.params.clone(),
            permissions: spec.script_permissions(),
            watches: spec.watches().cloned().collect(),
            watch_names: spec.watch_names().map(Into::into).collect(),
            triggers: spec.triggers.len(),
            has_admission: spec.has_admission(),
            has_approval: spec.approval.is_some(),
        }
    }
}
