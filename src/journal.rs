//! What chores have deleted and changed, kept in the cluster: entries for undo, and the records of their runs.
//!
//! Both are lines of JSON, stored in batches. `docs/formats.md` describes the format.

use std::sync::Arc;

use crate::chore::settings::JournalSettings;
use crate::cluster::Cluster;
use crate::cluster::packed::Packed;

mod batches;
mod entries;
mod reach;
mod records;

pub use entries::{Entries, Line, Reader};
pub use reach::Reach;
pub use records::Records;

use batches::Batches;

#[derive(Clone)]
pub struct Journal {
    pub entries: Arc<Entries>,
    pub records: Arc<Records>,
    batches: Arc<Batches>,
}

/// The runs to look for.
#[derive(Debug, Clone, Default)]
pub struct Search {
    pub chore: Option<String>,
    pub run: Option<String>,
    /// What was stored before this may be left out.
    pub since: Option<jiff::Timestamp>,
}

/// Reads the start of a span: a time, or how long ago.
pub fn parse_since(text: &str) -> Result<jiff::Timestamp, String> {
    if text.contains(':') {
        return text.parse().map_err(|_| format!("`{text}` is no time: write it as 2030-03-30T02:30:00Z"));
    }
    Ok(jiff::Timestamp::now().checked_sub(crate::duration::parse(text)?).unwrap_or(jiff::Timestamp::MIN))
}

/// What was found, and what could not be read.
pub struct Found<T> {
    pub items: Vec<T>,
    pub problems: Vec<String>,
}

impl<T> Default for Found<T> {
    fn default() -> Self {
        Self { items: Vec::new(), problems: Vec::new() }
    }
}

impl Journal {
    pub fn new(cluster: Cluster, namespace: &str, settings: JournalSettings) -> Self {
        let batches = Arc::new(Batches::new(Packed::new(cluster, namespace), settings));
        Self {
            entries: Arc::new(Entries::new(batches.clone())),
            records: Arc::new(Records::new(batches.clone())),
            batches,
        }
    }

    /// Removes what is older than `journal.keep`, now and then.
    pub async fn keep_pruned(self) {
        let pause = (self.batches.settings.keep / 4).min(std::time::Duration::from_secs(300));
        let mut is_failing = false;
        loop {
            let pruned = self.batches.prune().await;
            if let (Err(fault), false) = (&pruned, is_failing) {
                tracing::warn!("can't look for old entries in the journal: {fault}");
            }
            is_failing = pruned.is_err();
            tokio::time::sleep(pause).await;
        }
    }
}
