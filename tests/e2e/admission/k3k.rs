//! A namespace that the bundled clusterset chores govern.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::rig::Rig;
use crate::support::{Api, ControlPlane, Response, eventually, private_control_plane, repo_path, tool};

pub struct Tenant {
    rig: Rig,
    pub clusters: Api,
    pub sets: Api,
}

/// A tenant for each edition of the CRDs: ours, or both of k3k's own if `UPSTREAM_CRDS` names their folder.
pub fn tenants(chore: &'static str) -> impl Iterator<Item = Tenant> {
    // The editions share their names, so each needs an API server to itself.
    static PLANES: OnceLock<Vec<ControlPlane>> = OnceLock::new();
    let start = |files: &[PathBuf]| {
        let plane = private_control_plane()?;
        files.iter().for_each(|file| plane.install_crds(file));
        Some(plane)
    };
    let planes = tool("etcd").and(tool("kube-apiserver")).map(|_| {
        PLANES.get_or_init(|| match std::env::var_os("UPSTREAM_CRDS").filter(|folder| !folder.is_empty()) {
            Some(folder) => {
                let editions = ["k3k-poc", "k3k-2025-04"].map(|edition| PathBuf::from(&folder).join(edition));
                let files =
                    editions.map(|edition| ["crd-clusters.yaml", "crd-clustersets.yaml"].map(|it| edition.join(it)));
                files.iter().filter_map(|files| start(files)).collect()
            }
            None => start(&[repo_path("tests/e2e/admission/k3k-crds.yaml")]).into_iter().collect(),
        })
    });
    planes.into_iter().flatten().map(move |plane| Tenant::new(Rig::on(plane), chore))
}

impl Tenant {
    /// The chore is as shipped, but for being kept to this tenant, and patient with a busy machine.
    fn new(rig: Rig, chore: &str) -> Self {
        let mut file = crate::support::yaml_documents(&shipped(chore)).remove(0);
        for trigger in file["triggers"].as_array_mut().unwrap() {
            match trigger.get("watch") {
                Some(_) => trigger["namespace"] = rig.target.clone().into(),
                None => trigger["timeout"] = "30s".into(),
            }
        }
        if let Some(selector) = file.pointer_mut("/params/namespaceSelector") {
            *selector = rig.selector().into();
        }
        rig.project.copy_script(chore).write(&format!("schedules/{chore}.yaml"), &file.to_string());
        let [clusters, sets] = ["clusters.k3k.io", "clustersets.k3k.io"].map(|name| rig.kube.api(name, &rig.target));
        Self { rig, clusters, sets }
    }

    pub fn edit_chore(&self, chore: &str, edit: impl FnOnce(&mut Value)) {
        let path = format!("schedules/{chore}.yaml");
        let mut file = serde_json::from_str(&self.project.read(&path)).unwrap();
        edit(&mut file);
        self.project.write(&path, &file.to_string());
    }

    pub fn create_set(&self, name: &str, spec: Value) -> Response {
        self.sets.try_create(json!({"metadata": {"name": name}, "spec": spec}))
    }

    pub fn create_cluster(&self, name: &str, spec: Value) -> Response {
        self.clusters.try_create(cluster(name, spec))
    }

    pub fn try_out_cluster(&self, spec: Value) -> Response {
        self.kube.client.post(&format!("{}?dryRun=All", self.clusters.path), cluster("probe", spec))
    }

    /// Waits until the API server calls the `clusterset` chore.
    pub fn await_quota(&self) {
        let set = json!({"apiVersion": "k3k.io/v1alpha1", "kind": "ClusterSet", "metadata": {"name": "probe"},
            "spec": {"maxLimits": {"cpu": -1}}});
        eventually("a negative cap to be refused", || {
            self.kube.client.post(&format!("{}?dryRun=All", self.sets.path), &set).body.contains("not negative")
        });
    }
}

fn shipped(chore: &str) -> String {
    fs::read_to_string(repo_path(&format!("schedules/{chore}.yaml"))).unwrap()
}

/// `spec` is laid over one server and no agents, in virtual mode. A `name` that ends in a dash is a `generateName`.
pub fn cluster(name: &str, spec: Value) -> Value {
    let metadata = if name.ends_with('-') { json!({"generateName": name}) } else { json!({"name": name}) };
    let mut cluster = json!({"apiVersion": "k3k.io/v1alpha1", "kind": "Cluster", "metadata": metadata,
        "spec": {"version": "v1.31.0-k3s1", "token": "a", "mode": "virtual", "servers": 1, "agents": 0}});
    json_patch::merge(&mut cluster["spec"], &spec);
    cluster
}

impl Deref for Tenant {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}
