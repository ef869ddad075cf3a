//! Shares a backlog out over several runs, so that items that always fail can't use up every run.

use std::collections::btree_map::Entry;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Api;
use crate::script::error::{Throws, invalid};
use crate::script::run::{self, host};

pub fn declare(api: &mut Api) {
    api.declare(
        "state::take_turn(key, name, turns) -> bool",
        "Whether the item of that name gets one of the run's turns, for a backlog that is too long for one run. Ask \
         for each item that is due, in the same order in every run. The first that gets none is stored under the key, \
         and the next run's turns begin with it. So items that always fail can't use up every run, and no list is held. \
         If that item is gone by then, the turns begin at its old place in the list, so that one run may do less.",
    )
    .example(
        r#"let served = ["a", "b", "c"].filter(|name| state::take_turn("turn", name, 2));
[served, state::get("turn").next]"#,
        r#"[["a", "b"], "c"]"#,
    )
    .bind(take_turn);
}

/// Where a run's turns ended. `docs/formats.md` has the stored form.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Bookmark {
    version: u32,
    next: String,
    /// How many items came before it. This stands in for the name if that item is gone.
    place: u64,
}

const VERSION: u32 = 1;

/// How far a run has come with one key's items.
pub struct Turns {
    asked: u64,
    phase: Phase,
}

enum Phase {
    Before(Bookmark),
    Serving { given: i64 },
    Over,
}

fn take_turn(key: &str, name: &str, turns: i64) -> Throws<bool> {
    if turns < 0 {
        return Err(invalid("the number of turns can't be negative"));
    }
    let run = run::current();
    let mut by_key = run.turns.borrow_mut();
    let Turns { asked, phase } = match by_key.entry(key.into()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(Turns { asked: 0, phase: first_phase(key)? }),
    };
    let place = *asked;
    *asked += 1;
    if matches!(phase, Phase::Before(bookmark) if bookmark.next == name || bookmark.place == place) {
        *phase = Phase::Serving { given: 0 };
    }
    match phase {
        Phase::Serving { given } if *given < turns => {
            *given += 1;
            Ok(true)
        }
        Phase::Serving { .. } => {
            *phase = Phase::Over;
            let bookmark = Bookmark { version: VERSION, next: name.into(), place };
            host(|host| host.state_put([(key.into(), json!(bookmark))])).map(|_| false)
        }
        Phase::Before(_) | Phase::Over => Ok(false),
    }
}

/// It takes the bookmark out of the store, so the run after one that gets to the end begins at the start.
fn first_phase(key: &str) -> Throws<Phase> {
    let stored = host(|host| host.state_get(key))?;
    if stored.is_null() {
        return Ok(Phase::Serving { given: 0 });
    }
    let bookmark = Bookmark::deserialize(&*stored).ok().filter(|bookmark| bookmark.version == VERSION);
    let foreign = || invalid(format!("state `{key}` holds something else: give `state::take_turn` a key of its own"));
    let bookmark = bookmark.ok_or_else(foreign)?;
    host(|host| host.state_put([(key.into(), Value::Null)])).map(|_| Phase::Before(bookmark))
}
