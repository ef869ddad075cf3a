//! Takes back what runs have deleted and changed. It needs the journal and the caller's own rights, and no daemon.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use self::owners::Owners;
use crate::chore::ChoreName;
use crate::cluster::{Cluster, Clusters, PatchKind, Request};
use crate::effect::{Kept, Target};
use crate::fault::{ErrorKind, Fault};
use crate::journal::{Journal, Line, Reach, Reader, Search};
use crate::kubernetes::decode;
use crate::run::diff::{self, Replaced};
use crate::run::{FieldChange, ObjectRef};

mod fields;
mod manifest;
mod owners;

pub struct Undo {
    pub steps: Vec<Step>,
    /// What the runs did that no step takes back, and what could not be read.
    pub beyond: Vec<String>,
    /// The chores whose runs these are.
    pub chores: BTreeSet<ChoreName>,
    clusters: Clusters,
}

pub struct Step {
    pub object: ObjectRef,
    pub action: Action,
    /// No secret in it is masked yet.
    pub diff: Vec<FieldChange>,
    pub notes: Vec<String>,
    /// Why a forged entry for this object would be dangerous.
    pub grants_rights: Option<&'static str>,
    target: Target,
    /// That the object had.
    uid: String,
}

pub enum Action {
    /// Create this object, as it was.
    Restore(Value),
    /// Send this merge patch, which names the version that it was made for.
    Revert(Value),
    /// Why nothing is done.
    Leave(String),
}

impl Undo {
    /// Reads, and changes nothing.
    pub async fn plan(journal: &Journal, clusters: Clusters, search: &Search) -> Result<Self, Fault> {
        let Reach { lines, beyond, chores } = journal.reach(search, Reader::Person).await?;
        let mut undo = Self { steps: Vec::new(), beyond, chores, clusters };

        let mut by_object = BTreeMap::<String, Vec<Line>>::new();
        for line in lines {
            by_object.entry(line.entry.target.key(&line.entry.name)).or_default().push(line);
        }
        for lines in by_object.values() {
            match undo.steps_for(lines).await {
                Ok(steps) => undo.steps.extend(steps),
                Err(fault) => {
                    undo.steps.push(Step::new(&lines[0], Action::Leave(format!("it can't be looked at: {fault}"))))
                }
            }
        }
        Owners::new(&undo.clusters).mend(&mut undo.steps).await;
        owners::sort(&mut undo.steps);
        Ok(undo)
    }

    /// `lines` are about one name, the oldest first. If several objects had it, the first that was deleted comes back,
    /// since a later one may be only what a controller made to replace that.
    async fn steps_for(&self, lines: &[Line]) -> Result<Vec<Step>, Fault> {
        let is_delete = |line: &&Line| matches!(line.entry.kept, Kept::Object(_));
        let chosen = lines.iter().find(is_delete).unwrap_or(&lines[lines.len() - 1]);
        let (own, others): (Vec<&Line>, Vec<&Line>) = lines.iter().partition(|line| line.entry.uid == chosen.entry.uid);
        let mut steps = self.steps_for_object(&own).await?;
        let runs: BTreeSet<&str> = others.iter().map(|line| line.run.as_str()).collect();
        if let (Some(step), Some(run)) = (steps.first_mut(), runs.first()) {
            step.notes.push(format!(
                "the journal has other objects of this name too, which this leaves alone; the run {run} met one"
            ));
        }
        Ok(steps)
    }

