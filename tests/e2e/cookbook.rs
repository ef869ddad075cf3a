//! What only a real API server can show of the recipes, each with no more rights than `kubechore rbac` gives it.

use serde_json::{Value, json};

use crate::daemon::with_least_rights;
use crate::support::{
    Client, Daemon, Kube, Mishap, Project, Proxy, eventually, eventually_eq, free_port, private_control_plane,
    repo_path,
};

/// The recipes act on a whole cluster, so each test has its own.
fn start(kube: &Kube, recipes: &[&str]) -> Project {
    let project = Project::on(kube);
    for recipe in recipes {
        project.cli(&["new", recipe, "--from", recipe]).success();
    }
    project.through(&with_least_rights(&project, kube))
}

fn serve_webhooks(project: &Project) -> Daemon {
    project.serve(&["--webhook-url", &format!("https://127.0.0.1:{}", free_port())])
}

fn namespace(kube: &Kube, name: &str, labels: Value) {
    kube.api("namespaces", "").create(json!({"metadata": {"name": name, "labels": labels}}));
}

#[test]
fn namespaces_get_their_secret_and_their_parts_past_one_that_refuses() {
    let Some(kube) = private_control_plane() else { return };
    namespace(&kube, "platform", json!({}));
    for name in ["a-taken", "b-free"] {
        namespace(&kube, name, json!({"registry-access": "true", "example.com/team": "sales"}));
    }
    let secret = |kind: &str| json!({"metadata": {"name": "registry-login"}, "type": kind, "data": {"token": "Zmlyc3QtdG9rZW4="}});
    kube.api("secrets", "a-taken").create(secret("example.com/other"));
    kube.api("secrets", "platform").create(secret("Opaque"));
    let project = start(&kube, &["copy-secret", "namespace-setup"]);
    let account = format!("--serviceaccount={}:kubechore", project.namespace);
    kube.kubectl(&[
        "create",
        "clusterrole",
        "bind-edit",
        "--verb=bind",
        "--resource=clusterroles",
        "--resource-name=edit",
    ])
    .success();
    kube.kubectl(&["create", "clusterrolebinding", "bind-edit", "--clusterrole=bind-edit", &account]).success();
    let daemon = project.serve(&[]);

    let copied = || kube.api("secrets", "b-free").get("registry-login").unwrap_or_default()["data"]["token"].take();
    eventually_eq("the copy", "Zmlyc3QtdG9rZW4=", copied);
    kube.api("secrets", "platform").patch("registry-login", json!({"data": {"token": "c2Vjb25kLXRva2Vu"}}));
    eventually_eq("the copy", "c2Vjb25kLXRva2Vu", copied);
    daemon.await_run("copy-secret", |run| run["error"]["message"].as_str().is_some_and(|it| it.contains("a-taken")));

    let (quotas, bindings) =
        (kube.api("resourcequotas", "b-free"), kube.api("rolebindings.rbac.authorization.k8s.io", "b-free"));
    eventually_eq("the group", "sales", || bindings.get("team-edit").unwrap_or_default()["subjects"][0]["name"].take());
    assert_eq!(kube.api("networkpolicies.networking.k8s.io", "b-free").names(), ["team"]);
    quotas.patch("team", json!({"spec": {"hard": {"pods": "999"}}}));
    eventually_eq("the quota", "50", || quotas.get("team").unwrap()["spec"]["hard"]["pods"].take());
}

#[test]
fn a_key_that_leaves_the_source_leaves_a_copy_that_was_there_before_and_the_copy_keeps_its_own() {
    let Some(kube) = private_control_plane() else { return };
    namespace(&kube, "platform", json!({}));
    namespace(&kube, "team", json!({"registry-access": "true"}));
    let secret = |data: Value| json!({"metadata": {"name": "registry-login"}, "data": data});
    let [source, copy] = ["platform", "team"].map(|namespace| kube.api("secrets", namespace));
    source.create(secret(json!({"old": "b2xkLXRva2Vu", "new": "bmV3LXRva2Vu"})));
    copy.create(secret(json!({"old": "b2xkLXRva2Vu", "own": "b3duLXRva2Vu"})));
    let project = start(&kube, &["copy-secret"]);
    let _daemon = project.serve(&[]);
    let keys = || Vec::from_iter(copy.get("registry-login").unwrap()["data"].as_object().unwrap().keys().cloned());
    eventually_eq("the copy's keys", ["new", "old", "own"], keys);

    source.patch("registry-login", json!({"data": {"old": null}}));

    eventually_eq("the copy's keys", ["new", "own"], keys);
}

