//! `exact`, and the edits that an apply alone does not take back.

use super::*;
use crate::support::control_plane;

#[test]
fn an_exact_apply_removes_what_others_added_and_leaves_the_defaults() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let services = kube.api("services", &project.namespace);
    let script = r#"kube("services").apply(#{metadata: #{name: "a", namespace: "$NS"}, spec: #{ports: [#{name: "a", port: 80}]}}, #{exact: ["spec"]}).spec"#;
    let first = result(run(&project, &granting(&["services"]), script, &[]));
    let ports = json!([first["ports"][0], {"name": "b", "port": 81}]);
    services.patch("a", json!({"metadata": {"labels": {"a": "b"}}, "spec": {"ports": ports, "selector": {"a": "b"}}}));
    run(&project, &granting(&["services"]), script, &["--dry-run"]);
    assert_eq!(services.get("a").unwrap()["spec"]["selector"]["a"], "b");
    assert_eq!(result(run(&project, &granting(&["services"]), script, &[])), first);
    assert_eq!(services.get("a").unwrap()["metadata"]["labels"]["a"], "b");
}

#[test]
fn exact_never_reaches_beyond_its_path_and_a_right_child_gets_no_write_after_a_repair() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("configmaps", &project.namespace).create(named("owner"));
    let deployments = kube.api("deployments.apps", &project.namespace);
    let reconcile = |exact: &str| {
        let script = format!(
            r#"let labels = #{{a: "b"}};
            let template = #{{metadata: #{{labels: labels}}, spec: #{{containers: [#{{name: "a", image: "a", args: ()}}]}}}};
            children([#{{kind: "Deployment", metadata: #{{name: "a"}}, spec: #{{selector: #{{matchLabels: labels}}, template: template}}}}], #{{exact: ["{exact}"]}})"#
        );
        let yaml = watching("owns: deployments.apps") + granting(&["deployments.apps"]).as_str();
        run(&project, &yaml, &script, &["--object", "configmaps/owner"])
    };
    assert!(
        reconcile("spec.template.spec.containers.env")["error"]["message"].as_str().unwrap().contains("within a list")
    );
    assert!(deployments.list().is_empty());
    result(reconcile("spec"));
    deployments.patch("a", json!({"spec": {"replicas": 3}}));
    assert_eq!(result(reconcile("spec"))[0]["spec"]["replicas"], 1);
    let again = reconcile("spec");
    assert_eq!((&again["changes"], &again["unchangedWrites"]), (&json!([]), &Value::Null));
}

#[test]
fn an_edit_that_an_apply_cannot_merge_with_is_repaired_and_a_field_can_still_be_dropped() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("configmaps", &project.namespace).create(named("owner"));
    let services = kube.api("services", &project.namespace);
    let reconcile = |ports: &str| {
        let script = format!(
            r#"children([#{{kind: "Service", metadata: #{{name: "a"}}, spec: #{{ports: [{ports}]}}}}])[0].spec.ports.map(|it| it.port)"#
        );
        run(
            &project,
            &(watching("owns: services") + granting(&["services"]).as_str()),
            &script,
            &["--object", "configmaps/owner"],
        )
    };
    let both = r#"#{name: "a", port: 80}, #{name: "b", port: 90}"#;
    result(reconcile(both));
    services.patch("a", json!({"spec": {"ports": [{"name": "a", "port": 81}, {"name": "b", "port": 90}]}}));
    assert_eq!(reconcile(r#"#{name: "a", port: 0}"#)["error"]["kind"], "Invalid");
    assert_eq!(result(reconcile(both)), json!([80, 90]));
    assert_eq!(result(reconcile(r#"#{name: "b", port: 90}"#)), json!([90]));
}

#[test]
fn exact_leaves_what_the_server_has_generated() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let script = r#"let template = #{spec: #{restartPolicy: "Never", containers: [#{name: "a", image: "a"}]}};
        kube("jobs.batch", "$NS").apply(#{metadata: #{name: "a"}, spec: #{template: template}}, #{exact: ["spec"]}).spec"#;
    let first = result(run(&project, &granting(&["jobs.batch"]), script, &[]));
    kube.api("jobs.batch", &project.namespace)
        .patch("a", json!({"spec": {"backoffLimit": 1, "activeDeadlineSeconds": 5}}));
    assert_eq!(result(run(&project, &granting(&["jobs.batch"]), script, &[])), first);
}
