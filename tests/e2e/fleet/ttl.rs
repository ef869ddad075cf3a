use serde_json::{Value, json};

use super::{changes, column, fails, install_chore, minutes_ago, stored, succeeds, text, with_advised_approval};
use crate::support::{Api, Kube, Mishap, Process, Project, Proxy, control_plane, repo_path};

const RUN: &[&str] = &["ttl"];
const TTL: &str = "kubechore.dev/ttl";

fn project(kube: &Kube) -> (Project, Api) {
    let project = Project::on(kube);
    install_chore(&project, "ttl", json!({"namespaces": ["$NS"]}));
    let maps = kube.api("configmaps", &project.namespace);
    (project, maps)
}

fn set_ttl(api: &Api, name: &str, ttl: &str) -> Value {
    api.apply(json!({"metadata": {"name": name, "annotations": {TTL: ttl}}}))
}

fn run_as_released(project: &Project) {
    let released = std::fs::read_to_string(repo_path("tests/e2e/released/8ac7084/chores/ttl.rhai")).unwrap();
    succeeds(project.write("scripts/ttl.rhai", &released), RUN);
}

fn allow_writes(project: &Project, count: usize) {
    let script = project.read("scripts/ttl.rhai").replace("MAX_WRITES = 500", &format!("MAX_WRITES = {count}"));
    project.write("scripts/ttl.rhai", &script);
}

/// `NAME REASON` of each warning, sorted.
fn warnings(kube: &Kube, project: &Project) -> Vec<String> {
    let events = kube.api("events", &project.namespace).list();
    let mut warnings: Vec<_> = events
        .iter()
        .filter(|event| event["type"] == "Warning" && text(&event["reason"]).contains("TTL"))
        .map(|event| format!("{} {}", text(&event["involvedObject"]["name"]), text(&event["reason"])))
        .collect();
    warnings.sort();
    warnings
}

#[test]
fn an_expired_object_is_warned_of_once_and_deleted_by_a_later_run() {
    let Some(kube) = control_plane() else { return };
    let (project, maps) = project(kube);
    let ttls = [
        ("expired", "1ms"),
        ("dated", &minutes_ago(1)),
        ("soon", "50m"),
        ("later", "7d"),
        ("odd", "soon"),
        ("zero", "0s"),
    ];
    for (name, ttl) in ttls {
        set_ttl(&maps, name, ttl);
    }
    maps.create(json!({"metadata": {"name": "plain"}}));
    set_ttl(&kube.api("secrets", &project.namespace), "not-listed", "1ms");
    let expected =
        ["dated TTLExpiring", "expired TTLExpiring", "odd InvalidTTL", "soon TTLExpiring", "zero InvalidTTL"];

    let first = succeeds(&project, RUN);
    assert_eq!(first["result"]["deleted"], json!([]));
    assert_eq!(column(&first["result"]["invalid"], "name"), ["odd", "zero"]);
    assert_eq!(warnings(kube, &project), expected);

    assert_eq!(changes(&succeeds(&project, RUN)), ["delete configmaps/dated", "delete configmaps/expired"]);
    assert_eq!((maps.get("expired"), maps.get("dated")), (None, None));
    maps.delete("odd");
    assert_eq!(changes(&succeeds(&project, RUN)), [""; 0]);
    assert_eq!(stored(kube, &project, "warned/").len(), 2, "what is gone is forgotten");
}

#[test]
fn a_warning_counts_only_for_that_object_and_that_ttl() {
    let Some(kube) = control_plane() else { return };
    let (project, maps) = project(kube);
    for name in ["extended", "replaced", "rescued", "shortened"] {
        set_ttl(&maps, name, if name == "shortened" { "50m" } else { "1ms" });
    }
    succeeds(&project, RUN);
    set_ttl(&maps, "extended", "7d");
    set_ttl(&maps, "shortened", "1ms");
    maps.delete("replaced");
    set_ttl(&maps, "replaced", "1ms");
    maps.patch("rescued", json!({"metadata": {"annotations": null}}));

    let result = succeeds(&project, RUN)["result"].take();

    assert_eq!(result["deleted"], json!([]));
    assert_eq!(column(&result["warned"], "name"), ["replaced", "shortened"]);
}

#[test]
fn nothing_goes_without_a_stored_warning_or_after_a_last_moment_rescue() {
    let Some(kube) = control_plane() else { return };
    let (project, maps) = project(kube);
    let proxy = Proxy::start(kube);
    let project = project.through(&proxy.kube);
    set_ttl(&maps, "a", "1ms");
    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.path.contains("/events"));
    fails(&project, RUN, "injected");
    fails(&project, RUN, "injected");
    proxy.heal();
    assert_eq!(column(&succeeds(&project, RUN)["result"]["warned"], "name"), ["a"]);

    proxy.stall_at(|request| request.method == "DELETE");
    let run = Process::spawn(&mut project.command(&["run", "ttl"]));
    proxy.await_stall();
    set_ttl(&maps, "a", "7d");
    proxy.heal();

    assert!(run.wait().success(), "{}", run.logs());
    assert!(maps.get("a").is_some());
}

