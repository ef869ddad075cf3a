//! Any kubeconfig that kubectl takes works here, and any other gets a clear error. kubectl is the control in each case.

mod certificates;
mod files;
mod plugins;
mod proxies;
mod relays;
mod rotation;

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Kube, Output, Project, control_plane, eventually, run, tool};

/// Whoever is in this group may read the ConfigMap `proof`.
const GROUP: &str = "readers";
const SECRET: &str = "never-print-this";

/// A folder with a kubeconfig, and a user who has just enough rights.
struct Laptop {
    kube: &'static Kube,
    project: Project,
    token: String,
}

impl Laptop {
    fn new() -> Option<Self> {
        let kube = tool("kubectl").and(control_plane())?;
        let project = Project::on(kube);
        let namespace = &project.namespace;
        kube.api("configmaps", namespace).create(json!({"metadata": {"name": "proof"}, "data": {"of": "access"}}));
        let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]);
        kube.api("roles.rbac.authorization.k8s.io", namespace)
            .create(json!({"metadata": {"name": GROUP}, "rules": rules}));
        kube.bind(namespace, "Role", GROUP, json!({"kind": "Group", "name": GROUP}));
        kube.bind(
            namespace,
            "Role",
            GROUP,
            json!({"kind": "Group", "name": format!("system:serviceaccounts:{namespace}")}),
        );
        let account = kube.service_account(namespace, "reader");
        eventually("the binding", || {
            account.client.get(&format!("/api/v1/namespaces/{namespace}/configmaps")).status == 200
        });
        Some(Self { kube, token: account.client.token.unwrap(), project })
    }

    fn cluster(&self) -> Value {
        json!({"server": self.kube.client.url, "certificate-authority-data": BASE64_STANDARD.encode(&self.kube.certificate)})
    }

    fn port(&self) -> u16 {
        self.kube.client.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    /// The usual cluster with `cluster` merged into it, and this user.
    fn config(&self, cluster: Value, user: Value) -> Value {
        let mut whole = self.cluster();
        json_patch::merge(&mut whole, &cluster);
        json!({
            "current-context": "here",
            "clusters": [{"name": "cluster", "cluster": whole}],
            "users": [{"name": "user", "user": user}],
            "contexts": [{"name": "here", "context": {"cluster": "cluster", "user": "user", "namespace": self.project.namespace}}],
        })
    }

    /// Writes `kube/config`. Commands run a folder above it, so a relative path must start at the file.
    fn with(&self, cluster: Value, user: Value) -> Attempt<'_> {
        self.with_bytes(self.config(cluster, user).to_string().as_bytes())
    }

    fn with_cluster(&self, cluster: Value) -> Attempt<'_> {
        self.with(cluster, json!({"token": self.token}))
    }

    fn with_user(&self, user: Value) -> Attempt<'_> {
        self.with(json!({}), user)
    }

    fn with_bytes(&self, config: &[u8]) -> Attempt<'_> {
        self.project.write("kube/config", "");
        std::fs::write(self.project.path("kube/config"), config).unwrap();
        Attempt { laptop: self, env: vec![("KUBECONFIG", "kube/config".into())] }
    }

    /// A user whose plugin is this shell script.
    fn plugin(&self, script: &str) -> Value {
        // A file that was written just now may still be open in another test's child, and then can't be run.
        if !self.project.path("kube/bin/sh").exists() {
            self.project.write("kube/bin/.keep", "");
            std::os::unix::fs::symlink("/bin/sh", self.project.path("kube/bin/sh")).unwrap();
        }
        json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "./bin/sh", "args": ["-c", script, SECRET],
        }})
    }
}

/// What a plugin prints.
fn exec_credential(status: Value) -> String {
    json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": status})
        .to_string()
}

struct Attempt<'a> {
    laptop: &'a Laptop,
    env: Vec<(&'static str, String)>,
}

impl Attempt<'_> {
    fn env(mut self, name: &'static str, value: impl ToString) -> Self {
        self.env.push((name, value.to_string()));
        self
    }

    fn kubectl(&self) -> Output {
        let project = &self.laptop.project;
        let mut kubectl = Command::new(tool("kubectl").unwrap());
        kubectl.current_dir(project.path("")).env_clear().env("HOME", project.path("")).env("PATH", "/usr/bin:/bin");
        // With no server it would try localhost:8080, which is not the test's.
        kubectl.env("KUBERNETES_MASTER", "https://127.0.0.1:1").envs(self.env.clone());
        let path = format!("/api/v1/namespaces/{}/configmaps/proof", project.namespace);
        run(kubectl.args(["get", "--raw", &path]))
    }

    fn kubechore(&self) -> Output {
        let script = format!(r#"kube("configmaps", "{}").get("proof").data.of"#, self.laptop.project.namespace);
        let output = run(self.laptop.project.command(&["run", "-e", &script]).envs(self.env.clone()));
        for secret in [SECRET, &self.laptop.token, "PRIVATE KEY"] {
            assert!(!output.text().contains(secret), "{}", output.text());
        }
        output
    }

    #[track_caller]
    fn works(&self) {
        self.kubectl().success().says("access");
        self.kubechore().success().says("access");
    }

    #[track_caller]
    fn works_here_alone(&self) {
        self.kubectl().exits(1);
        self.kubechore().success().says("access");
    }

    #[track_caller]
    fn is_refused(&self, words: &str) {
        self.kubectl().exits(1);
        self.kubechore().exits(1).says(words);
    }
}
