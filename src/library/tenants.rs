//! Loads each tenant's chores apart from all others, and lays them beside the installation's own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::snapshot::Tenant;
use super::{Library, Options, Refresher, Snapshot, reload};
use crate::chore::WatchScope;
use crate::chore::settings::{Settings, Tenants};
use crate::cluster::Clusters;
use crate::cluster::watch::Subscription;
use crate::diagnostic::Diagnostic;
use crate::duration::backoff;
use crate::kubernetes::resource::ResourceName;

/// Of a tenant's ConfigMaps.
const SOURCES_SELECTOR: &str = "kubechore.dev/chores=true";
/// A tenant's RoleBinding often comes a moment after its label.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// A watch gives no notice of its own troubles.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// A merge costs in proportion to all tenants, so the more there are, the more changes it waits for and takes at once.
const PAUSE_PER_TENANT: Duration = Duration::from_micros(200);

/// Returns once the installation's own chores are loaded. It waits for no tenant.
pub async fn start(
    options: Options,
    settings: Arc<Settings>,
    clusters: Clusters,
    stop: CancellationToken,
) -> anyhow::Result<(Library, Refresher)> {
    let (own, refresher) = reload::start(options.clone(), settings.clone(), clusters.clone(), stop.clone()).await?;
    let Some(terms) = settings.tenants.clone() else { return Ok((own, refresher)) };
    let mut namespaces = clusters.local().subscribe(WatchScope {
        label_selector: terms.namespace_selector.clone(),
        metadata_only: true,
        ..WatchScope::new("", ResourceName::new("namespaces", ""), None)
    });
    let changed = Arc::new(Notify::new());
    let listener = changed.clone();
    namespaces.listen(Box::new(move |_, _| listener.notify_one()));
    let published = watch::Sender::new(Arc::new(Snapshot { tenants: None, ..Snapshot::clone(&own.borrow()) }));
    let (library, (merged_refresher, requests)) = (published.subscribe(), Refresher::new());
    let options = Options { folders: None, config_maps: Some(SOURCES_SELECTOR.into()), ..options };
    let loaders = Loaders { options, settings, terms, clusters, changed };
    tokio::spawn(async move {
        let mut merger = Merger { loaders, namespaces, own, refresher, tenants: BTreeMap::new(), published };
        stop.run_until_cancelled(merger.follow(requests)).await;
        // Readers take a closed channel for an error, so it stays open for as long as one is left.
        let Merger { published, .. } = { merger };
        published.closed().await;
    });
    Ok((library, merged_refresher))
}

/// What it takes to load any tenant.
#[derive(Clone)]
struct Loaders {
    options: Options,
    settings: Arc<Settings>,
    terms: Tenants,
    clusters: Clusters,
    /// Hears of any change to any tenant.
    changed: Arc<Notify>,
}

#[derive(Clone)]
enum Progress {
    /// With why that has failed so far.
    Loading(Option<String>),
    Loaded(Library, Refresher),
}

impl Loaders {
    /// Never returns.
    async fn load(self, namespace: String, progress: watch::Sender<Progress>, stop: CancellationToken) {
        let settings = Arc::new(self.settings.for_tenant(&self.terms, &namespace));
        for failures in 0.. {
            match reload::start(self.options.clone(), settings.clone(), self.clusters.clone(), stop.clone()).await {
                Ok((mut library, refresher)) => {
                    progress.send_replace(Progress::Loaded(library.clone(), refresher));
                    library.mark_changed();
                    while library.changed().await.is_ok() {
                        self.changed.notify_one();
                    }
                }
                Err(error) => {
                    if failures == 0 {
                        tracing::warn!(tenant = namespace, "{error:#}");
                    }
                    progress.send_replace(Progress::Loading(Some(format!("{error:#}"))));
                    self.changed.notify_one();
                }
            }
            tokio::time::sleep(backoff(FIRST_RETRY, LONGEST_RETRY, failures)).await;
        }
    }
}

