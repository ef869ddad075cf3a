//! The two ends of the guard: a live run, which carries effects out, and a plan, which only tries them.
//!
//! Both block, so they belong on a script's thread and never on the async runtime. Neither decides what is allowed.

use std::sync::Arc;

use crate::brakes::Brakes;
use crate::chore::brakes::{Budget, Cost};
use crate::chore::settings::Settings;
use crate::chore::{ChoreName, ChoreSpec, Reach};
use crate::clock::Clock;
use crate::cluster::Clusters;
use crate::cluster::lease::Fence;
use crate::cluster::state::StateStore;
use crate::cluster::watch::Cache;
use crate::effect::Handler;
use crate::journal::Journal;
use crate::run::Deadline;
use crate::run::recording::Readings;
use crate::status::StatusRegistry;

mod caches;
mod calls;
pub mod family;
mod judge;
mod live;
mod look;
pub mod metrics;
mod outbound;
mod plan;
mod planned_state;
pub mod provenance;
mod reads;
mod requests;
mod spending;
mod state;
mod state_rate;
mod view;

pub use outbound::{HttpRequest, HttpResponse, Transport, read_secret};
pub use state_rate::StateRate;

/// Where the effects of all runs land.
#[derive(Clone)]
pub struct Backend {
    pub clusters: Clusters,
    pub state: StateStore,
    pub state_rate: Arc<StateRate>,
    pub brakes: Brakes,
    pub journal: Journal,
    /// Told when a run is held back.
    pub status: StatusRegistry,
    pub transport: Arc<dyn Transport>,
    pub clock: Clock,
    pub provenance: Arc<provenance::Provenance>,
    pub metrics: Arc<metrics::ScriptMetrics>,
    runtime: tokio::runtime::Handle,
}

/// What an end needs to know of one run.
pub struct Terms {
    pub run_id: String,
    /// The run is made by hand, beside any daemon.
    pub is_manual: bool,
    pub deadline: Deadline,
    pub fence: Fence,
    pub reach: Arc<Reach>,
    /// Of the chore's watches that run here.
    pub caches: Vec<Arc<Cache>>,
    pub writer: provenance::Writer,
    /// Empty but in a replay.
    pub replayed: Readings,
}

impl Backend {
    /// Must be called inside the async runtime. `namespace` is the installation's.
    pub fn new(clusters: Clusters, settings: &Arc<Settings>, namespace: &str) -> Self {
        Self {
            state: StateStore::new(clusters.local().clone(), namespace),
            state_rate: Arc::new(StateRate::new(StateRate::DEFAULT)),
            brakes: Brakes::new(clusters.local().clone(), namespace, Clock::system()),
            journal: Journal::new(clusters.local().clone(), namespace, settings.journal),
            status: StatusRegistry::default(),
            transport: Arc::new(outbound::Network::new(settings.clone())),
            clock: Clock::system(),
            provenance: Arc::default(),
            metrics: Arc::default(),
            runtime: tokio::runtime::Handle::current(),
            clusters,
        }
    }

    /// What the chore has spent of a budget. It blocks if that has to be read, and is `None` if it can't be.
    pub fn spent(&self, chore: &ChoreName, budget: &Budget) -> Option<Cost> {
        self.runtime.block_on(self.brakes.budgets.read_use(chore, budget))
    }

    pub fn live(&self, spec: &ChoreSpec, terms: Terms) -> Box<dyn Handler> {
        Box::new(live::Live {
            writer: terms.writer.clone(),
            run_id: terms.run_id.clone(),
            spending: spending::Spending::new(spec, self.brakes.clone(), self.clock.clone(), terms.is_manual),
            journal: self.journal.entries.clone(),
            reads: self.reads(spec, terms),
            provenance: self.provenance.clone(),
            metrics: self.metrics.clone(),
            state: state::LiveState::new(spec.name.clone(), self.state_rate.clone(), self.status.clone()),
        })
    }

    pub fn plan(&self, spec: &ChoreSpec, terms: Terms) -> Box<dyn Handler> {
        Box::new(plan::Plan::new(self.reads(spec, terms), spec.name.field_manager(), self.journal.entries.clone()))
    }

    fn reads(&self, spec: &ChoreSpec, terms: Terms) -> reads::Reads {
        let calls = calls::Calls {
            clusters: self.clusters.of_chore(spec),
            store: self.state.script(&spec.state_name),
            transport: self.transport.clone(),
            runtime: self.runtime.clone(),
            deadline: terms.deadline,
            fence: terms.fence,
        };
        let caches = caches::Caches::new(terms.reach, terms.caches);
        reads::Reads::new(calls, caches, self.clock.clone(), terms.replayed, spec.limits.memory)
    }
}
