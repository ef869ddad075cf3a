//! Reading objects.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Target;
use crate::chore::permission::Verb;
use crate::kubernetes::{ListOptions, Object};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Get {
    pub target: Target,
    pub name: String,
    /// The script means to write the object back to `target`, so it needs that right, and a version that is current.
    pub for_update: bool,
}

/// One page of a list. A page that can't be had is an error.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct List {
    pub target: Target,
    pub options: ListOptions,
    /// Narrows a list of a watch.
    pub by: Option<IndexEntry>,
    /// `None` for the first page.
    pub continues: Option<ListId>,
    /// The pages need not all show the same moment, so the list can outlast the server's snapshot.
    pub may_resume: bool,
}

/// The objects that have this value in one of a watch's indexes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct IndexEntry {
    pub index: String,
    pub value: String,
}

/// A list that has more pages. The host keeps its place until the last page, an error or `CloseList`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ListId(pub u64);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Page {
    /// May be empty though more pages follow, and may be whole objects though only metadata was asked for.
    pub items: Vec<Arc<Object>>,
    /// The Namespaces whose labels let the items into a watch. A replay needs them, so the recording takes them.
    pub namespaces: Vec<Arc<Object>>,
    pub next: Option<ListId>,
    /// The memory that it takes. That is none for objects which a cache holds anyway.
    pub bytes: usize,
}

/// Asks what an object is, ahead of a write or a delete.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Look {
    pub target: Target,
    pub name: String,
    /// Of the call that is to follow.
    pub verb: Verb,
    /// The latest copy that the run has seen.
    pub in_hand: Option<Bytes>,
    /// No copy and no cache will do, and a failure to look is an error.
    pub fresh: bool,
    pub means: Means,
}

/// How the server may be asked for an object, by the chore's own rights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Means {
    Get,
    /// A dry run of a patch that changes nothing.
    EmptyPatch,
    /// A list of the one name.
    List,
    /// The chore has no right that would show it.
    None,
    /// A create needs no look, since it fails if the object exists.
    AssumeAbsent,
}

/// An object ahead of a write or a delete.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum Before {
    #[default]
    Unknown,
    Absent,
    Stored {
        /// As the write's reply will show it, which for the scale subresource is a Scale.
        value: Value,
        /// The object itself, unless only its Scale could be read.
        json: Option<Bytes>,
    },
    /// An earlier write of this plan made it so. `Null` if that was a delete.
    Planned(Value),
}

impl Before {
    /// `Null` if the object is absent or unknown.
    pub fn value(&self) -> &Value {
        match self {
            Self::Stored { value, .. } | Self::Planned(value) => value,
            Self::Unknown | Self::Absent => &Value::Null,
        }
    }

    pub fn json(&self) -> Option<&Bytes> {
        match self {
            Self::Stored { json, .. } => json.as_ref(),
            _ => None,
        }
    }

    /// Empty if the object is absent or unknown, or has no such field in its metadata.
    pub fn metadata(&self, field: &str) -> &str {
        self.value()["metadata"][field].as_str().unwrap_or_default()
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent | Self::Planned(Value::Null))
    }
}
