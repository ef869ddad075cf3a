//! The console says what the daemon says, and a confirmation is what happens.

use serde_json::json;

use super::browser::{CONTROL, ENTER};
use super::{MAY_PATCH, id_of, open, wall, workshop};
use crate::support::{eventually, eventually_eq};

const PICKY: &str = "if event.object.data?.state == \"bad\" {\n    throw \"it is bad\";\n}";
const WATCH: &str = "triggers: [{watch: configmaps, namespace: $NS, labelSelector: picky}]";

fn picky(name: &str, state: &str) -> serde_json::Value {
    json!({"metadata": {"name": name, "labels": {"picky": ""}}, "data": {"state": state}})
}

#[test]
fn a_failing_object_is_named_until_it_is_mended_whatever_else_runs_or_is_planned() {
    let Some((kube, project, browser)) = workshop() else { return };
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(picky("first", "bad"));
    let daemon = project.chore("picky", WATCH, PICKY).serve(&[]);
    let failed = daemon.await_run("picky", |run| run["status"] == "failed");
    maps.create(picky("second", "good"));
    daemon.await_run("picky", |run| run["status"] == "succeeded");

    open(&browser, &daemon, "");
    browser.sees(".concerns li", &format!("For configmaps {}/first", project.namespace));
    browser.sees(".concerns li", "it is bad");
    browser.sees(".concerns time", "");
    browser.sees(".chore .badge.bad", "failing");
    browser.sees(".activity", "failed in");

    browser.click(".concerns a.name", "picky");
    browser.click("button", "Plan");
    browser.click("button", "Plan a request");
    browser.sees(".attempt [role=alert]", "picky.rhai:1");
    browser.sees(".failing", "/first");
    assert_eq!(browser.texts(".sources .marked"), ["    throw \"it is bad\";"]);

    open(&browser, &daemon, &format!("runs/{}", id_of(&failed)));
    browser.sees("aside", "Its retry was due at");
    browser.click("aside a", "See the latest attempt");
    browser.sees("aside", "It still fails");

    maps.patch("first", json!({"data": {"state": "good"}}));
    open(&browser, &daemon, "chores/picky");
    browser.sees(".past", "Nothing is failing now. A run failed");
    assert_eq!(browser.texts(".sources .marked, .failing"), [""; 0]);
}

#[test]
fn skipped_slots_hide_no_failure_and_a_callers_bad_body_is_none() {
    let Some((_, project, browser)) = workshop() else { return };
    let slow = "let start = now(); while now() - start < duration(\"1500ms\") {} throw \"late\"";
    project.chore("slow", "triggers: [{cron: '@every 1s'}]", slow).chore("strict", "{}", "duration(event.body)");
    let daemon = project.chore("once", "{}", "throw 1").chore("twice", "{}", "throw 1").serve(&[]);
    for chore in ["strict", "strict", "once", "twice", "twice"] {
        assert_eq!(daemon.run(chore, "\"soon\"").status, 422);
    }
    open(&browser, &daemon, "?show=attention");
    browser.sees(".concerns li", "slowfailing");
    browser.sees(".concerns li", "slowbehindbegan");
    assert_eq!(browser.texts(".chores .row-link"), ["slow", "twice"]);
}

