//! What the journal keeps of one change, before it is sent. `docs/formats.md` describes the stored form.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Target;
use crate::run::diff::Replaced;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub target: Target,
    pub name: String,
    pub uid: String,
    pub kept: Kept,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kept {
    /// All of an object that is deleted, less its `managedFields`.
    Object(Value),
    /// The fields that a write changes.
    Fields(Vec<Replaced>),
}

impl Entry {
    pub fn is_secret(&self) -> bool {
        self.target.resource.is("secrets", "")
    }
}
