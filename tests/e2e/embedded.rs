//! One contract for the embedded cluster and a real API server.

use serde_json::{Value, json};

use crate::demo::Demo;
use crate::support::{Api, Kube, Project, Response, control_plane, eventually};

/// Checks `contract` in a fresh namespace of each.
fn on_both(contract: impl Fn(&Kube, &str)) {
    if let Some(real) = control_plane() {
        println!("on the real server");
        contract(real, &real.namespace());
    }
    println!("on the embedded cluster");
    let project = Project::offline();
    let demo = Demo::start(&project, &[]);
    contract(&demo.kube, &demo.kube.namespace());
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

#[track_caller]
fn refused(response: Response, code: u16, reason: &str) {
    let status = response.json();
    let actual = (response.status, status["kind"].as_str(), status["reason"].as_str());
    assert_eq!(actual, (code, Some("Status"), Some(reason)), "{status}");
}

fn send(kube: &Kube, method: &str, api: &Api, rest: &str, content_type: &str, body: Value) -> Response {
    let content_type = format!("application/{content_type}");
    kube.client.send(method, &format!("{}{rest}", api.path), &[("content-type", &content_type)], body)
}

fn names(list: &Value) -> Vec<&str> {
    list["items"].as_array().unwrap().iter().map(|item| item["metadata"]["name"].as_str().unwrap()).collect()
}

fn deployment(containers: Value) -> Value {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

#[test]
fn a_create_fills_in_the_identity_and_refuses_bad_objects() {
    on_both(|kube, namespace| {
        let maps = kube.api("configmaps", namespace);
        let made = maps.create(json!({"metadata": {"name": "a", "uid": "mine", "labels": {}}, "data": {}}));
        let metadata = &made["metadata"];
        assert!(metadata["uid"] != "mine" && metadata["resourceVersion"].is_string(), "{made}");
        assert_eq!(metadata["creationTimestamp"].as_str().unwrap().len(), "2026-01-01T00:00:00Z".len());
        assert!(metadata["labels"].is_null() && metadata["generation"].is_null() && made["data"].is_null());
        assert_eq!(maps.get("a"), Some(made));
        let generated = maps.create(json!({"metadata": {"generateName": "b-"}}));
        assert_eq!(generated["metadata"]["name"].as_str().unwrap().len(), "b-xxxxx".len());

        refused(maps.try_create(named("a")), 409, "AlreadyExists");
        refused(maps.try_create(named("Not_A_Name")), 422, "Invalid");
        refused(maps.try_create(json!({})), 422, "Invalid");
        refused(maps.try_create(json!({"metadata": {"name": "c", "labels": {"a": "b c"}}})), 422, "Invalid");
        refused(maps.try_create(json!({"metadata": {"name": "c"}, "data": {"a": 1}})), 400, "BadRequest");
        refused(maps.try_create(json!({"metadata": {"name": "c", "namespace": "other"}})), 400, "BadRequest");
        assert_eq!(maps.try_create(json!({"metadata": {"name": "c", "resourceVersion": "1"}})).status, 500);
        assert_eq!(maps.try_delete("c").json()["message"], "configmaps \"c\" not found");
        refused(kube.client.get("/api/v1/widgets"), 404, "NotFound");

        let secrets = kube.api("secrets", namespace);
        let secret = secrets.create(json!({"metadata": {"name": "a"}, "stringData": {"key": "hi"}}));
        assert_eq!(
            json!([secret["data"], secret["type"], secret["stringData"]]),
            json!([{"key": "aGk="}, "Opaque", null])
        );
        refused(
            secrets.try_create(json!({"metadata": {"name": "b"}, "data": {"key": "not base64"}})),
            400,
            "BadRequest",
        );
    });
}

#[test]
fn a_stale_write_conflicts_and_an_idle_one_keeps_the_version() {
    on_both(|kube, namespace| {
        let maps = kube.api("configmaps", namespace);
        let first = maps.create(json!({"metadata": {"name": "a"}, "data": {"x": "1", "y": "2"}}));
        assert_eq!(maps.patch("a", json!({"data": {"x": "1"}})), first);
        let second = maps.patch("a", json!({"data": {"x": null, "z": "3"}}));
        assert_eq!(second["data"], json!({"y": "2", "z": "3"}));

        let stale = json!({"resourceVersion": first["metadata"]["resourceVersion"]});
        refused(maps.try_patch("a", json!({"metadata": stale})), 409, "Conflict");
        refused(send(kube, "PUT", &maps, "/a", "json", first), 409, "Conflict");
        refused(send(kube, "DELETE", &maps, "/a", "json", json!({"preconditions": stale})), 409, "Conflict");
        refused(send(kube, "DELETE", &maps, "/a", "json", json!({"preconditions": {"uid": "other"}})), 409, "Conflict");
        refused(send(kube, "PUT", &maps, "/b", "json", named("b")), 404, "NotFound");
        refused(send(kube, "PUT", &maps, "/a", "json", named("b")), 400, "BadRequest");

        let operations =
            |value| json!([{"op": "test", "path": "/data/y", "value": value}, {"op": "remove", "path": "/data/z"}]);
        refused(send(kube, "PATCH", &maps, "/a", "json-patch+json", operations("9")), 422, "Invalid");
        assert_eq!(
            send(kube, "PATCH", &maps, "/a", "json-patch+json", operations("2")).ok()["data"],
            json!({"y": "2"})
        );
        maps.patch("a", json!({"immutable": true}));
        refused(maps.try_patch("a", json!({"data": {"y": "3"}})), 422, "Invalid");
    });
}

#[test]
fn a_dry_run_answers_but_stores_nothing() {
    on_both(|kube, namespace| {
        let maps = kube.api("configmaps", namespace);
        let stored = maps.create(named("a"));
        assert_eq!(send(kube, "POST", &maps, "?dryRun=All", "json", named("b")).status, 201);
        refused(send(kube, "POST", &maps, "?dryRun=All", "json", named("a")), 409, "AlreadyExists");
        let planned = send(kube, "PATCH", &maps, "/a?dryRun=All", "merge-patch+json", json!({"data": {"x": "1"}})).ok();
        assert_eq!(planned["data"]["x"], "1");
        send(kube, "DELETE", &maps, "/a", "json", json!({"dryRun": ["All"]})).ok();
        assert_eq!((maps.get("a"), maps.get("b")), (Some(stored), None));
    });
}

#[test]
fn a_list_selects_and_all_its_pages_show_one_moment() {
    on_both(|kube, namespace| {
        let maps = kube.api("configmaps", namespace);
        for (name, tier) in [("d", "web"), ("a", "web"), ("b", "db"), ("c", "web")] {
            maps.create(json!({"metadata": {"name": name, "labels": {"tier": tier}}, "data": {"x": "1"}}));
        }
        let list = |query: &str| kube.client.get(&format!("{}?{query}", maps.path));
        assert_eq!(names(&list("labelSelector=tier!=db&fieldSelector=metadata.name!=c").ok()), ["a", "d"]);
        refused(list("fieldSelector=data.x=1"), 400, "BadRequest");
        refused(list("labelSelector=a+b"), 400, "BadRequest");

        let first = list("labelSelector=tier=web&limit=2").ok();
        maps.delete("a");
        maps.delete("d");
        maps.create(json!({"metadata": {"name": "e", "labels": {"tier": "web"}}}));
        let token = first["metadata"]["continue"].as_str().unwrap();
        let second = list(&format!("labelSelector=tier=web&limit=2&continue={token}")).ok();
        assert_eq!([names(&first), names(&second)].concat(), ["a", "c", "d"]);
        assert!(second["metadata"]["continue"].is_null());

        let accept = [("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")];
        let bare = kube.client.send("GET", &maps.path, &accept, "").ok();
        assert_eq!(names(&bare), ["b", "c", "e"]);
        assert!(bare["items"][0]["kind"] == "PartialObjectMetadata" && bare["items"][0]["data"].is_null());
    });
}

#[test]
fn a_watch_resumes_at_a_version_and_reports_leaving_the_selector_as_a_delete() {
    on_both(|kube, namespace| {
        let maps = kube.api("configmaps", namespace);
        let tier = |tier: &str| json!({"metadata": {"name": "a", "labels": {"tier": tier}}});
        let start = maps.create(tier("web"));
        maps.patch("a", json!({"data": {"x": "1"}}));
        maps.patch("a", tier("db"));
        maps.create(named("unselected"));
        maps.patch("a", tier("web"));
        maps.delete("a");

        let version = start["metadata"]["resourceVersion"].as_str().unwrap();
        let path =
            format!("{}?watch=true&timeoutSeconds=1&labelSelector=tier=web&resourceVersion={version}", maps.path);
        let events: Vec<Value> = eventually("the whole history", || {
            let body = kube.client.get(&path).body;
            (body.lines().count() >= 4).then(|| body.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
        });
        let types: Vec<_> = events.iter().map(|event| &event["type"]).collect();
        assert_eq!(types, ["MODIFIED", "DELETED", "ADDED", "DELETED"]);
        assert_eq!(events[1]["object"]["metadata"]["labels"]["tier"], "web");
        let version_of =
            |event: &Value| event["object"]["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
        assert!(events.iter().map(version_of).is_sorted_by(|earlier, later| earlier < later));
    });
}

#[test]
fn finalizers_hold_a_deleted_object_until_the_last_goes() {
    on_both(|kube, namespace| {
        let maps = kube.api("configmaps", namespace);
        let holding = |finalizers: &[&str]| json!({"metadata": {"name": "a", "finalizers": finalizers}});
        maps.create(holding(&["example.com/one", "example.com/two"]));
        assert!(maps.try_delete("a").ok()["metadata"]["deletionTimestamp"].is_string());
        refused(maps.try_patch("a", holding(&["example.com/three"])), 422, "Invalid");
        maps.patch("a", holding(&["example.com/two"]));
        assert_eq!(maps.names(), ["a"]);
        maps.patch("a", holding(&[]));
        assert_eq!(maps.get("a"), None);
    });
}

#[test]
fn status_scale_and_eviction_are_subresources() {
    on_both(|kube, namespace| {
        let deployments = kube.api("deployments.apps", namespace);
        let containers = json!([{"name": "app", "image": "app"}]);
        deployments.create(deployment(containers.clone()));
        let facts = |object: Value| {
            json!([object["spec"]["replicas"], object["status"]["replicas"], object["metadata"]["generation"]])
        };
        let both = json!({"spec": {"replicas": 2}, "status": {"replicas": 5}});
        assert_eq!(facts(deployments.patch("web/status", both)), json!([1, 5, 1]));
        assert_eq!(
            facts(deployments.patch("web", json!({"spec": {"replicas": 3}, "status": {"replicas": 9}}))),
            json!([3, 5, 2])
        );
        let scale = deployments.patch("web/scale", json!({"spec": {"replicas": 0}}));
        assert_eq!(json!([scale["kind"], scale["spec"], scale["status"]["replicas"]]), json!(["Scale", {}, 5]));
        assert_eq!(facts(deployments.get("web").unwrap()), json!([0, 5, 3]));
        refused(deployments.try_patch("web/scale", json!({"spec": {"replicas": -1}})), 422, "Invalid");

        let pods = kube.api("pods", namespace);
        let pod = pods.create(
            json!({"metadata": {"name": "a"}, "spec": {"containers": containers}, "status": {"phase": "Running"}}),
        );
        assert_eq!(pod["status"]["phase"], "Pending");
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}});
        assert_eq!(send(kube, "POST", &pods, "/a/eviction", "json", eviction.clone()).status, 201);
        refused(send(kube, "POST", &pods, "/a/eviction", "json", eviction), 404, "NotFound");
    });
}

#[test]
fn an_apply_removes_only_its_own_fields_and_takes_others_only_by_force() {
    on_both(|kube, namespace| {
        let maps = kube.api("configmaps", namespace);
        let apply = |query: &str, data: Value| {
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data});
            send(kube, "PATCH", &maps, &format!("/a?fieldManager={query}"), "apply-patch+yaml", object)
        };
        assert_eq!(apply("one", json!({"own": "1", "shared": "1", "taken": "1"})).status, 201);
        apply("two", json!({"shared": "1"})).ok();
        maps.patch("a", json!({"data": {"taken": "2", "other": "2"}}));
        refused(apply("two", json!({"shared": "2"})), 409, "Conflict");
        refused(apply("two", json!({"shared": "1", "other": "3"})), 409, "Conflict");
        assert_eq!(apply("one", json!({})).ok()["data"], json!({"shared": "1", "taken": "2", "other": "2"}));
        assert_eq!(apply("two&force=true", json!({"other": "3"})).ok()["data"], json!({"taken": "2", "other": "3"}));

        let deployments = kube.api("deployments.apps", namespace);
        let images = |object: Value| -> Value {
            object["spec"]["template"]["spec"]["containers"]
                .as_array()
                .unwrap()
                .iter()
                .map(|one| one["image"].clone())
                .collect()
        };
        deployments.create(deployment(json!([{"name": "app", "image": "app:1"}])));
        assert_eq!(
            images(deployments.apply(deployment(json!([{"name": "side", "image": "side"}])))),
            json!(["app:1", "side"])
        );
        assert_eq!(images(deployments.apply(deployment(json!([{"name": "app", "image": "app:2"}])))), json!(["app:2"]));
    });
}

