//! Objects that carry the chore's finalizer though no watch of the chore would ever release it.

use std::sync::Arc;
use std::time::Duration;

use super::{Name, Source};
use crate::chore::WatchTrigger;
use crate::duration::backoff;
use crate::fault::Fault;
use crate::kubernetes::{ListOptions, Object};
use crate::run::event::Observed;
use crate::status::Topic;
use crate::trigger::finalizer::Finalizer;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Makes up for what happened while no daemon was watching. It is called once, after a trigger's first list.
pub(super) async fn find(source: Arc<Source>) {
    let rules = &source.driver.rules;
    if rules.finalizer.is_none() {
        let finalizer = rules.chore.finalizer();
        let is_stale = |object: &Arc<Object>| object.has_finalizer(&finalizer) && is_abandoned(&source, object);
        if source.cache.list(None).iter().any(is_stale) {
            release_abandoned(source).await;
        }
    } else if rules.watch.scope.has_selector() {
        queue_unmatched(&source).await;
    }
}

/// Queues the objects that have left the selector and still carry the finalizer.
async fn queue_unmatched(source: &Arc<Source>) {
    for failures in 0.. {
        match holders(source, None).await {
            Ok(holders) => {
                for object in holders {
                    source.cache.with(object.namespace.as_deref(), &object.name, |cached| {
                        if cached.is_none() {
                            source.queue_gone(object.clone(), Observed::now(true));
                        }
                    });
                }
                return;
            }
            Err(fault) => {
                let chore = source.driver.rules.chore.as_str();
                tracing::warn!(chore, "can't look for objects that left the selector: {fault}");
            }
        }
        tokio::time::sleep(backoff(FIRST_PAUSE, LONGEST_PAUSE, failures)).await;
    }
}

/// Releases the objects, in the resource and namespace that `source` watches or watched, for which the chore's file
/// no longer has `finalizer: true`.
pub async fn release_abandoned(source: Arc<Source>) {
    sweep(source.clone(), None).await;
    report_stranded(&source).await;
}

async fn report_stranded(source: &Source) {
    let (chore, scope) = (&source.driver.rules.chore, &source.driver.rules.watch.scope);
    if standing(source, scope.namespace.as_deref()) != Standing::Stranded {
        return;
    }
    let is_stranded = |object: &&Arc<Object>| standing(source, object.namespace.as_deref()) == Standing::Stranded;
    let objects = match holders(source, None).await.map(|holders| holders.iter().filter(is_stranded).count()) {
        Ok(0) => return source.trigger.status.withdraw(chore, Topic::StaleFinalizer),
        Ok(count) => format!("{count} {} keep", scope.resource),
        Err(_) => format!("some {} may keep", scope.resource),
    };
    source.notify(Topic::StaleFinalizer, |_| {
        format!(
            "{objects} its finalizer, but it no longer watches them; undo the edit, or run `kubechore release {chore} \
             --resource {}`",
            scope.resource
        )
    });
}

/// The same for one object of a trigger that has just been stopped.
pub(super) fn release_if_abandoned(source: &Arc<Source>, name: &Name) {
    if source.driver.rules.finalizer.is_some() {
        source.runtime.spawn(sweep(source.clone(), Some(name.clone())));
    }
}

/// Tries until it has succeeded, or has nothing left to release.
async fn sweep(source: Arc<Source>, only: Option<Name>) {
    let (rules, scope) = (&source.driver.rules, &source.driver.rules.watch.scope);
    let chore = &rules.chore;
    let mut failures = 0;
    loop {
        // Finalizers hold during a pause, also against an edit that drops them.
        source.trigger.dispatcher.resumed(chore).await;
        if standing(&source, scope.namespace.as_deref()) != Standing::Abandoned {
            break;
        }
        let Err(fault) = release(&source, only.as_ref()).await else { break };
        source.notify(Topic::StaleFinalizer, |_| {
            format!(
                "it no longer has a finalizer on {0}, but can't release the one that it had: {fault}; run `kubechore \
                 release {chore} --resource {0}`",
                scope.resource
            )
        });
        tokio::time::sleep(backoff(FIRST_PAUSE, LONGEST_PAUSE, failures)).await;
        failures += 1;
    }
    if failures > 0 {
        source.trigger.status.withdraw(chore, Topic::StaleFinalizer);
    }
}

