//! The chart's Pods on a real kubelet.

mod admission;
mod clients;
mod life;
mod tenants;
mod upgrade;

use std::sync::Arc;

use serde_json::{Value, json};

use crate::chart::Release;
use crate::manual::{Reader, opening, page};
use crate::support::{Node, Output, Project, eventually, node};

/// A release in a namespace of its own, and another namespace for it to work on.
struct Installation {
    node: Arc<Node>,
    release: Release,
    project: Project,
    work: String,
}

impl Installation {
    fn new() -> Option<Self> {
        let node = node()?;
        let (project, work) = (Project::on(&node), node.namespace());
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        node.api("namespaces", "").patch(&project.namespace, json!({"metadata": {"labels": labels}}));
        let release = Release::new(project.clone(), json!({"image": {"repository": Node::IMAGE}}))?;
        Some(Self { node, release, project, work })
    }

    /// Installs or upgrades with these further values, and returns when Helm does.
    #[track_caller]
    fn deploy(&mut self, values: Value) -> Output {
        self.release
            .set(values)
            .helm(&["upgrade", "--install", "--wait", "--timeout=4m", "kubechore"], Some(&self.node))
            .success()
    }

    /// The tutorial's one command.
    #[track_caller]
    fn apply_folder(&self) {
        self.project.write("manifests.yaml", &self.project.cli(&["manifests"]).success().stdout);
        self.kubectl(&["apply", "--filename", self.project.path("manifests.yaml").to_str().unwrap()]);
    }

    #[track_caller]
    fn kubectl(&self, args: &[&str]) -> Output {
        self.node.kubectl(&[&["--namespace", &self.project.namespace], args].concat()).success()
    }

    /// Through the tunnel.
    #[track_caller]
    fn await_result(&self, chore: &str, expected: impl Into<Value>) {
        let expected = expected.into();
        eventually(&format!("{chore} to give {expected}"), || {
            let output = self.project.cli(&["trigger", chore, "-o", "json"]);
            output.code == 0 && output.json()["result"] == expected
        });
    }

    fn pods(&self) -> Vec<Value> {
        self.node.api("pods", &self.project.namespace).list()
    }

    fn leader(&self) -> Value {
        let leases = self.node.api("leases.coordination.k8s.io", &self.project.namespace);
        eventually("a leader", || {
            let lease = leases.get("kubechore-leader")?;
            self.pods().into_iter().find(|pod| pod["metadata"]["name"] == lease["spec"]["holderIdentity"])
        })
    }

    /// A chore of the values that refuses ConfigMaps with this key, in the namespace to work on.
    fn policy(&self, key: &str) -> Value {
        let selector = format!("kubernetes.io/metadata.name={}", self.work);
        json!({
            "source": format!(r#"if event.object?.data?.{key} != () {{ deny("no {key}"); }}"#),
            "triggers": [{"validate": "configmaps", "namespaceSelector": selector, "timeout": "30s"}],
        })
    }

    /// What the API server answers to a ConfigMap with this key.
    fn try_out(&self, key: &str) -> String {
        let path = format!("/api/v1/namespaces/{}/configmaps?dryRun=All", self.work);
        let answer = self.node.client.post(&path, json!({"metadata": {"name": "probe"}, "data": {key: "1"}}));
        if answer.status == 201 { "admitted".into() } else { answer.json()["message"].as_str().unwrap().into() }
    }

    #[track_caller]
    fn assert_denies(&self, key: &str) {
        let answer = self.try_out(key);
        assert!(answer.ends_with(&format!("denied the request: no {key}")), "{answer}");
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        let namespace = self.project.namespace.as_str();
        if std::thread::panicking() {
            eprintln!(
                "{}",
                self.node
                    .kubectl(&[
                        "-n",
                        namespace,
                        "logs",
                        "--prefix",
                        "--tail=30",
                        "-l",
                        "app.kubernetes.io/name=kubechore"
                    ])
                    .text()
            );
        }
        self.node.helm(&["uninstall", "kubechore", "--no-hooks", "--namespace", namespace]);
    }
}

#[test]
fn the_tutorial_ends_with_its_chore_running_in_a_cluster() {
    let Some(node) = node() else { return };
    Reader::new(&node).follow(&page("tutorial"));
}

#[test]
fn the_pages_on_installing_open_with_examples_that_work() {
    let Some(node) = node() else { return };
    let mut reader = Reader::new(&node);
    for name in ["operations", "gitops", "connecting"] {
        reader.follow(opening(&page(name)));
    }
    reader.follow("```console\n$ helm uninstall kubechore -n ops\n```");
}
