//! The embedded clusters of one case.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::chore::ChoreSpec;
use crate::chore::permission::{ResourceGrant, Verb};
use crate::clock::Clock;
use crate::cluster::embedded::{Embedded, Filter, InjectedError, Log, Resource};
use crate::cluster::watch::Subscription;
use crate::cluster::{Cluster, Clusters};
use crate::config::test_file::{ApiError, Case, CustomResource, Manifest};
use crate::config::yaml::suggest;
use crate::diagnostic::closest;
use crate::kubernetes::resource::{ResourceName, builtin};

/// By name. The local one's is empty.
pub struct TestClusters(BTreeMap<String, Embedded>);

impl TestClusters {
    pub fn new(spec: &ChoreSpec, case: &Case, defaults: &Case, clock: &Clock) -> Result<Self, String> {
        let grants = spec.script_permissions().resources;
        let declared = case.clusters.keys().chain(defaults.clusters.keys());
        let names = declared.chain(grants.iter().map(|grant| &grant.cluster)).cloned().chain([String::new()]);
        let clusters = Self(names.map(|name| (name, Embedded::new(clock.clone()))).collect());
        for (name, cluster) in &clusters.0 {
            fill(cluster, content(case, name), content(defaults, name))?;
        }
        for log in case.logs.iter().chain(&defaults.logs) {
            let (namespace, pod) = log.pod.split_once('/').unwrap_or(("default", &log.pod));
            clusters.get(&log.cluster)?.add_log(Log {
                namespace: namespace.into(),
                pod: pod.into(),
                container: log.container.clone(),
                previous: log.previous,
                text: log.text.clone(),
            });
        }
        for step in case.steps.iter().map(|step| &step.value) {
            for manifest in step.apply.iter().chain(&step.expect.objects) {
                let (cluster, object) = clusters.locate(manifest)?;
                install_kind(cluster, &object)?;
            }
            if let Some(object) = step.object.as_ref().filter(|object| object.is_object()) {
                let name = step.cluster.as_deref().unwrap_or_else(|| home(object, &grants));
                install_kind(clusters.get(name)?, object)?;
            }
        }
        Ok(clusters)
    }

    pub fn connect(&self) -> Clusters {
        let mut all: Vec<_> = self.0.iter().map(|(name, cluster)| Cluster::new(name, cluster.client())).collect();
        Clusters::new(all.remove(0), all)
    }

    pub fn get(&self, name: &str) -> Result<&Embedded, String> {
        let named = self.0.keys().map(String::as_str).filter(|name| !name.is_empty());
        self.0.get(name).ok_or_else(|| format!("the case has no cluster `{name}` ({})", suggest(name, named)))
    }

    /// Splits the key `cluster` off a manifest.
    pub fn locate(&self, manifest: &Manifest) -> Result<(&Embedded, Value), String> {
        let mut object = manifest.clone();
        let cluster = object.remove("cluster").unwrap_or_else(|| "".into());
        let object = Value::from(object);
        if !object["metadata"]["name"].is_string() {
            return Err(format!("{object} needs a `metadata.name`"));
        }
        Ok((self.get(cluster.as_str().ok_or("`cluster` must be a name")?)?, object))
    }

    /// Does the daemon's own work, which the case's API errors are not meant for.
    pub async fn without_errors<T>(&self, work: impl Future<Output = T>) -> T {
        let errors: Vec<_> = self.0.values().map(|cluster| cluster.inject(Vec::new())).collect();
        let outcome = work.await;
        for (cluster, errors) in self.0.values().zip(errors) {
            cluster.inject(errors);
        }
        outcome
    }

    /// A cache that has selectors holds less than the cluster, and `.cached()` must show that here too.
    pub async fn start_caches(&self, spec: &ChoreSpec, clients: &Clusters) -> Result<Vec<Subscription>, String> {
        let mut watches = Vec::new();
        for scope in spec.watches().map(|watch| &watch.scope).filter(|scope| scope.has_selector()) {
            let embedded = self.get(&scope.cluster)?;
            let client = clients.get(&scope.cluster).map_err(|fault| fault.message)?;
            let Ok(Some(resource)) = client.resolve(&scope.resource).await.map(|api| embedded.resource(&api.resource))
            else {
                continue;
            };
            // A watch that is refused would try again for ever.
            if let Some(key) = scope.why_namespaced().filter(|_| !resource.namespaced) {
                return Err(format!("{} has no namespaces: remove `{key}` from its watch", scope.resource));
            }
            Filter::new(&resource, &scope.label_selector, &scope.field_selector)?;
            let start = async {
                let watch = client.subscribe(scope.clone());
                watch.cache().synced().await;
                watch
            };
            watches.push(self.without_errors(start).await);
        }
        Ok(watches)
    }

