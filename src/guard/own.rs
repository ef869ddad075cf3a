//! Recognises the daemon's own objects, which no script may see or touch.

use serde_json::Value;

use crate::chore::permission::Verb;
use crate::json;
use crate::kubernetes::Object;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::selector::Selector;

/// The same rules hold on named clusters, since one of them may be the local one again.
pub struct OwnObjects {
    namespace: String,
    /// The ConfigMaps that chores are loaded from.
    pub sources: Option<Selector>,
    pub config_maps: Vec<String>,
    pub secrets: Vec<String>,
}

impl OwnObjects {
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.into(), sources: None, config_maps: Vec::new(), secrets: Vec::new() }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(super) fn has_name(&self, resource: &ResourceName, namespace: Option<&str>, name: &str, verb: Verb) -> bool {
        let reserved = name == "kubechore" || name.starts_with("kubechore-");
        let at_home = namespace == Some(&self.namespace);
        match (resource.plural.as_str(), resource.group.as_str()) {
            ("configmaps", "") => at_home && (reserved || self.config_maps.iter().any(|one| one == name)),
            ("secrets", "") => at_home && (reserved || self.secrets.iter().any(|one| one == name)),
            ("leases", "coordination.k8s.io") => at_home && reserved,
            ("mutatingwebhookconfigurations" | "validatingwebhookconfigurations", "admissionregistration.k8s.io") => {
                reserved
            }
            ("namespaces", "") => verb == Verb::Delete && name == self.namespace,
            _ => false,
        }
    }

    /// Whether it takes an object's metadata, and not only its name, to tell that it is the daemon's.
    pub(super) fn is_told_by_metadata(&self, resource: &ResourceName, namespace: Option<&str>) -> bool {
        namespace == Some(&self.namespace)
            && (resource.is("secrets", "") || resource.is("configmaps", "") && self.sources.is_some())
    }

    /// Only meaningful where `is_told_by_metadata`.
    pub(super) fn has_metadata(&self, resource: &ResourceName, object: &Value) -> bool {
        let metadata = &object["metadata"];
        if resource.is("secrets", "") {
            return metadata["annotations"]["kubernetes.io/service-account.name"].is_string();
        }
        !object.is_null() && self.sources.as_ref().is_some_and(|sources| sources.matches(&metadata["labels"]))
    }

    pub fn contains(&self, resource: &ResourceName, object: &Object) -> bool {
        let namespace = object.namespace.as_deref();
        self.has_name(resource, namespace, &object.name, Verb::Get)
            || self.is_told_by_metadata(resource, namespace)
                && json::parse(&object.json).map_or(true, |object| self.has_metadata(resource, &object))
    }
}
