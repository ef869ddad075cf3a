//! Calls that need something of the chore's watches.

use rhai::Position;

use super::Checker;
use super::known::{Handle, Known};
use crate::chore::WatchScope;
use crate::chore::permission::Verb;
use crate::config::yaml::suggest;
use crate::kubernetes::resource::ResourceName;

impl Checker<'_> {
    pub(super) fn children(&mut self, position: Position) {
        let scopes: Vec<WatchScope> = self.program.spec.watches.iter().flat_map(|watch| watch.child_scopes()).collect();
        if scopes.is_empty() && self.reachable {
            let message = format!("no watch of the chore `{}` owns anything", self.program.spec.name);
            self.warn(position, message, "list the children's resources under its `owns`");
        }
        for scope in scopes {
            for verb in [Verb::Create, Verb::Patch, Verb::Delete] {
                self.require(&handle(&scope, scope.resource.clone()), verb, position);
            }
        }
    }

    /// It isn't known which watch the call is for, so one with the right is enough.
    pub(super) fn status_rights(&mut self, position: Position) {
        let status = |scope: &WatchScope| handle(scope, scope.resource.with_subresource(Some("status")));
        let handles: Vec<Handle> = self.program.spec.watches.iter().map(|watch| status(&watch.scope)).collect();
        match handles.first() {
            _ if handles.iter().any(|handle| self.is_granted(handle, Verb::Patch)) => {}
            Some(first) => self.require(first, Verb::Patch, position),
            None if self.reachable => {
                self.warn(
                    position,
                    "this is for the object of a watch, and the chore has none".into(),
                    "use `patch_status`",
                );
            }
            None => {}
        }
    }

    pub(super) fn enqueue(&mut self, trigger: &Known, position: Position) {
        let names: Vec<&str> = self.program.spec.watch_names.iter().map(String::as_str).collect();
        if let Some(name) = trigger.text().filter(|name| self.reachable && !names.contains(name)) {
            self.warn(position, format!("the chore has no watch trigger `{name}`"), suggest(name, names));
        }
    }

    pub(super) fn index(&mut self, handle: &Handle, index: &Known, position: Position) {
        let watches =
            || self.program.spec.watches.iter().filter(|watch| watch.scope.resource.same_objects(&handle.resource));
        if let Some(watch) =
            watches().next().filter(|_| self.reachable && watches().all(|it| it.scope.resource != handle.resource))
        {
            let message = format!("the watch is of another version than {}", handle.resource);
            return self.warn(position, message, format!("write kube(\"{}\")", watch.scope.resource));
        }
        let names: Vec<&str> =
            watches().flat_map(|watch| &watch.scope.indexes).map(|index| index.name.as_str()).collect();
        if let Some(name) = index.text().filter(|name| self.reachable && !names.contains(name)) {
            self.warn(position, format!("no watch of {} has an index `{name}`", handle.resource), suggest(name, names));
        }
    }
}

fn handle(scope: &WatchScope, resource: ResourceName) -> Handle {
    Handle { resource, cluster: Some(scope.cluster.clone()), namespace: scope.namespace.clone().map(Some) }
}