    pub fn inject<'a>(&self, errors: impl IntoIterator<Item = &'a ApiError>) -> Result<(), String> {
        let mut by_cluster = BTreeMap::<&str, Vec<_>>::new();
        for error in errors {
            self.get(&error.cluster)?;
            by_cluster.entry(&error.cluster).or_default().push(injected(error)?);
        }
        for (name, cluster) in &self.0 {
            cluster.inject(by_cluster.remove(name.as_str()).unwrap_or_default());
        }
        Ok(())
    }
}

type Content<'a> = (&'a [CustomResource], &'a [Manifest]);

fn content<'a>(case: &'a Case, cluster: &str) -> Content<'a> {
    match case.clusters.get(cluster) {
        Some(named) => (&named.resources, &named.objects),
        None if cluster.is_empty() => (&case.resources, &case.objects),
        None => (&[], &[]),
    }
}

fn fill(cluster: &Embedded, own: Content<'_>, defaults: Content<'_>) -> Result<(), String> {
    for declared in defaults.0.iter().chain(own.0) {
        let mut resource = Resource::custom(&declared.name, &declared.kind);
        resource.namespaced = declared.namespaced.unwrap_or(true);
        resource.has_status = declared.status.unwrap_or(true);
        cluster.install(resource.scalable());
    }
    let mut objects: Vec<_> = (own.1.iter().map(|object| (object, true)))
        .chain(defaults.1.iter().map(|object| (object, false)))
        .map(|(object, is_own)| (Value::from(object.clone()), is_own))
        .collect();
    objects.sort_by_key(|(object, _)| object["kind"] != "CustomResourceDefinition");
    for (object, is_own) in objects {
        let name = super::verify::describe(&object);
        let during = |problem: String| format!("the given {name}: {problem}");
        install_kind(cluster, &object).map_err(during)?;
        if cluster.find(&object).map_err(during)?.is_none() {
            cluster.put(object).map_err(during)?;
        } else if is_own {
            return Err(during("it is given twice".into()));
        }
    }
    Ok(())
}

/// Serves the kind and version of `object`, unless they look like a slip.
fn install_kind(cluster: &Embedded, object: &Value) -> Result<(), String> {
    let api_version = object["apiVersion"].as_str().and_then(|text| text.split_once('/'));
    let (Some(kind), Some((group, version))) = (object["kind"].as_str(), api_version) else { return Ok(()) };
    if let Ok(known) = cluster.resource_of(object) {
        if known.versions.iter().all(|served| served != version) {
            let mut resource = Resource::clone(&known);
            resource.versions.push(version.into());
            cluster.install(resource);
        }
        return Ok(());
    }
    let neighbours = builtin::COMMON.iter().filter(|builtin| builtin.group == group).map(|builtin| builtin.kind);
    if let Some(right) = closest(kind, neighbours) {
        return Err(format!("unknown kind `{kind}`: write `{right}`, or declare it under `resources`"));
    }
    let name = ResourceName { version: Some(version.into()), ..ResourceName::new(&plural(kind), group) };
    let mut resource = Resource::custom(&name, kind);
    resource.namespaced = object["metadata"]["namespace"].is_string();
    cluster.install(resource.scalable());
    Ok(())
}

/// The cluster in which the chore uses the API group of `object`.
fn home<'a>(object: &Value, grants: &'a [ResourceGrant]) -> &'a str {
    let group = object["apiVersion"].as_str().and_then(|text| text.split_once('/')).map(|(group, _)| group);
    let watched = grants.iter().filter(|grant| grant.verbs.contains(&Verb::Watch));
    let mut fitting = watched.filter(|grant| Some(grant.resource.group.as_str()) == group);
    fitting.next().map_or("", |grant| &grant.cluster)
}

fn plural(kind: &str) -> String {
    let word = kind.to_lowercase();
    match word.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'i', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if ["s", "x", "z", "ch", "sh"].iter().any(|ending| word.ends_with(ending)) => format!("{word}es"),
        None => format!("{word}s"),
    }
}

fn injected(error: &ApiError) -> Result<InjectedError, String> {
    if !(400..600).contains(&error.code) {
        return Err(format!("the `code` of an API error must be from 400 to 599, not {}", error.code));
    }
    let verb = error.verb.as_ref().map(|word| {
        let known = Verb::ALL.into_iter().find(|verb| verb.as_str().eq_ignore_ascii_case(word));
        known.ok_or_else(|| format!("`{word}` is not an RBAC verb ({})", suggest(word, Verb::ALL.map(Verb::as_str))))
    });
    Ok(InjectedError {
        verb: verb.transpose()?,
        resource: error.resource.clone(),
        namespace: error.namespace.clone(),
        name: error.name.clone(),
        code: error.code,
        message: error.message.clone().unwrap_or_else(|| format!("the test injected a {}", error.code)),
        times: error.times,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kind_gets_its_english_plural() {
        let plurals = ["Shoot", "Policy", "Gateway", "StorageClass", "Patch"].map(super::plural);
        assert_eq!(plurals, ["shoots", "policies", "gateways", "storageclasses", "patches"]);
    }
}
