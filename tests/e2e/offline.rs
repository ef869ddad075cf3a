//! `kubechore test`, and recordings that it replays.

mod replay;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Process, Project, repo_path};

/// Runs `tests` against one chore, and gives each case's failure message, or "" where it passed.
fn failures(chore: &str, script: &str, tests: &str) -> Vec<String> {
    let project = Project::offline();
    project.chore("it", chore, script).write("scripts/it.test.yaml", tests);
    let output = project.cli(&["test", "-o", "json"]);
    let report = output.json();
    output.exits(i32::from(report["failed"] != 0));
    let message = |item: &Value| item["failure"]["message"].as_str().unwrap_or_default().to_owned();
    report["items"].as_array().unwrap().iter().map(message).collect()
}

/// Makes a case of each entry, and asserts that its failure contains the text, or that it passes if that is empty.
#[track_caller]
fn check(chore: &str, script: &str, defaults: &str, cases: &[(&str, &str)]) {
    let listed: Vec<_> = cases.iter().map(|(case, _)| format!("  - {{name: a case, {case}}}\n")).collect();
    let messages = failures(chore, script, &format!("defaults: {{{defaults}}}\ncases:\n{}", listed.concat()));
    assert_eq!(messages.len(), cases.len(), "{messages:?}");
    for ((case, wanted), message) in cases.iter().zip(messages) {
        assert!(
            message.contains(wanted) && message.is_empty() == wanted.is_empty(),
            "{case}\nshould say `{wanted}`:\n{message}"
        );
    }
}

#[test]
fn the_tests_of_every_bundled_and_cookbook_chore_pass() {
    let path = |relative| repo_path(relative).display().to_string();
    let project = Project::offline();
    let bundled = project.cli(&["test", "--scripts", &path("scripts"), "--schedules", &path("schedules")]).success();
    let cookbook = project.cli(&["test", &path("docs/cookbook")]).success();
    for (folder, output) in [("schedules", bundled), ("docs/cookbook", cookbook)] {
        for entry in fs::read_dir(repo_path(folder)).unwrap() {
            let file = entry.unwrap().file_name().into_string().unwrap();
            let chore = file.split('.').next().unwrap();
            assert!(output.stdout.contains(&format!("/{chore}.test.yaml")), "{chore} has no test beside its script");
        }
    }
}

#[test]
fn each_bundled_script_fits_two_screens() {
    for path in fs::read_dir(repo_path("scripts")).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "rhai") {
            let text = fs::read_to_string(&path).unwrap();
            assert!(text.lines().count() <= 130 && text.lines().all(|line| line.chars().count() <= 120), "{path:?}");
        }
    }
}

#[test]
fn the_cookbook_page_shows_the_files_as_they_are_and_they_pass_check() {
    let page = fs::read_to_string(repo_path("docs/cookbook.md")).unwrap();
    let folder = repo_path("docs/cookbook");
    for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
        let is_test = path.to_str().unwrap().ends_with(".test.yaml");
        assert!(is_test || page.contains(&fs::read_to_string(&path).unwrap()), "docs/cookbook.md lacks {path:?}");
    }
    let folder = folder.to_str().unwrap();
    let output = Project::offline().cli(&["check", "--scripts", folder, "--schedules", folder]).success();
    assert!(!output.text().contains("warning:"), "{}", output.text());
}

