//! The resources that are served, and their discovery documents.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::kubernetes::resource::{ResourceName, builtin};

#[derive(Debug, Clone)]
pub struct Resource {
    /// With no version.
    pub name: ResourceName,
    /// The preferred one first. They differ in name only.
    pub versions: Vec<String>,
    pub kind: String,
    pub namespaced: bool,
    pub has_status: bool,
    /// The fields besides name and namespace that a field selector may use. `None`: not known, so any.
    pub(super) selectable: Option<Vec<String>>,
    has_scale: bool,
    short_names: Vec<String>,
}

impl Resource {
    /// A namespaced resource with a status subresource. A `name` with no version is served as `v1`.
    pub fn custom(name: &ResourceName, kind: &str) -> Self {
        Self {
            name: ResourceName::new(&name.plural, &name.group),
            versions: vec![name.version.clone().unwrap_or("v1".into())],
            kind: kind.into(),
            namespaced: true,
            has_status: true,
            selectable: None,
            has_scale: false,
            short_names: Vec::new(),
        }
    }

    fn builtin(builtin: &builtin::Builtin) -> Self {
        let is_among = |plurals: &str| plurals.split_whitespace().any(|plural| plural == builtin.plural);
        let selectable = match builtin.plural {
            "pods" => {
                "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName status.phase status.podIP"
            }
            "events" => {
                "involvedObject.kind involvedObject.namespace involvedObject.name involvedObject.uid reason type"
            }
            "secrets" => "type",
            "services" => "spec.type spec.clusterIP",
            "namespaces" => "status.phase",
            _ => "",
        };
        Self {
            versions: vec![builtin.version.into()],
            namespaced: builtin.namespaced,
            has_status: is_among(
                "namespaces nodes persistentvolumeclaims persistentvolumes pods replicationcontrollers resourcequotas \
                 services customresourcedefinitions daemonsets deployments replicasets statefulsets cronjobs jobs \
                 horizontalpodautoscalers certificatesigningrequests ingresses poddisruptionbudgets volumeattachments \
                 validatingadmissionpolicies apiservices flowschemas prioritylevelconfigurations \
                 servicecidrs resourceclaims",
            ),
            selectable: Some(selectable.split_whitespace().map(Into::into).collect()),
            has_scale: is_among("deployments replicasets statefulsets replicationcontrollers"),
            short_names: builtin.short_name.split_whitespace().map(Into::into).collect(),
            ..Self::custom(&ResourceName::new(builtin.plural, builtin.group), builtin.kind)
        }
    }

    pub(super) fn from_definition(definition: &Value) -> Result<Self, String> {
        let spec = &definition["spec"];
        let text = |pointer: &str| {
            let missing = || format!("spec{}: Required value", pointer.replace('/', "."));
            spec.pointer(pointer).and_then(Value::as_str).ok_or_else(missing)
        };
        let mut served: Vec<_> = items(&spec["versions"]).filter(|version| version["served"] == true).collect();
        served.sort_by_key(|version| version["storage"] != true);
        let versions: Vec<String> =
            served.iter().filter_map(|version| version["name"].as_str()).map(Into::into).collect();
        let Some(main) = served.first().filter(|_| !versions.is_empty()) else {
            return Err("spec.versions: Invalid value: one version must be served".into());
        };
        let paths = items(&main["selectableFields"]).filter_map(|field| field["jsonPath"].as_str());
        Ok(Self {
            versions,
            namespaced: text("/scope")? == "Namespaced",
            has_status: main["subresources"]["status"].is_object(),
            selectable: Some(paths.map(|path| path.trim_start_matches('.').into()).collect()),
            short_names: items(&spec["names"]["shortNames"]).filter_map(Value::as_str).map(Into::into).collect(),
            ..Self::custom(&ResourceName::new(text("/names/plural")?, text("/group")?), text("/names/kind")?)
        })
    }

    /// Makes `spec.replicas` reachable as the scale subresource.
    pub fn scalable(self) -> Self {
        Self { has_scale: true, ..self }
    }

    pub fn preferred_api_version(&self) -> String {
        api_version(&self.name.group, self.versions.first().map_or("v1", String::as_str))
    }

    pub(super) fn is_builtin(&self) -> bool {
        builtin::find(&self.name).is_some()
    }

    pub(super) fn is_definition(&self) -> bool {
        self.name.is("customresourcedefinitions", "apiextensions.k8s.io")
    }

