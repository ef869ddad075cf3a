//! Ends a run at its deadline or at a limit on what it changes, and lets only the leader change anything.

use self::rewrites::Rewrites;
use super::Layer;
use super::unchanged::{Trial, pass_if_unchanged};
use crate::chore::Limits;
use crate::cluster::lease::Fence;
use crate::effect::{Effect, Handler, Reply, StateCall};
use crate::encoding::sha256_hex;
use crate::fault::{Cause, ErrorKind, Fault};
use crate::run::{Deadline, Deleted};

mod rewrites;
#[cfg(test)]
mod tests;

pub struct Limit {
    limits: Limits,
    deadline: Deadline,
    fence: Fence,
    writes: u64,
    deletes: u64,
    /// By earlier attempts. To repeat one of those costs nothing, since a retry has to be able to.
    deleted_before: Deleted,
    deleted: Deleted,
    rewrites: Rewrites,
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
        let reply = self.within_limits(effect, next);
        self.ended_by = reply.as_ref().err().filter(|fault| fault.kind.is_fatal()).cloned();
        reply
    }
}

impl Limit {
    pub fn new(limits: Limits, deadline: Deadline, fence: Fence, deleted_before: Deleted) -> Self {
        Self {
            limits,
            deadline,
            fence,
            writes: 0,
            deletes: deleted_before.values().sum(),
            deleted_before,
            deleted: Deleted::new(),
            rewrites: Rewrites::new(limits.state_bytes),
            ended_by: None,
        }
    }

    /// By this attempt and the earlier ones.
    pub fn deleted(&self) -> Deleted {
        let mut all = self.deleted_before.clone();
        for (target, count) in &self.deleted {
            all.insert(target.clone(), all.get(target).map_or(*count, |before| *before.max(count)));
        }
        all
    }

    fn within_limits(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        self.deadline.check()?;
        if effect.is_change() {
            self.fence.check()?;
        }
        match effect {
            Effect::Write(_) if self.writes >= self.limits.writes => self.write_if_unchanged(effect, next),
            Effect::Write(write) => {
                let will_retry = write.options.will_retry;
                let reply = next.handle(effect);
                let is_free = match &reply {
                    Ok(Reply::Written(written)) => !written.changed,
                    // All the attempts of one `update` count as one write.
                    Err(fault) => fault.kind == ErrorKind::Conflict && will_retry,
                    Ok(_) => false,
                };
                self.writes += u64::from(!is_free);
                reply
            }
            Effect::Delete(delete) => {
                let uid = delete.before.metadata("uid");
                self.delete(format!("{} {uid}", delete.target.key(&delete.object.name)), effect, next)
            }
            Effect::Http(call) if call.method == "DELETE" => {
                let body = call.body.as_ref().map(|body| sha256_hex(&body.bytes())).unwrap_or_default();
                self.delete(format!("{} {body}", call.url), effect, next)
            }
            Effect::Http(call) if !call.is_read() => {
                self.spend_write()?;
                next.handle(effect)
            }
            Effect::State(_) => self.rewrites.handle(effect, next),
            _ => next.handle(effect),
        }
    }

    /// With no write left, one that would change nothing may still go.
    fn write_if_unchanged(&self, write: &Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        match pass_if_unchanged(write, next) {
            Trial::Passed(reply) => reply,
            Trial::Failed(fault) if fault.kind.is_fatal() || fault.kind == ErrorKind::Unavailable => Err(fault),
            Trial::Failed(_) | Trial::WouldChange => Err(self.too_many_writes()),
        }
    }

    fn delete(&mut self, target: String, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        let is_new = self.deleted.get(&target) >= self.deleted_before.get(&target);
        if is_new && self.deletes >= self.limits.deletes {
            let counting = match self.deleted_before.values().sum::<u64>() {
                0 => String::new(),
                count => format!(", counting the {count} of its earlier attempts"),
            };
            return Err(reached(format!("tried more than {} deletes{counting}", self.limits.deletes), "deletes"));
        }
        self.spend_write()?;
        self.deletes += u64::from(is_new);
        let reply = next.handle(effect);
        if effect.may_have_changed(&reply) {
            *self.deleted.entry(target).or_default() += 1;
        }
        reply
    }

    fn spend_write(&mut self) -> Result<(), Fault> {
        if self.writes >= self.limits.writes {
            return Err(self.too_many_writes());
        }
        self.writes += 1;
        Ok(())
    }

    fn too_many_writes(&self) -> Fault {
        reached(format!("tried more than {} writes", self.limits.writes), "writes")
    }
}

fn reached(deed: String, limit: &str) -> Fault {
    let message = format!("the run {deed}: if that is intended, raise `limits.{limit}`");
    Fault::new(ErrorKind::LimitExceeded, message).because(Cause::ChangeLimit)
}
