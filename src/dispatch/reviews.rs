//! The line in which admission reviews wait, ahead of their pool. A crowd in one namespace keeps out no other.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::chore::ChoreName;

/// How many reviews may run or wait, in all and for one chore in one namespace. The rest of the listener's
/// connections are for the chores that have few.
const MOST_REVIEWS: usize = 448;
const MOST_IN_A_NAMESPACE: usize = 384;
/// How many may be in the pool, for one chore and for one chore in one namespace.
const RUNNING_PER_CHORE: usize = 12;
const RUNNING_PER_NAMESPACE: usize = 5;

pub(super) struct Reviews {
    all: Arc<Semaphore>,
    /// By lane, or by chore.
    lines: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// A place in the line.
pub(super) struct Place {
    /// The pool is fair between lanes, and each namespace of a chore has its own.
    pub lane: String,
    lines: [Arc<Semaphore>; 2],
    _counted: Option<OwnedSemaphorePermit>,
}

impl Reviews {
    pub fn new() -> Self {
        Self { all: Arc::new(Semaphore::new(MOST_REVIEWS)), lines: Mutex::default() }
    }

    /// `None` if too many wait.
    pub fn join(&self, chore: &ChoreName, namespace: Option<&str>) -> Option<Place> {
        let counted = self.all.clone().try_acquire_owned().ok();
        let (mut lines, lane) = (self.lines.lock(), format!("{chore}/{}", namespace.unwrap_or_default()));
        lines.retain(|_, line| line.strong_count() > 0);
        let length = |key: &str| lines.get(key).map_or(0, Weak::strong_count);
        if length(&lane) >= MOST_IN_A_NAMESPACE || counted.is_none() && length(chore.as_str()) >= RUNNING_PER_CHORE {
            return None;
        }
        let lines =
            [(lane.clone(), RUNNING_PER_NAMESPACE), (chore.to_string(), RUNNING_PER_CHORE)].map(|(key, size)| {
                let line = lines.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Semaphore::new(size)));
                lines.insert(key, Arc::downgrade(&line));
                line
            });
        Some(Place { lane, lines, _counted: counted })
    }
}

impl Place {
    /// Waits until the review may enter the pool. It may stay there until the result is dropped.
    pub async fn turn(&self) -> impl Send {
        let [namespace, chore] = &self.lines;
        (namespace.acquire().await, chore.acquire().await)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_fills_its_own_line_and_leaves_a_place_for_every_other_chore() {
        let (reviews, flooded) = (Reviews::new(), "flooded".parse().unwrap());
        let flood = |namespace| Vec::from_iter(std::iter::from_fn(|| reviews.join(&flooded, Some(namespace))));
        let places = [flood("a"), flood("b")];
        assert_eq!(places.each_ref().map(Vec::len), [384, 64]);
        assert!(reviews.join(&"healthy".parse().unwrap(), Some("a")).is_some());
    }
}
