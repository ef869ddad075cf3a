//! Keeps the snapshot in step with its sources.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use futures::StreamExt;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::FuturesUnordered;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::{Duration, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::config_maps::{ConfigMaps, Origins};
use super::edits::{Edits, Rehearser};
use super::folder::Changes;
use super::{
    Chore, Folders, Library, Snapshot, Sources, Verdicts, build, last_good, missing_rights, news, unpinned_versions,
};
use crate::chore::ChoreName;
use crate::chore::settings::Settings;
use crate::cluster::{Clusters, views};
use crate::diagnostic::Diagnostic;

/// How soon a warning about a missing right goes once the right is granted.
const RECHECK_RIGHTS: Duration = Duration::from_secs(15);
/// Helm applies a ConfigMap before the Roles that its new chores need.
const ROLES_FOLLOW_WITHIN: Duration = Duration::from_secs(2);
const MAX_TENANT_SOURCES: u64 = 2 << 20;
const CHECKS_AT_ONCE: usize = 4;
/// The parsers recurse, and their depth limits assume more stack than a runtime's threads have.
const LOADER_STACK: usize = 64 << 20;

#[derive(Clone)]
pub struct Options {
    pub folders: Option<Folders>,
    /// A label selector for ConfigMaps in `namespace`, or in a tenant's. Their files win over those in the folders.
    pub config_maps: Option<String>,
    pub namespace: String,
    /// Publish no Event, store no last good version, and rehearse nothing.
    pub dry_run: bool,
    pub rehearser: Arc<dyn Rehearser>,
    pub verdicts: Verdicts,
}

/// For whoever must not act on a snapshot from before the latest save.
#[derive(Clone)]
pub struct Refresher(mpsc::Sender<Refresh>);

pub(super) struct Refresh {
    pub tenant: Option<String>,
    pub done: oneshot::Sender<()>,
}

impl Refresher {
    pub(super) fn new() -> (Self, mpsc::Receiver<Refresh>) {
        let (sender, requests) = mpsc::channel(1);
        (Self(sender), requests)
    }

    /// Returns once the snapshot is of the sources as they are now: the tenant's, or else the installation's own.
    pub async fn refresh(&self, tenant: Option<&str>) {
        let (done, refreshed) = oneshot::channel();
        if self.0.send(Refresh { tenant: tenant.map(Into::into), done }).await.is_ok() {
            let _ = refreshed.await;
        }
    }
}

/// Returns after the first load, and follows the sources until `stop`.
pub(super) async fn start(
    options: Options,
    settings: Arc<Settings>,
    clusters: Clusters,
    stop: CancellationToken,
) -> anyhow::Result<(Library, Refresher)> {
    let mut reloader = Reloader {
        folders: options.folders.map(Changes::new),
        config_maps: None,
        settings: settings.clone(),
        clusters,
        sources: None,
        origins: Origins::default(),
        staleness: None,
        built: Arc::default(),
        rights: BTreeMap::new(),
        checks: FuturesUnordered::new(),
        check_turns: Arc::new(Semaphore::new(CHECKS_AT_ONCE)),
        published: watch::Sender::default(),
        events: None,
        edits: (!options.dry_run).then(|| Edits::new(options.rehearser, options.verdicts)),
    };
    let (cluster, from_folders) = (reloader.clusters.local().clone(), options.config_maps.is_none());
    // A tenant whose sources can't be read is tried again and again, which must not compile anything.
    if let (Some(selector), Some(tenant)) = (&options.config_maps, settings.tenant_namespace()) {
        let bounded = cluster.view(views::Terms { account: None, max_cache: Some(MAX_TENANT_SOURCES) });
        reloader.config_maps = Some(ConfigMaps::follow(&bounded, tenant, selector, true).await?);
    }
    let opened =
        last_good::Store::open(cluster.clone(), &options.namespace, from_folders, settings.tenant_namespace()).await;
    let opened = opened.with_context(|| format!("can't list ConfigMaps in `{}`", options.namespace));
    let (store, unopened) = match opened {
        Ok((store, saved)) => {
            let settings = reloader.settings.clone();
            reloader.built = Arc::new(off_runtime(move || last_good::restore(&saved, &settings)).await?);
            (Some(store), None)
        }
        Err(error) if from_folders => (None, Some(error)),
        Err(error) => return Err(error),
    };
    if let Some(selector) = &options.config_maps {
        if reloader.config_maps.is_none() {
            reloader.config_maps = Some(ConfigMaps::follow(&cluster, &options.namespace, selector, false).await?);
        }
        if !options.dry_run {
            let (sender, receiver) = mpsc::channel(1024);
            reloader.events = Some(sender);
            tokio::spawn(stop.clone().run_until_cancelled_owned(news::publish_events(cluster, receiver)));
        }
    }
    reloader.reload().await?;
    let mut loaded = reloader.built.entries.values().filter_map(|entry| entry.chore.as_ref());
    if let (Some(error), Some(chore)) = (unopened, loaded.find(|chore| chore.spec.rehearse == Some(true))) {
        return Err(
            error.context(format!("`{}` has `rehearse: true`, and may be an edit that was held", chore.spec.name))
        );
    }
    let library = reloader.published.subscribe();
    if let (Some(store), false) = (store, options.dry_run) {
        tokio::spawn(stop.clone().run_until_cancelled_owned(store.keep(library.clone())));
    }
    let (refresher, requests) = Refresher::new();
    tokio::spawn(async move {
        stop.run_until_cancelled(reloader.follow(requests)).await;
        // Readers take a closed channel for an error, so it stays open for as long as one is left.
        let Reloader { published, .. } = { reloader };
        published.closed().await;
    });
    Ok((library, refresher))
}