fn deployment(name: &str, labels: Value, sources: &[&str]) -> Value {
    let env = Vec::from_iter(sources.iter().map(|source| json!({"configMapRef": {"name": source}})));
    let pod = json!({"containers": [{"name": "app", "image": "app", "envFrom": env}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"metadata": {"name": name, "labels": labels}, "spec": spec})
}

#[test]
fn each_change_restarts_a_workload_once_while_another_workload_keeps_its_runs_failing() {
    let Some(kube) = private_control_plane() else { return };
    let (maps, deployments) = (kube.api("configmaps", "default"), kube.api("deployments.apps", "default"));
    for name in ["a", "b"] {
        maps.create(json!({"metadata": {"name": name, "labels": {"restart-on-change": "true"}}, "data": {"n": "0"}}));
    }
    for name in ["frozen", "web"] {
        deployments.create(deployment(name, json!({}), &["a", "b"]));
    }
    let proxy = Proxy::start(&kube);
    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.path.contains("/deployments/frozen"));
    let project = start(&kube, &["restart-on-change"]).through(&proxy.kube);
    let daemon = project.serve(&[]);
    eventually_eq("the state", "active", || daemon.chore("restart-on-change")["state"].take());
    let set = |name: &str, n: &str| maps.patch(name, json!({"data": {"n": n}}));
    let web = || deployments.get("web").unwrap();
    let restarts = || web()["metadata"]["generation"].as_i64().unwrap() - 1;

    for name in ["a", "b"] {
        set(name, "1");
    }
    for name in ["a", "b"] {
        daemon.await_run("restart-on-change", |run| run["object"]["name"] == name && run["attempt"] == 3);
    }
    assert_eq!(restarts(), 2);

    // This merges with the change that is still being retried, and the two look like none.
    set("a", "0");
    eventually_eq("the restarts", 3, restarts);

    proxy.heal();
    let earlier_template = web()["spec"]["template"].take();
    set("a", "2");
    eventually_eq("the restarts", 4, restarts);
    // As `kubectl rollout undo` does. The new Pods read 2, under the hash of 0.
    deployments.patch("web", json!({"spec": {"template": earlier_template}}));
    set("a", "0");
    eventually_eq("the restarts", 6, restarts);
}

#[test]
fn a_deployment_wakes_though_its_annotations_were_rolled_back_at_night() {
    let Some(kube) = private_control_plane() else { return };
    let deployments = kube.api("deployments.apps", "default");
    deployments.create(deployment("web", json!({"sleeps-at-night": "true"}), &[]));
    let project = start(&kube, &["night-scale"]);
    let after = |trigger: &str| {
        project.cli(&["run", "night-scale", "--body", &json!({"trigger": trigger}).to_string()]).success();
        let web = deployments.get("web").unwrap();
        (web["spec"]["replicas"].clone(), web["metadata"]["labels"].as_object().unwrap().len())
    };

    assert_eq!(after("evening"), (json!(0), 2));
    deployments.patch("web", json!({"metadata": {"annotations": null}}));

    assert_eq!(after("morning"), (json!(3), 1));
}

