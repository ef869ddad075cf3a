//! How a record names an object, and how a user does.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::kubernetes::resource::ResourceName;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ObjectRef {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.resource)?;
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        f.write_str(&self.name)?;
        if !self.cluster.is_empty() {
            write!(f, " on cluster {}", self.cluster)?;
        }
        Ok(())
    }
}

/// An object that a script has queued for one of its chore's watch triggers.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Enqueued {
    pub trigger: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Enqueued {
    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        96 + self.trigger.len() + self.namespace.as_ref().map_or(0, String::len) + self.name.len()
    }
}

impl fmt::Display for Enqueued {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.trigger)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)
    }
}

/// `RESOURCE/NAME` or `RESOURCE/NAMESPACE/NAME`. With no namespace, it stands for that name in any.
#[derive(Debug, Clone)]
pub struct ObjectName {
    pub resource: ResourceName,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectName {
    pub fn matches(&self, object: &ObjectRef) -> bool {
        object.name == self.name
            && (self.namespace.is_none() || self.namespace == object.namespace)
            && object.resource.parse().is_ok_and(|resource| self.resource.same_objects(&resource))
    }
}

impl FromStr for ObjectName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (resource, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [resource, name] if !name.is_empty() => (resource, None, name),
            [resource, namespace, name] if !name.is_empty() => (resource, Some(namespace.into()), name),
            _ => return Err("write the object as RESOURCE/NAME or RESOURCE/NAMESPACE/NAME".into()),
        };
        Ok(Self { resource: resource.parse()?, namespace, name: name.into() })
    }
}

/// `[RESOURCE/][NAMESPACE/]NAME`, as a person types it: the resource may be singular, and lack its group.
#[derive(Debug, Clone)]
pub struct ObjectSearch {
    pub name: String,
    qualifiers: Vec<String>,
}

impl ObjectSearch {
    pub fn matches(&self, object: &ObjectRef) -> bool {
        let is_namespace = |word: &String| object.namespace.as_ref() == Some(word);
        let is_resource = |word: &String| {
            let Ok(resource) = object.resource.parse::<ResourceName>() else { return false };
            let (kind, group) = word.split_once('.').unwrap_or((word, &resource.group));
            let plurals =
                [kind.into(), format!("{kind}s"), format!("{kind}es"), format!("{}ies", kind.trim_end_matches('y'))];
            plurals.contains(&resource.plural) && group.ends_with(&resource.group)
        };
        object.name == self.name
            && match &self.qualifiers[..] {
                [resource, namespace] => is_resource(resource) && is_namespace(namespace),
                others => others.iter().all(|word| is_resource(word) || is_namespace(word)),
            }
    }
}

impl FromStr for ObjectSearch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.trim().rsplit('/');
        let name = parts.next().unwrap_or_default().to_owned();
        let mut qualifiers = Vec::from_iter(parts.map(str::to_lowercase));
        qualifiers.reverse();
        if name.is_empty() || qualifiers.len() > 2 {
            return Err("write NAME, NAMESPACE/NAME, RESOURCE/NAME or RESOURCE/NAMESPACE/NAME".into());
        }
        Ok(Self { name, qualifiers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_takes_a_name_with_or_without_its_namespace_and_any_spelling_of_its_resource() {
        let resource = "networkpolicies.networking.k8s.io".into();
        let object = ObjectRef { cluster: String::new(), resource, namespace: Some("shop".into()), name: "web".into() };
        let finds = |text: &str| text.parse::<ObjectSearch>().unwrap().matches(&object);
        for text in ["web", " shop/web", "NetworkPolicy/web", "networkpolicies.v1.networking.k8s.io/shop/web"] {
            assert!(finds(text), "{text}");
        }
        for text in ["we", "cart/web", "pods/shop/web", "networkpolicies.example.com/web", "shop/networkpolicies/web"] {
            assert!(!finds(text), "{text}");
        }
        assert!(["shop/", "a/b/c/d"].iter().all(|text| text.parse::<ObjectSearch>().is_err()));
    }
}
