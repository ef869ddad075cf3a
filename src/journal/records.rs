//! The records of the runs that changed something, each with all of its changes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::batches::{Batch, Batches, Contents, Kind, off_runtime};
use super::{Found, Search};
use crate::chore::ChoreName;
use crate::cluster::packed::{Holder, pack, unpack};
use crate::fault::{ErrorKind, Fault};
use crate::run::{RunRecord, RunStatus};
use crate::status::{StatusRegistry, Topic};

/// Of one record's logs, diffs and result.
const DETAIL_BYTES: usize = 256 << 10;
/// A batch takes in more records until their text is this long. So a chore that runs seldom makes few objects.
const OPEN_BYTES: usize = 256 << 10;
/// Of one chore. Past it, while the cluster takes none, further records are lost.
const MAX_UNSAVED_BYTES: usize = 4 << 20;
const PAUSE_BETWEEN_SAVES: Duration = Duration::from_secs(2);

pub struct Records {
    batches: Arc<Batches>,
    /// They stay here until they are stored, so a search never misses one.
    unsaved: Mutex<BTreeMap<ChoreName, Unsaved>>,
    arrived: Notify,
    /// Only a daemon removes records, since a command may lack the config that says how many are wanted.
    is_bounded: AtomicBool,
    open: tokio::sync::Mutex<BTreeMap<ChoreName, Open>>,
}

#[derive(Clone, Default)]
struct Unsaved {
    runs: Vec<String>,
    text: String,
}

struct Open {
    batch: Batch,
    packed: Vec<u8>,
    text_bytes: usize,
    since: Instant,
}

impl Records {
    pub(super) fn new(batches: Arc<Batches>) -> Self {
        Self {
            batches,
            unsaved: Mutex::default(),
            arrived: Notify::new(),
            is_bounded: false.into(),
            open: Default::default(),
        }
    }

    /// Returns false if the record is lost, because too many wait to be stored.
    pub fn add(&self, record: &RunRecord) -> bool {
        let mut stored = RunRecord { has_recording: false, ..record.clone() };
        // Nobody asked for a watch run's result, and it is mostly the whole object that the script last wrote.
        if record.event.is_watch() {
            stored.result = Default::default();
        }
        if stored.size() > DETAIL_BYTES {
            stored = stored.cut_details_to(DETAIL_BYTES);
        }
        let line = serde_json::to_string(&stored);
        let mut all = self.unsaved.lock();
        let unsaved = all.entry(record.chore.clone()).or_default();
        let (Ok(line), true) = (line, unsaved.text.len() < MAX_UNSAVED_BYTES) else { return false };
        unsaved.runs.push(record.id.clone());
        unsaved.text.extend([&line, "\n"]);
        self.arrived.notify_one();
        true
    }

    /// Saves until `stop`, and once more then.
    pub async fn keep_saved(self: Arc<Self>, status: StatusRegistry, stop: CancellationToken) {
        self.is_bounded.store(true, Ordering::Relaxed);
        while !stop.is_cancelled() {
            stop.run_until_cancelled(self.gather()).await;
            for (chore, outcome) in self.save().await {
                let Err(fault) = outcome else {
                    status.withdraw(&chore, Topic::Records);
                    continue;
                };
                status.notify(&chore, Topic::Records, |_| {
                    format!("the records of its changes can't be stored, so a restart would lose them: {fault}")
                });
                self.arrived.notify_one();
            }
        }
        self.save().await;
    }

    /// Waits for a record, and then for more. A flood ends that early, so that it doesn't fill up what may wait.
    async fn gather(&self) {
        self.arrived.notified().await;
        for _ in 0..8 {
            tokio::time::sleep(PAUSE_BETWEEN_SAVES / 8).await;
            if self.unsaved.lock().values().any(|unsaved| unsaved.text.len() > MAX_UNSAVED_BYTES / 4) {
                return;
            }
        }
    }

    /// One chore's failure doesn't keep the others from being saved.
    pub async fn save(&self) -> Vec<(ChoreName, Result<(), Fault>)> {
        let (mut open, mut outcomes) = (self.open.lock().await, Vec::new());
        open.retain(|_, open| open.since.elapsed() < self.batches.open_span());
        let chores: Vec<ChoreName> = self.unsaved.lock().keys().cloned().collect();
        for chore in chores {
            let taken = self.unsaved.lock().get(&chore).cloned().unwrap_or_default();
            let stored = self.store(&chore, &taken, open.remove(&chore)).await;
            let outcome = stored.map(|stored| {
                self.forget(&chore, &taken);
                if stored.text_bytes < OPEN_BYTES {
                    open.insert(chore.clone(), stored);
                }
            });
            outcomes.push((chore, outcome));
        }
        outcomes
    }

    fn forget(&self, chore: &ChoreName, saved: &Unsaved) {
        let mut all = self.unsaved.lock();
        let Some(mut unsaved) = all.remove(chore) else { return };
        if unsaved.runs.len() > saved.runs.len() {
            let (runs, text) = (unsaved.runs.split_off(saved.runs.len()), unsaved.text.split_off(saved.text.len()));
            all.insert(chore.clone(), Unsaved { runs, text });
        }
    }

