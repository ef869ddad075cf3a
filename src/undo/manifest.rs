//! Makes a deleted object into one that a server takes again.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Action, Step, fields};
use crate::cluster::{Cluster, PatchKind, Request};
use crate::effect::Target;
use crate::fault::Fault;
use crate::journal::Line;
use crate::kubernetes::decode;
use crate::kubernetes::resource::{ResourceName, builtin};
use crate::run::diff::Replaced;

pub const FIELD_MANAGER: &str = "kubechore-undo";
const SERVERS_OWN: [&str; 6] =
    ["uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "selfLink"];
/// A CRD that was just restored takes a moment to be served.
const DISCOVERY_ATTEMPTS: u32 = 20;

/// `writes` are those that came before the delete.
pub fn restore(line: &Line, object: &Value, writes: &[&Replaced]) -> Step {
    let mut object = object.clone();
    fields::take_back(&mut object, writes);
    let (target, metadata) = (&line.entry.target, &object["metadata"]);
    let leave = |why: &str| Step::new(line, Action::Leave(why.into()));
    // The plan shows the entry's name, so the object must not have another.
    if metadata["name"] != line.entry.name || metadata["namespace"].as_str() != target.namespace() {
        return leave("its entry in the journal is damaged: the object in it has another name");
    }
    if !metadata["deletionTimestamp"].is_null() {
        return leave("it was being deleted already when the run deleted it");
    }
    json_patch::merge(
        &mut object,
        &json!({"metadata": SERVERS_OWN.into_iter().map(|field| (field, Value::Null)).collect::<Value>()}),
    );
    // A controller works out the status of what is built in. That of a custom resource may be all there is to know.
    if builtin::find(&target.resource).is_some() {
        json_patch::merge(&mut object, &json!({"status": null}));
    }
    let note = match (target.resource.plural.as_str(), target.resource.group.as_str()) {
        ("jobs", "batch") if object["spec"]["manualSelector"] != true => {
            let labels = json!({"labels": {"controller-uid": null, "batch.kubernetes.io/controller-uid": null}});
            json_patch::merge(
                &mut object,
                &json!({"metadata": labels, "spec": {"selector": null, "template": {"metadata": labels}}}),
            );
            Some("the Job runs again")
        }
        ("persistentvolumes", "") if object["spec"]["claimRef"].is_object() => {
            json_patch::merge(&mut object, &json!({"spec": {"claimRef": {"uid": null, "resourceVersion": null}}}));
            Some("the data on the volume is not in the journal")
        }
        ("persistentvolumes" | "persistentvolumeclaims", "") => Some("the data on the volume is not in the journal"),
        ("services", "") if has_cluster_ip(target, &object) => Some("if its cluster IP is taken, it gets a new one"),
        ("namespaces", "") => Some("what was in it is not in the journal, unless the runs deleted that one by one"),
        ("customresourcedefinitions", "apiextensions.k8s.io") => {
            Some("its objects are not in the journal, unless the runs deleted those one by one")
        }
        _ => None,
    };
    Step { notes: Vec::from_iter(note.map(Into::into)), ..Step::new(line, Action::Restore(object)) }
}

/// Whoever may write to the daemon's namespace can forge an entry, and have the caller create what they may not.
pub fn grants_rights(target: &Target) -> Option<&'static str> {
    match (target.resource.plural.as_str(), target.resource.group.as_str()) {
        (_, "rbac.authorization.k8s.io") => Some("it grants rights"),
        ("serviceaccounts" | "secrets", "") | (_, "certificates.k8s.io") => {
            Some("it grants rights, as an identity or a credential")
        }
        (_, "admissionregistration.k8s.io" | "apiregistration.k8s.io" | "apiextensions.k8s.io") => {
            Some("it grants rights over requests to the API server")
        }
        ("pods" | "replicationcontrollers" | "persistentvolumes", "") | (_, "apps" | "batch") => {
            Some("it grants rights to code: those of a ServiceAccount, or of a node")
        }
        _ => None,
    }
}

fn has_cluster_ip(target: &Target, object: &Value) -> bool {
    target.resource.is("services", "") && object["spec"]["clusterIP"].as_str().is_some_and(|address| address != "None")
}

/// Returns the new UID.
pub async fn create(cluster: &Cluster, target: &Target, mut object: Value) -> Result<String, Fault> {
    // The entry's own version may no longer be the preferred one.
    let version = object["apiVersion"].as_str().and_then(|text| text.rsplit('/').next()).map(Into::into);
    let (resource, mut attempts) = (ResourceName { version, ..target.resource.clone() }, 0);
    let api = loop {
        match cluster.resolve(&resource).await {
            Err(fault) if fault.is_missing_resource() && attempts < DISCOVERY_ATTEMPTS => attempts += 1,
            resolved => break resolved?,
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    };
    let send = |object: &Value| {
        cluster.send(Request::create(api.collection(target.namespace()), object).query("fieldManager", FIELD_MANAGER))
    };
    let created = match send(&object).await {
        Err(fault) if fault.code == Some(422) && has_cluster_ip(target, &object) => {
            json_patch::merge(&mut object, &json!({"spec": {"clusterIP": null, "clusterIPs": null}}));
            send(&object).await?
        }
        created => created?,
    };
    let metadata = decode::<Value>(&created)?["metadata"].take();
    if api.has_subresource("status") && !object["status"].is_null() {
        let path = api.path(target.namespace(), metadata["name"].as_str().unwrap_or_default(), Some("status"));
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": object["status"]});
        let request = Request::patch(path, PatchKind::Merge, &patch).query("fieldManager", FIELD_MANAGER);
        // A controller that was quicker has written something newer.
        if let Err(fault) = cluster.send(request).await {
            tracing::warn!(
                "{} is back without its old status: {fault}",
                target.object_ref(metadata["name"].as_str().unwrap_or_default())
            );
        }
    }
    Ok(metadata["uid"].as_str().unwrap_or_default().into())
}
