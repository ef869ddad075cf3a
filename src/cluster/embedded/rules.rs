//! The defaults and checks of a real server that scripts most often meet.
//!
//! Each function takes an object that `Key::stamp` has passed.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::catalog::{Resource, items};
use super::refusal::Refusal;
use crate::clock::Clock;
use crate::json::drop_nulls;
use crate::kubernetes::resource::is_dns_label;
use crate::kubernetes::selector::{is_label_key, is_label_value};

/// Refuses fields of the wrong type, fills in defaults, and drops what a server doesn't store.
pub fn normalize(resource: &Resource, object: &mut Value) -> Result<(), Refusal> {
    drop_nulls(object);
    let kind = if resource.is_builtin() { resource.kind.as_str() } else { "" };
    let holds_data = matches!(kind, "ConfigMap" | "Secret");
    let data_fields = if holds_data { &["/data", "/binaryData", "/stringData"][..] } else { &[] };
    for pointer in ["/metadata/labels", "/metadata/annotations"].iter().chain(data_fields) {
        let is_text_map = |value: &Value| value.as_object().is_some_and(|map| map.values().all(Value::is_string));
        if !object.pointer(pointer).is_none_or(is_text_map) {
            let field = pointer[1..].replace('/', ".");
            return Err(Refusal::new(400, format!("`{field}` must be a map of strings: quote numbers and booleans")));
        }
    }

    let defaults = match kind {
        "Secret" => {
            let plain = object.as_object_mut().and_then(|fields| fields.remove("stringData")).unwrap_or_default();
            for (key, text) in entries(&plain) {
                object["data"][key] = BASE64_STANDARD.encode(text).into();
            }
            if let Some((key, _)) = entries(&object["data"]).find(|(_, text)| BASE64_STANDARD.decode(text).is_err()) {
                return Err(Refusal::new(400, format!("illegal base64 data in `data.{key}`: or use `stringData`")));
            }
            json!({"type": "Opaque"})
        }
        "Namespace" => json!({
            "metadata": {"labels": {"kubernetes.io/metadata.name": object["metadata"]["name"]}},
            "status": {"phase": "Active"},
        }),
        "Pod" => json!({"status": {"phase": "Pending"}}),
        "Deployment" | "ReplicaSet" | "StatefulSet" => json!({"spec": {"replicas": 1}}),
        "CustomResourceDefinition" => json!({"status": {"conditions": [{"type": "Established", "status": "True"}]}}),
        _ => json!({}),
    };
    let given = std::mem::replace(object, defaults);
    json_patch::merge(object, &given);

    drop_empty(&mut object["metadata"], &["labels", "annotations", "finalizers", "ownerReferences"]);
    if holds_data {
        drop_empty(object, &["data", "binaryData"]);
    }
    Ok(())
}

pub fn validate(resource: &Resource, object: &Value, old: Option<&Value>) -> Result<(), Refusal> {
    let problem = name_problem(resource, &object["metadata"])
        .or_else(|| label_problem(&object["metadata"]["labels"]))
        .or_else(|| kind_problem(resource, object))
        .or_else(|| update_problem(object, old?));
    problem.map_or(Ok(()), |problem| Err(Refusal::invalid(object, &problem)))
}

fn name_problem(resource: &Resource, metadata: &Value) -> Option<String> {
    let Some(name) = metadata["name"].as_str().filter(|name| !name.is_empty()) else {
        return Some("metadata.name: Required value: name or generateName is required".into());
    };
    let is_part = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    let valid = match (resource.name.group.as_str(), resource.name.plural.as_str()) {
        ("", "namespaces" | "services") => is_dns_label(name),
        ("rbac.authorization.k8s.io" | "certificates.k8s.io" | "policy", _) | ("", "events") => {
            !name.contains(['/', '%'])
        }
        _ => name.len() <= 253 && name.split('.').all(is_part),
    };
    (!valid).then(|| format!("metadata.name: Invalid value: {name:?}: must be a lowercase RFC 1123 name"))
}

