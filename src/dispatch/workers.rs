//! Threads that serve a queue. They start when there is work and end when there is none.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::queue::{Key, Merge, Queue, Taken, Work};
use crate::chore::ChoreName;
use crate::chore::status::Load;
use crate::script;

const IDLE_LIFETIME: Duration = Duration::from_secs(45);
/// After this many items, a pool that falls idle hands back the memory that their queue and their threads took.
const LARGE_BURST: usize = 5000;
/// After `STREAK` items in a row that took less than `QUICK`, one thread goes on alone, which costs less than several
/// that contend for the queue. Another stands by, and joins in if no item ends for `STAND_BY`.
const STREAK: usize = 20;
const QUICK: Duration = Duration::from_micros(200);
const STAND_BY: Duration = Duration::from_millis(2);

pub struct Workers<T>(Arc<Shared<T>>);

struct Shared<T> {
    name: &'static str,
    max_memory: u64,
    state: Mutex<State<T>>,
    work_arrived: Condvar,
}

struct State<T> {
    queue: Queue<T>,
    /// The threads that aren't running an item, including those that are just starting or waking.
    free: usize,
    /// When a thread that is watching the time will wake.
    alarm: Option<Instant>,
    /// Since memory was last handed back.
    items_done: usize,
    quick_in_a_row: usize,
    is_one_standing_by: bool,
}

impl<T> Clone for Workers<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Work> Workers<T> {
    /// One chore can have all but a fifth of `size`. The queue says when a thread may start beyond it.
    pub fn new(name: &'static str, size: usize, max_memory: u64) -> Self {
        let queue = Queue::new(size, (size - size.div_ceil(5)).max(1));
        let state = Mutex::new(State {
            queue,
            free: 0,
            alarm: None,
            items_done: 0,
            quick_in_a_row: 0,
            is_one_standing_by: false,
        });
        Self(Arc::new(Shared { name, max_memory, state, work_arrived: Condvar::new() }))
    }

    /// The pool is fair between lanes. A lane is usually a chore.
    pub fn push(&self, lane: &str, key: Key, item: T) {
        self.change(|queue| queue.push(lane, key, item));
    }

    pub fn resume_all(&self, chore: &ChoreName) {
        self.change(|queue| queue.resume_all(chore.as_str()));
    }

    pub fn hold(&self, chores: &BTreeSet<ChoreName>) {
        self.change(|queue| queue.hold(chores.iter().map(|chore| chore.as_str().into()).collect()));
    }

    pub fn load(&self, chore: &ChoreName) -> Load {
        self.0.state.lock().queue.load(chore.as_str(), Instant::now())
    }

    fn change(&self, apply: impl FnOnce(&mut Queue<T>)) {
        let mut state = self.0.state.lock();
        state.queue.advance(Instant::now());
        apply(&mut state.queue);
        self.call_a_thread_if_needed(&mut state);
    }

    /// A thread that takes an item calls the next, so one call is enough for any amount of work.
    fn call_a_thread_if_needed(&self, state: &mut State<T>) {
        let is_unwatched = |wake: Instant| state.alarm.is_none_or(|alarm| wake < alarm);
        let is_needed = state.queue.can_take() || state.queue.next_wake().is_some_and(is_unwatched);
        if !is_needed || state.is_one_standing_by {
            return;
        }
        if state.free > 0 {
            self.0.work_arrived.notify_one();
            return;
        }
        let this = self.clone();
        match script::thread(self.0.name, self.0.max_memory).spawn(move || this.serve()) {
            Ok(_) => state.free += 1,
            Err(error) => tracing::error!("can't start a worker thread, so runs must wait: {error}"),
        }
    }

    fn stand_by(state: &mut MutexGuard<'_, State<T>>) {
        let done_before = state.items_done;
        state.is_one_standing_by = true;
        MutexGuard::unlocked(state, || std::thread::sleep(STAND_BY));
        state.is_one_standing_by = false;
        if state.items_done == done_before {
            state.quick_in_a_row = 0;
        }
    }

    fn serve(&self) {
        let mut state = self.0.state.lock();
        let mut idle_until = Instant::now() + IDLE_LIFETIME;
        loop {
            let now = Instant::now();
            let is_spare = state.quick_in_a_row >= STREAK && state.queue.is_running() && state.queue.can_take();
            if is_spare && !state.is_one_standing_by {
                Self::stand_by(&mut state);
                continue;
            }
            if !is_spare && let Some(Taken { place, item, others_wait }) = state.queue.take(now) {
                state.free -= 1;
                self.call_a_thread_if_needed(&mut state);
                let again =
                    MutexGuard::unlocked(&mut state, || catch_unwind(AssertUnwindSafe(|| item.run(others_wait))));
                let (started, now) = (now, Instant::now());
                state.quick_in_a_row = if now - started < QUICK { state.quick_in_a_row + 1 } else { 0 };
                state.queue.advance(now);
                state.queue.finish(place, again.ok().flatten().map(|(item, pause)| (item, now + pause)));
                state.free += 1;
                state.items_done += 1;
                idle_until = now + IDLE_LIFETIME;
                continue;
            }
            if state.items_done >= LARGE_BURST && state.queue.is_at_rest() {
                state.items_done = 0;
                state.free -= 1;
                MutexGuard::unlocked(&mut state, script::release_freed);
                state.free += 1;
                continue;
            }
            let wake = state.queue.next_wake();
            if now >= idle_until {
                if wake.is_none() || state.free > 1 {
                    state.free -= 1;
                    self.0.work_arrived.notify_one();
                    return;
                }
                idle_until = now + IDLE_LIFETIME;
            }
            let until = wake.map_or(idle_until, |wake| wake.min(idle_until));
            state.alarm = state.alarm.into_iter().chain([until]).min();
            self.0.work_arrived.wait_until(&mut state, until);
            state.alarm.take_if(|alarm| *alarm == until);
        }
    }
}

/// Work that runs once and merges with nothing.
pub(super) struct Task(Box<dyn FnOnce() + Send>);

impl Task {
    pub fn new(task: impl FnOnce() + Send + 'static) -> Self {
        Self(Box::new(task))
    }
}

impl Work for Task {
    fn merge(&mut self, newer: Self) -> Merge<Self> {
        Merge::After(newer)
    }

    fn run(self, _: bool) -> Option<(Self, Duration)> {
        (self.0)();
        None
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn items_that_block_get_their_threads_after_a_streak_of_quick_ones() {
        let workers = Workers::new("test", 5, 1 << 20);
        let (all_started, (sender, ended)) = (Arc::new(Barrier::new(4)), mpsc::channel());
        // They are all queued before the first is taken, so no push calls a thread for them.
        workers.change(|queue| {
            (0..10 * STREAK).for_each(|key| queue.push("a", format!("quick-{key}").into(), Task::new(|| ())));
            for key in 0..4 {
                let (all_started, sender) = (all_started.clone(), sender.clone());
                queue.push("a", format!("slow-{key}").into(), Task::new(move || _ = sender.send(all_started.wait())));
            }
        });
        for _ in 0..4 {
            ended.recv_timeout(Duration::from_secs(60)).unwrap();
        }
    }
}
