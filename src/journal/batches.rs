//! The journal's objects in the cluster, and the room that they take.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Search;
use crate::chore::settings::JournalSettings;
use crate::chore::{ChoreName, labels_for};
use crate::cluster::packed::{Holder, MAX_BYTES, Metadata, Packed, unpack};
use crate::fault::Fault;

const ENTRIES_LABEL: &str = "kubechore.dev/journal";
const RECORDS_LABEL: &str = "kubechore.dev/runs";
/// Both kinds have it, so one list finds them all.
const BATCH_LABEL: &str = "kubechore.dev/batch";
const CONTENTS_ANNOTATION: &str = "kubechore.dev/contents";
/// Far more than a batch ever has. An annotation that says more is damaged.
const MAX_PARTS: usize = 1000;
/// About what an object costs etcd besides its data.
const OVERHEAD: u64 = 1 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Entries,
    Records,
}

/// What is known of a batch without reading it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    /// A large batch is cut into this many objects.
    pub parts: usize,
    /// Of all parts.
    pub bytes: u64,
    /// The least and the greatest ID of its runs.
    pub runs: [String; 2],
}

#[derive(Debug, Clone)]
pub struct Batch {
    pub id: String,
    pub kind: Kind,
    pub chore: ChoreName,
    pub holder: Holder,
    pub contents: Contents,
    pub created: Timestamp,
    /// This process wrote it.
    pub is_own: bool,
}

impl Batch {
    pub fn new<'a>(
        kind: Kind,
        chore: &ChoreName,
        holder: Holder,
        bytes: usize,
        runs: impl Iterator<Item = &'a str> + Clone,
    ) -> Self {
        let created = Timestamp::now();
        let runs = [runs.clone().min(), runs.max()].map(|run| run.unwrap_or_default().into());
        Self {
            id: format!("{:08x}{:08x}", created.as_second(), fastrand::u32(..)),
            kind,
            chore: chore.clone(),
            holder,
            contents: Contents { parts: bytes.div_ceil(MAX_BYTES), bytes: bytes as u64, runs },
            created,
            is_own: true,
        }
    }

    fn parse(holder: Holder, metadata: &Metadata) -> Option<Self> {
        let kind = if metadata.labels.contains_key(ENTRIES_LABEL) { Kind::Entries } else { Kind::Records };
        let id = metadata.labels.get(BATCH_LABEL)?;
        let batch = Self {
            id: id.clone(),
            kind,
            // The label may hold a shortened name.
            chore: metadata.name.strip_prefix(name_prefix(kind))?.strip_suffix(&format!("-{id}-0"))?.parse().ok()?,
            holder,
            contents: serde_json::from_str(metadata.annotations.get(CONTENTS_ANNOTATION)?).ok()?,
            created: metadata.creation_timestamp,
            is_own: false,
        };
        (*metadata.labels.get(label(kind))? == batch.chore.short() && batch.contents.parts <= MAX_PARTS)
            .then_some(batch)
    }

    pub fn name(&self, part: usize) -> String {
        format!("{}{}-{}-{part}", name_prefix(self.kind), self.chore, self.id)
    }

    fn metadata(&self, part: usize) -> Metadata {
        let mut labels = labels_for(label(self.kind), self.chore.as_str());
        labels.insert(BATCH_LABEL.into(), self.id.clone());
        let annotations = [(CONTENTS_ANNOTATION.into(), serde_json::json!(self.contents).to_string())];
        Metadata { name: self.name(part), labels, annotations: annotations.into(), ..Metadata::default() }
    }

    pub fn size(&self) -> u64 {
        self.contents.bytes.saturating_add(OVERHEAD.saturating_mul(self.contents.parts as u64))
    }

    pub fn may_hold(&self, search: &Search) -> bool {
        let [least, greatest] = &self.contents.runs;
        search.chore.as_ref().is_none_or(|chore| chore == self.chore.as_str())
            && search.run.as_ref().is_none_or(|run| (least..=greatest).contains(&run))
    }
}

fn name_prefix(kind: Kind) -> &'static str {
    if kind == Kind::Entries { "kubechore-journal-" } else { "kubechore-runs-" }
}

fn label(kind: Kind) -> &'static str {
    if kind == Kind::Entries { ENTRIES_LABEL } else { RECORDS_LABEL }
}

/// The batches that this process knows of, with their sums, since each delete asks for those.
#[derive(Default)]
struct Known {
    /// From the oldest to the newest.
    by_id: BTreeMap<String, Batch>,
    /// For each `ChoreName::party`. It is wide enough for any sizes that damaged annotations claim.
    sizes: HashMap<(Kind, String), u128>,
}

impl Known {
    fn insert(&mut self, batch: Batch) {
        self.remove(&batch.id);
        *self.size_of_party(&batch) += u128::from(batch.size());
        self.by_id.insert(batch.id.clone(), batch);
    }

    fn remove(&mut self, id: &str) -> Option<Batch> {
        let batch = self.by_id.remove(id)?;
        *self.size_of_party(&batch) -= u128::from(batch.size());
        Some(batch)
    }

    fn size_of_party(&mut self, batch: &Batch) -> &mut u128 {
        self.sizes.entry((batch.kind, batch.chore.party().into())).or_default()
    }
}

pub struct Batches {
    pub packed: Packed,
    pub settings: JournalSettings,
    known: Mutex<Known>,
    /// When they were last listed, and how that went. Writers share the lock, so no list misses what one adds.
    listed: tokio::sync::RwLock<Option<(Instant, Result<(), Fault>)>>,
}

impl Batches {
    pub fn new(packed: Packed, settings: JournalSettings) -> Self {
        Self { packed, settings, known: Mutex::default(), listed: Default::default() }
    }

