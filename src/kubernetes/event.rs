//! Kubernetes Events, which `kubectl describe` shows.

use jiff::Timestamp;
use serde_json::{Value, json};

const MAX_MESSAGE_BYTES: usize = 1024;

/// An Event about `object`, of which only the type and metadata are read.
pub fn manifest(object: &Value, warning: bool, reason: &str, message: &str, now: Timestamp) -> Value {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().unwrap_or_default();
    // An Event's name is stricter than those of some objects.
    let stem: String =
        name.chars().filter(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || *c == '-').take(50).collect();
    let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("object");
    let time = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let mut involved = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": name});
    for field in ["namespace", "uid"] {
        if metadata[field].is_string() {
            involved[field] = metadata[field].clone();
        }
    }
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        // The server wants the Events of cluster-scoped objects in `default`.
        "metadata": {"generateName": format!("{stem}-"), "namespace": metadata["namespace"].as_str().unwrap_or("default")},
        "involvedObject": involved,
        "type": if warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)],
        "source": {"component": "kubechore"},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    })
}
