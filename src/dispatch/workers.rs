//! Threads that serve a queue. They start when there is work and end when there is none.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::queue::{Key, Merge, Queue, Taken, Work};
use crate::chore::ChoreName;
use crate::script;

const IDLE_LIFETIME: Duration = Duration::from_secs(45);

pub struct Workers<T>(Arc<Shared<T>>);

struct Shared<T> {
    name: &'static str,
    most_threads: usize,
    max_memory: u64,
    state: Mutex<State<T>>,
    work_arrived: Condvar,
}

struct State<T> {
    queue: Queue<T>,
    threads: usize,
    /// The threads that aren't running an item, including those that are just starting or waking.
    free: usize,
}

impl<T> Clone for Workers<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Work> Workers<T> {
    /// One chore can take all but a fifth of the threads.
    pub fn new(name: &'static str, most_threads: usize, max_memory: u64) -> Self {
        let queue = Queue::new((most_threads - most_threads.div_ceil(5)).max(1));
        let state = Mutex::new(State { queue, threads: 0, free: 0 });
        Self(Arc::new(Shared { name, most_threads, max_memory, state, work_arrived: Condvar::new() }))
    }

    pub fn push(&self, chore: &ChoreName, key: Key, item: T) {
        self.change(|queue| queue.push(chore.as_str(), key, item));
    }

    pub fn resume_all(&self, chore: &ChoreName) {
        self.change(|queue| queue.resume_all(chore.as_str()));
    }

    pub fn depth(&self, chore: &ChoreName) -> usize {
        self.0.state.lock().queue.depth(chore.as_str())
    }

    fn change(&self, apply: impl FnOnce(&mut Queue<T>)) {
        let mut state = self.0.state.lock();
        apply(&mut state.queue);
        if state.queue.can_take() {
            self.call_a_thread(&mut state);
        }
    }

    /// A thread that takes an item calls the next, so one call is enough for any amount of work.
    fn call_a_thread(&self, state: &mut State<T>) {
        if state.free > 0 {
            self.0.work_arrived.notify_one();
        } else if state.threads < self.0.most_threads {
            let this = self.clone();
            match script::thread(self.0.name, self.0.max_memory).spawn(move || this.serve()) {
                Ok(_) => (state.threads, state.free) = (state.threads + 1, state.free + 1),
                Err(error) => tracing::error!("can't start a worker thread, so runs must wait: {error}"),
            }
        }
    }

    fn serve(&self) {
        let mut state = self.0.state.lock();
        let mut idle_until = Instant::now() + IDLE_LIFETIME;
        loop {
            let now = Instant::now();
            if let Some(Taken { place, item, others_wait }) = state.queue.take(now) {
                state.free -= 1;
                // Someone has to watch the time for pausing items while this thread is busy.
                if state.queue.can_take() || state.queue.next_resume().is_some() {
                    self.call_a_thread(&mut state);
                }
                let again =
                    MutexGuard::unlocked(&mut state, || catch_unwind(AssertUnwindSafe(|| item.run(others_wait))));
                let now = Instant::now();
                state.queue.finish(place, again.ok().flatten().map(|(item, pause)| (item, now + pause)));
                state.free += 1;
                idle_until = now + IDLE_LIFETIME;
                continue;
            }
            let resume = state.queue.next_resume();
            if now >= idle_until {
                if resume.is_none() || state.free > 1 {
                    (state.threads, state.free) = (state.threads - 1, state.free - 1);
                    self.0.work_arrived.notify_one();
                    return;
                }
                idle_until = now + IDLE_LIFETIME;
            }
            self.0.work_arrived.wait_until(&mut state, resume.map_or(idle_until, |resume| resume.min(idle_until)));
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
