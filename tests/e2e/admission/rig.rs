//! An installation whose webhooks see one namespace, so that it can share the API server with other tests.

use serde_json::{Value, json};

use super::balancer::balance;
use crate::support::{Api, Daemon, Kube, Project, Response, control_plane, eventually, free_port};

/// Denies a ConfigMap that has the key `bad`.
pub const NO_BAD: &str = r#"if event.object?.data?.bad != () { deny("no bad data"); }"#;

pub struct Rig {
    pub kube: &'static Kube,
    pub project: Project,
    /// The namespace under review.
    pub target: String,
    pub maps: Api,
    pub port: u16,
}

impl Rig {
    pub fn new() -> Option<Self> {
        control_plane().map(Self::on)
    }

    pub fn on(kube: &'static Kube) -> Self {
        let target = kube.namespace();
        Self { kube, project: Project::on(kube), maps: kube.api("configmaps", &target), target, port: free_port() }
    }

    /// A chore with one trigger, given as the inside of a flow map, and `more` of its file.
    pub fn hook(&self, name: &str, trigger: &str, more: &str, script: &str) -> &Self {
        let yaml = format!("triggers: [{{{trigger}, namespaceSelector: {}}}]\n{more}", self.selector());
        self.project.chore(name, &yaml, script);
        self
    }

    pub fn selector(&self) -> String {
        format!("kubernetes.io/metadata.name={}", self.target)
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn serve(&self, flags: &[&str]) -> Daemon {
        self.project.serve(&[&["--webhook-url", &self.url()], flags].concat())
    }

    /// Two replicas behind one URL, each with its webhook port.
    pub fn serve_two(&self) -> [(Daemon, u16); 2] {
        let ports = [self.port, free_port()];
        let url = balance(ports.to_vec());
        let start = |port| {
            let listen = format!("127.0.0.1:{port}");
            (self.project.serve(&["--leader-elect", "--webhook-url", &url, "--webhook-listen", &listen]), port)
        };
        std::thread::scope(|scope| ports.map(|port| scope.spawn(move || start(port))).map(|one| one.join().unwrap()))
    }

    /// Serves, and waits until the API server sends ConfigMaps to `chore`.
    pub fn serve_reviewing(&self, chore: &str, flags: &[&str]) -> Daemon {
        let daemon = self.serve(flags);
        self.await_review(&daemon, chore);
        daemon
    }

    pub fn await_review(&self, daemon: &Daemon, chore: &str) {
        eventually(&format!("the API server to call {chore}"), || {
            self.try_out(json!({}));
            !daemon.runs(chore).is_empty()
        });
    }

    /// Waits until the API server applies `NO_BAD`.
    pub fn await_denial(&self) {
        eventually("bad data to be denied", || self.try_out(json!({"bad": "1"})).body.contains("no bad data"));
    }

    pub fn create(&self, name: &str, data: Value) -> Response {
        self.maps.try_create(json!({"metadata": {"name": name}, "data": data}))
    }

    /// Creates a ConfigMap as a dry run.
    pub fn try_out(&self, data: Value) -> Response {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe"}, "data": data});
        self.kube.client.post(&format!("{}?dryRun=All", self.maps.path), map)
    }

    pub fn configuration_name(&self) -> String {
        format!("kubechore-{}", self.project.namespace)
    }

    /// `kind` is `validating` or `mutating`.
    pub fn configurations(&self, kind: &str) -> Api {
        self.kube.api(&format!("{kind}webhookconfigurations.admissionregistration.k8s.io"), "")
    }

    pub fn webhooks(&self, kind: &str) -> Vec<Value> {
        let configuration = self.configurations(kind).get(&self.configuration_name()).unwrap_or_default();
        configuration["webhooks"].as_array().cloned().unwrap_or_default()
    }

    pub fn webhook_names(&self, kind: &str) -> Vec<String> {
        self.webhooks(kind).iter().map(|webhook| webhook["name"].as_str().unwrap().into()).collect()
    }
}

pub trait Answer {
    fn warnings(&self) -> String;
    fn is_refused_with(&self, text: &str) -> &Self;
}

impl Answer for Response {
    fn warnings(&self) -> String {
        let values = self.headers.get_all("warning").iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    fn is_refused_with(&self, text: &str) -> &Self {
        let message = self.json()["message"].as_str().unwrap_or_default().to_owned();
        assert!(self.status >= 400 && message.contains(text), "wanted `{text}`, got {}: {}", self.status, self.body);
        self
    }
}
