//! One case while it runs.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::canned::CannedHttp;
use super::clusters::TestClusters;
use super::{delivery, verify};
use crate::clock::Clock;
use crate::cluster::Cluster;
use crate::cluster::embedded::{Embedded, Filter};
use crate::cluster::lease::Fence;
use crate::cluster::state::{StateStore, Store};
use crate::cluster::watch::{Subscription, WatchEvent};
use crate::config::test_file::{Case, Step};
use crate::dispatch::{Job, Runner};
use crate::duration;
use crate::guard::Services;
use crate::library::Chore;

/// 2026-01-01T00:00:00Z.
const DEFAULT_TIME: Timestamp = Timestamp::constant(1_767_225_600, 0);
const NAMESPACE: &str = "kubechore";

pub struct Scene {
    chore: Arc<Chore>,
    dry_run: bool,
    clock: Clock,
    clusters: TestClusters,
    http: Arc<CannedHttp>,
    store: Store,
    runner: Runner,
}

impl Scene {
    pub async fn set_up(mut chore: Chore, case: &Case, defaults: &Case) -> Result<Self, String> {
        let dry_run = case.dry_run.or(defaults.dry_run).unwrap_or(chore.spec.dry_run);
        // A job can't turn off the chore's own dry run.
        chore.spec.dry_run = false;
        let clock = Clock::fixed(case.time.or(defaults.time).unwrap_or(DEFAULT_TIME));
        let clusters = TestClusters::new(&chore.spec, case, defaults, &clock)?;
        clusters.inject(case.errors.iter().chain(&defaults.errors))?;
        let http = Arc::new(CannedHttp::default());
        http.set(case.http.iter().chain(&defaults.http))?;

        let mut services = Services::new(clusters.connect(), Arc::new(super::settings()), NAMESPACE);
        services.clock = clock.clone();
        services.transport = http.clone();
        // In a cluster of its own, the store is out of reach of errors injected for ConfigMaps.
        services.state = StateStore::new(Cluster::new("", Embedded::new(clock.clone()).client()), NAMESPACE);
        let store = services.state.script(&chore.spec.state_name);
        for (key, value) in defaults.state.iter().chain(&case.state) {
            let value = Some(value).filter(|value| !value.is_null());
            store.put(key, value, &Fence::open()).await.map_err(|fault| format!("state `{key}`: {fault}"))?;
        }
        let runner = Runner::new(Arc::new(services));
        Ok(Self { chore: Arc::new(chore), dry_run, clock, clusters, http, store, runner })
    }

    /// The error tells all that went against the step's expectations.
    pub async fn play(&self, step: &Step) -> Result<(), String> {
        self.change_world(step)?;
        let mut problems = Vec::new();
        let mut run = None;
        if let Some(kind) = step.event {
            let dry_run = step.dry_run.unwrap_or(self.dry_run);
            let delivery = delivery::prepare(kind, step, &self.chore.spec, &self.clusters, self.clock.now())?;
            let job = Job { dry_run, clock: step.now.clone(), ..Job::new(self.chore.clone(), delivery.event.clone()) };
            let _watches = self.fill_caches().await?;
            let record = self.runner.run_once(job).await.record;
            delivery.finish(&record)?;
            problems = verify::run(&step.expect, &record, &self.http.take_sent());
            run = Some(record);
        }
        problems.extend(verify::cluster(&step.expect, &self.clusters)?);
        if let Some(expected) = &step.expect.state {
            problems.extend(super::matching::compare("state", &expected.clone().into(), &self.state().await?));
        }
        if problems.is_empty() {
            return Ok(());
        }
        problems.extend(run.as_ref().map(verify::account).unwrap_or_default());
        Err(problems.join("\n"))
    }

    /// A cache that has selectors holds less than the cluster, and `.cached()` must show that here too.
    async fn fill_caches(&self) -> Result<Vec<Subscription>, String> {
        let mut watches = Vec::new();
        for scope in self.chore.spec.watches().map(|watch| &watch.scope).filter(|scope| scope.has_selector()) {
            let embedded = self.clusters.get(&scope.cluster)?;
            let cluster = self.runner.services().clusters.get(&scope.cluster).map_err(|fault| fault.message)?;
            let Ok(Some(resource)) = cluster.resolve(&scope.resource).await.map(|api| embedded.resource(&api.resource))
            else {
                continue;
            };
            // A watch that is refused would try again for ever.
            if scope.namespace.is_some() && !resource.namespaced {
                return Err(format!("{} has no namespaces: remove `namespace` from its watch", scope.resource));
            }
            Filter::new(&resource, &scope.label_selector, &scope.field_selector)?;
            let errors = embedded.inject(Vec::new());
            let mut watch = cluster.subscribe(scope.clone());
            while !matches!(watch.next().await, WatchEvent::Synced) {}
            embedded.inject(errors);
            watches.push(watch);
        }
        self.runner.set_caches(&self.chore.spec.name, watches.iter().map(|watch| watch.cache().clone()).collect());
        Ok(watches)
    }

    fn change_world(&self, step: &Step) -> Result<(), String> {
        let time = step.time.unwrap_or(self.clock.now());
        let advance = step.advance.as_deref().map(duration::parse).transpose()?.unwrap_or_default();
        self.clock.set(time.checked_add(advance).map_err(|_| "`advance` moves the clock past the year 9999")?);
        for manifest in &step.apply {
            let (cluster, object) = self.clusters.locate(manifest)?;
            cluster.put(delivery::merged(cluster.find(&object)?, &object))?;
        }
        for manifest in &step.delete {
            let (cluster, object) = self.clusters.locate(manifest)?;
            cluster.remove(&object)?.ok_or_else(|| format!("there is no {} to delete", verify::describe(&object)))?;
        }
        step.http.iter().try_for_each(|replies| self.http.set(replies))?;
        step.errors.iter().try_for_each(|errors| self.clusters.inject(errors))
    }

    async fn state(&self) -> Result<Value, String> {
        let mut entries = Map::new();
        self.store.each("", |key, value| entries.extend([(key, value)])).await.map_err(|fault| fault.message)?;
        Ok(entries.into())
    }
}
