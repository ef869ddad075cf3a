//! Tries effects and changes nothing. Writes go out as server-side dry runs, and an overlay shows them to later reads.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use super::judge::judge;
use super::look::look;
use super::planned_state::PlannedState;
use super::reads::Reads;
use super::requests::{self, Mode};
use crate::cluster::Answer;
use crate::effect::{
    Before, Delete, Effect, Get, Handler, HttpReply, List, ListId, Look, Page, Reply, Target, Write, WriteBody, Written,
};
use crate::fault::{ErrorKind, Fault};
use crate::journal::Entries;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::{ListFilter, Object, decode};

/// By key, each object as the plan leaves it. `None`: it is deleted.
type Overlay = BTreeMap<String, Option<Bytes>>;

pub struct Plan {
    reads: Reads,
    field_manager: String,
    objects: Overlay,
    /// For each open list, the overlay as it was when the list began, less the objects that have come by since.
    unlisted: HashMap<ListId, Overlay>,
    /// Of `objects`.
    object_bytes: usize,
    state: PlannedState,
    journal: Arc<Entries>,
}

impl Handler for Plan {
    fn handle(&mut self, effect: &mut Effect) -> Result<Reply, Fault> {
        match effect {
            Effect::Get(get) => self.get(get).map(Reply::Object),
            Effect::List(list) => self.list(list).map(Reply::Page),
            Effect::Logs(logs) => self.reads.calls.logs(logs),
            Effect::CloseList(id) => {
                self.unlisted.remove(id);
                self.reads.close_list(*id);
                Ok(Reply::Done)
            }
            Effect::Write(write) => self.write(write).map(Reply::Written),
            Effect::Delete(delete) => self.delete(delete),
            Effect::Http(call) if call.is_read() => self.reads.calls.http(call).map(Reply::Http),
            Effect::Http(_) => {
                Ok(Reply::Http(HttpReply { status: 202, headers: Vec::new(), body: Bytes::new(), sent: false }))
            }
            Effect::State(call) => self.state.handle(&self.reads, call),
            Effect::SetMetric(_) | Effect::RemoveMetric { .. } | Effect::Note(_) => Ok(Reply::Done),
            Effect::Now => Ok(Reply::Time(self.reads.now())),
            Effect::Random(random) => self.reads.random(*random).map(Reply::Text),
            Effect::Mask(text) => Ok(Reply::Text(text.clone())),
            Effect::Discover(target) => self.reads.calls.resolve(target).map(|(_, api)| Reply::Api(api)),
            Effect::Look(asked) => self.look(asked).map(Reply::Before),
            Effect::Try(write) => self.try_write(write).map(Reply::Written),
            Effect::TryDelete(delete) => self.try_delete(delete),
            Effect::Spend(_) | Effect::Settle { .. } => Ok(Reply::Done),
            Effect::Exhaust(_) => Err(crate::effect::wrong_reply()),
            Effect::Journal(entry) => Ok(self.journal.holder(entry).map_or_else(Reply::Dropped, |_| Reply::Done)),
        }
    }

    fn held_bytes(&self) -> usize {
        self.reads.held_bytes() + self.object_bytes + self.state.held_bytes()
    }
}

impl Plan {
    pub fn new(reads: Reads, field_manager: String, journal: Arc<Entries>) -> Self {
        Self {
            reads,
            field_manager,
            objects: Overlay::new(),
            unlisted: HashMap::new(),
            object_bytes: 0,
            state: PlannedState::default(),
            journal,
        }
    }

    fn get(&self, get: &Get) -> Result<Option<Arc<Object>>, Fault> {
        match self.objects.get(&get.target.key(&get.name)) {
            Some(planned) if !get.target.is_scale() => parse(planned.clone()),
            _ => self.reads.get(get),
        }
    }

    fn list(&mut self, list: &List) -> Result<Page, Fault> {
        let mut unlisted = match list.continues {
            Some(id) => self.unlisted.remove(&id).unwrap_or_default(),
            None => {
                let prefix = list.target.key_prefix();
                let covered = self.objects.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
                covered.map(|(key, planned)| (key.clone(), planned.clone())).collect()
            }
        };
        let (stored, view) = self.reads.list(list)?;
        let filter = ListFilter::new(&view.options)?;
        let selected = |planned: Option<Bytes>| -> Result<Option<Arc<Object>>, Fault> {
            let planned = planned.map(Object::parse).transpose()?;
            Ok(planned.filter(|it| filter.matches_labels(it) && filter.matches_fields(it)).and_then(|it| view.show(it)))
        };
        let mut items = Vec::new();
        for object in stored.items {
            match unlisted.remove(&list.target.key_of(&object)) {
                Some(planned) => items.extend(selected(planned)?),
                None => items.push(object),
            }
        }
        match stored.next {
            Some(id) => _ = self.unlisted.insert(id, unlisted),
            None => {
                for planned in unlisted.into_values() {
                    items.extend(selected(planned)?);
                }
            }
        }
        Ok(Page { items, ..stored })
    }

