//! The Helm chart with no kubelet: the tests start what a Pod would run themselves. `node` has those with one.

mod gitops;
mod installed;
mod pod;
mod rendered;
mod upgrades;

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Api, Kube, Output, Project, repo_path, run, tool, yaml_documents};

const CHORES: &str = "kubechore-chores";

/// The chart with a set of values, in the project's namespace.
pub struct Release {
    pub chart: PathBuf,
    project: Project,
    values: Value,
}

impl Release {
    pub fn new(project: Project, values: Value) -> Option<Self> {
        tool("helm").map(|_| Self { chart: repo_path("charts/kubechore"), project, values })
    }

    pub fn set(&mut self, values: Value) -> &mut Self {
        json_patch::merge(&mut self.values, &values);
        self
    }

    pub fn helm(&self, command: &[&str], kube: Option<&Kube>) -> Output {
        self.project.write("values.json", &self.values.to_string());
        let mut helm = Command::new(tool("helm").unwrap());
        helm.args(command).arg(&self.chart).args(["--namespace", &self.project.namespace]);
        helm.arg("--values").arg(self.project.path("values.json")).env("KUBECACHEDIR", self.project.path("cache"));
        run(helm.env("KUBECONFIG", kube.map_or(self.project.path("no-cluster"), |kube| kube.kubeconfig.clone())))
    }

    #[track_caller]
    pub fn render(&self) -> Vec<Value> {
        yaml_documents(&self.helm(&["template", "kubechore"], None).success().stdout)
    }

    #[track_caller]
    fn deploy(&self, kube: &Kube) -> Output {
        self.helm(&["upgrade", "--install", "kubechore"], Some(kube)).success()
    }
}

/// Values that turn on every chore in `schedules/`.
fn every_chore() -> Value {
    let files = repo_path("schedules").read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let names =
        files.filter_map(|file| Some(file.strip_suffix(".yaml").filter(|name| !name.ends_with(".test"))?.into()));
    json!({"chores": Value::Object(names.map(|name| (name, json!({"enabled": true}))).collect())})
}

fn discard_edit(config_maps: &Api, file: &str) {
    config_maps.patch(CHORES, json!({"metadata": {"annotations": {"kubechore.dev/discard-edits": file}}}));
}

#[track_caller]
pub fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().map(|item| item.as_str().unwrap()).collect()
}
