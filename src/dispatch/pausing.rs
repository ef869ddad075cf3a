//! What a pause does to the runs that wait and to those that are under way.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Dispatcher;
use crate::brakes::paused_fault;
use crate::chore::ChoreName;
use crate::chore::brakes::Pause;

/// A run gets this long to have the answer to a write that has left, so that its record can be sure of that.
const GRACE: Duration = Duration::from_millis(600);

impl Dispatcher {
    pub fn pause_of(&self, chore: &ChoreName) -> Option<Pause> {
        self.brakes().pauses.of(chore)
    }

    pub async fn resumed(&self, chore: &ChoreName) {
        self.brakes().pauses.resumed(chore).await;
    }

    /// Keeps the watch events of paused chores in the queue, and ends their runs.
    pub async fn enforce_pauses(self) {
        let (mut held, mut library) = (BTreeSet::new(), self.0.library.clone());
        loop {
            let changed = self.brakes().pauses.until(|| Some(self.paused_chores()).filter(|paused| *paused != held));
            let paused = tokio::select! {
                paused = changed => paused,
                Ok(()) = library.changed() => continue,
            };
            for chore in paused.difference(&held) {
                let pause = self.pause_of(chore).map(|pause| pause.to_string());
                tracing::warn!(chore = chore.as_str(), "{}", pause.unwrap_or_default());
            }
            for chore in held.difference(&paused) {
                tracing::info!(chore = chore.as_str(), "no longer paused");
            }
            self.0.pools.backlog.hold(&paused);
            held = paused;
            tokio::spawn(self.clone().end_paused_runs());
        }
    }

    fn paused_chores(&self) -> BTreeSet<ChoreName> {
        let snapshot = self.0.library.borrow().clone();
        let known = snapshot.entries.keys().cloned().chain([ChoreName::adhoc()]);
        known.filter(|chore| self.pause_of(chore).is_some()).collect()
    }

    async fn end_paused_runs(self) {
        tokio::time::sleep(GRACE).await;
        self.0.history.cut_short(|run| {
            let pause = self.pause_of(&run.chore)?;
            (!run.dry_run && !run.event.is_webhook()).then(|| paused_fault(&run.chore, &pause))
        });
    }
}
