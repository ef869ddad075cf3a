//! Reads scripts and chore files, compiles them into one snapshot, and swaps it when they change.

use std::sync::Arc;

mod chore;
mod config_maps;
mod edits;
mod folder;
mod kustomize;
mod last_good;
mod news;
pub mod parts;
mod reload;
mod rights;
mod snapshot;
mod sources;
mod tenants;
mod verdicts;
mod versions;

pub use chore::{Chore, load, overrides, read_spec};
pub use edits::{Edit, Rehearser};
pub use folder::{Folders, read};
pub use last_good::stored_chore;
pub use reload::{Options, Refresher};
pub use rights::{Right, missing_rights, rules};
pub use snapshot::{Entry, Snapshot, build};
pub use sources::Sources;
pub use tenants::start;
pub use verdicts::{Findings, TestResult, Verdict, Verdicts};
pub use versions::unpinned_versions;

/// The current snapshot. Whoever holds a chore from an older one keeps that version.
pub type Library = tokio::sync::watch::Receiver<Arc<Snapshot>>;
