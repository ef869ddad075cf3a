//! Publishes the daemon's own Events.

use jiff::Timestamp;
use serde_json::Value;

use super::{Cluster, Request};
use crate::fault::Fault;
use crate::kubernetes::event::manifest;

pub async fn publish(
    cluster: &Cluster,
    object: &Value,
    warning: bool,
    reason: &str,
    message: &str,
) -> Result<(), Fault> {
    let event = manifest(object, warning, reason, message, Timestamp::now());
    let namespace = event["metadata"]["namespace"].as_str().unwrap_or_default();
    cluster.send(Request::create(format!("/api/v1/namespaces/{namespace}/events"), &event)).await.map(drop)
}
