//! What the chore's store can hold. It takes no permission.

use serde_json::Value;

use crate::effect::StateCall;
use crate::fault::Fault;

const MAX_KEY_BYTES: usize = 512;
const MAX_VALUE_BYTES: usize = 64 << 10;

pub fn check(call: &StateCall) -> Result<(), Fault> {
    match call {
        StateCall::Get { key } | StateCall::Lock { key } => check_key(key),
        StateCall::Swap { .. } | StateCall::Put(_) => call.writes().iter().try_for_each(|change| {
            check_key(&change.key)?;
            check_value(&change.key, &change.new)
        }),
        StateCall::List(_) | StateCall::Unlock => Ok(()),
    }
}

fn check_key(key: &str) -> Result<(), Fault> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Ok(());
    }
    Err(Fault::invalid(format!("a state key needs 1 to {MAX_KEY_BYTES} bytes, and this one has {}", key.len())))
}

fn check_value(key: &str, value: &Value) -> Result<(), Fault> {
    let text = value.to_string();
    if text.len() > MAX_VALUE_BYTES {
        return Err(Fault::invalid(format!(
            "the state value of `{key}` is {} bytes, and the limit is 64 KiB: split it over several keys",
            text.len()
        )));
    }
    // The entry is one level deeper than its value, and must parse again.
    if serde_json::from_str::<Value>(&format!("[{text}]")).is_err() {
        return Err(Fault::invalid(format!("the state value of `{key}` is nested too deeply")));
    }
    Ok(())
}
