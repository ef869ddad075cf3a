//! Creating and changing objects.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Before, Target};
use crate::chore::permission::{Access, Verb};
use crate::fault::Fault;
use crate::kubernetes::strategic;
use crate::run::FieldChange;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Write {
    pub target: Target,
    pub body: WriteBody,
    pub options: WriteOptions,
    /// The guard fills this in, whatever it holds.
    pub before: Before,
}

/// A `uid` or `resourceVersion` in its metadata is a precondition.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum WriteBody {
    Create(Value),
    Replace(Value),
    Apply(Value),
    Merge { name: String, patch: Value },
    Strategic { name: String, patch: Value },
    JsonPatch { name: String, operations: Value },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WriteOptions {
    /// For `apply`: take over fields that others manage.
    pub force: bool,
    /// `Ignore`, `Warn` or `Strict`. Empty: the server's default.
    pub field_validation: String,
    /// It is one attempt of an `update`, which tries again after a conflict.
    pub will_retry: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { force: true, field_validation: String::new(), will_retry: false }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Written {
    /// As it is stored now.
    pub object: Bytes,
    /// The server may have picked it.
    pub name: String,
    /// The run's record takes this, so a script gets none.
    pub diff: Vec<FieldChange>,
    /// False only if the object is known to have been as the write would have it.
    pub changed: bool,
    /// It was planned on top of an earlier planned write, so the server couldn't check it.
    pub unverified: bool,
    /// What the server warned of.
    pub warnings: Vec<String>,
}

impl Write {
    pub fn new(target: Target, body: WriteBody, options: WriteOptions) -> Self {
        Self { target, body, options, before: Before::Unknown }
    }

    pub fn access(&self) -> Access<'_> {
        self.target.access(self.body.verb(), self.body.name())
    }
}

impl WriteBody {
    /// The right that it takes.
    pub fn verb(&self) -> Verb {
        match self {
            Self::Create(_) => Verb::Create,
            Self::Replace(_) => Verb::Update,
            Self::Apply(_) | Self::Merge { .. } | Self::Strategic { .. } | Self::JsonPatch { .. } => Verb::Patch,
        }
    }

    /// Its verb in a run record.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Apply(_) => "apply",
            _ => self.verb().as_str(),
        }
    }

    pub fn value(&self) -> &Value {
        match self {
            Self::Create(object) | Self::Replace(object) | Self::Apply(object) => object,
            Self::Merge { patch, .. } | Self::Strategic { patch, .. } => patch,
            Self::JsonPatch { operations, .. } => operations,
        }
    }

    /// `None` for a patch.
    pub fn object_mut(&mut self) -> Option<&mut Value> {
        match self {
            Self::Create(object) | Self::Replace(object) | Self::Apply(object) => Some(object),
            Self::Merge { .. } | Self::Strategic { .. } | Self::JsonPatch { .. } => None,
        }
    }

    /// Makes the write fail unless the object has this `resourceVersion` or `uid`.
    pub fn require(&mut self, field: &str, value: &str) {
        match self {
            Self::JsonPatch { operations, .. } => {
                let operation = json!({"op": "replace", "path": format!("/metadata/{field}"), "value": value});
                operations.as_array_mut().into_iter().for_each(|operations| operations.push(operation.clone()));
            }
            Self::Create(body)
            | Self::Replace(body)
            | Self::Apply(body)
            | Self::Merge { patch: body, .. }
            | Self::Strategic { patch: body, .. } => {
                json_patch::merge(body, &json!({"metadata": {field: value}}));
            }
        }
    }

    /// Empty if the server picks it.
    pub fn name(&self) -> &str {
        match self {
            Self::Merge { name, .. } | Self::Strategic { name, .. } | Self::JsonPatch { name, .. } => name,
            _ => self.value()["metadata"]["name"].as_str().unwrap_or_default(),
        }
    }

    /// The name that a permission has to cover. It fails if the body has the wrong shape.
    pub fn name_to_authorise(&self) -> Result<Cow<'_, str>, Fault> {
        let generate_name = self.value()["metadata"]["generateName"].as_str().unwrap_or_default();
        match self {
            Self::Merge { patch, .. } | Self::Strategic { patch, .. } if !patch.is_object() => {
                Err(Fault::invalid("a merge patch must be a map; for a list of operations use `json_patch`"))
            }
            Self::JsonPatch { operations, .. } if !operations.is_array() => {
                Err(Fault::invalid("a JSON patch must be an array of operations; for a map use `patch`"))
            }
            Self::Merge { name, .. } | Self::Strategic { name, .. } | Self::JsonPatch { name, .. } => Ok(name.into()),
            _ if !self.name().is_empty() => Ok(self.name().into()),
            // Only a glob matches these question marks.
            Self::Create(_) if !generate_name.is_empty() => Ok(format!("{generate_name}?????").into()),
            _ => Err(Fault::invalid("the object needs to be a map with a `metadata.name`")),
        }
    }

    /// What the write makes of `before`, leaving aside the server's defaults and checks.
    pub fn predict(&self, before: &Value) -> Result<Value, Fault> {
        let mut after = before.clone();
        match self {
            Self::Create(object) | Self::Replace(object) => after = object.clone(),
            Self::Apply(patch) | Self::Merge { patch, .. } => json_patch::merge(&mut after, patch),
            Self::Strategic { patch, .. } => strategic::merge(&mut after, patch),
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
