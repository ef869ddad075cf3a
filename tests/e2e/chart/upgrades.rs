//! `helm upgrade` over a ConfigMap that has been edited by hand.

use serde_json::{Value, json};

use super::{CHORES, Release, discard_edit};
use crate::support::{Api, Kube, Project, control_plane, repo_path};

fn installed() -> Option<(&'static Kube, Release, Api)> {
    let kube = control_plane()?;
    let chores = json!({"a": {"source": "1\n"}, "b": {"source": "1\n"}, "c": {"source": "1\n"}});
    let release = Release::new(Project::on(kube), json!({"chores": chores}))?;
    release.deploy(kube);
    let maps = kube.api("configmaps", &release.project.namespace);
    Some((kube, release, maps))
}

fn files(maps: &Api) -> Value {
    maps.get(CHORES).unwrap()["data"].take()
}

#[test]
fn an_upgrade_keeps_what_was_edited_added_and_removed_and_changes_the_rest() {
    let Some((kube, mut release, maps)) = installed() else { return };
    let pod = || kube.api("deployments.apps", &release.project.namespace);
    let (deployments, edit) = (pod(), "// \"{{ odd }}\" \t\r\n---\né\n\n");
    let before = deployments.get("kubechore").unwrap();
    let uid = maps.patch(CHORES, json!({"data": {"a.rhai": edit, "zz.rhai": edit, "c.yaml": null}}))["metadata"]["uid"]
        .take();

    let upgrade = release.set(json!({"chores": {"a": {"source": "2\n"}, "b": {"source": "2\n"}}})).deploy(kube);
    upgrade.says("a.rhai: kept, so THE CHART'S CHANGE").says("zz.rhai: kept").says("c.yaml: stays removed");
    release.deploy(kube).says("a.rhai: kept");
    let data = files(&maps);
    assert_eq!(
        json!([data["a.rhai"], data["zz.rhai"], data["b.rhai"], data["c.yaml"]]),
        json!([edit, edit, "2\n", null])
    );
    assert_eq!(maps.get(CHORES).unwrap()["metadata"]["uid"], uid);
    assert_eq!(deployments.get("kubechore").unwrap()["spec"]["template"], before["spec"]["template"]);
}

#[test]
fn the_chart_takes_a_file_back_once_its_edit_is_undone_adopted_or_discarded() {
    let Some((kube, mut release, maps)) = installed() else { return };
    maps.patch(
        CHORES,
        json!({"data": {"a.rhai": "undone", "b.rhai": "adopted", "c.rhai": "discarded", "d.rhai": "mine"}}),
    );
    maps.patch(CHORES, json!({"data": {"a.rhai": "1\n"}}));
    release.set(json!({"chores": {"b": {"source": "adopted"}}})).deploy(kube);

    let newer = json!({"source": "2\n"});
    release.set(json!({"chores": {"a": newer, "b": newer, "c": newer}}));
    discard_edit(&maps, "c.rhai");
    release.deploy(kube).says("c.rhai: your edit was discarded");
    let data = files(&maps);
    assert_eq!([&data["a.rhai"], &data["b.rhai"], &data["c.rhai"], &data["d.rhai"]], ["2\n", "2\n", "2\n", "mine"]);
    assert_eq!(maps.names(), [CHORES, "kubechore-config"]);

    maps.patch(CHORES, json!({"data": {"a.rhai": "undone", "c.rhai": "again"}}));
    maps.patch(CHORES, json!({"data": {"a.rhai": "2\n"}}));
    release.set(json!({"chores": {"a": {"source": "3\n"}}})).deploy(kube).says("c.rhai: kept");
    assert_eq!(files(&maps)["a.rhai"], "3\n");
    kube.helm(&["uninstall", "kubechore", "--namespace", &release.project.namespace]).success();
    assert_eq!(maps.names(), [""; 0]);
}

#[test]
fn a_chore_that_is_turned_off_stops_though_its_file_was_edited() {
    let Some((kube, mut release, maps)) = installed() else { return };
    maps.patch(CHORES, json!({"data": {"a.yaml": "description: mine"}}));
    release.set(json!({"chores": {"a": {"enabled": false}}})).deploy(kube).says("saved as a.yaml.off");
    let data = files(&maps);
    assert_eq!((&data["a.yaml"], &data["a.yaml.off"]), (&Value::Null, &json!("description: mine")));
}

#[test]
fn a_script_that_was_edited_before_it_had_libraries_stays_and_so_does_an_edited_library() {
    let Some((kube, mut release, maps)) = installed() else { return };
    maps.patch(CHORES, json!({"data": {"migrate.rhai": "\"as edited\""}}));
    release.set(json!({"chores": {"copy": {"script": "migrate.rhai"}}})).deploy(kube);
    let library = std::fs::read_to_string(repo_path("scripts/migrate.leftovers.rhai")).unwrap();
    assert_eq!([&files(&maps)["migrate.rhai"], &files(&maps)["migrate.leftovers.rhai"]], ["\"as edited\"", &library]);

    maps.patch(CHORES, json!({"data": {"migrate.leftovers.rhai": "// mine"}}));
    release.deploy(kube).says("migrate.leftovers.rhai: kept");
    assert_eq!(files(&maps)["migrate.leftovers.rhai"], "// mine");
}
