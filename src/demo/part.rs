//! What each corner of the demo's world supplies.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use serde_json::Value;

use crate::cluster::embedded::Embedded;

pub trait Part: Send + Sync {
    /// How the demo's copies of the bundled files differ from those that ship.
    fn edits(&self) -> &'static [Edit] {
        &[]
    }

    /// Fills the cluster before the daemon starts.
    fn seed(&self, cluster: &Embedded) -> Result<(), String>;

    /// The status and JSON for a script's HTTP request, if this part plays that server.
    fn answer(&self, _cluster: &Embedded, _request: &http::Request<Bytes>) -> Option<(u16, Value)> {
        None
    }

    /// Keeps the world changing once the daemon runs. The future is dropped when the demo stops.
    fn live(self: Arc<Self>, cluster: Embedded) -> BoxFuture<'static, Result<(), String>>;
}

/// Replaces the first `from` in a bundled file, such as `schedules/ttl.yaml`.
pub struct Edit {
    pub file: &'static str,
    pub from: &'static str,
    pub to: &'static str,
}