struct Merger {
    loaders: Loaders,
    namespaces: Subscription,
    own: Library,
    refresher: Refresher,
    tenants: BTreeMap<String, (watch::Receiver<Progress>, DropGuard)>,
    published: watch::Sender<Arc<Snapshot>>,
}

impl Merger {
    async fn follow(&mut self, mut requests: mpsc::Receiver<reload::Refresh>) {
        let mut problem = None;
        loop {
            tokio::select! {
                Ok(()) = self.own.changed() => {}
                () = self.loaders.changed.notified() => {}
                Some(request) = requests.recv() => self.refresh(request),
                () = tokio::time::sleep(LOOK_EVERY) => if self.problem() == problem { continue },
            }
            problem = self.problem();
            self.follow_namespaces();
            self.published.send_replace(Arc::new(self.merge(problem.clone())));
            tokio::time::sleep(PAUSE_PER_TENANT * self.tenants.len() as u32).await;
        }
    }

    /// A tenant that is slow to load holds up only those who ask about it.
    fn refresh(&self, request: reload::Refresh) {
        let refresher = match (&request.tenant, request.tenant.as_ref().and_then(|name| self.tenants.get(name))) {
            (None, _) => self.refresher.clone(),
            (_, Some((progress, _))) => match &*progress.borrow() {
                Progress::Loaded(_, refresher) => refresher.clone(),
                Progress::Loading(_) => return,
            },
            (_, None) => return,
        };
        let (mut merged, changed) = (self.published.subscribe(), self.loaders.changed.clone());
        tokio::spawn(async move {
            refresher.refresh(None).await;
            merged.mark_unchanged();
            changed.notify_one();
            let _ = merged.changed().await;
            let _ = request.done.send(());
        });
    }

    fn problem(&self) -> Option<Diagnostic> {
        let cache = self.namespaces.cache();
        let why = cache.health().waiting.filter(|_| cache.has_problem())?;
        Some(Diagnostic::error("tenants", format!("the daemon can't tell which namespaces are tenants: {why}")))
    }

    fn follow_namespaces(&mut self) {
        let mut names = BTreeSet::from_iter(self.namespaces.cache().list(None).iter().map(|it| it.name.to_string()));
        names.remove(&self.loaders.options.namespace);
        for (name, _) in self.tenants.extract_if(.., |name, _| !names.contains(name)) {
            tracing::info!(tenant = name, "the namespace is no tenant any more, so its chores have stopped");
        }
        for name in names {
            self.tenants.entry(name.clone()).or_insert_with(|| {
                let (stop, (sender, progress)) = (CancellationToken::new(), watch::channel(Progress::Loading(None)));
                tokio::spawn(stop.clone().run_until_cancelled_owned(self.loaders.clone().load(
                    name,
                    sender,
                    stop.clone(),
                )));
                (progress, stop.drop_guard())
            });
        }
    }

    fn merge(&self, problem: Option<Diagnostic>) -> Snapshot {
        let (mut merged, mut tenants) = (Snapshot::clone(&self.own.borrow()), BTreeMap::new());
        for (name, (progress, _)) in &self.tenants {
            let tenant = match &*progress.borrow() {
                Progress::Loading(why) => {
                    let hint = format!(
                        "if a right is missing, `kubechore manifests --tenant {name}` prints the RoleBinding for it"
                    );
                    let problem = why.as_ref().map(|why| Diagnostic::error("ConfigMaps", why).with_hint(hint));
                    Tenant { problems: Vec::from_iter(problem), is_loading: true }
                }
                Progress::Loaded(library, _) => {
                    let snapshot = library.borrow().clone();
                    merged.entries.extend(snapshot.entries.clone());
                    Tenant { problems: snapshot.problems.clone(), is_loading: snapshot.incomplete }
                }
            };
            tenants.insert(name.clone(), tenant);
        }
        merged.problems.extend(problem);
        merged.tenants = Some(tenants).filter(|_| self.namespaces.cache().health().objects.is_some());
        merged
    }
}
