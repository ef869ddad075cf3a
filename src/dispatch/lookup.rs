//! Finds runs, in memory and among the stored records of those that changed something.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Dispatcher;
use crate::chore::ChoreName;
use crate::fault::Fault;
use crate::journal::{Found, Search};
use crate::run::{ObjectName, ObjectRef, ObjectSearch, RunRecord, RunStatus};

/// A list is also for looking at a daemon whose API server is in trouble.
const LIST_PATIENCE: Duration = Duration::from_secs(3);
const SEARCH_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct RunFilter {
    pub chore: Option<String>,
    pub status: Option<RunStatus>,
    pub object: Option<ObjectName>,
    pub search: Option<ObjectSearch>,
    pub hides_idle: bool,
    /// But for those that wait for approval.
    pub hides_plans: bool,
    pub limit: usize,
    /// Only the runs of these tenants. `None`: of anyone.
    pub tenants: Option<BTreeSet<String>>,
}

impl RunFilter {
    fn wants(&self, run: &RunRecord) -> bool {
        let is_hidden =
            self.hides_idle && run.is_idle() || self.hides_plans && run.dry_run && run.status != RunStatus::Pending;
        self.status.is_none_or(|status| status == run.status)
            && self.covers(&run.chore)
            && !is_hidden
            && (self.name().is_none() || run.concerns(|object| self.names(object)))
    }

    fn covers(&self, chore: &ChoreName) -> bool {
        self.chore.as_ref().is_none_or(|wanted| wanted == chore.as_str())
            && self.tenants.as_ref().is_none_or(|tenants| chore.tenant().is_some_and(|it| tenants.contains(it)))
    }

    /// True of any object if it names none.
    pub fn names(&self, object: &ObjectRef) -> bool {
        self.object.as_ref().is_none_or(|wanted| wanted.matches(object))
            && self.search.as_ref().is_none_or(|wanted| wanted.matches(object))
    }

    fn name(&self) -> Option<&String> {
        self.object.as_ref().map(|object| &object.name).or(self.search.as_ref().map(|search| &search.name))
    }
}

/// How far back a list of runs goes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Horizon {
    /// From then on it has every run.
    #[schema(value_type = String)]
    pub complete_since: Timestamp,
    /// When the oldest record was stored that it can draw on. Only a list of one chore or one object draws on any.
    #[schema(value_type = Option<String>)]
    pub stored_since: Option<Timestamp>,
    /// Why stored records are missing from it.
    pub problem: Option<String>,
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
        match (self.journal().records.find(&search, id, usize::MAX, Some).await, in_memory) {
            (Ok(mut found), in_memory) if !found.items.is_empty() => {
                let (has_recording, retry) =
                    in_memory.map(|run| (run.has_recording, run.retry.clone())).unwrap_or_default();
                Ok(Some(Arc::new(RunRecord { has_recording, retry, ..as_ended(found.items.remove(0)) })))
            }
            (_, Some(cut)) => Ok(Some(cut)),
            (Ok(_), None) => Ok(self.brakes().plans.get(id).await?.map(|waiting| Arc::new(waiting.record))),
            (Err(fault), None) if fault.code == Some(403) => Ok(None),
            (Err(fault), None) => Err(fault),
        }
    }

    /// The stored runs that belong in a list, beyond the `in_memory` that it has. Only a list of one chore or one
    /// object has any.
    pub async fn stored_runs(&self, filter: &RunFilter, in_memory: usize) -> Result<(Vec<RunRecord>, Horizon), Fault> {
        let (records, wanted) = (&self.journal().records, filter.clone());
        let search = Search { chore: filter.chore.clone(), ..Search::default() };
        let needle = filter.name().map(|name| serde_json::json!(name).to_string()).unwrap_or_default();
        let find = records.find(&search, &needle, filter.limit, move |run| wanted.wants(&run).then_some(run));
        let may_be_stored = matches!(filter.status, None | Some(RunStatus::Succeeded | RunStatus::Failed));
        let found = match &filter.chore {
            _ if filter.object.is_some() => Some(find.await?),
            _ if filter.search.is_some() => Some(within(SEARCH_PATIENCE, find).await),
            Some(chore) if may_be_stored && in_memory < filter.limit => {
                let more = async {
                    let has_more = self.0.history.has_dropped_changes(chore) || records.has_foreign(chore).await;
                    if has_more { find.await } else { Ok(Found::default()) }
                };
                Some(within(LIST_PATIENCE, more).await)
            }
            _ => None,
        };
        let stored_since = found.as_ref().and_then(|_| records.oldest(|chore| filter.covers(chore)));
        let Found { items, problems } = found.unwrap_or_default();
        // A problem can name a batch of any chore that was searched.
        let is_own = filter.tenants.is_none()
            || filter.chore.as_ref().is_some_and(|chore| chore.parse().is_ok_and(|it| filter.covers(&it)));
        let problem =
            problems.into_iter().next().map(|problem| if is_own { problem } else { "some can't be read".into() });
        let complete_since = self.0.history.complete_since(|chore| filter.covers(chore));
        Ok((items, Horizon { complete_since, stored_since, problem }))
    }

    /// Newest first.
    pub fn recent_runs(&self, filter: &RunFilter) -> Vec<Arc<RunRecord>> {
        let runs = self.0.history.list(filter.chore.as_deref(), filter.status, usize::MAX);
        runs.into_iter().filter(|run| filter.wants(run)).take(filter.limit).collect()
    }
}

/// A failure becomes a problem, so that the list still has what is in memory.
async fn within(patience: Duration, find: impl Future<Output = Result<Found<RunRecord>, Fault>>) -> Found<RunRecord> {
    let slow = |_| Err(Fault::unavailable("the API server is slow to answer"));
    let found = tokio::time::timeout(patience, find).await.unwrap_or_else(slow);
    found.unwrap_or_else(|fault| Found { items: Vec::new(), problems: vec![fault.message] })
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
