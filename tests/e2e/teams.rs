//! Chores with accounts of their own, worker processes, and tenants.

mod api;
mod identity;
mod isolation;
mod life;
mod reach;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Client, Daemon, Kube, Project, control_plane, eventually, tool};

const CONFIG: &str = "--config=config.yaml";

/// An installation whose daemon has only the rights that `kubechore rbac` and `manifests` print.
struct Platform {
    kube: &'static Kube,
    project: Project,
    account: Kube,
}

/// A tenant's namespace, and its folder of chores.
struct Team {
    name: String,
    folder: Project,
}

impl Platform {
    /// `$NS` in `config` is the installation's namespace.
    fn new(config: &str) -> Option<Self> {
        let kube = tool("kubectl").and(control_plane())?;
        let project = Project::on(kube);
        project.write("config.yaml", config).chore("own", "", r#"state::get("key")"#);
        Some(Self { kube, account: kube.service_account(&project.namespace, "kubechore"), project })
    }

    /// Other tests' namespaces are none of its tenants.
    fn with_tenants(terms: &str) -> Option<Self> {
        Self::new(&format!("tenants: {{namespaceSelector: tenant-of=$NS, {terms}}}"))
    }

    fn serve(&self, flags: &[&str]) -> Daemon {
        self.apply(&self.project, &["rbac", CONFIG, "--kubernetes-auth"]);
        self.project.through(&self.account).serve(&[&[CONFIG, "--kubernetes-auth"], flags].concat())
    }

    fn apply(&self, folder: &Project, command: &[&str]) {
        fs::write(folder.path("applied.yaml"), folder.cli(command).success().stdout).unwrap();
        self.kube.kubectl(&["apply", "--filename", folder.path("applied.yaml").to_str().unwrap()]).success();
    }

    fn team(&self) -> Team {
        self.team_called(self.kube.namespace())
    }

    fn team_called(&self, name: String) -> Team {
        self.label(&name, json!(self.project.namespace));
        let mut folder = Project::offline();
        folder.namespace.clone_from(&name);
        Team { name, folder }
    }

    fn label(&self, namespace: &str, value: Value) {
        self.kube.api("namespaces", "").patch(namespace, json!({"metadata": {"labels": {"tenant-of": value}}}));
    }

    /// Applies the team's folder, and waits until `chore` is as its files say.
    #[track_caller]
    fn ship(&self, daemon: &Daemon, team: &Team, chore: &str) {
        self.apply(
            &team.folder,
            &["manifests", "-n", &self.project.namespace, "--tenant", &team.name, "--allow-warnings"],
        );
        let script = format!("{chore}.rhai");
        let text = team.folder.read(&format!("scripts/{script}"));
        eventually(chore, || daemon.chore(&team.chore(chore))["loaded"]["files"][&script] == text);
    }

    /// Files that no `manifests` has checked.
    fn smuggle(&self, namespace: &str, files: Value) {
        let metadata = json!({"name": "smuggled", "labels": {"kubechore.dev/chores": "true"}});
        self.kube
            .api("configmaps", namespace)
            .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files}));
    }

    /// Someone with every right on chores in this namespace, and none elsewhere.
    fn member(&self, daemon: &Daemon, namespace: &str) -> Client {
        let rule = json!({"apiGroups": ["kubechore.dev"], "resources": ["*"], "verbs": ["*"]});
        self.grant(namespace, "member", rule);
        daemon.api.with_token(&self.kube.service_account(namespace, "member").client.token.unwrap())
    }

    /// The Role has the account's name.
    fn grant(&self, namespace: &str, account: &str, rule: Value) {
        self.kube
            .api("roles.rbac.authorization.k8s.io", namespace)
            .create(json!({"metadata": {"name": account}, "rules": [rule]}));
        self.kube.bind(
            namespace,
            "Role",
            account,
            json!({"kind": "ServiceAccount", "name": account, "namespace": namespace}),
        );
    }

    fn await_event(&self, namespace: &str, reason: &str, text: &str) {
        eventually(&format!("an Event {reason} with {text}"), || {
            let events = self.kube.api("events", namespace).list();
            events.iter().any(|event| event["reason"] == reason && event["message"].as_str().unwrap().contains(text))
        });
    }
}

impl Team {
    fn chore(&self, name: &str) -> String {
        format!("{}.{name}", self.name)
    }
}

/// The IDs of the daemon's child processes.
fn workers(daemon: &Daemon) -> Vec<u32> {
    let ids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(|id| process_field(*id, "PPid") == Some(daemon.id.into())).collect()
}

/// Sizes are in KiB.
fn process_field(id: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?.split_whitespace().next()?.parse().ok()
}
