//! What a script can ask to write.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::chore::permission::Verb;
use crate::fault::Fault;

#[derive(Debug, Clone)]
pub enum Write {
    Create(Value),
    Replace(Value),
    Apply(Value),
    /// For `patch_status`, aim it at `target.subresource("status")`.
    Merge {
        name: String,
        patch: Value,
    },
    JsonPatch {
        name: String,
        operations: Value,
    },
}

#[derive(Debug, Clone)]
pub struct WriteOptions {
    /// For `apply`: take over fields that others manage.
    pub force: bool,
    /// `Ignore`, `Warn` or `Strict`. Empty: the server's default.
    pub field_validation: String,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { force: true, field_validation: String::new() }
    }
}

impl Write {
    pub(super) fn verbs(&self) -> (Verb, &'static str) {
        match self {
            Self::Create(_) => (Verb::Create, "create"),
            Self::Replace(_) => (Verb::Update, "update"),
            Self::Apply(_) => (Verb::Patch, "apply"),
            Self::Merge { .. } | Self::JsonPatch { .. } => (Verb::Patch, "patch"),
        }
    }

    pub(super) fn body(&self) -> &Value {
        match self {
            Self::Create(body) | Self::Replace(body) | Self::Apply(body) => body,
            Self::Merge { patch, .. } => patch,
            Self::JsonPatch { operations, .. } => operations,
        }
    }

    pub(super) fn object_mut(&mut self) -> Option<&mut Value> {
        match self {
            Self::Create(object) | Self::Replace(object) | Self::Apply(object) => Some(object),
            Self::Merge { .. } | Self::JsonPatch { .. } => None,
        }
    }

    /// The object's name, and whether it is only the start of one that the server completes.
    pub(super) fn name(&self) -> Result<(String, bool), Fault> {
        let text = |field: &str| self.body()["metadata"][field].as_str().filter(|text| !text.is_empty());
        match self {
            Self::Merge { name, patch: Value::Object(_) } | Self::JsonPatch { name, operations: Value::Array(_) } => {
                Ok((name.clone(), false))
            }
            Self::Merge { .. } => {
                Err(Fault::invalid("a merge patch must be a map; for a list of operations use `json_patch`"))
            }
            Self::JsonPatch { .. } => {
                Err(Fault::invalid("a JSON patch must be an array of operations; for a map use `patch`"))
            }
            _ => match (text("name"), text("generateName"), self) {
                (Some(name), ..) => Ok((name.into(), false)),
                // Only a glob matches these question marks.
                (None, Some(start), Self::Create(_)) => Ok((format!("{start}?????"), true)),
                _ => Err(Fault::invalid("the object needs to be a map with a `metadata.name`")),
            },
        }
    }

    /// What the write makes of `before`, leaving aside the server's defaults and checks.
    pub(super) fn predict(&self, before: &Value) -> Result<Value, Fault> {
        let mut after = before.clone();
        match self {
            Self::Create(object) | Self::Replace(object) => after = object.clone(),
            Self::Apply(patch) | Self::Merge { patch, .. } => json_patch::merge(&mut after, patch),
            Self::JsonPatch { operations, .. } => {
                let invalid =
                    |error: &dyn std::error::Error| Fault::invalid(format!("the JSON patch does not apply: {error}"));
                let operations: json_patch::Patch =
                    serde_json::from_value(operations.clone()).map_err(|error| invalid(&error))?;
                json_patch::patch(&mut after, &operations).map_err(|error| invalid(&error))?;
            }
        }
        if after["kind"] == "Secret"
            && let Some(Value::Object(plain)) = after.as_object_mut().and_then(|secret| secret.remove("stringData"))
        {
            let encoded =
                plain.into_iter().map(|(key, text)| (key, text.as_str().map(|text| BASE64_STANDARD.encode(text))));
            json_patch::merge(&mut after, &json!({"data": encoded.collect::<Value>()}));
        }
        Ok(after)
    }
}
