//! What the chart renders, with no cluster.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{CHORES, Release, every_chore, find, texts};
use crate::support::{Project, repo_path, yaml_documents};

fn offline(values: Value) -> Option<Release> {
    Release::new(Project::offline(), values)
}

/// Each right that a binding gives the daemon's account, as `NAMESPACE GROUP RESOURCE NAME VERB` with `-` for none.
fn rights(objects: &[Value]) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    for binding in objects.iter().filter(|object| object["subjects"][0]["name"] == "kubechore") {
        let (reference, namespace) = (&binding["roleRef"], &binding["metadata"]["namespace"]);
        let is_bound = |role: &&Value| {
            let metadata = &role["metadata"];
            (&role["kind"], &metadata["name"], &metadata["namespace"])
                == (&reference["kind"], &reference["name"], namespace)
        };
        for rule in objects.iter().find(is_bound).unwrap()["rules"].as_array().unwrap() {
            let part =
                |key: &str| Some(texts(&rule[key]).join(",")).filter(|text| !text.is_empty()).unwrap_or("-".into());
            let target = ["apiGroups", "resources", "resourceNames"].map(part).join(" ");
            let namespace = namespace.as_str().unwrap_or("-");
            rights.extend(texts(&rule["verbs"]).iter().map(|verb| format!("{namespace} {target} {verb}")));
        }
    }
    rights
}

/// Values with every corner of the derivation of RBAC.
fn corners() -> Value {
    json!({
        "chores": {"mine": {
            "source": "1",
            "params": {"kinds": ["pods", "jobs.v1.batch"], "none": [], "team": 1_000_000, "far": "garden", "near": ""},
            "triggers": [
                {"watch": "${params.kinds}", "namespace": ["a", "team-${params.team}"], "finalizer": true},
                {"watch": "nodes", "cluster": "${params.far}"},
                {"watch": "secrets", "namespace": "${params.none}"},
            ],
            "permissions": [
                {"resource": "pods/eviction", "verbs": "CREATE", "names": ["web-0"], "cluster": "${params.near}"},
                {"resource": "services", "verbs": ["get", "list", "create"], "names": ["x", "y"], "namespaces": ["a"]},
                {"resource": "volumes.velero.io", "verbs": ["get"], "names": ["x", "tmp-*"], "namespaces": ["a"]},
                {"resource": "secrets", "verbs": ["get"], "namespaces": ["${params.none}"]},
                {"resource": "secrets", "verbs": ["get"], "names": "${params.none}"},
                {"url": "https://example.com/"},
            ],
        }},
        "config": {
            "clusters": {"garden": {"kubeconfig": "secrets/garden/config"}},
            "adhoc": {"permissions": [{"resource": "deployments.apps/scale", "verbs": ["patch"], "namespaces": ["b"]}]},
        },
    })
}

fn operators() -> Value {
    json!({
    "chores": {"mine": {
    "source": "1",
    "params": {"children": ["services", "jobs.v1.batch"], "all": "", "crd": "sites.example.com"},
    "triggers": [
    {"watch": "sites.example.com", "namespace": ["a", "b"], "owns": "${params.children}", "keep": ["spec"]},
    {"watch": "pods", "namespaceSelector": "env=prod", "index": {"node": "spec.nodeName"}, "owns": []},
    {"watch": "pods", "namespaceSelector": "${params.all}", "cluster": "garden", "owns": "secrets"},
    {"convert": "${params.crd}"},
    {"hook": {"signature": "github", "credential": "github"}},
    ],
    }},
    "config": {"clusters": {"garden": {"kubeconfig": "a"}}, "credentials": {"github": {"signingKeyFile": "b"}}},
    "networkPolicy": {"enabled": true},
    })
}

#[test]
fn a_hook_gets_a_port_of_its_own() {
    let Some(mut release) = offline(json!({})) else { return };
    let mentions = |objects: Vec<Value>| {
        ["Deployment", "Service"].map(|kind| find(&objects, kind, "kubechore").to_string().contains("8081"))
    };
    assert_eq!(mentions(release.render()), [false; 2]);
    assert_eq!(mentions(release.set(operators()).render()), [true; 2]);
    assert!(find(&release.render(), "NetworkPolicy", "kubechore").to_string().contains("8081"));
}

