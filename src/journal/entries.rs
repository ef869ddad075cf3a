//! What deletes and writes replace. An entry is stored before its change is sent, and never pushed out by a newer one.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::batches::{Batch, Batches, Kind, off_runtime};
use super::{Found, Search};
use crate::chore::{ChoreName, tenant_of};
use crate::cluster::packed::{Holder, pack};
use crate::effect::{Entry, Kept};
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::quantity::format_bytes;

/// When the journal seems full, it is looked at again this often, since a person may have made room.
const RECHECK_WHEN_FULL: Duration = Duration::from_secs(5);

/// One entry as it is stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Line {
    pub run: String,
    pub chore: ChoreName,
    pub at: Timestamp,
    #[serde(flatten)]
    pub entry: Entry,
}

/// Who looks for entries.
#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    /// Gets them whole, and those of Secrets if they may.
    Person,
    /// Gets only what they are about, since all that they hold could fill its memory.
    Daemon,
}

struct Waiting {
    run: String,
    packed: Vec<u8>,
    stored: oneshot::Sender<Result<(), String>>,
}

type Queue = (ChoreName, Holder);

pub struct Entries {
    batches: Arc<Batches>,
    /// A queue is here for as long as a task stores its entries. Those that come during one write share the next.
    queues: Mutex<HashMap<Queue, Vec<Waiting>>>,
}

impl Entries {
    pub(super) fn new(batches: Arc<Batches>) -> Self {
        Self { batches, queues: Mutex::default() }
    }

    /// Where the entry belongs, or why it may not be kept.
    pub fn holder(&self, entry: &Entry) -> Result<Holder, String> {
        match (entry.is_secret(), self.batches.settings.secrets) {
            (false, _) => Ok(Holder::ConfigMap),
            (true, true) => Ok(Holder::Secret),
            (true, false) => Err("Secrets are kept only with `journal.secrets: true` in the daemon's config".into()),
        }
    }

    /// Returns once the entry is in the cluster. The error says why it is not.
    pub async fn keep(self: &Arc<Self>, line: &Line) -> Result<(), String> {
        let queue = (line.chore.clone(), self.holder(&line.entry)?);
        let text = serde_json::to_string(line).map_err(|error| error.to_string())? + "\n";
        // A line is deeper than its object, and one that can't be read again would only seem to be kept.
        serde_json::from_str::<serde_json::Value>(&text).map_err(|_| "it is nested too deeply")?;
        let (stored, outcome) = oneshot::channel();
        let waiting = Waiting { run: line.run.clone(), packed: pack(text.as_bytes()), stored };
        match self.queues.lock().entry(queue.clone()) {
            Slot::Occupied(mut slot) => slot.get_mut().push(waiting),
            Slot::Vacant(slot) => {
                slot.insert(vec![waiting]);
                tokio::spawn(self.clone().drain(queue));
            }
        }
        outcome.await.unwrap_or_else(|_| Err("the daemon is stopping".into()))
    }

    async fn drain(self: Arc<Self>, queue: Queue) {
        while let Some(mut waiting) = self.take(&queue) {
            let outcome = self.store(&queue, &mut waiting).await;
            let outcome = outcome.map_err(|fault| format!("the journal can't be written: {fault}"));
            for entry in waiting {
                let _ = entry.stored.send(outcome.clone());
            }
        }
    }

    fn take(&self, queue: &Queue) -> Option<Vec<Waiting>> {
        let mut queues = self.queues.lock();
        let waiting = std::mem::take(queues.get_mut(queue)?);
        if waiting.is_empty() {
            queues.remove(queue);
            return None;
        }
        Some(waiting)
    }

