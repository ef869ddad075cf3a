//! The script API against a real API server. The library's own tests run it on the embedded cluster.

use serde_json::{Value, json};

use crate::support::{Project, control_plane};

/// What the reference page says that its examples find.
const WORLD: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: slow}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web-0, labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web-1, labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}
";

fn result_of(project: &Project, script: &str) -> Value {
    let script = script.replace("team-a", &project.namespace);
    // The example of `each` shows an item that fails, and so its run does.
    let status = i32::from(script.contains("each("));
    project.cli(&["run", "-e", &script, "--write", "-o", "json"]).exits(status).json()["result"].take()
}

#[test]
fn the_examples_that_use_a_namespace_give_their_results() {
    let Some(kube) = control_plane() else { return };
    let blocks = include_str!("../../../docs/script-api.md").split("```rhai\n").skip(1);
    let examples = blocks.filter_map(|block| block.split("\n```").next()?.rsplit_once("\n// "));
    let mut examples: Vec<_> = examples.filter(|(script, _)| script.contains(r#", "team-a")"#)).collect();
    // These need an event, a kubelet or a certificate, and have tests of their own.
    examples.retain(|(script, _)| {
        !["report_condition", ".logs(", "parse_certificate"].iter().any(|it| script.contains(it))
    });
    assert!(examples.len() > 12);
    for (script, result) in examples {
        let project = Project::on(kube);
        kube.apply_yaml(&project.namespace, WORLD);
        assert_eq!(result_of(&project, script), serde_json::from_str::<Value>(result).unwrap(), "{script}");
    }
}

#[test]
fn a_quantity_is_written_as_the_server_writes_it() {
    let Some(kube) = control_plane() else { return };
    // The server rounds these fields up to thousandths, so none is finer.
    let amounts = ["1.5", "0.1", "1000", "1024", "1.5Gi", "2048Mi", "0.5Ki", "1.1Ki", "1000Ki", "100000M", "2000u"];
    let script = format!(
        r#"let hard = #{{}};
        for (amount, i) in {} {{ hard[`example.com/r${{i}}`] = amount; }}
        let limits = #{{ metadata: #{{ name: "a" }}, spec: #{{ limits: [#{{ type: "example.com/any", max: hard }}] }} }};
        let stored = kube("limitranges", "team-a").create(limits).spec.limits[0].max;
        [stored, hard.map(|key, amount| quantity(amount))]"#,
        json!(amounts)
    );
    let result = result_of(&Project::on(kube), &script);
    assert_eq!(result[0].as_object().unwrap().len(), amounts.len());
    assert_eq!(result[0], result[1]);
}

#[test]
fn a_time_suits_both_kinds_of_time_field() {
    let Some(kube) = control_plane() else { return };
    let script = r#"
        let at = time("2026-03-02T09:30:00Z");
        let lease = kube("leases.coordination.k8s.io", "team-a").create(#{ metadata: #{ name: "a" }, spec: #{ renewTime: at } });
        let seen = #{ metadata: #{ name: "a" }, involvedObject: #{ namespace: "team-a" }, lastTimestamp: at };
        [lease.spec.renewTime, kube("events", "team-a").create(seen).lastTimestamp]"#;
    assert_eq!(result_of(&Project::on(kube), script), json!(["2026-03-02T09:30:00.000000Z", "2026-03-02T09:30:00Z"]));
}

#[test]
fn a_malformed_apply_is_invalid_and_no_change_is_in_doubt() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    for fields in ["sepc: #{}", r#"spec: #{ hard: #{ cpu: "lots" } }"#, "spec: #{ scopes: 1 }"] {
        let quotas = format!(r#"kube("resourcequotas", "{}")"#, project.namespace);
        let script = format!(r#"{quotas}.apply(#{{ metadata: #{{ name: "a" }}, {fields} }})"#);
        let record = project.cli(&["run", "-e", &script, "--write", "-o", "json"]).exits(1).json();
        assert_eq!((&record["error"]["kind"], &record["changes"]), (&json!("Invalid"), &json!([])), "{fields}");
    }
}
