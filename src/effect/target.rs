//! The objects that an effect is aimed at.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::chore::permission::{Access, Verb};
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::Object;
use crate::kubernetes::resource::ResourceName;
use crate::run::ObjectRef;

/// What a script's `kube(…)` handle points at.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// Empty for the local cluster.
    pub cluster: String,
    pub resource: ResourceName,
    pub namespace: Option<String>,
    /// Reads may come from the chore's watch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cached: bool,
}

impl Target {
    pub fn new(cluster: &str, resource: ResourceName, namespace: Option<&str>) -> Self {
        Self { cluster: cluster.into(), resource, namespace: namespace.map(Into::into), cached: false }
    }

    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub fn subresource(&self) -> Option<&str> {
        self.resource.subresource.as_deref()
    }

    /// Whether its answers are Scale objects, and so not the objects that are stored.
    pub fn is_scale(&self) -> bool {
        self.subresource() == Some("scale")
    }

    /// For the scale subresource, the part of an object or of its Scale that scaling changes. Otherwise, all of it.
    pub fn shown(&self, object: Value) -> Value {
        if !self.is_scale() {
            return object;
        }
        let metadata = &object["metadata"];
        json!({
            "metadata": {"name": metadata["name"], "uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]},
            "spec": {"replicas": object["spec"]["replicas"].as_i64().unwrap_or(0)},
        })
    }

    pub fn with_subresource(&self, name: Option<&str>) -> Self {
        Self { resource: self.resource.with_subresource(name), ..self.clone() }
    }

    /// Takes on the namespace that an object names for itself.
    pub fn adopt_namespace(&mut self, of_object: Option<&str>) -> Result<(), Fault> {
        match (self.namespace(), of_object) {
            (_, None | Some("")) => {}
            (None, Some(own)) => self.namespace = Some(own.into()),
            (Some(handle), Some(own)) if handle == own => {}
            (Some(handle), Some(own)) => {
                return Err(Fault::invalid(format!(
                    "the object is in namespace `{own}`, but the handle is for `{handle}`: make them agree"
                )));
            }
        }
        Ok(())
    }

    /// An empty name stands for a list, or for a create whose name the server picks.
    pub fn access<'a>(&'a self, verb: Verb, name: &'a str) -> Access<'a> {
        let name = if name.is_empty() { None } else { Some(name) };
        Access { cluster: &self.cluster, resource: &self.resource, verb, namespace: self.namespace(), name }
    }

    /// How a run record names one of its objects.
    pub fn object_ref(&self, name: &str) -> ObjectRef {
        let subresource = self.subresource().filter(|subresource| *subresource != "eviction");
        let resource = ResourceName { version: None, ..self.resource.with_subresource(subresource) }.to_string();
        ObjectRef { cluster: self.cluster.clone(), resource, namespace: self.namespace.clone(), name: name.into() }
    }

    /// One key for an object in all its versions and subresources.
    pub fn key(&self, name: &str) -> String {
        self.resource.object_key(&self.cluster, self.namespace(), name)
    }

    /// The same for an object that a list gave, which has a namespace even if the target has none.
    pub fn key_of(&self, object: &Object) -> String {
        self.resource.object_key(&self.cluster, object.namespace.as_deref(), &object.name)
    }

    /// How the keys of all the objects that a list covers start.
    pub fn key_prefix(&self) -> String {
        let mut prefix = self.key("");
        if self.namespace.is_none() {
            prefix.pop();
        }
        prefix
    }

    pub fn not_found(&self, name: &str) -> Fault {
        Fault::new(ErrorKind::NotFound, format!("{} `{name}` was not found", self.resource)).with_code(404)
    }
}
