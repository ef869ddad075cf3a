//! Scripts run as in production, through the guard, on the embedded cluster.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::run::Outcome;
use super::{Ownership, Terms, compile, run, thread};
use crate::backend::{Backend, HttpRequest, HttpResponse, Transport};
use crate::chore::permission::{ResourceGrant, UrlGrant, Verb};
use crate::chore::{ChoreSpec, EventType};
use crate::clock::Clock;
use crate::cluster::embedded::{Embedded, Log};
use crate::cluster::{Cluster, Clusters};
use crate::config::chore_file;
use crate::diagnostic::Diagnostic;
use crate::dispatch::{Job, Runner};
use crate::effect::Handler;
use crate::fault::Fault;
use crate::guard::{Guard, OwnObjects, Policy, Report};
use crate::kubernetes::Object;
use crate::library::Chore;
use crate::run::event::{Event, Review, Subject};
use crate::run::{Deadline, RunError};

mod audit;
mod backlogs;
mod checks;
mod collections;
mod each;
mod helpers;
mod host;
mod language;
mod properties;
mod reference;
mod reservations;
mod sandbox;
mod seam;

const RESOURCES: [&str; 10] = [
    "configmaps",
    "events",
    "pods",
    "pods/status",
    "pods/eviction",
    "pods/log",
    "secrets",
    "deployments.apps",
    "deployments.apps/scale",
    "deployments.apps/status",
];

/// The surroundings that the reference page describes for its examples.
struct World {
    spec: ChoreSpec,
    event: Event,
    cluster: Embedded,
    libraries: BTreeMap<String, String>,
    web: Arc<Web>,
    backend: Backend,
    dry_run: bool,
    line: Line,
    _runtime: tokio::runtime::Runtime,
}

/// Makes what the script talks to out of the guard.
type Line = fn(Rc<RefCell<Guard>>) -> Rc<RefCell<dyn Handler>>;

/// Answers every request alike, and keeps them.
#[derive(Default)]
struct Web(parking_lot::Mutex<Vec<HttpRequest>>);

