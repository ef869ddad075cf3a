//! The right to write during one term as leader.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use crate::fault::Fault;

/// It closes when the Lease isn't renewed in time, and opens again if that turns out to be this replica's still.
/// Once the term is over, it never does.
#[derive(Debug, Clone)]
pub struct Fence(Option<Arc<watch::Sender<Term>>>);

#[derive(Debug, Clone, Copy)]
enum Term {
    Until(Instant),
    Over,
}

impl Term {
    fn open_until(self) -> Option<Instant> {
        match self {
            Self::Until(end) if Instant::now() < end => Some(end),
            _ => None,
        }
    }
}

impl Fence {
    /// For work that needs no leader.
    pub fn open() -> Self {
        Self(None)
    }

    pub fn until(end: Instant) -> Self {
        Self(Some(Arc::new(watch::Sender::new(Term::Until(end)))))
    }

    pub fn is_open(&self) -> bool {
        self.0.as_ref().is_none_or(|term| term.borrow().open_until().is_some())
    }

    pub fn is_over(&self) -> bool {
        self.0.as_ref().is_some_and(|term| matches!(*term.borrow(), Term::Over))
    }

    /// Waits for as long as it is closed and may open again. Returns false if the term is over.
    pub async fn opened(&self) -> bool {
        let Some(term) = &self.0 else { return true };
        let _ = term.subscribe().wait_for(|term| term.open_until().is_some() || matches!(term, Term::Over)).await;
        !self.is_over()
    }

    pub fn check(&self) -> Result<(), Fault> {
        if self.is_open() {
            Ok(())
        } else {
            Err(Fault::unavailable("this replica is no longer the leader, so it may not write"))
        }
    }

    /// Drops `write` when the fence closes, as connecting can take long enough for it to leave after a takeover.
    pub async fn within<T>(&self, write: impl Future<Output = T>) -> Result<T, Fault> {
        self.check()?;
        let Some(term) = &self.0 else { return Ok(write.await) };
        let open_until = || term.borrow().open_until();
        let closed = async {
            while let Some(end) = open_until() {
                tokio::time::sleep_until(end.into()).await;
            }
        };
        tokio::select! {
            biased;
            () = closed => Err(Fault::unavailable("this replica is no longer the leader").may_have_applied()),
            done = write => Ok(done),
        }
    }

    pub(super) fn extend(&self, end: Instant) {
        self.0.iter().for_each(|term| _ = term.send_replace(Term::Until(end)));
    }

    pub(super) fn end(&self) {
        self.0.iter().for_each(|term| _ = term.send_replace(Term::Over));
    }
}
