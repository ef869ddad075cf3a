//! `report_status` and `report_condition`.

use super::*;
use crate::support::{Proxy, control_plane};

#[test]
fn a_status_that_the_schema_drops_is_an_error() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let group = format!("{}.example.com", project.namespace);
    let version = "{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object}}}";
    let spec =
        format!("{{group: {group}, scope: Cluster, names: {{plural: sites, kind: Site}}, versions: [{version}]}}");
    kube.apply_yaml("", &format!("{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: sites.{group}}}, spec: {spec}}}"));
    kube.api(&format!("sites.{group}"), "").create(json!({"metadata": {"name": "a"}}));
    let yaml = format!("triggers: [{{watch: sites.{group}, owns: secrets}}]\n")
        + granting(&[&format!("sites.{group}/status"), "secrets"]).as_str();
    let script = r#"children([#{kind: "Secret", metadata: #{name: "a", namespace: "$NS"}}]); report_condition("Ready", true, "Made")"#;
    let record = run(&project, &yaml, script, &["--object", &format!("sites.{group}/a")]);
    assert!(record["error"]["message"].as_str().unwrap().contains("dropped `status.conditions`"), "{record:#}");
    assert_eq!(
        kube.api("secrets", &project.namespace).get("a").unwrap()["metadata"]["ownerReferences"][0]["kind"],
        "Site"
    );
}

#[test]
fn an_object_that_goes_just_before_its_status_is_written_fails_no_run() {
    let Some(kube) = control_plane() else { return };
    let (project, proxy) = (Project::on(kube), Proxy::start(kube));
    let services = kube.api("services", &project.namespace);
    services.create(json!({"metadata": {"name": "a"}, "spec": {"ports": [{"port": 80}]}}));
    let yaml = "triggers: [{watch: services, namespace: $NS, events: added}]\n".to_owned()
        + granting(&["services/status"]).as_str();
    proxy.stall_at(|request| request.method == "PATCH" && request.path.ends_with("/a/status"));
    let daemon =
        project.chore("job", &yaml, r#"report_condition("Seen", true, "Listed")"#).through(&proxy.kube).serve(&[]);
    proxy.await_stall();
    services.delete("a");
    proxy.resume();
    assert_eq!(result(daemon.await_run("job", |_| true)), false);
}

#[test]
fn a_condition_keeps_its_time_while_its_status_stays_and_leaves_the_others_alone() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let services = kube.api("services", &project.namespace);
    services.create(json!({"metadata": {"name": "a"}, "spec": {"ports": [{"port": 80}]}}));
    let old = |kind| json!({"type": kind, "status": "True", "reason": "Old", "message": "a", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    services.patch("a/status", json!({"status": {"conditions": [old("Other"), old("Ready")]}}));
    let yaml = "triggers: [{watch: services, namespace: $NS}]\n".to_owned() + granting(&["services/status"]).as_str();
    let report = |arguments: &str| {
        let wrote = result(run(
            &project,
            &yaml,
            &format!("report_condition(\"Ready\", {arguments})"),
            &["--object", "services/a"],
        ));
        let conditions = services.get("a").unwrap()["status"]["conditions"].clone();
        assert_eq!(conditions[0], old("Other"));
        json!([wrote, conditions[1]["message"], conditions[1]["lastTransitionTime"] == old("")["lastTransitionTime"]])
    };
    assert_eq!(report(r#"true, "New""#), json!([true, "", true]));
    assert_eq!(report(r#""True", "New""#), json!([false, "", true]));
    assert_eq!(report(r#"false, "New", "b""#), json!([true, "b", false]));
}
