//! A chore's identity.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::encoding::sha256_hex;
use crate::kubernetes::resource::is_dns_label;

/// The domain of the labels, annotations and finalizers that kubechore owns.
pub const DOMAIN: &str = "kubechore.dev";
/// On what the daemon stores for a tenant's chores. Its value is the tenant's namespace.
pub const TENANT_LABEL: &str = "kubechore.dev/tenant";
const ADHOC: &str = "adhoc";
const MAX_LABEL_BYTES: usize = 63;
const DIGEST_BYTES: usize = 16;

/// A DNS label, or for a tenant's chore `NAMESPACE.NAME`. So it is safe in the name of an object or in a path. Clones
/// share their text.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ChoreName(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("a chore's name is a DNS label, or NAMESPACE.NAME for a tenant's")]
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

    pub fn tenant(&self) -> Option<&str> {
        tenant_of(&self.0)
    }

    /// As its files are called.
    pub fn local(&self) -> &str {
        self.0.split_once('.').map_or(&self.0, |(_, local)| local)
    }

    /// For a problem that has no better place.
    pub fn file(&self) -> String {
        format!("{}.yaml", self.local())
    }

    pub fn party(&self) -> &str {
        party_of(&self.0)
    }

    pub fn short(&self) -> Cow<'_, str> {
        shortened(&self.0)
    }

    /// What the chore's `finalizer: true` puts on objects.
    pub fn finalizer(&self) -> String {
        finalizer_prefix() + self.short().as_ref()
    }

    /// The manager of the fields that the chore writes.
    pub fn field_manager(&self) -> String {
        format!("kubechore/{}", self.short())
    }
}

pub fn tenant_of(name: &str) -> Option<&str> {
    Some(name.split_once('.')?.0)
}

/// Who gets a share of anything that is scarce: a tenant for all its chores, and any other chore for itself.
pub fn party_of(name: &str) -> &str {
    // With its dot, a tenant can't be taken for a chore of the same name.
    name.find('.').map_or(name, |dot| &name[..=dot])
}

/// The name as it fits a label or a finalizer. No name has a `_`, so no short one can pass for a long one.
pub fn shortened(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_LABEL_BYTES {
        return name.into();
    }
    let start = &name[..name.floor_char_boundary(MAX_LABEL_BYTES - 1 - DIGEST_BYTES)];
    format!("{start}_{}", &sha256_hex(name.as_bytes())[..DIGEST_BYTES]).into()
}

/// The labels of an object that the daemon stores for a chore or a store: `key` with its name, and its tenant's.
pub fn labels_for(key: &str, name: &str) -> BTreeMap<String, String> {
    let tenant = tenant_of(name).map(|tenant| (TENANT_LABEL.into(), tenant.into()));
    [(key.into(), shortened(name).into())].into_iter().chain(tenant).collect()
}

/// How the finalizer of every chore starts.
pub fn finalizer_prefix() -> String {
    format!("{DOMAIN}/")
}

impl FromStr for ChoreName {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        if text.splitn(2, '.').all(is_dns_label) { Ok(Self(text.into())) } else { Err(InvalidName) }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_is_too_long_for_a_label_is_shortened_and_no_two_alike() {
        let name = |last: char| format!("{}.{}{last}", "a".repeat(63), "b".repeat(62)).parse::<ChoreName>().unwrap();
        let (one, other) = (name('1'), name('2'));
        assert_eq!((one.short().len(), other.short().len()), (63, 63));
        assert_ne!(one.short(), other.short());
        assert_eq!(shortened(&"a".repeat(63)), "a".repeat(63));
    }

    #[test]
    fn a_tenant_is_one_party_and_no_chore_is_taken_for_it() {
        assert_eq!(["a.b", "a.c", "a", "b.b"].map(party_of), ["a.", "a.", "a", "b."]);
        assert!(["a.b.c", "a.", ".a", "a_b.c"].iter().all(|text| text.parse::<ChoreName>().is_err()));
    }
}