#[test]
fn nobody_enters_a_pod_in_production_and_a_debug_container_elsewhere_is_mirrored() {
    let Some(kube) = private_control_plane() else { return };
    let project = start(&kube, &["ban-exec", "mirror-images"]);
    for name in ["production", "staging"] {
        namespace(&kube, name, json!({"env": name}));
        kube.api("serviceaccounts", name).apply(json!({"metadata": {"name": "default"}}));
        let pod = json!({"metadata": {"name": "web"}, "spec": {"containers": [{"name": "a", "image": "nginx"}]}});
        kube.api("pods", name).create(pod);
    }
    let _daemon = serve_webhooks(&project);
    let refusal = "only the groups on-call may enter a Pod in production";
    // The Pods have no node, so a connection that is admitted goes nowhere.
    let exec =
        |more: &[&str]| kube.kubectl(&[&["exec", "-n", "production", "web"], more, &["--", "sh"]].concat()).text();
    eventually("the ban", || exec(&[]).contains(refusal));
    assert!(exec(&["--as=responder", "--as-group=on-call", "--as-group=system:masters"]).contains("host assigned"));
    let pods = kube.api("pods", "production");
    assert!(kube.client.post(&format!("{}/web/attach?stdout=true", pods.path), "").body.contains(refusal));

    let debug = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "busybox"}]}});
    assert!(pods.try_patch("web/ephemeralcontainers", debug.clone()).body.contains(refusal));
    let pods = kube.api("pods", "staging");
    eventually_eq("the images", json!(["nginx", "mirror.example.com/docker/library/busybox"]), || {
        let spec = pods.patch("web/ephemeralcontainers?dryRun=All", debug.clone())["spec"].take();
        json!([spec["containers"][0]["image"], spec["ephemeralContainers"][0]["image"]])
    });
}

#[test]
fn a_database_loses_nothing_when_a_client_of_the_old_version_writes_it_back() {
    let Some(kube) = private_control_plane() else { return };
    kube.install_crds(repo_path("docs/database-crd.yaml"));
    let project = start(&kube, &["database-versions"]);
    let _daemon = serve_webhooks(&project);
    let crd = || kube.api("customresourcedefinitions.apiextensions.k8s.io", "").get("databases.example.com").unwrap();
    eventually_eq("the strategy", "Webhook", || crd()["spec"]["conversion"]["strategy"].take());
    let serve = r#"[{"op": "replace", "path": "/spec/versions/1/served", "value": true}]"#;
    kube.kubectl(&["patch", "crd", "databases.example.com", "--type=json", "-p", serve]).success();
    eventually("the second version", || kube.client.get("/apis/example.com/v2/databases").status == 200);
    let [old, new] = ["v1", "v2"].map(|version| kube.api(&format!("databases.{version}.example.com"), "default"));

    let storage = json!({"size": "1500Mi", "class": "fast"});
    new.create(json!({"metadata": {"name": "shop"}, "spec": {"storage": storage}}));
    assert_eq!(old.patch("shop", json!({"metadata": {"labels": {"a": "b"}}}))["spec"], json!({"sizeGi": 2}));
    assert_eq!(new.get("shop").unwrap()["spec"]["storage"], storage);
    old.patch("shop", json!({"spec": {"sizeGi": 3}}));
    assert_eq!(new.get("shop").unwrap()["spec"]["storage"], json!({"size": "3Gi", "class": "fast"}));
}

#[test]
fn a_signed_pull_request_makes_a_preview_and_its_end_removes_it() {
    let Some(kube) = private_control_plane() else { return };
    let project = start(&kube, &["preview"]);
    project.write("key", "the-hooks-key").write("config.yaml", "credentials: {github: {signingKeyFile: key}}");
    let daemon = project.serve(&["--config", "config.yaml"]);
    let deliver = |state: &str, at: &str| {
        let shop = json!({"full_name": "example/shop"});
        let pull = json!({"number": 7, "state": state, "updated_at": at, "head": {"sha": "12ab", "repo": shop}});
        let body = json!({"repository": shop, "pull_request": pull}).to_string();
        let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, b"the-hooks-key");
        let signature = format!("sha256={}", hex::encode(ring::hmac::sign(&key, body.as_bytes())));
        let headers = [("x-hub-signature-256", signature.as_str()), ("x-github-event", "pull_request")];
        assert_eq!(Client::new(&daemon.api.url).send("POST", "/hooks/preview", &headers, body).status, 202);
    };

    deliver("open", "2026-01-01T10:00:00Z");
    daemon.await_run("preview", |run| run["result"] == "deployed");
    assert_eq!(kube.api("deployments.apps", "preview-7").names(), ["preview-7"]);
    assert_eq!(kube.api("services", "preview-7").names(), ["preview-7"]);
    deliver("closed", "2026-01-01T11:00:00Z");
    daemon.await_run("preview", |run| run["result"] == "removed");
    assert_eq!(kube.api("namespaces", "").get("preview-7").unwrap()["status"]["phase"], "Terminating");
}
