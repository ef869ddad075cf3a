//! Calls that the chore's permissions can't cover. They are warnings, since the call may never be reached.

use rhai::Position;

use super::Checker;
use super::known::{Handle, Known};
use crate::chore::permission::{Access, Verb};
use crate::kubernetes::resource::ResourceName;
use crate::script::engine;

impl Checker<'_> {
    pub(super) fn resource_rights(&mut self, handle: &Handle, method: &str, position: Position) {
        let docs = engine::reference().iter().filter(|doc| doc.name == method && doc.signature.starts_with("handle."));
        for need in docs.flat_map(|doc| &doc.needs) {
            let subresource = need.subresource.or(handle.resource.subresource.as_deref());
            let resource = handle.resource.with_subresource(subresource);
            // With no namespace on the handle, a write takes it from the object.
            let namespace = handle.namespace.clone().filter(|namespace| namespace.is_some() || need.verb == Verb::List);
            self.require(&Handle { resource, namespace, ..handle.clone() }, need.verb, position);
        }
    }

    pub(super) fn event_rights(&mut self, position: Position) {
        let events = Handle { resource: ResourceName::new("events", ""), cluster: None, namespace: None };
        self.require(&events, Verb::Create, position);
    }

    pub(super) fn require(&mut self, handle: &Handle, verb: Verb, position: Position) {
        if !self.is_granted(handle, verb) {
            let access = handle.access(verb);
            self.denied(&access.to_string(), &access.as_grant(), position);
        }
    }

    pub(super) fn is_granted(&self, handle: &Handle, verb: Verb) -> bool {
        let access = handle.access(verb);
        self.program.spec.permissions.resources.iter().any(|grant| {
            let in_namespaces = |allowed: &Vec<String>| allowed.iter().any(|one| Some(&**one) == access.namespace);
            grant.resource.same_objects(access.resource)
                && grant.resource.subresource == access.resource.subresource
                && grant.verbs.contains(&verb)
                && (handle.cluster.is_none() || grant.cluster == access.cluster)
                && (handle.namespace.is_none() || grant.namespaces.as_ref().is_none_or(in_namespaces))
        })
    }

    pub(super) fn http_rights(&mut self, function: &str, arguments: &[Known], position: Position) {
        let (method, url) = match (function, arguments) {
            ("http::get", [url, ..]) => (Some("GET"), url),
            ("http::post", [url, ..]) => (Some("POST"), url),
            ("http::request", [method, url, ..]) => (method.text(), url),
            _ => return,
        };
        if let Some(method) = method.map(str::to_uppercase)
            && let Some(mut url) = url.text().and_then(|url| url::Url::parse(url).ok())
            && self.program.spec.permissions.url_grant(&method, &url).is_none()
        {
            url.set_query(None);
            self.denied(&format!("{method} {url}"), &format!("{{url: \"{url}\", methods: [{method}]}}"), position);
        }
    }

    fn denied(&mut self, call: &str, grant: &str, position: Position) {
        if self.reachable {
            let message = format!("the chore `{}` has no permission to {call}", self.program.spec.name);
            self.warn(position, message, format!("add to its `permissions`: {grant}"));
        }
    }
}

impl Handle {
    fn access(&self, verb: Verb) -> Access<'_> {
        let (cluster, namespace) =
            (self.cluster.as_deref().unwrap_or(""), self.namespace.as_ref().and_then(Option::as_deref));
        Access { cluster, resource: &self.resource, verb, namespace, name: None }
    }
}
