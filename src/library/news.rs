//! What changed between two snapshots, told in the log and as Events on the ConfigMaps concerned.

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::mpsc;

use super::config_maps::Origins;
use super::{Entry, Snapshot};
use crate::chore::ChoreName;
use crate::cluster::{Cluster, Request};
use crate::diagnostic::Diagnostic;
use crate::encoding::sha256_hex;
use crate::fault::ErrorKind;
use crate::kubernetes;

pub struct Item<'a> {
    chore: Option<&'a str>,
    /// Of the chore, if any version of it runs.
    version: Option<&'a str>,
    files: Vec<&'a str>,
    what: What<'a>,
}

enum What<'a> {
    Loaded,
    Removed,
    Problem(&'a Diagnostic),
}

pub fn between<'a>(before: &'a Snapshot, after: &'a Snapshot) -> Vec<Item<'a>> {
    let version = |entry: &'a Entry| entry.chore.as_ref().map(|chore| chore.version.as_str());
    let item = |name: &'a ChoreName, entry: &'a Entry, what| Item {
        chore: Some(name.as_str()),
        version: version(entry),
        files: entry.files.keys().map(String::as_str).collect(),
        what,
    };
    let mut items = Vec::new();
    for (name, entry) in &after.entries {
        let old = before.entries.get(name);
        let same = old.filter(|old| old.files == entry.files && old.errors == entry.errors);
        let was_rehearsed = old.is_some_and(|old| old.edit.is_some());
        if (same.is_none() || was_rehearsed) && entry.errors.is_empty() && entry.edit.is_none() {
            items.push(item(name, entry, What::Loaded));
        }
        let is_known = |problem| same.is_some_and(|old| old.errors.contains(problem) || old.warnings.contains(problem));
        let problems = entry.errors.iter().chain(&entry.warnings).filter(|problem| !is_known(problem));
        items.extend(problems.map(|problem| item(name, entry, What::Problem(problem))));
    }
    let removed = before.entries.iter().filter(|(name, _)| !after.entries.contains_key(*name));
    items.extend(removed.map(|(name, entry)| item(name, entry, What::Removed)));
    let problems = after.problems.iter().filter(|problem| !before.problems.contains(problem));
    items.extend(problems.map(|problem| Item {
        chore: None,
        version: None,
        files: Vec::new(),
        what: What::Problem(problem),
    }));
    items
}

impl Item<'_> {
    pub fn log(&self) {
        let Self { chore, version, .. } = *self;
        match self.what {
            What::Loaded => tracing::info!(chore, version, "chore loaded"),
            What::Removed => tracing::info!(chore, "chore removed"),
            What::Problem(problem) => {
                let (file, line) = (problem.file.as_str(), problem.line);
                if problem.is_error() {
                    tracing::error!(chore, file, line, running = version, "failed to load: {problem}");
                } else {
                    tracing::warn!(chore, file, line, "{problem}");
                }
            }
        }
    }

    /// One for each ConfigMap that holds a file concerned.
    pub fn events(&self, origins: &Origins) -> Vec<Value> {
        let (chore, version) = (self.chore.unwrap_or_default(), self.version.unwrap_or_default());
        let (reason, message) = match self.what {
            What::Loaded => ("Loaded", format!("Loaded chore {chore}, version {version}")),
            What::Removed => ("Removed", format!("Removed chore {chore}")),
            What::Problem(problem) if self.chore.is_none() => ("LoadProblem", problem.to_string()),
            What::Problem(problem) if !problem.is_error() => ("LoadWarning", format!("Chore {chore}: {problem}")),
            What::Problem(problem) if version.is_empty() => {
                ("LoadFailed", format!("Chore {chore} doesn't run: {problem}"))
            }
            What::Problem(problem) => ("LoadFailed", format!("Chore {chore} stays at version {version}: {problem}")),
        };
        let blamed = if let What::Problem(problem) = self.what { Some(problem.file.as_str()) } else { None };
        let event = |config_map: &Value| {
            let mut event =
                kubernetes::event::manifest(config_map, blamed.is_some(), reason, &message, Timestamp::now());
            // Every replica, and every restart, comes to the same name, so the Event appears once.
            let identity = sha256_hex(format!("{} {message}", config_map["metadata"]).as_bytes());
            event["metadata"]["name"] = format!("kubechore-load-{}", &identity[..20]).into();
            event["metadata"]["generateName"].take();
            event
        };
        origins.holding(self.files.iter().copied().chain(blamed)).map(event).collect()
    }
}

pub async fn publish_events(cluster: Cluster, mut events: mpsc::Receiver<Value>) {
    while let Some(event) = events.recv().await {
        let path = format!("/api/v1/namespaces/{}/events", event["metadata"]["namespace"].as_str().unwrap_or_default());
        match cluster.send(Request::create(path, &event)).await {
            Err(fault) if fault.kind != ErrorKind::AlreadyExists => tracing::warn!("can't publish an Event: {fault}"),
            _ => {}
        }
    }
}
