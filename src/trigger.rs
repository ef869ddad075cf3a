//! Turns cron slots and watch events into runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::RwLock;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::chore::{EventType, Trigger, TriggerKind};
use crate::cluster::lease::{Fence, Leadership};
use crate::cluster::watch::Cache;
use crate::dispatch::{Dispatcher, Job, Workers};
use crate::library::{Chore, Library, Snapshot};
use crate::run::event::Event;

mod board;
mod cron;
mod delivery;
pub mod finalizer;
mod slots;
mod watch;

pub use board::Board;

/// Starts and stops the triggers of the loaded chores, while this replica leads.
#[derive(Clone)]
pub struct Triggers {
    dispatcher: Dispatcher,
    board: Board,
    workers: Workers<delivery::Delivery>,
    finished_slots: slots::Memory,
}

/// One trigger of one chore, for as long as it is switched on.
struct Armed {
    name: String,
    /// Follows each reload, so the trigger itself can go on.
    chore: Arc<RwLock<Arc<Chore>>>,
    chore_name: String,
    dry_run: bool,
    dispatcher: Dispatcher,
    fence: Fence,
    disarmed: CancellationToken,
    finished_slots: slots::Memory,
}

impl Armed {
    fn is_wanted(&self) -> bool {
        is_on(&self.dispatcher, &self.chore_name, &self.name)
    }

    fn job(&self, event: Event) -> Job {
        let job = Job::new(self.chore.read().clone(), Event { trigger: self.name.clone(), ..event });
        Job { fence: self.fence.clone(), ..job }
    }
}

/// Whether the chore is loaded and not suspended, with a trigger of this name.
fn is_on(dispatcher: &Dispatcher, chore: &str, trigger: &str) -> bool {
    dispatcher
        .loaded(chore)
        .is_some_and(|chore| !chore.spec.suspend && chore.spec.triggers.iter().any(|one| one.name == trigger))
}

struct ActiveChore {
    chore: Arc<RwLock<Arc<Chore>>>,
    triggers: Vec<ActiveTrigger>,
}

struct ActiveTrigger {
    trigger: Trigger,
    dry_run: bool,
    cache: Option<Arc<Cache>>,
    _disarm: DropGuard,
}

/// The triggers of one term as leader.
struct Term<'a> {
    triggers: &'a Triggers,
    fence: Fence,
    active: BTreeMap<String, ActiveChore>,
}

impl Triggers {
    pub fn new(dispatcher: Dispatcher, board: Board, workers: usize) -> Self {
        let workers = Workers::new("watch", workers, dispatcher.runner().services().settings.max_limits.memory);
        Self { dispatcher, board, workers, finished_slots: slots::Memory::default() }
    }

    /// How many watch events of a chore are waiting.
    pub fn queue_depth(&self) -> impl Fn(&str) -> usize + Send + Sync + use<> {
        let workers = self.workers.clone();
        move |chore| workers.depth(chore)
    }

    /// Runs until it is dropped, which disarms every trigger.
    pub async fn run(self, mut library: Library, leadership: Leadership) {
        loop {
            let mut term = Term { triggers: &self, fence: leadership.elected().await, active: BTreeMap::new() };
            tracing::info!(identity = leadership.identity(), "leading: cron, startup and watch chores run here");
            while term.fence.is_open() {
                let snapshot = library.borrow_and_update().clone();
                term.follow(&snapshot);
                tokio::select! {
                    Ok(()) = library.changed() => {}
                    () = leadership.deposed(&term.fence) => {}
                }
            }
            tracing::warn!("no longer leading: cron, startup and watch chores have stopped here");
        }
    }
}

