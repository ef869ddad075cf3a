//! Which requests a trigger reviews.
//!
//! A real API server decides that itself, from the selectors and the condition that are registered, so the
//! exemptions hold while the daemon is down. Where there is no such server, `skip` gives the same answer.

use serde_json::{Value, json};

use super::Hook;
use super::request::{Request, metadata};
use crate::cluster::embedded::Embedded;
use crate::guard::OwnObjects;
use crate::kubernetes::Object;
use crate::kubernetes::selector::Selector;

const SYSTEM_NAMESPACE: &str = "kube-system";
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const NODES: &str = "system:nodes";
/// These keep nodes and the control plane going, as do the members of `NODES`.
const CONTROL_PLANE: [&str; 6] = [
    "system:apiserver",
    "system:kube-scheduler",
    "system:kube-proxy",
    "system:serviceaccount:kube-system:node-controller",
    "system:serviceaccount:kube-system:cloud-node-controller",
    "system:serviceaccount:kube-system:certificate-controller",
];
/// Without an account for each controller, this identity also creates the Pods of every workload.
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

/// Why a trigger doesn't review a request.
pub enum Skip {
    /// The request is not one that the trigger asks for.
    Mismatch(String),
    /// It is, but an outage of the daemon must not block it.
    Exempt(String),
}

impl Hook<'_> {
    /// Whether the request is for the trigger's resource and one of its operations.
    pub fn has_rule_for(&self, request: &Request) -> bool {
        let wanted = &self.trigger.resource;
        wanted.same_objects(&request.resource)
            && wanted.subresource == request.resource.subresource
            && self.trigger.operations.contains(&request.operation)
    }

    /// No script sees the daemon's own objects, and the API server can tell only some of them by name.
    pub fn would_see_own_object(&self, request: &Request, own: &OwnObjects) -> bool {
        let mut objects = request.object.iter().chain(&request.old).filter_map(|json| Object::parse(json.clone()).ok());
        self.trigger.include_system && objects.any(|object| own.contains(&request.resource, &object))
    }

    /// What an API server would make of the trigger's registration. `cluster` has the labels of the namespaces.
    pub fn skip(&self, request: &Request, cluster: &Embedded, own: &OwnObjects) -> Option<Skip> {
        let (trigger, namespace) = (self.trigger, namespace_labels(request, cluster));
        let selects = |selector: &str, labels: &Value| selector.parse::<Selector>().is_ok_and(|it| it.matches(labels));
        let mut objects = request.object.iter().chain(&request.old);
        if !self.has_rule_for(request) {
            return Some(Skip::Mismatch(format!("{} is not among its `operations`", request.operation)));
        }
        if !objects.any(|json| selects(&trigger.object_selector, &metadata(Some(json))["labels"])) {
            return Some(Skip::Mismatch("the object does not match its `objectSelector`".into()));
        }
        if let Some(labels) = &namespace {
            let name = labels[NAME_LABEL].as_str().unwrap_or_default();
            if !selects(&trigger.namespace_selector, labels) {
                return Some(Skip::Mismatch(format!(
                    "the Namespace `{name}` does not match its `namespaceSelector`: give it in `objects`"
                )));
            }
            if !selects(&self.namespace_selector(own.namespace()), labels) {
                return Some(Skip::Exempt(format!("the namespace `{name}` is exempt without `includeSystem`")));
            }
        }
        if !trigger.include_system && self.is_by_the_system(request) {
            return Some(Skip::Exempt("nodes and the control plane are exempt without `includeSystem`".into()));
        }
        if self.would_see_own_object(request, own) {
            return Some(Skip::Exempt("the daemon's own objects are exempt".into()));
        }
        None
    }

    /// The trigger's own, less the exempt namespaces.
    pub(super) fn namespace_selector(&self, own_namespace: &str) -> String {
        let written = self.trigger.namespace_selector.trim();
        if self.trigger.include_system {
            return written.into();
        }
        let comma = if written.is_empty() { "" } else { "," };
        format!("{written}{comma}{NAME_LABEL} notin ({SYSTEM_NAMESPACE},{own_namespace})")
    }

    /// The other exemptions, in the API server's language.
    pub(super) fn match_condition(&self, own_namespace: &str) -> Option<Value> {
        let resource = &self.trigger.resource;
        if self.trigger.include_system {
            // Without these the daemon can't start, and a review that used state would set off another.
            let holds_own_objects = resource.is("configmaps", "")
                || resource.is("secrets", "")
                || resource.is("leases", "coordination.k8s.io");
            let expression = format!(
                "!(has(request.namespace) && request.namespace == '{own_namespace}' && has(request.name) \
                 && (request.name == 'kubechore' || request.name.startsWith('kubechore-')))"
            );
            return holds_own_objects.then(|| json!({"name": "not-the-daemons-own", "expression": expression}));
        }
        let unless_creating = if self.reviews_pods() { " && request.operation != 'CREATE'" } else { "" };
        let expression = format!(
            "!(has(request.userInfo.groups) && '{NODES}' in request.userInfo.groups) \
             && !(has(request.userInfo.username) && (request.userInfo.username in {} \
             || (request.userInfo.username == '{CONTROLLER_MANAGER}'{unless_creating})))",
            json!(CONTROL_PLANE)
        );
        Some(json!({"name": "not-a-node-or-the-control-plane", "expression": expression}))
    }

    /// What the condition `not-a-node-or-the-control-plane` rules out.
    fn is_by_the_system(&self, request: &Request) -> bool {
        let name = request.user["username"].as_str().unwrap_or_default();
        let is_node = request.user["groups"].as_array().is_some_and(|groups| groups.contains(&json!(NODES)));
        let creates_pod = self.reviews_pods() && request.operation == "CREATE";
        is_node || CONTROL_PLANE.contains(&name) || name == CONTROLLER_MANAGER && !creates_pod
    }

    fn reviews_pods(&self) -> bool {
        self.trigger.resource.is("pods", "") && self.trigger.resource.subresource.is_none()
    }
}

/// What a `namespaceSelector` is held against. It passes every other cluster-scoped object, for which this is `None`.
fn namespace_labels(request: &Request, cluster: &Embedded) -> Option<Value> {
    let (name, labels) = if request.resource.is("namespaces", "") {
        (&request.name, metadata(request.object.as_ref().or(request.old.as_ref()))["labels"].clone())
    } else {
        let name = request.namespace.as_ref()?;
        (name, cluster.namespace_labels(name))
    };
    let mut labels = labels.as_object().cloned().unwrap_or_default();
    labels.insert(NAME_LABEL.into(), json!(name));
    Some(labels.into())
}
