//! When a chore runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cron::Schedule;
use super::permission::{ResourceGrant, Verb};
use crate::kubernetes::ListOptions;
use crate::kubernetes::resource::ResourceName;

#[derive(Debug, Clone, PartialEq)]
pub struct Trigger {
    pub name: String,
    pub kind: TriggerKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TriggerKind {
    Cron(CronTrigger),
    Startup { retries: u32 },
    Watch(WatchTrigger),
    Admission(AdmissionTrigger),
}

#[derive(Debug, Clone, PartialEq)]
pub struct CronTrigger {
    pub schedule: Schedule,
    pub catch_up_within: Duration,
    /// Further attempts after a failed one.
    pub retries: u32,
}

/// The objects that a watch sees. Triggers with an equal scope share one connection.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WatchScope {
    /// Empty for the local cluster.
    pub cluster: String,
    pub resource: ResourceName,
    pub namespace: Option<String>,
    /// Empty for none.
    pub label_selector: String,
    /// Empty for none.
    pub field_selector: String,
    pub metadata_only: bool,
}

impl WatchScope {
    /// The list that holds what the watch sees.
    pub fn list_options(&self) -> ListOptions {
        ListOptions {
            label_selector: self.label_selector.clone(),
            field_selector: self.field_selector.clone(),
            metadata_only: self.metadata_only,
        }
    }

    pub fn has_selector(&self) -> bool {
        !self.label_selector.is_empty() || !self.field_selector.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct WatchTrigger {
    pub scope: WatchScope,
    /// Which of `added`, `modified`, `deleted` and `unmatched` run the script. Empty: the watch is only a cache.
    pub events: Vec<EventType>,
    pub resync: Option<Duration>,
    pub coalesce: bool,
    pub own_writes: bool,
    pub finalizer: bool,
}

impl WatchTrigger {
    pub(super) fn grant(&self, verbs: &[Verb]) -> ResourceGrant {
        ResourceGrant {
            cluster: self.scope.cluster.clone(),
            resource: self.scope.resource.clone(),
            verbs: verbs.to_vec(),
            namespaces: self.scope.namespace.clone().map(|namespace| vec![namespace]),
            names: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct AdmissionTrigger {
    pub mutating: bool,
    pub resource: ResourceName,
    /// `CREATE`, `UPDATE`, `DELETE` or `CONNECT`.
    pub operations: Vec<String>,
    pub failure_policy: FailurePolicy,
    /// Whole seconds from 1 to 30.
    pub timeout: Duration,
    /// A label selector as for `kubectl -l`. Empty for none.
    pub namespace_selector: String,
    /// A label selector as for `kubectl -l`. Empty for none.
    pub object_selector: String,
    /// Also review the daemon's namespace, kube-system, and node and control-plane identities.
    pub include_system: bool,
}

impl AdmissionTrigger {
    /// Why the API server would never call it, and the fix.
    pub fn why_never_called(&self) -> Option<(String, &'static str)> {
        let resource = &self.resource;
        let names_connect = self.operations.iter().any(|operation| operation == "CONNECT");
        if resource.connect_options_kind().is_none() {
            // An aggregated API server may have such subresources of its own.
            let is_dead = names_connect && self.operations.len() == 1 && resource.subresource.is_none();
            return is_dead
                .then(|| (format!("nothing connects to `{resource}`"), "name a subresource, as in pods/exec"));
        }
        if !names_connect {
            return Some((format!("every request to `{resource}` is a CONNECT"), "remove `operations`"));
        }
        if !self.object_selector.is_empty() {
            let hint = "remove `objectSelector`, and read the object's labels in the script";
            return Some((format!("a request to `{resource}` has no labels to select by"), hint));
        }
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EventType {
    Cron,
    Startup,
    Http,
    Manual,
    Added,
    Modified,
    Deleted,
    Unmatched,
    Resync,
    Finalize,
    Validate,
    Mutate,
}

impl EventType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cron => "cron",
            Self::Startup => "startup",
            Self::Http => "http",
            Self::Manual => "manual",
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
            Self::Unmatched => "unmatched",
            Self::Resync => "resync",
            Self::Finalize => "finalize",
            Self::Validate => "validate",
            Self::Mutate => "mutate",
        }
    }

    pub fn is_admission(self) -> bool {
        matches!(self, Self::Validate | Self::Mutate)
    }

    pub fn is_watch(self) -> bool {
        matches!(self, Self::Added | Self::Modified | Self::Deleted | Self::Unmatched | Self::Resync | Self::Finalize)
    }
}
