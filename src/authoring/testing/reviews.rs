//! A step's admission review: plays the API server around the daemon's own matching and verdict.

use std::sync::Arc;

use serde_json::{Value, json};

use super::draft::{Draft, identity, merged};
use super::events::{Delivered, Delivery};
use crate::admission::{self, Hook, Request, Skip};
use crate::cluster::embedded::Embedded;
use crate::dispatch::Job;
use crate::run::{RunRecord, RunStatus, Verdict};

/// A request on its way to one trigger.
pub struct Proposal<'a> {
    delivery: &'a Delivery<'a>,
    hook: Hook<'a>,
    cluster: &'a Embedded,
    request: Request,
    /// What is stored or removed if the request is admitted. `None`: the cluster is left alone.
    object: Option<Value>,
}

impl<'a> Proposal<'a> {
    pub fn new(delivery: &'a Delivery<'a>, hook: Hook<'a>) -> Result<Self, String> {
        let step = delivery.step;
        let Draft { cluster, mut object, old } = Draft::new(delivery.clusters.get("")?, &hook.trigger.resource, step)?;
        let options_kind = hook.trigger.resource.connect_options_kind();
        let connects = options_kind.is_some() && hook.trigger.reviews_connect();
        let operation = match &step.operation {
            Some(given) => given,
            None if connects => "CONNECT",
            None if old.is_some() => "UPDATE",
            None => "CREATE",
        };
        if step.options.is_some() && operation != "CONNECT" {
            return Err(format!("`options` is for a CONNECT, and this is a {operation}"));
        }
        let typed = options_kind.map(|kind| json!({"apiVersion": "v1", "kind": kind}));
        let options = merged(typed, &step.options.clone().unwrap_or_default().into());
        let stores = step.stored != Some(false) && !hook.trigger.mutating && operation != "CONNECT";
        if stores {
            object = cluster.preview(object)?;
        }
        let (new, old) = match operation {
            "CONNECT" => (Some(&options), None),
            "DELETE" => (None, Some(&object)),
            "UPDATE" => (Some(&object), Some(old.as_ref().ok_or("an UPDATE needs a stored object, or `old`")?)),
            _ => (Some(&object), None),
        };
        let (namespace, name) = identity(&object);
        let request = Request {
            uid: String::new(),
            resource: hook.trigger.resource.clone(),
            namespace,
            name,
            operation: operation.into(),
            user: step.user.clone().map_or_else(|| json!({"username": "test", "groups": []}), Value::from),
            object: new.map(|object| object.to_string().into()),
            old: old.map(|old| old.to_string().into()),
            dry_run: step.dry_run == Some(true),
        };
        Ok(Self { delivery, hook, cluster, object: (stores && !request.dry_run).then_some(object), request })
    }

    pub fn skip(&self) -> Option<Skip> {
        if self.delivery.is_forced() {
            return None;
        }
        self.hook.skip(&self.request, self.cluster, self.delivery.own)
    }

    pub async fn review(self) -> Result<Delivered, String> {
        let delivery = self.delivery;
        let plans_only = delivery.chore_dry_run && delivery.step.dry_run.is_none();
        let mut record = Err("the script did not run".to_owned());
        let run = async |job| {
            let ended = delivery.run(job).await;
            record = ended.as_ref().map(|ended| ended.record.clone()).map_err(Clone::clone);
            ended
        };
        let answer = admission::review(self.hook, &self.request, plans_only, run).await;
        let record = record?;
        if answer.refusal.is_none() {
            self.carry_out()?;
        }
        Ok(Delivered { record, remark: None })
    }

    /// The step's expectations are then held against a run that allowed the request and did nothing.
    pub fn admit_unreviewed(self, why: &str) -> Result<Delivered, String> {
        let job = Job::new(self.hook.chore.clone(), self.request.event(self.hook.trigger_name, self.hook.trigger));
        let record = RunRecord {
            status: RunStatus::Succeeded,
            verdict: Some(Verdict { allowed: true, message: None, warnings: Vec::new(), diff: Vec::new() }),
            ..self.delivery.runner.blank_record(&job)
        };
        self.carry_out()?;
        Ok(Delivered { record: Arc::new(record), remark: Some(format!("the script did not run: {why}")) })
    }

    fn carry_out(self) -> Result<(), String> {
        match self.object {
            Some(object) if self.request.operation == "DELETE" => self.cluster.remove(&object).map(drop),
            Some(object) => self.cluster.put(object).map(drop),
            None => Ok(()),
        }
    }
}
