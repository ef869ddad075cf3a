//! A cluster as another account sees it. Each view has its own discovery and its own watches.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Cluster;
use crate::chore::Account;

/// A view that only a cron chore uses keeps what it has discovered for this long.
const KEPT_UNUSED: Duration = Duration::from_secs(3600);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Terms {
    /// `None`: the daemon's own.
    pub account: Option<Account>,
    /// What its watches may hold together, in bytes.
    pub max_cache: Option<u64>,
}

/// Each with when it was last asked for.
#[derive(Default)]
pub(super) struct Views(Mutex<HashMap<Terms, (Cluster, Instant)>>);

impl Cluster {
    /// The same for all who ask with these terms, so they share their watches.
    pub(super) fn shared_view(&self, terms: Terms) -> Self {
        let (mut views, now) = (self.0.views.0.lock(), Instant::now());
        if !views.contains_key(&terms) {
            views.retain(|_, (view, asked_at)| Arc::strong_count(&view.0) > 1 || now - *asked_at < KEPT_UNUSED);
        }
        let (view, asked_at) = views.entry(terms.clone()).or_insert_with(|| (self.view(terms), now));
        *asked_at = now;
        view.clone()
    }
}
