//! Random lives of one name go through the real queue, `merge` and `decide`. The model is the plain list of what
//! happened, and the runs that succeeded are held against it.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::dispatch::queue::{Merge, Place, Queue, Work};

#[derive(Debug, Clone, Copy)]
enum Action {
    /// Creates the object if there is none.
    Write {
        own: bool,
    },
    Delete,
    /// A worker takes an entry off the queue,
    Take,
    /// reads the cache and starts its run,
    Start,
    /// and ends that.
    End {
        fails: bool,
    },
}

/// An event that happened, or a run that succeeded. Versions only grow, and each life has a number.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Seen {
    event: EventType,
    life: u32,
    version: u32,
}

struct Item {
    rules: Arc<Rules>,
    entry: Entry,
}

/// The chore's own writes are those with an odd version.
fn origin(item: &Item) -> Option<Origin> {
    let is_own = !item.entry.pending.is_gone() && item.entry.pending.newest().1.parse::<u32>().unwrap() % 2 == 1;
    is_own.then(|| Origin { depth: 1, trail: vec![item.rules.chore.clone()], claim: Claim::Certain, descent: None })
}

impl Work for Item {
    fn is_idle(&self) -> bool {
        self.entry.is_idle(&self.rules, origin(self).as_ref())
    }

    fn merge(&mut self, newer: Self) -> Merge<Self> {
        let (older_origin, newer_origin) = (origin(self), origin(&newer));
        let facts = Facts { older_origin: older_origin.as_ref(), newer_origin: newer_origin.as_ref(), has_room: true };
        match merge(&self.rules, &mut self.entry, newer.entry, &facts) {
            Merged::After(entry) => Merge::After(Self { rules: newer.rules, entry }),
            Merged::Lossy => panic!("a run was lost though there was room"),
            Merged::Urgent | Merged::Quiet => Merge::Quiet,
        }
    }

    fn run(self, _: bool) -> Option<(Self, Duration)> {
        None
    }
}

struct World {
    rules: Arc<Rules>,
    queue: Queue<Item>,
    now: Instant,
    cache: Option<Arc<Object>>,
    life: u32,
    version: u32,
    /// What the worker has, with its run once that has started.
    worker: Option<(Place, Item, Option<Seen>)>,
    /// What others did, less the events that the trigger doesn't listen for.
    happened: Vec<Seen>,
    succeeded: Vec<Seen>,
}

impl World {
    fn act(&mut self, action: Action) {
        match (action, self.worker.take()) {
            (Action::Take, None) => {
                self.worker = self.queue.take(self.now).map(|taken| (taken.place, taken.item, None));
            }
            (Action::Start, Some((place, item, None))) => self.start(place, item),
            (Action::End { fails: true }, Some((place, item, Some(_)))) => {
                self.queue.finish(place, Some((item, self.now)))
            }
            (Action::End { fails: false }, Some((place, _, Some(run)))) => {
                self.succeeded.push(run);
                self.queue.finish(place, None);
            }
            (_, worker) => self.worker = worker,
        }
        match (action, self.cache.clone()) {
            (Action::Write { own }, None) => {
                self.life += 1;
                self.change(own, Some(Reason::Added { initial: false }));
            }
            (Action::Write { own }, Some(old)) => self.change(own, Some(Reason::Modified { old })),
            (Action::Delete, Some(_)) => self.change(false, None),
            _ => {}
        }
    }

    /// No reason means a delete.
    fn change(&mut self, own: bool, reason: Option<Reason>) {
        self.version = (self.version / 2 + 1) * 2 + u32::from(own);
        let object = Arc::new(Object { uid: self.life.to_string().into(), ..Object::clone(&object(self.version, "")) });
        let event = reason.as_ref().map_or(EventType::Deleted, Reason::event);
        if !own && self.rules.listens_for(event) {
            self.happened.push(Seen { event, life: self.life, version: self.version });
        }
        self.cache = reason.is_some().then(|| object.clone());
        let pending = match reason {
            Some(reason) => self.rules.change(reason, &object),
            None => Pending::Gone { object },
        };
        let item = Item { rules: self.rules.clone(), entry: Entry::new(pending, Observed::now(false)) };
        self.queue.push("job", "a".into(), item);
    }

    fn start(&mut self, place: Place, mut item: Item) {
        match decide::first_step(&self.rules, &item.entry, self.cache.clone(), origin(&item).as_ref()) {
            Step::Done => self.queue.finish(place, None),
            Step::Delay(delay) => {
                item.entry.delay = Some(delay);
                self.queue.finish(place, Some((item, self.now)));
            }
            Step::Run { event, object } => {
                if self.rules.watch.coalesce && !item.entry.pending.is_gone() {
                    assert_eq!(
                        object.resource_version,
                        self.version.to_string().into(),
                        "it is not the present object"
                    );
                }
                item.entry.delay = None;
                let run = Seen {
                    event,
                    life: object.uid.parse().unwrap(),
                    version: object.resource_version.parse().unwrap(),
                };
                self.worker = Some((place, item, Some(run)));
            }
            other => panic!("{other:?} with no finalizer and no selector"),
        }
    }
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        4 => prop::bool::weighted(0.3).prop_map(|own| Action::Write { own }),
        1 => Just(Action::Delete),
        3 => Just(Action::Take),
        3 => Just(Action::Start),
        3 => any::<bool>().prop_map(|fails| Action::End { fails }),
    ]
}

fn play(options: &str, actions: Vec<Action>) -> World {
    let mut world = World {
        rules: Arc::new(rules(options)),
        queue: Queue::new(1, 1),
        now: Instant::now(),
        cache: None,
        life: 0,
        version: 0,
        worker: None,
        happened: Vec::new(),
        succeeded: Vec::new(),
    };
    let drain = [Action::Take, Action::Start, Action::End { fails: false }].repeat(2 * actions.len() + 2);
    for action in actions.into_iter().chain(drain) {
        world.act(action);
        if world.rules.watch.coalesce {
            // One entry for each life, and one more behind the entry that a worker has.
            assert!(world.queue.depth("job") <= world.life as usize + 1);
        }
    }
    assert!(world.worker.is_none() && world.queue.take(world.now).is_none(), "the queue never empties");
    world
}

fn events() -> impl Strategy<Value = String> {
    prop::sample::subsequence(vec!["added", "modified", "deleted"], 0..=3)
        .prop_map(|events| format!("events: [{}]", events.join(", ")))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn without_coalescing_the_runs_are_exactly_what_happened(events in events(), actions in prop::collection::vec(action(), 0..80)) {
        let world = play(&format!("coalesce: false, {events}"), actions);
        prop_assert_eq!(world.succeeded, world.happened);
    }

    #[test]
    fn with_coalescing_every_event_is_met_and_no_run_is_without_cause(events in events(), actions in prop::collection::vec(action(), 0..80)) {
        let World { happened, succeeded, .. } = play(&events, actions);
        let deletes = |all: &[Seen]| Vec::from_iter(all.iter().copied().filter(|seen| seen.event == EventType::Deleted));
        prop_assert_eq!(deletes(&succeeded), deletes(&happened));
        for event in &happened {
            prop_assert!(succeeded.iter().any(|run| run.life == event.life && run.version >= event.version), "{event:?}");
        }
        // Each run is for an event of its own kind that came after the run before it.
        let mut met = 0;
        for run in &succeeded {
            let is_cause = |event: &Seen| (event.event, event.life) == (run.event, run.life) && (met + 1..=run.version).contains(&event.version);
            prop_assert!(happened.iter().any(is_cause), "{run:?}");
            met = run.version;
        }
    }
}
