//! Carries effects out.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use super::judge::{Judgement, judge};
use super::look::look;
use super::metrics::ScriptMetrics;
use super::provenance::{Origin, Provenance};
use super::reads::Reads;
use super::requests::{self, Mode};
use crate::chore::ChoreName;
use crate::effect::{Delete, Effect, Handler, Reply, StateCall, StateSwap, Write};
use crate::fault::{Cause, ErrorKind, Fault};
use crate::kubernetes::decode;

pub struct Live {
    reads: Reads,
    chore: ChoreName,
    origin: Option<Arc<Origin>>,
    provenance: Arc<Provenance>,
    metrics: Arc<ScriptMetrics>,
    state_lock: Option<OwnedMutexGuard<()>>,
}

impl Handler for Live {
    fn handle(&mut self, effect: &mut Effect) -> Result<Reply, Fault> {
        match effect {
            Effect::Get(get) => self.reads.get(get).map(Reply::Object),
            Effect::List(list) => self.reads.list(list).map(Reply::Page),
            Effect::CloseList(id) => {
                self.reads.close_list(*id);
                Ok(Reply::Done)
            }
            Effect::Write(write) => self.write(write),
            Effect::Delete(delete) => self.delete(delete),
            Effect::Http(call) => self.reads.calls.http(call).map(Reply::Http),
            Effect::State(call) => self.state(call),
            Effect::SetMetric(metric) => match self.metrics.record(&self.chore, metric.clone()) {
                Ok(()) => Ok(Reply::Done),
                Err(why) => Ok(Reply::Dropped(why)),
            },
            Effect::RemoveMetric { name, labels } => {
                self.metrics.remove(&self.chore, name, labels);
                Ok(Reply::Done)
            }
            Effect::Note(_) => Ok(Reply::Done),
            Effect::Now => Ok(Reply::Time(self.reads.now())),
            Effect::Mask(text) => Ok(Reply::Text(text.clone())),
            Effect::Discover(target) => self.reads.calls.resolve(target).map(|(_, api)| Reply::Api(api)),
            Effect::Look(asked) => look(&self.reads, asked).map(Reply::Before),
        }
    }
}

impl Live {
    pub fn new(
        reads: Reads,
        chore: ChoreName,
        origin: Option<Arc<Origin>>,
        provenance: Arc<Provenance>,
        metrics: Arc<ScriptMetrics>,
    ) -> Self {
        Self { reads, chore, origin, provenance, metrics, state_lock: None }
    }

    fn write(&self, write: &Write) -> Result<Reply, Fault> {
        let (calls, manager) = (&self.reads.calls, self.chore.field_manager());
        let (cluster, api) = calls.resolve(&write.target)?;
        let request = requests::write(&api, write, &manager, Mode::Store).fenced(&calls.fence);
        let _in_flight = self.provenance.begin(&write.target, write.body.name());
        let answer = calls.send(cluster, request, &write.access()).map_err(doubt_if_cut_short)?;
        // The server has taken the write even if its answer can't be read.
        let Judgement { written, metadata, claim } =
            judge(write, answer, &manager).map_err(|fault| fault.because(Cause::MayHaveApplied))?;
        if let Some(claim) = claim {
            self.provenance.wrote(&metadata, claim, &self.chore, self.origin.as_deref());
        }
        Ok(Reply::Written(written))
    }

    fn delete(&self, delete: &Delete) -> Result<Reply, Fault> {
        let calls = &self.reads.calls;
        let (cluster, api) = calls.resolve(&delete.target)?;
        let request = requests::delete(&api, delete, Mode::Store).fenced(&calls.fence);
        let _in_flight = self.provenance.begin(&delete.target, &delete.object.name);
        let answer: Value = match calls.send(cluster, request, &delete.access()) {
            Ok(answer) => decode(&answer).unwrap_or_default(),
            Err(fault) if fault.is_missing_object() => return Ok(Reply::AlreadyGone),
            Err(fault) => return Err(doubt_if_cut_short(fault)),
        };
        let places = [&answer["metadata"], &answer["details"], &delete.before.value()["metadata"]];
        if let Some(uid) = places.iter().find_map(|place| place["uid"].as_str()) {
            self.provenance.deleted(uid, &self.chore, self.origin.as_deref());
        }
        Ok(Reply::Deleted { unverified: false })
    }

    fn state(&mut self, call: &StateCall) -> Result<Reply, Fault> {
        let calls = &self.reads.calls;
        match call {
            StateCall::Get { key } => self.reads.state(key),
            StateCall::List { prefix } => self.reads.state_entries(prefix).map(Reply::StateEntries),
            StateCall::Lock { key } => {
                if self.state_lock.is_none() {
                    self.state_lock = Some(calls.wait(async { Ok(calls.store.turn(key).await) })?);
                }
                self.reads.state(key)
            }
            StateCall::Swap(StateSwap { key, new, version, .. }) => {
                let value = if new.is_null() { None } else { Some(new) };
                let swap = calls.store.swap(key, version.as_deref(), value, &calls.fence);
                let swapped = calls.state(key, swap).map_err(doubt_if_cut_short)?;
                if swapped {
                    self.state_lock = None;
                }
                Ok(Reply::Swapped(swapped))
            }
            StateCall::Unlock => {
                self.state_lock = None;
                Ok(Reply::Done)
            }
        }
    }
}

/// When the run's time ends during a write, the request may well have left.
fn doubt_if_cut_short(fault: Fault) -> Fault {
    if fault.kind == ErrorKind::Timeout { fault.because(Cause::MayHaveApplied) } else { fault }
}
