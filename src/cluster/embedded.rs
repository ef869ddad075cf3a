//! An API server in memory, beneath the real client, for `demo` and `test`.
//!
//! It has no controllers, RBAC, schemas or graceful termination, and a namespace need not exist to hold objects.
//! `tests/e2e/embedded.rs` holds the rest to what a real server does.

mod apply;
mod call;
mod catalog;
mod logs;
mod read;
mod refusal;
mod rules;
mod store;
mod write;

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::call::{Call, Route};
use self::catalog::Catalog;
pub use self::catalog::Resource;
pub use self::logs::Log;
pub use self::read::Filter;
use self::refusal::Refusal;
use self::store::{Key, Record, Store};
use crate::chore::permission::Verb;
use crate::clock::Clock;
use crate::json::reply::Json;
use crate::kubernetes::resource::ResourceName;

const MAX_BODY_BYTES: usize = 3 << 20;

/// Clones share one cluster.
#[derive(Clone)]
pub struct Embedded(Arc<Shared>);

struct Shared {
    clock: Clock,
    catalog: Mutex<Catalog>,
    store: Mutex<Store>,
    errors: Mutex<Vec<InjectedError>>,
    logs: Mutex<Vec<Log>>,
    admission: OnceLock<Admission>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

/// Reviews an AdmissionRequest, with no lock held.
type Admission = Box<dyn Fn(Phase, Value) -> BoxFuture<'static, Reviewed> + Send + Sync>;

pub struct Reviewed {
    /// The changed object, if any, or the reason to refuse.
    pub outcome: Result<Option<Value>, String>,
    pub warnings: Vec<String>,
}

/// An error for the calls that match. `None` matches anything.
#[derive(Debug, Clone)]
pub struct InjectedError {
    pub verb: Option<Verb>,
    pub resource: ResourceName,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub code: u16,
    pub message: String,
    pub times: Option<u32>,
}

impl Embedded {
    /// An empty cluster that serves the built-in resources, and stamps objects by `clock`.
    pub fn new(clock: Clock) -> Self {
        Self(Arc::new(Shared {
            clock,
            catalog: Mutex::new(Catalog::builtin()),
            store: Mutex::default(),
            errors: Mutex::default(),
            logs: Mutex::default(),
            admission: OnceLock::new(),
        }))
    }

    /// Call this inside a tokio runtime.
    pub fn client(&self) -> kube::Client {
        kube::Client::new(self.router(), "default")
    }

    /// The whole API, with no authentication.
    pub fn router(&self) -> Router {
        let cluster = self.clone();
        Router::new().fallback_service(tower::service_fn(move |request| {
            let cluster = cluster.clone();
            async move { Ok::<_, Infallible>(cluster.answer(request).await.into_response()) }
        }))
    }

    pub fn install(&self, resource: Resource) {
        self.0.catalog.lock().install(resource);
    }

    pub fn resource(&self, name: &ResourceName) -> Option<Arc<Resource>> {
        self.0.catalog.lock().find(|resource| resource.name.same_objects(name))
    }

    /// The resource of a manifest, by its `kind` and, if it has one, the group in its `apiVersion`.
    pub fn resource_of(&self, object: &Value) -> Result<Arc<Resource>, String> {
        self.0.catalog.lock().resource_of(object)
    }

    /// A manifest with its type, namespace and defaults filled in, as a mutating webhook would get it.
    pub fn complete(&self, mut object: Value) -> Result<Value, String> {
        let resource = self.resource_of(&object)?;
        Key::of(&resource, &object).stamp(&resource, &mut object)?;
        rules::normalize(&resource, &mut object)?;
        Ok(object)
    }

    /// What `put` would store, as a validating webhook would get it.
    pub fn preview(&self, object: Value) -> Result<Value, String> {
        let resource = self.resource_of(&object)?;
        let mut object = self.complete(object)?;
        rules::generate_name(&mut object);
        rules::validate(&resource, &object, None)?;
        let old = self.find(&object)?;
        rules::identify(&resource, &mut object, old.as_ref(), &self.0.clock);
        Ok(object)
    }

    /// Stores a manifest as written, status included, in place of any object of its name. Admission is passed by.
    pub fn put(&self, object: Value) -> Result<Value, String> {
        let resource = self.resource_of(&object)?;
        let object = self.preview(object)?;
        let mut store = self.0.store.lock();
        let stored = store.insert(Key::of(&resource, &object), Record { object, owners: Default::default() });
        self.follow_definition(&mut store, &resource, &stored.object, true);
        Ok(stored.object.clone())
    }

    /// The stored object that a manifest names.
    pub fn find(&self, object: &Value) -> Result<Option<Value>, String> {
        let key = Key::of(&*self.resource_of(object)?, object);
        Ok(self.0.store.lock().get(&key).map(|record| record.object.clone()))
    }

