//! Tells what a platform has added to a webhook from what the daemon once wrote there.
//!
//! AKS and its like narrow every webhook, to keep it off their own namespaces. Taking that out would start a fight
//! without end. But a term that a chore no longer has must go, so an annotation says what each webhook was last given.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::encoding::sha256_hex;

pub const ANNOTATION: &str = "kubechore.dev/registered";
const FORMAT: u32 = 1;
/// The fields that say which requests are sent.
const NARROWING: [&str; 3] = ["namespaceSelector", "objectSelector", "matchConditions"];

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Given {
    format: u32,
    /// Of each webhook's narrowing fields, by its name.
    digests: BTreeMap<String, String>,
}

impl Given {
    pub fn of(entries: &[Value]) -> Self {
        Self { format: FORMAT, digests: entries.iter().map(|entry| (name(entry).into(), digest(entry))).collect() }
    }

    /// With none, everything counts as the daemon's own. The platform then adds its terms once more.
    pub fn read(configuration: &Value) -> Self {
        let text = configuration["metadata"]["annotations"][ANNOTATION].as_str().unwrap_or_default();
        serde_json::from_str::<Self>(text).ok().filter(|given| given.format == FORMAT).unwrap_or_default()
    }

    /// `wanted`, with what others have added to `stored` since the daemon gave it the same.
    pub fn amend(&self, wanted: &Value, stored: &Value) -> Value {
        let is_unchanged = self.digests.get(name(wanted)) == Some(&digest(wanted));
        let mut entry = wanted.clone();
        for (field, value) in stored.as_object().into_iter().flatten() {
            let is_narrowing = NARROWING.contains(&field.as_str());
            // A field that the daemon doesn't know is a newer server's default.
            if is_narrowing && is_unchanged && includes(value, &wanted[field])
                || !is_narrowing && wanted[field].is_null()
            {
                entry[field] = value.clone();
            }
        }
        entry
    }
}

pub fn name(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}

pub fn digest(entry: &Value) -> String {
    sha256_hex(json!(NARROWING.map(|field| &entry[field])).to_string().as_bytes())[..16].into()
}

/// Whether `whole` has every term of `part`.
fn includes(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(key, value)| includes(&whole[key], value)),
        Value::Array(terms) => terms.iter().all(|term| whole.as_array().is_some_and(|all| all.contains(term))),
        _ => whole == part,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(keys: &[&str]) -> Value {
        let terms = Vec::from_iter(keys.iter().map(|key| json!({"key": key, "operator": "Exists"})));
        json!({"name": "a", "timeoutSeconds": 5, "namespaceSelector": {"matchExpressions": terms}})
    }

    #[test]
    fn only_terms_that_the_daemon_never_gave_are_kept() {
        for (given, stored, wanted, kept) in [
            (&["own"][..], &["theirs", "own"][..], &["own"][..], &["theirs", "own"][..]),
            (&["own"], &["theirs"], &["own"], &["own"]),
            (&["own", "old"], &["own", "old"], &["own"], &["own"]),
        ] {
            assert_eq!(Given::of(&[entry(given)]).amend(&entry(wanted), &entry(stored)), entry(kept));
        }
        assert_eq!(Given::read(&json!({})).amend(&entry(&["own"]), &entry(&["own", "old"])), entry(&["own"]));
    }

    #[test]
    fn a_changed_setting_is_put_back_and_an_unknown_one_is_left() {
        let (wanted, mut stored) = (entry(&[]), entry(&[]));
        json_patch::merge(&mut stored, &json!({"timeoutSeconds": 1, "future": true}));
        let amended = Given::of(std::slice::from_ref(&wanted)).amend(&wanted, &stored);
        assert_eq!((&amended["timeoutSeconds"], &amended["future"]), (&json!(5), &json!(true)));
    }
}
