//! Wires the parts together, in start and stop order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::admission::Reviewer;
use crate::backend::metrics::ScriptMetrics;
use crate::backend::{Backend, StateRate};
use crate::chore::ChoreName;
use crate::chore::settings::Settings;
use crate::cluster::lease::Leadership;
use crate::cluster::watch::Subscription;
use crate::cluster::{Cluster, Request};
use crate::dispatch::archive::Archive;
use crate::dispatch::{Dispatcher, MemoryPool, PoolSize, Runner};
use crate::guard::Policy;
use crate::library::{self, Folders, Library, Verdicts};
use crate::notification::Notifier;
use crate::rehearsal::Rehearser;
use crate::status::StatusRegistry;
use crate::trigger::watch::Watches;
use crate::trigger::{SlotStore, Surveyor, Triggers};
use crate::{admission, web};

mod gauges;
mod options;

pub use options::Options;

const PROBE_EVERY: Duration = Duration::from_secs(5);
/// How long each step of stopping may take, apart from the runs' own grace period.
const STEP_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Daemon {
    pub url: String,
    /// The token that the daemon made for itself, if it did.
    pub made_token: Option<String>,
    pub reviewer: Reviewer,
    dispatcher: Dispatcher,
    grace_period: Duration,
    ready: watch::Sender<Result<(), String>>,
    /// Ended first, and with no warning.
    background: Vec<JoinHandle<()>>,
    /// Ended after the runs, one by one.
    stages: Vec<(CancellationToken, Vec<JoinHandle<()>>)>,
    _pauses: Subscription,
}

/// Returns once the chores are loaded and the API listens.
pub async fn start(
    options: Options,
    folders: Option<Folders>,
    settings: Arc<Settings>,
    namespace: &str,
    mut backend: Backend,
) -> anyhow::Result<Daemon> {
    backend.state_rate = Arc::new(StateRate::new(options.state_rate));
    let (clusters, namespace, dry_run) = (&backend.clusters, namespace.to_owned(), options.dry_run);
    let policy = Policy::new(options.own_objects(&namespace), &settings);
    let own = policy.own.clone();
    for name in settings.clusters.keys().map(String::as_str).chain([""]) {
        clusters.get(name)?.set_watch_timeout(options.watch_timeout);
    }

    let leadership = Leadership::new(&options.identity());
    let status = backend.status.clone();
    let mut runner = Runner::new(backend.clone(), policy);
    runner.dry_run = dry_run;
    runner.memory = options.run_memory.map(|bytes| MemoryPool::new(bytes, runner.processes.clone(), status.clone()));

    let (serving, verdicts) = (CancellationToken::new(), Verdicts(backend.state.clone()));
    let surveyor = Surveyor::new(runner.clone(), clusters.clone(), own.clone());
    let sources = library::Options {
        folders,
        config_maps: options.config_maps.as_ref().map(ToString::to_string),
        namespace: namespace.clone(),
        dry_run,
        rehearser: Arc::new(Rehearser {
            surveyor: surveyor.clone(),
            verdicts: verdicts.clone(),
            leadership: leadership.clone(),
        }),
        verdicts: verdicts.clone(),
    };
    let (library, refresher) = library::start(sources, settings.clone(), clusters.clone(), serving.clone()).await?;
    let pauses = backend.brakes.pauses.follow().await;

    let size = PoolSize { workers: options.workers.into(), max_memory: settings.max_limits.memory };
    let dispatcher = Dispatcher::new(runner, library.clone(), leadership.clone(), size, status.clone());
    let triggers = Triggers {
        dispatcher: dispatcher.clone(),
        status: status.clone(),
        slots: SlotStore::new((!dry_run).then(|| backend.state.clone())),
        watches: Watches::new(&dispatcher, clusters.clone(), backend.provenance.clone(), own.clone()),
        script_metrics: backend.metrics.clone(),
    };
    dispatcher.register_metrics(backend.metrics.clone());
    dispatcher.register_metrics(gauges::Gauges {
        library: library.clone(),
        leadership: leadership.clone(),
        dispatcher: dispatcher.clone(),
    });

    let reviewer = Reviewer::new(library.clone(), dispatcher.clone(), own);
    let context = admission::Context {
        library: library.clone(),
        status: status.clone(),
        leadership: leadership.clone(),
        clusters: clusters.clone(),
        namespace: namespace.clone(),
        dry_run,
    };
    let admission = admission::start(options.admission, context, reviewer.clone(), serving.clone()).await?;
    let ready = watch::Sender::new(admission.ready.borrow().clone());
    let context = web::Context {
        library: library.clone(),
        dispatcher: dispatcher.clone(),
        status: status.clone(),
        leadership: leadership.clone(),
        clusters: clusters.clone(),
        verdicts,
        surveyor,
        refresher,
        settings: settings.clone(),
        namespace: namespace.clone(),
        dry_run,
        ready: ready.subscribe(),
    };
    let server = web::start(options.web, context, serving.clone()).await?;

    let mut stages = Vec::new();
    let mut background = vec![
        tokio::spawn(probe(clusters.local().clone(), admission.ready, ready.clone())),
        tokio::spawn(forget_removed_chores(library.clone(), dispatcher.clone(), status, backend.metrics.clone())),
        tokio::spawn(dispatcher.clone().enforce_pauses()),
    ];
    if !dry_run {
        let archive = Archive {
            dispatcher: dispatcher.clone(),
            state: backend.state.clone(),
            cluster: clusters.local().clone(),
            namespace: namespace.clone(),
        };
        let (saving, adhoc) = (CancellationToken::new(), settings.adhoc.is_some().then(ChoreName::adhoc));
        let (budgets, records) = (backend.brakes.budgets.clone(), backend.journal.records.clone());
        let stopped = saving.clone().cancelled_owned();
        let savers = vec![
            tokio::spawn(archive.clone().save(saving.clone())),
            tokio::spawn(records.keep_saved(backend.status.clone(), saving.clone())),
            tokio::spawn(stopped.then(async move |()| budgets.release_all().await)),
        ];
        stages.push((saving, savers));
        background.push(tokio::spawn(dispatcher.clone().tend_plans()));
        background.push(tokio::spawn(dispatcher.clone().keep_progress()));
        background.push(tokio::spawn(backend.journal.clone().keep_pruned()));
        let notifier = Notifier {
            dispatcher: dispatcher.clone(),
            library: library.clone(),
            leadership: leadership.clone(),
            transport: backend.transport.clone(),
            state: backend.state.clone(),
            namespace: namespace.clone(),
        };
        background.extend(settings.notify.iter().map(|target| tokio::spawn(notifier.clone().serve(target.clone()))));
        background.push(tokio::spawn(archive.load(leadership.clone(), library.clone(), adhoc, options.leader_elect)));
    }
    // A daemon in dry run has nothing to fence off, and must not take the Lease from a live one.
    if options.leader_elect && !dry_run {
        let resign = CancellationToken::new();
        let campaign = leadership.clone().campaign(
            clusters.local().clone(),
            namespace.clone(),
            server.advertised_url,
            resign.clone(),
        );
        stages.push((resign, vec![tokio::spawn(campaign)]));
    } else {
        leadership.lead_alone(&server.advertised_url);
    }
    stages.push((serving, vec![admission.done, server.done]));
    background.push(tokio::spawn(triggers.run(library.clone(), leadership)));

    let (url, made_token, grace_period) = (server.url, server.made_token, options.grace_period);
    Ok(Daemon { url, made_token, reviewer, dispatcher, grace_period, ready, background, stages, _pauses: pauses })
}