#[test]
fn a_crd_serves_its_resource_in_each_version_until_it_is_deleted() {
    on_both(|kube, namespace| {
        let group = format!("{namespace}.example.com");
        let version = |name: &str| {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            json!({"name": name, "served": true, "storage": name == "v1", "schema": schema, "subresources": {"status": {}}})
        };
        let name = format!("widgets.{group}");
        let spec = json!({
            "group": group, "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [version("v1alpha1"), version("v1")],
        });
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": spec});
        kube.apply_yaml("", &crd.to_string());
        assert_eq!(kube.client.get(&format!("/apis/{group}")).ok()["preferredVersion"]["version"], "v1");

        let widgets = kube.api(&name, namespace);
        let made = widgets.create(json!({"metadata": {"name": "a"}, "spec": {"size": 1}, "status": {"ready": true}}));
        assert_eq!(json!([made["status"], made["metadata"]["generation"]]), json!([null, 1]));
        let older = kube.api(&format!("widgets.v1alpha1.{group}"), namespace).get("a").unwrap();
        assert_eq!(json!([older["apiVersion"], older["spec"]]), json!([format!("{group}/v1alpha1"), {"size": 1}]));
        let unversioned = json!({"apiVersion": made["apiVersion"], "kind": "Widget", "metadata": {"name": "a"}});
        refused(send(kube, "PUT", &widgets, "/a", "json", unversioned), 422, "Invalid");

        kube.api("customresourcedefinitions.apiextensions.k8s.io", "").delete(&name);
        eventually("the resource to go", || kube.client.get(&widgets.path).status == 404);
    });
}

