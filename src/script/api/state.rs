//! The chore's durable store.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::ops::Bound;

use rhai::{Array, Dynamic, FnPtr, Map, NativeCallContext};
use serde_json::Value;

use super::{Api, map_of};
use crate::effect::{StateList, StatePage};
use crate::script::error::{Throws, invalid};
use crate::script::memory::{Charge, Uncounted};
use crate::script::run::{Callback, host};
use crate::script::{json, limits};

pub fn declare(api: &mut Api) {
    api.global.set_custom_type::<StateScan>("StateScan");
    api.global.set_iter_result(TypeId::of::<StateScan>(), |scan| Box::new(scan.cast::<StateScan>().items()));

    api.declare("state::get(key)", "The value under a key of the chore's store, or `()`. It costs one API request.")
        .example(r#"state::get("lastSeen") ?? "never""#, r#""never""#)
        .bind(|key: &str| json::decode(&*host(|host| host.state_get(key))?));

    api.declare(
        "state::set(key, value)",
        "Stores up to 64 KiB as JSON, under a key of up to 512 bytes. So a time comes back as text. `()` removes the \
         key, and a Secret's value is refused.",
    )
    .example(
        r#"state::set("lastSeen", now());
now() - time(state::get("lastSeen")) < duration("1m")"#,
        "true",
    )
    .bind(|key: &str, value: Dynamic| set(key, &value));

    api.declare(
        "state::set_all(entries)",
        "As `set` for each key of a map, with one write for each shard, so 256 at most. It is no transaction: after an \
         error, some keys may have been stored.",
    )
    .example(
        r#"state::set_all(#{ a: 1, b: 2, old: () });
state::entries()"#,
        r#"{"a": 1, "b": 2}"#,
    )
    .bind(|entries: Map| host(|host| host.state_put(json::encode_map(&entries)?)).map(drop));

    api.declare(
        "state::update(key, change)",
        "Atomically replaces a value with what the closure makes of it, and returns that. The closure may run more \
         than once, so it can read but not write.",
    )
    .example(r#"state::update("runs", |runs| (runs ?? 0) + 1)"#, "1")
    .bind(|context: NativeCallContext, key: &str, change: FnPtr| {
        let new = update(key, |old| change.call_raw(&context, None, [json::decode(old)?]))?;
        json::decode(&new)
    });

    api.declare(
        "state::update_all(keys, change)",
        "As `update` for each key of an array, with one write for each shard. The closure gets the value and the key. It \
         is no transaction: after an error, some keys may have been stored. A damaged entry fails the run, and holds \
         up no other.",
    )
    .yielding()
    .example(
        r#"state::set("a", 1);
state::update_all(["a", "bb"], |count, key| (count ?? 0) + key.len());
state::entries()"#,
        r#"{"a": 2, "bb": 2}"#,
    )
    .bind(update_all);

    api.declare("state::remove(key)", "Removes a key, if it is there.")
        .example(
            r#"state::set("lock", true);
state::remove("lock");
state::get("lock")"#,
            "null",
        )
        .bind(|key: &str| set(key, &Dynamic::UNIT));

    api.declare("state::entries(prefix?) -> map", "The keys that start with the prefix, with their values.")
        .example(
            r#"state::set("seen/a", 1);
state::set("other", 2);
state::entries("seen/")"#,
            r#"{"seen/a": 1}"#,
        )
        .bind(|| entries(""))
        .bind(entries);

    api.declare("state::count(prefix) -> int", "How many keys start with the prefix. It reads the whole store.")
        .example(
            r#"state::set_all(#{ "seen/a": 1, "seen/b": 2, other: 4 });
state::count("seen/")"#,
            "2",
        )
        .bind(|prefix: &str| Entries::new(prefix, true).map(|entry| entry.map(|_| 1)).sum::<Throws<i64>>());

    api.declare(
        "state::scan(prefix?) -> StateScan",
        "As `entries`, but for a `for` loop, which holds one `#{key, value}` at a time, in no order. Use it for stores \
         of any size.",
    )
    .example(
        r#"state::set_all(#{ "seen/a": 1, "seen/b": 2, other: 4 });
let sum = 0;
for entry in state::scan("seen/") {
    sum += entry.value;
}
sum"#,
        "3",
    )
    .bind(|| StateScan { prefix: String::new() })
    .bind(|prefix: &str| StateScan { prefix: prefix.into() });
}

fn set(key: &str, value: &Dynamic) -> Throws<()> {
    host(|host| host.state_put([(key.into(), json::encode(value)?)])).map(drop)
}

/// Atomically replaces a value with what `revise` makes of it, and returns that.
pub fn update(key: &str, revise: impl Fn(&Value) -> Throws<Dynamic>) -> Throws<Uncounted<Value>> {
    let mut callback = Callback::default();
    let new = host(|host| host.state_update(key, &mut |_, old| callback.call(|| revise(old))));
    callback.outcome(new)
}

pub fn to_keys(keys: Array) -> Throws<BTreeSet<String>> {
    let not_text = |found| invalid(format!("a state key is text, not {found}"));
    let keys = keys.into_iter().map(|key| {
        let key = key.into_string().map_err(not_text)?;
        // Copies of one text share it, until here.
        limits::reserve(0).map(|()| key)
    });
    keys.collect()
}

fn update_all(context: NativeCallContext, keys: Array, change: FnPtr) -> Throws<()> {
    let keys = to_keys(keys)?;
    let mut callback = Callback::default();
    let mut revise =
        |key: &str, old: &Value| callback.call(|| change.call_raw(&context, None, [json::decode(old)?, key.into()]));
    let updated = host(|host| host.state_update_all(&keys, &mut revise));
    callback.outcome(updated).map(drop)
}

fn entries(prefix: &str) -> Throws<Map> {
    let parsed = |(key, text): (String, String)| Ok((key.into(), json::parse(text.as_bytes())?));
    Entries::new(prefix, false).map(|entry| parsed(entry?)).collect()
}

#[derive(Clone)]
pub struct StateScan {
    prefix: String,
}

impl StateScan {
    pub fn items(self) -> impl Iterator<Item = Throws<Dynamic>> {
        Entries::new(&self.prefix, true).map(|entry| {
            let (key, text) = entry?;
            Ok(map_of([("key", key.into()), ("value", json::parse(text.as_bytes())?)]).into())
        })
    }
}

/// Goes through a store page by page, and ends after its first error. It gives each key with its value's JSON.
pub struct Entries {
    /// `None` once the last page has been asked for.
    next_page: Option<StateList>,
    page: Option<(Uncounted<StatePage>, Charge)>,
    /// The key that came last.
    after: Bound<String>,
}

impl Entries {
    pub fn new(prefix: &str, may_resume: bool) -> Self {
        let next_page = Some(StateList { prefix: prefix.into(), continues: None, may_resume });
        Self { next_page, page: None, after: Bound::Unbounded }
    }
}

impl Iterator for Entries {
    type Item = Throws<(String, String)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((page, _)) = &self.page
                && let Some((key, text)) = page.entries.range((self.after.clone(), Bound::Unbounded)).next()
            {
                self.after = Bound::Excluded(key.clone());
                return Some(Ok((key.clone(), text.clone())));
            }
            (self.page, self.after) = (None, Bound::Unbounded);
            let list = self.next_page.take()?;
            let page = match host(|host| host.state_page(list.clone())) {
                Ok(page) => page,
                Err(error) => return Some(Err(error)),
            };
            self.next_page = page.next.clone().map(|cursor| StateList { continues: Some(cursor), ..list });
            let charge = Charge::new(page.entries.iter().map(|(key, text)| key.len() + text.len()).sum());
            self.page = Some((page, charge));
        }
    }
}
