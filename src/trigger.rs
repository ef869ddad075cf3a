//! Turns cron slots and watch events into runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::backend::metrics::ScriptMetrics;
use crate::chore::{ChoreName, Trigger, TriggerKind};
use crate::cluster::lease::{Fence, Leadership};
use crate::dispatch::{Dispatcher, Enqueue, Job};
use crate::library::{Chore, Library, Snapshot};
use crate::run::event::Event;
use crate::status::StatusRegistry;

pub mod by_hand;
mod cron;
pub mod finalizer;
mod slots;
mod survey;
pub mod watch;

pub use slots::SlotStore;
pub use survey::{Survey, Surveyor};

/// Starts and stops the triggers of the loaded chores, while this replica leads.
pub struct Triggers {
    pub dispatcher: Dispatcher,
    pub status: StatusRegistry,
    pub slots: SlotStore,
    pub watches: watch::Watches,
    pub script_metrics: Arc<ScriptMetrics>,
}

/// One trigger of one chore, for as long as it is switched on.
struct LiveTrigger {
    name: String,
    /// Follows each reload, so the trigger itself can go on.
    chore: Arc<RwLock<Arc<Chore>>>,
    chore_name: ChoreName,
    dry_run: bool,
    dispatcher: Dispatcher,
    status: StatusRegistry,
    fence: Fence,
    stopped: CancellationToken,
}

impl LiveTrigger {
    fn is_wanted(&self) -> bool {
        is_on(&self.dispatcher, &self.chore_name, &self.name)
    }

    fn is_paused(&self) -> bool {
        self.dispatcher.pause_of(&self.chore_name).is_some()
    }

    /// Waits for as long as the chore is paused or the Lease has lapsed. Returns false if the term is over.
    async fn may_run(&self) -> bool {
        self.dispatcher.resumed(&self.chore_name).await;
        self.fence.opened().await
    }

    fn job(&self, event: Event) -> Job {
        let job = Job::new(self.chore.read().clone(), Event { trigger: self.name.clone(), ..event });
        Job { fence: self.fence.clone(), ..job }
    }
}

/// Whether the chore is loaded and not suspended, with a trigger of this name.
fn is_on(dispatcher: &Dispatcher, chore: &ChoreName, trigger: &str) -> bool {
    dispatcher
        .loaded(chore)
        .is_some_and(|chore| !chore.spec.suspend && chore.spec.triggers.iter().any(|one| one.name == trigger))
}

struct ActiveChore {
    chore: Arc<RwLock<Arc<Chore>>>,
    allowance: Arc<watch::Allowance>,
    triggers: Vec<ActiveTrigger>,
    /// Its watches that had a finalizer and were stopped by `suspend` or `dryRun`, which release nothing.
    unswept: Vec<Arc<watch::Source>>,
}

struct ActiveTrigger {
    trigger: Trigger,
    dry_run: bool,
    source: Option<Arc<watch::Source>>,
    _stop: DropGuard,
}

/// The triggers of one term as leader.
struct Term<'a> {
    triggers: &'a Triggers,
    fence: Fence,
    active: BTreeMap<ChoreName, ActiveChore>,
}

impl Triggers {
    /// Runs until it is dropped, which stops every trigger.
    pub async fn run(self, mut library: Library, leadership: Leadership) {
        loop {
            let mut term = Term { triggers: &self, fence: leadership.elected().await, active: BTreeMap::new() };
            let fence = term.fence.clone();
            // While the fence is closed, the triggers keep their caches and what they owe, and start no run.
            loop {
                tracing::info!(identity = leadership.identity(), "leading: cron, startup and watch chores run here");
                term.follow_until(&mut library, leadership.deposed(&fence)).await;
                tracing::warn!("no longer leading: cron, startup and watch chores have stopped here");
                if !term.follow_until(&mut library, fence.opened()).await {
                    break;
                }
            }
            drop(term);
            self.dispatcher.brakes().budgets.release_all().await;
        }
    }
}

