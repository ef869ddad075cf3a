//! One trigger as an entry of a webhook configuration.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::chore::status::TriggerHealth;
use crate::chore::{AdmissionTrigger, DOMAIN, FailurePolicy, TriggerKind};
use crate::kubernetes::selector::Selector;
use crate::library::{Chore, Snapshot};
use crate::status::StatusRegistry;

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

    pub fn report(&self, status: &StatusRegistry, health: TriggerHealth) {
        status.set_webhook(&self.chore.spec.name, self.trigger_name, health);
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
        if let Some(condition) = self.match_condition(own_namespace) {
            entry["matchConditions"] = json!([condition]);
        }
        if trigger.mutating {
            entry["reinvocationPolicy"] = "Never".into();
        }
        Ok(entry)
    }
}
