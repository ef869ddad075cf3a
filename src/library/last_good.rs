//! Keeps each chore's last good files in a ConfigMap of its own, so that a restart survives a broken edit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Map, json};

use super::{Entry, Library, Snapshot, Sources, load};
use crate::chore::settings::Settings;
use crate::chore::{ChoreName, TENANT_LABEL, labels_for};
use crate::cluster::packed::FORMAT_LABEL;
use crate::cluster::{Cluster, Request};
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::{Api, ListOptions, Object, decode};

/// Its value is the chore's name.
pub const LABEL: &str = "kubechore.dev/last-good";
/// Of a daemon that reads only folders. It keeps the chores that are rehearsed, and leaves all other files alone.
const FOLDER_LABEL: &str = "kubechore.dev/from-folder";
const FORMAT: &str = "1";
const NAME_PREFIX: &str = "kubechore-last-good-";
const RETRY: Duration = Duration::from_secs(5);

/// The chore whose files an object with these labels holds. A daemon that reads ConfigMaps stores every chore so.
pub fn stored_chore(labels: &BTreeMap<String, String>) -> Option<&str> {
    labels.get(LABEL).filter(|_| !labels.contains_key(FOLDER_LABEL)).map(String::as_str)
}

type Files = BTreeMap<String, String>;

pub struct Store {
    cluster: Cluster,
    api: Arc<Api>,
    namespace: String,
    from_folders: bool,
    /// By chore, what this replica last saw or put there.
    saved: BTreeMap<ChoreName, Files>,
}

impl Store {
    /// Also returns what is stored, by chore.
    pub async fn open(
        cluster: Cluster,
        namespace: &str,
        from_folders: bool,
        tenant: Option<&str>,
    ) -> Result<(Self, BTreeMap<ChoreName, Files>), Fault> {
        let api = cluster.resolve(&ResourceName::new("configmaps", "")).await?;
        let label = if from_folders { FOLDER_LABEL } else { LABEL };
        let owner = tenant.map_or(format!("!{TENANT_LABEL}"), |tenant| format!("{TENANT_LABEL}={tenant}"));
        let label_selector = format!("{label},{FORMAT_LABEL}={FORMAT},{owner}");
        let options = ListOptions { label_selector, ..Default::default() };
        let mut saved = BTreeMap::new();
        let visit = |object: Object| {
            let config_map: ConfigMap = decode(&object.json).unwrap_or_default();
            let chore = object.name.strip_prefix(NAME_PREFIX).and_then(|name| name.parse::<ChoreName>().ok());
            if let (Some(chore), Some(files)) = (chore, config_map.data)
                && object.labels()[LABEL] == *chore.short()
            {
                saved.insert(chore, files);
            }
        };
        cluster.list_each(&api, Some(namespace), &options, visit).await?;
        Ok((Self { cluster, api, namespace: namespace.into(), from_folders, saved: saved.clone() }, saved))
    }

    pub async fn keep(mut self, mut library: Library) {
        let mut failing = false;
        loop {
            let snapshot = library.borrow_and_update().clone();
            match self.save(&snapshot).await {
                Ok(()) => failing = false,
                Err(fault) if !std::mem::replace(&mut failing, true) => tracing::warn!("{fault}"),
                Err(_) => {}
            }
            tokio::select! {
                changed = library.changed() => if changed.is_err() { return },
                () = tokio::time::sleep(RETRY), if failing => {}
            }
        }
    }

    /// One chore's failure doesn't keep the others from being saved.
    async fn save(&mut self, snapshot: &Snapshot) -> Result<(), Fault> {
        let mut outcome = Ok(());
        for (name, entry) in &snapshot.entries {
            let files = match (&entry.edit, &entry.chore) {
                // The edit may be the one that turns rehearsal on, and after a restart must not pass for a first version.
                (Some(_), Some(running)) if !self.saved.contains_key(name) => &running.files,
                (None, _) if entry.errors.is_empty() && self.keeps(entry) => &entry.files,
                // While the files are broken, another replica may know a later good version than this one does.
                _ => continue,
            };
            if self.saved.get(name) != Some(files) {
                let stored = self.put(name, files).await;
                outcome =
                    outcome.and(stored.map_err(|fault| fault.during(format!("can't store the last good `{name}`"))));
            }
        }
        let removed: Vec<_> = self
            .saved
            .keys()
            .filter(|name| !snapshot.incomplete && !snapshot.entries.get(*name).is_some_and(|entry| self.keeps(entry)))
            .cloned()
            .collect();
        for name in removed {
            match self.cluster.send_optional(Request::delete(self.path(&name), &json!({}))).await {
                Ok(_) => drop(self.saved.remove(&name)),
                Err(fault) => outcome = Err(fault.during(format!("can't delete the last good `{name}`"))),
            }
        }
        outcome
    }

    fn keeps(&self, entry: &Entry) -> bool {
        let is_rehearsed = entry.chore.as_ref().is_some_and(|chore| chore.spec.rehearse == Some(true));
        !self.from_folders || is_rehearsed || entry.edit.is_some() || !entry.errors.is_empty()
    }

    async fn put(&mut self, chore: &ChoreName, files: &Files) -> Result<(), Fault> {
        let mut metadata = json!({"name": object_name(chore), "labels": labels_for(LABEL, chore.as_str())});
        metadata["labels"][FORMAT_LABEL] = FORMAT.into();
        if self.from_folders {
            metadata["labels"][FOLDER_LABEL] = "true".into();
        }
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files});
        let replace = || self.cluster.send_optional(Request::replace(self.path(chore), &object));
        if replace().await?.is_none() {
            match self.cluster.send(Request::create(self.api.collection(Some(&self.namespace)), &object)).await {
                Err(fault) if fault.kind == ErrorKind::AlreadyExists => drop(replace().await?),
                created => drop(created?),
            }
        }
        self.saved.insert(chore.clone(), files.clone());
        Ok(())
    }

    fn path(&self, chore: &ChoreName) -> String {
        self.api.path(Some(&self.namespace), &object_name(chore), None)
    }
}

fn object_name(chore: &ChoreName) -> String {
    format!("{NAME_PREFIX}{chore}")
}

/// The stored chores that today's settings still allow.
pub fn restore(saved: &BTreeMap<ChoreName, Files>, settings: &Settings) -> Snapshot {
    let entries = saved.iter().filter_map(|(name, files)| {
        let chore = load(&Sources::from_iter(files.clone()), name.local(), &Map::new(), settings).ok()?;
        Some((name.clone(), Entry::loaded(Arc::new(chore))))
    });
    Snapshot { entries: entries.collect(), ..Snapshot::default() }
}
