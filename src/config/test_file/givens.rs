//! The world that a case starts from: its clusters, and what servers answer.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Manifest, is_default};
use crate::json::given;
use crate::kubernetes::resource::ResourceName;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterContent {
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Vec<CustomResource>,
    #[serde(skip_serializing_if = "is_default")]
    pub objects: Vec<Manifest>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomResource {
    /// plural[.version].group
    #[schemars(with = "String")]
    pub name: ResourceName,
    pub kind: String,
    /// True by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaced: Option<bool>,
    /// Whether it has a status subresource. True by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CannedReply {
    /// By default, any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub method: Option<String>,
    /// `*` stands for any text. The request must have each query parameter given here.
    pub url: String,
    /// 200 by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "is_default")]
    pub json: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: Option<String>,
    /// A body that is not text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base64: Option<String>,
    /// No answer comes, for this reason.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// How many requests it answers. By default, all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub times: Option<u32>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApiError {
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: String,
    /// The RBAC verb. By default, any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verb: Option<String>,
    #[schemars(with = "String")]
    pub resource: ResourceName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The HTTP status, from 400 to 599.
    pub code: u16,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: Option<String>,
    /// How many calls it fails. By default, all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub times: Option<u32>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodLog {
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: String,
    /// NAMESPACE/NAME
    pub pod: String,
    /// By default, any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: Option<String>,
    /// It is the log from before the container's last restart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous: bool,
    pub text: String,
}
