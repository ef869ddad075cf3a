//! Edits that take effect in a running daemon.

mod config_maps;
mod folder;
mod next;

use serde_json::Value;

use crate::support::{Daemon, eventually, eventually_eq};

/// Waits until a run of the chore gives `expected`.
#[track_caller]
pub fn await_result(daemon: &Daemon, chore: &str, expected: impl Into<Value>) {
    eventually_eq(&format!("the result of {chore}"), expected.into(), || daemon.run(chore, "").json()["result"].take());
}

/// Waits until the chore's `loadError` has `words` in it, and returns it as text.
#[track_caller]
fn await_load_error(daemon: &Daemon, chore: &str, words: &str) -> String {
    eventually(&format!("a load error of {chore} with `{words}`"), || {
        Some(daemon.chore(chore)["loadError"].to_string()).filter(|error| error.contains(words))
    })
}
