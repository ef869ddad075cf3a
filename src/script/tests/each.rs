//! `each` reports on every item, and gets around no limit.

use std::time::Duration;

use serde_json::json;

use super::World;
use crate::fault::ErrorKind;

const CREATE: &str =
    r#"|name| { if name == "bad" { throw "no"; } kube("configmaps", "team-a").create(#{metadata: #{name: name}}); }"#;

#[test]
fn an_items_error_fails_the_run_and_spares_the_other_items() {
    let world = World::new();
    let (report, failure) = world.outcome(&format!(r#"each(["a", "bad", "b"], {CREATE})"#));
    let failed = json!([{"item": "bad", "kind": "Script", "message": "no"}]);
    assert_eq!(report, json!({"done": ["a", "b"], "results": [], "failed": failed, "skipped": []}));
    assert_eq!(failure.unwrap().message, "bad: no");
    assert!(world.config_map("b").is_some());
    let (report, failure) = world.outcome(r#"kube("pods").scan().each(|pod| pod.kind)"#);
    assert_eq!((&report["done"], failure), (&json!(["team-a/web-0", "team-a/web-1"]), None));
}

#[test]
fn at_a_limit_it_reports_the_rest_and_the_run_can_change_no_more() {
    let mut world = World::new();
    world.spec.limits.writes = 1;
    let (report, failure) = world.outcome(&format!(r#"each(["bad", "a", "b", "c"], {CREATE})"#));
    assert_eq!(
        json!([report["done"], report["failed"][1]["kind"], report["skipped"]]),
        json!([["a"], "LimitExceeded", ["c"]])
    );
    assert!(failure.unwrap().is_at_change_limit());

    let after = format!(r#"each(["d", "e"], {CREATE}); try {{ state::set("a", 1); }} catch {{ }} 1"#);
    assert_eq!(world.error(&after).kind, ErrorKind::LimitExceeded);
    let (report, _) = world.outcome(&format!(r#"each([["f", "g"], ["h"]], |names| each(names, {CREATE}))"#));
    assert_eq!(json!([report["done"], report["failed"][0]["item"], report["skipped"]]), json!([[], 0, [1]]));
    assert_eq!(["b", "c", "e", "g", "h"].map(|name| world.config_map(name)), [const { None }; 5]);
}

#[test]
fn it_stops_before_the_time_is_up() {
    let mut world = World::new();
    world.spec.limits.timeout = Duration::from_secs(4);
    let script = "let items = []; items.pad(20000, 0); each(items, |item| { for n in 0..20000 { } }).skipped.len() > 0";
    for before in ["", r#"fail("this must not hide the timeout");"#] {
        let (has_skipped, failure) = world.outcome(&format!("{before}{script}"));
        assert_eq!((has_skipped, failure.unwrap().kind), (json!(true), ErrorKind::Timeout));
    }
}

#[test]
fn what_ends_a_run_is_no_items_error() {
    let world = World::new();
    assert_eq!(world.error("fn f() { f() } each([1, 2], |n| f()); 1").kind, ErrorKind::LimitExceeded);
    assert_eq!(world.value("each([1, 2], |n| exit(7)); 1"), 7);
    let denial = World::reviewing().run(r#"each([1, 2], |n| deny(`no ${n}`)); 1"#).unwrap().denial;
    assert_eq!(denial.as_deref(), Some("no 1"));
}
