//! Helpers for the parts that Kubernetes objects have in common.

use jiff::SignedDuration;
use rhai::{Array, Dynamic, Map};
use serde_json::{Value, json};

use super::{Api, map_of, time};
use crate::kubernetes::selector::Selector;
use crate::script::error::{Throws, invalid, throw};
use crate::script::json::{MAX_DEPTH, encode};
use crate::script::{limits, show};

pub fn declare(api: &mut Api) {
    declare_fields(api);
    declare_life(api);
    declare_conditions(api);
    declare_labels(api);
}

fn declare_fields(api: &mut Api) {
    api.declare(
        "object.get_path(path)",
        "The value at a path, or `()`. A path is dotted text, or an array of keys and indexes for keys with dots.",
    )
    .example(
        r#"let pod = #{ spec: #{ containers: [#{ image: "nginx" }] } };
[pod.get_path(["spec", "containers", 0, "image"]), pod.get_path("status.phase")]"#,
        r#"["nginx", null]"#,
    )
    .bind(|object: &mut Dynamic, path: Dynamic| {
        steps(path).map(|path| read(object, &path, Dynamic::clone).unwrap_or_default())
    });

    api.declare("object.set_path(path, value)", "Sets a field in place, and makes the maps that lead to it.")
        .example(
            r#"let pod = #{};
pod.set_path(["metadata", "labels", "example.com/tier"], "web");
pod"#,
            r#"{"metadata": {"labels": {"example.com/tier": "web"}}}"#,
        )
        .in_place()
        .bind(|object: &mut Dynamic, path: Dynamic, value: Dynamic| {
            write(object, &steps(path)?, |place| {
                *place = value;
                Ok(())
            })
        });

    api.declare("object.remove_path(path)", "Removes a field or an item in place, and returns it, or `()`.")
        .example(
            r#"let job = #{ spec: #{ suspend: true } };
[job.remove_path("spec.suspend"), job]"#,
            r#"[true, {"spec": {}}]"#,
        )
        .in_place()
        .bind(remove_path);

    api.declare(
        "object.merge(patch)",
        "Applies a JSON merge patch in place: maps are merged, `()` removes a key, and anything else replaces.",
    )
    .example(
        r#"let spec = #{ limits: #{ cpu: 1, memory: "1Gi" } };
spec.merge(#{ limits: #{ cpu: (), pods: 5 } });
spec"#,
        r#"{"limits": {"memory": "1Gi", "pods": 5}}"#,
    )
    .in_place()
    .bind(merge);

    api.declare("owner_reference(owner) -> map", "An entry for `metadata.ownerReferences` that points at an object.")
        .example(
            r#"owner_reference(#{ apiVersion: "v1", kind: "Pod", metadata: #{ name: "web", uid: "1f" } })"#,
            r#"{"apiVersion": "v1", "kind": "Pod", "name": "web", "uid": "1f"}"#,
        )
        .bind(owner_reference);
}

fn declare_life(api: &mut Api) {
    api.declare("object.age() -> Duration", "The time since the object was created.")
        .yielding()
        .example(r#"kube("pods", "team-a").get("web-0").age() < duration("1h")"#, "true")
        .bind(|object: &mut Map| -> Throws<SignedDuration> {
            let created = object.get("metadata").and_then(|metadata| text_at(metadata, &["creationTimestamp"]));
            let created = created.ok_or_else(|| invalid("the object has no `metadata.creationTimestamp`"))?;
            Ok(time::now()?.timestamp().duration_since(time::Time::parse(&created).map_err(invalid)?.timestamp()))
        });

    api.declare(
        "object.is_deleting() -> bool",
        "Whether the object's deletion has begun: it has a `deletionTimestamp`.",
    )
    .yielding()
    .example(r#"kube("pods", "team-a").get("web-0").is_deleting()"#, "false")
    .bind(|object: &mut Map| {
        object.get("metadata").is_some_and(|metadata| !value_at(metadata, &["deletionTimestamp"]).is_unit())
    });
}

fn declare_conditions(api: &mut Api) {
    api.declare("object.condition(type) -> map", "That entry of `status.conditions`, or `()`.")
        .example(
            r#"let node = #{ status: #{ conditions: [#{ type: "Ready", status: "False", reason: "NoDisk" }] } };
node.condition("Ready").reason"#,
            r#""NoDisk""#,
        )
        .bind(condition);

    api.declare(
        "object.has_condition(type, status?) -> bool",
        "Whether a condition has that status, by default `True`.",
    )
    .example(
        r#"let node = #{ status: #{ conditions: [#{ type: "Ready", status: "False" }] } };
[node.has_condition("Ready"), node.has_condition("Ready", "False")]"#,
        "[false, true]",
    )
    .bind(|object: &mut Dynamic, kind: &str| has_condition(object, kind, "True"))
    .bind(has_condition);

    api.declare(
        "object.set_condition(condition) -> bool",
        "Lays the fields over the condition of that `type` in place, or adds it, and says whether anything changed. \
         Unless it is given, `lastTransitionTime` moves when the status does.",
    )
    .example(
        r#"let job = #{};
let ready = #{ type: "Ready", status: "True" };
[job.set_condition(ready), job.set_condition(ready), job.condition("Ready").keys()]"#,
        r#"[true, false, ["lastTransitionTime", "status", "type"]]"#,
    )
    .in_place()
    .bind(set_condition);

    api.declare(
        "object.set_condition(type, status, reason, message) -> bool",
        "The same for a condition of the standard form, with the object's generation as `observedGeneration`. The \
         status is a bool or text, such as `Unknown`.",
    )
    .yielding()
    .example(
        r#"let job = #{ metadata: #{ generation: 3 } };
job.set_condition("Ready", false, "Starting", "0 of 2 are up");
[job.condition("Ready").status, job.condition("Ready").observedGeneration]"#,
        r#"["False", 3]"#,
    )
    .in_place()
    .bind(set_standard_condition);

    api.declare(
        "object.remove_condition(type) -> bool",
        "Removes a condition in place, and says whether it was there.",
    )
    .example(
        r#"let job = #{ status: #{ conditions: [#{ type: "Stale", status: "True" }] } };
[job.remove_condition("Stale"), job.status.conditions]"#,
        "[true, []]",
    )
    .in_place()
    .bind(|object: &mut Dynamic, kind: &str| -> Throws<bool> {
        let Some(index) = condition_index(object, kind) else { return Ok(false) };
        remove_path(object, condition_path(index).into()).map(|_| true)
    });
}

fn declare_labels(api: &mut Api) {
    api.declare("object.label(key) -> string", "A label's value, or `()`.")
        .example(r#"#{ metadata: #{ labels: #{ app: "web" } } }.label("app")"#, r#""web""#)
        .bind(|object: &mut Dynamic, key: &str| value_at(object, &["metadata", "labels", key]));

    api.declare("object.annotation(key) -> string", "An annotation's value, or `()`.")
        .example(r#"#{ metadata: #{} }.annotation("example.com/owner") ?? "nobody""#, r#""nobody""#)
        .bind(|object: &mut Dynamic, key: &str| value_at(object, &["metadata", "annotations", key]));

    api.declare(
        "object.matches_labels(selector) -> bool",
        "Whether the object's labels fit a selector: text as for `kubectl -l`, a map of labels, or a map with \
         `matchLabels` and `matchExpressions`.",
    )
    .example(r#"#{ metadata: #{ labels: #{ app: "web" } } }.matches_labels("app in (web, db), !canary")"#, "true")
    .bind(|object: &mut Dynamic, selector: Dynamic| -> Throws<bool> {
        let labels = encode(&value_at(object, &["metadata", "labels"])).map_err(|fault| throw(&fault))?;
        Ok(to_selector(&selector)?.matches(&labels))
    });

    api.declare("selector(labels) -> string", "A selector in either form of map, as text for `kubectl -l`.")
        .example(r#"selector(#{ matchLabels: #{ app: "web" } })"#, r#""app=web""#)
        .bind(|selector: Dynamic| to_selector(&selector).map(|selector| selector.to_string()));
}

pub fn owner_reference(owner: &mut Dynamic) -> Throws<Map> {
    let field = |path: &[&str]| {
        let missing = || invalid(format!("the owner has no `{}`", path.join(".")));
        text_at(owner, path).map(Dynamic::from).ok_or_else(missing)
    };
    let (name, uid) = (field(&["metadata", "name"])?, field(&["metadata", "uid"])?);
    Ok(map_of([("apiVersion", field(&["apiVersion"])?), ("kind", field(&["kind"])?), ("name", name), ("uid", uid)]))
}

/// `()` is refused, so that a missing field never selects everything.
pub fn to_selector(value: &Dynamic) -> Throws<Selector> {
    const MAX_BYTES: usize = 256 << 10;
    let selector = match encode(value).map_err(|fault| throw(&fault))? {
        Value::String(text) if text.len() > MAX_BYTES => Err("the label selector is too long".into()),
        Value::String(text) => text.parse(),
        Value::Object(labels) if labels.values().all(Value::is_string) => {
            Selector::from_object(&json!({"matchLabels": labels}))
        }
        object @ Value::Object(_) => Selector::from_object(&object),
        _ => Err(format!("a label selector is text or a map, not {}", show::type_name(value))),
    };
    selector.map_err(invalid)
}

fn steps(path: Dynamic) -> Throws<Array> {
    let steps: Array = match path.try_cast_result::<rhai::ImmutableString>() {
        Ok(text) => text.split('.').take(MAX_DEPTH + 1).map(Into::into).collect(),
        Err(path) => path.into_array().unwrap_or_default(),
    };
    if !(1..=MAX_DEPTH).contains(&steps.len()) || !steps.iter().all(|step| step.is_string() || step.is_int()) {
        return Err(invalid(format!("a path is dotted text, or an array of 1 to {MAX_DEPTH} keys and indexes")));
    }
    Ok(steps)
}

fn read<T>(value: &Dynamic, path: &[Dynamic], look: impl FnOnce(&Dynamic) -> T) -> Option<T> {
    let Some((step, rest)) = path.split_first() else { return Some(look(value)) };
    match step.as_int() {
        Ok(index) => read(value.as_array_ref().ok()?.get(usize::try_from(index).ok()?)?, rest, look),
        Err(_) => read(value.as_map_ref().ok()?.get(step.as_immutable_string_ref().ok()?.as_str())?, rest, look),
    }
}

fn write<T>(value: &mut Dynamic, path: &[Dynamic], change: impl FnOnce(&mut Dynamic) -> Throws<T>) -> Throws<T> {
    let Some((step, rest)) = path.split_first() else { return change(value) };
    if value.is_unit() && step.is_string() {
        *value = Map::new().into();
    }
    let found = show::type_name(value);
    let absent = || invalid(format!("can't set `{step}` in this {found}"));
    match step.as_int() {
        Ok(index) => {
            let mut items = value.as_array_mut().map_err(|_| absent())?;
            write(usize::try_from(index).ok().and_then(|index| items.get_mut(index)).ok_or_else(absent)?, rest, change)
        }
        Err(_) => {
            write(value.as_map_mut().map_err(|_| absent())?.entry(step.to_string().into()).or_default(), rest, change)
        }
    }
}

fn remove_path(object: &mut Dynamic, path: Dynamic) -> Throws<Dynamic> {
    let path = steps(path)?;
    let (Some(()), Some((last, parents))) = (read(object, &path, |_| ()), path.split_last()) else {
        return Ok(Dynamic::UNIT);
    };
    write(object, parents, |parent| {
        let removed = match last.as_int() {
            Ok(index) => parent.as_array_mut().ok().map(|mut items| items.remove(index as usize)),
            Err(_) => parent.as_map_mut().ok().and_then(|mut fields| fields.remove(last.to_string().as_str())),
        };
        Ok(removed.unwrap_or_default())
    })
}

pub fn value_at(object: &Dynamic, keys: &[&str]) -> Dynamic {
    match keys.split_first() {
        None => object.clone(),
        Some((key, rest)) => {
            let fields = object.as_map_ref().ok();
            fields.and_then(|fields| fields.get(*key).map(|value| value_at(value, rest))).unwrap_or_default()
        }
    }
}

pub fn text_at(object: &Dynamic, keys: &[&str]) -> Option<String> {
    value_at(object, keys).into_string().ok()
}

fn merge(target: &mut Map, patch: Map) -> Throws<()> {
    for (key, value) in patch {
        limits::tick()?;
        match value.try_cast_result::<Map>() {
            Ok(fields) => {
                let mut merged = target.remove(&key).and_then(Dynamic::try_cast).unwrap_or_default();
                merge(&mut merged, fields)?;
                target.insert(key, merged.into())
            }
            Err(value) if value.is_unit() => target.remove(&key),
            Err(value) => target.insert(key, value),
        };
    }
    Ok(())
}

fn conditions_path() -> Array {
    vec!["status".into(), "conditions".into()]
}

fn condition_path(index: usize) -> Array {
    [conditions_path(), vec![(index as i64).into()]].concat()
}

fn condition_index(object: &Dynamic, kind: &str) -> Option<usize> {
    read(object, &conditions_path(), |conditions| {
        conditions.as_array_ref().ok()?.iter().position(|entry| text_at(entry, &["type"]).as_deref() == Some(kind))
    })?
}

fn condition(object: &mut Dynamic, kind: &str) -> Dynamic {
    let index = condition_index(object, kind);
    index.and_then(|index| read(object, &condition_path(index), Dynamic::clone)).unwrap_or_default()
}

fn has_condition(object: &mut Dynamic, kind: &str, status: &str) -> bool {
    text_at(&condition(object, kind), &["status"]).as_deref() == Some(status)
}

fn set_standard_condition(
    object: &mut Dynamic,
    kind: &str,
    status: Dynamic,
    reason: &str,
    message: &str,
) -> Throws<bool> {
    let fields = map_of([
        ("type", kind.into()),
        ("status", status.as_bool().map_or(status, |holds| if holds { "True" } else { "False" }.into())),
        ("reason", reason.into()),
        ("message", message.into()),
        ("observedGeneration", value_at(object, &["metadata", "generation"])),
    ]);
    set_condition(object, fields)
}

fn set_condition(object: &mut Dynamic, fields: Map) -> Throws<bool> {
    let text = |key: &str| fields.get(key).and_then(|value| value.clone().into_string().ok());
    let (Some(kind), Some(status)) = (text("type"), text("status")) else {
        return Err(invalid("a condition needs a `type` and a `status`, such as \"True\", both as text"));
    };
    let old = condition(object, &kind);
    let mut new = old.clone().try_cast::<Map>().unwrap_or_default();
    if !has_condition(object, &kind, &status) {
        new.insert("lastTransitionTime".into(), time::now()?.rfc3339().into());
    }
    merge(&mut new, fields)?;
    let new = Dynamic::from_map(new);
    let as_json = |value| encode(value).map_err(|fault| throw(&fault));
    if as_json(&old)? == as_json(&new)? {
        return Ok(false);
    }
    let index = condition_index(object, &kind);
    write(object, &conditions_path(), |conditions| {
        let mut entries = conditions.take().into_array().unwrap_or_default();
        match index {
            Some(index) => entries[index] = new,
            None => entries.push(new),
        }
        *conditions = entries.into();
        Ok(true)
    })
}