impl Term<'_> {
    fn follow(&mut self, snapshot: &Snapshot) {
        let loaded: BTreeMap<&String, &Arc<Chore>> =
            snapshot.entries.iter().filter_map(|(name, entry)| Some((name, entry.chore.as_ref()?))).collect();
        let removed: BTreeSet<String> = self.active.keys().filter(|name| !loaded.contains_key(name)).cloned().collect();
        for name in removed {
            if let Some(gone) = self.active.remove(&name) {
                gone.triggers.iter().for_each(|old| self.forget_slots(&name, &old.trigger));
            }
            self.switch_off(&name);
        }
        for (name, chore) in loaded {
            if self.active.get(name).is_none_or(|active| !Arc::ptr_eq(&active.chore.read(), chore)) {
                self.update(chore);
            }
        }
    }

    fn update(&mut self, chore: &Arc<Chore>) {
        let (spec, dispatcher) = (&chore.spec, &self.triggers.dispatcher);
        let dry_run = spec.dry_run || dispatcher.runner().dry_run;
        let previous = self.active.remove(&spec.name);
        let is_first = previous.is_none();
        let ActiveChore { chore: current, triggers: mut old } = previous
            .unwrap_or_else(|| ActiveChore { chore: Arc::new(RwLock::new(chore.clone())), triggers: Vec::new() });
        *current.write() = chore.clone();

        let mut triggers = Vec::new();
        for trigger in &spec.triggers {
            if spec.suspend {
                self.forget_slots(&spec.name, trigger);
                continue;
            }
            // A watch that goes from dry run to live has to meet its objects again.
            let is_watch = matches!(trigger.kind, TriggerKind::Watch(_));
            let same = old.iter().position(|old| old.trigger == *trigger && (old.dry_run == dry_run || !is_watch));
            triggers.push(match same {
                Some(index) => old.swap_remove(index),
                None => self.arm(&current, trigger, dry_run, is_first),
            });
        }
        for gone in old.iter().filter(|old| spec.triggers.iter().all(|trigger| trigger.name != old.trigger.name)) {
            self.forget_slots(&spec.name, &gone.trigger);
        }
        drop(old);
        self.publish(&spec.name, &triggers);
        self.active.insert(spec.name.clone(), ActiveChore { chore: current, triggers });
    }

    fn arm(&self, chore: &Arc<RwLock<Arc<Chore>>>, trigger: &Trigger, dry_run: bool, is_first: bool) -> ActiveTrigger {
        let disarmed = CancellationToken::new();
        let armed = Arc::new(Armed {
            name: trigger.name.clone(),
            chore: chore.clone(),
            chore_name: chore.read().spec.name.clone(),
            dry_run,
            dispatcher: self.triggers.dispatcher.clone(),
            fence: self.fence.clone(),
            disarmed: disarmed.clone(),
            finished_slots: self.triggers.finished_slots.clone(),
        });
        let mut cache = None;
        match &trigger.kind {
            TriggerKind::Cron(cron) => drop(tokio::spawn(disarmed.clone().run_until_cancelled_owned(cron::keep_time(
                armed,
                cron.clone(),
                is_first,
            )))),
            TriggerKind::Startup { retries } => {
                drop(tokio::spawn(cron::run_when_free(armed, Event::new(EventType::Startup), *retries)))
            }
            TriggerKind::Watch(watch) => cache = watch::start(armed, watch.clone(), self.triggers.workers.clone()),
            TriggerKind::Admission(_) => {}
        }
        ActiveTrigger { trigger: trigger.clone(), dry_run, cache, _disarm: disarmed.drop_guard() }
    }

    /// A trigger that comes back later must not catch up on the time that it was off.
    fn forget_slots(&self, chore: &str, trigger: &Trigger) {
        if let TriggerKind::Cron(cron) = &trigger.kind {
            let slots = slots::Slots::new(&self.triggers.dispatcher, chore, &trigger.name, &cron.schedule, &self.fence);
            let (dispatcher, chore, name) = (self.triggers.dispatcher.clone(), chore.to_owned(), trigger.name.clone());
            tokio::spawn(async move { slots.forget(|| is_on(&dispatcher, &chore, &name)).await });
        }
    }

    fn publish(&self, chore: &str, triggers: &[ActiveTrigger]) {
        let watches: Vec<_> =
            triggers.iter().filter_map(|active| Some((active.trigger.name.clone(), active.cache.clone()?))).collect();
        self.triggers.dispatcher.runner().set_caches(chore, watches.iter().map(|(_, cache)| cache.clone()).collect());
        self.triggers.board.set_watches(chore, watches);
        // An edit may be the fix that failed runs wait for, and those of disarmed triggers must leave the queue.
        self.triggers.workers.resume_all(chore);
    }

    fn switch_off(&self, chore: &str) {
        self.publish(chore, &[]);
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        let names: Vec<String> = std::mem::take(&mut self.active).into_keys().collect();
        names.iter().for_each(|name| self.switch_off(name));
        // The next leader reports these, and a second, frozen copy would be counted twice.
        self.triggers.dispatcher.runner().services().metrics.retain(|_| false);
    }
}
