//! The least Roles and bindings for a set of chores. The chart's templates derive the same.

use serde_json::{Value, json};

use crate::admission::WEBHOOK_SECRET;
use crate::chore::permission::Verb::{Create, Delete, Get, List, Patch, Update, Watch};
use crate::chore::permission::{ResourceGrant, Verb};
use crate::chore::settings::Settings;
use crate::chore::{Account, ChoreSpec};
use crate::cluster::lease::LEASE_NAME;
use crate::kubernetes::resource::ResourceName;
use crate::library::{Right, rules};

const RBAC: &str = "rbac.authorization.k8s.io";

pub struct Installation {
    pub namespace: String,
    /// A ServiceAccount in `namespace`.
    pub account: String,
    /// The cluster that the manifests are for. Empty for the daemon's own.
    pub cluster: String,
    pub kubernetes_auth: bool,
}

pub fn manifests(chores: &[ChoreSpec], settings: &Settings, installation: &Installation) -> Vec<Value> {
    let adhoc = settings.adhoc.iter().flat_map(|adhoc| adhoc.permissions.resources.clone());
    let declared = chores.iter().flat_map(ChoreSpec::daemon_grants).chain(adhoc);
    let webhook = chores.iter().any(ChoreSpec::has_webhook);
    let grants = declared.chain(installation.daemon_grants(webhook, settings));
    // The chart's own are called `kubechore:NAMESPACE`, and must not be replaced.
    let mut manifests = installation.roles(grants, &format!("kubechore:{}:rbac", installation.namespace));
    if webhook && installation.cluster.is_empty() {
        manifests.extend(installation.webhook_blanks());
    }
    manifests
}

impl Installation {
    pub fn of_chart(namespace: &str) -> Self {
        Self { namespace: namespace.into(), account: "kubechore".into(), cluster: String::new(), kubernetes_auth: true }
    }

    /// Only what the chores declare, since the chart gives the daemon its own rights.
    pub fn roles_beside_chart(&self, chores: &[ChoreSpec], name: &str) -> Vec<Value> {
        let grants = chores.iter().flat_map(ChoreSpec::daemon_grants);
        self.roles(grants, &format!("kubechore:{}:chores:{name}", self.namespace))
    }

    /// What the daemon needs in a tenant's namespace, and then what the tenant's chores declare, for its own account.
    pub fn roles_of_tenant(&self, account: &Account, chores: &[ChoreSpec], name: &str) -> Vec<Value> {
        let home = Some(account.namespace.as_str());
        let grants = [
            grant("configmaps", "", &[List, Watch], home, None),
            grant("events", "", &[Create], home, None),
            account.impersonation(""),
        ];
        let mut roles = self.roles(grants.into_iter(), &format!("kubechore:{}:tenant:{name}", self.namespace));
        let own = Self { namespace: account.namespace.clone(), account: account.name.clone(), ..Self::of_chart("") };
        let name = format!("kubechore:{}:chores:{}.{name}", self.namespace, account.namespace);
        roles.extend(own.roles(chores.iter().flat_map(ChoreSpec::acting_grants), &name));
        roles
    }

    /// A Role or ClusterRole and its binding for each scope of the grants on this cluster.
    fn roles(&self, grants: impl Iterator<Item = ResourceGrant>, name: &str) -> Vec<Value> {
        let grants = grants.filter(|grant| grant.cluster == self.cluster);
        let mut manifests = Vec::new();
        for (namespace, rules) in rules(grants.flat_map(|grant| Right::all_of(&grant)).collect()) {
            let (kind, metadata) = match namespace {
                Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
                None => ("ClusterRole", json!({"name": name})),
            };
            manifests
                .push(json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata, "rules": rules}));
            manifests.push(json!({
                "apiVersion": format!("{RBAC}/v1"),
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": self.account, "namespace": self.namespace}],
            }));
        }
        manifests
    }

    fn daemon_grants(&self, webhook: bool, settings: &Settings) -> Vec<ResourceGrant> {
        let home = Some(self.namespace.as_str());
        let mut grants = vec![
            grant("configmaps", "", &[Get, List, Watch, Create, Update, Patch, Delete], home, None),
            grant("events", "", &[Create], home, None),
            grant("leases", "coordination.k8s.io", &[Get, Create, Update], home, Some(LEASE_NAME)),
        ];
        grants.extend(settings.accounts.iter().flatten().map(|account| account.impersonation("")));
        if settings.tenants.is_some() {
            grants.push(grant("namespaces", "", &[List, Watch], None, None));
        }
        if settings.journal.secrets {
            grants.push(grant("secrets", "", &[List, Create, Delete], home, None));
        }
        if self.kubernetes_auth {
            grants.push(grant("tokenreviews", "authentication.k8s.io", &[Create], None, None));
            grants.push(grant("configmaps", "", &[Get], None, Some("extension-apiserver-authentication")));
            grants.push(grant("subjectaccessreviews", "authorization.k8s.io", &[Create], None, None));
        }
        if webhook {
            grants.push(grant("secrets", "", &[Get, Update], home, Some(WEBHOOK_SECRET)));
            for plural in ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"] {
                grants.push(grant(
                    plural,
                    "admissionregistration.k8s.io",
                    &[Get, Update],
                    None,
                    Some(&self.webhook_name()),
                ));
            }
        }
        grants
    }

    fn webhook_name(&self) -> String {
        format!("kubechore-{}", self.namespace)
    }

    /// Empty objects for the daemon to fill, since a right to create them could not be limited by name.
    fn webhook_blanks(&self) -> [Value; 3] {
        let configuration = |kind| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": self.webhook_name()}});
        [
            configuration("MutatingWebhookConfiguration"),
            configuration("ValidatingWebhookConfiguration"),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": WEBHOOK_SECRET, "namespace": self.namespace}}),
        ]
    }
}

fn grant(plural: &str, group: &str, verbs: &[Verb], namespace: Option<&str>, name: Option<&str>) -> ResourceGrant {
    ResourceGrant {
        cluster: String::new(),
        resource: ResourceName::new(plural, group),
        verbs: verbs.to_vec(),
        namespaces: namespace.map(|namespace| vec![namespace.into()]),
        names: name.map(|name| vec![name.into()]),
    }
}
