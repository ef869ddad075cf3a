//! Delivers one live object that a person names, as a daemon would.

use std::sync::Arc;

use super::watch::{Driver, Entry, Prepared, Run};
use crate::chore::{ChoreSpec, TriggerKind};
use crate::cluster::Clusters;
use crate::fault::Fault;
use crate::guard::OwnObjects;
use crate::kubernetes::Object;
use crate::run::ObjectName;

/// A run that is ready.
pub struct Delivery {
    pub driver: Driver,
    pub entry: Entry,
    pub run: Box<Run>,
}

#[derive(Debug, thiserror::Error)]
pub enum Undeliverable {
    /// The chore never runs for an object that is named so.
    #[error("{0}")]
    Misnamed(String),
    #[error("{0}")]
    Absent(String),
    #[error(transparent)]
    Cluster(#[from] Fault),
}

/// With `dry_run`, the finalizer is neither added nor released.
pub async fn prepare(
    spec: &ChoreSpec,
    named: &ObjectName,
    clusters: &Clusters,
    own: &OwnObjects,
    dry_run: bool,
) -> Result<Delivery, Undeliverable> {
    for (driver, object) in find(spec, named, &clusters.of_chore(spec), own, dry_run).await? {
        let Some(mut entry) = Entry::first(&driver.rules, &object) else { continue };
        let Prepared::Run(run) = driver.prepare(&mut entry, Some(object)).await? else {
            let why = format!("`{}` has just gone, or lost its finalizer: there is nothing left to run", named.name);
            return Err(Undeliverable::Absent(why));
        };
        return Ok(Delivery { driver, entry, run });
    }
    Err(Undeliverable::Misnamed(format!(
        "`{}` doesn't run for {}/{} while that exists: its trigger has no `added` or `modified` among its \
         `events`. To try another event, write a test",
        spec.name, named.resource, named.name
    )))
}

/// The object, once for each trigger that watches it.
async fn find(
    spec: &ChoreSpec,
    ObjectName { resource, namespace, name }: &ObjectName,
    clusters: &Clusters,
    own: &OwnObjects,
    dry_run: bool,
) -> Result<Vec<(Driver, Arc<Object>)>, Undeliverable> {
    let (namespace, name) = (namespace.as_deref(), name.as_str());
    if !spec.watches().any(|watch| watch.scope.resource.same_objects(resource)) {
        return Err(Undeliverable::Misnamed(format!(
            "`{}` has no watch trigger on {resource}. To try another trigger, write a test",
            spec.name
        )));
    }
    let mut found = Vec::new();
    for trigger in &spec.triggers {
        let TriggerKind::Watch(watch) = &trigger.kind else { continue };
        let scope = &watch.scope;
        let is_elsewhere = namespace.zip(scope.namespace.as_deref()).is_some_and(|(asked, watched)| asked != watched);
        if !scope.resource.same_objects(resource) || is_elsewhere {
            continue;
        }
        let cluster = clusters.get(&scope.cluster)?;
        let keep = |object: Object| {
            if !own.contains(resource, &object) {
                let driver = Driver::alone(&spec.name, &trigger.name, watch.clone(), cluster.clone(), dry_run);
                found.push((driver, Arc::new(object)));
            }
        };
        cluster.list_watched(scope, namespace, Some(name), keep).await?;
    }
    let Some((_, first)) = found.first() else {
        return Err(Undeliverable::Absent(format!(
            "`{}` watches no {resource} named `{name}`: check that it exists, and fits the trigger's namespace and selectors",
            spec.name
        )));
    };
    if found.iter().any(|(_, other)| other.uid != first.uid) {
        return Err(Undeliverable::Misnamed(format!(
            "several {resource} are named `{name}`: write {resource}/NAMESPACE/{name}"
        )));
    }
    Ok(found)
}
