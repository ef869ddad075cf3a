//! Finds runs, in memory and among the stored records of those that changed something.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Dispatcher;
use crate::fault::Fault;
use crate::journal::Search;
use crate::run::{ObjectName, RunRecord, RunStatus};

/// A list is also for looking at a daemon whose API server is in trouble.
const LIST_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct RunFilter {
    pub chore: Option<String>,
    pub status: Option<RunStatus>,
    pub object: Option<ObjectName>,
    pub limit: usize,
    /// Only the runs of these tenants. `None`: of anyone.
    pub tenants: Option<BTreeSet<String>>,
}

impl RunFilter {
    fn wants(&self, run: &RunRecord) -> bool {
        self.status.is_none_or(|status| status == run.status)
            && self.tenants.as_ref().is_none_or(|tenants| run.chore.tenant().is_some_and(|it| tenants.contains(it)))
            && self.object.as_ref().is_none_or(|object| run.concerns(object))
    }
}

impl Dispatcher {
    /// With all of its changes, if those are stored.
    pub async fn find_run(&self, id: &str) -> Result<Option<Arc<RunRecord>>, Fault> {
        let in_memory = self.0.history.get(id);
        let is_id = id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_id || in_memory.as_ref().is_some_and(|run| !run.truncated || !run.made_changes()) {
            return Ok(in_memory);
        }
        let search = Search { run: Some(id.into()), ..Search::default() };
        match (self.0.runner.journal().records.find(&search, id, usize::MAX, |_| true).await, in_memory) {
            (Ok(mut found), in_memory) if !found.items.is_empty() => {
                let has_recording = in_memory.is_some_and(|run| run.has_recording);
                Ok(Some(Arc::new(RunRecord { has_recording, ..as_ended(found.items.remove(0)) })))
            }
            (_, Some(cut)) => Ok(Some(cut)),
            (Ok(_), None) => Ok(self.brakes().plans.get(id).await?.map(|waiting| Arc::new(waiting.record))),
            (Err(fault), None) if fault.code == Some(403) => Ok(None),
            (Err(fault), None) => Err(fault),
        }
    }

    /// The stored runs that belong in a list, beyond the `in_memory` that it has. Only a list of one chore or one
    /// object has any.
    pub async fn stored_runs(&self, filter: &RunFilter, in_memory: usize) -> Result<Vec<RunRecord>, Fault> {
        let (records, wanted) = (&self.0.runner.journal().records, filter.clone());
        let search = Search { chore: filter.chore.clone(), ..Search::default() };
        let needle =
            filter.object.as_ref().map(|object| serde_json::json!(object.name).to_string()).unwrap_or_default();
        let find = records.find(&search, &needle, filter.limit, move |run| wanted.wants(run));
        if filter.object.is_some() {
            return Ok(find.await?.items);
        }
        let may_be_stored = matches!(filter.status, None | Some(RunStatus::Succeeded | RunStatus::Failed));
        let Some(chore) = filter.chore.as_ref().filter(|_| may_be_stored && in_memory < filter.limit) else {
            return Ok(Vec::new());
        };
        let more = async {
            let has_more = self.0.history.has_dropped_changes(chore) || records.has_foreign(chore).await;
            if has_more { find.await.ok() } else { None }
        };
        Ok(tokio::time::timeout(LIST_PATIENCE, more).await.ok().flatten().map(|found| found.items).unwrap_or_default())
    }

    /// Newest first.
    pub fn recent_runs(&self, filter: &RunFilter) -> Vec<Arc<RunRecord>> {
        let limit = if filter.object.is_some() || filter.tenants.is_some() { usize::MAX } else { filter.limit };
        let mut runs = self.0.history.list(filter.chore.as_deref(), filter.status, limit);
        runs.retain(|run| filter.wants(run));
        runs.truncate(filter.limit);
        runs
    }
}

/// For a stored record of a run that is not under way here.
fn as_ended(run: RunRecord) -> RunRecord {
    if run.status != RunStatus::Running {
        return run;
    }
    let fault = Fault::unavailable(
        "the end of this run was never stored, as after a crash, so its last changes may be missing",
    );
    RunRecord { status: RunStatus::Failed, error: Some(fault.into()), ..run }
}

/// Newest first. Of two records of one run, the one with all of its changes stays.
pub fn merge_runs(mut runs: Vec<Arc<RunRecord>>, stored: Vec<RunRecord>, limit: usize) -> Vec<Arc<RunRecord>> {
    if stored.is_empty() {
        return runs;
    }
    let now = Timestamp::now();
    let in_memory: HashSet<String> = runs.iter().map(|run| run.id.clone()).collect();
    let stored = stored.into_iter().filter(|run| run.status != RunStatus::Running || !in_memory.contains(&run.id));
    runs.extend(stored.map(|run| Arc::new(as_ended(run))));
    runs.sort_by(|a, b| (b.recency(now), &b.id, b.changes.len()).cmp(&(a.recency(now), &a.id, a.changes.len())));
    runs.dedup_by(|a, b| a.id == b.id);
    runs.truncate(limit);
    runs
}
