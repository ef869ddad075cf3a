//! Refuses what is malformed, or outside the chore's permissions. No request comes before it, but for the discovery
//! that a tenant's list needs.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};
use url::Url;

use super::Layer;
use super::grants::{Grants, reserved};
use crate::chore::permission::{Access, Verb};
use crate::chore::{EventType, WatchScope};
use crate::config::yaml::suggest;
use crate::diagnostic::quotable;
use crate::effect::{Delete, Effect, Get, Handler, Logs, Note, Removal, Reply, Target, Write, WriteBody, wrong_reply};
use crate::fault::{Cause, Fault};
use crate::kubernetes::resource::is_dns_label;
use crate::kubernetes::{Api, partial};
use crate::run::Enqueued;

mod http;
#[cfg(test)]
mod tests;

/// These would give a script a raw connection or text, which no permission describes.
const RAW_SUBRESOURCES: [&str; 6] = ["attach", "exec", "log", "portforward", "proxy", "token"];

pub struct Authorise {
    grants: Rc<Grants>,
    egress: Option<Arc<[Url]>>,
    is_webhook: bool,
}

impl Layer for Authorise {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        if let Effect::Get(Get { target, .. }) | Effect::Write(Write { target, .. }) = effect {
            refuse_raw(target)?;
        }
        match effect {
            Effect::Get(get) => self.get(get, next)?,
            Effect::List(list) => {
                self.keep_at_home(&mut list.target, next)?;
                self.list(&list.target, next)?;
            }
            Effect::Logs(logs) => self.logs(logs, next)?,
            Effect::Discover(target) => self.list(target, next)?,
            Effect::Note(Note::Enqueue(enqueued)) => self.enqueue(enqueued)?,
            Effect::Random(random) => random.check()?,
            Effect::Write(write) => self.write(write, next)?,
            Effect::Delete(delete) => self.delete(delete, next)?,
            Effect::Http(call) => {
                self.refuse_in_webhook()?;
                return http::Egress { grants: &self.grants, ceiling: self.egress.as_deref() }.call(call, next);
            }
            Effect::State(call) => call.check()?,
            Effect::SetMetric(metric) => metric.check()?,
            Effect::CloseList(_) | Effect::RemoveMetric { .. } | Effect::Note(_) | Effect::Now | Effect::Mask(_) => {}
            Effect::Look(_)
            | Effect::Try(_)
            | Effect::TryDelete(_)
            | Effect::Spend(_)
            | Effect::Settle { .. }
            | Effect::Exhaust(_)
            | Effect::Journal(_) => {
                return Err(Fault::denied("only the host may ask this"));
            }
        }
        next.handle(effect)
    }
}

impl Authorise {
    pub fn new(grants: Rc<Grants>, egress: Option<Arc<[Url]>>, event: EventType) -> Self {
        Self { grants, egress, is_webhook: event.is_webhook() }
    }

    fn get(&self, get: &mut Get, next: &mut dyn Handler) -> Result<(), Fault> {
        if get.for_update {
            self.object(&get.target, Verb::Update, &get.name, next)?;
            // The status is read with its object, which takes no right on the subresource.
            if !get.target.is_scale() {
                get.target.resource.subresource = None;
            }
            get.target.cached = false;
        }
        self.object(&get.target, Verb::Get, &get.name, next).map(drop)
    }

    /// A grant for some names allows the list. `hide` then leaves out the others.
    fn list(&self, target: &Target, next: &mut dyn Handler) -> Result<(), Fault> {
        if target.subresource().is_some() {
            return Err(Fault::invalid(format!("{} is a subresource, which can't be listed", target.resource)));
        }
        let access = target.access(Verb::List, "");
        self.resource(target, &access, self.grants.reach.permissions.allows_some_name(&access), next).map(drop)
    }

    /// A tenant's list with no namespace means its own, unless it is of the cache of a watch that spans namespaces.
    fn keep_at_home(&self, target: &mut Target, next: &mut dyn Handler) -> Result<(), Fault> {
        let is_open = target.namespace.is_none() && target.cluster.is_empty();
        let Some(home) = self.grants.chore.tenant().filter(|_| is_open) else { return Ok(()) };
        let spans = |scope: &WatchScope| scope.namespace.is_none() && scope.resource.same_objects(&target.resource);
        if target.cached && self.grants.reach.scopes.iter().any(spans) {
            return Ok(());
        }
        let Reply::Api(api) = next.handle(&mut Effect::Discover(target.clone()))? else { return Err(wrong_reply()) };
        target.namespace = api.namespaced.then(|| home.into());
        Ok(())
    }

    fn logs(&self, logs: &mut Logs, next: &mut dyn Handler) -> Result<(), Fault> {
        if !logs.target.resource.is("pods", "") {
            return Err(Fault::invalid("only Pods have logs: write kube(\"pods\", namespace).logs(name)"));
        }
        logs.target.resource.subresource = Some("log".into());
        self.object(&logs.target, Verb::Get, &logs.pod, next).map(drop)
    }

    fn write(&self, write: &mut Write, next: &mut dyn Handler) -> Result<(), Fault> {
        let Write { target, body, .. } = write;
        refuse_partial(body)?;
        let name = body.name_to_authorise()?;
        target.adopt_namespace(body.value()["metadata"]["namespace"].as_str())?;
        if body.verb() == Verb::Create && target.subresource().is_some() {
            return Err(Fault::invalid(format!(
                "{} is a subresource, which can't be created; for evictions use `evict`",
                target.resource
            )));
        }
        let api = self.object(target, body.verb(), &name, next)?;
        match body.object_mut() {
            Some(object) => complete(object, target, &api),
            None => Ok(()),
        }
    }