fn label_problem(labels: &Value) -> Option<String> {
    let (key, value) = entries(labels).find(|(key, value)| !is_label_key(key) || !is_label_value(value))?;
    Some(format!(
        "metadata.labels: Invalid value: {key:?}: {value:?}: a label has at most 63 letters, digits, '-', '_' and '.'"
    ))
}

fn kind_problem(resource: &Resource, object: &Value) -> Option<String> {
    if resource.is_definition() {
        return Resource::from_definition(object).err();
    }
    let replicas = object["spec"].get("replicas").filter(|_| resource.is_builtin())?;
    (!replicas.is_u64()).then(|| format!("spec.replicas: Invalid value: {replicas}: must be a whole number from 0"))
}

fn update_problem(object: &Value, old: &Value) -> Option<String> {
    if old["immutable"] == true && ["immutable", "data", "binaryData"].iter().any(|field| object[field] != old[field]) {
        return Some("data: Forbidden: field is immutable when `immutable` is set".into());
    }
    if old["kind"] == "Secret" && object["type"] != old["type"] {
        return Some("type: Invalid value: field is immutable".into());
    }
    let is_new = |finalizer: &Value| items(&old["metadata"]["finalizers"]).all(|known| known != finalizer);
    (old["metadata"]["deletionTimestamp"].is_string() && items(&object["metadata"]["finalizers"]).any(is_new))
        .then(|| "metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted".into())
}

/// Gives `object` a UID, a creation time and a generation where it has none, and counts a change of its spec.
pub fn identify(resource: &Resource, object: &mut Value, old: Option<&Value>, clock: &Clock) {
    let counts = !resource.is_builtin()
        || resource.name.is("pods", "")
        || ["apps", "batch", "policy", "networking.k8s.io"].contains(&resource.name.group.as_str());
    let intent = |object: &Value| -> Map<String, Value> {
        let is_intent = |field: &str| field != "metadata" && (field != "status" || !resource.has_status);
        let fields = object.as_object().into_iter().flatten().filter(|(field, _)| is_intent(field));
        fields.map(|(field, value)| (field.clone(), value.clone())).collect()
    };
    let changed = old.is_some_and(|old| {
        intent(old) != intent(object)
            && object["metadata"].get("generation").is_none_or(|given| *given == old["metadata"]["generation"])
    });
    let fresh = [("uid", uuid::Uuid::new_v4().to_string().into()), ("creationTimestamp", now(clock))];
    let metadata = &mut object["metadata"];
    for (field, value) in fresh.into_iter().chain(counts.then(|| ("generation", 1.into()))) {
        if metadata[field].is_null() {
            metadata[field] = old.and_then(|old| old["metadata"].get(field).cloned()).unwrap_or(value);
        }
    }
    if changed {
        next_generation(metadata);
    }
}

pub fn generate_name(object: &mut Value) {
    let metadata = &mut object["metadata"];
    if let (Some(prefix), None) = (metadata["generateName"].as_str(), metadata["name"].as_str()) {
        let suffix = (0..5).filter_map(|_| fastrand::choice(*b"bcdfghjklmnpqrstvwxz2456789")).map(char::from);
        metadata["name"] = prefix.chars().take(58).chain(suffix).collect::<String>().into();
    }
}

pub fn next_generation(metadata: &mut Value) {
    if let Some(generation) = metadata["generation"].as_i64() {
        metadata["generation"] = generation.saturating_add(1).into();
    }
}

pub fn now(clock: &Clock) -> Value {
    format!("{:.0}", clock.now()).into()
}

fn drop_empty(parent: &mut Value, names: &[&str]) {
    if let Some(fields) = parent.as_object_mut() {
        fields.retain(|name, value| !names.contains(&name.as_str()) || (*value != json!({}) && *value != json!([])));
    }
}

fn entries(map: &Value) -> impl Iterator<Item = (&str, &str)> {
    map.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
}
