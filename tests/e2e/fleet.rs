//! The bundled scripts as they ship, but for their params. `UPSTREAM_CRDS` swaps in the real CRDs.

mod billing;
mod cleanup;
mod demo;
mod heartbeat;
mod heartbeat_check;
pub mod keb;
pub mod migrate;
mod ttl;

use std::fs;
use std::path::PathBuf;
use std::sync::Once;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Api, Kube, Project, control_plane, repo_path, yaml_documents};

pub const RUNTIMES: &str = "runtimes.infrastructuremanager.kyma-project.io";
pub const SHOOTS: &str = "shoots.core.gardener.cloud";
const NEW_CRD: &str = "charts/kubechore/files/gardenerclusterkubeconfigs.yaml";

/// Installs every CRD that the fleet scripts use.
pub fn install_crds(kube: &Kube) {
    for file in ["kim/crd-runtimes", "kim/crd-gardenerclusters", "gardener/crd-workers", "gardener/crd-extensions"] {
        kube.install_crds(crd(file));
    }
    kube.install_crds(repo_path("tests/e2e/fleet/crds/stand-ins.yaml"));
    kube.install_crds(repo_path(NEW_CRD));
}

/// The shared API server with those CRDs.
pub fn fleet_plane() -> Option<&'static Kube> {
    static INSTALLED: Once = Once::new();
    let kube = control_plane()?;
    INSTALLED.call_once(|| install_crds(kube));
    Some(kube)
}

fn crd(file: &str) -> PathBuf {
    let upstream = std::env::var_os("UPSTREAM_CRDS").filter(|folder| !folder.is_empty());
    upstream.map_or_else(|| repo_path("tests/e2e/fleet/crds"), PathBuf::from).join(format!("{file}.yaml"))
}

/// Copies a bundled chore into the project, with these params in place of the shipped ones.
pub fn install_chore(project: &Project, name: &str, params: Value) {
    let file = format!("schedules/{name}.yaml");
    let mut chore = yaml_documents(&fs::read_to_string(repo_path(&file)).unwrap()).remove(0);
    for (key, value) in params.as_object().unwrap() {
        *chore["params"].get_mut(key).unwrap_or_else(|| panic!("{name} has no param {key}")) = value.clone();
    }
    project.copy_script(name).write(&file, &chore.to_string());
}

/// Gives an installed chore the `approval` that its page advises for going live.
fn with_advised_approval(project: &Project, name: &str) {
    let page = fs::read_to_string(repo_path(&format!("docs/scripts/{name}.md"))).unwrap();
    let advice = Regex::new(r"approval: \{.*\}").unwrap().find(&page).unwrap().as_str();
    let file = format!("schedules/{name}.yaml");
    let mut chore = yaml_documents(&project.read(&file)).remove(0);
    chore["approval"] = yaml_documents(advice)[0]["approval"].take();
    project.write(&file, &chore.to_string());
}

/// The record of `kubechore run ARGS`, which must succeed.
#[track_caller]
fn succeeds(project: &Project, args: &[&str]) -> Value {
    project.cli(&[&["run", "-o", "json"], args].concat()).success().json()
}

/// The record of `kubechore run ARGS`, which must fail with `cause` in its error.
#[track_caller]
fn fails(project: &Project, args: &[&str], cause: &str) -> Value {
    let record = project.cli(&[&["run", "-o", "json"], args].concat()).exits(1).json();
    assert!(text(&record["error"]["message"]).contains(cause), "no `{cause}` in {}", record["error"]);
    record
}

/// A record's changes to the cluster as `VERB PLURAL/NAME`, and its requests as their method.
fn changes(record: &Value) -> Vec<String> {
    let describe = |change: &Value| match change["resource"].as_str() {
        Some(resource) => {
            format!("{} {}/{}", text(&change["verb"]), resource.split('.').next().unwrap(), text(&change["name"]))
        }
        None => text(&change["method"]).to_owned(),
    };
    items(&record["changes"]).iter().filter(|change| change["resource"] != "state").map(describe).collect()
}

/// The values in a chore's store whose keys start with `prefix`.
pub fn stored(kube: &Kube, project: &Project, prefix: &str) -> Vec<Value> {
    let maps = kube.api("configmaps", &project.namespace).list();
    maps.iter()
        .filter(|map| text(&map["metadata"]["name"]).starts_with("kubechore-state-"))
        .flat_map(|map| map["data"].as_object().unwrap().values())
        .map(|entry| serde_json::from_str::<Value>(text(entry)).unwrap())
        .filter(|entry| entry["key"].as_str().is_some_and(|key| key.starts_with(prefix)))
        .map(|entry| entry["value"].clone())
        .collect()
}

/// A Runtime with everything that the real CRD demands.
pub fn runtime(name: &str, shoot: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "shoot": {
                "name": shoot, "purpose": "evaluation", "region": "north", "platformRegion": "north-1",
                "secretBindingName": "cloud",
                "provider": {
                    "type": "aws",
                    "workers": [{"name": "pool", "machine": {"type": "small"}, "minimum": 1, "maximum": 2}],
                },
                "networking": {"pods": "10.1.0.0/16", "nodes": "10.2.0.0/16", "services": "10.3.0.0/16"},
            },
            "security": {"administrators": ["admin@example.com"], "networking": {"filter": {"egress": {"enabled": false}}}},
        },
    })
}

/// Makes a delete leave the object in place, as a controller's finalizer does.
pub fn hold(api: &Api, name: &str) {
    api.patch(name, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
}

pub fn release(api: &Api, name: &str) {
    api.patch(name, json!({"metadata": {"finalizers": null}}));
}

/// With the six digits that a `MicroTime` needs.
fn minutes_ago(minutes: i64) -> String {
    format!("{:.6}", Timestamp::now() - SignedDuration::from_mins(minutes))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

#[track_caller]
pub fn instant(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

/// One field of each item of a list.
#[track_caller]
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    items(list).iter().map(|item| text(&item[field])).collect()
}
