//! Mends owner references. A restored object has a new UID, and the garbage collector takes whatever names an old one.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{Action, Step};
use crate::cluster::{Clusters, Request};
use crate::fault::Fault;
use crate::kubernetes::resource::group_of;
use crate::kubernetes::{Api, Object};

pub struct Owners<'a> {
    clusters: &'a Clusters,
    /// By cluster.
    apis: HashMap<String, Vec<Api>>,
}

impl<'a> Owners<'a> {
    pub fn new(clusters: &'a Clusters) -> Self {
        Self { clusters, apis: HashMap::new() }
    }

    /// Settles each reference to an owner that is not restored along with its object.
    pub async fn mend(&mut self, steps: &mut [Step]) {
        let is_restored = |step: &&Step| matches!(step.action, Action::Restore(_));
        let restored: HashSet<String> = steps.iter().filter(is_restored).map(|step| step.uid.clone()).collect();
        for step in steps {
            let Action::Restore(object) = &mut step.action else { continue };
            let (mut kept, mut controller) = (Vec::new(), None);
            for mut owner in references(object).to_vec() {
                let named = format!("{} {}", text(&owner, "kind"), text(&owner, "name"));
                if !restored.contains(text(&owner, "uid")) {
                    match self.uid_now(&step.target.cluster, step.target.namespace(), &owner).await {
                        Ok(Some(uid)) if uid == text(&owner, "uid") => {}
                        Ok(Some(uid)) => {
                            step.notes.push(format!("its owner {named} was made anew, and it will belong to that"));
                            owner["uid"] = uid.into();
                        }
                        Ok(None) => {
                            step.notes
                                .push(format!("its owner {named} is gone, so it comes back without that reference"));
                            continue;
                        }
                        Err(fault) => step.notes.push(format!("if its owner {named} is gone, it won't stay: {fault}")),
                    }
                }
                if owner["controller"] == true {
                    controller = Some(named);
                }
                kept.push(owner);
            }
            json_patch::merge(object, &json!({"metadata": {"ownerReferences": (!kept.is_empty()).then_some(kept)}}));
            step.diff = crate::run::diff::objects(&Value::Null, object);
            if let Some(controller) = controller.filter(|_| step.target.resource.is("pods", "")) {
                step.action = Action::Leave(format!("it is for its {controller} to make a new Pod"));
                (step.diff, step.notes, step.grants_rights) = Default::default();
            }
        }
    }

    /// Of the object that has the owner's name now.
    async fn uid_now(
        &mut self,
        cluster: &str,
        namespace: Option<&str>,
        owner: &Value,
    ) -> Result<Option<String>, Fault> {
        let client = self.clusters.get(cluster)?;
        if !self.apis.contains_key(cluster) {
            self.apis.insert(cluster.into(), client.discover_all().await?.0);
        }
        let group = group_of(text(owner, "apiVersion"));
        let api = self.apis[cluster].iter().find(|api| api.kind == text(owner, "kind") && api.resource.group == group);
        let api = api.ok_or_else(|| Fault::invalid("the cluster doesn't serve its kind"))?;
        let found =
            client.send_optional(Request::get(api.path(namespace, text(owner, "name"), None)).metadata_only()).await?;
        Ok(found.map(Object::parse).transpose()?.filter(|owner| !owner.deleting).map(|owner| owner.uid.into()))
    }
}

fn references(object: &Value) -> &[Value] {
    object["metadata"]["ownerReferences"].as_array().map_or(&[], Vec::as_slice)
}

fn text<'a>(owner: &'a Value, field: &str) -> &'a str {
    owner[field].as_str().unwrap_or_default()
}

/// Namespaces and CRDs come first, and each owner before what it owns.
pub fn sort(steps: &mut [Step]) {
    let owners: HashMap<String, Vec<String>> = steps
        .iter()
        .filter_map(|step| match &step.action {
            Action::Restore(object) => {
                Some((step.uid.clone(), references(object).iter().map(|owner| text(owner, "uid").into()).collect()))
            }
            _ => None,
        })
        .collect();
    // References may go in a circle, so the walk is bounded.
    let depth = |uid: &String| {
        let above = |level: &HashSet<&String>| {
            let above: HashSet<&String> = level.iter().filter_map(|uid| owners.get(*uid)).flatten().collect();
            (!above.is_empty()).then_some(above)
        };
        std::iter::successors(Some(HashSet::from([uid])), above).take(32).count()
    };
    steps.sort_by_cached_key(|step| {
        let holds_others = matches!(step.target.resource.plural.as_str(), "namespaces" | "customresourcedefinitions");
        (matches!(step.action, Action::Leave(_)), depth(&step.uid), !holds_others)
    });
}

/// `uids` has each object that is to be restored, with its new UID once it has one.
pub fn with_new_uids(object: &Value, uids: &HashMap<&str, Option<String>>) -> Result<Value, Fault> {
    let mut object = object.clone();
    for owner in object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut).into_iter().flatten() {
        match uids.get(text(owner, "uid")) {
            Some(Some(new)) => owner["uid"] = new.as_str().into(),
            Some(None) => {
                let named = format!("{} {}", text(owner, "kind"), text(owner, "name"));
                return Err(Fault::invalid(format!(
                    "its owner {named} is not back, and without that it would not stay"
                )));
            }
            None => {}
        }
    }
    Ok(object)
}
