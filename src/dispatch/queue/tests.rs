use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The numbers of the pushes that it stands for. One that is `apart` merges with nothing.
#[derive(Debug)]
struct Item {
    numbers: Vec<usize>,
    apart: bool,
    failed: bool,
}

impl Work for Item {
    fn merge(&mut self, newer: Self) -> Merge<Self> {
        if self.apart || newer.apart {
            return Merge::After(newer);
        }
        self.numbers.extend(&newer.numbers);
        if newer.numbers[0].is_multiple_of(2) { Merge::Urgent } else { Merge::Quiet }
    }

    fn is_retry(&self) -> bool {
        self.failed
    }

    fn run(self, _: bool) -> Option<(Self, Duration)> {
        None
    }
}

fn item(number: usize) -> Item {
    Item { numbers: vec![number], apart: false, failed: false }
}

#[derive(Debug, Clone)]
enum Step {
    Push { chore: u8, key: u8, apart: bool },
    Take,
    Finish { worker: usize, fails: bool },
    Tick,
    ResumeAll(u8),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..3u8, 0..4u8, any::<bool>()).prop_map(|(chore, key, apart)| Step::Push { chore, key, apart }),
        4 => Just(Step::Take),
        3 => (0..8usize, any::<bool>()).prop_map(|(worker, fails)| Step::Finish { worker, fails }),
        1 => Just(Step::Tick),
        1 => (0..3u8).prop_map(Step::ResumeAll),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_item_finishes_once_in_order_and_no_key_runs_twice_at_a_time(steps in prop::collection::vec(step(), 0..200)) {
        let (mut queue, mut now, second) = (Queue::new(6, 2), Instant::now(), Duration::from_secs(1));
        let (mut pushed, mut finished) = (BTreeMap::<Place, Vec<usize>>::new(), BTreeMap::<Place, Vec<usize>>::new());
        let mut running: Vec<Taken<Item>> = Vec::new();
        let drain = [Step::Tick, Step::Take, Step::Finish { worker: 0, fails: false }].into_iter().cycle().take(3 * steps.len());
        for (number, step) in steps.into_iter().chain(drain).enumerate() {
            match step {
                Step::Push { chore, key, apart } => {
                    let place: Place = (chore.to_string().into(), key.to_string().into());
                    queue.push(&place.0, place.1.clone(), Item { apart, ..item(number) });
                    pushed.entry(place).or_default().push(number);
                }
                Step::Take => {
                    let Some(taken) = queue.take(now) else { continue };
                    prop_assert!(running.iter().all(|other| other.place != taken.place));
                    prop_assert!(running.iter().filter(|other| other.place.0 == taken.place.0).count() < 2);
                    running.push(taken);
                }
                Step::Finish { .. } if running.is_empty() => {}
                Step::Finish { worker, fails } => {
                    let Taken { place, item, .. } = running.remove(worker % running.len());
                    if !fails {
                        finished.entry(place.clone()).or_default().extend(&item.numbers);
                    }
                    queue.finish(place, fails.then_some((Item { failed: item.apart, ..item }, now + 2 * second)));
                }
                Step::Tick => now += second,
                Step::ResumeAll(chore) => queue.resume_all(&chore.to_string()),
            }
            for (chore, lane) in &queue.lanes {
                let waiting = |line: &Line<Item>| line.items.len() - usize::from(matches!(line.state, State::Pausing(_)));
                prop_assert_eq!(queue.depth(chore), lane.lines.values().map(waiting).sum::<usize>());
            }
        }
        prop_assert_eq!(finished, pushed);
        prop_assert!(queue.lanes.is_empty() && queue.rotation.is_empty() && queue.pauses.is_empty() && queue.retrying.is_empty());
    }
}

#[test]
fn a_burst_in_one_chore_takes_turns_with_another_chore() {
    let mut queue = Queue::new(100, 100);
    (0..10_000).for_each(|number| queue.push("busy", number.to_string().into(), item(number)));
    queue.push("quiet", "a".into(), item(0));
    let served: Vec<_> = (0..3).map(|_| queue.take(Instant::now()).unwrap().place.0.to_string()).collect();
    assert_eq!(served, ["busy", "quiet", "busy"]);
}

