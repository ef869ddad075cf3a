//! From an object that a script names to the child that is applied. Nothing here sends an effect.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::chore::ChoreName;
use crate::effect::{Target, WriteBody};
use crate::encoding::sha256_hex;
use crate::fault::Fault;
use crate::json::drop_nulls;
use crate::kubernetes::object::LAST_APPLIED;
use crate::kubernetes::{Api, applied};
use crate::script::host::Owner;

/// Names the chore that applied a child. No other child is ever pruned.
pub const LABEL: &str = "kubechore.dev/child-of";
/// A digest of which fields were applied. It shows that the script has dropped one, which no value would.
const FIELDS: &str = "kubechore.dev/fields";

/// One of the resources under `owns`.
pub struct Owned {
    /// In the owner's namespace, if that has one.
    pub target: Target,
    pub api: Arc<Api>,
}

pub struct Child {
    pub target: Target,
    pub name: String,
    pub key: String,
    pub object: Value,
}

impl Child {
    /// Fails on the first that is wrong, before any is applied.
    pub fn all(objects: Vec<Value>, owner: &Owner, owned: &[Owned], chore: &ChoreName) -> Result<Vec<Self>, Fault> {
        let mut keys = HashSet::new();
        let make = |(number, object): (usize, Value)| {
            let child =
                Self::new(object, owner, owned, chore).map_err(|fault| fault.during(format!("child {number}")))?;
            if !keys.insert(child.key.clone()) {
                return Err(Fault::invalid(format!(
                    "{} is among the children twice",
                    child.target.object_ref(&child.name)
                )));
            }
            Ok(child)
        };
        (1..).zip(objects).map(make).collect()
    }

    pub fn is_namespace(&self) -> bool {
        self.target.resource.is("namespaces", "")
    }

    fn new(mut object: Value, owner: &Owner, owned: &[Owned], chore: &ChoreName) -> Result<Self, Fault> {
        let Some(name) = object["metadata"]["name"].as_str().filter(|name| !name.is_empty()).map(str::to_owned) else {
            return Err(Fault::invalid(
                "it must be a map with a `kind` and a `metadata.name`; to leave one out, `push` only the others",
            ));
        };
        check_types(&object)?;
        let (target, api_version) = place(&object, owner, owned)?;
        let mut owners = object["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
        owners.retain(|other| other["uid"] != owner.uid);
        if owners.iter().any(|other| other["controller"] == true) {
            return Err(Fault::invalid("it names another controller in `ownerReferences`: remove that"));
        }
        // `blockOwnerDeletion` would take a right on the owner's finalizers, where owner references are enforced.
        let Owner { object: parent, uid, .. } = owner;
        owners.push(json!({"apiVersion": parent["apiVersion"], "kind": parent["kind"], "name": owner.name, "uid": uid, "controller": true}));

        drop_nulls(&mut object);
        // This moves a Secret's `stringData` to where it is stored.
        let mut object = WriteBody::Apply(object).predict(&json!({}))?;
        // A copy of a stored object brings along what only a server may set.
        let metadata = json!({
            "namespace": target.namespace, "ownerReferences": owners, "labels": {LABEL: chore.short()},
            "annotations": {FIELDS: null, LAST_APPLIED: null},
            "uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null, "managedFields": null,
        });
        json_patch::merge(&mut object, &json!({"apiVersion": api_version, "metadata": metadata, "status": null}));
        let digest = sha256_hex(applied::outline(&object).to_string().as_bytes());
        object["metadata"]["annotations"][FIELDS] = digest[..16].into();
        Ok(Self { key: target.key(&name), target, name, object })
    }
}

/// What is laid over these would hide that they are wrong.
fn check_types(object: &Value) -> Result<(), Fault> {
    let of_text =
        |map: &Value| map.as_object().is_some_and(|map| map.values().all(|it| it.is_string() || it.is_null()));
    let metadata = &object["metadata"];
    let fields = [
        ("metadata.labels", &metadata["labels"], "a map of strings", of_text as fn(&Value) -> bool),
        ("metadata.annotations", &metadata["annotations"], "a map of strings", of_text),
        ("stringData", &object["stringData"], "a map of strings", of_text),
        ("metadata.namespace", &metadata["namespace"], "text", Value::is_string),
        ("metadata.ownerReferences", &metadata["ownerReferences"], "an array", Value::is_array),
    ];
    match fields.iter().find(|(_, value, _, fits)| !value.is_null() && !fits(value)) {
        Some((field, _, kind, _)) => Err(Fault::invalid(format!("its `{field}` must be {kind}"))),
        None => Ok(()),
    }
}

/// Where the child goes, and its `apiVersion`.
fn place(object: &Value, owner: &Owner, owned: &[Owned]) -> Result<(Target, String), Fault> {
    let api_version = object["apiVersion"].as_str();
    let given = api_version.map(|text| text.split_once('/').unwrap_or(("", text)));
    let fits =
        |it: &&Owned| object["kind"] == it.api.kind && given.is_none_or(|(group, _)| group == it.api.resource.group);
    let Owned { target, api } = match owned.iter().filter(fits).collect::<Vec<_>>()[..] {
        [one] => one,
        [_, _, ..] => return Err(Fault::invalid("several owned resources have its `kind`: add `apiVersion`")),
        [] => {
            let kinds: Vec<String> = owned.iter().map(|it| format!("{} {}", it.api.api_version, it.api.kind)).collect();
            return Err(Fault::invalid(format!(
                "its `kind` and `apiVersion` are none of [{}]: correct them, or add its resource to `owns` and install it",
                kinds.join(", ")
            )));
        }
    };
    let mut target = target.clone();
    if let Some((_, version)) = given.filter(|(_, version)| api.resource.version.as_deref() != Some(version)) {
        target.resource.version = Some(version.into());
    }
    match (owner.target.namespace(), object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty())) {
        (Some(home), Some(other)) if home != other => {
            return Err(Fault::invalid(format!(
                "it is in `{other}` and its owner in `{home}`, so the garbage collector would delete it at once: `apply` \
                 it instead, and delete it in a `finalize` run"
            )));
        }
        (_, Some(_)) if !api.namespaced => {
            return Err(Fault::invalid("its kind has no namespaces: remove `metadata.namespace`"));
        }
        (None, None) if api.namespaced => {
            return Err(Fault::invalid("its owner is in no namespace, so it needs a `metadata.namespace`"));
        }
        (_, namespace) => target.adopt_namespace(namespace)?,
    }
    Ok((target, api_version.unwrap_or(&api.api_version).into()))
}
