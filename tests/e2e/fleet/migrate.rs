use std::fs;

use serde_json::{Value, json};

use super::{
    NEW_CRD, changes, column, crd, fails, fleet_plane, hold, install_chore, succeeds, text, with_advised_approval,
};
use crate::support::{
    Api, Kube, Mishap, Process, Project, Proxy, eventually, private_control_plane, repo_path, yaml_documents,
};

pub const OLD: &str = "gardenerclusters.infrastructuremanager.kyma-project.io";
pub const NEW: &str = "gardenerclusterkubeconfigs.infrastructuremanager.kyma-project.io";
const CLUSTER_NAME: &str = "operator.kyma-project.io/cluster-name";
const COPY: &[&str] = &["migrate", "--no-dry-run"];
const MOVE: &[&str] = &["migrate", "--no-dry-run", "--param=oldControllerStopped=true"];
const MOVE_AND_SWEEP: &[&str] =
    &["migrate", "--no-dry-run", "--param=oldControllerStopped=true", "--param=deleteOrphans=true"];

pub struct Site {
    pub project: Project,
    pub old: Api,
    pub new: Api,
    pub secrets: Api,
}

impl Site {
    pub fn on(kube: &Kube) -> Self {
        let project = Project::on(kube);
        install_chore(&project, "migrate", json!({"namespace": "$NS"}));
        let [old, new, secrets] = [OLD, NEW, "secrets"].map(|resource| kube.api(resource, &project.namespace));
        Self { project, old, new, secrets }
    }

    pub fn object(&self, name: &str) -> Value {
        let secret =
            json!({"name": format!("kubeconfig-{name}"), "namespace": self.project.namespace, "key": "config"});
        json!({"metadata": {"name": name}, "spec": {"shoot": {"name": name}, "kubeconfig": {"secret": secret}}})
    }

    /// A GardenerCluster and its Secret.
    fn add(&self, name: &str) -> Value {
        self.add_secret(&format!("kubeconfig-{name}"), name);
        self.old.create(self.object(name))
    }

    pub fn add_secret(&self, name: &str, cluster: &str) {
        let labels = json!({CLUSTER_NAME: cluster, "operator.kyma-project.io/managed-by": "infrastructure-manager"});
        self.secrets
            .create(json!({"metadata": {"name": name, "labels": labels}, "stringData": {"config": "a kubeconfig"}}));
    }
}

#[test]
fn an_object_is_planned_then_copied_and_deleted_only_once_the_old_controller_has_stopped() {
    let Some(kube) = fleet_plane() else { return };
    let site = Site::on(kube);
    site.add("a");
    let annotations = json!({
        "skr-domain": "a.example.com",
        "operator.kyma-project.io/force-kubeconfig-rotation": "true",
        "kubectl.kubernetes.io/last-applied-configuration": "{}",
    });
    site.old.patch("a", json!({"metadata": {"labels": {"plan": "aws"}, "annotations": annotations}}));
    let source = site.old.patch("a/status", json!({"status": {"state": "Ready"}}));
    let secrets = site.secrets.list();

    let plan = succeeds(&site.project, &["migrate", "--param=oldControllerStopped=true", "--param=deleteOrphans=true"]);
    assert_eq!(changes(&plan), ["create gardenerclusterkubeconfigs/a", "delete gardenerclusters/a"]);
    assert_eq!((site.old.names().len(), site.new.names().len()), (1, 0));

    let output = site.project.cli(&[&["run"], COPY].concat()).success();
    assert!(output.stderr.contains("1 of 1 GardenerClusters done"), "{}", output.stderr);
    let target = site.new.get("a").unwrap();
    assert_eq!(site.old.get("a").as_ref(), Some(&source));
    assert_eq!(target["spec"], source["spec"]);
    assert_eq!(target["metadata"]["labels"], json!({"plan": "aws"}));
    assert_eq!(target["metadata"]["annotations"], json!({"skr-domain": "a.example.com"}));
    assert_eq!(target["status"], Value::Null);
    assert_eq!(changes(&succeeds(&site.project, COPY)), [""; 0]);

    site.old.patch("a", json!({"metadata": {"labels": {"added": "later"}}}));
    let record = succeeds(&site.project, MOVE);
    assert_eq!(changes(&record), ["patch gardenerclusterkubeconfigs/a", "delete gardenerclusters/a"]);
    assert_eq!(site.new.get("a").unwrap()["metadata"]["labels"], json!({"added": "later", "plan": "aws"}));
    assert_eq!(changes(&succeeds(&site.project, MOVE_AND_SWEEP)), [""; 0]);

    // A controller that still knows only the old kind makes the object again.
    site.old.create(site.object("a"));
    assert_eq!(changes(&succeeds(&site.project, MOVE)), ["delete gardenerclusters/a"]);
    assert_eq!(site.secrets.list(), secrets, "no Secret may be changed or copied");
}

