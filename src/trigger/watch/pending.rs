//! What one trigger is owed for one object. Nothing here does I/O.

use std::sync::Arc;

use crate::backend::provenance::{Claim, Origin};
use crate::chore::{ChoreName, EventType, WatchTrigger};
use crate::kubernetes::Object;
use crate::run::event::Observed;

/// What the pure functions know of a trigger.
pub struct Rules {
    pub chore: ChoreName,
    pub watch: WatchTrigger,
    /// `None` if the trigger has none.
    pub finalizer: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub pending: Pending,
    pub observed: Observed,
    pub failures: u32,
    /// Why its last turn was put off, if it was.
    pub delay: Option<Delay>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delay {
    /// It is part of an endless chain.
    Slowed,
    /// The cache was ahead of it.
    CatchingUp,
}

/// `Changed` and `Owed` hold no object: a run reads it from the cache as it starts.
#[derive(Debug, Clone)]
pub enum Pending {
    /// One change. It may yet turn out to be the chore's own, since an event can arrive before its write is answered.
    Changed { reason: Reason, version: Version },
    /// A run is owed, whoever wrote the newest version.
    Owed { reason: Reason, version: Version },
    /// One change under `coalesce: false`, with the object as it was then.
    Snapshot { reason: Reason, object: Arc<Object> },
    /// A run was owed when the object went, and the trigger doesn't listen for that.
    Vanished { reason: Reason, object: Arc<Object> },
    /// The object was deleted or left the selector. This is its last state.
    Gone { object: Arc<Object> },
    /// The script has succeeded in a `finalize` or an `unmatched` run, and only the finalizer is left to release.
    Release { after: EventType, object: Arc<Object> },
}

#[derive(Debug, Clone)]
pub enum Reason {
    Added {
        initial: bool,
    },
    /// `old` is the version before the first change that has not run yet.
    Modified {
        old: Arc<Object>,
    },
    Resync,
    Child(Arc<ChildChange>),
    /// The object waits for its `finalize` run, and the trigger doesn't listen for the change that began that.
    Finalize {
        initial: bool,
    },
}

/// What it takes to tell who changed a child.
#[derive(Debug, Default)]
pub struct ChildChange {
    pub uid: Box<str>,
    /// `None`: it is gone.
    pub version: Option<Box<str>>,
    pub old_version: Option<Box<str>>,
}

/// The newest version that an entry has been told of.
#[derive(Debug, Clone, PartialEq)]
pub struct Version {
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub finalizer: FinalizerWork,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FinalizerWork {
    None,
    Add,
    Finalize,
}

impl Rules {
    pub fn new(chore: &ChoreName, watch: WatchTrigger) -> Self {
        Self { chore: chore.clone(), finalizer: watch.finalizer.then(|| chore.finalizer()), watch }
    }

    pub fn listens_for(&self, event: EventType) -> bool {
        self.watch.events.contains(&event)
    }

    pub fn listens_for_gone(&self) -> bool {
        self.listens_for(EventType::Deleted) || self.listens_for(EventType::Unmatched)
    }

    pub fn holds(&self, object: &Object) -> bool {
        self.finalizer.as_ref().is_some_and(|finalizer| object.has_finalizer(finalizer))
    }

    pub fn finalizer_work(&self, object: &Object) -> FinalizerWork {
        match (object.deleting, self.holds(object)) {
            (true, true) => FinalizerWork::Finalize,
            (false, false) if self.finalizer.is_some() => FinalizerWork::Add,
            _ => FinalizerWork::None,
        }
    }

    /// What one change of an object that exists leaves pending.
    pub fn change(&self, reason: Reason, object: &Arc<Object>) -> Pending {
        if !self.watch.coalesce {
            return Pending::Snapshot { reason, object: object.clone() };
        }
        let (uid, resource_version) = (object.uid.clone(), object.resource_version.clone());
        Pending::Changed { reason, version: Version { uid, resource_version, finalizer: self.finalizer_work(object) } }
    }
}

impl Reason {
    /// Whether the object was there when the watch began.
    pub fn is_initial(&self) -> bool {
        matches!(self, Self::Added { initial: true } | Self::Finalize { initial: true })
    }

    pub fn event(&self) -> EventType {
        match self {
            Self::Added { .. } => EventType::Added,
            Self::Modified { .. } => EventType::Modified,
            Self::Resync => EventType::Resync,
            Self::Child(_) => EventType::Child,
            Self::Finalize { .. } => EventType::Finalize,
        }
    }
}

impl Pending {
    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::Changed { reason, .. }
            | Self::Owed { reason, .. }
            | Self::Snapshot { reason, .. }
            | Self::Vanished { reason, .. } => Some(reason),
            Self::Gone { .. } | Self::Release { .. } => None,
        }
    }

