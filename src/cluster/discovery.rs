//! Resolves a resource name against the one API group that it needs, so a broken group harms no other.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::{Cluster, Request};
use crate::diagnostic::closest;
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::Api;
use crate::kubernetes::object::decode;
use crate::kubernetes::resource::ResourceName;

#[derive(Default)]
pub(super) struct Discovered(Mutex<HashMap<ResourceName, Arc<OnceCell<Arc<Api>>>>>);

impl Discovered {
    /// Drops what is known of the API version under which `url` lies.
    pub(super) fn forget(&self, url: &str) {
        self.0.lock().retain(|_, cell| cell.get().is_none_or(|api| !url.starts_with(&api.root)));
    }
}

#[derive(Deserialize)]
struct GroupList {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    name: String,
    versions: Vec<Version>,
    preferred_version: Option<Version>,
}

impl Group {
    fn versions_by_preference(self) -> Vec<String> {
        let mut versions: Vec<String> = self.versions.into_iter().map(|version| version.version).collect();
        versions.sort_by_key(|version| {
            self.preferred_version.as_ref().is_none_or(|preferred| preferred.version != *version)
        });
        versions
    }
}

#[derive(Deserialize)]
struct Version {
    version: String,
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Vec<Served>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    name: String,
    kind: String,
    namespaced: bool,
    verbs: Option<Vec<String>>,
    short_names: Vec<String>,
}

impl Cluster {
    /// What the server serves under `name`. A missing resource is a fault for which `is_missing_resource` holds.
    pub async fn resolve(&self, name: &ResourceName) -> Result<Arc<Api>, Fault> {
        let api = self.resolve_main(name).await?;
        let Some(subresource) = name.subresource.as_deref().filter(|wanted| !api.has_subresource(wanted)) else {
            return Ok(api);
        };
        // A CRD can gain a subresource.
        self.0.discovered.forget(&api.root);
        let api = self.resolve_main(name).await?;
        if api.has_subresource(subresource) {
            return Ok(api);
        }
        let advice = if subresource == "status" { ": a CRD needs `subresources: {status: {}}` for it" } else { "" };
        Err(Fault::invalid(format!("{} has no subresource `{subresource}`{advice}", name.with_subresource(None))))
    }

    async fn resolve_main(&self, name: &ResourceName) -> Result<Arc<Api>, Fault> {
        let name = name.with_subresource(None);
        let cell = self.0.discovered.0.lock().entry(name.clone()).or_default().clone();
        let found = cell.get_or_try_init(|| Box::pin(self.discover(&name))).await.cloned();
        if found.is_err() {
            self.0.discovered.0.lock().remove(&name);
        }
        found
    }

    async fn discover(&self, name: &ResourceName) -> Result<Arc<Api>, Fault> {
        let versions = match (&name.version, name.group.as_str()) {
            (Some(version), _) => vec![version.clone()],
            (None, "") => vec!["v1".into()],
            (None, group) => {
                self.document(format!("/apis/{group}")).await?.map(Group::versions_by_preference).unwrap_or_default()
            }
        };
        let mut neighbours = Vec::new();
        for version in versions {
            let served = self.served(&name.group, &version).await?;
            if let Some(found) = served.iter().find(|one| one.name == name.plural) {
                return Ok(Arc::new(describe(&name.group, &version, found, &served)));
            }
            neighbours.extend(served.into_iter().filter(|one| !one.name.contains('/')));
        }
        let respelled = |plural: &str| ResourceName { plural: plural.into(), ..name.clone() };
        let is_alias =
            |one: &&Served| one.kind.eq_ignore_ascii_case(&name.plural) || one.short_names.contains(&name.plural);
        if let Some(right) = neighbours.iter().find(is_alias) {
            return Err(Fault::invalid(format!("`{name}` is an alias: write `{}`", respelled(&right.name))));
        }
        let place = if self.name().is_empty() { "this cluster".into() } else { format!("cluster `{}`", self.name()) };
        let advice = match closest(&name.plural, neighbours.iter().map(|one| one.name.as_str())) {
            Some(plural) => format!("install its CRD, or did you mean `{}`?", respelled(plural)),
            None => "install its CRD, or check the name with `kubectl api-resources`".into(),
        };
        Err(Fault::new(ErrorKind::NotFound, format!("{place} has no resource `{name}`: {advice}")))
    }

    /// The versions in which the server has a resource, with the one that it prefers first.
    pub async fn versions_of(&self, name: &ResourceName) -> Result<Vec<String>, Fault> {
        let group: Option<Group> = self.document(format!("/apis/{}", name.group)).await?;
        let mut versions = Vec::new();
        for version in group.map(Group::versions_by_preference).unwrap_or_default() {
            if self.served(&name.group, &version).await?.iter().any(|one| one.name == name.plural) {
                versions.push(version);
            }
        }
        Ok(versions)
    }

    /// Every resource once, in its most preferred version, and the groups that could not be read.
    pub async fn discover_all(&self) -> Result<(Vec<Api>, Vec<Fault>), Fault> {
        let listed: Option<GroupList> = self.document("/apis".into()).await?;
        let groups = listed
            .into_iter()
            .flat_map(|list| list.groups)
            .map(|group| (group.name.clone(), group.versions_by_preference()));
        let (mut apis, mut faults) = (Vec::<Api>::new(), Vec::new());
        for (group, versions) in groups.chain([(String::new(), vec!["v1".into()])]) {
            for version in versions {
                let served = self.served(&group, &version).await.unwrap_or_else(|fault| {
                    faults.push(fault);
                    Vec::new()
                });
                for one in served.iter().filter(|one| !one.name.contains('/')) {
                    if !apis.iter().any(|api| api.resource.is(&one.name, &group)) {
                        apis.push(describe(&group, &version, one, &served));
                    }
                }
            }
        }
        Ok((apis, faults))
    }

    async fn served(&self, group: &str, version: &str) -> Result<Vec<Served>, Fault> {
        let list: Option<ResourceList> = self.document(root(group, version)).await?;
        Ok(list.map(|list| list.resources).unwrap_or_default())
    }

    async fn document<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>, Fault> {
        match self.send(Request::get(&path)).await {
            Ok(body) => decode(&body).map(Some),
            Err(fault) if fault.kind == ErrorKind::NotFound => Ok(None),
            Err(fault) => Err(fault.during(format!("discovery of {path}"))),
        }
    }
}

fn root(group: &str, version: &str) -> String {
    if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") }
}

fn describe(group: &str, version: &str, one: &Served, all: &[Served]) -> Api {
    let subresources = all.iter().filter_map(|other| other.name.strip_prefix(&one.name)?.strip_prefix('/'));
    Api {
        resource: ResourceName { version: Some(version.into()), ..ResourceName::new(&one.name, group) },
        api_version: if group.is_empty() { version.into() } else { format!("{group}/{version}") },
        kind: one.kind.clone(),
        namespaced: one.namespaced,
        verbs: one.verbs.clone().unwrap_or_default(),
        subresources: subresources.map(Into::into).collect(),
        root: root(group, version),
    }
}