    pub(super) fn subresources(&self) -> impl Iterator<Item = &'static str> {
        let is_pod = self.name.is("pods", "");
        [("status", self.has_status), ("scale", self.has_scale), ("eviction", is_pod), ("log", is_pod)]
            .into_iter()
            .filter_map(|(name, served)| served.then_some(name))
    }

    fn describe(&self) -> impl Iterator<Item = Value> {
        let main = json!({
            "name": self.name.plural, "singularName": self.kind.to_lowercase(), "kind": self.kind,
            "namespaced": self.namespaced, "shortNames": self.short_names,
            "verbs": ["create", "delete", "get", "list", "patch", "update", "watch"],
        });
        std::iter::once(main).chain(self.subresources().map(|subresource| {
            let (kind, verbs) = match subresource {
                "eviction" => ("Eviction", json!(["create"])),
                "log" => ("Pod", json!(["get"])),
                "scale" => ("Scale", json!(["get", "patch", "update"])),
                _ => (self.kind.as_str(), json!(["get", "patch", "update"])),
            };
            let name = format!("{}/{subresource}", self.name.plural);
            json!({"name": name, "singularName": "", "kind": kind, "namespaced": self.namespaced, "verbs": verbs})
        }))
    }
}

pub struct Catalog(Vec<Arc<Resource>>);

impl Catalog {
    pub fn builtin() -> Self {
        Self(builtin::all().map(|builtin| Arc::new(Resource::builtin(builtin))).collect())
    }

    /// A built-in resource only gains the versions.
    pub fn install(&mut self, mut resource: Resource) {
        if let Some(known) = self.find(|known| known.name == resource.name && known.is_builtin()) {
            resource.versions.retain(|version| !known.versions.contains(version));
            resource = Resource { versions: [&known.versions[..], &resource.versions].concat(), ..(*known).clone() };
        }
        self.uninstall(&resource.name);
        self.0.push(Arc::new(resource));
    }

    pub fn uninstall(&mut self, name: &ResourceName) {
        self.0.retain(|resource| resource.name != *name);
    }

    pub fn find(&self, wanted: impl Fn(&Resource) -> bool) -> Option<Arc<Resource>> {
        self.0.iter().find(|resource| wanted(resource)).cloned()
    }

    pub fn resource_of(&self, object: &Value) -> Result<Arc<Resource>, String> {
        let kind = object["kind"].as_str().ok_or("an object needs a `kind`")?;
        let group = object["apiVersion"].as_str().map(|text| text.split_once('/').map_or("", |(group, _)| group));
        let fits =
            |resource: &&Arc<Resource>| resource.kind == kind && group.is_none_or(|group| resource.name.group == group);
        let mut found: Vec<_> = self.0.iter().filter(fits).collect();
        // An `Event` is the core group's, and an `IPAddress` that of the test's own CRD.
        if found.len() > 1 {
            found.retain(|resource| !resource.is_builtin() || builtin::find_common(&resource.name).is_some());
        }
        match found[..] {
            [resource] => Ok(Arc::clone(resource)),
            [_, _, ..] => Err(format!("several groups have the kind `{kind}`: add `apiVersion`")),
            [] => Err(format!("no resource has the kind `{kind}`: check `kind` and `apiVersion`")),
        }
    }

    pub fn groups(&self) -> Value {
        let names: BTreeSet<_> = self.0.iter().map(|resource| resource.name.group.as_str()).collect();
        let groups: Vec<_> = names.into_iter().filter_map(|name| self.group(name)).collect();
        json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups})
    }

    pub fn group(&self, name: &str) -> Option<Value> {
        let mut versions = Vec::new();
        for resource in self.0.iter().filter(|resource| resource.name.group == name && !name.is_empty()) {
            for version in &resource.versions {
                let entry = json!({"groupVersion": api_version(name, version), "version": version});
                if !versions.contains(&entry) {
                    versions.push(entry);
                }
            }
        }
        let preferred = versions.first()?;
        Some(
            json!({"apiVersion": "v1", "kind": "APIGroup", "name": name, "preferredVersion": preferred, "versions": versions}),
        )
    }

    pub fn resources(&self, group: &str, version: &str) -> Option<Value> {
        let resources: Vec<_> = (self.0.iter())
            .filter(|resource| resource.name.group == group && resource.versions.iter().any(|served| served == version))
            .flat_map(|resource| resource.describe())
            .collect();
        let name = api_version(group, version);
        (!resources.is_empty()).then(
            || json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": name, "resources": resources}),
        )
    }
}

pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.into() } else { format!("{group}/{version}") }
}

/// The items of a list that may be missing.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
