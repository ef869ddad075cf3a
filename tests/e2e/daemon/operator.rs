//! The cookbook's operator, with no more rights than `kubechore rbac` gives it.

use super::*;
use crate::support::{Proxy, private_control_plane, repo_path};

#[test]
fn forty_lines_of_script_keep_three_children_and_a_status() {
    let Some(kube) = private_control_plane() else { return };
    let project = Project::on(&kube);
    let read = |file: &str| std::fs::read_to_string(repo_path("docs/cookbook").join(file)).unwrap();
    assert!(read("website.rhai").lines().count() <= 40);
    project.chore("website", &read("website.yaml"), &read("website.rhai"));
    kube.install_crds(repo_path("docs/website-crd.yaml"));
    let proxy = Proxy::start(&with_least_rights(&project, &kube));
    let (project, team) = (project.through(&proxy.kube), kube.namespace());
    let [sites, maps, deployments, services] = ["websites.example.com", "configmaps", "deployments.apps", "services"]
        .map(|resource| kube.api(resource, &team));
    let field =
        |api: &Api, pointer: &str| api.get("shop").and_then(|it| it.pointer(pointer).cloned()).unwrap_or_default();
    let writes = || proxy.count(|request| request.method != "GET" && request.path.contains(&team));

    let site = sites.create(json!({"metadata": {"name": "shop"}, "spec": {"html": "Hello", "replicas": 2}}));
    let object = format!("websites.example.com/{team}/shop");
    project
        .cli(&["run", "website", "--object", &object, "--dry-run", "--record", RECORDING])
        .success()
        .says("3 to create");
    replay(&project);
    assert!(maps.list().is_empty());

    let daemon = project.serve(&[]);
    eventually_eq("the status", "0 of 2 are up", || field(&sites, "/status/conditions/0/message"));
    let owner = json!([{"apiVersion": "example.com/v1", "kind": "Website", "name": "shop", "uid": site["metadata"]["uid"], "controller": true}]);
    for children in [&maps, &deployments, &services] {
        assert_eq!(field(children, "/metadata/ownerReferences"), owner);
    }
    let up = json!({"observedGeneration": 1, "replicas": 2, "readyReplicas": 2, "updatedReplicas": 2});
    deployments.patch("shop/status", json!({"status": up}));
    eventually_eq("the condition", "True", || field(&sites, "/status/conditions/0/status"));
    assert_eq!(field(&sites, "/status/conditions/0/observedGeneration"), 1);
    eventually_eq("the runs", ["child", "added"], || {
        daemon.runs("website").iter().map(|run| run["event"].clone()).collect::<Vec<_>>()
    });

    let before = writes();
    let daemon = restart(&project, daemon, &[]);
    daemon.await_run("website", |run| run["event"] == "added" && run["changes"] == json!([]));
    assert_eq!(writes(), before, "all was right, and yet it wrote");
    project.cli(&["run", "website", "--object", &object, "--record", RECORDING]).success();
    replay(&project);

    maps.patch("shop", json!({"data": {"index.html": "Defaced"}}));
    eventually_eq("the page", "Hello", || field(&maps, "/data/index.html"));
    services.patch("shop", json!({"spec": {"selector": {"other": "pods"}}}));
    eventually_eq("the selector", json!({"example.com/website": "shop"}), || field(&services, "/spec/selector"));
    deployments.delete("shop");
    eventually_eq("the replicas", 2, || field(&deployments, "/spec/replicas"));

    daemon.signal("TERM");
    daemon.wait();
    sites.patch("shop", json!({"spec": {"expose": false}}));
    let daemon = project.serve(&[]);
    eventually("the Service to be pruned", || services.get("shop").is_none());
    eventually_eq("the generation", 2, || field(&sites, "/status/conditions/0/observedGeneration"));
    assert_eq!(run_count(&daemon, "website", "failed"), 0);
}
