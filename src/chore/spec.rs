//! A chore file after validation and param substitution.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Map, Value};

use super::brakes::{Approval, Budget, Undo};
use super::permission::{Permissions, ResourceGrant, Verb};
use super::trigger::{HookTrigger, Trigger, TriggerKind};
use super::watch::{WatchScope, WatchTrigger};
use super::{Account, ChoreName};
use crate::kubernetes::resource::{ResourceName, builtin};

#[derive(Debug, Clone, PartialEq)]
pub struct ChoreSpec {
    pub name: ChoreName,
    pub description: String,
    pub script: String,
    pub suspend: bool,
    pub dry_run: bool,
    /// Of the same form as `name`, and of the same tenant.
    pub state_name: String,
    pub params: Map<String, Value>,
    /// Their names are unique.
    pub triggers: Vec<Trigger>,
    /// As declared, without what the triggers imply.
    pub permissions: Permissions,
    pub limits: Limits,
    /// Its own, and the daemon's ceiling. Each of them holds.
    pub budgets: Vec<Budget>,
    pub approval: Option<Approval>,
    pub undo: Undo,
    /// `None` if the file doesn't say.
    pub rehearse: Option<bool>,
    /// A write with an unknown field fails, rather than warns.
    pub strict: bool,
    /// `None`: it acts as the daemon.
    pub account: Option<Account>,
    /// Its script is compiled and run in a worker process.
    pub is_isolated: bool,
    /// What the watches of all its tenant's chores may hold, in bytes.
    pub max_cache: Option<u64>,
}

/// What a chore's runs may touch. Every run needs it, so it is worked out once.
pub struct Reach {
    /// The declared ones, and reading what the chore watches.
    pub permissions: Permissions,
    /// Of every watch in the chore's file.
    pub scopes: Vec<WatchScope>,
}

impl ChoreSpec {
    /// A chore with every default, no trigger and no permission.
    pub fn named(name: &ChoreName) -> Self {
        Self {
            name: name.clone(),
            description: String::new(),
            script: format!("{}.rhai", name.local()),
            suspend: false,
            dry_run: false,
            state_name: name.to_string(),
            params: Map::new(),
            triggers: Vec::new(),
            permissions: Permissions::default(),
            limits: Limits::default(),
            budgets: Vec::new(),
            approval: None,
            undo: Undo::Unstated,
            rehearse: None,
            strict: false,
            account: None,
            is_isolated: false,
            max_cache: None,
        }
    }

    pub fn watches(&self) -> impl Iterator<Item = &WatchTrigger> {
        self.triggers.iter().filter_map(|trigger| match &trigger.kind {
            TriggerKind::Watch(watch) => Some(watch),
            _ => None,
        })
    }

    pub fn watch_names(&self) -> impl Iterator<Item = &str> {
        let watches = self.triggers.iter().filter(|trigger| matches!(trigger.kind, TriggerKind::Watch(_)));
        watches.map(|trigger| trigger.name.as_str())
    }

    /// Of its watches, and of the children that those own.
    pub fn scopes(&self) -> impl Iterator<Item = WatchScope> {
        self.watches().flat_map(|watch| std::iter::once(watch.scope.clone()).chain(watch.child_scopes()))
    }

    /// What the objects of `resource` own, by all the watches that cover `namespace`.
    pub fn owned_by(&self, cluster: &str, resource: &ResourceName, namespace: Option<&str>) -> Vec<ResourceName> {
        let covering = self.watches().filter(|WatchTrigger { scope, .. }| {
            scope.cluster == cluster
                && scope.resource.same_objects(resource)
                && (scope.namespace.is_none() || scope.namespace.as_deref() == namespace)
        });
        let mut owned: Vec<ResourceName> = covering.flat_map(|watch| watch.owns.clone()).collect();
        owned.sort_by(|a, b| (&a.group, &a.plural).cmp(&(&b.group, &b.plural)));
        owned.dedup_by(|a, b| a.same_objects(b));
        owned
    }

    pub fn has_admission(&self) -> bool {
        self.triggers.iter().any(|trigger| matches!(trigger.kind, TriggerKind::Admission(_)))
    }

    /// The resources of its `convert` triggers.
    pub fn conversions(&self) -> impl Iterator<Item = &ResourceName> {
        self.triggers.iter().filter_map(|trigger| match &trigger.kind {
            TriggerKind::Convert(resource) => Some(resource),
            _ => None,
        })
    }

    pub fn hooks(&self) -> impl Iterator<Item = &HookTrigger> {
        self.triggers.iter().filter_map(|trigger| match &trigger.kind {
            TriggerKind::Hook(hook) => Some(hook),
            _ => None,
        })
    }

    /// Whether the API server calls it.
    pub fn has_webhook(&self) -> bool {
        self.has_admission() || self.conversions().next().is_some()
    }

    /// What the script may do: the declared permissions, and reading what it watches.
    pub fn script_permissions(&self) -> Permissions {
        let mut permissions = self.permissions.clone();
        permissions.resources.extend(self.scopes().map(|scope| scope.grant(&[Verb::Get, Verb::List, Verb::Watch])));
        permissions
    }

    pub fn reach(&self) -> Reach {
        Reach { permissions: self.script_permissions(), scopes: self.scopes().collect() }
    }

    /// What the account that it acts as needs: the script's rights, and those for its watches' own work.
    pub fn acting_grants(&self) -> Vec<ResourceGrant> {
        let mut grants = self.script_permissions().resources;
        for WatchTrigger { scope, finalizer, .. } in self.watches() {
            grants.extend(finalizer.then(|| scope.grant(&[Verb::Patch])));
            grants.extend(scope.namespaces().map(|namespaces| namespaces.grant(&[Verb::List, Verb::Watch])));
        }
        // A tenant's script may try anywhere, but it is only expected to have rights at home.
        for grant in grants.iter_mut().filter(|grant| grant.namespaces.is_none()) {
            let is_namespaced = builtin::find(&grant.resource).is_none_or(|known| known.namespaced);
            grant.namespaces = self.name.tenant().filter(|_| is_namespaced).map(|home| vec![home.into()]);
        }
        grants
    }

    /// What the daemon's own account needs for this chore.
    pub fn daemon_grants(&self) -> Vec<ResourceGrant> {
        let mut grants = self.acting_grants();
        if let Some(account) = &self.account {
            let clusters: BTreeSet<&str> = grants.iter().map(|grant| grant.cluster.as_str()).chain([""]).collect();
            grants = clusters.into_iter().map(|cluster| account.impersonation(cluster)).collect();
        }
        grants.extend(self.conversions().map(|resource| ResourceGrant {
            cluster: String::new(),
            resource: ResourceName::new("customresourcedefinitions", "apiextensions.k8s.io"),
            verbs: vec![Verb::Get, Verb::Patch],
            namespaces: None,
            names: Some(vec![resource.to_string()]),
        }));
        grants
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub timeout: Duration,
    /// In bytes.
    pub memory: u64,
    pub writes: u64,
    pub deletes: u64,
    /// What a run may cost etcd by writing the same state keys again and again.
    pub state_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), memory: 64 << 20, writes: 1000, deletes: 20, state_bytes: 32 << 20 }
    }
}
