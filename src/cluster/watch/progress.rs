//! Whether a cache has seen the writes that its readers have made.

use tokio::sync::watch;

/// Versions are numbers on every server known. One that isn't is never waited for.
#[derive(Default)]
pub struct Progress(watch::Sender<Versions>);

#[derive(Default)]
struct Versions {
    seen: u128,
    written: u128,
}

impl Progress {
    pub(super) fn saw(&self, version: &str) {
        let Ok(version) = version.parse() else { return };
        self.0.send_modify(|versions| {
            // The server was restored from a backup, and may never get as far as it had been.
            if version < versions.seen {
                versions.written = 0;
            }
            versions.seen = version;
        });
    }

    pub fn expect(&self, version: &str) {
        self.0.send_modify(|versions| versions.written = versions.written.max(version.parse().unwrap_or(0)));
    }

    /// Waits for the writes that are expected now, and for no later one.
    pub async fn caught_up(&self) {
        let written = self.0.borrow().written;
        let _ = self.0.subscribe().wait_for(|versions| versions.seen >= written.min(versions.written)).await;
    }
}