impl Daemon {
    /// Lets the runs finish, stores the history and the budgets, hands back the Lease, and closes the listeners last.
    pub async fn stop(self) {
        for task in self.background {
            task.abort();
            let _ = task.await;
        }
        let _ = self.ready.send_replace(Err("the daemon is stopping".into()));
        if tokio::time::timeout(self.grace_period, self.dispatcher.drain()).await.is_err() {
            tracing::warn!("the grace period is over: runs that are still going end here");
        }
        for (stop, tasks) in self.stages {
            stop.cancel();
            let _ = tokio::time::timeout(STEP_TIMEOUT, futures::future::join_all(tasks)).await;
        }
    }
}

/// A daemon that can't reach its API server can do nothing, and says so. One failed call is not enough for that.
async fn probe(
    cluster: Cluster,
    mut webhooks: watch::Receiver<Result<(), String>>,
    ready: watch::Sender<Result<(), String>>,
) {
    loop {
        let is_ready = ready.borrow().is_ok();
        tokio::select! {
            Ok(()) = webhooks.changed() => {}
            () = tokio::time::sleep(if is_ready { PROBE_EVERY } else { PROBE_EVERY / 5 }) => {}
        }
        let answer = cluster.send(Request::get("/version").until(Instant::now() + PROBE_EVERY)).await;
        let _ = ready.send_replace(answer.map_err(|fault| fault.message).and_then(|_| webhooks.borrow().clone()));
    }
}

async fn forget_removed_chores(
    mut library: Library,
    dispatcher: Dispatcher,
    status: StatusRegistry,
    script_metrics: Arc<ScriptMetrics>,
) {
    while library.changed().await.is_ok() {
        let snapshot = library.borrow_and_update().clone();
        let exists = |chore: &ChoreName| chore.is_adhoc() || snapshot.entries.contains_key(chore);
        dispatcher.retain(exists);
        status.retain(exists);
        script_metrics.retain(exists);
    }
}
