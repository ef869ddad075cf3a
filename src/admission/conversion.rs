//! Answers a ConversionReview, with one run for each object.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::chore::status::TriggerHealth;
use crate::chore::{Trigger, TriggerKind};
use crate::dispatch::{Dispatcher, Job};
use crate::json;
use crate::kubernetes::resource::ResourceName;
use crate::library::{Chore, Library, Snapshot};
use crate::run::event::Event;
use crate::status::StatusRegistry;

/// The API server waits 30 seconds, and has no setting for that.
const PATIENCE: Duration = Duration::from_secs(28);
const RUNS_AT_ONCE: usize = 4;

/// One `convert` trigger.
#[derive(Clone, Copy)]
pub struct Converter<'a> {
    pub chore: &'a Arc<Chore>,
    pub trigger: &'a str,
    pub resource: &'a ResourceName,
}

/// By chore name and then as written. Those of suspended chores are among them.
pub fn converters(snapshot: &Snapshot) -> impl Iterator<Item = Converter<'_>> {
    let chores = snapshot.entries.values().filter_map(|entry| entry.chore.as_ref());
    chores.flat_map(|chore| {
        chore.spec.triggers.iter().filter_map(move |Trigger { name, kind }| match kind {
            TriggerKind::Convert(resource) => Some(Converter { chore, trigger: name, resource }),
            _ => None,
        })
    })
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired: String,
    objects: Vec<Value>,
}

/// The ConversionReview that answers the one in `body`, if that is one.
pub async fn answer(
    library: &Library,
    dispatcher: &Dispatcher,
    resource: &str,
    chore: &str,
    body: &[u8],
) -> Option<Value> {
    let Review { request: Request { uid, desired, objects } } = json::parse(body).ok()?;
    let snapshot = library.borrow().clone();
    let converter =
        converters(&snapshot).find(|it| it.chore.spec.name.as_str() == chore && it.resource.to_string() == resource);
    let converted = match converter {
        Some(converter) if converter.chore.spec.suspend => Err(format!("the chore {chore} is suspended")),
        Some(converter) => converter.convert_all(dispatcher, objects, &desired).await,
        None => Err(format!(
            "no chore {chore} that converts {resource} is loaded: bring it back, or change `spec.conversion` of the CRD"
        )),
    };
    let response = match converted {
        Ok(objects) => json!({"uid": uid, "result": {"status": "Success"}, "convertedObjects": objects}),
        Err(message) => json!({"uid": uid, "result": {"status": "Failure", "message": message}}),
    };
    Some(json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": response}))
}

impl Converter<'_> {
    pub fn path(&self) -> String {
        format!("/convert/{}/{}", self.chore.spec.name, self.resource)
    }

    pub fn report(&self, status: &StatusRegistry, waiting: Option<String>) {
        status.set_webhook(&self.chore.spec.name, self.trigger, TriggerHealth { waiting, ..Default::default() });
    }

    /// In the order in which they came. If one fails, all do.
    async fn convert_all(
        self,
        dispatcher: &Dispatcher,
        objects: Vec<Value>,
        desired: &str,
    ) -> Result<Vec<Value>, String> {
        let deadline = Instant::now() + PATIENCE;
        let runs = futures::stream::iter(objects).map(|object| self.convert(dispatcher, object, desired, deadline));
        runs.buffered(RUNS_AT_ONCE).try_collect().await
    }

    async fn convert(
        self,
        dispatcher: &Dispatcher,
        object: Value,
        desired: &str,
        deadline: Instant,
    ) -> Result<Value, String> {
        if object["apiVersion"] == desired {
            return Ok(object);
        }
        let version = desired.rsplit('/').next().unwrap_or_default();
        let event = Event { trigger: self.trigger.into(), ..Event::converting(self.resource, &object, version) };
        let job = Job { deadline: Some(deadline), ..Job::new(self.chore.clone(), event) };
        let ended = dispatcher.review(job).await.map_err(|busy| busy.to_string())?;
        match &ended.record.error {
            None => Ok(ended.value),
            Some(error) => {
                Err(format!("the chore {} failed for {}: {error}", self.chore.spec.name, object["metadata"]["name"]))
            }
        }
    }
}
