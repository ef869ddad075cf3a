//! One case while it runs.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::canned::CannedHttp;
use super::clusters::TestClusters;
use super::events::{Delivered, Delivery};
use super::{draft, verify};
use crate::backend::{Backend, StateRate};
use crate::brakes::{Brakes, WaitingPlan};
use crate::chore::brakes::Undo;
use crate::clock::Clock;
use crate::cluster::embedded::Embedded;
use crate::cluster::lease::Fence;
use crate::cluster::state::{StateStore, Store};
use crate::cluster::{Cluster, Clusters, Paging};
use crate::config::test_file::{Case, Step};
use crate::dispatch::Runner;
use crate::duration;
use crate::guard::{OwnObjects, Policy};
use crate::journal::Journal;
use crate::library::Chore;

/// 2026-01-01T00:00:00Z.
const DEFAULT_TIME: Timestamp = Timestamp::constant(1_767_225_600, 0);
const NAMESPACE: &str = "kubechore";

pub struct Scene {
    chore: Arc<Chore>,
    dry_run: bool,
    clock: Clock,
    clusters: TestClusters,
    clients: Clusters,
    own: Arc<OwnObjects>,
    http: Arc<CannedHttp>,
    store: Store,
    runner: Runner,
    waiting: Mutex<Option<WaitingPlan>>,
}

impl Scene {
    pub async fn set_up(mut chore: Chore, case: &Case, defaults: &Case) -> Result<Self, String> {
        let dry_run = case.dry_run.or(defaults.dry_run).unwrap_or(chore.spec.dry_run);
        // A job can't turn off the chore's own dry run.
        chore.spec.dry_run = false;
        // Nothing that a test can see depends on it then, and its reads would meet errors that are meant for the script.
        if chore.spec.undo == Undo::Unstated {
            chore.spec.undo = Undo::Off;
        }
        let clock = Clock::fixed(case.time.or(defaults.time).unwrap_or(DEFAULT_TIME));
        let clusters = TestClusters::new(&chore.spec, case, defaults, &clock)?;
        clusters.inject(case.errors.iter().chain(&defaults.errors))?;
        let http = Arc::new(CannedHttp::default());
        http.set(case.http.iter().chain(&defaults.http))?;

        let (clients, settings) = (clusters.connect(), Arc::new(super::settings()));
        let mut backend = Backend::new(clients.clone(), &settings, NAMESPACE);
        backend.clock = clock.clone();
        backend.transport = http.clone();
        // In a cluster of its own, what the daemon stores is out of reach of errors injected for ConfigMaps.
        let home = Cluster::new("", Embedded::new(clock.clone()).client());
        backend.state = StateStore::new(home.clone(), NAMESPACE);
        backend.brakes = Brakes::new(home.clone(), NAMESPACE, clock.clone());
        backend.journal = Journal::new(home, NAMESPACE, settings.journal);
        // There is no etcd to spare.
        backend.state_rate = Arc::new(StateRate::new(u64::MAX));
        let store = backend.state.script(&chore.spec.state_name);
        for (key, value) in defaults.state.iter().chain(&case.state) {
            let value = Some(value).filter(|value| !value.is_null());
            store.put(key, value, &Fence::open()).await.map_err(|fault| format!("state `{key}`: {fault}"))?;
        }
        let policy = Policy::new(OwnObjects::new(NAMESPACE), &settings);
        let (own, runner) = (policy.own.clone(), Runner::new(backend, policy));
        Ok(Self {
            chore: Arc::new(chore),
            dry_run,
            clock,
            clusters,
            clients,
            own,
            http,
            store,
            runner,
            waiting: Mutex::default(),
        })
    }

    /// The error tells all that went against the step's expectations.
    pub async fn play(&self, step: &Step) -> Result<(), String> {
        self.change_world(step)?;
        let (brakes, name) = (self.runner.brakes(), &self.chore.spec.name);
        if step.resume {
            brakes.resume(Some(name)).await.map_err(|fault| fault.message)?;
        }
        let mut approved = None;
        if step.approve {
            let plan = self.waiting.lock().take().filter(|plan| plan.record.expires_at > Some(self.clock.now()));
            approved = Some(plan.ok_or("no plan waits for approval")?);
        }
        let mut problems = Vec::new();
        let mut delivered = None;
        if let Some(kind) = step.event.or(approved.as_ref().map(|plan| plan.record.event)) {
            let delivery = Delivery {
                kind,
                step,
                chore: &self.chore,
                chore_dry_run: self.dry_run,
                clock: &self.clock,
                clusters: &self.clusters,
                clients: &self.clients,
                own: &self.own,
                runner: &self.runner,
                waiting: &self.waiting,
            };
            let Delivered { record, .. } = delivered.insert(match approved {
                Some(plan) => delivery.approve(plan).await?,
                None => delivery.deliver().await?,
            });
            problems = verify::run(&step.expect, record, &self.http.take_sent());
        }
        match (step.expect.paused, brakes.pauses.of(name)) {
            (Some(true), None) => problems.push("the chore should be paused, but is not".into()),
            (Some(false), Some(pause)) => problems.push(format!("the chore should not be paused, but is {pause}")),
            _ => {}
        }
        problems.extend(verify::cluster(&step.expect, &self.clusters)?);
        if let Some(expected) = &step.expect.state {
            problems.extend(super::matching::compare("state", &expected.clone().into(), &self.state().await?));
        }
        if problems.is_empty() {
            return Ok(());
        }
        if let Some(Delivered { record, remark }) = delivered {
            problems.extend(remark);
            problems.extend(verify::account(&record));
        }
        Err(problems.join("\n"))
    }

    fn change_world(&self, step: &Step) -> Result<(), String> {
        let time = step.time.unwrap_or(self.clock.now());
        let advance = step.advance.as_deref().map(duration::parse).transpose()?.unwrap_or_default();
        self.clock.set(time.checked_add(advance).map_err(|_| "`advance` moves the clock past the year 9999")?);
        for manifest in &step.apply {
            let (cluster, object) = self.clusters.locate(manifest)?;
            cluster.put(draft::merged(cluster.find(&object)?, &object))?;
        }
        for manifest in &step.delete {
            let (cluster, object) = self.clusters.locate(manifest)?;
            cluster.remove(&object)?.ok_or_else(|| format!("there is no {} to delete", verify::describe(&object)))?;
        }
        step.http.iter().try_for_each(|replies| self.http.set(replies))?;
        step.errors.iter().try_for_each(|errors| self.clusters.inject(errors))
    }

    async fn state(&self) -> Result<Value, String> {
        let (mut entries, mut continues) = (Map::new(), None);
        loop {
            let page = self.store.page("", Paging::for_run(self.chore.spec.limits.memory, false), continues).await;
            let page = page.map_err(|fault| fault.message)?;
            entries.extend(page.entries.into_iter().flatten());
            continues = page.next;
            if continues.is_none() {
                return Ok(entries.into());
            }
        }
    }
}
