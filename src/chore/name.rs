//! A chore's identity.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::kubernetes::resource::is_dns_label;

/// The domain of the labels, annotations and finalizers that kubechore owns.
pub const DOMAIN: &str = "kubechore.dev";
const ADHOC: &str = "adhoc";

/// A DNS label, so it is safe in the name of an object, a label or a path. Clones share their text.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ChoreName(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("a chore's name is a DNS label")]
pub struct InvalidName;

impl ChoreName {
    /// The name under which ad-hoc scripts run. No chore file may take it.
    pub fn adhoc() -> Self {
        Self(ADHOC.into())
    }

    pub fn is_adhoc(&self) -> bool {
        *self.0 == *ADHOC
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What the chore's `finalizer: true` puts on objects.
    pub fn finalizer(&self) -> String {
        finalizer_prefix() + self.as_str()
    }

    /// The manager of the fields that the chore writes.
    pub fn field_manager(&self) -> String {
        format!("kubechore/{self}")
    }
}

/// How the finalizer of every chore starts.
pub fn finalizer_prefix() -> String {
    format!("{DOMAIN}/")
}

impl FromStr for ChoreName {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        if is_dns_label(text) { Ok(Self(text.into())) } else { Err(InvalidName) }
    }
}

impl TryFrom<String> for ChoreName {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

/// Lets the text that a user typed look a chore up in a map.
impl Borrow<str> for ChoreName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ChoreName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
