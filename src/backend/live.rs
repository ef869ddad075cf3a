//! Carries effects out.

use std::sync::Arc;

use serde_json::Value;

use super::calls::doubt_if_cut_short;
use super::judge::{Judgement, judge};
use super::look::look;
use super::metrics::ScriptMetrics;
use super::provenance::{Provenance, Writer};
use super::reads::Reads;
use super::requests::{self, Mode};
use super::spending::Spending;
use super::state::LiveState;
use crate::effect::{Delete, Effect, Entry, Handler, Reply, Write};
use crate::fault::{Cause, Fault};
use crate::journal::{Entries, Line};
use crate::kubernetes::decode;

pub struct Live {
    pub reads: Reads,
    pub writer: Writer,
    pub provenance: Arc<Provenance>,
    pub metrics: Arc<ScriptMetrics>,
    pub state: LiveState,
    pub run_id: String,
    pub spending: Spending,
    pub journal: Arc<Entries>,
}

impl Handler for Live {
    fn handle(&mut self, effect: &mut Effect) -> Result<Reply, Fault> {
        match effect {
            Effect::Get(get) => self.reads.get(get).map(Reply::Object),
            Effect::List(list) => self.reads.list(list).map(|(page, _)| Reply::Page(page)),
            Effect::Logs(logs) => self.reads.calls.logs(logs),
            Effect::CloseList(id) => {
                self.reads.close_list(*id);
                Ok(Reply::Done)
            }
            Effect::Write(write) => self.write(write),
            Effect::Delete(delete) => self.delete(delete),
            Effect::Http(call) => self.reads.calls.http(call).map(Reply::Http),
            Effect::State(call) => self.state.handle(&self.reads, call),
            Effect::SetMetric(metric) => match self.metrics.record(&self.writer.chore, metric.clone()) {
                Ok(()) => Ok(Reply::Done),
                Err(why) => Ok(Reply::Dropped(why)),
            },
            Effect::RemoveMetric { name, labels, except } => {
                self.metrics.remove(&self.writer.chore, name, labels, except);
                Ok(Reply::Done)
            }
            Effect::Note(_) => Ok(Reply::Done),
            Effect::Now => Ok(Reply::Time(self.reads.now())),
            Effect::Random(random) => self.reads.random(*random).map(Reply::Text),
            Effect::Mask(text) => Ok(Reply::Text(text.clone())),
            Effect::Discover(target) => self.reads.calls.resolve(target).map(|(_, api)| Reply::Api(api)),
            Effect::Look(asked) => look(&self.reads, asked).map(Reply::Before),
            Effect::Try(write) => self.try_write(write),
            Effect::TryDelete(delete) => self.reads.calls.try_delete(delete),
            Effect::Spend(cost) => self.spending.spend(&self.reads.calls, *cost),
            Effect::Settle { changed } => {
                self.spending.settle(*changed);
                Ok(Reply::Done)
            }
            Effect::Exhaust(budget) => Err(self.spending.exhaust(&self.reads.calls, budget)),
            Effect::Journal(entry) => self.keep(entry),
        }
    }

    fn held_bytes(&self) -> usize {
        self.reads.held_bytes()
    }
}

impl Live {
    fn write(&self, write: &Write) -> Result<Reply, Fault> {
        let (calls, manager) = (&self.reads.calls, self.writer.chore.field_manager());
        let (cluster, api) = calls.resolve(&write.target)?;
        let request = requests::write(&api, write, &manager, Mode::Store).fenced(&calls.fence);
        let _in_flight = self.provenance.begin(&write.target, write.body.name());
        let answer = calls.send(cluster, request, &write.access()).map_err(doubt_if_cut_short)?;
        // The server has taken the write even if its answer can't be read.
        let Judgement { written, metadata, claim } =
            judge(write, answer, &manager).map_err(|fault| fault.because(Cause::MayHaveApplied))?;
        if let Some(claim) = claim {
            self.reads.caches.expect(&write.target, metadata["resourceVersion"].as_str().unwrap_or_default());
            self.provenance.wrote(&metadata, claim, write.before.is_absent(), &self.writer);
        }
        Ok(Reply::Written(written))
    }

    fn try_write(&self, write: &Write) -> Result<Reply, Fault> {
        let (calls, manager) = (&self.reads.calls, self.writer.chore.field_manager());
        let (cluster, api) = calls.resolve(&write.target)?;
        let answer = calls.try_send(cluster, requests::write(&api, write, &manager, Mode::DryRun), &write.access())?;
        Ok(Reply::Written(judge(write, answer, &manager)?.written))
    }

    fn keep(&self, entry: &Entry) -> Result<Reply, Fault> {
        let (run, chore) = (self.run_id.clone(), self.writer.chore.clone());
        let line = Line { run, chore, at: jiff::Timestamp::now(), entry: entry.clone() };
        let kept = self.reads.calls.wait(async { Ok(self.journal.keep(&line).await) })?;
        self.spending.check_again()?;
        Ok(kept.map_or_else(Reply::Dropped, |()| Reply::Done))
    }

    fn delete(&self, delete: &Delete) -> Result<Reply, Fault> {
        let calls = &self.reads.calls;
        let (cluster, api) = calls.resolve(&delete.target)?;
        let request = requests::delete(&api, delete, Mode::Store).fenced(&calls.fence);
        let _in_flight = self.provenance.begin(&delete.target, &delete.object.name);
        let answer: Value = match calls.send(cluster, request, &delete.access()) {
            Ok(answer) => decode(&answer.body).unwrap_or_default(),
            Err(fault) if fault.is_missing_object() => return Ok(Reply::AlreadyGone),
            Err(fault) => return Err(doubt_if_cut_short(fault)),
        };
        let places = [&answer["metadata"], &answer["details"], &delete.before.value()["metadata"]];
        if let Some(uid) = places.iter().find_map(|place| place["uid"].as_str()) {
            self.provenance.deleted(uid, &self.writer);
        }
        Ok(Reply::Deleted { unverified: false })
    }
}