#[test]
fn a_run_that_was_confirmed_as_a_plan_is_refused_once_it_would_be_real() {
    let Some((kube, project, browser)) = workshop() else { return };
    let daemon = project.write("schedules/paint.yaml", &format!("dryRun: true\n{MAY_PATCH}")).serve(&[]);
    open(&browser, &daemon, "chores/paint");
    browser.click("button.primary", "Run");
    browser.sees("dialog", "Nothing is changed");
    project.write("schedules/paint.yaml", MAY_PATCH);
    eventually_eq("the edit", false, || daemon.chore("paint")["dryRun"].take());
    browser.click("dialog button", "Run");
    browser.sees(".attempt [role=alert]", "Not startedNothing was done: paint has been edited");
    assert_eq!((wall(kube, &project), daemon.runs("paint").len()), (json!("white"), 0));

    browser.click("button", "Body");
    browser.type_in("textarea", r#"{"colour": "blue"}"#);
    browser.click("button", "Body (set)");
    browser.click("button.primary", "Run");
    browser.sees("dialog", "blue");
    browser.click("dialog button", "Run");
    eventually_eq("the wall", "blue", || wall(kube, &project));
}

#[test]
fn a_plan_says_so_when_it_is_of_other_code_than_the_page_shows() {
    let Some((_, project, browser)) = workshop() else { return };
    let daemon = project.serve(&["--config=config.yaml"]);
    open(&browser, &daemon, "chores/paint");
    browser.click("button", "Plan");
    browser.sees(".record-head", daemon.chore("paint")["version"].as_str().unwrap());
    project.write("scripts/paint.rhai", "if true {\n    1\n");
    browser.sees(".attempt", "Not of the latest edit");
    browser.sees(".sources .marked", "1");
    project.write("scripts/paint.rhai", "2");
    browser.sees(".attempt", "Out of date");

    open(&browser, &daemon, "scratchpad");
    browser.click("button", "Plan");
    browser.sees(".record-head", "Plan succeeded");
    browser.type_in("textarea", " ");
    browser.sees(".attempt", "The script above has been edited since");
}

#[test]
fn results_of_any_size_stay_readable_and_an_error_comes_into_view() {
    let Some((_, project, browser)) = workshop() else { return };
    let daemon = project.serve(&["--config=config.yaml"]);
    open(&browser, &daemon, "scratchpad");
    let submit = |source: &str| {
        browser.type_in("textarea", &format!("{CONTROL}a"));
        browser.type_in("textarea", &format!("{source}{CONTROL}{ENTER}"));
    };
    let is_modest =
        || browser.eval("document.body.scrollHeight < 3000 && document.querySelectorAll('main *').length < 20000");

    submit(r#""one\ntwo""#);
    eventually_eq("the lines", ["one", "two"], || browser.texts(".attempt .line"));
    submit(r#"let text = ""; text.pad(524288, "x"); text"#);
    browser.sees(".attempt .line", "522,290 more characters");
    assert_eq!(is_modest(), true);
    submit("let all = []; for n in 0..50000 { all.push(#{ n: n }); } all");
    browser.click(".attempt .more", "Show 1000 more");
    browser.sees(".attempt .more", "148,802 lines");
    assert_eq!(is_modest(), true);
    submit(r#"let text = "start "; text.pad(100000, "x"); throw text"#);
    browser.sees(".attempt [role=alert] .message", "start xxx");

    browser.eval("scrollTo(0, 0)");
    submit(&format!("{}throw \"at last\"", "1;\n".repeat(59)));
    browser.sees(".attempt [role=alert]", "at last");
    let in_view = "(({top, bottom}) => top >= 0 && bottom <= innerHeight)(document.querySelector('.attempt [role=alert]').getBoundingClientRect())";
    eventually("the error to be in view", || browser.eval(in_view) == true);
}

#[test]
fn a_failure_that_is_being_read_keeps_its_recording_while_others_pour_in() {
    let Some((_, project, browser)) = workshop() else { return };
    let daemon = project.chore("picky", "{}", "throw `no ${event.body}`").serve(&[]);
    daemon.run("picky", 0);
    let second = daemon.run("picky", 1).json();
    open(&browser, &daemon, &format!("runs/{}", id_of(&second)));
    browser.sees("button", "Download");
    (2..70).for_each(|number| _ = daemon.run("picky", number));
    browser.click("button", "Download");
    let file = browser.downloaded(&format!("picky-{}.test.yaml", id_of(&second)));
    eventually("the download", || std::fs::read_to_string(&file).is_ok_and(|text| text.contains("no 1")));

    open(&browser, &daemon, &format!("runs/{}", id_of(&daemon.runs("picky")[10])));
    browser.click("aside a", "Another run that failed at this line");
    browser.sees("button", "Download");
}

#[test]
fn a_scratchpad_run_shows_its_script_and_its_recording_replays() {
    let Some((_, project, browser)) = workshop() else { return };
    let daemon = project.serve(&["--config=config.yaml"]);
    let script = format!(
        "let wall = kube(\"configmaps\", \"{}\").get(\"wall\");\nkube(\"secrets\", \"a\").get(wall.data.colour)",
        project.namespace
    );
    let run = daemon.api.post("/v1/eval", script).json();
    open(&browser, &daemon, &format!("runs/{}", id_of(&run)));
    browser.sees("[aria-label=Script] .line", "let wall");
    browser.sees("[aria-label=Script] .marked", "get(wall.data.colour)");
    project.write("replay.test.yaml", &daemon.api.get(&format!("/v1/runs/{}/recording", id_of(&run))).body);
    assert_eq!(run["error"]["kind"], "Denied");
    project.cli(&["test", "replay.test.yaml"]).success().says("1 passed");
}