#[test]
fn a_pause_ends_at_its_time_or_on_urgent_news() {
    let (mut queue, now) = (Queue::new(1, 1), Instant::now());
    let later = now + Duration::from_secs(60);
    queue.push("chore", "a".into(), item(0));
    let taken = queue.take(now).unwrap();
    queue.finish(taken.place, Some((taken.item, later)));
    queue.push("chore", "a".into(), item(1));
    assert!(queue.take(now).is_none());
    queue.push("chore", "a".into(), item(2));
    let taken = queue.take(now).unwrap();
    assert_eq!(taken.item.numbers, [0, 1, 2]);
    queue.finish(taken.place, Some((taken.item, later)));
    assert!(queue.take(now).is_none() && queue.take(later).is_some());
}

fn take_all(queue: &mut Queue<Item>, now: Instant) -> Vec<Taken<Item>> {
    std::iter::from_fn(|| queue.take(now)).collect()
}

fn fill(queue: &mut Queue<Item>, chore: &str, count: usize) {
    (0..count).for_each(|number| queue.push(chore, number.to_string().into(), item(number)));
}

#[test]
fn a_chore_gets_its_share_beside_slow_runs_but_not_beside_quick_ones() {
    let (mut queue, start) = (Queue::new(8, 6), Instant::now());
    ["hung-1", "hung-2"].iter().for_each(|chore| fill(&mut queue, chore, 100));
    assert_eq!(take_all(&mut queue, start).len(), 8);
    fill(&mut queue, "healthy", 100);
    assert!(queue.take(start).is_none());
    let later = queue.next_wake().unwrap();
    assert_eq!(later - start, Duration::from_millis(250));
    for _ in 0..50 {
        let taken = take_all(&mut queue, later);
        assert_eq!(Vec::from_iter(taken.iter().map(|taken| &*taken.place.0)), ["healthy"; 2]);
        taken.into_iter().for_each(|taken| queue.finish(taken.place, None));
    }
}

#[test]
fn the_retries_of_a_chore_that_fails_everywhere_slow_down_until_they_succeed() {
    let (mut queue, start, second) = (Queue::new(usize::MAX, usize::MAX), Instant::now(), Duration::from_secs(1));
    let round = |queue: &mut Queue<Item>, now: Instant, fails: bool| {
        let taken = take_all(queue, now);
        let count = taken.len();
        for Taken { place, item, .. } in taken {
            queue.finish(place, fails.then_some((Item { failed: true, ..item }, now + second)));
        }
        count
    };
    fill(&mut queue, "failing", 2000);
    assert_eq!([0, 1, 2, 3].map(|seconds| round(&mut queue, start + seconds * second, true)), [2000, 101, 5, 5]);
    assert_eq!(queue.load("failing", start + 3 * second).held_retries, 1995);

    queue.push("failing", "new".into(), item(0));
    assert_eq!(round(&mut queue, start + 3 * second, false), 1);
    let recovery = [(); 9].map(|()| round(&mut queue, start + 4 * second, false));
    assert_eq!(recovery, [5, 10, 20, 40, 80, 101, 101, 101, 101]);
}

#[test]
fn a_tenant_has_one_turn_and_one_share_however_many_chores_it_has() {
    let (mut queue, now) = (Queue::new(10, 4), Instant::now());
    for chore in ["a.1", "a.2", "a.3", "a.4", "a.5", "a.6", "b.1"] {
        (0..2).for_each(|key| queue.push(chore, key.to_string().into(), item(1)));
    }
    let taken = Vec::from_iter(std::iter::from_fn(|| queue.take(now)).map(|taken| taken.place.0.to_string()));
    assert_eq!(taken, ["a.1", "b.1", "a.2", "b.1", "a.3", "a.4"]);
}

#[test]
fn only_in_a_crowd_of_tenants_does_a_turn_last_for_several_items() {
    let first_served = |tenants: usize, other_chore: Option<&str>| {
        let (mut queue, start) = (Queue::new(1, 1), Instant::now());
        (0..tenants).for_each(|tenant| fill(&mut queue, &format!("t{tenant}.a"), 10));
        other_chore.into_iter().for_each(|chore| fill(&mut queue, chore, 1));
        [0, 1, 2, 3].map(|step| {
            let place = queue.take(start + step * TURN / 2).unwrap().place;
            queue.advance(start + (step + 1) * TURN / 2);
            queue.finish(place.clone(), None);
            place.0.to_string()
        })
    };
    let crowd = isolation::MAX_IDLE + 1;
    assert_eq!(first_served(crowd, None), ["t0.a", "t0.a", "t1.a", "t1.a"]);
    assert_eq!(first_served(crowd - 1, None), ["t0.a", "t1.a", "t2.a", "t3.a"]);
    assert_eq!(first_served(crowd, Some("heartbeat")), ["t0.a", "t1.a", "t2.a", "t3.a"]);
}