    async fn store(&self, chore: &ChoreName, unsaved: &Unsaved, open: Option<Open>) -> Result<Open, Fault> {
        self.batches.refresh(Duration::MAX).await?;
        let new_batch = |bytes: usize, earlier: &[String]| {
            Batch::new(
                Kind::Records,
                chore,
                Holder::ConfigMap,
                bytes,
                unsaved.runs.iter().chain(earlier).map(String::as_str),
            )
        };
        // In a small journal, the oldest records can only make room if they are in batches of their own.
        let most_open = self.batches.capacity(Kind::Records) as usize / 8;
        if let Some(mut open) = open.filter(|open| unsaved.text.len() < OPEN_BYTES && open.packed.len() < most_open) {
            let text = unsaved.text.clone();
            open.packed =
                off_runtime(move || Ok::<_, Fault>(pack((unpack(&open.packed)? + text.as_str()).as_bytes()))).await??;
            let contents: Contents = new_batch(open.packed.len(), &open.batch.contents.runs).contents;
            (open.batch.contents, open.text_bytes) = (contents, open.text_bytes + unsaved.text.len());
            if self.batches.replace(&open.batch, &open.packed).await? {
                self.make_room(&open.batch).await;
                return Ok(open);
            }
        }
        let text = unsaved.text.clone();
        let packed = off_runtime(move || pack(text.as_bytes())).await?;
        let batch = new_batch(packed.len(), &[]);
        self.batches.create(&batch, &packed).await?;
        self.make_room(&batch).await;
        Ok(Open { batch, packed, text_bytes: unsaved.text.len(), since: Instant::now() })
    }

    /// The oldest records of the chore or tenant that has the most go first, so a busy chore pushes out only its own.
    async fn make_room(&self, newest: &Batch) {
        while self.is_bounded.load(Ordering::Relaxed) {
            let usage = self.batches.usage(Kind::Records);
            if usage.values().sum::<u64>() <= self.batches.capacity(Kind::Records) {
                return;
            }
            let others = self.batches.known(|batch| batch.kind == Kind::Records && batch.id != newest.id);
            let largest = usage.iter().max_by_key(|(_, used)| **used).map(|(party, _)| party.as_str());
            let Some(oldest) = others.iter().find(|batch| Some(batch.chore.party()) == largest) else { return };
            if let Err(fault) = self.batches.delete(oldest).await {
                return tracing::warn!("can't remove old run records: {fault}");
            }
        }
    }

    /// Whether some of the chore's records were stored by another process, as of the last time that they were listed.
    pub async fn has_foreign(&self, chore: &str) -> bool {
        let is_foreign = |batch: &Batch| batch.kind == Kind::Records && !batch.is_own && batch.chore.as_str() == chore;
        self.batches.refresh(Duration::MAX).await.is_ok() && !self.batches.known(is_foreign).is_empty()
    }

    /// When the oldest records of these chores were stored, as of the last time that they were listed.
    pub fn oldest(&self, is_meant: impl Fn(&ChoreName) -> bool) -> Option<Timestamp> {
        let batches = self.batches.known(|batch| batch.kind == Kind::Records && is_meant(&batch.chore));
        batches.iter().map(|batch| batch.created).min()
    }

    /// About the newest `limit` records that `keep` gives. Those hold the text `needle`, which spares parsing the rest.
    pub async fn find(
        &self,
        search: &Search,
        needle: &str,
        limit: usize,
        keep: impl Fn(RunRecord) -> Option<RunRecord> + Clone + Send + 'static,
    ) -> Result<Found<RunRecord>, Fault> {
        let parse = async |lines: Vec<String>| {
            let (search, keep) = (search.clone(), keep.clone());
            let is_wanted = move |record: &RunRecord| {
                search.chore.as_ref().is_none_or(|chore| chore == record.chore.as_str())
                    && search.run.as_ref().is_none_or(|run| *run == record.id)
            };
            let records = lines.into_iter().rev().filter_map(|line| serde_json::from_str(&line).ok());
            off_runtime(move || records.filter(is_wanted).filter_map(keep).take(limit).collect::<Vec<RunRecord>>())
                .await
        };
        let unsaved: Vec<String> = {
            let all = self.unsaved.lock();
            all.values()
                .flat_map(|unsaved| unsaved.text.lines())
                .filter(|line| line.contains(needle))
                .map(Into::into)
                .collect()
        };
        let (mut items, mut problems) = (parse(unsaved).await?, Vec::new());
        if items.len() < limit {
            self.batches.refresh(Duration::ZERO).await?;
        }
        let is_recent =
            |batch: &Batch| search.since.is_none_or(|since| since.duration_since(batch.created).as_secs() <= 3600);
        for batch in self
            .batches
            .known(|batch| batch.kind == Kind::Records && batch.may_hold(search) && is_recent(batch))
            .iter()
            .rev()
        {
            if items.len() >= limit {
                break;
            }
            match self.batches.read(batch, needle).await {
                Ok(lines) => items.extend(parse(lines).await?),
                Err(fault) if fault.kind == ErrorKind::Invalid => problems.push(fault.message),
                Err(fault) => return Err(fault),
            }
        }
        Ok(Found { items: one_for_each_run(items), problems })
    }
}

/// `records` come from the newest to the oldest. A long run has a `running` one for each part of its changes, and those
/// make way for its final one. That can be there twice, since a write whose answer was lost is made again.
fn one_for_each_run(records: Vec<RunRecord>) -> Vec<RunRecord> {
    let (mut whole, mut places) = (Vec::<RunRecord>::new(), HashMap::new());
    for mut record in records {
        let place = *places.entry(record.id.clone()).or_insert(whole.len());
        match whole.get_mut(place) {
            None => whole.push(record),
            Some(known) if known.status != RunStatus::Running => {}
            Some(known) if record.status != RunStatus::Running => *known = record,
            Some(known) => {
                record.changes.append(&mut known.changes);
                *known = record;
            }
        }
    }
    whole
}
