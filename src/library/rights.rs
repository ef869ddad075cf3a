//! The RBAC rules that a chore's permissions come to, and which of them its account lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};

use crate::chore::permission::{ResourceGrant, Verb};
use crate::chore::{Account, ChoreSpec};
use crate::cluster::{Cluster, Clusters, Request};
use crate::diagnostic::Diagnostic;
use crate::fault::Fault;
use crate::kubernetes::decode;

const PATIENCE: Duration = Duration::from_secs(20);
const MOST_OF_A_TENANT: usize = 100;

/// One verb on one resource, as RBAC sees it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    /// `None`: everywhere.
    pub namespace: Option<String>,
    group: String,
    /// With its subresource.
    resource: String,
    name: Option<String>,
    verb: Verb,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    api_groups: [String; 1],
    resources: [String; 1],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_names: Vec<String>,
    verbs: Vec<Verb>,
}

impl Right {
    /// The chart's `kubechore.rights` does the same.
    pub fn all_of(grant: &ResourceGrant) -> Vec<Self> {
        let each =
            |list: Option<&Vec<String>>| list.map_or(vec![None], |list| list.iter().cloned().map(Some).collect());
        let exact_names = grant.names.as_ref().filter(|names| !names.iter().any(|name| name.contains(['*', '?'])));
        let mut rights = Vec::new();
        for &verb in &grant.verbs {
            // These requests carry no name for RBAC to check, so the guard alone holds them to `names`.
            let nameless = matches!(verb, Verb::List | Verb::Watch)
                || (verb == Verb::Create && grant.resource.subresource.is_none());
            for namespace in each(grant.namespaces.as_ref()) {
                rights.extend(each(exact_names.filter(|_| !nameless)).into_iter().map(|name| Self {
                    namespace: namespace.clone(),
                    group: grant.resource.group.clone(),
                    resource: grant.resource.rule_resource(),
                    name,
                    verb,
                }));
            }
        }
        rights
    }

    fn count_of(grant: &ResourceGrant) -> usize {
        [&grant.namespaces, &grant.names].into_iter().flatten().map(Vec::len).product::<usize>() * grant.verbs.len()
    }

    async fn is_allowed(&self, cluster: &Cluster, deadline: Instant) -> Result<bool, Fault> {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((&self.resource, ""));
        let attributes = json!({
            "namespace": self.namespace, "group": self.group, "resource": resource, "subresource": subresource,
            "name": self.name, "verb": self.verb,
        });
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": attributes},
        });
        let request = Request::create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review);
        let answer: Value = decode(&cluster.send(request.until(deadline)).await?)?;
        Ok(answer["status"]["allowed"] == true)
    }
}

/// The rules for `rights`, by namespace.
pub fn rules(rights: BTreeSet<Right>) -> BTreeMap<Option<String>, Vec<Rule>> {
    let mut by_namespace = BTreeMap::<_, Vec<Rule>>::new();
    for Right { namespace, group, resource, name, verb } in rights {
        let rules = by_namespace.entry(namespace).or_default();
        let (api_groups, resources, resource_names) = ([group], [resource], Vec::from_iter(name));
        let same = |rule: &&mut Rule| {
            (&rule.api_groups, &rule.resources, &rule.resource_names) == (&api_groups, &resources, &resource_names)
        };
        match rules.last_mut().filter(same) {
            Some(rule) => rule.verbs.push(verb),
            None => rules.push(Rule { api_groups, resources, resource_names, verbs: vec![verb] }),
        }
    }
    by_namespace
}

/// A warning for each rule that the chore needs and an account lacks. A cluster that doesn't answer gives none.
pub async fn missing_rights(spec: &ChoreSpec, clusters: &Clusters) -> Vec<Diagnostic> {
    let mut warnings = lacking(spec, None, spec.daemon_grants(), clusters).await;
    if let Some(account) = &spec.account {
        warnings.extend(lacking(spec, Some(account), spec.acting_grants(), &clusters.of_chore(spec)).await);
    }
    warnings
}

async fn lacking(
    spec: &ChoreSpec,
    account: Option<&Account>,
    grants: Vec<ResourceGrant>,
    clusters: &Clusters,
) -> Vec<Diagnostic> {
    let mut by_cluster = BTreeMap::<String, BTreeSet<Right>>::new();
    // A thousand namespaces times a thousand names are too many to hold, and each is a call.
    let most = if spec.name.tenant().is_some() { MOST_OF_A_TENANT } else { usize::MAX };
    for grant in grants.iter().filter(|grant| Right::count_of(grant) <= most) {
        let rights = by_cluster.entry(grant.cluster.clone()).or_default();
        let room = most - rights.len();
        rights.extend(Right::all_of(grant).into_iter().take(room));
    }
    let mut warnings = Vec::new();
    for (name, rights) in by_cluster {
        let Ok(cluster) = clusters.get(&name) else { continue };
        let deadline = Instant::now() + PATIENCE;
        let mut missing = BTreeSet::new();
        for right in rights {
            match right.is_allowed(cluster, deadline).await {
                Ok(true) => {}
                Ok(false) => drop(missing.insert(right)),
                Err(_) => break,
            }
        }
        for (namespace, rules) in rules(missing) {
            warnings.extend(rules.iter().map(|rule| warning(spec, account, &name, namespace.as_deref(), rule)));
        }
    }
    warnings
}

fn warning(
    spec: &ChoreSpec,
    account: Option<&Account>,
    cluster: &str,
    namespace: Option<&str>,
    rule: &Rule,
) -> Diagnostic {
    let Rule { api_groups: [group], resources: [resource], resource_names, verbs } = rule;
    let verbs = verbs.iter().map(|verb| verb.as_str()).collect::<Vec<_>>().join(", ");
    let (place, role) = match namespace {
        Some(namespace) => (format!("in namespace `{namespace}`"), format!("a Role in `{namespace}`")),
        None => ("across the cluster".into(), "a ClusterRole".into()),
    };
    let account = match (account, cluster) {
        (None, "") => "the daemon's ServiceAccount".into(),
        (None, _) => format!("the account on cluster `{cluster}`"),
        (Some(account), "") => format!("the ServiceAccount {account}"),
        (Some(account), _) => format!("the ServiceAccount {account} on cluster `{cluster}`"),
    };
    let names = resource_names.first().map(|name| format!(", resourceNames: [{name:?}]")).unwrap_or_default();
    Diagnostic::warning(spec.name.file(), format!("{account} lacks the right to {verbs} {resource} {place}")).with_hint(
        format!("add to {role}: {{apiGroups: [\"{group}\"], resources: [{resource}]{names}, verbs: [{verbs}]}}"),
    )
}
