//! One user's access to an API server.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Client, Output, Response, eventually, run, tool};

#[derive(Clone)]
pub struct Kube {
    /// For raw paths.
    pub client: Client,
    pub kubeconfig: PathBuf,
    pub certificate: String,
}

impl Kube {
    /// Writes its kubeconfig into `folder`. `certificate` is empty for plain HTTP.
    pub fn new(client: Client, certificate: &str, folder: &Path) -> Self {
        let mut cluster = json!({"server": client.url});
        if !certificate.is_empty() {
            cluster["certificate-authority-data"] = BASE64_STANDARD.encode(certificate).into();
        }
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": client.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "default"}}],
        });
        let kubeconfig = folder.join(format!("kubeconfig-{:016x}", fastrand::u64(..)));
        fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { client, kubeconfig, certificate: certificate.into() }
    }

    pub(super) fn folder(&self) -> &Path {
        self.kubeconfig.parent().unwrap()
    }

    /// Creates a namespace that no other test uses.
    pub fn namespace(&self) -> String {
        let name = format!("test-{:08x}", fastrand::u32(..));
        self.api("namespaces", "").create(json!({"metadata": {"name": name}}));
        name
    }

    /// `resource` is `plural[.version][.group]`. An empty `namespace` means none, or all.
    #[track_caller]
    pub fn api(&self, resource: &str, namespace: &str) -> Api {
        let (plural, rest) = resource.split_once('.').unwrap_or((resource, ""));
        let is_version = |part: &str| part.starts_with('v') && part[1..].starts_with(|c: char| c.is_ascii_digit());
        let versions = match rest.split_once('.') {
            _ if rest.is_empty() => vec![json!({"groupVersion": "v1"})],
            Some((version, group)) if is_version(version) => {
                vec![json!({"groupVersion": format!("{group}/{version}")})]
            }
            _ => self.client.get(&format!("/apis/{rest}")).ok()["versions"].as_array().unwrap().clone(),
        };
        let found = versions
            .iter()
            .find_map(|version| self.discover(version["groupVersion"].as_str()?, "name", plural, namespace));
        let Some(api) = found else { panic!("the server has no resource {resource}") };
        api
    }

    fn discover(&self, api_version: &str, field: &str, wanted: &str, namespace: &str) -> Option<Api> {
        let root = if api_version == "v1" { "/api/v1".into() } else { format!("/apis/{api_version}") };
        let listing: Value = serde_json::from_str(&self.client.get(&root).body).ok()?;
        let resource = listing["resources"].as_array()?.iter().find(|resource| resource[field] == wanted)?;
        let scoped = resource["namespaced"] == true && !namespace.is_empty();
        let scope = if scoped { format!("/namespaces/{namespace}") } else { String::new() };
        Some(Api {
            client: self.client.clone(),
            path: format!("{root}{scope}/{}", resource["name"].as_str()?),
            api_version: api_version.into(),
            kind: resource["kind"].as_str()?.into(),
        })
    }

    /// Applies each document of `yaml`, in `namespace` unless it names its own, and waits for CRDs to be served.
    #[track_caller]
    pub fn apply_yaml(&self, namespace: &str, yaml: &str) {
        for object in yaml_documents(yaml) {
            let text = |field: &str| object[field].as_str().unwrap();
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace);
            let api = self.discover(text("apiVersion"), "kind", text("kind"), namespace);
            api.unwrap_or_else(|| panic!("the server has no kind {}", text("kind"))).apply(object.clone());
            if text("kind") == "CustomResourceDefinition" {
                self.await_crd(&object["spec"]);
            }
        }
    }

    /// Applies a file of CRDs, or each YAML file of a folder.
    #[track_caller]
    pub fn install_crds(&self, path: impl AsRef<Path>) {
        let path = path.as_ref();
        let Ok(entries) = fs::read_dir(path) else { return self.apply_yaml("", &fs::read_to_string(path).unwrap()) };
        entries
            .map(|entry| entry.unwrap().path())
            .filter(|file| file.extension().is_some_and(|extension| extension == "yaml"))
            .for_each(|file| self.install_crds(file));
    }

    fn await_crd(&self, spec: &Value) {
        let (group, plural) = (spec["group"].as_str().unwrap(), spec["names"]["plural"].as_str().unwrap());
        for version in spec["versions"].as_array().unwrap().iter().filter(|version| version["served"] == true) {
            let api_version = format!("{group}/{}", version["name"].as_str().unwrap());
            eventually(&format!("{plural} in {api_version}"), || {
                self.discover(&api_version, "name", plural, "")
                    .is_some_and(|api| self.client.get(&api.path).status == 200)
            });
        }
    }

    /// Access as a ServiceAccount, which is created if need be. It has only the rights that are bound to it.
    pub fn service_account(&self, namespace: &str, name: &str) -> Self {
        let accounts = self.api("serviceaccounts", namespace);
        if accounts.get(name).is_none() {
            accounts.create(json!({"metadata": {"name": name}}));
        }
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let reply = self.client.post(&format!("{}/{name}/token", accounts.path), request).ok();
        Self::new(self.client.with_token(reply["status"]["token"].as_str().unwrap()), &self.certificate, self.folder())
    }

    /// Binds a `Role` or a `ClusterRole` to one subject, in a namespace.
    pub fn bind(&self, namespace: &str, kind: &str, role: &str, subject: Value) {
        self.api("rolebindings.rbac.authorization.k8s.io", namespace).create(json!({
            "metadata": {"generateName": "test-"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role},
            "subjects": [subject],
        }));
    }

    /// Has a former Pod hold the installation's Lease, until the result is dropped.
    #[must_use]
    pub fn hold_lease(&self, namespace: &str) -> mpsc::Sender<()> {
        let (leases, (holding, released)) = (self.api("leases.coordination.k8s.io", namespace), mpsc::channel());
        let renewal = || json!({"holderIdentity": "former-pod", "renewTime": format!("{:.6}", jiff::Timestamp::now())});
        leases.create(json!({"metadata": {"name": "kubechore-leader"}, "spec": renewal()}));
        std::thread::spawn(move || {
            while released.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
                leases.patch("kubechore-leader", json!({"spec": renewal()}));
            }
        });
        holding
    }

    /// Call `tool("kubectl")` first, to skip where there is none.
    pub fn kubectl(&self, args: &[&str]) -> Output {
        run(self.command("kubectl").args(args))
    }

    /// Call `tool("helm")` first, to skip where there is none.
    pub fn helm(&self, args: &[&str]) -> Output {
        run(self.command("helm").args(args))
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(tool(name).expect("the test should have checked for this tool"));
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.folder().join("cache"));
        command
    }
}

