//! Turns what the daemon holds into what the API says about a chore.

use jiff::Timestamp;

use super::auth::Scope;
use super::wire::{
    ApprovalRule, BudgetStatus, ChoreState, ChoreStatus, LoadedChore, PauseStatus, RunLimits, Sandbox, TriggerStatus,
};
use super::{Context, hooks};
use crate::brakes::Subject;
use crate::chore::brakes::Budget;
use crate::chore::permission::Permissions;
use crate::chore::{AdmissionTrigger, ChoreName, ChoreSpec, Limits, TriggerKind, WatchTrigger};
use crate::duration;
use crate::library::{Chore, Entry};

const RECENT_RUNS: usize = 20;
const COMING_SLOTS: usize = 5;

/// `leaderless` says why no leader answered, when a follower does.
pub fn chore_status(daemon: &Context, name: &ChoreName, entry: &Entry, leaderless: Option<&str>) -> ChoreStatus {
    let spec = entry.chore.as_ref().map(|chore| &chore.spec);
    let triggers: Vec<_> = (spec.iter().flat_map(|spec| &spec.triggers))
        .map(|trigger| {
            let (kind, description) = describe(name, &trigger.kind);
            let mut health = daemon.status.health(name, &trigger.name);
            if let TriggerKind::Hook(hook) = &trigger.kind {
                health.waiting = hooks::key_of(hook, &daemon.settings).err();
            }
            let is_webhook = matches!(trigger.kind, TriggerKind::Admission(_) | TriggerKind::Convert(_));
            if let Some(reason) = leaderless.filter(|_| !is_webhook) {
                health.waiting = Some(format!("{} is not the leader; {reason}", daemon.leadership.identity()));
            }
            let resource = match &trigger.kind {
                TriggerKind::Watch(watch) => Some(watch.scope.resource.to_string()),
                _ => None,
            };
            TriggerStatus { name: trigger.name.clone(), kind: kind.into(), description, resource, health }
        })
        .collect();
    let waiting = triggers.iter().find_map(|trigger| trigger.health.waiting.clone());
    let load_error = entry.errors.first().cloned();
    let pause = daemon.dispatcher.pause_of(name);
    let (state, reason) = match spec {
        None => (ChoreState::Invalid, load_error.as_ref().map(|error| format!("fails to load: {error}"))),
        Some(_) if pause.is_some() => (ChoreState::Paused, pause.as_ref().map(ToString::to_string)),
        Some(spec) if spec.suspend => {
            (ChoreState::Suspended, Some("its file says `suspend: true`, so it runs only on request".into()))
        }
        Some(_) if waiting.is_some() => (ChoreState::Waiting, waiting),
        Some(_) => {
            (ChoreState::Active, entry.why_outdated().map(|why| format!("the last good version runs, because {why}")))
        }
    };
    let condition = entry.chore.as_ref().map(|chore| daemon.dispatcher.conditions().of(chore)).unwrap_or_default();
    let recent = daemon.dispatcher.history().list(Some(name.as_str()), None, RECENT_RUNS);
    let pending = daemon.dispatcher.history().pending();
    let next_run = spec.filter(|_| pause.is_none()).and_then(|spec| slots(spec).next());
    ChoreStatus {
        name: name.to_string(),
        description: spec.map(|spec| spec.description.clone()).unwrap_or_default(),
        state,
        reason,
        load_error,
        held: entry.edit.is_some() && !entry.is_being_rehearsed(),
        problems: entry.errors.iter().chain(&entry.warnings).cloned().collect(),
        health: condition.health(),
        notices: condition.notices.iter().map(|notice| notice.message.clone()).collect(),
        notice_details: condition.notices,
        load_error_since: entry.errors_since,
        edit_version: entry.edit.as_ref().map(|edit| edit.chore.version.clone()),
        activity: daemon.dispatcher.activity(name),
        pause,
        budgets: spec.iter().flat_map(|spec| &spec.budgets).map(|budget| budget_status(daemon, name, budget)).collect(),
        pending: pending.iter().filter(|plan| plan.chore == *name).map(|plan| plan.id.clone()).collect(),
        failing: condition.failing,
        failing_count: condition.failing_count,
        version: entry.chore.as_ref().map(|chore| chore.version.clone()),
        dry_run: daemon.dry_run || spec.is_some_and(|spec| spec.dry_run),
        triggers,
        next_run,
        last_run: recent.first().map(|run| run.as_ref().into()),
        recent: recent.iter().map(|run| run.as_ref().into()).collect(),
    }
}

/// The pause on all chores comes first. A removed chore can have one too.
pub fn pauses(daemon: &Context, scope: &Scope) -> Vec<PauseStatus> {
    let pauses = &daemon.dispatcher.brakes().pauses;
    let on_all = pauses.on(&Subject::All).map(|pause| PauseStatus { chore: None, pause });
    let visible = pauses.chores().into_iter().filter(|chore| scope.has(chore.as_str()));
    let own =
        visible.filter_map(|chore| Some(PauseStatus { pause: pauses.of(&chore)?, chore: Some(chore.to_string()) }));
    on_all.into_iter().chain(own).collect()
}

