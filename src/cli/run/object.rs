//! `run --object`: delivers one live object as a daemon would.

use std::sync::Arc;

use anyhow::{Context, bail};

use crate::chore::{ChoreSpec, EventType, TriggerKind};
use crate::cli::args::Usage;
use crate::cluster::Clusters;
use crate::guard::OwnObjects;
use crate::kubernetes::Object;
use crate::run::event::Event;
use crate::run::{ObjectName, RunRecord};
use crate::trigger::watch::{Driver, Entry, Outcome, Prepared, Run};

/// A run that is ready.
pub struct Delivery {
    driver: Driver,
    entry: Entry,
    run: Box<Run>,
}

impl Delivery {
    /// With `dry_run`, the finalizer is neither added nor released.
    pub async fn prepare(
        spec: &ChoreSpec,
        object: &str,
        clusters: &Clusters,
        own: &OwnObjects,
        dry_run: bool,
    ) -> anyhow::Result<Self> {
        for (driver, object) in find(spec, object, &clusters.of_chore(spec), own, dry_run).await? {
            let Some(mut entry) = Entry::first(&driver.rules, &object) else { continue };
            let prepared = driver.prepare(&mut entry, Some(object.clone())).await?;
            let Prepared::Run(run) = prepared else {
                bail!("`{}` has just gone, or lost its finalizer: there is nothing left to run", object.name);
            };
            return Ok(Self { driver, entry, run });
        }
        bail!(Usage(format!(
            "`{}` doesn't run for {object} while that exists: its trigger has no `added` or `modified` among its \
             `events`. To try another event, write a test",
            spec.name
        )))
    }

    pub fn event(&self) -> Event {
        self.run.event.clone()
    }

    pub async fn conclude(mut self, record: &RunRecord) -> anyhow::Result<()> {
        let concluded = self.driver.conclude(&mut self.entry, &self.run, record).await;
        let outcome = concluded.context("the run succeeded, but its object stays")?;
        if let Some(finalizer) = &self.driver.rules.finalizer {
            let fate = match (self.driver.dry_run, self.run.event.kind, outcome) {
                (true, ..) => "was left as it is; a real run with --finalizer adds and releases it",
                (false, EventType::Finalize, Outcome::Done) => "was released",
                _ if self.run.object.deleting && !self.driver.rules.holds(&self.run.object) => "is not on the object",
                _ => "is on the object",
            };
            anstream::eprintln!("the finalizer {finalizer} {fate}");
        }
        Ok(())
    }
}

/// The object, once for each trigger that watches it.
async fn find(
    spec: &ChoreSpec,
    object: &str,
    clusters: &Clusters,
    own: &OwnObjects,
    dry_run: bool,
) -> anyhow::Result<Vec<(Driver, Arc<Object>)>> {
    let ObjectName { resource, namespace, name } =
        object.parse().map_err(|problem| Usage(format!("--object: {problem}")))?;
    let (namespace, name) = (namespace.as_deref(), name.as_str());
    if !spec.watches().any(|watch| watch.scope.resource.same_objects(&resource)) {
        bail!(Usage(format!(
            "`{}` has no watch trigger on {resource}. To try another trigger, write a test",
            spec.name
        )));
    }
    let mut found = Vec::new();
    for trigger in &spec.triggers {
        let TriggerKind::Watch(watch) = &trigger.kind else { continue };
        let scope = &watch.scope;
        let is_elsewhere = namespace.zip(scope.namespace.as_deref()).is_some_and(|(asked, watched)| asked != watched);
        if !scope.resource.same_objects(&resource) || is_elsewhere {
            continue;
        }
        let cluster = clusters.get(&scope.cluster)?;
        let keep = |object: Object| {
            if !own.contains(&resource, &object) {
                let driver = Driver::alone(&spec.name, &trigger.name, watch.clone(), cluster.clone(), dry_run);
                found.push((driver, Arc::new(object)));
            }
        };
        cluster.list_watched(scope, namespace, Some(name), keep).await?;
    }
    let Some((_, first)) = found.first() else {
        bail!(
            "`{}` watches no {resource} named `{name}`: check that it exists, and fits the trigger's namespace and selectors",
            spec.name
        );
    };
    if found.iter().any(|(_, other)| other.uid != first.uid) {
        bail!(Usage(format!("several {resource} are named `{name}`: write --object {resource}/NAMESPACE/{name}")));
    }
    Ok(found)
}
