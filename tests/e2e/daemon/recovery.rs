//! Watches through broken connections, refusals and restarts.

use super::*;
use crate::support::{Mishap, Proxy, control_plane, private_control_plane};

#[test]
fn a_relist_reports_what_was_deleted_or_replaced_and_replays_nothing_unchanged() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let maps = kube.api("configmaps", &project.namespace);
    ["changed", "deleted", "replaced", "same"].iter().for_each(|name| drop(maps.create(named(name))));
    project.chore("seen", &watching(""), DESCRIBE);
    let daemon = project.serve(&[]);
    eventually("the initial events", || results(&daemon, "seen").len() == 4);

    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.param("labelSelector").is_some());
    proxy.cut();
    eventually("the refusal to show", || {
        daemon.chore("seen")["reason"].as_str().is_some_and(|reason| reason.contains("forbidden"))
    });
    assert_eq!(daemon.chore("seen")["state"], "waiting");
    maps.patch("changed", set_n(1));
    maps.delete("deleted");
    maps.delete("replaced");
    maps.create(named("replaced"));
    daemon.signal("STOP");
    proxy.heal();
    proxy.inject(Mishap::Status(410), 1, |request| request.is_watch());
    proxy.inject(Mishap::Status(429), 1, |request| request.param("labelSelector").is_some());
    daemon.signal("CONT");
    let expected = ["added replaced 0", "deleted deleted 0", "deleted replaced 0", "modified changed 1"];
    let since = || {
        let mut events: Vec<String> =
            results(&daemon, "seen")[4..].iter().map(|event| event.as_str().unwrap().into()).collect();
        events.sort();
        events
    };
    eventually_eq("the events of the gap", expected, since);
    maps.create(named("z"));
    daemon.await_run("seen", |run| run["result"] == "added z 0");
    assert_eq!(since().len(), 5);
}

#[test]
fn a_silent_connection_is_given_up() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    project.chore("seen", &watching(""), DESCRIBE);
    let daemon = project.serve(&["--watch-timeout", "1s"]);
    await_active(&daemon, "seen");
    proxy.stall();
    daemon.await_log("can't watch configmaps: the API server did not answer");
    kube.api("configmaps", &project.namespace).create(named("a"));
    proxy.heal();
    await_results(&daemon, "seen", &["added a 0"]);
}

#[test]
fn a_watch_and_readiness_follow_an_api_server_restart() {
    let Some(plane) = private_control_plane() else { return };
    let project = Project::on(&plane);
    let maps = plane.api("configmaps", &project.namespace);
    maps.create(named("a"));
    project.chore("seen", &watching(""), DESCRIBE);
    let daemon = project.serve(&[]);
    await_results(&daemon, "seen", &["added a 0"]);
    plane.stop();
    eventually("readiness to fail", || daemon.api.get("/readyz").status == 503);
    assert_eq!(daemon.api.get("/healthz").status, 200);
    daemon.signal("STOP");
    plane.restart();
    maps.delete("a");
    daemon.signal("CONT");
    await_results(&daemon, "seen", &["added a 0", "deleted a 0"]);
    daemon.await_ready();
}

#[test]
fn a_chore_waits_for_its_crd_and_a_broken_group_or_cluster_holds_up_no_other() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let (far, group) = (Proxy::start(kube), format!("{}.example.com", project.namespace));
    proxy.inject(Mishap::Status(503), usize::MAX, |request| {
        request.path == "/apis" || request.path.starts_with("/apis/batch")
    });
    far.inject(Mishap::Cut, usize::MAX, |_| true);
    project.write("config.yaml", &format!("clusters: {{far: {{kubeconfig: {}}}}}", far.kube.kubeconfig.display()));
    project.chore("jobs", "triggers: [{watch: jobs.batch, namespace: $NS}]", "1");
    project.chore(
        "remote",
        &watching("cluster: far"),
        r#"[event.cluster, kube("configmaps", "$NS").cluster("far").get(event.name).data.n]"#,
    );
    project.chore("widgets", &format!("triggers: [{{watch: widgets.{group}}}]"), "event.name");
    let daemon = project.serve(&["--config", "config.yaml"]);
    eventually("the reason", || {
        daemon.chore("widgets")["reason"].as_str().is_some_and(|reason| reason.contains("install its CRD"))
    });
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.GROUP},
      spec: {group: GROUP, scope: Namespaced, names: {plural: widgets, kind: Widget},
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}";
    kube.apply_yaml("", &crd.replace("GROUP", &group));
    kube.api(&format!("widgets.{group}"), &project.namespace).create(json!({"metadata": {"name": "w"}}));
    await_results(&daemon, "widgets", &["w"]);
    assert_eq!([&daemon.chore("jobs")["state"], &daemon.chore("remote")["state"]], ["waiting"; 2]);

    kube.api("configmaps", &project.namespace).create(named("a"));
    far.heal();
    assert_eq!(result(daemon.await_run("remote", |_| true)), json!(["far", "0"]));
    assert_eq!(proxy.count(|request| request.path.ends_with("/configmaps/a")), 0);
}