/// One object's failure doesn't keep the others held.
async fn release(source: &Source, only: Option<&Name>) -> Result<(), Fault> {
    let (driver, name) = (&source.driver, source.driver.rules.chore.finalizer());
    let resource = &driver.rules.watch.scope.resource;
    let finalizer = Finalizer { cluster: &driver.cluster, resource, name: &name, fence: &driver.fence };
    let mut outcome = Ok(());
    for object in holders(source, only).await? {
        source.trigger.dispatcher.resumed(&driver.rules.chore).await;
        if !is_abandoned(source, &object) {
            continue;
        }
        match finalizer.set(object, false).await {
            Ok(Some(written)) => {
                driver.provenance.daemon_wrote(&written.uid, &written.resource_version, &driver.rules.chore)
            }
            Ok(None) => {}
            Err(fault) => outcome = Err(fault),
        }
    }
    outcome
}

/// The metadata of the objects that carry the finalizer, whatever the trigger's selectors.
async fn holders(source: &Source, only: Option<&Name>) -> Result<Vec<Arc<Object>>, Fault> {
    let (cluster, rules) = (&source.driver.cluster, &source.driver.rules);
    let api = match cluster.resolve(&rules.watch.scope.resource).await {
        Err(fault) if fault.is_missing_resource() => return Ok(Vec::new()),
        resolved => resolved?,
    };
    let all = ListOptions { metadata_only: true, ..Default::default() };
    let (namespace, options) = match only {
        Some(name) => (name.namespace(), all.named(&name.name)),
        None => (rules.watch.scope.namespace.as_deref(), all),
    };
    let (finalizer, mut holders) = (rules.chore.finalizer(), Vec::new());
    let keep = |object: Object| {
        if object.has_finalizer(&finalizer) {
            holders.push(Arc::new(object));
        }
    };
    cluster.list_each(&api, namespace, &options, keep).await?;
    Ok(holders)
}

fn is_abandoned(source: &Source, object: &Object) -> bool {
    standing(source, object.namespace.as_deref()) == Standing::Abandoned
}

/// What has become of a finalizer that the chore once put on objects.
#[derive(PartialEq)]
enum Standing {
    /// A trigger still looks after it, or the chore is removed, suspended or in dry run, which changes nothing.
    Kept,
    /// `finalizer: true` was taken out.
    Abandoned,
    /// The chore has its finalizer elsewhere now. That may be a typo, and a release can't be taken back.
    Stranded,
}

/// By the chore as it is loaded now. `namespace` is `None` for all of them.
fn standing(source: &Source, namespace: Option<&str>) -> Standing {
    let (trigger, former) = (&source.trigger, &source.driver.rules.watch.scope);
    let Some(chore) = trigger.dispatcher.loaded(&trigger.chore_name) else { return Standing::Kept };
    let spec = &chore.spec;
    let covers = |WatchTrigger { scope, .. }: &WatchTrigger| {
        scope.cluster == former.cluster
            && scope.resource.same_objects(&former.resource)
            && (scope.namespace.is_none() || scope.namespace.as_deref() == namespace)
    };
    let is_live = !trigger.fence.is_over() && !spec.suspend && !trigger.dispatcher.is_dry_run(spec);
    if !is_live || spec.watches().any(|watch| watch.finalizer && covers(watch)) {
        Standing::Kept
    } else if spec.watches().any(covers) || spec.watches().all(|watch| !watch.finalizer) {
        Standing::Abandoned
    } else {
        Standing::Stranded
    }
}