    fn look(&self, asked: &Look) -> Result<Before, Fault> {
        match self.objects.get(&asked.target.key(&asked.name)) {
            Some(Some(planned)) => Ok(Before::Planned(asked.target.shown(decode(planned)?))),
            Some(None) => Ok(Before::Planned(Value::Null)),
            None => look(&self.reads, asked),
        }
    }

    fn try_write(&self, write: &Write) -> Result<Written, Fault> {
        let (answer, unverified) = match &write.before {
            Before::Planned(planned) => (predict(write, planned)?, true),
            _ => {
                let (cluster, api) = self.reads.calls.resolve(&write.target)?;
                let request = requests::write(&api, write, &self.field_manager, Mode::DryRun);
                match self.reads.calls.try_send(cluster, request, &write.access()) {
                    Ok(answer) => (answer, false),
                    Err(fault) if fault.is_missing_object() && self.has_planned_namespace(&write.target) => {
                        (predict(write, &Value::Null)?, true)
                    }
                    Err(fault) => return Err(fault),
                }
            }
        };
        Ok(Written { unverified, ..judge(write, answer, &self.field_manager)?.written })
    }

    fn write(&mut self, write: &Write) -> Result<Written, Fault> {
        let written = self.try_write(write)?;
        // What a write leaves as it is, the server can still show and check.
        if !written.changed {
            return Ok(written);
        }
        let key = write.target.key(&written.name);
        if !write.target.is_scale() {
            self.keep(key, Some(written.object.clone()));
        } else if let Some(whole) = self.objects.get(&key).and_then(Option::as_ref).or(write.before.json()) {
            let (mut whole, scale): (Value, _) = (decode(whole)?, write.target.shown(decode(&written.object)?));
            json_patch::merge(&mut whole, &json!({"spec": scale["spec"]}));
            self.keep(key, Some(whole.to_string().into()));
        }
        Ok(written)
    }

    fn try_delete(&self, delete: &Delete) -> Result<Reply, Fault> {
        if let Before::Planned(_) = delete.before {
            return check_preconditions(delete).map(|()| Reply::Deleted { unverified: true });
        }
        self.reads.calls.try_delete(delete)
    }

    fn delete(&mut self, delete: &Delete) -> Result<Reply, Fault> {
        let reply = self.try_delete(delete)?;
        if let Reply::Deleted { .. } = reply {
            self.keep(delete.target.key(&delete.object.name), None);
        }
        Ok(reply)
    }

    fn keep(&mut self, key: String, planned: Option<Bytes>) {
        self.object_bytes += planned.as_ref().map_or(0, Bytes::len);
        self.object_bytes -= self.objects.insert(key, planned).flatten().map_or(0, |replaced| replaced.len());
    }

    fn has_planned_namespace(&self, target: &Target) -> bool {
        let Some(namespace) = target.namespace() else { return false };
        let key = ResourceName::new("namespaces", "").object_key(&target.cluster, None, namespace);
        matches!(self.objects.get(&key), Some(Some(_)))
    }
}

fn parse(planned: Option<Bytes>) -> Result<Option<Arc<Object>>, Fault> {
    Ok(planned.map(Object::parse).transpose()?.map(Arc::new))
}

/// The answer to a write that rests on an earlier planned one, which the server knows nothing of.
fn predict(write: &Write, planned: &Value) -> Result<Answer, Fault> {
    let name = write.body.name();
    match &write.body {
        WriteBody::Create(_) if !planned.is_null() => {
            let message = format!("{}: this dry run has already planned it", write.access());
            Err(Fault::new(ErrorKind::AlreadyExists, message).with_code(409))
        }
        WriteBody::Replace(_) | WriteBody::Merge { .. } | WriteBody::Strategic { .. } | WriteBody::JsonPatch { .. }
            if planned.is_null() =>
        {
            Err(write.target.not_found(name))
        }
        body => {
            let mut after = body.predict(planned)?;
            if name.is_empty()
                && let Some(start) = after["metadata"]["generateName"].as_str()
            {
                after["metadata"]["name"] = json!(format!("{start}{:05x}", fastrand::u32(..1 << 20)));
            }
            Ok(Answer { body: after.to_string().into(), warnings: Vec::new() })
        }
    }
}

fn check_preconditions(Delete { object, before, .. }: &Delete) -> Result<(), Fault> {
    for (field, wanted) in [("uid", &object.uid), ("resourceVersion", &object.resource_version)] {
        if wanted.as_ref().is_some_and(|wanted| before.value()["metadata"][field] != *wanted) {
            let message = format!("the {field} of `{}` has moved on", object.name);
            return Err(Fault::new(ErrorKind::Conflict, message).with_code(409));
        }
    }
    Ok(())
}
