//! Keeps the values under a prefix in line with a list, such as one record for each object.

use std::collections::{BTreeMap, BTreeSet};

use rhai::{Array, Dynamic, FnPtr, Map, NativeCallContext};
use serde_json::Value;

use super::Api;
use super::each::failure;
use super::errors::caught;
use super::report::fail;
use super::state::Entries;
use crate::fault::Fault;
use crate::run::RunError;
use crate::script::error::{Throws, invalid, quote};
use crate::script::json;
use crate::script::run::{Callback, host};

pub fn declare(api: &mut Api) {
    api.declare(
        "state::reconcile(prefix, items, change) -> array",
        "Brings the keys that start with the prefix in line with a map of items, whose keys start with it too. For \
         each key on either side, the closure gets the stored value and the item, with `()` for the one that is \
         missing, and returns the value to store, or `()` for none. It holds one stored value at a time, and writes \
         only what differs, as `update_all` does. So the closure may run more than once, and can read but not write. \
         If it throws, the key stays as it is and the run fails, but the other keys are still updated. The result lists \
         those failures, as `failed` of `each` does, with `isNew` for a key that has no stored value.",
    )
    .example(
        r#"state::set_all(#{ "pod/gone": #{ looks: 7 }, "pod/web-0": #{ looks: 1 } });
let pods = #{ "pod/web-0": "Running", "pod/web-1": "Pending" };
state::reconcile("pod/", pods, |old, phase| if phase != () { #{ looks: (old?.looks ?? 0) + 1 } });
state::entries("pod/")"#,
        r#"{"pod/web-0": {"looks": 2}, "pod/web-1": {"looks": 1}}"#,
    )
    .bind(reconcile);
}

fn reconcile(context: NativeCallContext, prefix: &str, items: Map, change: FnPtr) -> Throws<Array> {
    if let Some(stray) = items.keys().find(|key| !key.starts_with(prefix)) {
        return Err(invalid(format!("the key {} must start with the prefix {}", quote(stray), quote(prefix))));
    }
    let mut revision = Revision { context, change, items, failed: BTreeMap::new(), callback: Callback::default() };
    let updated = revision.update(prefix);
    revision.callback.outcome(updated)?;
    Ok(revision.failed.into_values().collect())
}

struct Revision<'a> {
    context: NativeCallContext<'a>,
    change: FnPtr,
    /// Those whose keys may need a write.
    items: Map,
    failed: BTreeMap<String, Dynamic>,
    callback: Callback,
}

impl Revision<'_> {
    fn update(&mut self, prefix: &str) -> Throws<()> {
        // A list of the whole store costs far less than a read of each shard for an update, and most runs change little.
        let mut due = BTreeSet::new();
        for entry in Entries::new(prefix, true) {
            let (key, text) = entry?;
            if *host(|host| host.state_would_change(&key, &text, &mut |key, old| self.revised(key, old)))? {
                due.insert(key);
            } else {
                self.items.remove(key.as_str());
            }
        }
        due.extend(self.items.keys().map(ToString::to_string));
        // Another run may have written one of them since, so each is revised as it is by now.
        host(|host| host.state_update_all(&due, &mut |key, old| self.revised(key, old))).map(drop)
    }

    /// What the closure makes of the value, or the same value if the closure has thrown for this key.
    fn revised(&mut self, key: &str, old: &Value) -> Result<Value, Fault> {
        let Self { context, change, items, failed, callback } = self;
        let new = callback.call(|| {
            let item = items.get(key).cloned().unwrap_or_default();
            change.call_raw(context, None, [json::decode(old)?, item]).or_else(|thrown| {
                let usage = "`state::reconcile` takes two arguments: the stored value and the item";
                let Some(error) = caught(&thrown, change, usage)? else { return Err(thrown) };
                let mut failure = failure(key.into(), error.kind, &error.message);
                failure.insert("isNew".into(), old.is_null().into());
                if failed.insert(key.into(), failure.into()).is_none() {
                    fail(&RunError { message: format!("{key}: {}", error.message), ..error })?;
                }
                Ok(Dynamic::UNIT)
            })
        })?;
        Ok(if failed.contains_key(key) { old.clone() } else { new })
    }
}
