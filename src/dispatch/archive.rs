//! Stores the latest cron and HTTP runs and failures of each chore, so that they survive a restart.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::history::Shelf;
use super::{ADHOC, Dispatcher};
use crate::chore::TriggerKind;
use crate::cluster::events;
use crate::cluster::lease::{Fence, Leadership};
use crate::cluster::state::Store;
use crate::fault::Fault;
use crate::library::Library;
use crate::run::{RunRecord, RunStatus};

const KEY: &str = "runs";
const RUNS_PER_SHELF: usize = 10;
const MAX_RECORD_BYTES: usize = 8 << 10;
const PAUSE_BETWEEN_SAVES: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_EVENTS: Duration = Duration::from_secs(60);
/// How often the leader looks for reviews that failed on other replicas.
const PAUSE_BETWEEN_LOADS: Duration = Duration::from_secs(15);

/// Saves until `stop`, and once more then.
pub async fn save(dispatcher: Dispatcher, stop: CancellationToken) {
    let mut unsaved = BTreeSet::new();
    let mut announced = HashMap::new();
    let mut last_problem = None;
    loop {
        if unsaved.is_empty() {
            stop.run_until_cancelled(dispatcher.history().worth_saving.notified()).await;
        }
        let is_last = stop.is_cancelled();
        unsaved.extend(dispatcher.history().take_unsaved());
        let mut problem = None;
        for chore in std::mem::take(&mut unsaved) {
            announce_failure(&dispatcher, &chore, &mut announced).await;
            if let Err(fault) = save_chore(&dispatcher, &chore).await {
                problem = Some(fault.kind);
                if last_problem != problem {
                    tracing::warn!(chore, "can't store the run history, so a restart would lose it: {fault}");
                }
                unsaved.insert(chore);
            }
        }
        if is_last {
            return;
        }
        last_problem = problem;
        stop.run_until_cancelled(tokio::time::sleep(PAUSE_BETWEEN_SAVES * if problem.is_some() { 5 } else { 1 })).await;
    }
}

/// Loads the stored runs at the start of each term as leader.
pub async fn load(dispatcher: Dispatcher, leadership: Leadership, library: Library, has_peers: bool) {
    loop {
        let fence = leadership.elected().await;
        let mut loaded = BTreeSet::new();
        while fence.is_open() {
            let snapshot = library.borrow().clone();
            let reviews = |name: &str| {
                let triggers =
                    snapshot.entries.get(name).and_then(|entry| entry.chore.as_ref()).map(|chore| &chore.spec.triggers);
                triggers.into_iter().flatten().any(|trigger| matches!(trigger.kind, TriggerKind::Admission(_)))
            };
            let adhoc = dispatcher.runner().services().settings.adhoc.as_ref().map(|_| ADHOC);
            for chore in snapshot.entries.keys().map(String::as_str).chain(adhoc) {
                if (!loaded.contains(chore) || has_peers && reviews(chore))
                    && let Ok(reading) = store(&dispatcher, chore).read(KEY).await
                {
                    dispatcher.history().adopt(records(reading.value));
                    loaded.insert(chore.to_owned());
                }
            }
            let _ = tokio::time::timeout(PAUSE_BETWEEN_LOADS, leadership.deposed(&fence)).await;
        }
    }
}

fn store(dispatcher: &Dispatcher, chore: &str) -> Store {
    dispatcher.runner().services().state.internal("history", chore)
}

fn records(stored: Option<Value>) -> Vec<RunRecord> {
    let Some(Value::Array(stored)) = stored else { return Vec::new() };
    stored.into_iter().filter_map(|record| serde_json::from_value(record).ok()).collect()
}

/// Merges with what is stored, so any replica may save, and none needs to be the leader.
async fn save_chore(dispatcher: &Dispatcher, chore: &str) -> Result<(), Fault> {
    let store = store(dispatcher, chore);
    loop {
        let reading = store.read(KEY).await?;
        let mut all = records(reading.value.clone());
        let own = dispatcher.history().list(Some(chore), None, usize::MAX);
        for shelf in [Shelf::Failed, Shelf::Requested] {
            let newest = own.iter().filter(|record| record.status != RunStatus::Running && Shelf::of(record) == shelf);
            for record in newest.take(RUNS_PER_SHELF) {
                if all.iter().all(|stored| stored.id != record.id) {
                    all.push(RunRecord { has_recording: false, ..record.cut_to(MAX_RECORD_BYTES) });
                }
            }
        }
        all.sort_by_key(|record| std::cmp::Reverse(record.started_at));
        let mut counts = [0; 3];
        all.retain(|record| {
            counts[Shelf::of(record) as usize] += 1;
            counts[Shelf::of(record) as usize] <= RUNS_PER_SHELF
        });
        if store.swap(KEY, &reading, Some(&json!(all)), &Fence::open()).await? {
            return Ok(());
        }
    }
}

/// `announced` has the last run that each chore had an Event for, and when.
async fn announce_failure(dispatcher: &Dispatcher, chore: &str, announced: &mut HashMap<String, (String, Instant)>) {
    let Some(record) = dispatcher.history().list(Some(chore), Some(RunStatus::Failed), 1).pop() else { return };
    // A failure with no recording was loaded from the store, and is old news.
    let Some(error) = record.error.as_ref().filter(|_| record.has_recording && chore != ADHOC) else { return };
    if announced.get(chore).is_some_and(|(id, at)| *id == record.id || at.elapsed() < PAUSE_BETWEEN_EVENTS) {
        return;
    }
    announced.insert(chore.into(), (record.id.clone(), Instant::now()));
    let services = dispatcher.runner().services();
    let metadata = json!({"name": format!("kubechore-history-{chore}"), "namespace": services.namespace});
    let about = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let message = format!("chore {chore}: run {} failed: {error}", record.id);
    if let Err(fault) = events::publish(services.clusters.local(), &about, true, "RunFailed", &message).await {
        tracing::warn!(chore, "can't publish an Event for the failed run: {fault}");
    }
}