    /// A namespace that is not stored has the one label that every namespace has.
    pub fn namespace_labels(&self, name: &str) -> Value {
        let stored = self.find(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let labels = stored.ok().flatten().map(|mut namespace| namespace["metadata"]["labels"].take());
        labels.unwrap_or_else(|| json!({"kubernetes.io/metadata.name": name}))
    }

    /// Removes the object that a manifest names, whatever its finalizers.
    pub fn remove(&self, object: &Value) -> Result<Option<Value>, String> {
        let resource = self.resource_of(object)?;
        let mut store = self.0.store.lock();
        let removed = store.remove(&Key::of(&resource, object)).map(|record| record.object.clone());
        removed.iter().for_each(|object| self.follow_definition(&mut store, &resource, object, false));
        Ok(removed)
    }

    /// Replaces the injected errors, and returns what is left of the old ones. The first that matches a call answers it.
    pub fn inject(&self, errors: Vec<InjectedError>) -> Vec<InjectedError> {
        std::mem::replace(&mut self.0.errors.lock(), errors)
    }

    /// Has `review` see every create, update and delete of an object from now on. Only the first call counts.
    pub fn set_admission(&self, review: impl Fn(Phase, Value) -> BoxFuture<'static, Reviewed> + Send + Sync + 'static) {
        self.0.admission.get_or_init(|| Box::new(review));
    }

    async fn answer(&self, request: http::Request<Body>) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await;
        let body = body.map_err(|_| Refusal::new(413, "the request is over 3 MiB"))?;
        let route = Route::parse(&self.0.catalog.lock(), &head, &body)?;
        let call = match route {
            Route::Document(document) => return Ok(Json(document).into_response()),
            Route::Objects(call) if call.verb == Verb::Watch && call.subresource.is_none() => {
                self.injected(&call)?;
                return self.watch(*call);
            }
            Route::Objects(call) => call,
        };
        let mut response = self.serve(&call, &head).await.into_response();
        for warning in call.warnings.lock().drain(..) {
            let quoted = Value::from(warning.replace(char::is_control, " "));
            if let Ok(value) = format!("299 - {quoted}").try_into() {
                response.headers_mut().append(http::header::WARNING, value);
            }
        }
        Ok(response)
    }

    async fn serve(&self, call: &Call, head: &http::request::Parts) -> Result<Response, Refusal> {
        self.injected(call)?;
        let (code, mut answer) = match (call.verb, call.subresource.as_deref()) {
            (Verb::List, None) => return Ok(Json(self.list(call)?).into_response()),
            (Verb::Get, Some("log")) => return Ok(self.log(call)?.into_response()),
            (Verb::Get, None | Some("status" | "scale")) => (200, self.existing(call)?.object.clone()),
            (Verb::Create, None) | (Verb::Update | Verb::Patch, None | Some("status" | "scale")) => {
                self.write(call).await?
            }
            (Verb::Delete, None) if !call.key.name.is_empty() => (200, self.delete(call, &call.body).await?),
            (Verb::Create, Some("eviction")) => {
                self.delete(call, &call.body["deleteOptions"]).await?;
                (201, json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "code": 201}))
            }
            _ => return Err(Refusal::lacking(405, &format!("{} {}", head.method, head.uri.path()))),
        };
        if answer["kind"] != "Status" {
            answer = call.present(answer);
        }
        Ok((http::StatusCode::from_u16(code).unwrap_or_default(), Json(answer)).into_response())
    }

    fn existing(&self, call: &Call) -> Result<Arc<Record>, Refusal> {
        self.0.store.lock().get(&call.key).ok_or_else(|| Refusal::not_found(&call.key))
    }

    fn injected(&self, call: &Call) -> Result<(), Refusal> {
        // Errors are for a script's own calls, not for the host's watches or the empty patch by which the guard reads.
        if call.verb == Verb::Watch || call.body == json!({}) && !call.param("dryRun").is_empty() {
            return Ok(());
        }
        let fits = |wanted: &Option<String>, actual: &str| wanted.as_ref().is_none_or(|wanted| wanted == actual);
        let mut errors = self.0.errors.lock();
        let Some(error) = errors.iter_mut().find(|error| {
            error.times != Some(0)
                && error.verb.is_none_or(|verb| verb == call.verb)
                && error.resource.same_objects(&call.resource.name)
                && error.resource.subresource == call.subresource
                && fits(&error.namespace, &call.key.namespace)
                && fits(&error.name, &call.key.name)
        }) else {
            return Ok(());
        };
        error.times = error.times.map(|times| times - 1);
        let refusal = Refusal::new(error.code, &error.message);
        let collides = error.code == 409 && call.verb == Verb::Create && call.subresource.is_none();
        Err(if collides { refusal.because("AlreadyExists") } else { refusal })
    }

    /// Serves the resource of a CRD that is `present`, and drops that of one that is gone, with its objects.
    fn follow_definition(&self, store: &mut Store, resource: &Resource, object: &Value, present: bool) {
        let Some(Ok(defined)) = resource.is_definition().then(|| Resource::from_definition(object)) else { return };
        if present {
            self.install(defined);
        } else {
            store.remove_all(&defined.name);
            self.0.catalog.lock().uninstall(&defined.name);
        }
    }
}
