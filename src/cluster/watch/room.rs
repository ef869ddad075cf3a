//! Bounds what the watches of one tenant make the daemon hold.

use std::sync::Weak;

use tokio::sync::MutexGuard;

use super::index;
use crate::chore::WatchScope;
use crate::cluster::Cluster;
use crate::fault::{Cause, Fault};
use crate::kubernetes::Object;
use crate::kubernetes::quantity::format_bytes;

/// About what a cache spends on an object besides its text.
const OVERHEAD: usize = 300;

pub fn size(object: &Object) -> usize {
    object.json.len() + OVERHEAD
}

impl Cluster {
    /// What an object would take in a watch of `scope`.
    pub(super) fn weigh(&self, scope: &WatchScope, object: &Object) -> usize {
        self.0.terms.max_cache.map_or(0, |_| size(object) + index::weigh(&scope.indexes, object))
    }

    /// How many more bytes its watches may hold.
    pub(super) fn room(&self) -> usize {
        let Some(most) = self.0.terms.max_cache else { return usize::MAX };
        let running = Vec::from_iter(self.0.watches.running.lock().values().filter_map(Weak::upgrade));
        (most as usize).saturating_sub(running.iter().map(|running| running.cache.bytes()).sum())
    }

    /// Lists that went on side by side would each count on all the room.
    pub(super) async fn turn_to_list(&self) -> Option<MutexGuard<'_, ()>> {
        self.0.terms.max_cache?;
        Some(self.0.watches.listing.lock().await)
    }

    pub(super) fn out_of_room(&self) -> Fault {
        let most = format_bytes(self.0.terms.max_cache.unwrap_or_default());
        let advice = match self.0.terms.account {
            Some(_) => "narrow them with a selector, `keep` or `metadataOnly`, or ask for a larger `tenants.maxCache`",
            None => "keep fewer or smaller files there",
        };
        Fault::invalid(format!("the tenant's watches would hold over {most}: {advice}")).because(Cause::TooLarge)
    }
}
