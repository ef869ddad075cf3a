//! The one spelling of a resource: `plural[.version][.group][/subresource]`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::diagnostic::quotable;

pub mod builtin;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceName {
    pub plural: String,
    /// `None`: the version that the server prefers.
    pub version: Option<String>,
    /// Empty for the core group.
    pub group: String,
    pub subresource: Option<String>,
}

impl ResourceName {
    pub fn new(plural: &str, group: &str) -> Self {
        Self { plural: plural.into(), version: None, group: group.into(), subresource: None }
    }

    pub fn with_subresource(&self, subresource: Option<&str>) -> Self {
        Self { subresource: subresource.map(Into::into), ..self.clone() }
    }

    pub fn is(&self, plural: &str, group: &str) -> bool {
        self.plural == plural && self.group == group
    }

    /// Whether both name the same stored objects, in whatever version and subresource.
    pub fn same_objects(&self, other: &Self) -> bool {
        self.is(&other.plural, &other.group)
    }

    /// For a subresource that clients connect to, the kind of the options that admission reviews in place of an object.
    pub fn connect_options_kind(&self) -> Option<&'static str> {
        match (self.group.as_str(), self.plural.as_str(), self.subresource.as_deref()?) {
            ("", "pods", "exec") => Some("PodExecOptions"),
            ("", "pods", "attach") => Some("PodAttachOptions"),
            ("", "pods", "portforward") => Some("PodPortForwardOptions"),
            ("", "pods", "proxy") => Some("PodProxyOptions"),
            ("", "services", "proxy") => Some("ServiceProxyOptions"),
            ("", "nodes", "proxy") => Some("NodeProxyOptions"),
            _ => None,
        }
    }

    /// One key for an object in all its versions and subresources.
    pub fn object_key(&self, cluster: &str, namespace: Option<&str>, name: &str) -> String {
        [cluster, &self.group, &self.plural, namespace.unwrap_or_default(), name].join("/")
    }

    /// The entry for the `resources` of an RBAC or webhook rule.
    pub fn rule_resource(&self) -> String {
        match &self.subresource {
            Some(subresource) => format!("{}/{subresource}", self.plural),
            None => self.plural.clone(),
        }
    }
}

impl FromStr for ResourceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (main, subresource) = text.split_once('/').map_or((text, None), |(main, sub)| (main, Some(sub)));
        let (plural, rest) = main.split_once('.').unwrap_or((main, ""));
        let (first, after_first) = rest.split_once('.').unwrap_or((rest, ""));
        let (version, group) = if is_version(first) { (Some(first), after_first) } else { (None, rest) };
        let name = Self {
            plural: plural.into(),
            version: version.map(Into::into),
            group: group.into(),
            subresource: subresource.map(Into::into),
        };
        if let Some(right) = builtin::correction(plural, group) {
            let right = Self { plural: right.plural.into(), group: right.group.into(), ..name };
            return Err(format!("`{text}` is not how a resource is spelled here: write `{right}`"));
        }
        if text.len() > 400 || !main.split('.').chain(subresource).all(is_dns_label) {
            let shown = quotable(text);
            return Err(format!(
                "`{shown}` is not a resource: write plural[.version][.group][/subresource] in lower case, \
                 such as `pods` or `deployments.apps`; `kubectl api-resources -o name` lists them"
            ));
        }
        if group.is_empty() && builtin::find(&name).is_none() {
            return Err(format!(
                "`{plural}` is not in the core group: add its group, as in `{plural}.example.com`; \
                 `kubectl api-resources -o name` gives the full name"
            ));
        }
        Ok(name)
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plural)?;
        self.version.iter().try_for_each(|version| write!(f, ".{version}"))?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        self.subresource.iter().try_for_each(|subresource| write!(f, "/{subresource}"))
    }
}

impl Serialize for ResourceName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ResourceName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// `v1`, `v2beta3` and the like.
fn is_version(text: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    text.strip_prefix('v').is_some_and(|rest| match rest.split_once("alpha").or_else(|| rest.split_once("beta")) {
        Some((major, minor)) => is_number(major) && is_number(minor),
        None => is_number(rest),
    })
}

/// The group in an `apiVersion`. That of the core API is empty.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// An RFC 1123 label, which is what a namespace or a chore may be called.
pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_is_optional_but_the_plural() {
        let name: ResourceName = "deployments.v1.apps/scale".parse().unwrap();
        assert_eq!((name.version.as_deref(), name.group.as_str()), (Some("v1"), "apps"));
        assert_eq!(name.rule_resource(), "deployments/scale");
        for text in ["pods", "pods.v1", "pods/eviction", "clusters.v1alpha1.k3k.io", "volumes.velero.io"] {
            assert_eq!(text.parse::<ResourceName>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_kubectl_spelling_gets_the_right_one() {
        for text in ["deploy", "Deployment", "deployments", "deployment.apps", "Deployments.apps"] {
            assert!(text.parse::<ResourceName>().unwrap_err().ends_with("write `deployments.apps`"), "{text}");
        }
        assert!("configmapz".parse::<ResourceName>().unwrap_err().ends_with("write `configmaps`"));
    }

    #[test]
    fn nothing_that_could_change_a_url_is_a_resource() {
        for text in ["", "*", "pods/../secrets", "pods?x=1", "pods/", "pods.", "a.b/c/d", "pods%2f", "shoots"] {
            assert!(text.parse::<ResourceName>().is_err(), "{text}");
        }
    }
}
