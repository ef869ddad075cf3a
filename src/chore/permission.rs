//! What a chore may touch. Anything not granted is denied.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;
use wildmatch::WildMatch;

use crate::kubernetes::resource::ResourceName;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    /// Only the daemon needs this, and no chore file can ask for it.
    Impersonate,
}

impl Verb {
    pub const ALL: [Self; 7] =
        [Self::Get, Self::List, Self::Watch, Self::Create, Self::Update, Self::Patch, Self::Delete];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::Impersonate => "impersonate",
        }
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub resources: Vec<ResourceGrant>,
    pub urls: Vec<UrlGrant>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ResourceGrant {
    /// Empty for the local cluster.
    pub cluster: String,
    /// As in RBAC, the version plays no part.
    pub resource: ResourceName,
    pub verbs: Vec<Verb>,
    /// `None`: all namespaces, and cluster-scoped objects.
    pub namespaces: Option<Vec<String>>,
    /// Names or globs. `None`: all.
    pub names: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UrlGrant {
    pub url: Url,
    /// In upper case.
    pub methods: Vec<String>,
    pub credential: Option<String>,
}

/// One call on a resource, as the permission check sees it.
#[derive(Debug, Clone, Copy)]
pub struct Access<'a> {
    pub cluster: &'a str,
    pub resource: &'a ResourceName,
    pub verb: Verb,
    /// `None`: a cluster-scoped object, or all namespaces at once.
    pub namespace: Option<&'a str>,
    /// `None`: a whole collection, or a name that the server will choose.
    pub name: Option<&'a str>,
}

/// No file can spell this, as it is not a valid resource name.
const ANY_RESOURCE: &str = "*";

impl ResourceGrant {
    /// For a one-off script on the command line, which its user's own RBAC limits.
    pub fn on_everything(cluster: &str, verbs: &[Verb]) -> Self {
        Self {
            cluster: cluster.into(),
            resource: ResourceName::new(ANY_RESOURCE, ""),
            verbs: verbs.to_vec(),
            namespaces: None,
            names: None,
        }
    }

    fn covers_but_for_name(&self, access: &Access<'_>) -> bool {
        self.cluster == access.cluster
            && (self.resource.plural == ANY_RESOURCE
                || self.resource.same_objects(access.resource)
                    && self.resource.subresource == access.resource.subresource)
            && self.verbs.contains(&access.verb)
            && self
                .namespaces
                .as_ref()
                .is_none_or(|allowed| allowed.iter().any(|one| Some(one.as_str()) == access.namespace))
    }

    fn covers_name(&self, name: Option<&str>) -> bool {
        self.names
            .as_ref()
            .is_none_or(|globs| name.is_some_and(|name| globs.iter().any(|glob| WildMatch::new(glob).matches(name))))
    }
}

impl Permissions {
    pub fn allows(&self, access: &Access<'_>) -> bool {
        self.resources.iter().any(|grant| grant.covers_but_for_name(access) && grant.covers_name(access.name))
    }

    /// Whether some name would be allowed. A list is allowed on this, and then filtered by name.
    pub fn allows_some_name(&self, access: &Access<'_>) -> bool {
        self.resources.iter().any(|grant| grant.covers_but_for_name(access))
    }

    /// The longest grant that allows the request.
    pub fn url_grant(&self, method: &str, url: &Url) -> Option<&UrlGrant> {
        self.urls
            .iter()
            .filter(|grant| grant.methods.iter().any(|allowed| allowed == method) && url_is_under(url, &grant.url))
            .max_by_key(|grant| grant.url.path().trim_end_matches('/').len())
    }
}

impl Access<'_> {
    /// The entry for `permissions` that would allow this call, as one line of YAML.
    pub fn as_grant(&self) -> String {
        let mut grant = format!("{{resource: {}, verbs: [{}]", self.resource, self.verb);
        if let Some(namespace) = self.namespace {
            grant += &format!(", namespaces: [{namespace}]");
        }
        if !self.cluster.is_empty() {
            grant += &format!(", cluster: {}", self.cluster);
        }
        grant + "}"
    }
}

impl fmt::Display for Access<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        self.name.iter().try_for_each(|name| write!(f, " `{name}`"))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace `{namespace}`"))?;
        if !self.cluster.is_empty() {
            write!(f, " on cluster `{}`", self.cluster)?;
        }
        Ok(())
    }
}

/// Whether `url` has the scheme, host and port of `base`, and a path below it by whole segments.
pub fn url_is_under(url: &Url, base: &Url) -> bool {
    let base_path = base.path().trim_end_matches('/');
    let Some(rest) = url.path().strip_prefix(base_path) else { return false };
    // Some servers decode `%2F`, or drop `;…` from a segment, before they resolve `..`.
    let decoded = percent_encoding::percent_decode_str(rest).decode_utf8_lossy();
    let climbs = decoded.split(['/', '\\']).any(|segment| segment.split(';').next() == Some(".."));
    url.scheme() == base.scheme()
        && url.host() == base.host()
        && url.port_or_known_default() == base.port_or_known_default()
        && (rest.is_empty() || rest.starts_with('/'))
        && !climbs
}

#[cfg(test)]
mod tests;
