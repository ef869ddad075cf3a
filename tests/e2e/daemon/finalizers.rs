//! `finalizer: true` and the release command.

use super::*;
use crate::support::{Api, control_plane};

const OURS: &str = "kubechore.dev/keeper";

fn await_finalizers(maps: &Api, name: &str, expected: Value) {
    eventually_eq("the finalizers", expected, || maps.get(name).unwrap()["metadata"]["finalizers"].clone());
}

#[test]
fn an_object_goes_only_after_a_finalize_run_succeeds_and_other_finalizers_stay() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    maps.patch("a", json!({"metadata": {"finalizers": ["example.com/other"]}}));
    let script =
        format!(r#"if event.type == "finalize" && event.object.data.n == "0" {{ throw "not yet"; }} {DESCRIBE}"#);
    project.chore("keeper", &watching("finalizer: true, ownWrites: true, events: [added, deleted]"), &script);
    let daemon = project.serve(&[]);
    await_finalizers(&maps, "a", json!(["example.com/other", OURS]));
    maps.delete("a");
    daemon.await_run("keeper", |run| run["status"] == "failed" && run["attempt"] == 2);
    await_finalizers(&maps, "a", json!(["example.com/other", OURS]));
    maps.patch("a", set_n(1));
    await_finalizers(&maps, "a", json!(["example.com/other"]));
    maps.patch("a", json!({"metadata": {"finalizers": null}}));
    await_results(&daemon, "keeper", &["added a 0", "finalize a 1", "deleted a 1"]);
}

#[test]
fn leaving_the_selector_releases_the_finalizer_also_during_downtime() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    project.chore("keeper", &watching("finalizer: true"), DESCRIBE);
    let daemon = project.serve(&[]);
    for name in ["live", "down", "doomed"] {
        maps.create(named(name));
        await_finalizers(&maps, name, json!([OURS]));
    }
    let unlabel = json!({"metadata": {"labels": null}});
    maps.patch("live", unlabel.clone());
    await_finalizers(&maps, "live", Value::Null);
    daemon.kill();
    maps.patch("down", unlabel);
    maps.delete("doomed");
    let daemon = project.serve(&[]);
    await_finalizers(&maps, "down", Value::Null);
    for event in ["unmatched down 0", "finalize doomed 0", "deleted doomed 0"] {
        daemon.await_run("keeper", |run| run["result"] == event);
    }
}

#[test]
fn release_takes_off_the_named_chores_finalizer_and_no_other() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let all = json!([OURS, "example.com/other", "kubechore.dev/second"]);
    maps.create(json!({"metadata": {"name": "a", "finalizers": all}}));
    let release = |args: &[&str]| project.cli(&[&["release", "--in-namespace", &project.namespace], args].concat());
    release(&["keeper", "--resource", "configmaps", "--dry-run"]).success().says("1 finalizers would be released");
    await_finalizers(&maps, "a", all);
    release(&["keeper"]).says(OURS);
    await_finalizers(&maps, "a", json!(["example.com/other", "kubechore.dev/second"]));
    release(&["--all", "--resource", "configmaps", "--resource", "absent.example.com"]).success();
    await_finalizers(&maps, "a", json!(["example.com/other"]));
}

#[test]
fn a_deletion_is_not_lost_behind_the_chores_own_write() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let terms = format!(
        "limits: {{timeout: 5m}}\npermissions: [{}, {{resource: configmaps, verbs: [get, update]}}]",
        gate.grant()
    );
    let script = format!(
        r#"if event.type == "added" {{ {} kube("configmaps", "$NS").update("a", |map| {{ map.data.n = "1"; map }}); {} }}"#,
        gate.wait(),
        gate.wait()
    );
    let _daemon =
        project.chore("keeper", &(watching("finalizer: true, events: [added]") + terms.as_str()), &script).serve(&[]);
    gate.await_arrivals(1);
    maps.delete("a");
    gate.open();
    eventually("the object to go", || maps.get("a").is_none());
}
