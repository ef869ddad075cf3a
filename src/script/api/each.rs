//! Work on many items, where one item's error must not keep the rest from their turn.

use std::time::{Duration, Instant};

use rhai::{Array, Dynamic, FnPtr, Map, NativeCallContext};

use super::errors::caught;
use super::objects::text_at;
use super::report::fail;
use super::scan::Scan;
use super::state::StateScan;
use super::{Api, map_of};
use crate::fault::{ErrorKind, Fault};
use crate::run::RunError;
use crate::script::error::{self, Thrown, Throws};
use crate::script::{limits, run, show};

/// One part in this many of the run's time is kept for what follows `each`.
const SPARE_TIME_PART: u32 = 20;

pub fn declare(api: &mut Api) {
    api.declare(
        "each(items, work) -> map",
        "Calls the closure for each item of an array, a scan or a `state::scan`, and goes on after an error. It stops at `limits.writes` \
         or `limits.deletes`, or when the run's time is nearly up. The run fails if an item did or if it stopped, but the script \
         goes on; after one of those limits it can only log and return. A spent budget ends the run. The result \
         names the items that are `done`, that `failed` and that were `skipped` (a map that is no object by its index), \
         and has the closure's `results` but for `()` and objects. A scan is \
         not read beyond the item at which it stopped.",
    )
    .yielding()
    .example(
        r#"let maps = kube("configmaps", "team-a");
let report = each(["absent", "settings"], |name| maps.patch(name, #{ data: #{ size: "2" } }).kind);
[report.done, report.results, report.failed.map(|it| [it.item, it.kind]), report.skipped]"#,
        r#"[["settings"], ["ConfigMap"], [["absent", "NotFound"]], []]"#,
    )
    .bind(|context: NativeCallContext, items: Array, work: FnPtr| {
        let (mut batch, mut items) = (Batch::new(&context, work), items.into_iter());
        batch.work_through(items.by_ref().map(Ok))?;
        items.for_each(|item| batch.skip(&item));
        Throws::Ok(batch.report())
    })
    .bind(|context: NativeCallContext, scan: Scan, work: FnPtr| {
        let mut batch = Batch::new(&context, work);
        batch.work_through(scan.objects()).map(|()| batch.report())
    })
    .bind(|context: NativeCallContext, scan: StateScan, work: FnPtr| {
        let mut batch = Batch { is_of_state: true, ..Batch::new(&context, work) };
        batch.work_through(scan.items()).map(|()| batch.report())
    });
}

struct Batch<'a> {
    context: &'a NativeCallContext<'a>,
    work: FnPtr,
    started: Instant,
    is_of_state: bool,
    done: Array,
    results: Array,
    failed: Array,
    skipped: Array,
}

impl<'a> Batch<'a> {
    fn new(context: &'a NativeCallContext<'a>, work: FnPtr) -> Self {
        let (done, results, failed, skipped) = Default::default();
        Self { context, work, started: Instant::now(), is_of_state: false, done, results, failed, skipped }
    }

    fn work_through(&mut self, items: impl Iterator<Item = Throws<Dynamic>>) -> Throws<()> {
        let run = run::current();
        for item in items {
            let item = item?;
            if run.is_past_change_limit.get() {
                self.skip(&item);
                break;
            }
            if self.is_short_of_time() {
                self.skip(&item);
                let fault = Fault::new(ErrorKind::Timeout, "the time is nearly up: do less, or raise `limits.timeout`");
                return self.fail_at_limit(fault);
            }
            let name = self.name_of(&item);
            let outcome = self.work.call_raw(self.context, None, [item]);
            // The guard goes on refusing every call, so the script gains nothing but the chance to report.
            if let Some(fault) = limits::lift_change_limit() {
                run.is_past_change_limit.set(true);
                self.failed.push(failure(name, fault.kind, &fault.message).into());
                return self.fail_at_limit(fault);
            }
            limits::tick()?;
            match outcome {
                // An `each` within the closure has met the limit, and left some of this item undone.
                Ok(_) if run.is_past_change_limit.get() => {
                    self.failed.push(failure(name, ErrorKind::LimitExceeded, "a part of it reached a limit").into());
                    break;
                }
                Ok(result) => {
                    self.done.push(name);
                    // A closure that ends in a write gives the whole object, and thousands of those fill the memory.
                    let is_object = text_at(&result, &["metadata", "name"]).is_some();
                    self.results.extend((!result.is_unit() && !is_object).then_some(result));
                }
                Err(thrown) => self.fail_item(name, thrown)?,
            }
        }
        Ok(())
    }

    fn count(&self) -> usize {
        self.done.len() + self.failed.len() + self.skipped.len()
    }

    /// Whether an item that takes as long as the others did would be cut off.
    fn is_short_of_time(&self) -> bool {
        let deadline = &run::current().host.deadline;
        let usual = self.started.elapsed().checked_div(self.count().try_into().unwrap_or(u32::MAX));
        let spare = deadline.timeout().min(deadline.at() - self.started) / SPARE_TIME_PART;
        usual.is_some_and(|usual: Duration| Instant::now() + usual + spare > deadline.at())
    }

    /// An object goes by its name, an entry of the store by its key, and any other map or array by its place.
    fn name_of(&self, item: &Dynamic) -> Dynamic {
        if self.is_of_state
            && let Some(key) = text_at(item, &["key"])
        {
            return key.into();
        }
        let metadata = |field| text_at(item, &["metadata", field]);
        match (metadata("namespace"), metadata("name")) {
            (Some(namespace), Some(name)) => format!("{namespace}/{name}").into(),
            (None, Some(name)) => name.into(),
            _ if item.is_map() || item.is_array() => (self.count() as i64).into(),
            _ => item.clone(),
        }
    }

    fn skip(&mut self, item: &Dynamic) {
        self.skipped.push(self.name_of(item));
    }

    fn fail_item(&mut self, name: Dynamic, thrown: Thrown) -> Throws<()> {
        let Some(error) = caught(&thrown, &self.work, "`each` takes one argument: the item")? else {
            return Err(thrown);
        };
        let message = format!("{}: {}", show::text(&name)?, error.message);
        self.failed.push(failure(name, error.kind, &error.message).into());
        fail(&RunError { message, ..error })
    }

    fn fail_at_limit(&self, fault: Fault) -> Throws<()> {
        let program = &run::current().program;
        let fault = fault.during(format_args!("`each` stopped with {} items done", self.done.len()));
        let file = self.context.call_source().unwrap_or(&program.main().name);
        fail(&error::placed(program, fault, file, self.context.call_position()))
    }

    fn report(self) -> Map {
        let Self { done, results, failed, skipped, .. } = self;
        map_of([
            ("done", done.into()),
            ("results", results.into()),
            ("failed", failed.into()),
            ("skipped", skipped.into()),
        ])
    }
}

/// An entry of a result's `failed`.
pub fn failure(name: Dynamic, kind: ErrorKind, message: &str) -> Map {
    map_of([("item", name), ("kind", kind.to_string().into()), ("message", message.into())])
}
