//! `convert` triggers. Version 1 has `spec.size`, and version 2 calls that `spec.replicas`.

use serde_json::{Value, json};

use super::rig::{Answer, Rig};
use crate::daemon::{RECORDING, replay, with_least_rights};
use crate::support::{Api, Daemon, eventually, eventually_eq, free_port};

const SCRIPT: &str = r#"
    let object = event.object;
    if object.spec.size == 13 { throw "unlucky"; }
    object.spec = if event.toVersion == "v2" { #{replicas: object.spec.size} } else { #{size: object.spec.replicas} };
    object"#;

struct Versions {
    rig: Rig,
    name: String,
    definitions: Api,
    first: Api,
    second: Api,
}

impl Versions {
    fn new() -> Option<Self> {
        let rig = Rig::new()?;
        let (group, schema) = (
            format!("{}.example.com", rig.target),
            "{openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}",
        );
        let name = format!("sites.{group}");
        let definition = format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {name}}}, spec: {{
              group: {group}, scope: Namespaced, names: {{plural: sites, kind: Site}}, versions: [
                {{name: v1, served: true, storage: true, schema: {schema}}},
                {{name: v2, served: true, storage: false, schema: {schema}}}]}}}}"
        );
        rig.kube.apply_yaml("", &definition);
        rig.project.chore("sites", &format!("triggers: [{{convert: {name}}}]"), SCRIPT);
        let [first, second] =
            ["v1", "v2"].map(|version| rig.kube.api(&format!("sites.{version}.{group}"), &rig.target));
        first.create(json!({"metadata": {"name": "a"}, "spec": {"size": 1}}));
        let definitions = rig.kube.api("customresourcedefinitions.apiextensions.k8s.io", "");
        Some(Self { rig, name, definitions, first, second })
    }

    fn conversion(&self) -> Value {
        self.definitions.get(&self.name).unwrap()["spec"]["conversion"].clone()
    }

    fn read(&self) -> Value {
        self.rig.kube.client.get(&format!("{}/a", self.second.path)).json()
    }

    fn await_converted(&self) {
        eventually_eq("the converted object", json!({"replicas": 1}), || self.read()["spec"].clone());
    }
}

/// A conversion that nobody serves would trouble every test that lists all resources.
impl Drop for Versions {
    fn drop(&mut self) {
        self.definitions.try_patch(&self.name, json!({"spec": {"conversion": null}}));
        self.definitions.try_delete(&self.name);
    }
}

fn await_reason(daemon: &Daemon, chore: &str, words: &str) {
    eventually(words, || daemon.chore(chore)["reason"].as_str().is_some_and(|reason| reason.contains(words)));
}

#[test]
fn it_registers_with_the_least_rights_and_converts_both_ways_and_in_batches() {
    let Some(mut it) = Versions::new() else { return };
    it.rig.project = it.rig.project.through(&with_least_rights(&it.rig.project, it.rig.kube));
    let daemon = it.rig.serve(&[]);
    it.await_converted();
    for n in 20..60 {
        it.second.create(json!({"metadata": {"name": format!("n{n}")}, "spec": {"replicas": n}}));
    }
    assert_eq!(it.first.get("n20").unwrap()["spec"], json!({"size": 20}));
    let listed: Vec<Value> = it.second.list().iter().map(|site| site["spec"]["replicas"].clone()).collect();
    assert_eq!(listed, Vec::from_iter([1].into_iter().chain(20..60)));

    daemon.api.post("/v1/chores/sites/pause", "").ok();
    it.first.patch("a", json!({"spec": {"size": 13}}));
    it.rig.kube.client.get(&format!("{}/a", it.second.path)).is_refused_with("sites.rhai:3: Script: unlucky");
    let failed = daemon.await_run("sites", |run| run["status"] == "failed");
    it.rig
        .project
        .write(RECORDING, &daemon.api.get(&format!("/v1/runs/{}/recording", failed["id"].as_str().unwrap())).body);
    replay(&it.rig.project);
    it.rig.project.write("scripts/sites.rhai", "#{spec: #{}}");
    eventually("a fragment to be refused", || it.read().to_string().contains("must end with the whole object"));
}

#[test]
fn the_crd_follows_a_new_certificate_and_a_new_address() {
    let Some(mut it) = Versions::new() else { return };
    let daemon = it.rig.serve(&[]);
    it.await_converted();
    let bundle = || it.conversion()["webhook"]["clientConfig"]["caBundle"].clone();
    let first = bundle();
    let tomorrow = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24);
    let about = json!({"hosts": ["127.0.0.1"], "expiresAt": tomorrow}).to_string();
    it.rig
        .kube
        .api("secrets", &it.rig.project.namespace)
        .patch("kubechore-webhook-tls", json!({"stringData": {"about.json": about}}));
    eventually("the new certificate", || {
        assert_eq!(it.read()["spec"]["replicas"], 1);
        daemon.logs().matches("serving a new webhook certificate").count() > 1
    });
    assert_ne!(bundle(), first);
    drop(daemon);
    it.rig.port = free_port();
    let _daemon = it.rig.serve(&[]);
    it.await_converted();
}

#[test]
fn neither_removing_the_chore_nor_unregister_has_objects_served_unconverted() {
    let Some(it) = Versions::new() else { return };
    let daemon = it.rig.serve(&[]);
    it.await_converted();
    let registered = it.conversion();
    std::fs::remove_file(it.rig.project.path("schedules/sites.yaml")).unwrap();
    eventually("reads to fail", || it.read().to_string().contains("no chore sites that converts"));
    daemon.signal("TERM");
    daemon.wait();
    it.rig.project.cli(&["unregister"]).success();
    assert_eq!(it.conversion(), registered);
}

#[test]
fn a_dry_run_registers_nothing_and_anothers_webhook_is_replaced_only_when_asked() {
    let Some(it) = Versions::new() else { return };
    await_reason(&it.rig.serve(&["--dry-run"]), "sites", "in dry run");
    assert_eq!(it.conversion(), json!({"strategy": "None"}));

    let url = format!("https://127.0.0.1:{}/convert", free_port());
    let other =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}}});
    it.definitions.patch(&it.name, json!({"spec": {"conversion": other}}));
    it.rig.project.chore("twin", &it.rig.project.read("schedules/sites.yaml"), "throw 1");
    let daemon = it.rig.serve(&[]);
    await_reason(&daemon, "sites", "another webhook converts");
    assert_eq!(it.conversion(), other);
    let reason = daemon.chore("sites")["reason"].as_str().unwrap().to_owned();
    let (key, claim) = reason.trim_end_matches('`').rsplit(' ').next().unwrap().split_once('=').unwrap();
    it.definitions.patch(&it.name, json!({"metadata": {"annotations": {key: claim}}}));
    it.await_converted();
    await_reason(&daemon, "twin", "the chore sites converts");

    it.definitions.patch(&it.name, json!({"spec": {"conversion": other}}));
    await_reason(&daemon, "sites", "another webhook converts");
    assert_eq!(it.conversion()["webhook"]["clientConfig"]["url"], url);
}

#[test]
fn an_operator_that_names_none_of_several_versions_is_warned() {
    let Some(it) = Versions::new() else { return };
    let operator = |resource: &str| {
        it.rig.project.chore("keep", &format!("triggers: [{{watch: {resource}, owns: services}}]"), "1")
    };
    operator(&it.name).cli(&["check", "--live"]).exits(1).says("has several versions");
    operator(&it.name.replace("sites.", "sites.v1.")).cli(&["check", "--live"]).success();
}
