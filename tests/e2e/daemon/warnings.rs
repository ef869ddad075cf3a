//! The API server's warnings show, and `strict` makes them fail.

use super::*;
use crate::support::control_plane;

const MISSPELT_POLICY: &str = r#"
    let policies = kube("networkpolicies.networking.k8s.io", "$NS");
    for name in ["a", "b"] {
        policies.create(#{metadata: #{name: name}, spec: #{podSelector: #{matchLabel: #{app: "web"}}}});
    }"#;

fn warnings(record: &Value) -> Vec<&str> {
    let lines = record["logs"].as_array().unwrap().iter().filter(|line| line["level"] == "warn");
    lines.map(|line| line["message"].as_str().unwrap()).collect()
}

#[test]
fn the_servers_warning_reaches_the_plan_the_record_and_the_log_once() {
    let Some(kube) = control_plane() else { return };
    let (project, grant) = (Project::on(kube), granting(&["networkpolicies.networking.k8s.io"]));
    let expected = r#"the API server warns: unknown field "spec.podSelector.matchLabel""#;
    let plan = run(&project, &grant, MISSPELT_POLICY, &["--dry-run"]);
    assert!(matches!(warnings(&plan)[..], [warning] if warning.ends_with(expected)), "{plan:#}");

    let daemon = project.serve(&[]);
    assert_eq!(warnings(&daemon.run("job", "").ok()), warnings(&plan));
    daemon.process.await_log("spec.podSelector.matchLabel");
}

#[test]
fn under_strict_every_kind_of_write_with_an_unknown_field_fails_and_stores_nothing() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let before = maps.create(named("a"));
    let strict = granting(&["configmaps", "networkpolicies.networking.k8s.io"]) + "strict: true";
    let calls = kinds_of(&[
        r#"maps.create(#{metadata: #{name: "b"}, date: #{}})"#,
        r#"maps.replace(#{metadata: #{name: "a"}, date: #{}})"#,
        r#"maps.patch("a", #{date: #{n: "1"}})"#,
        r#"maps.json_patch("a", [#{op: "add", path: "/date", value: 1}])"#,
        r#"maps.update("a", |map| { map.date = 1; map })"#,
        r#"maps.patch("a", #{date: #{n: "1"}}, #{fieldValidation: "Warn"})"#,
    ]);
    let script = format!(r#"let maps = kube("configmaps", "$NS"); {calls}"#);
    for flags in [&["--dry-run"][..], &[]] {
        let kinds = result(run(&project, &strict, &script, flags));
        assert_eq!(kinds, json!(["Invalid", "Invalid", "Invalid", "Invalid", "Invalid", "ok"]));
        let refused = run(&project, &strict, MISSPELT_POLICY, flags);
        assert!(refused["error"]["message"].as_str().unwrap().contains("matchLabel"), "{refused:#}");
    }
    assert_eq!((left(&maps), maps.get("a")), (vec!["a".into()], Some(before)));
    assert!(kube.api("networkpolicies.networking.k8s.io", &project.namespace).list().is_empty());
}

#[test]
fn a_patch_that_strict_refuses_names_the_field_and_quotes_no_value() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("secrets", &project.namespace).create(json!({"metadata": {"name": "a"}}));
    let script = r#"kube("secrets", "$NS").patch("a", #{stringdata: #{password: "hunter2" + "hunter2"}})"#;
    let record = run(&project, &(granting(&["secrets"]) + "strict: true"), script, &[]);
    assert!(record["error"]["message"].as_str().unwrap().ends_with(r#"unknown field "stringdata""#), "{record:#}");
    assert!(!record.to_string().contains("hunter2hunter2"), "{record:#}");
}
