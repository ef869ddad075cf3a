//! The chore's durable store.

use rhai::{Dynamic, FnPtr, Map, NativeCallContext};

use super::Api;
use crate::script::error::Throws;
use crate::script::json;
use crate::script::run::{Callback, host};

pub fn declare(api: &mut Api) {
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
time(state::get("lastSeen")) == now()"#,
        "true",
    )
    .bind(|key: &str, value: Dynamic| set(key, &value));

    api.declare(
        "state::update(key, change)",
        "Atomically replaces a value with what the closure makes of it, and returns that. The closure may run more \
         than once, so it can read but not write.",
    )
    .example(r#"state::update("runs", |runs| (runs ?? 0) + 1)"#, "1")
    .bind(|context: NativeCallContext, key: &str, change: FnPtr| {
        let mut callback = Callback::new(&context, &change);
        let new = host(|host| host.state_update(key, &mut |old| callback.call(|| json::decode(old))));
        json::decode(&*callback.outcome(new)?)
    });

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
}

fn set(key: &str, value: &Dynamic) -> Throws<()> {
    let stored = host(|host| {
        let value = json::encode(value)?;
        host.state_update(key, &mut |_| Ok(value.clone()))
    });
    stored.map(drop)
}

fn entries(prefix: &str) -> Throws<Map> {
    let entries = host(|host| host.state_entries(prefix))?;
    entries.iter().map(|(key, value)| Ok((key.into(), json::parse(value.as_bytes())?))).collect()
}