#[test]
fn the_embedded_cluster_says_what_it_lacks() {
    let project = Project::offline();
    let Demo { kube, daemon: _running, .. } = Demo::start(&project, &[]);
    let maps = kube.api("configmaps", "default");
    maps.create(named("a"));
    for response in [
        send(&kube, "PATCH", &maps, "/a", "vnd.kubernetes.protobuf", json!({})),
        send(&kube, "DELETE", &maps, "", "json", json!({})),
        kube.client.get(&format!("{}?watch=true&sendInitialEvents=true", maps.path)),
    ] {
        assert!(response.status >= 400 && response.body.contains("embedded cluster does not support"), "{response:?}");
    }
    for body in
        [json!(1), json!([]), json!({"metadata": 1}), json!({"metadata": {"labels": []}}), json!({"kind": "Pod"})]
    {
        refused(send(&kube, "PATCH", &maps, "/a", "merge-patch+json", body), 400, "BadRequest");
    }
}

#[test]
fn a_disruption_budget_takes_any_name_that_fits_in_a_path() {
    on_both(|kube, namespace| {
        let budgets = kube.api("poddisruptionbudgets.policy", namespace);
        assert_eq!(budgets.create(named("web-minOne"))["metadata"]["name"], "web-minOne");
        refused(budgets.try_create(named("web%")), 422, "Invalid");
    });
}