#[test]
fn namespaces_can_expire_too_but_not_the_skipped_ones() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let (preview, skipped) = (kube.namespace(), kube.namespace());
    // An annotation of this test's own, because the run looks at the whole cluster.
    let annotation = format!("example.com/{}", project.namespace);
    let resources = ["absent.example.com", "namespaces", "serviceaccounts"];
    install_chore(
        &project,
        "ttl",
        json!({"resources": resources, "annotation": annotation, "skipNamespaces": [skipped]}),
    );
    let expired = |name: &str| json!({"metadata": {"name": name, "annotations": {&annotation: "1ms"}}});
    kube.api("namespaces", "").apply(expired(&preview));
    kube.api("namespaces", "").apply(expired(&skipped));
    kube.api("serviceaccounts", &skipped).apply(expired("a"));

    fails(&project, RUN, "absent.example.com");
    let record = fails(&project, RUN, "absent.example.com");

    assert_eq!(changes(&record), [format!("delete namespaces/{preview}")]);
}

#[test]
fn objects_that_together_pass_the_memory_limit_are_all_deleted() {
    let Some(kube) = control_plane() else { return };
    let (project, maps) = project(kube);
    project.write("schedules/ttl.yaml", &project.read("schedules/ttl.yaml").replace("64Mi", "8Mi"));
    let annotations = json!({TTL: "1ms", "kubectl.kubernetes.io/last-applied-configuration": "x".repeat(200_000)});
    for index in 0..60 {
        maps.create(json!({"metadata": {"name": format!("large-{index}"), "annotations": annotations}}));
    }

    assert_eq!(column(&succeeds(&project, RUN)["result"]["warned"], "name").len(), 60);
    assert_eq!(column(&succeeds(&project, RUN)["result"]["deleted"], "name").len(), 60);

    assert!(maps.names().iter().all(|name| !name.starts_with("large-")));
}

#[test]
fn a_spelling_that_the_release_called_invalid_is_warned_of_before_it_is_deleted() {
    let Some(kube) = control_plane() else { return };
    let (project, maps) = project(kube);
    let ttls = [("date", "2020-01-17"), ("kept", "forever"), ("minute", "2020-01-17T15:14"), ("warned", "1ms")];
    for (name, ttl) in ttls {
        set_ttl(&maps, name, ttl);
    }
    run_as_released(&project);
    assert_eq!(
        warnings(kube, &project),
        ["date InvalidTTL", "kept InvalidTTL", "minute InvalidTTL", "warned TTLExpiring"]
    );

    let result = succeeds(project.copy_script("ttl"), RUN)["result"].take();
    assert_eq!(column(&result["deleted"], "name"), ["warned"]);
    assert_eq!((column(&result["warned"], "name"), &result["invalid"]), (vec!["date", "minute"], &json!([])));
    assert!(warnings(kube, &project).contains(&"date TTLExpiring".into()));

    assert_eq!(column(&succeeds(&project, RUN)["result"]["deleted"], "name"), ["date", "minute"]);
    assert!(maps.get("kept").is_some() && stored(kube, &project, "warned/").is_empty());
}

#[test]
fn a_time_keeps_the_warning_of_the_release_only_if_the_release_could_read_it() {
    let Some(kube) = control_plane() else { return };
    let (project, maps) = project(kube);
    for (name, ttl) in [("full", "2020-01-07T09:05:00Z"), ("unpadded", "2020-1-7T9:05:00Z"), ("weeks", "0w")] {
        set_ttl(&maps, name, ttl);
    }
    run_as_released(&project);
    assert_eq!(warnings(kube, &project), ["full TTLExpiring", "unpadded InvalidTTL", "weeks InvalidTTL"]);

    let result = succeeds(project.copy_script("ttl"), RUN)["result"].take();

    let names = ["deleted", "warned", "invalid"].map(|outcome| column(&result[outcome], "name"));
    assert_eq!(names, [["full"], ["unpadded"], ["weeks"]]);
}

#[test]
fn objects_that_always_fail_cannot_use_up_every_run() {
    let Some(kube) = control_plane() else { return };
    let (project, maps) = project(kube);
    let proxy = Proxy::start(kube);
    let project = project.through(&proxy.kube);
    allow_writes(&project, 2);
    for name in ["a-stuck", "b-stuck", "c-stuck", "d"] {
        set_ttl(&maps, name, "1ms");
    }
    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.body.contains("-stuck"));

    fails(&project, RUN, "b-stuck");
    assert_eq!(column(&fails(&project, RUN, "c-stuck")["result"]["warned"], "name"), ["d"]);
    fails(&project, RUN, "b-stuck");
    assert_eq!(column(&fails(&project, RUN, "c-stuck")["result"]["deleted"], "name"), ["d"]);

    proxy.heal();
    assert_eq!(column(&succeeds(&project, RUN)["result"]["warned"], "name"), ["a-stuck", "b-stuck"]);
}

#[test]
fn under_the_approval_that_its_page_advises_an_object_that_cannot_be_deleted_stops_no_other() {
    let Some(kube) = control_plane() else { return };
    let (project, maps) = project(kube);
    let proxy = Proxy::start(kube);
    let project = project.through(&proxy.kube);
    allow_writes(&project, 1);
    with_advised_approval(&project, "ttl");
    for name in ["a-stuck", "b"] {
        set_ttl(&maps, name, "1ms");
    }
    proxy.inject(Mishap::Status(403), usize::MAX, |request| {
        request.method == "DELETE" && request.path.contains("-stuck")
    });
    for name in ["a-stuck", "b"] {
        assert_eq!(column(&succeeds(&project, RUN)["result"]["warned"], "name"), [name]);
    }

    fails(&project, RUN, "a-stuck");

    assert_eq!(changes(&succeeds(&project, RUN)), ["delete configmaps/b"]);
}
