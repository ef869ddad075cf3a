//! One trigger as an entry of a webhook configuration.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::chore::status::TriggerHealth;
use crate::chore::{AdmissionTrigger, DOMAIN, FailurePolicy, TriggerKind};
use crate::kubernetes::selector::Selector;
use crate::library::{Chore, Snapshot};
use crate::trigger::Board;

/// These keep nodes and the control plane going, as do the members of `system:nodes`.
const CONTROL_PLANE: [&str; 6] = [
    "system:apiserver",
    "system:kube-scheduler",
    "system:kube-proxy",
    "system:serviceaccount:kube-system:node-controller",
    "system:serviceaccount:kube-system:cloud-node-controller",
    "system:serviceaccount:kube-system:certificate-controller",
];
/// Without an account for each controller, this identity also creates the Pods of every workload.
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

#[derive(Clone, Copy)]
pub struct Hook<'a> {
    pub chore: &'a Arc<Chore>,
    pub trigger_name: &'a str,
    pub trigger: &'a AdmissionTrigger,
}

/// The admission triggers that are to fire, by chore name and then as written.
pub fn hooks(snapshot: &Snapshot) -> impl Iterator<Item = Hook<'_>> {
    snapshot.entries.values().filter_map(|entry| entry.chore.as_ref()).flat_map(hooks_of)
}

pub fn hooks_of(chore: &Arc<Chore>) -> impl Iterator<Item = Hook<'_>> {
    chore.spec.triggers.iter().filter(|_| !chore.spec.suspend).filter_map(move |named| match &named.kind {
        TriggerKind::Admission(trigger) => Some(Hook { chore, trigger_name: &named.name, trigger }),
        _ => None,
    })
}

/// The chore and the trigger of a registered entry, if it is one of ours.
pub fn owner(entry: &Value) -> Option<(&str, &str)> {
    let (trigger, chore) = entry["name"].as_str()?.strip_suffix(DOMAIN)?.strip_suffix('.')?.split_once('.')?;
    Some((chore, trigger))
}

pub fn path(chore: &str, trigger: &str) -> String {
    format!("/admit/{chore}/{trigger}")
}

impl Hook<'_> {
    pub fn name(&self) -> String {
        format!("{}.{}.{DOMAIN}", self.trigger_name, self.chore.spec.name)
    }

    pub fn report(&self, board: &Board, health: TriggerHealth) {
        board.set(&self.chore.spec.name, self.trigger_name, health);
    }

    /// The trigger's own, less the exempt namespaces.
    pub fn namespace_selector(&self, own_namespace: &str) -> String {
        let written = self.trigger.namespace_selector.trim();
        if self.trigger.include_system {
            return written.into();
        }
        let comma = if written.is_empty() { "" } else { "," };
        format!("{written}{comma}kubernetes.io/metadata.name notin (kube-system,{own_namespace})")
    }

    /// The entry, but for its `clientConfig`. It spells out every default, so it equals what the server stores.
    pub fn entry(&self, own_namespace: &str, daemon_dry_run: bool) -> Result<Value, String> {
        let trigger = self.trigger;
        let selector = |text: &str| text.parse::<Selector>()?.to_object();
        let plans_only = daemon_dry_run || self.chore.spec.dry_run;
        let mut entry = json!({
            "name": self.name(),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "matchPolicy": "Equivalent",
            "failurePolicy": if plans_only { FailurePolicy::Ignore } else { trigger.failure_policy },
            "timeoutSeconds": trigger.timeout.as_secs(),
            "namespaceSelector": selector(&self.namespace_selector(own_namespace))?,
            "objectSelector": selector(&trigger.object_selector)?,
            "rules": [{
                "apiGroups": [trigger.resource.group],
                "apiVersions": [trigger.resource.version.as_deref().unwrap_or("*")],
                "resources": [trigger.resource.rule_resource()],
                "operations": trigger.operations,
                "scope": "*",
            }],
        });
        if let Some(condition) = match_condition(trigger, own_namespace) {
            entry["matchConditions"] = json!([condition]);
        }
        if trigger.mutating {
            entry["reinvocationPolicy"] = "Never".into();
        }
        Ok(entry)
    }
}

/// The API server applies this itself, so it holds while the daemon is down.
fn match_condition(trigger: &AdmissionTrigger, own_namespace: &str) -> Option<Value> {
    let resource = &trigger.resource;
    if trigger.include_system {
        // Without these the daemon can't start, and a review that used state would set off another.
        let holds_own_objects =
            resource.is("configmaps", "") || resource.is("secrets", "") || resource.is("leases", "coordination.k8s.io");
        let expression = format!(
            "!(has(request.namespace) && request.namespace == '{own_namespace}' && has(request.name) \
             && (request.name == 'kubechore' || request.name.startsWith('kubechore-')))"
        );
        return holds_own_objects.then(|| json!({"name": "not-the-daemons-own", "expression": expression}));
    }
    let is_pods = resource.is("pods", "") && resource.subresource.is_none();
    let unless_creating = if is_pods { " && request.operation != 'CREATE'" } else { "" };
    let expression = format!(
        "!(has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups) \
         && !(has(request.userInfo.username) && (request.userInfo.username in {} \
         || (request.userInfo.username == '{CONTROLLER_MANAGER}'{unless_creating})))",
        json!(CONTROL_PLANE)
    );
    Some(json!({"name": "not-a-node-or-the-control-plane", "expression": expression}))
}