#[test]
fn a_conflict_is_reported_both_objects_stay_and_the_rest_moves() {
    let Some(kube) = fleet_plane() else { return };
    let site = Site::on(kube);
    for name in ["differs", "dying-source", "dying-target", "fine"] {
        site.add(name);
    }
    let mut other = site.object("differs");
    other["spec"]["kubeconfig"]["secret"]["key"] = json!("other");
    let other = site.new.create(other);
    site.new.create(site.object("dying-target"));
    for (api, name) in [(&site.old, "dying-source"), (&site.new, "dying-target")] {
        hold(api, name);
        api.delete(name);
    }

    let record = fails(&site.project, MOVE_AND_SWEEP, "differs: its GardenerClusterKubeconfig has another spec");

    assert_eq!(changes(&record), ["create gardenerclusterkubeconfigs/fine", "delete gardenerclusters/fine"]);
    assert_eq!(column(&record["result"]["conflicts"], "name"), ["differs", "dying-target"]);
    assert_eq!(record["result"]["terminating"], json!(["dying-source"]));
    assert_eq!(site.new.get("differs"), Some(other));
}

#[test]
fn under_the_approval_that_its_page_advises_a_conflict_stops_no_other_copy() {
    let Some(kube) = fleet_plane() else { return };
    let site = Site::on(kube);
    with_advised_approval(&site.project, "migrate");
    for name in ["differs", "fine"] {
        site.add(name);
    }
    site.new.create(json!({"metadata": {"name": "differs"}, "spec": site.object("other")["spec"]}));
    site.project.write(
        "schedules/migrate.yaml",
        &site.project.read("schedules/migrate.yaml").replace(r#""dryRun":true"#, r#""dryRun":false"#),
    );
    let daemon = site.project.serve(&[]);

    let plan = daemon.run("migrate", "").json();
    assert!(text(&plan["reason"]).contains("has another spec"), "{plan}");
    let record = daemon.api.post(&format!("/v1/runs/{}/approve", text(&plan["id"])), "").json();

    assert_eq!(
        (&record["status"], changes(&record)),
        (&json!("failed"), vec!["create gardenerclusterkubeconfigs/fine".into()])
    );
}

#[test]
fn the_old_object_stays_unless_the_copy_was_read_back_and_still_matches() {
    let Some(kube) = fleet_plane() else { return };
    let site = Site::on(kube);
    let proxy = Proxy::start(kube);
    for name in ["a-tampered", "b-edited", "c-unread"] {
        site.add(name);
    }
    proxy.stall_at(|request| request.path.ends_with("gardenerclusterkubeconfigs/a-tampered"));
    let run = Process::spawn(&mut site.project.through(&proxy.kube).command(&[&["run"], MOVE].concat()));
    proxy.await_stall();
    site.new.patch("a-tampered", json!({"spec": {"shoot": {"name": "other"}}}));
    site.old.patch("b-edited", json!({"spec": {"shoot": {"name": "other"}}}));
    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.path.ends_with("kubeconfigs/c-unread"));
    proxy.resume();

    assert!(!run.wait().success());
    assert!(run.logs().contains("conflicts: 1, failures: 2"), "{}", run.logs());
    assert_eq!(site.old.names(), ["a-tampered", "b-edited", "c-unread"]);
}

#[test]
fn an_old_object_that_owns_its_secret_leaves_it_behind() {
    let Some(kube) = fleet_plane() else { return };
    let site = Site::on(kube);
    let source = site.add("a");
    let owner = json!({"apiVersion": source["apiVersion"], "kind": source["kind"], "name": "a", "uid": source["metadata"]["uid"]});
    site.secrets.patch("kubeconfig-a", json!({"metadata": {"ownerReferences": [owner]}}));

    succeeds(&site.project, MOVE);

    // This finalizer tells the garbage collector, which doesn't run here, to keep the Secret.
    assert_eq!(site.old.get("a").unwrap()["metadata"]["finalizers"], json!(["orphan"]));
}

