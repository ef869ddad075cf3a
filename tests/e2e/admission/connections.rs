//! Reviews of CONNECT.

use serde_json::json;

use super::rig::{Answer, Rig};
use crate::support::{Project, eventually};

const DESCRIBE: &str = "`${event.operation} ${event.object.kind} ${event.name} ${event.object.command ?? []}`";

#[test]
fn a_connection_is_reviewed_by_default_and_its_recording_replays() {
    let Some(rig) = Rig::new() else { return };
    let pods = rig.kube.api("pods", &rig.target);
    pods.create(json!({"metadata": {"name": "web"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}));
    let kinds = [("exec", "Exec"), ("attach", "Attach"), ("portforward", "PortForward"), ("proxy", "Proxy")];
    for (subresource, _) in kinds {
        rig.hook(subresource, &format!("validate: pods/{subresource}, timeout: 30s"), "", &format!("throw {DESCRIBE}"));
    }
    let daemon = rig.serve(&[]);
    // The Pod has no node and no address, so a request that is admitted goes nowhere.
    for (subresource, kind) in kinds {
        let path = format!("{}/web/{subresource}", pods.path);
        let described = format!("CONNECT Pod{kind}Options web");
        eventually(&described, || rig.kube.client.post(&path, "").body.contains(&described));
    }
    let failed = daemon.await_run("exec", |run| run["status"] == "failed");
    let recording = daemon.api.get(&format!("/v1/runs/{}/recording", failed["id"].as_str().unwrap()));
    assert!(recording.body.contains("CONNECT PodExecOptions web"), "{}", recording.body);
    rig.project.write("recorded.test.yaml", &recording.body).cli(&["test", "recorded.test.yaml"]).success();

    rig.hook("exec", "validate: pods/exec, timeout: 30s", "", r#"deny(`no ${event.object.command[0]}`)"#);
    let exec = || rig.kube.client.post(&format!("{}/web/exec?command=sh&stdout=true", pods.path), "");
    eventually("the edit", || exec().body.contains("no sh"));
    exec().is_refused_with("denied the request: no sh");
    rig.kube.kubectl(&["exec", "-n", &rig.target, "web", "--", "bash"]).exits(1).says("no bash");
}

#[test]
fn a_test_step_connects_to_its_object_with_its_options() {
    let project = Project::offline();
    project.chore("exec", "triggers: [{validate: pods/exec}]", &format!("deny({DESCRIBE})"));
    let test = "
cases:
  - name: the script gets the options
    steps:
      - event: validate
        object: {apiVersion: v1, kind: Pod, metadata: {name: web}}
        options: {command: [sh]}
        expect: {verdict: {allowed: false, message: 'CONNECT PodExecOptions web [\"sh\"]'}}";
    project.write("exec.test.yaml", test).cli(&["test", "exec.test.yaml"]).success().says("1 passed");
}

#[test]
fn check_warns_of_a_trigger_that_would_never_be_called() {
    for (trigger, why) in [
        ("validate: pods/exec, operations: [CREATE]", "is a CONNECT"),
        ("validate: pods/attach, objectSelector: app=web", "no labels"),
        ("validate: pods, operations: [CONNECT]", "nothing connects"),
    ] {
        let project = Project::offline();
        project.chore("policy", &format!("triggers: [{{{trigger}}}]"), r#"deny("no")"#);
        project.cli(&["check"]).exits(1).says("never called").says(why).says("0 errors");
    }
}
