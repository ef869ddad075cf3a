//! Signing in and out, across tabs and links.

use serde_json::json;

use super::{open, workshop};
use crate::support::{Daemon, Mock, Reply, eventually_eq};

#[test]
fn a_tab_that_was_on_another_site_during_a_sign_out_comes_back_signed_out_with_no_draft() {
    let Some((_, project, browser)) = workshop() else { return };
    let (daemon, elsewhere) = (project.serve(&["--config=config.yaml"]), Mock::start(|_| Reply::text(200, "away")));
    open(&browser, &daemon, "scratchpad");
    browser.type_in("textarea", "// private");
    let away = browser.window();
    let other = browser.call("/window/new", json!({"type": "tab"}))["handle"].take();
    let switch = |handle: &serde_json::Value| browser.call("/window", json!({"handle": handle}));
    switch(&other);
    browser.visit(&daemon.api.url);
    browser.sees(".chores", "paint");
    switch(&away);
    browser.visit(&elsewhere.url);
    switch(&other);
    browser.click("[aria-label='Sign out']", "");
    switch(&away);
    browser.call("/back", json!({}));
    for tab in [&away, &other] {
        switch(tab);
        browser.sees("h1", "Sign in");
        assert_eq!(browser.eval("Object.keys(sessionStorage)"), json!(["kubechore.signedOut"]));
    }
}

#[test]
fn an_old_link_ends_no_sign_in_and_a_good_one_keeps_the_address() {
    let Some((_, project, browser)) = workshop() else { return };
    let daemon = project.serve(&[]);
    browser.visit(&format!("{}/#/runs?token={}&status=failed", daemon.api.url, Daemon::TOKEN));
    browser.sees("main", "No failed runs");
    browser.visit(&format!("{}/#token=expired", daemon.api.url));
    browser.sees("dialog", "You stay signed in");
    browser.sees("main", "No failed runs");
    eventually_eq("the address", "#/runs?status=failed", || browser.eval("location.hash"));

    let tab = browser.call("/window/new", json!({"type": "tab"}));
    browser.call("/window", json!({"handle": tab["handle"]}));
    browser.visit(&format!("{}/#token=expired", daemon.api.url));
    browser.sees(".chores", "paint");
}