#[test]
fn a_strategic_patch_merges_lists_by_key_and_follows_its_directives() {
    on_both(|kube, namespace| {
        let deployments = kube.api("deployments.apps", namespace);
        let container =
            |name: &str| json!({"name": name, "image": name, "ports": [{"containerPort": 80}], "args": ["x"]});
        let created = deployments.create(deployment(json!([container("a"), container("b"), container("c")])));
        let path = format!("/{}", created["metadata"]["name"].as_str().unwrap());
        let patch = |containers: Value| {
            let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
            let patched = send(kube, "PATCH", &deployments, &path, "strategic-merge-patch+json", patch).ok();
            patched["spec"]["template"]["spec"]["containers"].as_array().unwrap().clone()
        };
        let names = |containers: Vec<Value>| Value::from_iter(containers.iter().map(|it| it["name"].clone()));
        let changed = &patch(json!([{"name": "b", "args": ["y"], "ports": [{"containerPort": 81}]}]))[1];
        assert_eq!(
            json!([changed["image"], changed["args"], changed["ports"][1]["containerPort"]]),
            json!(["b", ["y"], 80])
        );
        assert_eq!(names(patch(json!([container("d"), {"name": "a", "$patch": "delete"}]))), json!(["d", "b", "c"]));
        assert_eq!(names(patch(json!([container("e"), {"$patch": "replace"}]))), json!(["e"]));
    });
}

