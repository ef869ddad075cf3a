//! What a watch trigger sees, and what it runs for.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::EventType;
use super::permission::{ResourceGrant, Verb};
use crate::kubernetes::path::FieldPath;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::{ListOptions, Object, partial};

/// Finds children by the UID of an owner. No chore file can spell it.
pub const OWNER_INDEX: &str = "$owner";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WatchTrigger {
    pub scope: WatchScope,
    /// Which of `added`, `modified`, `deleted` and `unmatched` run the script. Empty: the watch is only a cache.
    pub events: Vec<EventType>,
    pub resync: Option<Duration>,
    pub coalesce: bool,
    pub own_writes: bool,
    pub finalizer: bool,
    /// The resources of its objects' children.
    pub owns: Vec<ResourceName>,
}

/// The objects that a watch sees. Triggers with an equal scope share one connection.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WatchScope {
    /// Empty for the local cluster.
    pub cluster: String,
    pub resource: ResourceName,
    pub namespace: Option<String>,
    /// Empty for none.
    pub label_selector: String,
    /// Empty for none.
    pub field_selector: String,
    /// Empty for none.
    pub namespace_selector: String,
    pub metadata_only: bool,
    /// Empty for all fields.
    pub keep: Vec<FieldPath>,
    pub indexes: Vec<Index>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub path: FieldPath,
}

impl WatchTrigger {
    pub fn child_scopes(&self) -> impl Iterator<Item = WatchScope> {
        self.owns.iter().map(|resource| WatchScope {
            indexes: vec![Index {
                name: OWNER_INDEX.into(),
                path: FieldPath::of(&["metadata", "ownerReferences", "uid"]),
            }],
            ..WatchScope::new(&self.scope.cluster, resource.clone(), self.scope.namespace.as_deref())
        })
    }
}

impl WatchScope {
    /// All of each object, with no selector.
    pub fn new(cluster: &str, resource: ResourceName, namespace: Option<&str>) -> Self {
        Self {
            cluster: cluster.into(),
            resource,
            namespace: namespace.map(Into::into),
            label_selector: String::new(),
            field_selector: String::new(),
            namespace_selector: String::new(),
            metadata_only: false,
            keep: Vec::new(),
            indexes: Vec::new(),
        }
    }

    /// The list that holds what the watch sees, in whatever namespace.
    pub fn list_options(&self) -> ListOptions {
        ListOptions {
            label_selector: self.label_selector.clone(),
            field_selector: self.field_selector.clone(),
            metadata_only: self.metadata_only,
        }
    }

    /// Whether an object can leave the watch and still exist.
    pub fn has_selector(&self) -> bool {
        !self.label_selector.is_empty() || !self.field_selector.is_empty() || !self.namespace_selector.is_empty()
    }

    /// Whether it holds less than all of each object.
    pub fn is_partial(&self) -> bool {
        self.metadata_only || !self.keep.is_empty()
    }

    pub fn index(&self, name: &str) -> Option<&Index> {
        self.indexes.iter().find(|index| index.name == name)
    }

    pub fn is_of_children(&self) -> bool {
        self.index(OWNER_INDEX).is_some()
    }

    /// The watch of the namespaces that its `namespaceSelector` selects, if it has one.
    pub fn namespaces(&self) -> Option<Self> {
        (!self.namespace_selector.is_empty()).then(|| Self {
            label_selector: self.namespace_selector.clone(),
            metadata_only: true,
            ..Self::new(&self.cluster, ResourceName::new("namespaces", ""), None)
        })
    }

    /// Why it can't be watched if the resource is cluster-scoped.
    pub fn why_namespaced(&self) -> Option<&'static str> {
        let selector = (!self.namespace_selector.is_empty()).then_some("namespaceSelector");
        self.namespace.as_ref().map(|_| "namespace").or(selector)
    }

    /// As much of an object as its `keep` names.
    pub fn kept(&self, object: Object) -> Object {
        if self.keep.is_empty() { object } else { partial::keep(object, &self.keep) }
    }

    pub(super) fn grant(&self, verbs: &[Verb]) -> ResourceGrant {
        ResourceGrant {
            cluster: self.cluster.clone(),
            resource: self.resource.clone(),
            verbs: verbs.to_vec(),
            namespaces: self.namespace.clone().map(|namespace| vec![namespace]),
            names: None,
        }
    }
}
