//! `new`, `check`, `definitions` and `completions`.

use serde_json::{Value, json};

use crate::support::{Project, control_plane, repo_path};

mod examples;

/// The file, line and severity of each problem.
fn places(report: &Value) -> Vec<String> {
    let place = |problem: &Value| format!("{}:{} {}", problem["file"], problem["line"], problem["severity"]);
    report["problems"].as_array().unwrap().iter().map(|problem| place(problem).replace('"', "")).collect()
}

#[test]
fn each_kind_of_new_chore_passes_its_check_and_its_test() {
    let starts: [&[&str]; 11] = [
        &["plain"],
        &["sites", "--operator", "websites.v1beta1.example.com"],
        &["push", "--hook", "github"],
        &["null", "--hook", "token"],
        &["true", "--cron", "*/5 * * * *"],
        &["pods", "--watch", "pods"],
        &["nodes", "--watch", "nodes"],
        &["shoots", "--watch", "shoots.v1beta1.core.gardener.cloud"],
        &["123", "--validate", "deployments.apps"],
        &["spaces", "--validate", "namespaces"],
        &["policies", "--validate", "policies.example.com"],
    ];
    let project = Project::offline();
    let folders = ["--scripts", "chores", "--schedules", "chores"];
    for start in starts {
        project.cli(&[&["new"], start, &folders].concat()).success();
    }
    project.cli(&[&["check"], &folders[..]].concat()).success().says("11 chores: 0 errors, 0 warnings");
    project.cli(&[&["test"], &folders[..]].concat()).success().says("17 passed");
}

#[test]
fn a_new_chore_from_any_recipe_passes_its_check_and_its_test_under_its_own_name() {
    let files = repo_path("docs/cookbook").read_dir().unwrap().map(|file| file.unwrap().file_name());
    let project = Project::offline();
    let mut count = 0;
    for recipe in files.filter_map(|file| Some(file.to_str()?.strip_suffix(".rhai")?.to_owned())) {
        project.cli(&["new", &format!("my-{recipe}"), "--from", &recipe]).success();
        assert!(!project.read(&format!("scripts/my-{recipe}.rhai")).contains("import "));
        count += 1;
    }
    project.cli(&["check"]).success().says(&format!("{count} chores: 0 errors, 0 warnings"));
    project.cli(&["test"]).success().says("my-inventory.test.yaml").says(" 0 failed");
    project.cli(&["new", "a", "--from", "prune"]).exits(2).says("prune-pods");
}

#[test]
fn new_writes_nothing_over_a_file_or_for_a_bad_argument() {
    let project = Project::offline();
    project.write("schedules/mine.yml", "description: mine");
    project.cli(&["new", "mine"]).exits(1).says("exists already");
    project.cli(&["new", "../up"]).exits(2);
    project.cli(&["new", "a", "--cron", "61 * * * *"]).exits(2);
    project.cli(&["new", "a", "--watch", "deploy"]).exits(2).says("write `deployments.apps`");
    project.cli(&["new", "a", "--watch", "pods", "--cron", "@daily"]).exits(2);
    assert_eq!(project.path("scripts").read_dir().unwrap().count(), 0);
    assert_eq!(project.read("schedules/mine.yml"), "description: mine");
}

#[test]
fn check_reports_every_problem_once_with_its_line_and_a_hint() {
    let project = Project::offline();
    project.chore("a", "params: {limit: 1}", "import \"lib\" as lib;\nlet total = params.limti;\ntotl + 1");
    project.chore("b", "description: b\ntrigers: []", "import \"lib\" as lib;\nnwo()");
    project.write("scripts/lib.rhai", "fn f(spec) { spec.default }").write("scripts/unused.rhai", "let = 1;");

    let report = project.cli(&["check", "-o", "json"]).exits(1).json();
    let expected = [
        "scripts/a.rhai:2 warning",
        "scripts/a.rhai:3 error",
        "scripts/b.rhai:2 error",
        "schedules/b.yaml:2 error",
        "scripts/lib.rhai:1 error",
        "scripts/unused.rhai:1 error",
    ];
    assert_eq!(places(&report), expected);

    let excerpt = "\
error: there is no variable `totl`
 --> scripts/a.rhai:3:1
  |
3 | totl + 1
  | ^^^^
  |
  = help: did you mean `total`?
";
    project.cli(&["check", "a"]).exits(1).says(excerpt).says("1 chore: 2 errors, 1 warning");
}

#[test]
fn a_warning_fails_a_check_unless_it_is_allowed() {
    let project = Project::offline();
    project.chore("a", "{}", r#"kube("pods", "web").delete("a")"#);
    project.cli(&["check"]).exits(1).says("{resource: pods, verbs: [delete], namespaces: [web]}");
    project.cli(&["check", "--allow-warnings"]).success().says("1 warning");
}

#[test]
fn checking_nothing_is_no_success() {
    let project = Project::offline();
    project.cli(&["check"]).exits(1).says("kubechore new");
    project.chore("nightly", "{}", "1");
    project.cli(&["check", "nigthly"]).exits(2).says("did you mean `nightly`?");
    project.cli(&["check", "--live"]).exits(1);
}

#[test]
fn the_bundled_chores_pass_their_check() {
    let folder = |name| crate::support::repo_path(name).display().to_string();
    Project::offline().cli(&["check", "--scripts", &folder("scripts"), "--schedules", &folder("schedules")]).success();
}

#[test]
fn a_live_check_finds_missing_resources_and_rights() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("fine", "permissions: [{resource: pods, verbs: [list]}]", r#"kube("pods").count()"#);
    project.chore("absent", "triggers:\n  - watch: gadgets.absent.example.com", "1");
    project.cli(&["check"]).success();
    project.cli(&["check", "--live", "fine"]).success();

    let report = project.cli(&["check", "--live", "-o", "json"]).exits(1).json();
    assert_eq!(places(&report), ["schedules/absent.yaml:2 warning"]);
    let powerless = project.through(&kube.service_account(&project.namespace, "powerless"));
    powerless.cli(&["check", "--live", "fine"]).exits(1).says("schedules/fine.yaml").says("pods");
}

#[test]
fn definitions_cover_scripts_and_each_kind_of_yaml() {
    let project = Project::offline();
    project.cli(&["definitions"]).success();
    assert!(project.read(".rhai/definitions/http.d.rhai").contains("fn get(url: string, options: map) -> map;"));
    for (name, key) in [("chore", "triggers"), ("test", "cases"), ("config", "credentials")] {
        let schema: Value = serde_json::from_str(&project.read(&format!(".rhai/schemas/{name}.schema.json"))).unwrap();
        assert_ne!(schema["properties"][key], json!(null), "{name}");
    }
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Project::offline().cli(&["completions", shell]).success().says("allow-warnings");
    }
}