/// The objects of one resource. Writes fill in `apiVersion` and `kind`, and return the stored object.
#[derive(Clone)]
pub struct Api {
    client: Client,
    /// Of the collection.
    pub path: String,
    api_version: String,
    kind: String,
}

impl Api {
    #[track_caller]
    pub fn get(&self, name: &str) -> Option<Value> {
        let response = self.client.get(&format!("{}/{name}", self.path));
        if response.status == 404 { None } else { Some(response.ok()) }
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        serde_json::from_value(self.client.get(&self.path).ok()["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        self.list().iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.try_create(object).ok()
    }

    #[track_caller]
    pub fn try_create(&self, object: Value) -> Response {
        self.client.post(&self.path, self.typed(object))
    }

    /// Forced server-side apply.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        let name = object["metadata"]["name"].as_str().unwrap();
        let path = format!("{}/{name}?fieldManager=test&force=true", self.path);
        self.client.send("PATCH", &path, &[("content-type", "application/apply-patch+yaml")], self.typed(object)).ok()
    }

    /// A merge patch. `name` may end in `/status`.
    #[track_caller]
    pub fn patch(&self, name: &str, patch: Value) -> Value {
        self.try_patch(name, patch).ok()
    }

    #[track_caller]
    pub fn try_patch(&self, name: &str, patch: Value) -> Response {
        let path = format!("{}/{name}", self.path);
        self.client.send("PATCH", &path, &[("content-type", "application/merge-patch+json")], patch)
    }

    #[track_caller]
    pub fn delete(&self, name: &str) {
        self.try_delete(name).ok();
    }

    #[track_caller]
    pub fn try_delete(&self, name: &str) -> Response {
        self.client.send("DELETE", &format!("{}/{name}", self.path), &[], "")
    }

    fn typed(&self, mut object: Value) -> Value {
        object["apiVersion"] = json!(self.api_version);
        object["kind"] = json!(self.kind);
        object
    }
}

/// The documents of a YAML stream that aren't empty.
#[track_caller]
pub fn yaml_documents(yaml: &str) -> Vec<Value> {
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_multiple_with_options(yaml, options).unwrap()
}