fn bound(count: u64) -> Option<u64> {
    (count != u64::MAX).then_some(count)
}

fn budget_status(daemon: &Context, chore: &ChoreName, budget: &Budget) -> BudgetStatus {
    BudgetStatus {
        deletes: bound(budget.most.deletes),
        writes: bound(budget.most.writes),
        per: duration::format(budget.per),
        ceiling: budget.is_ceiling,
        spent: daemon.dispatcher.brakes().budgets.used(chore, budget),
    }
}

pub fn loaded(chore: &Chore) -> LoadedChore {
    let spec = &chore.spec;
    LoadedChore {
        script: spec.script.clone(),
        files: chore.files.clone(),
        params: spec.params.clone(),
        state_name: spec.state_name.clone(),
        approval: spec.approval.map(|approval| ApprovalRule {
            deletes: bound(approval.over.deletes),
            writes: bound(approval.over.writes),
            other_person: approval.other_person,
        }),
        sandbox: sandbox(&chore.reach.permissions, spec.limits),
        slots: slots(spec).take(COMING_SLOTS).collect(),
    }
}

pub fn sandbox(permissions: &Permissions, limits: Limits) -> Sandbox {
    let Limits { timeout, memory, writes, deletes, state_bytes } = limits;
    let limits = RunLimits { timeout: duration::format(timeout), memory_bytes: memory, writes, deletes, state_bytes };
    Sandbox { permissions: serde_json::json!(permissions), limits }
}

/// The coming slots of all its cron triggers, in order.
fn slots(spec: &ChoreSpec) -> impl Iterator<Item = Timestamp> {
    let mut after = Timestamp::now();
    std::iter::from_fn(move || {
        let next = spec.triggers.iter().filter_map(|trigger| match &trigger.kind {
            TriggerKind::Cron(cron) if !spec.suspend => cron.schedule.next_after(after),
            _ => None,
        });
        after = next.min()?;
        Some(after)
    })
}

/// A trigger's kind, and what it means in plain words.
fn describe(chore: &ChoreName, trigger: &TriggerKind) -> (&'static str, String) {
    match trigger {
        TriggerKind::Cron(cron) => ("cron", cron.schedule.describe()),
        TriggerKind::Startup { .. } => ("startup", "at start-up".into()),
        TriggerKind::Convert(resource) => ("convert", format!("converts {resource} between its versions")),
        TriggerKind::Hook(hook) => ("hook", format!("on POST /hooks/{chore}, checked as {}", hook.signature.as_str())),
        TriggerKind::Watch(watch) => ("watch", describe_watch(watch)),
        TriggerKind::Admission(hook) => (if hook.mutating { "mutate" } else { "validate" }, describe_admission(hook)),
    }
}

fn describe_watch(watch: &WatchTrigger) -> String {
    let scope = &watch.scope;
    let selectors = [scope.label_selector.as_str(), &scope.field_selector];
    let objects: String = [scope.resource.to_string()]
        .into_iter()
        .chain(scope.namespace.iter().map(|namespace| format!(" in {namespace}")))
        .chain(Some(&scope.cluster).filter(|name| !name.is_empty()).map(|name| format!(" on cluster {name}")))
        .chain(Some(join(selectors, ",")).filter(|all| !all.is_empty()).map(|all| format!(" with {all}")))
        .chain(scope.namespaces().map(|namespaces| format!(" in namespaces with {}", namespaces.label_selector)))
        .collect();
    let events = watch.events.iter().map(|event| event.as_str());
    let opening = match watch.events.len() {
        0 if watch.finalizer => format!("before {objects} go"),
        0 => format!("caches {objects}"),
        1 | 2 => format!("when {objects} are {}", join(events, " or ")),
        _ => format!("when {objects} change"),
    };
    let finalizer = if watch.finalizer && !watch.events.is_empty() { ", and before they go" } else { "" };
    let resync = watch.resync.map(|every| format!(", and every {}", duration::format(every)));
    let owned: Vec<String> = watch.owns.iter().map(ToString::to_string).collect();
    let children = (!owned.is_empty()).then(|| format!(", and when their {} change", owned.join(" or ")));
    format!("{opening}{}{finalizer}{}", children.unwrap_or_default(), resync.unwrap_or_default())
}

fn describe_admission(hook: &AdmissionTrigger) -> String {
    let action = if hook.mutating { "mutates" } else { "validates" };
    let labels = Some(&hook.object_selector).filter(|labels| !labels.is_empty());
    let labels = labels.map(|labels| format!(" with {labels}")).unwrap_or_default();
    format!("{action} {}{labels} on {}", hook.resource, hook.operations.join(" or ").to_lowercase())
}

fn join<'a>(parts: impl IntoIterator<Item = &'a str>, separator: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}
