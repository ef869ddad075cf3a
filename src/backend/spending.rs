//! A live run's calls on its chore's pause and budget.

use super::calls::Calls;
use crate::brakes::{Admitted, Brakes, Subject, explain_pause, paused_fault};
use crate::chore::brakes::{Budget, Cost, Pause};
use crate::chore::{ChoreName, ChoreSpec};
use crate::clock::Clock;
use crate::effect::Reply;
use crate::fault::{Cause, ErrorKind, Fault};

pub struct Spending {
    chore: ChoreName,
    budgets: Vec<Budget>,
    brakes: Brakes,
    clock: Clock,
    /// The run is made by hand, beside any daemon.
    is_manual: bool,
    /// The last refusal may have been for what a daemon has only set aside.
    may_have_room: bool,
    admitted: Option<Admitted>,
    /// A run that is forced never asks to.
    has_spent: bool,
}

impl Spending {
    pub fn new(spec: &ChoreSpec, brakes: Brakes, clock: Clock, is_manual: bool) -> Self {
        let (chore, budgets) = (spec.name.clone(), spec.budgets.clone());
        Self { chore, budgets, brakes, clock, is_manual, may_have_room: false, admitted: None, has_spent: false }
    }

    pub fn spend(&mut self, calls: &Calls, cost: Cost) -> Result<Reply, Fault> {
        self.has_spent = true;
        self.check_pause()?;
        if cost == Cost::default() || self.budgets.is_empty() {
            return Ok(Reply::Done);
        }
        let admission = calls.wait(self.brakes.budgets.admit(&self.chore, &self.budgets, cost))?;
        // That may have had to wait.
        match (admission, self.check_pause()) {
            (admission, Err(paused)) => {
                admission.into_iter().for_each(Admitted::refund);
                Err(paused)
            }
            (Ok(admitted), Ok(())) => {
                self.admitted = Some(admitted);
                Ok(Reply::Done)
            }
            (Err(refusal), Ok(())) => {
                self.may_have_room = self.is_manual && refusal.is_held_elsewhere;
                Ok(Reply::OverBudget(refusal.budget))
            }
        }
    }

    pub fn settle(&mut self, changed: bool) {
        match self.admitted.take() {
            Some(admitted) if !changed => admitted.refund(),
            _ => {}
        }
    }

    /// Returns the fault that ends the run.
    pub fn exhaust(&self, calls: &Calls, budget: &str) -> Fault {
        if self.may_have_room {
            let message = format!(
                "what is left of {budget} is set aside by a daemon: run the chore there with `kubechore trigger`, or \
                 add --force"
            );
            return Fault::new(ErrorKind::LimitExceeded, message).because(Cause::ChangeLimit);
        }
        let (subject, reason) = (Subject::Budget(self.chore.clone()), format!("{budget} is spent"));
        let pause = Pause { by: "budget".into(), reason, since: self.clock.now(), until: None, all: false };
        if !self.brakes.pauses.holds(&subject)
            && let Err(fault) = calls.wait(self.brakes.pauses.set(&subject, pause.clone()))
        {
            tracing::warn!(chore = self.chore.as_str(), "its budget has paused it, and that isn't stored yet: {fault}");
        }
        Fault::new(ErrorKind::LimitExceeded, explain_pause(&self.chore, &pause)).because(Cause::Paused)
    }

    /// For a change that was admitted and has had to wait since. A pause by the budget lets it finish.
    pub fn check_again(&self) -> Result<(), Fault> {
        let pauses = &self.brakes.pauses;
        let pause = pauses.on(&Subject::Chore(self.chore.clone())).or_else(|| pauses.on(&Subject::All));
        pause.filter(|_| self.has_spent).map_or(Ok(()), |pause| Err(paused_fault(&self.chore, &pause)))
    }

    fn check_pause(&self) -> Result<(), Fault> {
        self.brakes.pauses.of(&self.chore).map_or(Ok(()), |pause| Err(paused_fault(&self.chore, &pause)))
    }
}
