//! The permission check. It comes before any request, discovery included.

use std::sync::Arc;

use bytes::Bytes;

use super::Guard;
use crate::chore::permission::{Access, Verb};
use crate::cluster::{Cluster, Request};
use crate::diagnostic::quotable;
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::Api;
use crate::kubernetes::resource::{ResourceName, is_dns_label};
use crate::run::ObjectRef;

/// These would give a script a raw connection or text, which no permission describes.
const RAW_SUBRESOURCES: [&str; 6] = ["attach", "exec", "log", "portforward", "proxy", "token"];

/// What a script's `kube(…)` handle points at.
#[derive(Debug, Clone)]
pub struct Target {
    /// Empty for the local cluster.
    pub cluster: String,
    pub resource: ResourceName,
    pub namespace: Option<String>,
    pub cached: bool,
}

impl Target {
    /// The same target in another subresource.
    pub fn subresource(&self, name: &str) -> Self {
        Self { resource: self.resource.with_subresource(Some(name)), ..self.clone() }
    }

    /// The same target, in the namespace that an object names for itself.
    pub(super) fn holding(&self, namespace: Option<&str>) -> Result<Self, Fault> {
        match (self.namespace.as_deref(), namespace.filter(|namespace| !namespace.is_empty())) {
            (Some(handle), Some(own)) if handle != own => Err(Fault::invalid(format!(
                "the object is in namespace `{own}`, but the handle is for `{handle}`: make them agree"
            ))),
            (handle, own) => Ok(Self { namespace: handle.or(own).map(Into::into), ..self.clone() }),
        }
    }

    /// How a run record names one of its objects.
    pub(super) fn object(&self, name: &str) -> ObjectRef {
        let subresource = self.resource.subresource.as_deref().filter(|subresource| *subresource != "eviction");
        let resource = ResourceName { version: None, ..self.resource.with_subresource(subresource) }.to_string();
        ObjectRef { cluster: self.cluster.clone(), resource, namespace: self.namespace.clone(), name: name.into() }
    }

    pub(super) fn access<'a>(&'a self, verb: Verb, name: Option<&'a str>) -> Access<'a> {
        Access { cluster: &self.cluster, resource: &self.resource, verb, namespace: self.namespace.as_deref(), name }
    }
}

/// A call that passed the check, with its resolved resource.
pub(super) struct Call<'a> {
    pub cluster: &'a Cluster,
    pub api: Arc<Api>,
    pub target: &'a Target,
    pub verb: Verb,
    /// Empty for a list, and for a create whose name the server picks.
    pub name: &'a str,
}

impl Call<'_> {
    pub fn namespace(&self) -> Option<&str> {
        self.target.namespace.as_deref()
    }

    pub fn subresource(&self) -> Option<&str> {
        self.target.resource.subresource.as_deref()
    }

    pub fn path(&self) -> String {
        self.api.path(self.namespace(), self.name, self.subresource())
    }

    pub fn access(&self) -> Access<'_> {
        self.target.access(self.verb, Some(self.name).filter(|name| !name.is_empty()))
    }
}

impl Guard {
    pub(super) fn allows(&self, target: &Target, verb: Verb, name: &str) -> bool {
        self.permissions.allows(&target.access(verb, Some(name)))
    }

    pub(super) fn authorize_list<'a>(&'a self, target: &'a Target) -> Result<Call<'a>, Fault> {
        let access = target.access(Verb::List, None);
        if target.resource.subresource.is_some() {
            return Err(Fault::invalid(format!("{} is a subresource, which can't be listed", target.resource)));
        }
        self.resolve(target, &access, self.permissions.allows_some_name(&access), "")
    }

    pub(super) fn authorize<'a>(&'a self, target: &'a Target, verb: Verb, name: &'a str) -> Result<Call<'a>, Fault> {
        if name.is_empty() || name.len() > 253 || name == "." || name == ".." || name.contains(['/', '%']) {
            let shown = quotable(name);
            return Err(Fault::invalid(format!(
                "`{shown}` is not an object's name: it needs 1 to 253 characters, and no / or %"
            )));
        }
        if verb != Verb::Get {
            self.check_not_admission()?;
        }
        let access = target.access(verb, Some(name));
        if self.services.own.has_name(&target.resource, access.namespace, name, verb) {
            return Err(own_object(&access));
        }
        let call = self.resolve(target, &access, self.permissions.allows(&access), name)?;
        if call.api.namespaced && access.namespace.is_none() {
            return Err(Fault::invalid(format!("{0} has namespaces: write kube(\"{0}\", namespace)", target.resource)));
        }
        Ok(call)
    }

    fn resolve<'a>(
        &'a self,
        target: &'a Target,
        access: &Access<'_>,
        allowed: bool,
        name: &'a str,
    ) -> Result<Call<'a>, Fault> {
        self.check()?;
        if let Some(namespace) = access.namespace.filter(|namespace| !is_dns_label(namespace)) {
            let shown = quotable(namespace);
            return Err(Fault::invalid(format!(
                "`{shown}` is not a namespace: it needs lower-case letters, digits or -"
            )));
        }
        if target.resource.subresource.as_deref().is_some_and(|name| RAW_SUBRESOURCES.contains(&name)) {
            return Err(Fault::denied(format!("scripts can't use {}, whatever their permissions", target.resource)));
        }
        if !allowed {
            return Err(self.refusal(access));
        }
        let cluster = self.services.clusters.get(&target.cluster)?;
        let api = self.wait(cluster.resolve(&target.resource))?;
        // Otherwise a grant for one namespace would open a cluster-scoped resource.
        if !api.namespaced && access.namespace.is_some() {
            return Err(Fault::invalid(format!(
                "{0} is cluster-scoped: write kube(\"{0}\"), with no namespace",
                target.resource
            )));
        }
        self.run.lock().tape.resource(&target.cluster, &api);
        Ok(Call { cluster, api, target, verb: access.verb, name })
    }

    pub(super) fn refusal(&self, access: &Access<'_>) -> Fault {
        let fix = if self.permissions.allows_some_name(access) {
            "add the name to `names` in its permission".into()
        } else {
            format!("add to its permissions: {}", access.as_grant())
        };
        Fault::denied(format!("`{}` may not {access}; {fix}", self.chore))
    }

    pub(super) fn send(&self, call: &Call<'_>, request: Request) -> Result<Bytes, Fault> {
        // On the runtime, the exchange wakes this thread once. Polled from here, it would at each of its steps.
        let cluster = call.cluster.clone();
        let mut task = self.services.runtime.spawn(async move { cluster.send(request).await });
        let answer = self.wait(async { (&mut task).await.map_err(|_| Fault::unavailable("the daemon is stopping"))? });
        task.abort();
        answer.map_err(|fault| self.failed(call, fault))
    }

    /// Notes a failed call for the recording, and says which call it was.
    pub(super) fn failed(&self, call: &Call<'_>, fault: Fault) -> Fault {
        self.run.lock().tape.failure(&call.access(), &fault);
        if fault.kind.is_fatal() { fault } else { fault.during(call.access()) }
    }
}

pub(super) fn own_object(access: &Access<'_>) -> Fault {
    Fault::denied(format!("scripts may not {access}, whatever their permissions: it is reserved for the daemon itself"))
}

pub(super) fn not_found(target: &Target, name: &str) -> Fault {
    Fault { kind: ErrorKind::NotFound, message: format!("{} `{name}` was not found", target.resource), code: Some(404) }
}