    /// Answers the entries that don't fit, and takes them out of `waiting`.
    async fn store(&self, (chore, holder): &Queue, waiting: &mut Vec<Waiting>) -> Result<(), Fault> {
        let batch = |bytes: usize, waiting: &[Waiting]| {
            Batch::new(Kind::Entries, chore, *holder, bytes, waiting.iter().map(|entry| entry.run.as_str()))
        };
        self.batches.refresh(Duration::MAX).await?;
        if batch(waiting.iter().map(|entry| entry.packed.len()).sum(), &[]).size() > self.room(chore) {
            self.batches.refresh(RECHECK_WHEN_FULL).await?;
        }
        let (room, mut bytes) = (self.room(chore), Vec::new());
        for entry in std::mem::take(waiting) {
            if batch(bytes.len() + entry.packed.len(), &[]).size() > room {
                let _ = entry.stored.send(Err(self.explain_full(chore)));
                continue;
            }
            bytes.extend(&entry.packed);
            waiting.push(entry);
        }
        if waiting.is_empty() {
            return Ok(());
        }
        self.batches.create(&batch(bytes.len(), waiting), &bytes).await
    }

    fn room(&self, chore: &ChoreName) -> u64 {
        let mut usage = self.batches.usage(Kind::Entries);
        let (capacity, own) = (self.batches.capacity(Kind::Entries), usage.remove(chore.party()).unwrap_or(0));
        let among_all = room(capacity, own, usage.values().copied().fold(0, u64::saturating_add));
        if chore.tenant().is_none() {
            return among_all;
        }
        // However many tenants there are, they leave half to the installation's own chores.
        usage.retain(|party, _| tenant_of(party).is_some());
        among_all.min(room(capacity / 2, own, usage.into_values().fold(0, u64::saturating_add)))
    }

    fn explain_full(&self, chore: &ChoreName) -> String {
        format!(
            "the journal is full: `{chore}` has used its share of the {} for all; raise `journal.maxSize`, or lower `journal.keep`",
            format_bytes(self.batches.settings.max_size)
        )
    }

    /// From the oldest to the newest.
    pub async fn find(&self, search: &Search, reader: Reader) -> Result<Found<Line>, Fault> {
        let (mut batches, mut problems) = (self.batches.list(Holder::ConfigMap).await?, Vec::new());
        let has_secrets = reader == Reader::Person || self.batches.settings.secrets;
        match OptionFuture::from(has_secrets.then(|| self.batches.list(Holder::Secret))).await.transpose() {
            Ok(secret) => batches.extend(secret.into_iter().flatten()),
            Err(fault) if fault.kind == ErrorKind::Forbidden => problems.push(format!(
                "you may not list Secrets in `{}`, so any that the journal holds are left out",
                self.batches.packed.namespace()
            )),
            Err(fault) => return Err(fault),
        }
        let mut lines = Vec::new();
        for batch in batches.iter().filter(|batch| batch.kind == Kind::Entries && batch.may_hold(search)) {
            let texts = match self.batches.read(batch, search.run.as_deref().unwrap_or_default()).await {
                Ok(texts) => texts,
                Err(fault) if fault.kind == ErrorKind::Invalid => {
                    problems.push(fault.message);
                    continue;
                }
                Err(fault) => return Err(fault),
            };
            for line in off_runtime(move || Vec::from_iter(texts.iter().map(|text| parse(text, reader)))).await? {
                match line {
                    Some(line) => lines.push(line),
                    None => problems.push(format!("an entry in `{}` is damaged", batch.name(0))),
                }
            }
        }
        lines.retain(|line| search.run.as_ref().is_none_or(|run| *run == line.run) && Some(line.at) >= search.since);
        lines.sort_by_key(|line| line.at);
        Ok(Found { items: lines, problems })
    }
}

fn parse(text: &str, reader: Reader) -> Option<Line> {
    let mut line: Line = serde_json::from_str(text).ok()?;
    match &mut line.entry.kept {
        _ if reader == Reader::Person => {}
        Kept::Object(object) => *object = serde_json::Value::Null,
        Kept::Fields(fields) => *fields = Vec::new(),
    }
    Some(line)
}

/// A chore may take half of what the others leave, so however many fill their share, some is left for the next.
fn room(capacity: u64, own: u64, others: u64) -> u64 {
    (capacity.saturating_sub(others) / 2).saturating_sub(own)
}

#[cfg(test)]
mod tests {
    #[test]
    fn chores_that_fill_their_share_leave_room_for_another() {
        let mut used = 0;
        let shares = [(); 4].map(|()| {
            let share = super::room(1600, 0, used);
            assert_eq!(super::room(1600, share, used), 0);
            used += share;
            share
        });
        assert_eq!(shares, [800, 400, 200, 100]);
    }
}
