//! The objects that a script has queued. Runs that keep queuing each other are slowed as a chain of writes is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::decide::LONGEST_CHAIN;
use super::delivery::chain_pause;
use super::{Name, Source, Timer};
use crate::backend::provenance::Origin;
use crate::run::Enqueued;
use crate::status::Topic;

/// It lets the cache see what the run has written.
const USUAL_PAUSE: Duration = Duration::from_millis(100);

/// What led to each object's being queued, until its next run takes that.
#[derive(Default)]
pub struct Chains(Mutex<BTreeMap<Name, Arc<Origin>>>);

impl Chains {
    pub fn take(&self, name: &Name) -> Option<Arc<Origin>> {
        self.0.lock().remove(name)
    }
}

impl Source {
    pub(in crate::trigger) fn enqueue(&self, Enqueued { namespace, name, .. }: &Enqueued, origin: &Arc<Origin>) {
        let name = Name { namespace: namespace.as_deref().map(Into::into), name: name.as_str().into() };
        if origin.depth >= LONGEST_CHAIN {
            self.trigger.dispatcher.count_loop(&self.driver.rules.chore);
            self.notify(Topic::Loop, |_| {
                "its runs keep queuing each other and are being slowed; call `enqueue` only when something has changed"
                    .into()
            });
        }
        self.chains.0.lock().insert(name.clone(), origin.clone());
        self.timers.set_by(Timer::Enqueue(name), USUAL_PAUSE.max(chain_pause(origin)));
    }

    pub(super) fn queue_enqueued(self: &Arc<Self>, name: &Name) {
        if self.present(name).is_none() {
            self.chains.take(name);
        }
        self.resync(name);
    }
}
