//! Sources in ConfigMaps, followed by a watch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use super::parts::Parts;
use super::sources::{Sources, chore_name, is_script};
use super::{kustomize, last_good};
use crate::chore::WatchScope;
use crate::cluster::Cluster;
use crate::cluster::watch::{Subscription, WatchEvent};
use crate::config::test_file::is_test_file;
use crate::config::text_file;
use crate::diagnostic::Diagnostic;
use crate::kubernetes::decode;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::selector::Selector;

const LOOK_EVERY: Duration = Duration::from_millis(100);
const FIRST_LIST: Duration = Duration::from_secs(60);
/// `kubectl replace --force` deletes a ConfigMap and creates it again, which should not stop its chores.
const TIME_TO_RETURN: Duration = Duration::from_millis(500);

pub struct ConfigMaps {
    subscription: Subscription,
    /// For each change, whether a ConfigMap has gone.
    changes: mpsc::UnboundedReceiver<bool>,
    /// Set when one has gone.
    hold_until: Option<Instant>,
    origins: Origins,
    parts: Parts,
}

/// Which ConfigMaps hold each file, or last held it.
#[derive(Clone, Default)]
pub struct Origins {
    /// By name, each with as much as an Event needs.
    config_maps: BTreeMap<String, Value>,
    holders: BTreeMap<String, BTreeSet<String>>,
}

impl Origins {
    pub fn holding<'a>(&self, files: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &Value> {
        let names: BTreeSet<_> = files.filter_map(|file| self.holders.get(file)).flatten().collect();
        names.into_iter().filter_map(|name| self.config_maps.get(name))
    }
}

impl ConfigMaps {
    /// Returns once all of them are known.
    pub async fn follow(cluster: &Cluster, namespace: &str, selector: &str, is_tenants: bool) -> anyhow::Result<Self> {
        anyhow::ensure!(!selector.trim().is_empty(), "--config-maps needs a label selector, such as app=chores");
        selector.parse::<Selector>().map_err(|problem| anyhow!(problem)).context("--config-maps")?;
        let mut subscription = cluster.subscribe(WatchScope {
            label_selector: format!("{selector},!{}", last_good::LABEL),
            ..WatchScope::new("", ResourceName::new("configmaps", ""), Some(namespace))
        });
        let cache = subscription.cache().clone();
        let has_failed = async {
            while !is_tenants || !cache.has_problem() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        if !tokio::select! { () = cache.synced() => true, _ = timeout(FIRST_LIST, has_failed) => false } {
            anyhow::bail!("can't read the chores: {}", subscription.cache().health().waiting.unwrap_or_default());
        }
        if cache.list(None).is_empty() && !is_tenants {
            tracing::warn!(namespace, selector, "no ConfigMap matches --config-maps yet");
        }
        let (changed, changes) = mpsc::unbounded_channel();
        subscription.listen(Box::new(move |event, _| _ = changed.send(matches!(event, WatchEvent::Gone(_)))));
        Ok(Self { subscription, changes, hold_until: None, origins: Origins::default(), parts: Parts::default() })
    }

    /// Why an edit would not be seen now.
    pub fn staleness(&self) -> Option<String> {
        self.subscription.cache().staleness()
    }

    /// Waits for a change. Safe to cancel.
    pub async fn wait(&mut self) {
        if self.changes.recv().await == Some(true) {
            self.hold_until = Some(Instant::now() + TIME_TO_RETURN);
        }
    }

    /// Lays the ConfigMaps over `sources` in the order of their names, so the last name wins.
    pub async fn add_to(&mut self, sources: &mut Sources) -> Origins {
        if let Some(end) = self.hold_until.take() {
            while let Ok(Some(_)) = timeout_at(end, self.changes.recv()).await {}
        }
        let mut origins = Origins::default();
        let (mut found, mut winners) = (BTreeMap::new(), BTreeMap::new());
        for object in self.subscription.cache().list(None) {
            let name = object.name.to_string();
            let metadata = json!({
                "name": name, "namespace": object.namespace, "uid": object.uid, "resourceVersion": object.resource_version,
            });
            origins
                .config_maps
                .insert(name.clone(), json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
            found.insert(name, Arc::new(decode(&object.json).unwrap_or_default()));
        }
        for (name, config_map) in self.parts.assemble(found, sources) {
            for (file, text) in files(ConfigMap::clone(&config_map)) {
                let loser = winners.insert(file.clone(), name.clone());
                if sources.has(&file) {
                    sources.problems.push(defined_twice(&file, &name, loser.as_deref()));
                }
                origins.holders.entry(file.clone()).or_default().insert(name.clone());
                sources.add(file, text);
            }
        }
        kustomize::pass_over(sources);
        // The Event about a removed chore goes to the ConfigMap that had it.
        let mut with_former = origins.clone();
        for (file, holders) in std::mem::replace(&mut self.origins, origins).holders {
            with_former.holders.entry(file).or_insert(holders);
        }
        with_former
    }
}

/// `loser` is a ConfigMap, or `None` for a folder.
fn defined_twice(file: &str, winner: &str, loser: Option<&str>) -> Diagnostic {
    let other = loser.map_or("a folder".into(), |name| format!("the ConfigMap {name}"));
    let hint = match loser {
        Some(loser) if kustomize::are_twins(winner, loser) => {
            "kustomize's configMapGenerator has left an older one behind, and the hash that sorts last need not be the \
             newest: set `disableNameSuffixHash: true`, and delete those with a hash"
        }
        _ => "remove one of them",
    };
    Diagnostic::warning(file, format!("it is defined twice, and the ConfigMap {winner} wins over {other}"))
        .with_hint(hint)
}

/// kubectl puts a file that isn't UTF-8 under `binaryData`.
fn files(config_map: ConfigMap) -> impl Iterator<Item = (String, Result<String, Diagnostic>)> {
    let texts = config_map.data.into_iter().flatten().map(|(file, text)| (file, text.into_bytes()));
    let binaries = config_map.binary_data.into_iter().flatten().map(|(file, bytes)| (file, bytes.0));
    texts.chain(binaries).filter(|(file, _)| is_script(file) || chore_name(file).is_some() || is_test_file(file)).map(
        |(file, bytes)| {
            let text = text_file::decode(&bytes, &file);
            (file, text)
        },
    )
}