    /// How long a batch of records takes in more of them.
    pub fn open_span(&self) -> Duration {
        (self.settings.keep / 4).min(Duration::from_secs(3600))
    }

    /// Records have a quarter of `maxSize`, and entries the rest.
    pub fn capacity(&self, kind: Kind) -> u64 {
        self.settings.max_size / 4 * if kind == Kind::Records { 1 } else { 3 }
    }

    /// What each chore or tenant takes, by `ChoreName::party`.
    pub fn usage(&self, kind: Kind) -> HashMap<String, u64> {
        let known = self.known.lock();
        let sizes = known.sizes.iter().filter(|((of, _), size)| *of == kind && **size > 0);
        sizes.map(|((_, party), size)| (party.clone(), u64::try_from(*size).unwrap_or(u64::MAX))).collect()
    }

    /// From the oldest to the newest.
    pub fn known(&self, wanted: impl Fn(&Batch) -> bool) -> Vec<Batch> {
        self.known.lock().by_id.values().filter(|batch| wanted(batch)).cloned().collect()
    }

    /// Lists them, unless that was done within `max_age`. A failure is not tried again for a second.
    pub async fn refresh(&self, max_age: Duration) -> Result<(), Fault> {
        let recent = |listed: &Option<(Instant, Result<(), Fault>)>| {
            let (at, outcome) = listed.as_ref()?;
            let lasts = if outcome.is_ok() { max_age } else { max_age.min(Duration::from_secs(1)) };
            (at.elapsed() < lasts).then(|| outcome.clone())
        };
        if let Some(outcome) = recent(&*self.listed.read().await) {
            return outcome;
        }
        let mut listed = self.listed.write().await;
        if let Some(outcome) = recent(&listed) {
            return outcome;
        }
        let outcome = self.list_all().await;
        *listed = Some((Instant::now(), outcome.clone()));
        outcome
    }

    async fn list_all(&self) -> Result<(), Fault> {
        let mut all = self.list(Holder::ConfigMap).await?;
        if self.settings.secrets {
            // Without that right no Secret can be stored either, which then says so. All else can be.
            all.extend(self.list(Holder::Secret).await.unwrap_or_default());
        }
        let mut known = self.known.lock();
        let before = std::mem::take(&mut *known);
        for batch in all {
            known.insert(Batch { is_own: before.by_id.get(&batch.id).is_some_and(|batch| batch.is_own), ..batch });
        }
        Ok(())
    }

    pub async fn list(&self, holder: Holder) -> Result<Vec<Batch>, Fault> {
        let listed = self.packed.list(holder, BATCH_LABEL).await?;
        Ok(listed.iter().filter_map(|metadata| Batch::parse(holder, metadata)).collect())
    }

    /// The first part stands for the batch. It is stored first and removed last, so that no part is ever left behind.
    pub async fn create(&self, batch: &Batch, bytes: &[u8]) -> Result<(), Fault> {
        let _listing = self.listed.read().await;
        self.known.lock().insert(batch.clone());
        for (part, bytes) in bytes.chunks(MAX_BYTES).enumerate() {
            let immutable = batch.kind == Kind::Entries;
            if let Err(fault) = self.packed.create(batch.holder, &batch.metadata(part), bytes, immutable).await {
                self.known.lock().remove(&batch.id);
                return Err(fault);
            }
        }
        Ok(())
    }

    /// For a batch of one part. Returns false if it is gone.
    pub async fn replace(&self, batch: &Batch, bytes: &[u8]) -> Result<bool, Fault> {
        let _listing = self.listed.read().await;
        let is_there = self.packed.replace(batch.holder, &batch.metadata(0), bytes).await?;
        let mut known = self.known.lock();
        if let Some(before) = known.remove(&batch.id) {
            known.insert(Batch { contents: batch.contents.clone(), ..before });
        }
        Ok(is_there)
    }

    pub async fn delete(&self, batch: &Batch) -> Result<(), Fault> {
        for part in (0..batch.contents.parts).rev() {
            self.packed.delete(batch.holder, &batch.name(part)).await?;
        }
        self.known.lock().remove(&batch.id);
        Ok(())
    }

    /// Its lines, less those that lack `needle`.
    pub async fn read(&self, batch: &Batch, needle: &str) -> Result<Vec<String>, Fault> {
        let (mut bytes, needle) = (Vec::new(), needle.to_owned());
        for part in 0..batch.contents.parts {
            let read = self.packed.read(batch.holder, &batch.name(part)).await?;
            bytes.extend(read.ok_or_else(|| Fault::invalid(format!("`{}` is missing", batch.name(part))))?);
        }
        let lines = move || Ok(unpack(&bytes)?.lines().filter(|line| line.contains(&needle)).map(Into::into).collect());
        let lines: Result<_, Fault> = off_runtime(lines).await?;
        lines.map_err(|fault| fault.during(format!("`{}`", batch.name(0))))
    }

    pub async fn prune(&self) -> Result<(), Fault> {
        self.refresh(Duration::ZERO).await?;
        let expired = |now: Timestamp| {
            self.known(|batch| {
                let open = if batch.kind == Kind::Records { self.open_span() } else { Duration::ZERO };
                Duration::try_from(now.duration_since(batch.created)).is_ok_and(|age| age > self.settings.keep + open)
            })
        };
        if expired(Timestamp::now()).is_empty() {
            return Ok(());
        }
        // This machine's clock alone must not be enough to empty the journal.
        for batch in expired(self.packed.server_time().await?) {
            self.delete(&batch).await?;
        }
        Ok(())
    }
}

/// Packing takes too long for the thread that fires the triggers.
pub async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Fault::unavailable("the daemon is stopping"))
}