impl Term<'_> {
    async fn follow_until<T>(&mut self, library: &mut Library, end: impl Future<Output = T>) -> T {
        let mut end = std::pin::pin!(end);
        loop {
            let snapshot = library.borrow_and_update().clone();
            self.follow(&snapshot);
            tokio::select! {
                Ok(()) = library.changed() => {}
                outcome = &mut end => return outcome,
            }
        }
    }

    fn follow(&mut self, snapshot: &Snapshot) {
        let loaded: BTreeMap<&ChoreName, &Arc<Chore>> =
            snapshot.entries.iter().filter_map(|(name, entry)| Some((name, entry.chore.as_ref()?))).collect();
        let removed: Vec<_> = self.active.extract_if(.., |name, _| !loaded.contains_key(name)).collect();
        for (name, gone) in removed {
            for old in gone.triggers {
                self.forget_slots(&name, &old.trigger);
            }
            self.publish(&name, &[]);
        }
        for (name, chore) in loaded {
            if self.active.get(name).is_none_or(|active| !Arc::ptr_eq(&active.chore.read(), chore)) {
                self.update(chore);
            }
        }
    }

    fn update(&mut self, chore: &Arc<Chore>) {
        let spec = &chore.spec;
        let dry_run = self.triggers.dispatcher.is_dry_run(spec);
        let previous = self.active.remove(&spec.name);
        let is_first = previous.is_none();
        let mut active = previous.unwrap_or_else(|| ActiveChore {
            chore: Arc::new(RwLock::new(chore.clone())),
            allowance: self.allowance_for(&spec.name),
            triggers: Vec::new(),
            unswept: Vec::new(),
        });
        let keeps_account = std::mem::replace(&mut *active.chore.write(), chore.clone()).spec.account == spec.account;

        let mut old = std::mem::take(&mut active.triggers);
        for trigger in &spec.triggers {
            if spec.suspend {
                self.forget_slots(&spec.name, trigger);
                continue;
            }
            // A watch that goes from dry run to live, or to another account, has to meet its objects again.
            let is_watch = matches!(trigger.kind, TriggerKind::Watch(_));
            let goes_on = |old: &ActiveTrigger| old.dry_run == dry_run && keeps_account || !is_watch;
            let same = old.iter().position(|old| old.trigger == *trigger && goes_on(old));
            let running = match same {
                Some(index) => old.swap_remove(index),
                None => self.start(&active, trigger, dry_run, is_first),
            };
            active.triggers.push(running);
        }
        for stopped in old {
            if let Some(source) = &stopped.source {
                source.resume_stopped();
                self.triggers.status.forget_trigger(&spec.name, &stopped.trigger.name);
            }
            if spec.triggers.iter().all(|trigger| trigger.name != stopped.trigger.name) {
                self.forget_slots(&spec.name, &stopped.trigger);
            }
            if !stopped.dry_run && matches!(&stopped.trigger.kind, TriggerKind::Watch(watch) if watch.finalizer) {
                active.unswept.extend(stopped.source);
            }
        }
        if !spec.suspend && !dry_run {
            for source in active.unswept.drain(..) {
                tokio::spawn(watch::release_abandoned(source));
            }
        }
        self.publish(&spec.name, &active.triggers);
        self.active.insert(spec.name.clone(), active);
    }

    /// The chores of a tenant share one.
    fn allowance_for(&self, chore: &ChoreName) -> Arc<watch::Allowance> {
        let sibling = self.active.iter().find(|(other, _)| other.party() == chore.party());
        sibling.map(|(_, active)| active.allowance.clone()).unwrap_or_default()
    }

    fn start(&self, active: &ActiveChore, trigger: &Trigger, dry_run: bool, is_first: bool) -> ActiveTrigger {
        let stopped = CancellationToken::new();
        let live = Arc::new(LiveTrigger {
            name: trigger.name.clone(),
            chore: active.chore.clone(),
            chore_name: active.chore.read().spec.name.clone(),
            dry_run,
            dispatcher: self.triggers.dispatcher.clone(),
            status: self.triggers.status.clone(),
            fence: self.fence.clone(),
            stopped: stopped.clone(),
        });
        let mut source = None;
        match &trigger.kind {
            TriggerKind::Cron(cron) => {
                let slots = self.triggers.slots.of(&live.chore_name, &trigger.name, &cron.schedule, &self.fence);
                let timer = cron::keep_time(live, cron.clone(), slots, is_first);
                tokio::spawn(stopped.clone().run_until_cancelled_owned(timer));
            }
            TriggerKind::Startup { retries } => _ = tokio::spawn(cron::run_at_startup(live, *retries)),
            TriggerKind::Watch(watch) => {
                source = self.triggers.watches.start(live, watch.clone(), active.allowance.clone())
            }
            TriggerKind::Admission(_) | TriggerKind::Convert(_) | TriggerKind::Hook(_) => {}
        }
        ActiveTrigger { trigger: trigger.clone(), dry_run, source, _stop: stopped.drop_guard() }
    }

    /// A trigger that comes back later must not catch up on the time that it was off.
    fn forget_slots(&self, chore: &ChoreName, trigger: &Trigger) {
        if let TriggerKind::Cron(cron) = &trigger.kind {
            let slots = self.triggers.slots.of(chore, &trigger.name, &cron.schedule, &self.fence);
            let (dispatcher, chore, name) = (self.triggers.dispatcher.clone(), chore.clone(), trigger.name.clone());
            tokio::spawn(async move { slots.forget(|| is_on(&dispatcher, &chore, &name)).await });
        }
    }

    fn publish(&self, chore: &ChoreName, triggers: &[ActiveTrigger]) {
        let sources: BTreeMap<_, _> =
            triggers.iter().filter_map(|active| Some((active.trigger.name.clone(), active.source.clone()?))).collect();
        let Triggers { dispatcher, status, .. } = self.triggers;
        dispatcher.set_caches(chore, sources.values().flat_map(|source| source.caches()).collect());
        status.set_watches(chore, sources.iter().map(|(name, source)| (name.clone(), source.caches())).collect());
        let has_sources = !sources.is_empty();
        let enqueue: Enqueue =
            Box::new(move |it, origin| sources.get(&it.trigger).iter().for_each(|source| source.enqueue(it, origin)));
        dispatcher.set_queue(chore, has_sources.then_some(enqueue));
        // An edit may be the fix that failed runs wait for, and those of stopped triggers must leave the queue.
        self.triggers.watches.retry_now(chore);
        triggers.iter().filter_map(|active| active.source.as_ref()).for_each(|source| source.resume_stopped());
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        for (name, ActiveChore { triggers, .. }) in std::mem::take(&mut self.active) {
            for active in triggers {
                self.triggers.status.forget_trigger(&name, &active.trigger.name);
            }
            self.publish(&name, &[]);
        }
        // The next leader reports these, and a second, frozen copy would be counted twice.
        self.triggers.script_metrics.retain(|_| false);
    }
}
