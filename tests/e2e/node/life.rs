//! An installation from its first day to its last.

use std::fs;

use serde_json::json;

use super::Installation;
use crate::support::{Node, eventually, eventually_eq, repo_path};

#[test]
fn an_edit_goes_live_a_delete_is_undone_and_the_uninstall_hook_releases_finalizers() {
    let Some(mut site) = Installation::new() else { return };
    let work = site.work.clone();
    let chores = json!({
        "hello": {"source": "1", "permissions": [{"resource": "configmaps", "verbs": ["get", "delete"], "namespaces": [work]}]},
        "holder": {"source": "1", "triggers": [{"watch": "secrets", "namespace": work, "finalizer": true}]},
    });
    // As OpenShift would run it: under an ID that the image has never heard of.
    site.deploy(
        json!({"chores": chores, "podSecurityContext": {"runAsUser": 54321, "runAsGroup": 0, "fsGroup": 54321}}),
    );
    site.await_result("hello", 1);

    let (maps, pods) = (site.node.api("configmaps", &work), site.pods());
    maps.create(json!({"metadata": {"name": "precious"}, "data": {"a": "b"}}));
    let wrong = format!(r#"kube("configmaps", "{work}").delete("precious"); 2"#);
    site.kubectl(&[
        "patch",
        "configmap",
        "kubechore-chores",
        "--patch",
        &json!({"data": {"hello.rhai": wrong}}).to_string(),
    ]);
    site.await_result("hello", 2);
    assert_eq!(maps.get("precious"), None);
    site.project.cli(&["undo", "--chore", "hello", "--since", "1h", "--yes"]).success();
    assert_eq!(maps.get("precious").unwrap()["data"], json!({"a": "b"}));
    let containers = |pods: &[serde_json::Value]| {
        Vec::from_iter(pods.iter().map(|pod| pod["status"]["containerStatuses"][0]["containerID"].clone()))
    };
    assert_eq!(containers(&site.pods()), containers(&pods));

    let secrets = site.node.api("secrets", &work);
    secrets.create(json!({"metadata": {"name": "held"}}));
    let finalizers = || secrets.get("held").unwrap()["metadata"]["finalizers"].take();
    eventually_eq("the finalizers", json!(["kubechore.dev/holder"]), finalizers);
    site.node.helm(&["uninstall", "kubechore", "--namespace", &site.project.namespace]).success();
    eventually("the Pods to go", || site.pods().is_empty());
    assert_eq!(finalizers(), json!(null));
}

#[test]
fn a_folder_beside_the_chart_converts_keeps_children_and_reads_logs() {
    let Some(mut site) = Installation::new() else { return };
    let (node, work) = (site.node.clone(), site.work.clone());
    let recipe = |file: &str| fs::read_to_string(repo_path(&format!("docs/{file}"))).unwrap();
    node.apply_yaml("", &recipe("website-crd.yaml"));
    node.apply_yaml("", &recipe("database-crd.yaml"));
    site.deploy(json!({"replicas": 1, "webhook": {"always": true}}));
    for name in ["website", "database-versions"] {
        site.project.cli(&["new", name, "--from", name]).success();
    }
    let script = format!(r#"kube("pods", "{work}").logs("talker")"#);
    site.project.chore("listen", "permissions: [{resource: pods/log, verbs: [get]}]", &script);
    site.apply_folder();

    let container = json!({"name": "a", "image": Node::BUSYBOX, "command": ["/busybox", "echo", "last words"]});
    let spec = json!({"containers": [container], "restartPolicy": "Never"});
    eventually("the Pod", || {
        node.api("pods", &work).try_create(json!({"metadata": {"name": "talker"}, "spec": spec})).status == 201
    });
    site.await_result("listen", "last words\n");

    eventually("the conversion", || {
        site.project.cli(&["status", "database-versions", "-o", "json"]).json()["state"] == "active"
    });
    node.apply_yaml("", &recipe("database-crd.yaml").replace("served: false", "served: true"));
    node.api("databases.v1.example.com", &work).create(json!({"metadata": {"name": "db"}, "spec": {"sizeGi": 3}}));
    assert_eq!(
        node.api("databases.v2.example.com", &work).get("db").unwrap()["spec"],
        json!({"storage": {"size": "3Gi"}})
    );

    let websites = node.api("websites.example.com", &work);
    websites.create(json!({"metadata": {"name": "shop"}, "spec": {"html": "hello", "image": Node::BUSYBOX}}));
    eventually_eq("the condition", "True", || {
        websites.get("shop").unwrap()["status"]["conditions"][0]["status"].clone()
    });
    websites.delete("shop");
    for resource in ["deployments.apps", "services", "configmaps"] {
        eventually("the garbage collector", || node.api(resource, &work).get("shop").is_none());
    }
    // The garbage collector of the shared node would wait on a resource that nothing converts any more.
    node.api("customresourcedefinitions.apiextensions.k8s.io", "").delete("databases.example.com");
    eventually("the CRD to go", || node.client.get("/apis/example.com/v2").status == 404);
}
