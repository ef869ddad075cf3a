//! A folder of chores on its way into a cluster: `kubechore manifests`, and kustomize.

use serde_json::{Value, json};

use crate::chart::Release;
use crate::reload::await_result;
use crate::support::{Daemon, Kube, Project, control_plane, eventually, tool, yaml_documents};

const PERMISSIONS: &str =
    "permissions: [{resource: pods, verbs: [list], namespaces: [$NS]}, {resource: nodes, verbs: [get]}]";

fn names(objects: &[Value]) -> Vec<String> {
    objects.iter().map(|object| format!("{} {}", object["kind"], object["metadata"]["name"]).replace('"', "")).collect()
}

/// A daemon that has only the ConfigMaps.
fn serve_config_maps(project: &Project) -> Daemon {
    project.serve(&["--config-maps=kubechore.dev/chores=true", "--schedules=none"])
}

fn apply(kube: &Kube, project: &Project, yaml: &str) {
    project.write("applied.yaml", yaml);
    kube.kubectl(&["apply", "--filename", project.path("applied.yaml").to_str().unwrap()]).success();
}

fn problems(daemon: &Daemon) -> String {
    daemon.api.get("/v1/status").ok()["problems"].to_string()
}

#[test]
fn the_output_is_stable_and_has_the_files_and_only_the_chores_rights() {
    let project = Project::offline();
    let (awkward, test) =
        ("\t// <é> \u{2028}  \nimport \"lib\" as lib;\n\n1  \n\n", "cases: [{name: a, steps: [{event: manual}]}]");
    project.chore("a", PERMISSIONS, awkward).chore("b", "rehearse: true", "1").write("scripts/lib.rhai", "fn f() {}");
    project.write("scripts/a.test.yaml", test).write("scripts/b.test.yaml", test);
    let printed = project.cli(&["manifests", "-n", "ops", "--name", "team"]).success();
    assert_eq!(printed.stderr, "");
    assert_eq!(project.cli(&["manifests", "-n", "ops", "--name", "team"]).stdout, printed.stdout);

    let objects = yaml_documents(&printed.stdout);
    let roles = ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]
        .map(|kind| format!("{kind} kubechore:ops:chores:team"));
    assert_eq!(names(&objects), [&roles[..], &["ConfigMap kubechore-chores-team".into()]].concat());
    assert_eq!(objects[0]["rules"], json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]));
    assert_eq!(objects[2]["rules"], json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]));
    let files = objects[4]["data"].as_object().unwrap();
    assert_eq!(Vec::from_iter(files.keys()), ["a.rhai", "a.yaml", "b.rhai", "b.test.yaml", "b.yaml", "lib.rhai"]);
    assert_eq!(files["a.rhai"], awkward);
    let roles_only = project.cli(&["manifests", "-n", "ops", "--name", "team", "--roles-only"]).success();
    assert_eq!(yaml_documents(&roles_only.stdout), objects[..4]);
}

