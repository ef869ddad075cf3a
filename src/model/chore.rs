//! A chore file after validation and param substitution.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::cron::Schedule;
use super::event::EventType;
use super::permission::{Permissions, ResourceGrant, Verb};
use super::resource::ResourceName;

/// The domain of the labels, annotations and finalizers that kubechore owns.
pub const DOMAIN: &str = "kubechore.dev";

#[derive(Debug, Clone, PartialEq)]
pub struct ChoreSpec {
    /// A DNS label.
    pub name: String,
    pub description: String,
    pub script: String,
    pub suspend: bool,
    pub dry_run: bool,
    /// A DNS label.
    pub state_name: String,
    pub params: Map<String, Value>,
    /// Their names are unique.
    pub triggers: Vec<Trigger>,
    /// As declared, without what the triggers imply.
    pub permissions: Permissions,
    pub limits: Limits,
}

impl ChoreSpec {
    /// A chore with every default, no trigger and no permission.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            script: format!("{name}.rhai"),
            suspend: false,
            dry_run: false,
            state_name: name.into(),
            params: Map::new(),
            triggers: Vec::new(),
            permissions: Permissions::default(),
            limits: Limits::default(),
        }
    }

    pub fn watches(&self) -> impl Iterator<Item = &WatchTrigger> {
        self.triggers.iter().filter_map(|trigger| match &trigger.kind {
            TriggerKind::Watch(watch) => Some(watch),
            _ => None,
        })
    }

    /// What the script may do: the declared permissions, and reading what it watches.
    pub fn script_permissions(&self) -> Permissions {
        let mut permissions = self.permissions.clone();
        permissions.resources.extend(self.watches().map(|watch| watch.grant(&[Verb::Get, Verb::List, Verb::Watch])));
        permissions
    }

    /// What the daemon's account needs for this chore: the script's rights, and patching finalizers.
    pub fn account_permissions(&self) -> Permissions {
        let mut permissions = self.script_permissions();
        permissions
            .resources
            .extend(self.watches().filter(|watch| watch.finalizer).map(|watch| watch.grant(&[Verb::Patch])));
        permissions
    }
}

/// The finalizer that a chore's `finalizer: true` puts on objects.
pub fn finalizer_name(chore: &str) -> String {
    format!("{DOMAIN}/{chore}")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub timeout: Duration,
    /// In bytes.
    pub memory: u64,
    pub writes: u64,
    pub deletes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), memory: 64 << 20, writes: 1000, deletes: 20 }
    }
}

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
    fn grant(&self, verbs: &[Verb]) -> ResourceGrant {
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
    /// `CREATE`, `UPDATE` or `DELETE`.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}