impl Transport for Web {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse, Fault>> {
        self.0.lock().push(request);
        let headers = vec![("vary".into(), "a".into()), ("vary".into(), "b".into())];
        Box::pin(async { Ok(HttpResponse { status: 200, headers, body: r#"{"ok": true}"#.into() }) })
    }
}

/// It expires in the month of the examples.
fn certificate() -> String {
    let mut params = rcgen::CertificateParams::new(["web.example.com".into(), "10.0.0.7".into()]).unwrap();
    params.not_after = rcgen::date_time_ymd(2026, 3, 20);
    params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
}

impl World {
    fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let clock = Clock::fixed("2026-03-02T09:30:00Z".parse().unwrap());
        let (cluster, garden, web) =
            (Embedded::new(clock.clone()), Embedded::new(clock.clone()), Arc::<Web>::default());
        let named = |name: &str| json!({"name": name, "namespace": "team-a", "labels": {"app": "web"}});
        for object in [
            json!({"kind": "ConfigMap", "metadata": named("settings"), "data": {"mode": "slow"}}),
            json!({"kind": "Secret", "metadata": named("web-tls"), "stringData": {"tls.crt": certificate()}}),
            json!({"kind": "Pod", "metadata": named("web-0")}),
            json!({"kind": "Pod", "metadata": named("web-1")}),
            json!({"kind": "Deployment", "metadata": named("web"), "spec": {"replicas": 2}}),
        ] {
            cluster.put(object).unwrap();
        }
        let (namespace, pod, text) = ("team-a".into(), "web-0".into(), "starting\nlistening\n".into());
        cluster.add_log(Log { namespace, pod, container: None, previous: false, text });
        let backend = runtime.block_on(async {
            let clusters =
                Clusters::new(Cluster::new("", cluster.client()), vec![Cluster::new("garden", garden.client())]);
            let mut backend = Backend::new(clusters, &Arc::default(), "kubechore");
            (backend.clock, backend.transport) = (clock, web.clone());
            backend
        });
        let (spec, event) = (Self::chore(), Event::new(EventType::Manual));
        Self {
            spec,
            event,
            cluster,
            libraries: BTreeMap::new(),
            web,
            backend,
            dry_run: false,
            line: |guard| guard,
            _runtime: runtime,
        }
    }

    fn chore() -> ChoreSpec {
        let mut spec = ChoreSpec::named(&"main".parse().unwrap());
        spec.params = serde_json::from_value(json!({"teams": ["a", "b"], "namespace": "team-a", "limit": 5})).unwrap();
        spec.limits.timeout = std::time::Duration::from_secs(600);
        for (cluster, resource) in RESOURCES.map(|resource| ("", resource)).into_iter().chain([("garden", "pods")]) {
            let (cluster, resource, verbs) = (cluster.into(), resource.parse().unwrap(), Verb::ALL.into());
            spec.permissions.resources.push(ResourceGrant { cluster, resource, verbs, namespaces: None, names: None });
        }
        let (url, methods) =
            ("https://example.com/".parse().unwrap(), ["GET", "POST", "DELETE"].map(Into::into).into());
        spec.permissions.urls.push(UrlGrant { url, methods, credential: None });
        spec
    }

    /// The event is the review of an update.
    fn reviewing() -> Self {
        let object = |mode| Some(json!({"metadata": {"name": "a"}, "data": {"mode": mode}}).to_string().into());
        let subject = Subject {
            cluster: String::new(),
            resource: "configmaps".parse().unwrap(),
            namespace: Some("team-a".into()),
            name: "a".into(),
            object: object("after"),
            old: object("before"),
            initial: false,
            is_partial: false,
        };
        let review = Review { operation: "UPDATE".into(), user: json!({"username": "someone"}) };
        let event = Event { subject: Some(subject), review: Some(review), ..Event::new(EventType::Validate) };
        Self { event, ..Self::new() }
    }

    /// The Deployment has been added to a watch that owns ConfigMaps.
    fn owning() -> Self {
        let mut world = Self::new();
        let file = "triggers: [{watch: deployments.apps, owns: configmaps, index: {app: metadata.labels.app}}]";
        let spec = chore_file::parse("main", "main.yaml", file, &Default::default(), &Default::default()).unwrap();
        let web =
            world.cluster.find(&json!({"kind": "Deployment", "metadata": {"name": "web", "namespace": "team-a"}}));
        let web = Object::parse(web.unwrap().unwrap().to_string().into()).unwrap();
        let subject = Subject::watched(&web, &spec.watches().next().unwrap().scope);
        world.event = Event { subject: Some(subject), ..Event::new(EventType::Added) };
        world.spec.triggers = spec.triggers;
        world
    }

    fn library(&mut self, name: &str, text: &str) {
        self.libraries.insert(format!("{name}.rhai"), text.into());
    }

    fn config_map(&self, name: &str) -> Option<Value> {
        self.cluster.find(&json!({"kind": "ConfigMap", "metadata": {"name": name, "namespace": "team-a"}})).unwrap()
    }

    fn compile(&self, script: &str) -> Result<super::Program, Vec<Diagnostic>> {
        let mut scripts = self.libraries.clone();
        scripts.insert("main.rhai".into(), script.into());
        compile(&self.spec, &scripts)
    }

    fn problems(&self, script: &str) -> Vec<Diagnostic> {
        self.compile(script).map_or_else(|problems| problems, |program| program.warnings().to_vec())
    }

    /// Runs the script, and then `look` on the same thread.
    #[track_caller]
    fn inspect<T: Send>(&self, script: &str, look: impl FnOnce(Result<Outcome, RunError>, Report) -> T + Send) -> T {
        let program = self.compile(script).unwrap_or_else(|problems| panic!("{script}: {problems:#?}"));
        let chore = Chore {
            spec: self.spec.clone(),
            version: String::new(),
            behaviour: String::new(),
            code: crate::isolation::Code::InProcess(program.clone()),
            files: BTreeMap::new(),
            reach: self.spec.reach().into(),
        };
        let job = Job::new(Arc::new(chore), self.event.clone());
        let runner = Runner::new(self.backend.clone(), Policy::new(OwnObjects::new("kubechore"), &Default::default()));
        std::thread::scope(|scope| {
            let thread = thread("script", self.spec.limits.memory).spawn_scoped(scope, || {
                let (limits, dry_run) = (self.spec.limits, self.dry_run);
                let deadline = Deadline::after(limits.timeout, None);
                let guard = Rc::new(RefCell::new(runner.guard(&job, &deadline, dry_run, Default::default())));
                let terms = Terms {
                    memory: limits.memory,
                    shared_memory: None,
                    deadline,
                    dry_run,
                    ownership: Ownership::new(&self.spec, &self.event),
                };
                let outcome = run(&program, &self.event, &self.spec.params, terms, (self.line)(guard.clone()));
                look(outcome, guard.borrow_mut().take_report())
            });
            thread.unwrap().join().unwrap()
        })
    }

    #[track_caller]
    fn run(&self, script: &str) -> Result<Outcome, RunError> {
        self.inspect(script, |outcome, _| outcome)
    }

    #[track_caller]
    fn value(&self, script: &str) -> Value {
        self.run(script).unwrap_or_else(|error| panic!("{script}: {error}")).result.value()
    }

    /// The script's result, and the failure that was noted on the way.
    #[track_caller]
    fn outcome(&self, script: &str) -> (Value, Option<RunError>) {
        self.inspect(script, |outcome, report| (outcome.unwrap().result.value(), report.failure))
    }

    #[track_caller]
    fn error(&self, script: &str) -> RunError {
        self.run(script).err().unwrap_or_else(|| panic!("{script}: it succeeded"))
    }
}
