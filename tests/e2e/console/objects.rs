//! What happened to an object, and lists that can be read while they grow.

use serde_json::json;

use super::browser::ENTER;
use super::{MAY_PATCH, id_of, open, workshop};
use crate::support::{Mock, eventually, eventually_eq};

#[test]
fn a_search_by_name_finds_who_deleted_an_object_though_that_chore_is_gone() {
    let Some((_, project, browser)) = workshop() else { return };
    let script = r#"state::set("n", 1); kube("configmaps", "$NS").delete("wall")"#;
    let daemon = project.chore("wreck", &MAY_PATCH.replace("patch", "delete"), script).serve(&[]);
    daemon.run("paint", "").ok();
    daemon.run("wreck", "").ok();
    std::fs::remove_file(project.path("schedules/wreck.yaml")).unwrap();
    daemon.signal("TERM");
    daemon.wait();
    let daemon = project.serve(&[]);

    let rows = ["delete", "patch"].map(|verb| format!("{verb} configmaps {}/wall", project.namespace));
    for search in ["wall".into(), format!("{}/wall", project.namespace), "ConfigMap/wall".into()] {
        open(&browser, &daemon, "objects");
        browser.type_in("[aria-label=Object]", &format!("{search}{ENTER}"));
        eventually_eq("the timeline", rows.clone(), || browser.texts("td.outcome"));
    }
    browser.sees(".ending", "Stored runs that changed something go back to");
    browser.click(".runs a", "");
    browser.sees(".banner", "The chore has been removed since");
    browser.sees(".diff del", "data.colour: green");
    browser.click(".crumbs a", "wreck");
    browser.sees(".runs", "delete configmaps");
}

#[test]
fn idle_runs_and_plans_can_be_hidden_and_a_text_is_compared_line_by_line() {
    let Some((kube, project, browser)) = workshop() else { return };
    let text = |middle: &str| {
        String::from_iter((1..=120).map(|n| if n == 70 { format!("{middle}\n") } else { format!("line {n}\n") }))
    };
    kube.api("configmaps", &project.namespace).patch("wall", json!({"data": {"colour": text("before")}}));
    let daemon = project.serve(&[]);
    daemon.api.post("/v1/chores/paint/run?dryRun=true", "").ok();
    (0..2).for_each(|_| _ = daemon.run("paint", json!({"colour": text("after")})).ok());
    open(&browser, &daemon, "runs");
    for (toggle, left) in [("Hide idle runs", 2), ("Hide plans", 1)] {
        browser.click(".toggle", toggle);
        eventually_eq("the rows", left, || browser.texts(".runs tbody tr").len());
    }
    browser.sees(".ending", "The history ends here");
    browser.click(".runs a", "");
    browser.sees(".diff", "");
    let lines = Vec::from_iter(browser.texts(".diff > *").iter().map(|line| line.trim().to_owned()));
    let around =
        ["66 unchanged lines", "line 67", "line 68", "line 69", "before", "after", "line 71", "line 72", "line 73"];
    assert_eq!(lines[1..10], around);
    assert_eq!(
        (browser.texts(".diff del"), browser.texts(".diff ins")),
        (vec!["  before".into()], vec!["  after".into()])
    );
}

#[test]
fn a_busy_list_holds_still_under_the_pointer_and_back_returns_to_the_same_place() {
    let Some((_, project, browser)) = workshop() else { return };
    let daemon = project.chore("busy", "{}", "1").serve(&[]);
    (0..45).for_each(|_| _ = daemon.run("busy", "").ok());
    open(&browser, &daemon, "runs");
    eventually_eq("the rows", 45, || browser.texts(".runs tbody tr").len());
    browser.eval("scrollTo(0, 600)");
    let row = ".runs tbody tr:nth-child(25)";
    let address = browser.eval(&format!("document.querySelector('{row} a').hash"));
    browser.point_at(row);
    eventually("the list to hold", || {
        browser.point_at(row);
        daemon.run("busy", "").ok();
        !browser.texts(".runs .waiting").is_empty()
    });
    let place = browser.eval("scrollY");
    browser.click_here();
    browser.sees("h1", "Run of busy");
    assert_eq!(browser.eval("location.hash"), address);
    browser.call("/back", json!({}));
    browser.sees("h1", "Runs");
    assert_eq!(browser.eval("[scrollY, document.activeElement.hash]"), json!([place, address]));
}

#[test]
fn the_filter_the_address_and_the_list_agree_after_a_link_and_after_back() {
    let Some((_, project, browser)) = workshop() else { return };
    let daemon = project.chore("broken", "{}", "let = ;").serve(&[]);
    open(&browser, &daemon, "");
    let shown = || {
        browser.eval("[document.querySelector('[type=search]').value, location.hash, document.querySelector('.chores .row-link')?.text]")
    };
    browser.type_in("[type=search]", "pain");
    eventually_eq("the filter", json!(["pain", "#/?q=pain", "paint"]), shown);
    browser.click(".tile a", "needs attention");
    eventually_eq("the link", json!(["", "#/?show=attention", "broken"]), shown);
    browser.call("/back", json!({}));
    eventually_eq("the way back", json!(["pain", "#/?q=pain", "paint"]), shown);
}

#[test]
fn a_plan_of_5000_changes_is_summed_up_and_searched_and_draws_only_a_few() {
    let Some((_, project, browser)) = workshop() else { return };
    let service = Mock::silent();
    let url = &service.url;
    let yaml = format!(
        "{{approval: always, limits: {{writes: 5000, timeout: 5m}}, permissions: [{{url: '{url}', methods: [POST]}}]}}"
    );
    let script = format!("for n in 0..5000 {{ http::post(`{url}/item-${{n}}`, #{{ json: #{{ n: n }} }}); }}");
    let daemon = project.chore("many", &yaml, &script).serve(&[]);
    let id = id_of(&daemon.run("many", "").json()).to_string();
    open(&browser, &daemon, &format!("runs/{id}"));
    browser.sees("h2", "Planned: 5,000 writes");
    assert_eq!(browser.texts(".change").len(), 50);
    browser.type_in("[type=search]", "item-4999");
    eventually_eq("the changes", [format!("{url}/item-4999")], || browser.texts(".change .target"));
    open(&browser, &daemon, "");
    open(&browser, &daemon, &format!("runs/{id}?find=item-4998"));
    eventually_eq("the change that a link names", [format!("{url}/item-4998")], || browser.texts(".change .target"));
}
