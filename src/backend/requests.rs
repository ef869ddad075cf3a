//! The request that carries out a write, a delete or the reading of a log.

use serde_json::{Value, json};

use crate::cluster::{PatchKind, Request};
use crate::effect::{Delete, Logs, Removal, Write, WriteBody};
use crate::kubernetes::Api;

/// What the server is to do with a request.
#[derive(Clone, Copy)]
pub enum Mode {
    Store,
    /// It makes every check, admission included, and stores nothing.
    DryRun,
}

impl Mode {
    fn query(self) -> &'static str {
        match self {
            Self::Store => "",
            Self::DryRun => "All",
        }
    }

    /// A delete that has a body takes its options from there alone.
    fn option(self) -> Value {
        match self {
            Self::Store => Value::Null,
            Self::DryRun => json!(["All"]),
        }
    }
}

pub fn write(api: &Api, Write { target, body, options, .. }: &Write, field_manager: &str, mode: Mode) -> Request {
    let path = || api.path(target.namespace(), body.name(), target.subresource());
    let request = match body {
        WriteBody::Create(object) => Request::create(api.collection(target.namespace()), object),
        WriteBody::Replace(object) => Request::replace(path(), object),
        WriteBody::Apply(object) => {
            Request::patch(path(), PatchKind::Apply, object).query("force", if options.force { "true" } else { "" })
        }
        WriteBody::Merge { patch, .. } => Request::patch(path(), PatchKind::Merge, patch),
        WriteBody::Strategic { patch, .. } => Request::patch(path(), PatchKind::Strategic, patch),
        WriteBody::JsonPatch { operations, .. } => Request::patch(path(), PatchKind::Json, operations),
    };
    request
        .query("fieldManager", field_manager)
        .query("fieldValidation", &options.field_validation)
        .query("dryRun", mode.query())
}

pub fn delete(api: &Api, Delete { removal, target, object, options, .. }: &Delete, mode: Mode) -> Request {
    let path = api.path(target.namespace(), &object.name, target.subresource());
    let options = json!({
        "apiVersion": "v1",
        "kind": "DeleteOptions",
        "propagationPolicy": options.propagation,
        "gracePeriodSeconds": options.grace_period_seconds,
        "preconditions": {"uid": object.uid, "resourceVersion": object.resource_version},
        "dryRun": mode.option(),
    });
    let request = match removal {
        Removal::Delete => Request::delete(path, &options),
        Removal::Evict => {
            let metadata = json!({"name": object.name, "namespace": target.namespace});
            let eviction =
                json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
            // Here 429 means that a disruption budget said no, which is for the script to handle.
            Request::create(path, &eviction).without_retry()
        }
    };
    request.query("dryRun", mode.query())
}

pub fn logs(api: &Api, logs: &Logs, most_bytes: usize) -> Request {
    Request::get(api.path(logs.target.namespace(), &logs.pod, logs.target.subresource()))
        .query("container", &logs.container)
        .query("tailLines", &logs.tail_lines.to_string())
        .query("sinceSeconds", &logs.since_seconds.map(|seconds| seconds.to_string()).unwrap_or_default())
        .query("previous", if logs.previous { "true" } else { "" })
        .query("limitBytes", &most_bytes.to_string())
}
