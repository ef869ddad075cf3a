//! Deleting and evicting objects.

use serde::{Deserialize, Serialize};

use super::{Before, Target};
use crate::chore::permission::{Access, Verb};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delete {
    pub removal: Removal,
    pub target: Target,
    pub object: DeleteTarget,
    pub options: DeleteOptions,
    /// The guard fills this in, whatever it holds.
    pub before: Before,
    /// Why the journal could not keep the object. The guard fills this in too.
    pub beyond_undo: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Removal {
    Delete,
    /// A disruption budget's refusal is `Unavailable` with code 429.
    Evict,
}

/// The object to remove. Given its UID or resourceVersion, it is removed only if they still hold.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DeleteTarget {
    pub name: String,
    pub namespace: Option<String>,
    pub kind: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DeleteOptions {
    pub propagation: Propagation,
    pub grace_period_seconds: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

impl Delete {
    pub fn new(removal: Removal, target: Target, object: DeleteTarget, options: DeleteOptions) -> Self {
        Self { removal, target, object, options, before: Before::Unknown, beyond_undo: None }
    }

    pub fn access(&self) -> Access<'_> {
        self.target.access(self.removal.verb(), &self.object.name)
    }
}

impl Removal {
    /// The right that it takes. For an eviction, that is on the subresource.
    pub fn verb(self) -> Verb {
        match self {
            Self::Delete => Verb::Delete,
            Self::Evict => Verb::Create,
        }
    }

    /// Its verb in a run record.
    pub fn label(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Evict => "evict",
        }
    }
}