#[test]
fn a_folder_that_is_broken_or_empty_prints_nothing() {
    let project = Project::offline();
    let refuses = |flags: &[&str], words: &str| {
        assert_eq!(project.cli(&[&["manifests"], flags].concat()).exits(1).says(words).stdout, "")
    };
    refuses(&[], "no chore file");
    project.chore("good", "", "1").chore("bad", "", "let = ;");
    refuses(&["--allow-warnings"], "bad.rhai:1");
    project.chore("bad", "", r#"kube("pods").list()"#);
    refuses(&[], "--allow-warnings");
    project.cli(&["manifests", "--allow-warnings"]).success().says("no permission");
    project.write("scripts/my lib.rhai", "");
    refuses(&["--allow-warnings"], "can't be a key");
    project.cli(&["manifests", "--name", "a:b"]).exits(2);
    project.cli(&["manifests", "-n", "a:b"]).exits(2);
}

#[test]
fn it_says_which_chart_value_a_chore_needs() {
    let project = Project::offline();
    project.chore("policy", "triggers: [{validate: pods}]", "1").chore(
        "versions",
        "triggers: [{convert: sites.example.com}]",
        "1",
    );
    project.chore("far", "triggers: [{watch: pods, cluster: garden, finalizer: true}]", "1");
    project.chore("push", "triggers: [{hook: {signature: github, credential: github}}]", "1");
    let printed = project.cli(&["manifests"]).success();
    for note in [
        "policy, versions: admission and conversion need the chart value webhook.always=true",
        "hooks.always=true",
        "push: a credential",
        "far: another cluster",
        "kubechore release",
    ] {
        assert!(printed.stderr.contains(note), "{}", printed.stderr);
    }
    assert!(printed.stdout.contains("customresourcedefinitions") && !printed.stdout.contains("- pods"));
}

#[test]
fn neither_manifests_nor_rbac_names_a_role_of_the_chart() {
    let holder = json!({"source": "1", "triggers": [{"watch": "services", "finalizer": true}]});
    let Some(release) = Release::new(Project::offline(), json!({"chores": {"holder": holder}})) else { return };
    let (of_the_chart, project) = (names(&release.render()), Project::offline());
    project.chore("a", PERMISSIONS, "1");
    for command in [
        &["rbac", "--kubernetes-auth"][..],
        &["manifests"],
        &["manifests", "--name=viewer"],
        &["manifests", "--name=release"],
    ] {
        let printed = names(&yaml_documents(&project.cli(command).success().stdout));
        assert!(!printed.is_empty() && printed.iter().all(|name| !of_the_chart.contains(name)), "{printed:?}");
    }
}

#[test]
fn a_large_folder_is_split_and_neither_half_an_apply_nor_a_left_over_part_counts() {
    let Some(kube) = tool("kubectl").and(control_plane()) else { return };
    let project = Project::on(kube);
    let padded = |result: u32, lines: usize| format!("{}{result}", "// <a> && <b>\n".repeat(lines));
    let print = || project.cli(&["manifests"]).success().stdout;
    for name in ["a", "b", "c"] {
        project.chore(name, "", &padded(1, 4000));
    }
    assert_eq!(
        names(&yaml_documents(&print())),
        ["", ".2", ".3"].map(|part| format!("ConfigMap kubechore-chores-custom{part}"))
    );
    apply(kube, &project, &print());
    let daemon = serve_config_maps(&project);
    await_result(&daemon, "c", 1);

    // This pushes every chore into the next part.
    let shifted = project.chore("0", "", &padded(0, 4000)).cli(&["manifests"]).success().stdout;
    apply(kube, &project, shifted.split("\n---\n").next().unwrap());
    eventually("the warning", || problems(&daemon).contains("not all of one revision"));
    assert_eq!((daemon.run("a", "").status, daemon.run("0", "").status), (200, 404));
    apply(kube, &project, &shifted);
    await_result(&daemon, "0", 0);

    for name in ["0", "a", "b", "c"] {
        project.chore(name, "", "2");
    }
    apply(kube, &project, &print());
    await_result(&daemon, "c", 2);
    assert!(problems(&daemon).contains("left over") && !daemon.logs().contains("chore removed"));
    kube.api("configmaps", &project.namespace).delete("kubechore-chores-custom");
    eventually("the chores to go", || daemon.chore("c").is_null());
}

#[test]
fn a_kustomize_folder_is_a_folder_of_chores_and_hashed_twins_draw_advice() {
    let Some(kube) = tool("kubectl").and(control_plane()) else { return };
    let project = Project::on(kube);
    let generate = |result: &str, options: &str| {
        let kustomization = format!(
            "namespace: $NS\nresources: [account.yaml]\npatches: [{{path: label.yaml, target: {{name: a}}}}]\nconfigMapGenerator:\n- name: chores\n  files: [a.yaml, a.rhai]\n  \
             options: {{labels: {{kubechore.dev/chores: 'true'}}, {options}}}\n"
        );
        project.write("all/kustomization.yaml", &kustomization).write("all/a.yaml", "{}").write("all/a.rhai", result);
        project.write("all/label.yaml", "- {op: add, path: /metadata/labels, value: {a: b}}");
        project.write("all/account.yaml", "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: a}");
        kube.kubectl(&["apply", "--kustomize", project.path("all").to_str().unwrap()]).success();
    };
    generate("1", "");
    project.cli(&["check", "--scripts=all", "--schedules=all"]).success().says("1 chore: 0 errors, 0 warnings");
    let (daemon, maps) = (serve_config_maps(&project), kube.api("configmaps", &project.namespace));
    await_result(&daemon, "a", 1);

    generate("2", "");
    eventually("the advice", || problems(&daemon).contains("disableNameSuffixHash"));
    let hashed = Vec::from_iter(maps.names().into_iter().filter(|name| name.starts_with("chores-")));
    await_result(
        &daemon,
        "a",
        maps.get(&hashed[1]).unwrap()["data"]["a.rhai"].as_str().unwrap().parse::<u32>().unwrap(),
    );
    generate("3", "disableNameSuffixHash: true");
    hashed.iter().for_each(|name| maps.delete(name));
    await_result(&daemon, "a", 3);
    assert_eq!(problems(&daemon), "[]");
}

#[test]
fn a_chore_that_is_called_kustomization_stays_one() {
    let project = Project::offline();
    project.chore("kustomization", "triggers:\n- watch: pods\n  namespace: a\n", "1");
    project.cli(&["check"]).success().says("1 chore");
}