#[test]
fn an_apply_with_a_version_creates_what_is_absent_and_conflicts_with_what_is_not() {
    on_both(|kube, namespace| {
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "resourceVersion": "1"}});
        let apply = || {
            send(
                kube,
                "PATCH",
                &kube.api("configmaps", namespace),
                "/a?fieldManager=a",
                "apply-patch+yaml",
                object.clone(),
            )
        };
        assert_eq!(apply().status, 201);
        refused(apply(), 409, "Conflict");
    });
}

#[test]
fn every_built_in_resource_is_known_with_its_kind_scope_and_status() {
    let Some(real) = crate::support::private_control_plane() else { return };
    let project = Project::offline();
    let demo = Demo::start(&project, &[]);
    let groups = real.client.get("/apis").ok()["groups"].as_array().unwrap().clone();
    let paths =
        groups.iter().map(|group| format!("/apis/{}", group["preferredVersion"]["groupVersion"].as_str().unwrap()));
    for path in paths.chain(["/api/v1".into()]) {
        let [expected, actual] = [&*real, &demo.kube].map(|kube| {
            let all = kube.client.get(&path).ok()["resources"].as_array().unwrap().clone();
            let is_compared =
                |it: &&Value| it["name"].as_str().unwrap().split_once('/').is_none_or(|(_, sub)| sub == "status");
            let described =
                all.iter().filter(is_compared).map(|it| format!("{} {} {}", it["name"], it["kind"], it["namespaced"]));
            std::collections::BTreeSet::from_iter(described)
        });
        assert_eq!(actual, expected, "{path}");
    }
}
