//! A resource as a server serves it, and the paths of its objects.

use serde::{Deserialize, Serialize};

use super::resource::ResourceName;
use crate::encoding::url_encode;

/// URLs are built from this and never from a script's text.
#[derive(Debug, Serialize, Deserialize)]
pub struct Api {
    /// With its version, and with no subresource.
    pub resource: ResourceName,
    pub api_version: String,
    pub kind: String,
    pub namespaced: bool,
    pub verbs: Vec<String>,
    pub subresources: Vec<String>,
    /// The path of its API version, such as `/apis/apps/v1`.
    pub root: String,
}

impl Api {
    /// `None` means all namespaces. A cluster-scoped resource ignores the namespace.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        let mut path = String::with_capacity(160);
        path.push_str(&self.root);
        if let Some(namespace) = namespace.filter(|_| self.namespaced) {
            path.push_str("/namespaces/");
            path.extend(url_encode(namespace));
        }
        path.push('/');
        path.push_str(&self.resource.plural);
        path
    }

    pub fn path(&self, namespace: Option<&str>, name: &str, subresource: Option<&str>) -> String {
        let mut path = self.collection(namespace);
        for segment in std::iter::once(name).chain(subresource) {
            path.push('/');
            path.extend(url_encode(segment));
        }
        path
    }

    pub fn has_subresource(&self, name: &str) -> bool {
        self.subresources.iter().any(|subresource| subresource == name)
    }
}