#[test]
fn the_chart_lints_clean_with_every_option() {
    let Some(mut release) = offline(every_chore()) else { return };
    release.helm(&["lint", "--strict"], None).success();
    let on = json!({"enabled": true});
    release.set(corners()).set(json!({
        "networkPolicy": {"enabled": true, "egress": [{}]}, "serviceMonitor": on, "alerts": on, "secrets": ["garden"],
        "tls": {"secret": "tls", "hasCa": true}, "webhook": {"certSecret": "hook"}, "auth": {"tokenSecret": "token"},
    }));
    release.helm(&["lint", "--strict"], None).success();
    let objects = release.render();
    for kind in ["NetworkPolicy", "ServiceMonitor", "PrometheusRule", "PodDisruptionBudget"] {
        find(&objects, kind, "kubechore");
    }
    let arguments =
        texts(&find(&objects, "Deployment", "kubechore")["spec"]["template"]["spec"]["containers"][0]["args"]);
    let protected: Vec<_> =
        arguments.iter().filter_map(|argument| argument.strip_prefix("--protect-secret=")).collect();
    assert_eq!(protected, ["garden", "hook", "tls", "token"]);
}

#[test]
fn the_chart_has_the_version_of_the_crate() {
    let chart = &yaml_documents(&fs::read_to_string(repo_path("charts/kubechore/Chart.yaml")).unwrap())[0];
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
fn only_the_heartbeat_is_on_by_default_and_needs_no_right_outside_the_namespace() {
    let Some(release) = offline(json!({"auth": {"kubernetes": false}})) else { return };
    let objects = release.render();
    let files = find(&objects, "ConfigMap", CHORES)["data"].as_object().unwrap();
    assert_eq!(files.keys().collect::<Vec<_>>(), ["heartbeat.rhai", "heartbeat.yaml"]);
    assert!(objects.iter().all(|object| object["metadata"]["namespace"] == "default"));
}

#[test]
fn bundled_files_arrive_as_they_are_in_the_repository() {
    let Some(release) = offline(every_chore()) else { return };
    let objects = release.render();
    let files = find(&objects, "ConfigMap", CHORES)["data"].as_object().unwrap();
    let values = &yaml_documents(&fs::read_to_string(repo_path("charts/kubechore/values.yaml")).unwrap())[0];
    assert!(values["chores"].as_object().unwrap().keys().eq(every_chore()["chores"].as_object().unwrap().keys()));
    for name in values["chores"].as_object().unwrap().keys() {
        let original = |path: String| fs::read_to_string(repo_path(&path)).unwrap();
        assert_eq!(files[&format!("{name}.rhai")], original(format!("scripts/{name}.rhai")));
        let rendered = yaml_documents(files[&format!("{name}.yaml")].as_str().unwrap());
        assert_eq!(rendered, yaml_documents(&original(format!("schedules/{name}.yaml"))));
    }
}

#[test]
fn each_bundled_chore_brings_its_libraries_and_takes_the_brakes_of_its_page() {
    for name in every_chore()["chores"].as_object().unwrap().keys() {
        let page = name.strip_prefix("clusterset").map_or(name.as_str(), |_| "clusterset");
        let page = fs::read_to_string(repo_path(&format!("docs/scripts/{page}.md"))).unwrap();
        let advice = page.split("```yaml\n").find(|block| block.starts_with("chores:")).unwrap();
        let mut chore = yaml_documents(advice.split("```").next().unwrap())[0]["chores"][name].clone();
        assert!(chore["undo"].is_string() || chore["undo"] == false, "the page of {name} says nothing of `undo`");
        chore["enabled"] = true.into();
        let Some(release) = offline(json!({"chores": {name: chore}})) else { return };

        let project = Project::offline();
        for (file, text) in find(&release.render(), "ConfigMap", CHORES)["data"].as_object().unwrap() {
            project.write(&format!("chart/{file}"), text.as_str().unwrap());
        }
        project.cli(&["check", "--scripts", "chart", "--schedules", "chart"]).success().says("0 errors, 0 warnings");
        assert_eq!(yaml_documents(&project.read(&format!("chart/{name}.yaml")))[0]["undo"], chore["undo"]);
    }
}

#[test]
fn the_rbac_command_prints_the_rights_that_the_chart_grants() {
    let acting = json!({"source": "1", "serviceAccount": "a/one", "triggers": [{"watch": "pods"}, {"convert": "widgets.example.com"}]});
    let teams = json!({"chores": {"acting": acting}, "config": {"serviceAccounts": ["a/one", "b/two"], "tenants": {}}});
    for values in [json!({}), every_chore(), corners(), operators(), teams] {
        let Some(release) = offline(values) else { return };
        let objects = release.render();
        for name in [CHORES, "kubechore-config"] {
            for (file, text) in find(&objects, "ConfigMap", name)["data"].as_object().unwrap() {
                release.project.write(&format!("{name}/{file}"), text.as_str().unwrap());
            }
        }
        let arguments = ["rbac", "--kubernetes-auth", "--schedules", CHORES, "--config=kubechore-config/config.yaml"];
        let printed = yaml_documents(&release.project.cli(&arguments).success().stdout);
        assert_eq!(rights(&printed), rights(&objects));
        assert!(rights(&objects).iter().all(|right| !right.contains('*')));
    }
}

#[test]
fn a_right_is_as_narrow_as_rbac_can_make_it() {
    let Some(mut release) = offline(json!({})) else { return };
    let base = rights(&release.render());
    let all = rights(&release.set(corners()).render());
    let watched = ["a - pods", "a batch jobs", "team-1000000 - pods", "team-1000000 batch jobs"];
    let watched =
        watched.iter().flat_map(|what| ["get", "list", "watch", "patch"].map(|verb| format!("{what} - {verb}")));
    let declared = [
        "- - pods/eviction web-0 create",
        "a - services - create",
        "a - services - list",
        "a - services x get",
        "a - services y get",
        "a velero.io volumes - get",
        "b apps deployments/scale - patch",
    ];
    assert_eq!(&all - &base, watched.chain(declared.map(String::from)).collect());
}

#[test]
fn in_a_tenants_namespace_the_daemon_may_read_sources_write_events_and_act_as_one_account() {
    let Some(mut release) = offline(json!({"config": {"tenants": {"serviceAccount": "chores"}}})) else { return };
    let base = rights(&release.render());
    let all = rights(&release.set(json!({"tenantNamespaces": ["shop"]})).render());
    let added = ["configmaps - list", "configmaps - watch", "events - create", "serviceaccounts chores impersonate"];
    assert_eq!(&all - &base, added.map(|right| format!("shop - {right}")).into());
}

#[test]
fn the_rbac_command_serves_other_clusters_and_prints_nothing_for_a_broken_chore() {
    let project = Project::offline();
    let yaml =
        "{params: {ns: a}, permissions: [{resource: pods, verbs: get, cluster: far, namespaces: '${params.ns}'}]}";
    let printed = project.chore("a", yaml, "1").cli(&["rbac", "a", "--cluster=far", "--param=ns=b", "-o", "json"]);
    assert_eq!(rights(printed.success().json()["items"].as_array().unwrap()), ["b - pods - get".into()].into());
    let refused = project.chore("b", "permisions: []", "1").cli(&["rbac"]).exits(1).says("b.yaml:1");
    assert_eq!(refused.stdout, "");
}

#[test]
fn a_mistake_in_the_values_is_refused_rather_than_widening_a_right() {
    let own = |permission: Value| json!({"chores": {"mine": {"source": "1", "permissions": [permission]}}});
    for (values, words) in [
        (json!({"chores": {"heartbeat": {"params": {"namespace": ""}}}}), "`namespaces` is empty"),
        (json!({"chores": {"heartbeat": {"params": {"namspace": "a"}}}}), "has no param namspace"),
        (json!({"chores": {"migrate": {"enabled": true, "params": {"deleteCrd": "false"}}}}), "must be true or false"),
        (json!({"chores": {"clenup": {"enabled": true}}}), "isn't a bundled chore"),
        (json!({"chores": {"cleanup": {"dryrun": true}}}), "dryrun"),
        (json!({"runMemory": "lots"}), "runMemory"),
        (json!({"runMemory": "2Gi", "resources": {"limits": {"memory": "1Gi"}}}), "runMemory must be below"),
        (own(json!({"resource": "secrets", "verbs": ["get"], "namespace": "a"})), "unknown key `namespace`"),
        (own(json!({"resource": "*", "verbs": ["get"]})), "is not a resource"),
        (own(json!({"resource": "pods", "verbs": ["*"]})), "is not a verb"),
    ] {
        let Some(release) = offline(values) else { return };
        release.helm(&["template", "kubechore"], None).exits(1).says(words);
    }
}

#[test]
fn the_memory_limit_is_1gi_with_every_bundled_chore_and_grows_with_the_ceiling() {
    let on = |entry: std::fs::DirEntry| {
        let name = entry.file_name().to_str()?.strip_suffix(".yaml")?.to_owned();
        (!name.contains('.')).then(|| (name, json!({"enabled": true})))
    };
    let chores: Value =
        std::fs::read_dir(crate::support::repo_path("schedules")).unwrap().flatten().filter_map(on).collect();
    for (mut values, runs, limit) in [
        (json!({"workers": 100}), 384, "1024Mi"),
        (json!({"config": {"maxLimits": {"memory": "1Gi"}}}), 1536, "3328Mi"),
        (json!({"runMemory": "200Mi"}), 200, "656Mi"),
        (json!({"resources": {"limits": {"memory": "300Mi"}}}), 225, "300Mi"),
        (json!({"resources": {"limits": {"memory": "4Gi"}}}), 1920, "4Gi"),
    ] {
        values["chores"] = chores.clone();
        let Some(release) = offline(values) else { return };
        let objects = release.render();
        let container = &find(&objects, "Deployment", "kubechore")["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["resources"]["limits"]["memory"], limit);
        assert!(container["args"].to_string().contains(&format!("--run-memory={runs}Mi")), "{}", container["args"]);
    }
}
