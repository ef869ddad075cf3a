//! The ServiceAccount that a chore acts as.

use std::fmt;
use std::str::FromStr;

use super::permission::{ResourceGrant, Verb};
use crate::diagnostic::quotable;
use crate::kubernetes::resource::{ResourceName, is_dns_label};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl Account {
    /// As the API server and its audit log call it.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    /// The right that it takes to act as this account.
    pub fn impersonation(&self, cluster: &str) -> ResourceGrant {
        ResourceGrant {
            cluster: cluster.into(),
            resource: ResourceName::new("serviceaccounts", ""),
            verbs: vec![Verb::Impersonate],
            namespaces: Some(vec![self.namespace.clone()]),
            names: Some(vec![self.name.clone()]),
        }
    }

    pub fn is_name(name: &str) -> bool {
        name.len() <= 253 && name.split('.').all(is_dns_label)
    }
}

impl FromStr for Account {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('/').filter(|(namespace, name)| is_dns_label(namespace) && Self::is_name(name));
        let account = parts.map(|(namespace, name)| Self { namespace: namespace.into(), name: name.into() });
        account.ok_or_else(|| format!("`{}` is not a ServiceAccount: write NAMESPACE/NAME", quotable(text)))
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
