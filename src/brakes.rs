//! Pauses, budgets and the plans that wait for approval. All three are kept in the cluster.

use std::sync::Arc;

use crate::chore::ChoreName;
use crate::chore::brakes::Pause;
use crate::clock::Clock;
use crate::cluster::Cluster;
use crate::cluster::packed::Packed;
use crate::cluster::state::StateStore;
use crate::fault::{Cause, ErrorKind, Fault};

mod budgets;
mod ledger;
mod pauses;
mod plans;

pub use budgets::{Admitted, Budgets};
pub use pauses::{NAME as PAUSES_NAME, Pauses, Subject};
pub use plans::{Plans, WaitingPlan};

#[derive(Clone)]
pub struct Brakes {
    pub pauses: Pauses,
    pub budgets: Arc<Budgets>,
    pub plans: Plans,
}

impl Brakes {
    pub fn new(cluster: Cluster, namespace: &str, clock: Clock) -> Self {
        Self {
            pauses: Pauses::new(cluster.clone(), namespace, clock.clone()),
            budgets: Arc::new(Budgets::new(StateStore::new(cluster.clone(), namespace), clock)),
            plans: Plans::new(Packed::new(cluster, namespace)),
        }
    }

    /// Pauses one chore, or all. Returns the pause that then holds, and notes. A short one never ends a longer one.
    pub async fn pause(&self, chore: Option<&ChoreName>, asked: Pause) -> Result<(Pause, Vec<String>), Fault> {
        let subject = chore.cloned().map_or(Subject::All, Subject::Chore);
        let outlasts = |held: &Pause| asked.until.is_some_and(|end| held.until.is_none_or(|held| held > end));
        if let Some(longer) = self.pauses.on(&subject).filter(outlasts) {
            return Ok((longer, vec!["this earlier pause lasts longer than yours, so it stays".into()]));
        }
        self.pauses.set(&subject, asked.clone()).await?;
        Ok((Pause { all: chore.is_none(), ..asked }, Vec::new()))
    }

    /// Ends the pause of one chore, or the one on all. A chore whose budget had paused it gets that anew.
    ///
    /// Returns notes, such as one for each chore concerned that another pause still holds.
    pub async fn resume(&self, chore: Option<&ChoreName>) -> Result<Vec<String>, Fault> {
        let mut subjects = vec![chore.cloned().map_or(Subject::All, Subject::Chore)];
        if let Some(chore) = chore.filter(|chore| self.pauses.holds(&Subject::Budget((*chore).clone()))) {
            self.budgets.renew(chore).await?;
            subjects.push(Subject::Budget(chore.clone()));
        }
        let was_paused = subjects.iter().any(|subject| self.pauses.holds(subject));
        self.pauses.lift(&subjects).await?;
        let concerned = chore.map_or_else(|| self.pauses.chores(), |chore| vec![chore.clone()]);
        let still_held = concerned.iter().filter_map(|chore| Some(explain_pause(chore, &self.pauses.of(chore)?)));
        Ok((!was_paused).then(|| "there was no such pause".into()).into_iter().chain(still_held).collect())
    }
}

/// Ends a run of a chore that is paused.
pub fn paused_fault(chore: &ChoreName, pause: &Pause) -> Fault {
    Fault::new(ErrorKind::Paused, explain_pause(chore, pause)).because(Cause::Paused)
}

pub fn explain_pause(chore: &ChoreName, pause: &Pause) -> String {
    format!("`{chore}` is {pause}; `{}` lets it go on", pause.way_out(chore.as_str()))
}
