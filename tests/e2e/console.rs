//! The console in headless Chromium. Each test also fails on an uncaught exception or a breach of the page's policy.

use serde_json::json;

use self::browser::{Browser, CONTROL, ENTER, ESCAPE, TAB};
use crate::api::sign_in::{account, view};
use crate::support::{Daemon, Kube, Project, control_plane, eventually, eventually_eq, free_port};

mod acting;
pub mod browser;
mod objects;
mod outages;
mod sessions;
mod truth;

const MAY_PATCH: &str = "permissions: [{resource: configmaps, verbs: [get, list, patch], namespaces: [$NS]}]";
const PAINT: &str = r#"// Paints the wall.
let colour = event.body?.colour ?? "green";
kube("configmaps", "$NS").patch("wall", #{ data: #{ colour: colour } });
log::info(`painted ${colour}`, #{ colour: colour });
if colour.contains("<") { throw colour; }
#{ painted: colour }"#;

/// A project with the chore `paint` and the ConfigMap that it changes.
fn workshop() -> Option<(&'static Kube, Project, Browser)> {
    let kube: &Kube = control_plane()?;
    let (browser, project) = (Browser::start()?, Project::on(kube));
    let yaml = format!("description: Paint it\nparams: {{coats: 2}}\ntriggers: [{{cron: '0 3 * * *'}}]\n{MAY_PATCH}");
    project.chore("paint", &yaml, PAINT).write("config.yaml", &format!("adhoc: {{{MAY_PATCH}}}"));
    kube.api("configmaps", &project.namespace)
        .create(json!({"metadata": {"name": "wall"}, "data": {"colour": "white"}}));
    Some((kube, project, browser))
}

fn wall(kube: &Kube, project: &Project) -> serde_json::Value {
    kube.api("configmaps", &project.namespace).get("wall").unwrap()["data"]["colour"].take()
}

fn id_of(run: &serde_json::Value) -> &str {
    run["id"].as_str().unwrap()
}

pub fn open(browser: &Browser, daemon: &Daemon, path: &str) {
    browser.visit(&format!("{}/#token={}", daemon.api.url, daemon.api.token.as_ref().unwrap()));
    browser.sees(".connection", "Live");
    browser.visit(&format!("{}/#/{path}", daemon.api.url));
}

#[test]
fn a_token_signs_in_by_form_or_link_and_leaves_no_trace_in_the_address() {
    let Some((_, project, browser)) = workshop() else { return };
    let daemon = project.serve(&[]);

    browser.visit(&format!("{}/#/chores/paint", daemon.api.url));
    browser.type_in("#token", &format!("wrong{ENTER}"));
    browser.sees("[role=alert]", "token is wrong");
    browser.type_in("#token", &format!("{}{ENTER}", Daemon::TOKEN));
    browser.sees("h1", "paint");
    browser.call("/refresh", json!({}));
    browser.sees("h1", "paint");
    browser.click("[aria-label='Sign out']", "");
    browser.sees("h1", "Sign in");

    browser.visit(&format!("{}/#token={}", daemon.api.url, Daemon::TOKEN));
    browser.sees("h1", "paint");
    assert_eq!(browser.eval("location.hash + document.cookie"), "#/chores/paint");
    let is_time = "Object.entries(localStorage).map(([key, value]) => [key, Date.parse(value) > 0])";
    assert_eq!(browser.eval(is_time), json!([["kubechore.signedOut", true]]));
    let tab = browser.call("/window/new", json!({"type": "tab"}));
    browser.call("/window", json!({"handle": tab["handle"]}));
    browser.visit(&format!("{}/#/chores/paint", daemon.api.url));
    browser.sees("h1", "paint");
    project.write("token", "rotated");
    browser.sees("h1", "Sign in");
}

#[test]
fn the_overview_shows_states_watches_and_the_leader_and_follows_edits_with_no_reload() {
    let Some((_, project, browser)) = workshop() else { return };
    project.chore("early", "triggers: [{watch: gadgets.absent.example.com}]", "1");
    project.chore("seen", "triggers: [{watch: configmaps, namespace: $NS, fieldSelector: metadata.name=wall}]", "1");
    let daemon = project.serve(&["--identity=replica-a"]);
    open(&browser, &daemon, "");
    browser.eval("window.unreloaded = true");

    browser.sees(".tiles", "replica-a");
    browser.sees(".tiles", "1 of 2 healthy");
    browser.sees(".concerns", "gadgets.absent.example.com");
    browser.sees(".trigger", "at 03:00");
    browser.sees(".health", "1 object");
    browser.sees(".next time", "in ");
    browser.sees(".strip a.succeeded", "");

    project.write("scripts/paint.rhai", "1;\nlet = ;");
    browser.sees(".concerns", "Its last good version runs. paint.rhai:2");
    browser.click(".concerns a", "paint");
    browser.sees(".line.marked", "let = ;");
    browser.click("button", "Last good");
    browser.sees(".sources", "Paints the wall");

    project.chore("paint", "triggers: [{cron: '@every 1s'}]", "\"edited\"");
    browser.sees(".sources", "\"edited\"");
    browser.click(".runs tbody tr:nth-child(2) a", "");
    browser.sees(".card .code", "\"edited\"");
    assert_eq!(browser.eval("window.unreloaded"), true);
}

#[test]
fn plan_shows_the_diff_and_changes_nothing_and_run_asks_first() {
    let Some((kube, project, browser)) = workshop() else { return };
    let daemon = project.serve(&[]);
    open(&browser, &daemon, "chores/paint");
    for (selector, text) in [(".t-keyword", "let"), ("aside", "coats: 2"), (".grants", "patch"), (".facts", "64 MiB")] {
        browser.sees(selector, text);
    }
    assert_eq!(browser.texts(".slots li").len(), 5);

    browser.click("button", "Body");
    browser.type_in("textarea", "{\"colour\": \"blue\"");
    browser.click("button", "Plan");
    browser.sees("[role=alert]", "not JSON");
    browser.type_in("textarea", "}");
    browser.click("button", "Plan");
    browser.sees(".diff del", "data.colour: white");
    browser.sees(".diff ins", "data.colour: blue");

    browser.click("button.primary", "Run");
    browser.sees("dialog", "real run");
    browser.press(ENTER);
    eventually("Enter to mean Cancel", || browser.texts("dialog").is_empty());
    browser.click("button.primary", "Run");
    browser.sees("dialog", "blue");
    browser.press(ESCAPE);
    assert_eq!((wall(kube, &project), daemon.runs("paint").len()), (json!("white"), 1));

    browser.click("button.primary", "Run");
    browser.click("dialog button", "Run");
    browser.sees(".record-head", "Run succeeded");
    assert_eq!(wall(kube, &project), "blue");
    eventually_eq("the history", 2, || browser.texts(".runs tbody tr").len());
    browser.click("button", "Failed");
    browser.sees(".nothing", "No failed runs");
    assert_eq!(browser.eval("location.hash"), "#/chores/paint?status=failed");
}

#[test]
fn a_failed_run_shows_everything_as_text_and_its_recording_downloads() {
    let Some((kube, project, browser)) = workshop() else { return };
    let markup = "<img src=x onerror=window.hacked=1><script>window.hacked=1</script>";
    kube.api("configmaps", &project.namespace).patch("wall", json!({"data": {"colour": "<b>bold</b>"}}));
    project.chore(
        "odd",
        &format!("description: {markup}"),
        &format!("// {markup}\n#{{ tag: \"img\", n: 9007199254740993 }}"),
    );
    let daemon = project.serve(&[]);
    let id = daemon.run("paint", json!({"colour": markup})).json()["id"].as_str().unwrap().to_owned();
    // The chore counts as failing from the second request in a row.
    daemon.run("paint", json!({"colour": markup}));
    let shown_as_text = |selector: &str| {
        browser.sees(selector, markup);
        assert_eq!(browser.eval("window.hacked ?? document.querySelector('main :is(img, script, b)')"), json!(null));
    };

    open(&browser, &daemon, &format!("runs/{id}"));
    [".logs .message", ".logs .field", ".diff ins", "[role=alert]"].into_iter().for_each(shown_as_text);
    browser.sees(".diff del", "<b>bold</b>");
    browser.sees(".facts", "static-token");
    browser.click("button", "Download");
    let file = browser.downloaded(&format!("paint-{id}.test.yaml"));
    let recording = daemon.api.get(&format!("/v1/runs/{id}/recording")).body;
    eventually_eq("the download", recording, || std::fs::read_to_string(&file).unwrap_or_default());

    browser.click(".crumbs a", "paint");
    browser.sees(".sources .line.marked", "throw colour");
    [".remark", ".runs"].into_iter().for_each(shown_as_text);
    browser.click(".sections a", "Chores");
    [".about .muted", ".concerns .cause"].into_iter().for_each(shown_as_text);
    browser.click(".chores a", "odd");
    shown_as_text(".t-comment");
    browser.click("button", "Plan");
    browser.sees(".record", "9007199254740993");

    let policy = daemon.api.get("/").headers["content-security-policy"].to_str().unwrap().to_owned();
    assert!(policy.starts_with("default-src 'none'; script-src 'self';") && !policy.contains("unsafe"), "{policy}");
}

#[test]
fn the_scratchpad_plans_by_default_and_has_the_reference_at_hand() {
    let Some((kube, project, browser)) = workshop() else { return };
    let daemon = project.serve(&["--config=config.yaml"]);
    open(&browser, &daemon, "scratchpad");
    let submit = |source: &str| {
        browser.type_in("textarea", &format!("{CONTROL}a"));
        browser.type_in("textarea", &source.replace("$NS", &project.namespace));
        browser.type_in("textarea", &format!("{CONTROL}{ENTER}"));
    };

    browser.click("button", "Plan");
    browser.sees(".record", "\"wall\"");
    submit("1;\nlet = ;");
    browser.sees("[role=alert]", "doesn't compile");
    browser.sees(".editor .marked", "let = ;");
    submit(r#"kube("configmaps", "$NS").patch("wall", #{data: #{colour: "red"}})"#);
    browser.sees(".diff ins", "red");
    assert_eq!(wall(kube, &project), "white");

    browser.click(".toggle", "Dry run");
    browser.click("button.primary", "Run");
    browser.click("dialog button", "Run");
    eventually_eq("the wall", "red", || wall(kube, &project));

    browser.type_in("input[type=search]", "json_patch");
    browser.click("summary", "json_patch");
    browser.sees("details[open] .code", "json_patch(");
    assert!(browser.texts("summary").len() < 5);
}

#[test]
fn a_viewer_is_offered_nothing_that_they_may_not_do() {
    let Some((kube, project, browser)) = workshop() else { return };
    let token = account(kube, &project.namespace, "viewer", json!([view()]));
    let mut daemon = project.serve(&["--config=config.yaml", "--kubernetes-auth"]);
    daemon.api = daemon.api.with_token(&token);
    open(&browser, &daemon, "chores/paint");
    for control in ["Run", "Pause"] {
        browser.sees("button:disabled", control);
    }
    browser.sees(".off", "Body, Plan, and Run are off: ");
    browser.sees(".off", "resources: [chores/pause]");
    browser.sees(".caller", ":viewer");
    browser.click(".sections a", "Scratchpad");
    browser.sees(".empty", "You may not run ad-hoc scripts");

    daemon.api = daemon.api.with_token(&account(kube, &project.namespace, "nobody", json!([])));
    open(&browser, &daemon, "");
    browser.sees(".empty", "may not view");
}

#[test]
fn empty_missing_and_disconnected_states_say_what_is_going_on() {
    let Some((kube, _, browser)) = workshop() else { return };
    let (project, listen) = (Project::on(kube), format!("--listen=127.0.0.1:{}", free_port()));
    let daemon = project.serve(&[&listen]);
    for (path, text) in [
        ("runs", "No runs yet"),
        ("scratchpad", "Ad-hoc scripts are off"),
        ("chores/gone", "no chore `gone`"),
        ("runs?status=Failed", "no status “Failed”"),
        ("runs?chore=pant", "no chore “pant”"),
        ("objects?q=a/b/c/d", "write NAME, NAMESPACE/NAME"),
        ("runs/gone", "no run `gone`"),
        ("%zz/else", "no such page"),
        ("", "No chores yet"),
    ] {
        open(&browser, &daemon, path);
        browser.sees("main", &text.replace('`', ""));
    }

    daemon.kill();
    browser.sees("[role=alert]", "Disconnected");
    let _back = project.chore("new", "{}", "1").serve(&[&listen]);
    browser.sees(".chores", "new");
    assert_eq!(browser.texts("[role=alert]"), [""; 0]);
}

#[test]
fn two_hundred_chores_work_by_keyboard_in_either_theme_and_on_a_narrow_screen() {
    let Some((_, project, browser)) = workshop() else { return };
    for index in 1..200 {
        project.chore(&format!("chore-{index:03}"), "triggers: [{cron: '@daily'}]", "1");
    }
    let daemon = project.serve(&["--config=config.yaml"]);
    open(&browser, &daemon, "");
    eventually_eq("the chores", 200, || browser.texts(".chores > li").len());

    browser.press("/chore-137");
    eventually_eq("the filtered chores", ["chore-137"], || browser.texts(".chores .row-link"));
    browser.press(TAB);
    daemon.run("chore-137", "").ok();
    browser.sees(".strip a", "");
    browser.press(ENTER);
    browser.sees("h1", "chore-137");

    let background = || browser.eval("getComputedStyle(document.documentElement).backgroundColor");
    let light = background();
    browser.click("[aria-label='Use the dark theme']", "");
    browser.call("/refresh", json!({}));
    browser.sees("h1", "chore-137");
    assert_ne!(background(), light);

    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false});
    browser.call("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": phone}));
    let run = format!("runs/{}", daemon.run("paint", "").ok()["id"].as_str().unwrap());
    for (path, landmark) in [
        ("", ".chores"),
        ("chores/paint", ".sources"),
        ("runs", ".runs"),
        (&run, ".diff"),
        ("scratchpad", ".pad"),
        ("objects?q=wall", ".runs"),
    ] {
        browser.visit(&format!("{}/#/{path}", daemon.api.url));
        browser.sees(landmark, "");
        let overflow =
            "[...document.querySelectorAll('.card, .bar, button')].some(e => e.getBoundingClientRect().right > 360)";
        assert_eq!(browser.eval(overflow), false, "#/{path} is wider than the screen");
        let is_cut = "[...document.querySelectorAll('.tile dd, .sections a')].some(e => e.scrollWidth > e.clientWidth)";
        assert_eq!(browser.eval(is_cut), false, "#/{path} cuts a word");
    }
}
