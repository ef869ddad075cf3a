//! What a step expects.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Manifest, is_default};
use crate::fault::ErrorKind;
use crate::json::given;
use crate::run::RunStatus;

/// A map matches if the keys given match, and `null` matches a missing key. A list matches item by item.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// By default `succeeded`, or `failed` if `error` is given. A plan that waits is `pending`.
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<RunStatus>,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<ExpectedError>,
    /// The script's last value.
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    pub result: Option<Value>,
    /// By default, allowed.
    #[serde(skip_serializing_if = "is_default")]
    pub verdict: Option<ExpectedVerdict>,
    /// Every change that the run makes or plans, in order, but for state.
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    pub changes: Option<Vec<ExpectedChange>>,
    /// Every HTTP request that the run sends, in order.
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    pub requests: Option<Vec<ExpectedRequest>>,
    /// Objects that the cluster holds afterwards.
    #[serde(skip_serializing_if = "is_default")]
    pub objects: Vec<Manifest>,
    /// Objects that it doesn't hold, by `kind` and `metadata`.
    #[serde(skip_serializing_if = "is_default")]
    pub absent: Vec<Manifest>,
    /// The chore's store afterwards.
    #[serde(skip_serializing_if = "is_default")]
    pub state: Option<Map<String, Value>>,
    /// Texts that are each in some log line.
    #[serde(skip_serializing_if = "is_default")]
    pub logs: Vec<String>,
    /// Whether the chore is paused afterwards.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: Option<bool>,
    /// The duration given to `requeue`, or false for no such call.
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    pub requeue: Option<Value>,
    /// All that was given to `enqueue`, each as `TRIGGER NAMESPACE/NAME`, in any order.
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    pub enqueued: Option<BTreeSet<String>>,
}

impl Expect {
    pub(super) fn is_about_a_run(&self) -> bool {
        self.status.is_some()
            || self.error.is_some()
            || self.result.is_some()
            || self.changes.is_some()
            || self.requests.is_some()
            || self.requeue.is_some()
            || self.enqueued.is_some()
            || !self.logs.is_empty()
    }
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExpectedError {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: Option<ErrorKind>,
    /// A part of the message.
    #[serde(skip_serializing_if = "is_default")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub line: Option<u32>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExpectedVerdict {
    /// By default true, or false if `message` is given.
    #[serde(skip_serializing_if = "is_default")]
    pub allowed: Option<bool>,
    /// A part of the text given to `deny`.
    #[serde(skip_serializing_if = "is_default")]
    pub message: Option<String>,
    /// A part of each warning, in order.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Option<Vec<String>>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExpectedChange {
    /// create, update, patch, apply, delete or evict.
    #[serde(skip_serializing_if = "is_default")]
    pub verb: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub resource: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The new value of fields, by their path in a plan. `null`: the field was removed.
    #[serde(skip_serializing_if = "is_default")]
    pub diff: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "is_default")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<Value>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExpectedRequest {
    #[serde(skip_serializing_if = "is_default")]
    pub method: Option<String>,
    /// Matched as that of a canned reply.
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// Names are in lower case.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: Option<Map<String, Value>>,
    /// As JSON if it is JSON, or else as text.
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<Value>,
}
