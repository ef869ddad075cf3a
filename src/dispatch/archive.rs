//! Stores the latest cron and HTTP runs and failures of each chore, so that they survive a restart.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Dispatcher;
use super::history::is_frequent;
use crate::chore::{ChoreName, EventType};
use crate::cluster::lease::{Fence, Leadership};
use crate::cluster::state::{StateStore, Store};
use crate::cluster::{Cluster, events};
use crate::fault::Fault;
use crate::library::Library;
use crate::run::{RunRecord, RunStatus};

const KEY: &str = "runs";
const RUNS_PER_CATEGORY: usize = 10;
const MAX_RECORD_BYTES: usize = 8 << 10;
const PAUSE_BETWEEN_SAVES: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_EVENTS: Duration = Duration::from_secs(60);
/// How often the leader looks for reviews that failed on other replicas.
const PAUSE_BETWEEN_LOADS: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Archive {
    pub dispatcher: Dispatcher,
    pub state: StateStore,
    /// Where a failed run gets its Event.
    pub cluster: Cluster,
    pub namespace: String,
}

/// The last run of each chore that had an Event, and when.
type Announced = HashMap<ChoreName, (String, Instant)>;

impl Archive {
    /// Saves until `stop`, and once more then.
    pub async fn save(self, stop: CancellationToken) {
        let history = self.dispatcher.history();
        let (mut unsaved, mut announced, mut last_problem) = (BTreeSet::new(), Announced::new(), None);
        loop {
            if unsaved.is_empty() {
                stop.run_until_cancelled(history.worth_saving.notified()).await;
            }
            let is_last = stop.is_cancelled();
            unsaved.extend(history.take_unsaved());
            let mut problem = None;
            for chore in std::mem::take(&mut unsaved) {
                self.announce_failure(&chore, &mut announced).await;
                if let Err(fault) = self.save_chore(&chore).await {
                    problem = Some(fault.kind);
                    if last_problem != problem {
                        let chore = chore.as_str();
                        tracing::warn!(chore, "can't store the run history, so a restart would lose it: {fault}");
                    }
                    unsaved.insert(chore);
                }
            }
            if is_last {
                return;
            }
            last_problem = problem;
            let pause = if problem.is_some() { 5 * PAUSE_BETWEEN_SAVES } else { PAUSE_BETWEEN_SAVES };
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
    }

    /// Loads the stored runs at the start of each term as leader. `adhoc` is `None` if ad-hoc scripts are off.
    pub async fn load(self, leadership: Leadership, mut library: Library, adhoc: Option<ChoreName>, has_peers: bool) {
        loop {
            let fence = leadership.elected().await;
            self.dispatcher.history().begin_term();
            let mut loaded = BTreeSet::new();
            while fence.is_open() {
                let snapshot = library.borrow_and_update().clone();
                for chore in snapshot.entries.keys().chain(&adhoc) {
                    if (!loaded.contains(chore) || has_peers && self.reviews(chore))
                        && let Ok(reading) = self.store(chore).read(KEY).await
                    {
                        self.dispatcher.history().adopt(records(reading.value));
                        if loaded.insert(chore.clone()) {
                            self.restore_failures(chore);
                        }
                    }
                }
                tokio::select! {
                    _ = tokio::time::timeout(PAUSE_BETWEEN_LOADS, leadership.deposed(&fence)) => {}
                    // Tenants' chores come after the start.
                    Ok(()) = library.changed() => {}
                }
            }
        }
    }

    /// A slot or a request that failed before a restart is still the last of its kind, and the next may be a day away.
    fn restore_failures(&self, chore: &ChoreName) {
        let runs = self.dispatcher.history().list(Some(chore.as_str()), None, usize::MAX);
        let status = self.dispatcher.conditions().status;
        let loaded = self.dispatcher.loaded(chore);
        for run in runs.iter().rev().filter(|run| run.event == EventType::Cron || run.event.is_call()) {
            let unedited = loaded.as_ref().filter(|chore| chore.version == run.version);
            status.observe(run, unedited.map_or("", |chore| &chore.behaviour), false);
        }
    }

    fn reviews(&self, chore: &ChoreName) -> bool {
        self.dispatcher.loaded(chore).is_some_and(|chore| chore.spec.has_webhook())
    }

    fn store(&self, chore: &ChoreName) -> Store {
        self.state.internal("history", chore)
    }

    /// Merges with what is stored, so any replica may save, and none needs to be the leader.
    async fn save_chore(&self, chore: &ChoreName) -> Result<(), Fault> {
        let store = self.store(chore);
        loop {
            let reading = store.read(KEY).await?;
            let mut all = records(reading.value);
            let mut own = self.dispatcher.history().list(Some(chore.as_str()), None, usize::MAX);
            own.retain(|record| {
                !matches!(record.status, RunStatus::Running | RunStatus::Pending) && !is_frequent(record)
            });
            let has_failed = |record: &RunRecord| record.status == RunStatus::Failed;
            for failed in [true, false] {
                for record in own.iter().filter(|record| has_failed(record) == failed).take(RUNS_PER_CATEGORY) {
                    if all.iter().all(|stored| stored.id != record.id) {
                        all.push(RunRecord { has_recording: false, ..record.cut_to(MAX_RECORD_BYTES) });
                    }
                }
            }
            let now = Timestamp::now();
            all.sort_by_key(|record| std::cmp::Reverse(record.recency(now)));
            let mut counts = [0; 2];
            all.retain(|record| {
                let count = &mut counts[usize::from(has_failed(record))];
                *count += 1;
                *count <= RUNS_PER_CATEGORY
            });
            if store.swap(KEY, reading.shard_version.as_deref(), Some(&json!(all)), &Fence::open()).await? {
                return Ok(());
            }
        }
    }

    async fn announce_failure(&self, chore: &ChoreName, announced: &mut Announced) {
        let failed = self.dispatcher.history().list(Some(chore.as_str()), Some(RunStatus::Failed), 1);
        let Some((record, error)) = failed.first().and_then(|record| Some((record, record.error.as_ref()?))) else {
            return;
        };
        let is_announced = |(id, at): &(String, Instant)| *id == record.id || at.elapsed() < PAUSE_BETWEEN_EVENTS;
        // A failure with no recording was loaded from the store, and is old news.
        if !record.has_recording || chore.is_adhoc() || announced.get(chore).is_some_and(is_announced) {
            return;
        }
        announced.insert(chore.clone(), (record.id.clone(), Instant::now()));
        let metadata = json!({"name": format!("kubechore-history-{chore}"), "namespace": self.namespace});
        let about = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        let message = format!("chore {chore}: run {} failed: {error}", record.id);
        if let Err(fault) = events::publish(&self.cluster, &about, true, "RunFailed", &message).await {
            tracing::warn!(chore = chore.as_str(), "can't publish an Event for the failed run: {fault}");
        }
    }
}

fn records(stored: Option<Value>) -> Vec<RunRecord> {
    let Some(Value::Array(stored)) = stored else { return Vec::new() };
    stored.into_iter().filter_map(|record| serde_json::from_value(record).ok()).collect()
}
