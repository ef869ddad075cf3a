//! Runs that were recorded on a real API server, replayed with none.

use serde_json::{Value, json};

use crate::support::{Mock, Output, Project, Reply, control_plane, eventually, eventually_eq, run};

const RECORDING: &str = "recorded.test.yaml";

fn replay(project: &Project) -> Output {
    run(project.command(&["test", RECORDING]).env_remove("KUBECONFIG"))
}

#[test]
fn a_recorded_run_passes_offline_and_fails_once_the_script_differs() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let group = format!("{}.example.com", project.namespace);
    let schema = "{openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}";
    kube.apply_yaml(
        &project.namespace,
        &format!(
            "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: octopi.{group}}}
spec:
  group: {group}
  scope: Namespaced
  names: {{plural: octopi, kind: Octopus}}
  versions: [{{name: v1beta1, served: true, storage: true, schema: {schema}}}]
---
{{apiVersion: {group}/v1beta1, kind: Octopus, metadata: {{name: paul}}, spec: {{arms: 8}}}}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: unread}}}}
---
{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{password: correct-horse-battery}}}}"
        ),
    );
    let server = Mock::start(|request| Reply::json(200, json!({"saw": request.method})));
    project.write("token", "bearer-of-bad-news");
    project.write("config.yaml", &format!("credentials: {{mock: {{for: '{}', bearerFile: token}}}}", server.url));
    let chore = format!(
        "
params: {{namespace: $NS, step: 1}}
permissions:
  - {{resource: [octopi.{group}, secrets], verbs: [get, list, update]}}
  - {{resource: [configmaps, events, pods], verbs: [create, delete]}}
  - {{url: '{}', methods: [GET, POST], credential: mock}}",
        server.url
    );
    let script = format!(
        r#"
        let runs = state::update("runs", |old| (old ?? 0) + 1);
        let paul = kube("octopi.{group}", params.namespace).update("paul", |it| {{
            it.spec.arms += params.step; it.spec.at = now(); it
        }});
        emit_event(paul, "Grew", "one more arm");
        let maps = kube("configmaps", params.namespace);
        let made = maps.create(#{{metadata: #{{generateName: "note-"}}}});
        let pod = kube("pods", params.namespace).create(#{{metadata: #{{name: `p${{runs}}`}}, spec: #{{containers: [#{{name: "a", image: "a"}}]}}}});
        let refused;
        try {{ kube("pods", params.namespace).create(#{{metadata: #{{name: "empty"}}}}); }} catch (e) {{ refused = e.kind; }}
        let password = base64_decode(kube("secrets", params.namespace).get("login").data.password);
        http::post("{url}/in", #{{json: #{{arms: paul.spec.arms, password: password}}}});
        #{{
            runs: runs, made: made.metadata.name, pod: pod, refused: refused, at: now(), age: now() - time(paul.metadata.creationTimestamp),
            deleted: runs == 2 && maps.delete("unread"), reply: http::get("{url}/out?a=b c").json,
        }}"#,
        url = server.url
    );
    project.chore("grow", &chore, &script);
    project.cli(&["run", "grow", "--config", "config.yaml"]).success();
    project.cli(&["run", "grow", "--config", "config.yaml", "--param", "step=3", "--record", RECORDING]).success();

    let recording = project.read(RECORDING);
    for secret in ["correct-horse", "Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5", "bad-news"] {
        assert!(!recording.contains(secret), "{recording}");
    }
    assert!(recording.contains("May not replay: Secret values were masked"), "{recording}");
    assert!(recording.contains("age: "), "{recording}");
    let requests = server.requests().len();
    replay(&project).success();
    assert_eq!(server.requests().len(), requests);

    project.write("scripts/grow.rhai", &script.replace("+= params.step", "-= params.step"));
    replay(&project).exits(1).says("spec.arms: 12").says("spec.arms: 6");
}

#[test]
fn a_failure_in_the_daemon_replays_from_its_download() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let chore = "
triggers: [{watch: configmaps, namespace: $NS, labelSelector: app=web, events: [modified]}]
permissions: [{resource: configmaps, verbs: [patch]}]";
    let script = r#"kube("configmaps", event.namespace).patch(event.name, #{data: #{was: event.old.data.v}})"#;
    let maps = kube.api("configmaps", &project.namespace);
    let daemon = project.chore("note", chore, script).serve(&[]);
    eventually_eq("the chore", "active", || daemon.chore("note")["state"].clone());
    maps.create(json!({"metadata": {"name": "a", "labels": {"app": "web"}}, "data": {"v": "1"}}));
    let mut version = 1;
    // Until the watch has seen the object, a change is a part of its `added` event.
    let failed = eventually("a failed run", || {
        version += 1;
        maps.patch("a", json!({"immutable": true, "metadata": {"annotations": {"version": version.to_string()}}}));
        daemon.runs("note").into_iter().find(|run| run["hasRecording"] == true)
    });
    let download = daemon.api.get(&format!("/v1/runs/{}/recording", failed["id"].as_str().unwrap()));
    assert!(download.status == 200 && download.body.contains("kind: Invalid"), "{download:?}");
    project.write(RECORDING, &download.body);
    replay(&project).success();
}

#[test]
fn a_plan_for_one_live_object_replays() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let chore =
        "{triggers: [{watch: configmaps, namespace: $NS}], permissions: [{resource: configmaps, verbs: [patch]}]}";
    let script = r#"kube("configmaps", event.namespace).patch(event.name, #{data: #{copy: event.object.data.v}})"#;
    project.chore("copy", chore, script);
    kube.api("configmaps", &project.namespace).create(json!({"metadata": {"name": "a"}, "data": {"v": "0644"}}));
    project.cli(&["run", "copy", "--object", "configmaps/a", "--dry-run", "--record", RECORDING]).success();
    assert!(project.read(RECORDING).contains("data.copy"));
    replay(&project).success();
}

#[test]
fn a_recording_larger_than_a_chore_file_may_be_replays() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    for name in ["a", "b", "c"] {
        let data: Value = (0..400).map(|key| (format!("k{key}"), "v".repeat(1000))).collect();
        kube.api("configmaps", &project.namespace).create(json!({"metadata": {"name": name}, "data": data}));
    }
    let chore = "{permissions: [{resource: configmaps, verbs: [list]}]}";
    project.chore("sizes", chore, r#"kube("configmaps", "$NS").list().map(|map| map.data.len())"#);
    project.cli(&["run", "sizes", "--record", RECORDING]).success();
    assert!(project.read(RECORDING).len() > 1 << 20);
    replay(&project).success();
}