    fn delete(&self, delete: &mut Delete, next: &mut dyn Handler) -> Result<(), Fault> {
        let Delete { removal, target, object, .. } = delete;
        if *removal == Removal::Evict {
            target.resource.subresource = Some("eviction".into());
        } else if target.subresource().is_some() {
            return Err(Fault::invalid(format!("{} is a subresource, which can't be deleted", target.resource)));
        }
        target.adopt_namespace(object.namespace.as_deref())?;
        let api = self.object(target, removal.verb(), &object.name, next)?;
        match &object.kind {
            Some(kind) if *kind != api.kind => {
                Err(Fault::invalid(format!("the object is a {kind}, but the handle is for {}", target.resource)))
            }
            _ => Ok(()),
        }
    }

    fn enqueue(&self, Enqueued { trigger, .. }: &Enqueued) -> Result<(), Fault> {
        self.refuse_in_webhook()?;
        if self.grants.watches.contains(trigger) {
            return Ok(());
        }
        let hint = suggest(trigger, self.grants.watches.iter().map(String::as_str));
        Err(Fault::invalid(format!("the chore has no watch trigger `{}`: {hint}", quotable(trigger))))
    }

    /// The checks for a call on one object.
    fn object(&self, target: &Target, verb: Verb, name: &str, next: &mut dyn Handler) -> Result<Arc<Api>, Fault> {
        if name.is_empty() || name.len() > 253 || name == "." || name == ".." || name.contains(['/', '%']) {
            let shown = quotable(name);
            return Err(Fault::invalid(format!(
                "`{shown}` is not an object's name: it needs 1 to 253 characters, and no / or %"
            )));
        }
        if verb != Verb::Get {
            self.refuse_in_webhook()?;
        }
        let access = target.access(verb, name);
        if self.grants.own.has_name(&target.resource, access.namespace, name, verb) {
            return Err(reserved(&access));
        }
        let api = self.resource(target, &access, self.grants.reach.permissions.allows(&access), next)?;
        if api.namespaced && access.namespace.is_none() {
            return Err(Fault::invalid(format!("{0} has namespaces: write kube(\"{0}\", namespace)", target.resource)));
        }
        Ok(api)
    }

    /// The checks for any call on a resource.
    fn resource(
        &self,
        target: &Target,
        access: &Access<'_>,
        is_granted: bool,
        next: &mut dyn Handler,
    ) -> Result<Arc<Api>, Fault> {
        if let Some(namespace) = target.namespace()
            && !is_dns_label(namespace)
        {
            let shown = quotable(namespace);
            return Err(Fault::invalid(format!(
                "`{shown}` is not a namespace: it needs lower-case letters, digits or -"
            )));
        }

        if !is_granted {
            return Err(self.grants.refusal(access));
        }
        let Reply::Api(api) = next.handle(&mut Effect::Discover(target.clone()))? else { return Err(wrong_reply()) };
        // Otherwise a grant for one namespace would open a cluster-scoped resource.
        if !api.namespaced && target.namespace.is_some() {
            let message = format!("{0} is cluster-scoped: write kube(\"{0}\"), with no namespace", target.resource);
            return Err(Fault::invalid(message).because(Cause::ClusterScoped));
        }
        Ok(api)
    }

    fn refuse_in_webhook(&self) -> Result<(), Fault> {
        if self.is_webhook {
            return Err(Fault::denied(
                "an admission run may only read the cluster and use `state::`, as may a conversion: do this in a watch or \
                 cron run",
            ));
        }
        Ok(())
    }
}

/// A merge or a new object erases nothing, so those go on without the mark.
fn refuse_partial(body: &mut WriteBody) -> Result<(), Fault> {
    let would_erase = match body {
        WriteBody::Replace(object) | WriteBody::Apply(object) => partial::is_marked(object),
        WriteBody::JsonPatch { operations, .. } => {
            operations.as_array().into_iter().flatten().any(|it| it["path"] == "" && partial::is_marked(&it["value"]))
        }
        WriteBody::Create(value)
        | WriteBody::Merge { patch: value, .. }
        | WriteBody::Strategic { patch: value, .. } => {
            partial::unmark(value);
            false
        }
    };
    if would_erase {
        return Err(Fault::invalid(
            "this object holds only the fields under its watch's `keep`, so to write it whole would erase the rest: use \
             `patch`, or change the object that `update` hands to its closure",
        ));
    }
    Ok(())
}

fn refuse_raw(target: &Target) -> Result<(), Fault> {
    match target.subresource().filter(|name| RAW_SUBRESOURCES.contains(name)) {
        Some("log") => Err(Fault::denied("a log is no object: write kube(\"pods\", namespace).logs(name)")),
        Some(_) => Err(Fault::denied(format!("scripts can't use {}, whatever their permissions", target.resource))),
        None => Ok(()),
    }
}

/// Fills in what the handle already says, and refuses an object that says otherwise.
fn complete(object: &mut Value, target: &Target, api: &Api) -> Result<(), Fault> {
    if !target.is_scale() {
        for (field, served) in [("apiVersion", &api.api_version), ("kind", &api.kind)] {
            if object[field].is_null() {
                object[field] = json!(served);
            } else if object[field] != *served {
                return Err(Fault::invalid(format!(
                    "the object's {field} is {}, but {} holds `{served}`: change the object, or the resource given to \
                     `kube`",
                    object[field], api.resource
                )));
            }
        }
    }
    if let Some(namespace) = target.namespace() {
        object["metadata"]["namespace"] = json!(namespace);
    }
    Ok(())
}