#[test]
fn each_kind_of_expectation_can_pass_and_fail() {
    let chore = "permissions: [{resource: configmaps, verbs: [create]}, {url: 'https://a.example/', methods: [POST]}]";
    let script = r#"
        kube("configmaps", "default").create(#{metadata: #{name: "a"}, data: #{k: "v"}});
        http::post("https://a.example/hook", #{json: #{count: 1}});
        state::set("key", 1); log::info("done");
        if event.body == "fail" { throw "on purpose"; }
        #{count: 1}"#;
    let map = "kind: ConfigMap, metadata: {name: a}";
    let expectations = [
        (
            "result: {count: 1}, state: {key: 1}, logs: [done], requeue: false, requests: [{body: {count: 1}}]".into(),
            "",
        ),
        (format!("objects: [{{{map}, data: {{k: v}}}}], changes: [{{diff: {{data.k: v}}}}, {{url: '*/hook'}}]"), ""),
        ("result: {count: 2}".into(), "- count: 2\n+ count: 1"),
        ("status: failed".into(), "the run succeeded, but should have failed"),
        ("changes: [{verb: create}]".into(), "+   url: https://a.example/hook"),
        ("changes: [{diff: {data.typo: null}}, {method: POST}]".into(), "no change at this path"),
        ("requests: []".into(), "requests (- expected, + actual)"),
        ("state: {key: null}".into(), "+ key: 1"),
        ("logs: [undone]".into(), "no log line contains `undone`"),
        ("requeue: 1m".into(), "+ false"),
        (format!("objects: [{{{map}, data: {{k: w}}}}]"), "ConfigMap a (- expected"),
        ("objects: [{kind: Pod, metadata: {name: a}}]".into(), "Pod a is missing"),
        (format!("absent: [{{{map}}}]"), "should be absent"),
        ("absent: [{kind: Configmap, metadata: {name: a}}]".into(), "no resource has the kind `Configmap`"),
    ];
    let steps = expectations
        .map(|(expect, wanted): (String, _)| (format!("steps: [{{event: manual, expect: {{{expect}}}}}]"), wanted));
    let mut cases: Vec<_> = steps.iter().map(|(steps, wanted)| (steps.as_str(), *wanted)).collect();
    cases.extend([
        ("steps: [{event: http, body: fail}]", "error: it.rhai:5: Script: on purpose"),
        ("steps: [{event: http, body: fail, expect: {error: {kind: Script, message: purpose, line: 5}}}]", ""),
        ("steps: [{event: http, body: fail, expect: {error: {kind: Denied}}}]", "+ kind: Script"),
        ("dryRun: true, steps: [{event: manual, expect: {requests: [], state: {}, changes: [{name: a}, {method: POST}]}}]", ""),
    ]);
    check(chore, script, "http: [{url: 'https://a.example/hook'}]", &cases);
}

#[test]
fn givens_reach_the_script() {
    let chore = "
params: {cluster: '', credential: ''}
permissions:
  - {resource: policies.example.com, cluster: '${params.cluster}', verbs: [list]}
  - {url: 'https://a.example/', methods: [GET], credential: '${params.credential}'}";
    let script = r#"
        let found = #{now: now(), state: state::get("key")};
        try { found.count = kube("policies.example.com").cluster(params.cluster).count(); } catch (e) { found.count = e.kind; }
        if event.body != () { try { found.reply = http::get(event.body).status; } catch (e) { found.reply = e.kind; } }
        found"#;
    let policy = "objects: [{apiVersion: example.com/v1beta1, kind: Policy, metadata: {name: a}}]";
    let count = |count: &str| format!("{{event: manual, expect: {{result: {{count: {count}}}}}}}");
    let reply =
        |reply: &str| format!("{{event: manual, body: 'https://a.example/', expect: {{result: {{reply: {reply}}}}}}}");
    let failing = "errors: [{resource: policies.example.com, code: 403, times: 1}]";
    let replies =
        "http: [{url: 'https://a.example/', status: 503, times: 1}, {url: 'https://a.example/', error: refused}]";
    check(
        chore,
        script,
        "time: 2030-01-01T00:00:00Z, state: {key: 1}",
        &[
            ("steps: [{advance: 36h}, {event: manual, expect: {result: {now: 2030-01-02T12:00:00Z, state: 1}}}]", ""),
            (&format!("steps: [{}]", count("NotFound")), ""),
            (&format!("resources: [{{name: policies.example.com, kind: Policy}}], steps: [{}]", count("0")), ""),
            (&format!("{policy}, {failing}, steps: [{}, {}]", count("Forbidden"), count("1")), ""),
            (&format!("params: {{cluster: far}}, clusters: {{far: {{{policy}}}}}, steps: [{}]", count("1")), ""),
            (&format!("params: {{cluster: far}}, {policy}, steps: [{}]", count("NotFound")), ""),
            (
                &format!("params: {{credential: key}}, {replies}, steps: [{}, {}]", reply("503"), reply("Unavailable")),
                "",
            ),
            (&format!("steps: [{}]", reply("Unavailable")), "no reply fits GET https://a.example/"),
            ("params: {clutser: far}, steps: [{event: manual}]", "clutser"),
            ("chore: other, steps: [{event: manual}]", "there is no chore `other`"),
        ],
    );
}

#[test]
fn a_watch_step_delivers_what_the_trigger_would_and_nothing_else() {
    let chore = "triggers: [{watch: configmaps, namespace: default, labelSelector: app=web, finalizer: true}]";
    let script = r#"
        if event.object.data?.hold != () { requeue("1m"); }
        [event.object.data?.v, event.old?.data?.v, kube("configmaps", "default").cached().count()]"#;
    let map = "kind: ConfigMap, metadata: {name: a}";
    check(
        chore,
        script,
        "objects: [{kind: ConfigMap, metadata: {name: a, labels: {app: web}}, data: {v: old}}, {kind: ConfigMap, metadata: {name: unwatched}}]",
        &[
            (
                &format!(
                    "steps: [{{event: modified, object: {{{map}, data: {{v: new}}}}, expect: {{result: [new, old, 1]}}}}]"
                ),
                "",
            ),
            ("steps: [{event: deleted, object: a, expect: {result: [old, null, 0]}}]", ""),
            (&format!("steps: [{{event: finalize, object: a, expect: {{absent: [{{{map}}}]}}}}]"), ""),
            (
                &format!(
                    "steps: [{{event: finalize, object: {{{map}, data: {{hold: it}}}}, expect: {{objects: [{{{map}}}]}}}}]"
                ),
                "",
            ),
            ("steps: [{event: unmatched, object: a}]", "still matches its selectors"),
            ("steps: [{event: added, object: {kind: ConfigMap, metadata: {name: b}}}]", "does not match its selectors"),
            (
                "steps: [{event: added, object: {kind: ConfigMap, metadata: {name: b, namespace: x}}}]",
                "watches the namespace",
            ),
            ("steps: [{event: added, object: {kind: Pod, metadata: {name: a}}}]", "it is for configmaps"),
            ("steps: [{event: resync, object: b}]", "has no configmaps `b`"),
            ("steps: [{event: cron}]", "no trigger that gives `cron` events"),
        ],
    );
}

#[test]
fn a_review_stores_what_it_allows_and_a_denial_must_be_expected() {
    let chore = "{triggers: [{validate: configmaps}], permissions: [{resource: configmaps, verbs: [list]}]}";
    let script = r#"if event.operation == "CREATE" && kube("configmaps").count() > 0 { deny("one is enough"); }"#;
    let review = |name: &str, expect: &str| {
        format!("{{event: validate, object: {{kind: ConfigMap, metadata: {{name: {name}}}}}, expect: {{{expect}}}}}")
    };
    let (first, refused) =
        (review("a", ""), "verdict: {message: enough}, absent: [{kind: ConfigMap, metadata: {name: b}}]");
    check(
        chore,
        script,
        "",
        &[
            (&format!("steps: [{first}, {first}, {}]", review("b", refused)), ""),
            (&format!("steps: [{first}, {}]", review("b", "")), "the request was denied: one is enough"),
            (&format!("steps: [{}]", review("a", "verdict: {allowed: false}")), "+ allowed: true"),
            (
                &format!("steps: [{first}, {{event: validate, object: a, operation: DELETE}}]"),
                "not among its `operations`",
            ),
        ],
    );
}

fn two_cases() -> Project {
    let project = Project::offline();
    let tests = "cases:\n- {name: one, steps: [{event: manual}]}\n- name: <two> & \"more\"\n  steps:\n  - {event: manual, expect: {result: 2}}";
    project.chore("it", "", "1").write("scripts/it.test.yaml", tests);
    project
}

#[test]
fn a_failure_names_its_step_and_goes_into_the_junit_report_as_text() {
    let project = two_cases();
    project
        .cli(&["test", "--junit", "report.xml"])
        .exits(1)
        .says("step 1, at scripts/it.test.yaml:5")
        .says("1 passed, 1 failed");
    let report = project.read("report.xml");
    assert!(report.contains(r#"<testsuites tests="2" failures="1""#), "{report}");
    assert!(
        report.contains(r#"name="&lt;two&gt; &amp; &quot;more&quot;""#) && report.contains("- 2\n+ 1</failure>"),
        "{report}"
    );
}

#[test]
fn finding_no_test_is_an_error() {
    Project::offline().cli(&["test"]).exits(1).says("found no *.test.yaml");
    let project = two_cases();
    assert_eq!(project.cli(&["test", "--filter", "one", "-o", "json"]).success().json()["passed"], json!(1));
    project.cli(&["test", "--filter", "three"]).exits(1).says("no file or case has `three`");
    project.cli(&["test", "missing.test.yaml"]).exits(1).says("can't read the file");
    project.write("scripts/it.test.yaml", "case: []").cli(&["test"]).exits(1).says("did you mean `cases`?");
}

#[test]
fn watch_runs_again_after_an_edit() {
    let project = two_cases();
    let watching = Process::spawn(&mut project.command(&["test", "--watch"]));
    watching.await_log("1 passed, 1 failed");
    project.write("scripts/it.rhai", "2");
    watching.await_log("2 passed, 0 failed");
}
