//! Lets a write or a delete that would change nothing pass a layer that has no room for a change.

use crate::effect::{Effect, Handler, Reply};
use crate::fault::Fault;
use crate::kubernetes::lean::decode_lean;

/// What a dry run says of an effect.
pub enum Trial {
    WouldChange,
    /// The server would refuse it, or could not be asked.
    Failed(Fault),
    /// It changes nothing, and this is its reply.
    Passed(Result<Reply, Fault>),
}

pub fn pass_if_unchanged(effect: &Effect, next: &mut dyn Handler) -> Trial {
    let tried = match effect {
        Effect::Write(write) => next.handle(&mut Effect::Try(write.clone())),
        Effect::Delete(delete) => next.handle(&mut Effect::TryDelete(delete.clone())),
        _ => return Trial::WouldChange,
    };
    match (effect, tried) {
        (_, Err(fault)) => Trial::Failed(fault),
        (_, Ok(Reply::AlreadyGone)) => Trial::Passed(Ok(Reply::AlreadyGone)),
        (Effect::Write(write), Ok(Reply::Written(written))) if !written.changed => {
            Trial::Passed(decode_lean(&written.object).and_then(|tried| {
                // Otherwise a change by someone else in between would turn it into a real one.
                let mut write = write.clone();
                if let Some(version) = tried["metadata"]["resourceVersion"].as_str() {
                    write.body.require("resourceVersion", version);
                }
                next.handle(&mut Effect::Write(write))
            }))
        }
        _ => Trial::WouldChange,
    }
}
