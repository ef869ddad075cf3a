//! One thing that a run changed or planned to, as its record shows it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::chore::brakes::Cost;
use crate::json::{given, json_size};
use crate::run::ObjectRef;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Change {
    Object(ObjectChange),
    Http(HttpChange),
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(change) => write!(f, "{} {}", change.verb, change.object),
            // A query can hold a token.
            Self::Http(change) => write!(f, "{} {}", change.method, change.url.split('?').next().unwrap_or_default()),
        }
    }
}

impl Change {
    /// What it counts as, for a budget or a threshold.
    pub fn cost(&self) -> Cost {
        match self {
            Self::Object(change) if change.object.resource == STATE_RESOURCE => Cost::default(),
            Self::Object(change) if matches!(change.verb.as_str(), "delete" | "evict") => Cost::DELETE,
            Self::Http(change) if change.method == "DELETE" => Cost::DELETE,
            _ => Cost::WRITE,
        }
    }

    /// About how many bytes its diff or body takes.
    pub fn detail_size(&self) -> usize {
        match self {
            Self::Object(change) => diff_size(&change.diff),
            Self::Http(change) => change.body.as_ref().map_or(0, json_size),
        }
    }

    pub fn without_details(&self) -> Self {
        match self {
            Self::Object(change) => Self::Object(ObjectChange {
                verb: change.verb.clone(),
                object: change.object.clone(),
                diff: Vec::new(),
                beyond_undo: change.beyond_undo.clone(),
                ..*change
            }),
            Self::Http(change) => Self::Http(HttpChange {
                method: change.method.clone(),
                url: change.url.clone(),
                body: None,
                status: change.status,
            }),
        }
    }

    pub fn drop_details(&mut self) {
        match self {
            Self::Object(change) => change.diff = Vec::new(),
            Self::Http(change) => change.body = None,
        }
    }
}

/// The `resource` of a change to the chore's own store, whose `name` is the key.
pub const STATE_RESOURCE: &str = "state";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ObjectChange {
    /// `create`, `update`, `patch`, `apply`, `delete` or `evict`; for state, `set` or `remove`.
    pub verb: String,
    #[serde(flatten)]
    pub object: ObjectRef,
    pub diff: Vec<FieldChange>,
    /// An `apply` made the object.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub created: bool,
    /// It got no clear answer, and may or may not have happened.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncertain: bool,
    /// Planned on top of an earlier planned write, so the server couldn't check it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    /// Why the journal could not keep what this change replaced.
    #[serde(default, rename = "beyondUndo", skip_serializing_if = "Option::is_none")]
    pub beyond_undo: Option<String>,
}

impl ObjectChange {
    pub fn new(verb: &str, object: ObjectRef, diff: Vec<FieldChange>) -> Self {
        Self { verb: verb.into(), object, diff, created: false, uncertain: false, unverified: false, beyond_undo: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HttpChange {
    pub method: String,
    pub url: String,
    /// What was sent, or would have been.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "given")]
    pub body: Option<Value>,
    /// Absent if the request was held back or got no answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
}

/// One field that a write added (no `old`), removed (no `new`) or changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FieldChange {
    /// Such as `spec.containers[0].image` or `metadata.labels["app.kubernetes.io/name"]`.
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
}

pub(super) fn diff_size(diff: &[FieldChange]) -> usize {
    let values = |field: &FieldChange| field.old.iter().chain(&field.new).map(json_size).sum::<usize>();
    diff.iter().map(|field| 64 + field.path.len() + values(field)).sum()
}