type RightsCheck = BoxFuture<'static, (Arc<Chore>, Vec<Diagnostic>)>;

struct Reloader {
    folders: Option<Changes>,
    config_maps: Option<ConfigMaps>,
    settings: Arc<Settings>,
    clusters: Clusters,
    /// What `built` was made from.
    sources: Option<Arc<Sources>>,
    origins: Origins,
    /// Why a tenant's edits are not seen.
    staleness: Option<String>,
    built: Arc<Snapshot>,
    /// The rights that each chore's present version lacks.
    rights: BTreeMap<ChoreName, Vec<Diagnostic>>,
    /// They run beside the reloads, so a slow cluster holds up no edit.
    checks: FuturesUnordered<RightsCheck>,
    check_turns: Arc<Semaphore>,
    published: watch::Sender<Arc<Snapshot>>,
    events: Option<mpsc::Sender<serde_json::Value>>,
    edits: Option<Edits>,
}

impl Reloader {
    async fn follow(&mut self, mut refreshes: mpsc::Receiver<Refresh>) {
        let mut recheck = tokio::time::interval(RECHECK_RIGHTS);
        recheck.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(()) = OptionFuture::from(self.folders.as_mut().map(Changes::wait)) => self.reload_or_log().await,
                Some(()) = OptionFuture::from(self.config_maps.as_mut().map(ConfigMaps::wait)) => self.reload_or_log().await,
                Some(Refresh { done, .. }) = refreshes.recv() => {
                    self.folders.iter_mut().for_each(Changes::distrust);
                    self.reload_or_log().await;
                    let _ = done.send(());
                }
                Some((chore, missing)) = self.checks.next() => self.note_rights(&chore, missing),
                Some((name, entry)) = OptionFuture::from(self.edits.as_mut().map(Edits::next)) => {
                    let mut built = Snapshot::clone(&self.built);
                    built.entries.insert(name, entry);
                    self.adopt(built, false);
                }
                _ = recheck.tick() => self.recheck(),
            }
        }
    }

    fn recheck(&mut self) {
        if self.checks.is_empty() {
            let lacking = self.rights.keys().filter_map(|name| self.built.entries.get(name)?.chore.clone());
            lacking.for_each(|chore| self.checks.push(self.check_rights(chore)));
        }
        let staleness =
            self.config_maps.as_ref().and_then(ConfigMaps::staleness).filter(|_| self.settings.tenant.is_some());
        if std::mem::replace(&mut self.staleness, staleness) != self.staleness {
            self.publish();
        }
    }

    async fn reload_or_log(&mut self) {
        if let Err(error) = self.reload().await {
            tracing::error!("the chores stay as they were: {error:#}");
        }
    }

    async fn reload(&mut self) -> anyhow::Result<()> {
        let mut sources = OptionFuture::from(self.folders.as_mut().map(Changes::read)).await.unwrap_or_default();
        if let Some(config_maps) = &mut self.config_maps {
            self.origins = config_maps.add_to(&mut sources).await;
        }
        if self.sources.as_deref() == Some(&sources) {
            return Ok(());
        }
        let first = self.sources.is_none();
        let sources = self.sources.insert(Arc::new(sources)).clone();
        let (settings, previous) = (self.settings.clone(), self.built.clone());
        let read = sources.clone();
        let mut built = off_runtime(move || build(&read, &settings, Some(&previous))).await?;
        if let Some(edits) = &mut self.edits {
            edits.hold_back(&mut built, &self.built, &sources).await;
        }
        self.adopt(built, first);
        Ok(())
    }

    fn adopt(&mut self, built: Snapshot, first: bool) {
        for (name, entry) in &built.entries {
            if let Some(chore) = entry.chore.as_ref().filter(|chore| first || !self.is_current(chore)) {
                self.rights.remove(name);
                self.checks.push(self.check_rights(chore.clone()));
            }
        }
        self.rights.retain(|name, _| built.entries.contains_key(name));
        self.built = Arc::new(built);
        self.publish();
    }

    fn is_current(&self, chore: &Arc<Chore>) -> bool {
        let current = self.built.entries.get(&chore.spec.name).and_then(|entry| entry.chore.as_ref());
        current.is_some_and(|current| Arc::ptr_eq(current, chore))
    }

    fn check_rights(&self, chore: Arc<Chore>) -> RightsCheck {
        let (clusters, turns) = (self.clusters.clone(), self.check_turns.clone());
        Box::pin(async move {
            let ask = async || {
                let _turn = turns.acquire().await;
                [missing_rights(&chore.spec, &clusters).await, unpinned_versions(&chore.spec, &clusters).await].concat()
            };
            let mut missing = ask().await;
            if !missing.is_empty() {
                tokio::time::sleep(ROLES_FOLLOW_WITHIN).await;
                missing = ask().await;
            }
            (chore, missing)
        })
    }

    fn note_rights(&mut self, chore: &Arc<Chore>, missing: Vec<Diagnostic>) {
        let name = &chore.spec.name;
        if !self.is_current(chore) || self.rights.get(name).map_or(missing.is_empty(), |known| *known == missing) {
            return;
        }
        if missing.is_empty() {
            self.rights.remove(name);
        } else {
            self.rights.insert(name.clone(), missing);
        }
        self.publish();
    }

    fn publish(&mut self) {
        let mut snapshot = Snapshot::clone(&self.built);
        for (name, entry) in &mut snapshot.entries {
            entry.warnings.extend(self.rights.get(name).into_iter().flatten().cloned());
            let earlier = self.published.borrow().entries.get(name).and_then(|entry| entry.errors_since);
            entry.errors_since = entry.errors.first().map(|_| earlier.unwrap_or_else(jiff::Timestamp::now));
        }
        let unseen = |why| Diagnostic::error("ConfigMaps", format!("the chores stay as they were: {why}"));
        snapshot.problems.extend(self.staleness.as_ref().map(unseen));
        let snapshot = Arc::new(snapshot);
        let before = self.published.send_replace(snapshot.clone());
        for item in news::between(&before, &snapshot) {
            item.log();
            let Some(events) = &self.events else { continue };
            for event in item.events(&self.origins) {
                if events.try_send(event).is_err() {
                    tracing::warn!("an Event about a ConfigMap was dropped, because too many are waiting");
                }
            }
        }
    }
}

async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    let (sender, receiver) = oneshot::channel();
    let thread = std::thread::Builder::new().name("loader".into()).stack_size(LOADER_STACK);
    thread.spawn(move || drop(sender.send(work()))).context("can't start a thread to load chores")?;
    receiver.await.context("loading the chores panicked")
}
