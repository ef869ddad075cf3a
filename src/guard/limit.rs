//! Ends a run at its deadline or at its limit of writes or deletes, and lets only the leader change anything.

use super::Layer;
use crate::chore::Limits;
use crate::cluster::lease::Fence;
use crate::effect::{Effect, Handler, Reply, StateCall};
use crate::fault::{ErrorKind, Fault};
use crate::run::Deadline;

pub struct Limit {
    limits: Limits,
    deadline: Deadline,
    fence: Fence,
    writes: u64,
    deletes: u64,
    /// The fault that ended the run. Every later call gets it too.
    ended_by: Option<Fault>,
}

impl Layer for Limit {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        // These do no harm, and an ended run still has to free what it holds.
        if let Effect::Note(_) | Effect::Now | Effect::CloseList(_) | Effect::State(StateCall::Unlock) = effect {
            return next.handle(effect);
        }
        if let Some(fault) = &self.ended_by {
            return Err(fault.clone());
        }
        let reply = self.admit(effect).and_then(|()| next.handle(effect));
        match (&reply, effect) {
            (Err(fault), _) if fault.kind.is_fatal() => self.ended_by = Some(fault.clone()),
            // All the attempts of one `update` count as one write.
            (Err(fault), Effect::Write(write)) if fault.kind == ErrorKind::Conflict && write.options.will_retry => {
                self.writes -= 1;
            }
            _ => {}
        }
        reply
    }
}

impl Limit {
    pub fn new(limits: Limits, deadline: Deadline, fence: Fence) -> Self {
        Self { limits, deadline, fence, writes: 0, deletes: 0, ended_by: None }
    }

    fn admit(&mut self, effect: &Effect) -> Result<(), Fault> {
        self.deadline.check()?;
        if effect.is_change() {
            self.fence.check()?;
        }
        let is_delete = match effect {
            Effect::Write(_) => false,
            Effect::Delete(_) => true,
            Effect::Http(call) if !call.is_read() => call.method == "DELETE",
            _ => return Ok(()),
        };
        if is_delete {
            spend("deletes", &mut self.deletes, self.limits.deletes)?;
        }
        spend("writes", &mut self.writes, self.limits.writes)
    }
}

fn spend(what: &str, spent: &mut u64, limit: u64) -> Result<(), Fault> {
    if *spent == limit {
        let message = format!("the run tried more than {limit} {what}: if that is intended, raise `limits.{what}`");
        return Err(Fault::new(ErrorKind::LimitExceeded, message));
    }
    *spent += 1;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use serde_json::json;

    use super::*;
    use crate::guard::fixtures::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn limit(writes: u64, deletes: u64) -> Limit {
        Limit::new(Limits { writes, deletes, ..Limits::default() }, Deadline::after(HOUR, None), Fence::open())
    }

    fn kinds<const N: usize>(mut limit: Limit, effects: [Effect; N]) -> [String; N] {
        effects.map(|mut effect| kind(limit.handle(&mut effect, &mut Next::replying(Reply::Done))))
    }

    #[test]
    fn reads_and_state_are_free_and_each_kind_of_delete_counts_twice() {
        let free = [get("pods", "a"), http("GET", "https://a.example"), swap("key", json!(1))];
        assert_eq!(kinds(limit(0, 0), free), ["ok"; 3]);
        for removal in [delete("pods", "a"), http("DELETE", "https://a.example")] {
            assert_eq!(kinds(limit(9, 1), [removal.clone(), removal.clone()]), ["ok", "LimitExceeded"]);
            assert_eq!(kinds(limit(1, 9), [removal, patch("pods", "a", json!({}))]), ["ok", "LimitExceeded"]);
        }
    }

    #[test]
    fn after_a_limit_only_notes_and_clean_up_pass() {
        let effects = [delete("pods", "a"), get("pods", "a"), log("bye"), Effect::State(StateCall::Unlock)];
        assert_eq!(kinds(limit(9, 0), effects), ["LimitExceeded", "LimitExceeded", "ok", "ok"]);
    }

    #[test]
    fn only_a_conflict_that_is_tried_again_is_not_counted() {
        for (will_retry, second) in [(true, "Conflict"), (false, "LimitExceeded")] {
            let (mut limit, mut effect) = (limit(1, 0), patch("pods", "a", json!({})));
            let Effect::Write(write) = &mut effect else { unreachable!() };
            write.options.will_retry = will_retry;
            let mut next = Next::new(|_| Err(Fault::new(ErrorKind::Conflict, "")));
            assert_eq!([(); 2].map(|()| kind(limit.handle(&mut effect, &mut next))), ["Conflict", second]);
        }
    }

    #[test]
    fn a_former_leader_may_read_but_change_nothing() {
        let limit = Limit { fence: Fence::until(Instant::now()), ..limit(9, 9) };
        let effects = [get("pods", "a"), delete("pods", "a"), swap("key", json!(1)), http("POST", "https://a.example")];
        assert_eq!(kinds(limit, effects), ["ok", "Unavailable", "Unavailable", "Unavailable"]);
    }

    #[test]
    fn no_call_starts_after_the_deadline() {
        let limit = Limit { deadline: Deadline::after(HOUR, Some(Instant::now())), ..limit(9, 9) };
        assert_eq!(kinds(limit, [get("pods", "a")]), ["Timeout"]);
    }
}
