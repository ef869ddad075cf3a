//! The console while the daemon fails over, hangs or drops the line.

use serde_json::json;

use super::browser::ENTER;
use super::{open, workshop};
use crate::api::sign_in::{account, view};
use crate::support::{Mock, Reply, eventually, eventually_eq};

#[test]
fn a_person_who_is_signed_in_by_kubernetes_stays_so_through_a_change_of_leader_and_can_pause() {
    let Some((kube, project, browser)) = workshop() else { return };
    let replica = |identity| project.serve(&["--leader-elect", "--kubernetes-auth", "--identity", identity]);
    let first = replica("first");
    eventually_eq("the leader", "first", || first.api.get("/v1/status").json()["leader"].take());
    let mut second = replica("second");
    let pauser = json!([view(), {"resources": ["chores/pause"], "verbs": ["create"]}]);
    second.api = second.api.with_token(&account(kube, &project.namespace, "on-call", pauser));
    open(&browser, &second, "");
    browser.sees(".tiles", "first");
    first.signal("TERM");
    browser.sees(".tiles", "second");
    browser.click("button", "Pause all");
    browser.press(&format!("failover{ENTER}"));
    browser.sees(".banner", ":on-call");
    browser.sees(".connection", "Live");
}

#[test]
fn a_daemon_that_hangs_is_not_shown_as_live() {
    let Some((_, project, browser)) = workshop() else { return };
    let daemon = project.serve(&[]);
    open(&browser, &daemon, "");
    daemon.signal("STOP");
    browser.sees("[role=alert]", "may be out of date");
    browser.sees(".view.stale", "paint");
    daemon.signal("CONT");
    browser.sees(".connection", "Live");
}

#[test]
fn a_real_run_whose_answer_is_lost_may_have_run_and_one_that_a_service_refuses_has_failed() {
    let Some((_, project, browser)) = workshop() else { return };
    let (refusing, hung) = (Mock::start(|_| Reply::text(503, "down")), Mock::silent());
    for (name, service) in [("refused", &refusing), ("hung", &hung)] {
        let yaml = format!("permissions: [{{url: '{}', methods: [POST]}}]", service.url);
        project.chore(name, &yaml, &format!("throw `it says ${{http::post(\"{}\").status}}`", service.url));
    }
    let daemon = project.serve(&[]);
    let run = |chore: &str| {
        open(&browser, &daemon, &format!("chores/{chore}"));
        browser.sees("h1", chore);
        browser.click("button.primary", "Run");
        browser.click("dialog button", "Run");
    };
    run("refused");
    browser.sees(".attempt .change", "answered 503");
    browser.sees(".failing", "it says 503");

    run("hung");
    eventually("the call", || hung.requests().len() == 1);
    daemon.kill();
    browser.sees(".attempt [role=alert]", "It may have run");
    assert_eq!(browser.eval("document.querySelector('.attempt a').hash"), "#/runs?chore=hung");
}