    async fn steps_for_object(&self, lines: &[&Line]) -> Result<Vec<Step>, Fault> {
        let last = lines[lines.len() - 1];
        let writes = |subresource: Option<Option<&str>>| -> Vec<&Replaced> {
            let meant =
                lines.iter().filter(|line| subresource.is_none_or(|meant| line.entry.target.subresource() == meant));
            meant.flat_map(|line| if let Kept::Fields(fields) = &line.entry.kept { &fields[..] } else { &[] }).collect()
        };
        // An object that takes time to go may have been deleted again meanwhile.
        let kept = lines.iter().filter_map(|line| match &line.entry.kept {
            Kept::Object(object) => Some((*line, object)),
            Kept::Fields(_) => None,
        });
        let deleted = kept.max_by_key(|(_, object)| object["metadata"]["deletionTimestamp"].is_null());
        let leave = |why: &str| Ok(vec![Step::new(last, Action::Leave(why.into()))]);
        let whole = last.entry.target.with_subresource(None);
        let present = match (self.read(&whole, &last.entry.name).await?, deleted) {
            (None, Some((line, object))) => return Ok(vec![manifest::restore(line, object, &writes(None))]),
            (None, None) => return leave("it has been deleted since, and not by these runs"),
            (Some(present), _) => present,
        };
        if present["metadata"]["uid"] != last.entry.uid {
            return leave("an object of this name exists already, and is newer");
        }
        if !present["metadata"]["deletionTimestamp"].is_null() {
            return leave("it is still being deleted, which can't be stopped; undo this again once it has gone");
        }
        let mut steps = Vec::new();
        let written: BTreeMap<_, _> = lines.iter().map(|line| (line.entry.target.subresource(), *line)).collect();
        for (subresource, line) in written.into_iter().filter(|(subresource, _)| !writes(Some(*subresource)).is_empty())
        {
            let shown = self.read(&line.entry.target, &line.entry.name).await?.unwrap_or_default();
            steps.push(fields::revert(line, &line.entry.target.shown(shown), &writes(Some(subresource))));
        }
        if steps.is_empty() { leave("it is still there") } else { Ok(steps) }
    }

    /// A resource that is not installed has no objects. Its CRD may be among what is restored.
    async fn read(&self, target: &Target, name: &str) -> Result<Option<Value>, Fault> {
        let cluster = self.clusters.get(&target.cluster)?;
        let api = match cluster.resolve(&target.resource).await {
            Err(fault) if fault.is_missing_resource() => return Ok(None),
            resolved => resolved?,
        };
        let answer =
            cluster.send_optional(Request::get(api.path(target.namespace(), name, target.subresource()))).await?;
        answer.map(|json| decode(&json)).transpose()
    }

    /// Goes on past a step that fails. Tells `report` how each went that had something to do.
    pub async fn carry_out(&self, mut report: impl FnMut(usize, Result<(), Fault>)) {
        // For each object that is to be restored, its new UID once it has one.
        let restored = self.steps.iter().filter(|step| matches!(step.action, Action::Restore(_)));
        let mut uids: HashMap<&str, Option<String>> = restored.map(|step| (step.uid.as_str(), None)).collect();
        // A revert of one subresource gives the object the version that a revert of another has to name.
        let mut versions = HashMap::<&str, Value>::new();
        for (index, step) in self.steps.iter().enumerate() {
            let outcome = async {
                let cluster = self.clusters.get(&step.target.cluster)?;
                match &step.action {
                    Action::Restore(object) => {
                        let object = owners::with_new_uids(object, &uids)?;
                        uids.insert(&step.uid, Some(manifest::create(cluster, &step.target, object).await?));
                    }
                    Action::Revert(patch) => {
                        let mut patch = patch.clone();
                        if let Some(version) = versions.get(step.uid.as_str()) {
                            patch["metadata"]["resourceVersion"] = version.clone();
                        }
                        versions.insert(&step.uid, send_patch(cluster, step, &patch).await?);
                    }
                    Action::Leave(_) => {}
                }
                Ok(())
            };
            let outcome = outcome.await;
            if !matches!(step.action, Action::Leave(_)) {
                report(index, outcome);
            }
        }
    }
}

/// Returns the object's new version.
async fn send_patch(cluster: &Cluster, Step { target, object, .. }: &Step, patch: &Value) -> Result<Value, Fault> {
    let path = cluster.resolve(&target.resource).await?.path(target.namespace(), &object.name, target.subresource());
    match cluster
        .send(Request::patch(path, PatchKind::Merge, patch).query("fieldManager", manifest::FIELD_MANAGER))
        .await
    {
        Ok(answer) => Ok(decode::<Value>(&answer)?["metadata"]["resourceVersion"].take()),
        Err(fault) if fault.kind == ErrorKind::Conflict => {
            Err(Fault::new(fault.kind, "it has changed since the plan was made: run the undo again"))
        }
        Err(fault) => Err(fault),
    }
}

impl Step {
    fn new(Line { entry, .. }: &Line, action: Action) -> Self {
        let (diff, grants_rights) = match &action {
            Action::Restore(object) => (diff::objects(&Value::Null, object), manifest::grants_rights(&entry.target)),
            Action::Revert(_) => (Vec::new(), manifest::grants_rights(&entry.target)),
            Action::Leave(_) => (Vec::new(), None),
        };
        let (object, target, uid) = (entry.target.object_ref(&entry.name), entry.target.clone(), entry.uid.clone());
        Self { object, action, diff, notes: Vec::new(), grants_rights, target, uid }
    }
}
