//! Finds the trigger that would deliver a step's event, and has it deliver that.

use std::sync::Arc;

use parking_lot::Mutex;

use super::clusters::TestClusters;
use super::{reviews, watches};
use crate::admission::{Hook, Skip};
use crate::brakes::WaitingPlan;
use crate::chore::{ChoreSpec, EventType, Trigger, TriggerKind};
use crate::clock::Clock;
use crate::cluster::Clusters;
use crate::config::test_file::Step;
use crate::config::yaml::suggest;
use crate::dispatch::{Ended, Job, Runner};
use crate::guard::OwnObjects;
use crate::library::Chore;
use crate::run::RunRecord;
use crate::run::event::Event;
use crate::run::recording::Readings;

/// One step with an `event`, and what it takes to deliver that.
pub struct Delivery<'a> {
    pub kind: EventType,
    pub step: &'a Step,
    pub chore: &'a Arc<Chore>,
    /// Of the chore, as the case has it. The step may say otherwise for its own run.
    pub chore_dry_run: bool,
    pub clock: &'a Clock,
    pub clusters: &'a TestClusters,
    /// The same clusters, through the real client.
    pub clients: &'a Clusters,
    pub own: &'a OwnObjects,
    pub runner: &'a Runner,
    /// The latest plan that waits for approval.
    pub waiting: &'a Mutex<Option<WaitingPlan>>,
}

pub struct Delivered {
    pub record: Arc<RunRecord>,
    /// What the daemon would do other than the step says, to go with a failure.
    pub remark: Option<String>,
}

impl Delivery<'_> {
    pub async fn deliver(&self) -> Result<Delivered, String> {
        if matches!(self.kind, EventType::Manual | EventType::Http) {
            return self.run_plain(self.step.trigger.as_deref().unwrap_or(self.kind.as_str()), self.event()).await;
        }
        let (mut objections, mut exempt) = (String::new(), None);
        for trigger in candidates(self.kind, self.step, &self.chore.spec)? {
            let objection = match &trigger.kind {
                TriggerKind::Cron(_) | TriggerKind::Startup { .. } => {
                    return self.run_plain(&trigger.name, self.event()).await;
                }
                TriggerKind::Hook(hook) => {
                    let headers = self.step.headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone()));
                    let event = Event { caller: Some(hook.caller()), headers: Some(headers.collect()), ..self.event() };
                    return self.run_plain(&trigger.name, event).await;
                }
                TriggerKind::Convert(resource) => {
                    let (object, to) = (self.step.object.clone().unwrap_or_default(), self.step.to_version.as_deref());
                    let given = self.clusters.get("")?.resource_of(&object)?;
                    if given.name.same_objects(resource) || self.is_forced() {
                        let version = to.and_then(|to| to.rsplit('/').next()).unwrap_or_default();
                        return self.run_plain(&trigger.name, Event::converting(resource, &object, version)).await;
                    }
                    format!("it is for {resource}, and this is one of {}", given.name)
                }
                TriggerKind::Watch(watch) => match watches::draft(self, watch) {
                    Ok(draft) => return watches::deliver(self, &trigger.name, watch, draft).await,
                    Err(objection) => objection,
                },
                TriggerKind::Admission(admission) => {
                    let hook = Hook { chore: self.chore, trigger_name: &trigger.name, trigger: admission };
                    match reviews::Proposal::new(self, hook) {
                        Ok(proposal) => match proposal.skip() {
                            None => return proposal.review().await,
                            Some(Skip::Mismatch(objection)) => objection,
                            Some(Skip::Exempt(why)) => {
                                exempt = Some((proposal, why));
                                continue;
                            }
                        },
                        Err(objection) => objection,
                    }
                }
            };
            objections += &format!("\n  {}: {objection}", trigger.name);
        }
        match exempt {
            Some((proposal, why)) => proposal.admit_unreviewed(&why),
            None => Err(format!("no trigger delivers this event:{objections}")),
        }
    }

    pub async fn approve(&self, plan: WaitingPlan) -> Result<Delivered, String> {
        let job = Job { list_unchanged: true, ..Job::approved(self.chore.clone(), Arc::new(plan), "the test") };
        Ok(Delivered { record: self.run(job).await?.record, remark: None })
    }

    pub fn is_dry_run(&self) -> bool {
        self.step.dry_run.unwrap_or(self.chore_dry_run)
    }

    /// Whether the step names its trigger, which then delivers the event whatever its own rules say.
    pub fn is_forced(&self) -> bool {
        self.step.trigger.is_some()
    }

    pub fn job(&self, event: Event) -> Job {
        Job { dry_run: self.is_dry_run(), list_unchanged: true, ..Job::new(self.chore.clone(), event) }
    }

    pub async fn run(&self, mut job: Job) -> Result<Ended, String> {
        job.event.attempt = self.step.attempt.unwrap_or(1);
        job.replayed = Readings { clock: self.step.now.clone(), random: self.step.random.clone() };
        let watches = self.clusters.start_caches(&self.chore.spec, self.clients).await?;
        self.runner.set_caches(job.name(), watches.iter().map(|watch| watch.cache().clone()).collect());
        let finished = self.runner.run_once(job.clone()).await;
        if let Some(plan) = finished.waiting_plan(&job) {
            *self.waiting.lock() = Some(plan);
        }
        Ok(Ended { record: Arc::new(finished.record), value: finished.value, deleted: finished.deleted })
    }

    /// For a step that is about no object.
    fn event(&self) -> Event {
        let scheduled_at = (self.kind == EventType::Cron).then(|| self.step.scheduled_at.unwrap_or(self.clock.now()));
        Event { scheduled_at, body: self.step.body.clone(), caller: self.step.caller.clone(), ..Event::new(self.kind) }
    }

    /// For an event that takes no more than its run.
    async fn run_plain(&self, trigger: &str, event: Event) -> Result<Delivered, String> {
        let job = self.job(Event { trigger: trigger.into(), ..event });
        Ok(Delivered { record: self.run(job).await?.record, remark: None })
    }
}

fn candidates<'a>(kind: EventType, step: &Step, spec: &'a ChoreSpec) -> Result<Vec<&'a Trigger>, String> {
    let of_kind = spec.triggers.iter().filter(|trigger| match &trigger.kind {
        TriggerKind::Cron(_) => kind == EventType::Cron,
        TriggerKind::Startup { .. } => kind == EventType::Startup,
        TriggerKind::Watch(_) => kind.is_watch(),
        TriggerKind::Convert(_) => kind == EventType::Convert,
        TriggerKind::Hook(_) => kind == EventType::Hook,
        TriggerKind::Admission(admission) => kind.is_admission() && admission.mutating == (kind == EventType::Mutate),
    });
    let is_chosen = |trigger: &&Trigger| step.trigger.as_ref().is_none_or(|name| *name == trigger.name);
    let chosen: Vec<_> = of_kind.clone().filter(is_chosen).collect();
    match &step.trigger {
        _ if !chosen.is_empty() => Ok(chosen),
        Some(name) => {
            let hint = suggest(name, of_kind.map(|trigger| trigger.name.as_str()));
            Err(format!("the chore has no trigger `{name}` that gives `{}` events ({hint})", kind.as_str()))
        }
        None => {
            Err(format!("the chore has no trigger that gives `{}` events: add one, or use `manual`", kind.as_str()))
        }
    }
}
