//! The brakes, from the console.

use serde_json::json;

use super::browser::{ENTER, TAB};
use super::{MAY_PATCH, id_of, open, wall, workshop};
use crate::api::sign_in::{account, run, view};
use crate::support::{Kube, Mock, Project, eventually_eq, free_port};

const MAY_DELETE: &str = "permissions: [{resource: configmaps, verbs: [get, list, patch, delete], namespaces: [$NS]}]";
const SWEEP: &str = r#"let maps = kube("configmaps", "$NS");
maps.patch("wall", #{ data: #{ colour: "grey" } });
for cart in maps.list(#{ labelSelector: "cart" }) {
    log::info(`${cart.metadata.name} is empty`, #{ at: 1798872773651904001 });
    maps.delete(cart);
}"#;

fn add_carts(kube: &Kube, project: &Project, names: &[&str]) {
    for name in names {
        let cart = json!({"metadata": {"name": name, "labels": {"cart": ""}}, "data": {"items": "none"}});
        kube.api("configmaps", &project.namespace).create(cart);
    }
}

#[test]
fn a_pause_takes_a_reason_shows_on_every_page_and_ends_by_keyboard() {
    let Some((_, project, browser)) = workshop() else { return };
    let daemon = project.serve(&[]);
    open(&browser, &daemon, "chores/paint");
    browser.click("button", "Pause");
    browser.press(&format!("wrong colour{ENTER}"));
    browser.sees(".off", "Run is off: the chore is paused");
    assert_eq!(daemon.chore("paint")["pause"]["reason"], "wrong colour");
    browser.sees(":focus", "Resume");
    for path in ["", "runs", "objects", "scratchpad", "chores/paint"] {
        open(&browser, &daemon, path);
        browser.sees("main", "by static-token");
        browser.sees("main", "wrong colour");
    }
    browser.click("button", "Resume");
    browser.press(&format!("{TAB}{ENTER}"));
    eventually_eq("the state", "active", || daemon.chore("paint")["state"].take());

    open(&browser, &daemon, "");
    browser.click("button", "Pause all");
    browser.press(&format!("incident{ENTER}"));
    browser.sees(".banner", "All chores are paused");
    assert_eq!(daemon.chore("paint")["pause"]["all"], true);
    project.write("scripts/paint.rhai", "let = ;");
    browser.click("button", "Resume all");
    browser.click("dialog button", "Resume");
    browser.sees("dialog", "paint stays paused");
    browser.click("dialog button", "Resume them all");
    browser.loses(".banner", "paused");
}

#[test]
fn a_run_that_waits_on_a_hung_service_is_cancelled() {
    let Some((_, project, browser)) = workshop() else { return };
    let service = Mock::silent();
    let yaml = format!("{{permissions: [{{url: '{}'}}], limits: {{timeout: 5m}}}}", service.url);
    let daemon = project.chore("ask", &yaml, &format!("http::get(\"{}\")", service.url)).serve(&[]);
    open(&browser, &daemon, "chores/ask");
    browser.click("button.primary", "Run");
    browser.click("dialog button", "Run");
    browser.click(".in-flight button", "Cancel");
    browser.click("dialog button", "Cancel the run");
    browser.sees(".attempt [role=alert]", "static-token cancelled the run");
}

#[test]
fn a_spent_budget_names_its_runs_after_a_restart_too_and_the_undo_command_works() {
    let Some((kube, project, browser)) = workshop() else { return };
    add_carts(kube, &project, &["cart-1", "cart-2", "cart-3"]);
    let listen = format!("--listen=127.0.0.1:{}", free_port());
    let daemon = project.chore("sweep", &format!("budget: {{deletes: 2}}\n{MAY_DELETE}"), SWEEP).serve(&[&listen]);
    daemon.run("sweep", "");
    daemon.signal("TERM");
    daemon.wait();
    let daemon = project.serve(&[&listen]);
    open(&browser, &daemon, "");
    browser.sees(".concerns", "Paused by its budget");
    browser.click(".concerns a", "sweep");
    browser.sees(".meter.bad", "2 of 2 deletes");
    browser.sees(".spenders", "/cart-1, and 2 more (2 deletes)");

    browser.click(".choices button", "1h");
    browser.sees(".list-head", "Can be undone (2)");
    browser.sees(".plain", "/wall: the journal keeps what a write replaced only with undo: changes");
    let of_span = browser.texts(".command code").remove(0);
    browser.click(".spenders a", "");
    browser.sees("main", &format!("restore configmaps {}/cart-2", project.namespace));
    browser.sees(".diff del", "data.items: none");
    for (command, says) in [
        (of_span + " --dry-run", "2 to take back"),
        (browser.texts(".command code").remove(0) + " --yes", "2 taken back"),
    ] {
        project.cli(&Vec::from_iter(command.split(' ').skip(1))).success().says(says);
    }
}

#[test]
fn a_waiting_plan_is_reviewed_shows_what_is_new_once_stale_and_is_approved_by_another_person() {
    let Some((kube, project, browser)) = workshop() else { return };
    add_carts(kube, &project, &["cart-1"]);
    project.chore("sweep", &format!("approval: {{otherPerson: true}}\n{MAY_DELETE}"), SWEEP);
    let mut daemon = project.serve(&["--kubernetes-auth"]);
    let plan = format!("runs/{}", id_of(&daemon.run("sweep", "").json()));
    open(&browser, &daemon, &plan);
    browser.sees(".off", "Approve is off: you asked for this run");
    assert_eq!(
        browser.texts(".split > div h2"),
        ["Planned: 1 delete and 1 other write", "Deletes", "Other writes", "Logs"]
    );
    assert_eq!(browser.texts(".why"), ["cart-1 is empty · at: 1798872773651904001"]);

    let admin = daemon.api.clone();
    daemon.api = admin.with_token(&account(kube, &project.namespace, "runner", json!([view(), run("sweep")])));
    open(&browser, &daemon, &plan);
    browser.sees(".off", "Reject and Approve are off: ");
    browser.sees(".off", "chores/approve");

    let approve = json!({"resources": ["chores/approve"], "verbs": ["create"]});
    daemon.api = admin.with_token(&account(kube, &project.namespace, "approver", json!([view(), approve])));
    open(&browser, &daemon, "");
    browser.sees(".caller", "approver");
    browser.sees(".concerns", "/cart-1, and 1 more");
    browser.click(".concerns a", "Review the plan");
    add_carts(kube, &project, &["cart-2"]);
    browser.click("button", "Approve");
    browser.click("dialog button", "Approve");
    browser.sees(".banner", "the plan had gone stale");
    assert_eq!(browser.texts(".change:has(.badge.warn) .target"), [format!("{}/cart-2", project.namespace)]);
    assert_eq!(wall(kube, &project), "white");
    browser.click("button", "Approve");
    browser.click("dialog button", "Approve");
    browser.sees("h2", "Made: 2 deletes and 1 other write");
    assert_eq!(wall(kube, &project), "grey");

    add_carts(kube, &project, &["cart-3"]);
    open(&browser, &daemon, &format!("runs/{}", id_of(&admin.post("/v1/chores/sweep/run", "").json())));
    browser.click("button", "Reject");
    browser.click("dialog button", "Reject");
    browser.sees(".banner", "approver rejected it");
}

#[test]
fn a_held_edit_stands_beside_the_running_version_with_its_tests_and_its_plan() {
    let Some((kube, project, browser)) = workshop() else { return };
    add_carts(kube, &project, &["cart-1", "cart-2"]);
    let careful = SWEEP.replace("\"cart\"", "\"absent\"");
    project.write("scripts/sweep.test.yaml", "cases: [{name: it runs, objects: [{kind: ConfigMap, metadata: {name: wall, namespace: $NS}}], steps: [{event: manual}]}]");
    let daemon =
        project.chore("sweep", &format!("rehearse: true\nbudget: {{deletes: 1}}\n{MAY_DELETE}"), &careful).serve(&[]);
    project.write("scripts/sweep.rhai", SWEEP);
    open(&browser, &daemon, "");
    browser.sees(".concerns", "held in rehearsalbegan");
    browser.click(".concerns a", "sweep");
    browser.sees(".held .pair > :first-child del", "\"absent\"");
    browser.sees(".held .pair > :last-child ins", "\"cart\"");
    browser.sees(".tests li:has(.good)", "it runs");
    browser.sees(".held h2", "Planned: 2 deletes");
    browser.click("button", "Plan the edit");
    browser.sees(".attempt", "Of the held edit");

    browser.click("button", "Accept");
    let shown = daemon.chore("sweep")["editVersion"].take();
    project.write("scripts/sweep.rhai", &format!("{SWEEP}\n// Another edit."));
    eventually_eq("the next edit", false, || daemon.chore("sweep")["editVersion"] == shown);
    browser.click("dialog button", "Accept");
    browser.sees("dialog", "has been edited");
    browser.click("dialog button", "Close");
    browser.sees(".held ins", "Another edit");
    browser.click("button", "Accept");
    browser.click("dialog button", "Accept");
    eventually_eq("the edit", true, || daemon.chore("sweep")["loaded"]["files"].to_string().contains("Another edit"));
}

#[test]
fn a_watch_is_planned_on_one_object_or_on_all_and_a_policy_on_a_pasted_one() {
    let Some((kube, project, browser)) = workshop() else { return };
    add_carts(kube, &project, &["cart-1", "cart-2"]);
    let yaml =
        format!("suspend: true\ntriggers: [{{watch: configmaps, namespace: $NS, labelSelector: cart}}]\n{MAY_PATCH}");
    project.chore("stamp", &yaml, r#"kube("configmaps", "$NS").patch(event.name, #{ data: #{ seen: "yes" } }); 1"#);
    project.chore("policy", "triggers: [{validate: pods}]", r#"deny(`no ${event.operation} of ${event.name}`)"#);
    let daemon = project.serve(&[]);
    open(&browser, &daemon, "chores/stamp");
    browser.click("button", "Plan");
    browser.click("button", "Plan on all");
    browser.sees(".attempt", "2 dry runs, of which 0 failed");
    browser.sees(".attempt h2", "Planned: 2 writes");
    browser.type_in("[aria-label=Object]", &format!("cart-2{ENTER}"));
    eventually_eq("the plan", [format!("{}/cart-2", project.namespace)], || browser.texts(".attempt .target"));
    browser.type_in("[aria-label=Object]", &format!("2{ENTER}"));
    browser.sees(".attempt [role=alert]", "watches no configmaps named cart-22");
    assert_eq!(kube.api("configmaps", &project.namespace).get("cart-2").unwrap()["data"], json!({"items": "none"}));

    open(&browser, &daemon, "chores/policy");
    browser.click("button", "Plan");
    browser.type_in("[aria-label=Manifest]", "kind: Pod\nmetadata: {name: web}");
    browser.click("button", "Plan on this object");
    browser.sees(".attempt", "no CREATE of web");
}
