//! The object that a step's event is about, before anything is done to the cluster.

use serde_json::{Value, json};

use super::verify::describe;
use crate::cluster::embedded::Embedded;
use crate::config::test_file::Step;
use crate::kubernetes::resource::ResourceName;

pub struct Draft<'a> {
    pub cluster: &'a Embedded,
    pub object: Value,
    pub old: Option<Value>,
}

impl<'a> Draft<'a> {
    pub fn new(cluster: &'a Embedded, resource: &ResourceName, step: &Step) -> Result<Self, String> {
        let given_old = step.old.clone().map(Value::from);
        let manifest = match step.object.clone().unwrap_or_default() {
            Value::String(path) => return Self::stored(cluster, resource, &path, given_old),
            object @ Value::Object(_) if step.stored == Some(false) && step.trigger.is_some() => {
                return Ok(Self { cluster, object, old: given_old });
            }
            manifest @ Value::Object(_) => manifest,
            _ => return Err("`object` must be a manifest, or NAMESPACE/NAME".into()),
        };
        if !cluster.resource_of(&manifest)?.name.same_objects(resource) {
            return Err(format!("it is for {resource}, and this is {}", describe(&manifest)));
        }
        let is_create = step.operation.as_deref() == Some("CREATE");
        let stored = cluster.find(&manifest)?.filter(|_| step.stored != Some(false) && !is_create);
        let object = cluster.complete(merged(stored.clone(), &manifest))?;
        Ok(Self { cluster, object, old: given_old.map(|old| cluster.complete(old)).transpose()?.or(stored) })
    }

    fn stored(cluster: &'a Embedded, resource: &ResourceName, path: &str, old: Option<Value>) -> Result<Self, String> {
        let missing = || format!("the cluster has no {resource} `{path}`");
        let served = cluster.resource(resource).ok_or_else(missing)?;
        let (namespace, name) = path.split_once('/').unwrap_or(("default", path));
        let metadata = json!({"namespace": namespace, "name": name});
        let reference =
            json!({"apiVersion": served.preferred_api_version(), "kind": served.kind, "metadata": metadata});
        let object = cluster.find(&reference)?.ok_or_else(missing)?;
        Ok(Self { cluster, old: old.or_else(|| Some(object.clone())), object })
    }
}

pub fn merged(stored: Option<Value>, manifest: &Value) -> Value {
    let mut object = stored.unwrap_or_default();
    json_patch::merge(&mut object, manifest);
    object
}

/// The namespace and the name of an object.
pub fn identity(object: &Value) -> (Option<String>, String) {
    let text = |field: &str| object["metadata"][field].as_str().map(str::to_owned);
    (text("namespace"), text("name").unwrap_or_default())
}