    /// The UID and the resourceVersion of the newest version that it knows.
    pub fn newest(&self) -> (&str, &str) {
        match self {
            Self::Changed { version, .. } | Self::Owed { version, .. } => (&version.uid, &version.resource_version),
            Self::Snapshot { object, .. }
            | Self::Vanished { object, .. }
            | Self::Gone { object }
            | Self::Release { object, .. } => (&object.uid, &object.resource_version),
        }
    }

    /// Whether the object has left the watch.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Vanished { .. } | Self::Gone { .. } | Self::Release { after: EventType::Unmatched, .. })
    }

    pub fn finalizer_work(&self, rules: &Rules) -> FinalizerWork {
        match self {
            _ if self.is_gone() => FinalizerWork::None,
            Self::Changed { version, .. } | Self::Owed { version, .. } => version.finalizer,
            Self::Snapshot { object, .. } => rules.finalizer_work(object),
            _ => FinalizerWork::Finalize,
        }
    }
}

impl Entry {
    pub fn new(pending: Pending, observed: Observed) -> Self {
        Self { pending, observed, failures: 0, delay: None }
    }

    /// For the first run that the trigger would give an object which exists, if it gives any.
    pub fn first(rules: &Rules, object: &Arc<Object>) -> Option<Self> {
        let mut reasons = vec![Reason::Added { initial: true }];
        if rules.listens_for(EventType::Modified) {
            reasons.push(Reason::Modified { old: object.clone() });
        }
        if rules.watch.resync.is_some() {
            reasons.push(Reason::Resync);
        }
        if !rules.watch.owns.is_empty() {
            reasons.push(Reason::Child(Arc::default()));
        }
        let mut entries =
            reasons.into_iter().map(|reason| Self::new(rules.change(reason, object), Observed::now(true)));
        entries.find(|entry| entry.owed(rules, None).is_some())
    }

    /// Why the script has to run for an object that is or was there. `origin` is that of its newest version.
    pub fn owed(&self, rules: &Rules, origin: Option<&Origin>) -> Option<Reason> {
        let reason = match &self.pending {
            Pending::Owed { reason, .. } | Pending::Vanished { reason, .. } => return Some(reason.clone()),
            Pending::Changed { reason, .. } | Pending::Snapshot { reason, .. } => reason,
            Pending::Gone { .. } | Pending::Release { .. } => return None,
        };
        let is_own = self.is_own_write(rules, origin);
        let is_listened_for = matches!(reason, Reason::Resync | Reason::Child(_)) || rules.listens_for(reason.event());
        if is_listened_for && !is_own {
            return Some(reason.clone());
        }
        // A finalize run's own write is no reason for another.
        let is_finalize_echo = is_own && matches!(reason, Reason::Modified { old } if old.deleting);
        if self.pending.finalizer_work(rules) == FinalizerWork::Finalize && !is_finalize_echo {
            return Some(Reason::Finalize { initial: reason.is_initial() });
        }
        None
    }

    /// Whether there is nothing to do for it, neither for the script nor for the finalizer.
    pub fn is_idle(&self, rules: &Rules, origin: Option<&Origin>) -> bool {
        match self.pending {
            Pending::Gone { .. } => !rules.listens_for_gone() && rules.finalizer.is_none(),
            Pending::Release { .. } => false,
            _ => self.owed(rules, origin).is_none() && self.pending.finalizer_work(rules) != FinalizerWork::Add,
        }
    }

    fn is_own_write(&self, rules: &Rules, origin: Option<&Origin>) -> bool {
        let Some(origin) = origin else { return false };
        // A relist may show several versions as one, and only the last of them is known to be the chore's.
        if self.observed.relisted || !origin.is_by(&rules.chore) {
            return false;
        }
        match (&origin.claim, self.pending.reason()) {
            // A child can be slow to go, and a run that wants it again has to wait for that.
            (_, Some(Reason::Child(child))) if child.version.is_none() => false,
            (Claim::ByDaemon, _) => true,
            _ if rules.watch.own_writes => false,
            (Claim::Certain, _) => true,
            (Claim::IfNextAfter(version), Some(Reason::Modified { old })) => *old.resource_version == **version,
            (Claim::IfNextAfter(version), Some(Reason::Child(child))) => child.old_version.as_deref() == Some(version),
            _ => false,
        }
    }
}
