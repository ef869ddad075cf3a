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
