//! Logs, strategic patches, `each`, random values and binary replies.

use super::*;
use crate::support::{Mock, Reply, control_plane, free_port};

fn pod(node: &str) -> Value {
    let containers = json!([{"name": "app", "image": "a"}, {"name": "proxy", "image": "p"}]);
    json!({"metadata": {"name": "web"}, "spec": {"nodeName": node, "containers": containers}})
}

/// A node whose kubelet answers each request for a log with that request.
fn node(kube: &Kube, name: &str) -> Mock {
    let kubelet = Mock::start(|request| Reply::text(200, format!("{}?{}", request.path, request.query)));
    let port = free_port();
    kubelet.serve_tls_on(port);
    let status = json!({"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}});
    kube.api("nodes", "").create(json!({"metadata": {"name": name}, "status": status}));
    kubelet
}

#[test]
fn a_log_is_read_under_its_own_grant_within_bounds_and_replays() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let _kubelet = node(kube, &project.namespace);
    kube.api("pods", &project.namespace).create(pod(&project.namespace));
    let script = r#"kube("pods", "$NS").logs("web", #{container: "app", previous: true, sinceSeconds: 60})"#;
    assert_eq!(run(&project, &granting(&["pods"]), script, &[])["error"]["kind"], "Denied");
    project.chore("job", "permissions: [{resource: pods/log, verbs: get}]", script);
    let least = project.through(&with_least_rights(&project, kube));
    let asked = format!(
        "/containerLogs/{}/web/app?limitBytes=1048576&previous=true&sinceSeconds=60&tailLines=1000",
        project.namespace
    );
    assert_eq!(result(least.cli(&["run", "job", "--dry-run", "-o", "json", "--record", RECORDING]).json()), asked);
    replay(&project);
    kube.api("nodes", "").delete(&project.namespace);
}

#[test]
fn a_strategic_patch_merges_a_list_by_its_key_in_a_plan_a_run_and_a_replay() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("pods", &project.namespace).create(pod("none"));
    let script = r#"
        let pods = kube("pods", "$NS");
        pods.patch("web", #{spec: #{containers: [#{name: "proxy", image: "q"}]}}, #{type: "strategic"});
        pods.patch("web", #{spec: #{containers: [#{name: "app", image: "b"}]}}, #{type: "strategic"}).spec.containers.map(|it| it.image)"#;
    for flags in [&["--dry-run"][..], &["--record", RECORDING]] {
        assert_eq!(result(run(&project, &granting(&["pods"]), script, flags)), json!(["b", "q"]));
    }
    replay(&project);
}

#[test]
fn random_values_and_a_reply_that_is_no_text_replay_from_a_recording() {
    let Some(kube) = control_plane() else { return };
    let (project, server) = (Project::on(kube), Mock::start(|_| Reply::bytes(200, vec![0xff, 0, 0xe9])));
    let script = format!(
        r#"http::get("{0}"); [random_text(12), uuid(), http::get("{0}", #{{binary: true}}).body.to_array()]"#,
        server.url
    );
    let record = run(&project, &format!("permissions: [{{url: '{}'}}]", server.url), &script, &["--record", RECORDING]);
    assert_eq!(record["result"][2], json!([255, 0, 233]));
    assert!(
        matches!(&record["logs"].as_array().unwrap()[..], [line] if line.to_string().contains("binary: true")),
        "{record:#}"
    );
    assert!(project.read(RECORDING).matches(record["result"][0].as_str().unwrap()).count() == 2);
    replay(&project);
}

#[test]
fn a_run_that_each_has_stopped_at_a_limit_is_not_retried_whatever_follows() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let script = r#"each([1, 2, 3], |n| kube("configmaps", "$NS").create(#{metadata: #{generateName: "made-"}})); throw "later""#;
    let daemon = project
        .chore("job", &(watching("") + granting(&["configmaps"]).as_str() + "limits: {writes: 2}"), script)
        .serve(&[]);
    await_impaired(&daemon, "job", "stopped", "with 2 items done");
    assert_eq!(left(&maps).len(), 3);
}
