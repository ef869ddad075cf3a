//! What chores have deleted and changed, kept in the cluster: entries for undo, and the records of their runs.
//!
//! Both are lines of JSON, stored in batches. `docs/state.md` describes the format.

use std::sync::Arc;

use crate::chore::settings::JournalSettings;
use crate::cluster::Cluster;
use crate::cluster::packed::Packed;

mod batches;
mod entries;
mod records;

pub use entries::{Entries, Line};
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

/// What was found, and what could not be read.
pub struct Found<T> {
    pub items: Vec<T>,
    pub problems: Vec<String>,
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
