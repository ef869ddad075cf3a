//! Lets no change through while the chore is paused, and charges each to its budget.

use super::Layer;
use super::unchanged::{Trial, pass_if_unchanged};
use crate::chore::EventType;
use crate::chore::brakes::Cost;
use crate::effect::{Effect, Handler, Reply};
use crate::fault::Fault;

pub struct Brake {
    is_on: bool,
}

impl Brake {
    /// The cluster depends on the answers of admission runs, so nothing stops those.
    pub fn new(event: EventType, is_overruled: bool) -> Self {
        Self { is_on: !event.is_webhook() && !is_overruled }
    }
}

impl Layer for Brake {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        if !self.is_on || !effect.is_change() {
            return next.handle(effect);
        }
        let cost = effect.cost();
        if let Reply::OverBudget(budget) = next.handle(&mut Effect::Spend(cost))? {
            return match pass_if_unchanged(effect, next) {
                Trial::Passed(reply) => reply,
                Trial::Failed(fault) => Err(fault),
                Trial::WouldChange => next.handle(&mut Effect::Exhaust(budget)),
            };
        }
        let reply = next.handle(effect);
        if cost != Cost::default() {
            next.handle(&mut Effect::Settle { changed: effect.may_have_changed(&reply) && !is_repeat(effect) })?;
        }
        reply
    }
}

/// One object that is slow to go must not use up the budget, however often it is deleted again.
fn is_repeat(effect: &Effect) -> bool {
    let Effect::Delete(delete) = effect else { return false };
    !delete.before.metadata("deletionTimestamp").is_empty() && delete.options.grace_period_seconds.is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fault::ErrorKind;
    use crate::guard::fixtures::*;

    fn brake() -> Brake {
        Brake::new(EventType::Cron, false)
    }

    #[test]
    fn only_what_may_have_changed_something_stays_charged() {
        for (reply, is_charged) in [
            (Ok(Reply::Deleted { unverified: false }), true),
            (Err(Fault::unavailable("").may_have_applied()), true),
            (Ok(Reply::AlreadyGone), false),
            (Err(Fault::new(ErrorKind::Conflict, "")), false),
        ] {
            let mut next =
                Next::new(move |effect| if let Effect::Delete(_) = effect { reply.clone() } else { Ok(Reply::Done) });
            let _ = brake().handle(&mut delete("pods", "a"), &mut next);
            assert!(matches!(next.seen[0], Effect::Spend(Cost::DELETE)));
            assert!(matches!(next.last(), Effect::Settle { changed } if *changed == is_charged));
        }
    }

    #[test]
    fn a_spent_budget_pauses_the_chore_only_for_a_real_change() {
        for (tried, expected) in [(Reply::AlreadyGone, "ok"), (Reply::Deleted { unverified: false }, "LimitExceeded")] {
            let mut next = Next::new(move |effect| match effect {
                Effect::Spend(_) => Ok(Reply::OverBudget("its budget".into())),
                Effect::TryDelete(_) => Ok(tried.clone()),
                Effect::Exhaust(_) => Err(Fault::new(ErrorKind::LimitExceeded, "")),
                other => panic!("{other:?} got through"),
            });
            assert_eq!(kind(brake().handle(&mut delete("pods", "a"), &mut next)), expected);
        }
    }

    #[test]
    fn a_pause_stops_state_writes_too_but_no_read_and_no_review() {
        let outcome = |mut brake: Brake, mut effect| {
            let paused = |effect: &Effect| match effect {
                Effect::Spend(_) => Err(Fault::new(ErrorKind::Paused, "")),
                _ => Ok(Reply::Done),
            };
            kind(brake.handle(&mut effect, &mut Next::new(paused)))
        };
        assert_eq!(outcome(brake(), swap("key", json!(1))), "Paused");
        assert_eq!(outcome(brake(), get("pods", "a")), "ok");
        assert_eq!(outcome(Brake::new(EventType::Validate, false), swap("key", json!(1))), "ok");
    }
}
