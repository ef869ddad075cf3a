//! What Argo CD, Flux, kustomize and OpenShift ask of the chart.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use regex::Regex;
use serde_json::json;

use super::installed::start_replica;
use super::{Release, find};
use crate::support::{Project, control_plane, eventually, free_port, repo_path, yaml_documents};

/// Every file under `folder`, by its path from there. A link is no file.
fn walk(folder: &Path, is_wanted: &dyn Fn(&str) -> bool) -> BTreeMap<String, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, kind) = (entry.file_name().into_string().unwrap(), entry.file_type().unwrap());
        if kind.is_dir() && !name.starts_with('.') && name != "target" {
            found.extend(
                walk(&entry.path(), is_wanted).into_iter().map(|(path, bytes)| (format!("{name}/{path}"), bytes)),
            );
        } else if !kind.is_dir() && is_wanted(&name) {
            assert!(kind.is_file(), "{} is a link", entry.path().display());
            found.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    found
}

#[test]
fn the_chart_has_no_links_and_its_copies_of_the_bundled_chores_are_current() {
    walk(&repo_path("charts"), &|_| true);
    for folder in ["scripts", "schedules"] {
        let (originals, copies) = (
            walk(&repo_path(folder), &|name| !name.contains(".test.")),
            repo_path("charts/kubechore/files").join(folder),
        );
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::remove_dir_all(&copies).and_then(|()| fs::create_dir(&copies)).unwrap();
            originals.iter().for_each(|(name, bytes)| fs::write(copies.join(name), bytes).unwrap());
        }
        assert!(
            walk(&copies, &|_| true) == originals,
            "the chart's copy of {folder} has drifted: run `UPDATE_DOCS=1 cargo test copies`"
        );
    }
}

#[test]
fn cargo_install_from_git_finds_one_package() {
    assert_eq!(Vec::from_iter(walk(&repo_path(""), &|name| name == "Cargo.toml").into_keys()), ["Cargo.toml"]);
}

#[test]
fn pods_restart_for_a_change_of_an_admission_chore_and_of_no_other() {
    let policy = |resource: &str| json!({"source": "1", "triggers": [{"validate": resource}]});
    let Some(mut release) = Release::new(Project::offline(), json!({"chores": {"a": policy("pods")}})) else { return };
    let mut last = release.render();
    for (change, restarts) in [
        (json!({}), false),
        (json!({"other": {"source": "1", "triggers": [{"cron": "@daily"}]}}), false),
        (json!({"b": policy("services")}), true),
        (json!({"b": {"source": "2"}}), true),
        (json!({"b": {"dryRun": true}}), true),
        (json!({"b": {"source": "import \"rules\" as rules;"}}), true),
        (json!({"rules": {"source": "import \"other\" as other;"}}), true),
        (json!({"other": {"source": "2"}}), true),
    ] {
        let next = release.set(json!({"chores": change})).render();
        assert_eq!(
            find(&next, "Deployment", "kubechore") != find(&last, "Deployment", "kubechore"),
            restarts,
            "{change}"
        );
        assert!(next.iter().all(|object| object["kind"] != "Job"));
        last = next;
    }
}

/// The rules of restricted-v2: no ID of the Pod's own choice, no capability or escalation, the runtime's seccomp
/// profile, nothing of the host, and only some kinds of volume.
#[test]
fn on_openshift_every_pod_keeps_the_rules_of_the_restricted_profile() {
    let holder = json!({"source": "1", "triggers": [{"watch": "services", "finalizer": true}, {"validate": "pods"}]});
    let values = json!({"chores": {"holder": holder}, "secrets": ["a"], "tls": {"secret": "b"}});
    let Some(mut release) = Release::new(Project::offline(), values) else { return };
    let on_openshift = |release: &Release| {
        yaml_documents(
            &release.helm(&["template", "--api-versions=security.openshift.io/v1", "kubechore"], None).success().stdout,
        )
    };
    let objects = on_openshift(&release);
    for (kind, name) in [("Deployment", "kubechore"), ("Job", "kubechore-release")] {
        let pod = &find(&objects, kind, name)["spec"]["template"]["spec"];
        assert_eq!(pod["securityContext"], json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}));
        let confined = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
        assert!(pod["containers"].as_array().unwrap().iter().all(|container| container["securityContext"] == confined));
        assert!(
            pod["volumes"]
                .as_array()
                .unwrap()
                .iter()
                .all(|volume| volume["configMap"].is_object() || volume["secret"].is_object())
        );
        assert!(!pod.to_string().contains("\"host"));
    }
    let user = |objects: &[_]| {
        find(objects, "Deployment", "kubechore")["spec"]["template"]["spec"]["securityContext"]["runAsUser"].clone()
    };
    assert_eq!(user(&release.render()), 65532);
    assert_eq!(
        user(&on_openshift(release.set(json!({"podSecurityContext": {"runAsUser": 1_000_660_000}})))),
        1_000_660_000
    );
}