#[test]
fn a_secret_is_an_orphan_only_if_no_object_of_either_kind_in_any_namespace_refers_to_it() {
    let Some(kube) = fleet_plane() else { return };
    let site = Site::on(kube);
    site.add("moving");
    site.add_secret("backup", "moving");
    site.add_secret("orphan", "long-gone");
    for (resource, name) in [(OLD, "remote-old"), (NEW, "remote-new")] {
        kube.api(resource, &kube.namespace()).create(site.object(name));
        site.add_secret(&format!("kubeconfig-{name}"), "renamed");
    }
    let labels = json!({"operator.kyma-project.io/managed-by": "infrastructure-manager"});
    site.secrets.create(json!({"metadata": {"name": "unrelated", "labels": labels}}));

    let record = succeeds(&site.project, COPY);
    assert_eq!(record["result"]["orphans"], json!([{"name": "orphan", "deleted": false}]));
    assert_eq!(site.secrets.names().len(), 6);

    let proxy = Proxy::start(kube);
    for code in [403, 404] {
        proxy.heal();
        proxy.inject(Mishap::Status(code), usize::MAX, |request| request.path.ends_with("/v1/gardenerclusters"));
        fails(&site.project.through(&proxy.kube), MOVE_AND_SWEEP, "");
        assert_eq!(site.secrets.names().len(), 6, "a list that fails with {code} makes no orphans");
    }

    assert_eq!(changes(&succeeds(&site.project, MOVE_AND_SWEEP)), ["delete secrets/orphan"]);
    let whole = |request: &crate::support::Request| !request.header("accept").unwrap_or("").contains("Metadata");
    assert_eq!(proxy.count(|request| request.path.contains("/secrets") && whole(request)), 0);
}

#[test]
fn killed_at_any_point_it_finishes_on_the_next_run() {
    let Some(kube) = fleet_plane() else { return };
    let points = [
        ("POST", "/gardenerclusterkubeconfigs"),
        ("GET", "/gardenerclusterkubeconfigs/a"),
        ("DELETE", "/gardenerclusters/a"),
        ("GET", "/gardenerclusterkubeconfigs/b"),
        ("DELETE", "/secrets/orphan"),
    ];
    for (method, path) in points {
        let (site, proxy) = (Site::on(kube), Proxy::start(kube));
        site.add("a");
        site.add("b");
        let secrets = site.secrets.list();
        site.add_secret("orphan", "long-gone");
        proxy.stall_at(move |request| request.method == method && request.path.ends_with(path));
        let run = Process::spawn(&mut site.project.through(&proxy.kube).command(&[&["run"], MOVE_AND_SWEEP].concat()));
        proxy.await_stall();
        run.kill();
        for name in ["a", "b"] {
            assert!(site.old.get(name).or(site.new.get(name)).is_some(), "{name} is lost at {method} {path}");
        }

        succeeds(&site.project, MOVE_AND_SWEEP);

        assert_eq!((site.old.names(), site.new.names()), (vec![], vec!["a".into(), "b".into()]), "{method} {path}");
        assert_eq!(site.secrets.list(), secrets);
        assert_eq!(changes(&succeeds(&site.project, MOVE_AND_SWEEP)), [""; 0]);
    }
}

#[test]
fn the_old_crd_goes_on_request_once_no_namespace_has_such_an_object() {
    let Some(plane) = private_control_plane() else { return };
    let kube: &Kube = &plane;
    kube.install_crds(crd("kim/crd-gardenerclusters"));
    let early = Project::on(kube);
    install_chore(&early, "migrate", json!({"namespace": "$NS"}));
    fails(&early, MOVE, "install the new CRD first");
    kube.install_crds(repo_path(NEW_CRD));
    let crds = kube.api("customresourcedefinitions.apiextensions.k8s.io", "");
    let (site, other) = (Site::on(kube), Site::on(kube));
    site.add("a");
    other.add("b");
    let finish = [MOVE_AND_SWEEP, &["--param=deleteCrd=true"]].concat();

    assert_eq!(succeeds(&site.project, &finish)["result"]["oldCrd"], "in use");
    assert_eq!(other.old.names(), ["b"]);
    let plan: Vec<_> = finish.iter().copied().filter(|flag| *flag != "--no-dry-run").collect();
    assert_eq!(succeeds(&other.project, &plan)["result"]["oldCrd"], "deleted");
    assert_eq!(succeeds(&other.project, MOVE)["result"]["oldCrd"], "kept");
    assert_eq!(crds.get(OLD).unwrap()["metadata"]["deletionTimestamp"], Value::Null);

    assert_eq!(succeeds(&site.project, &finish)["result"]["oldCrd"], "deleted");
    eventually("the CRD to go", || crds.get(OLD).is_none());
    let again = succeeds(&site.project, &finish);
    assert_eq!((changes(&again), &again["result"]["oldCrd"]), (vec![], &json!("gone")));
    assert_eq!(site.secrets.names(), ["kubeconfig-a"]);
}

#[test]
fn the_new_crd_has_the_group_version_and_spec_of_the_old() {
    fn without_descriptions(value: &mut Value) {
        if let Some(map) = value.as_object_mut() {
            map.remove("description");
            map.values_mut().for_each(without_descriptions);
        }
    }
    let [old, new] = [crd("kim/crd-gardenerclusters"), repo_path(NEW_CRD)].map(|path| {
        let crd = yaml_documents(&fs::read_to_string(path).unwrap()).remove(0)["spec"].take();
        let mut spec = crd["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].clone();
        without_descriptions(&mut spec);
        json!([crd["group"], crd["scope"], crd["versions"][0]["name"], spec])
    });
    assert_eq!(old, new);
}