#[test]
fn a_scripts_label_namespace_is_honoured_and_the_alerts_still_get_the_targets() {
    let Some(kube) = control_plane() else { return };
    let Some(release) = Release::new(Project::on(kube), json!({"serviceMonitor": {"enabled": true}})) else { return };
    assert_eq!(find(&release.render(), "ServiceMonitor", "kubechore")["spec"]["endpoints"][0]["honorLabels"], true);

    let project = &release.project;
    project.chore("count", "triggers: [{cron: '@daily'}]", r#"metrics::gauge("pods", 1, #{ namespace: "team-a" })"#);
    let daemon =
        project.chore("forge", "", r#"metrics::gauge("kubechore_leader", 1, #{ namespace: "team-a" })"#).serve(&[]);
    daemon.run("count", "").ok();
    assert_eq!(daemon.run("forge", "").status, 422);
    let (text, of_the_target) = (daemon.api.get("/metrics").body, Regex::new(r"[{,](namespace|job)=").unwrap());
    assert_eq!(
        Vec::from_iter(text.lines().filter(|line| of_the_target.is_match(line))),
        [r#"pods{chore="count",namespace="team-a"} 1.0"#]
    );
}

#[test]
fn nothing_that_the_daemon_writes_is_drift_or_is_tracked_as_part_of_the_release() {
    let Some(kube) = control_plane() else { return };
    let (project, port) = (Project::on(kube), free_port());
    let home = project.namespace.clone();
    let policy =
        json!({"source": "1", "triggers": [{"validate": "configmaps", "objectSelector": format!("test={home}")}]});
    let counter = json!({"source": r#"state::set("n", 1)"#, "triggers": [{"cron": "@every 1s"}]});
    let values = json!({"chores": {"policy": policy, "counter": counter}, "webhook": {"url": format!("https://127.0.0.1:{port}")}});
    let Some(release) = Release::new(project, values) else { return };
    release.project.write("rendered.yaml", &release.helm(&["template", "kubechore"], None).success().stdout);
    let file = release.project.path("rendered.yaml");
    let kubectl = |args: &[&str]| kube.kubectl(&[args, &["--filename", file.to_str().unwrap()]].concat()).success();
    kubectl(&["apply"]);
    let _replica = start_replica(kube, &home, port);
    let maps = kube.api("configmaps", &home);
    eventually("state", || maps.names().iter().any(|name| name.starts_with("kubechore-state-counter")));

    // Argo CD compares as the first does, and Flux as the second.
    kubectl(&["diff"]);
    kubectl(&["apply", "--server-side", "--force-conflicts"]);
    kubectl(&["diff", "--server-side"]);
    let webhooks = kube.api("validatingwebhookconfigurations.admissionregistration.k8s.io", "");
    assert_eq!(webhooks.get(&format!("kubechore-{home}")).unwrap()["webhooks"].as_array().unwrap().len(), 1);
    let tracked =
        maps.list().into_iter().filter(|map| map["metadata"]["labels"]["app.kubernetes.io/instance"].is_string());
    assert_eq!(
        Vec::from_iter(tracked.map(|map| map["metadata"]["name"].clone())),
        ["kubechore-chores", "kubechore-config"]
    );
}
