//! What calls whose examples return nothing do pass on to the host.

use std::time::Duration;

use serde_json::json;

use super::World;
use crate::chore::permission::ResourceGrant;
use crate::fault::ErrorKind;
use crate::run::LogLevel::{Error, Info, Warn};

#[test]
fn logs_keep_their_level_and_fields() {
    let script = r#"print([now()]); debug("a"); log::warn(7); log::error("b", #{ size: quantity("1Ki") })"#;
    let logs = World::new().inspect(script, |_, report| report.logs);
    let lines: Vec<_> = logs.iter().map(|line| (line.level, line.message.as_str())).collect();
    assert_eq!(lines, [(Info, "[2026-03-02T09:30:00.000000Z]"), (Info, "\"a\""), (Warn, "7"), (Error, "b")]);
    assert_eq!(json!(logs[3].fields), json!({"size": "1Ki"}));
}

#[test]
fn fail_and_requeue_are_noted_and_the_script_goes_on() {
    let mut world = World::new();
    world.library("lib", "fn complain() {\n    fail(\"no good\");\n}");
    let script = r#"import "lib" as lib; lib::complain(); requeue(duration("2m")); "done""#;
    let (outcome, report) = world.inspect(script, |outcome, report| (outcome, report));
    assert_eq!(outcome.unwrap().result.value(), "done");
    assert_eq!(report.failure.unwrap().to_string(), "lib.rhai:2: Script: no good");
    assert_eq!(report.requeue_after, Some(Duration::from_secs(120)));
}

#[test]
fn a_review_sees_its_request_and_can_warn() {
    let script =
        r#"warn("careful"); [event.operation, event.user.username, event.resource, event.namespace, event.name]"#;
    let (outcome, report) = World::reviewing().inspect(script, |outcome, report| (outcome, report));
    assert_eq!(outcome.unwrap().result.value(), json!(["UPDATE", "someone", "configmaps", "team-a", "a"]));
    assert_eq!(report.warnings, ["careful"]);
}

#[test]
fn http_options_reach_the_wire_as_text() {
    let world = World::new();
    let script = r#"
        let options = #{ query: #{ id: [1, "a&b"] }, headers: #{ "x-try": 2 }, json: #{ at: now() }, timeout: "5s" };
        let reply = http::post("https://example.com/a", options);
        [reply.headers.vary, reply.body]"#;
    assert_eq!(world.value(script), json!(["a, b", r#"{"ok": true}"#]));
    let request = world.web.0.lock().remove(0);
    assert_eq!(request.url.query(), Some("id=1&id=a%26b"));
    assert_eq!(request.headers["x-try"], "2");
    assert_eq!(request.body, r#"{"at":"2026-03-02T09:30:00.000000Z"}"#);
    assert_eq!(world.error(r#"http::get("https://example.com/a", #{ query: #{ id: () } })"#).kind, ErrorKind::Invalid);
}

#[test]
fn deleting_an_object_that_changed_since_it_was_read_is_a_conflict() {
    let world = World::new();
    let script = r#"
        let maps = kube("configmaps", "team-a");
        let stale = maps.get("settings");
        maps.patch("settings", #{ data: #{ keep: "true" } });
        kube("configmaps").delete(stale)"#;
    assert_eq!(world.error(script).kind, ErrorKind::Conflict);
    assert!(world.config_map("settings").is_some());
}

#[test]
fn metrics_take_numbers_and_quantities_and_can_be_removed() {
    let world = World::new();
    world.value(
        r#"metrics::gauge("used", quantity("1Ki"), #{ team: "a" }); metrics::gauge("used", 1, #{ team: "b" });
        metrics::counter("seen_total", 1); metrics::counter("seen_total", 0.5); metrics::remove("used", #{ team: "b" });"#,
    );
    let (mut registry, mut text) = (prometheus_client::registry::Registry::default(), String::new());
    registry.register_collector(Box::new(world.backend.metrics.clone()));
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    assert!(text.contains(r#"used{chore="main",team="a"} 1024"#) && !text.contains(r#"team="b""#), "{text}");
    assert!(text.contains(r#"seen_total{chore="main"} 1.5"#), "{text}");
}

#[test]
fn an_added_owner_replaces_its_namesake_and_spares_the_others() {
    let world = World::new();
    let script = r#"
        let maps = kube("configmaps", "team-a");
        for owner in [["a.io/v1", "old"], ["b.io/v1", "other"], ["a.io/v2", "new"]] {
            let metadata = #{ name: "x", namespace: "team-a", uid: owner[1] };
            maps.add_owner(maps.get("settings"), #{ apiVersion: owner[0], kind: "Site", metadata: metadata });
        }
        maps.get("settings").metadata.ownerReferences.map(|owner| owner.uid)"#;
    assert_eq!(world.value(script), json!(["other", "new"]));
}

#[test]
fn no_owner_is_added_to_a_changed_object_or_from_another_namespace() {
    let world = World::new();
    let start = r#"let maps = kube("configmaps"); let map = maps.list()[0]; let pod = kube("pods").list()[0];"#;
    let stale = format!(r#"{start} map.metadata.resourceVersion = "999"; maps.add_owner(map, pod)"#);
    assert_eq!(world.error(&stale).kind, ErrorKind::Conflict);
    let foreign = format!(r#"{start} pod.metadata.namespace = "team-b"; maps.add_owner(map, pod)"#);
    assert!(world.error(&foreign).message.contains("another namespace"));
    assert_eq!(world.config_map("settings").unwrap()["metadata"].get("ownerReferences"), None);
}

#[test]
fn gauges_drop_only_the_stale_series_under_their_labels() {
    let world = World::new();
    world.value(
        r#"metrics::gauges("pods", "app", #{ web: 1, db: 2 }, #{ team: "a" });
        metrics::gauges("pods", "app", #{ db: 3 }, #{ team: "b" });
        metrics::gauges("pods", "app", #{ web: 4 }, #{ team: "a" });"#,
    );
    let (mut registry, mut text) = (prometheus_client::registry::Registry::default(), String::new());
    registry.register_collector(Box::new(world.backend.metrics.clone()));
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    let series = Vec::from_iter(text.lines().filter(|line| line.starts_with("pods")));
    assert_eq!(series, [r#"pods{chore="main",app="db",team="b"} 3.0"#, r#"pods{chore="main",app="web",team="a"} 4.0"#]);
}

#[test]
fn a_status_that_is_not_expected_throws_and_a_wrong_expectation_sends_nothing() {
    let mut world = World::new();
    let post = |expect: &str| format!(r#"http::post("https://example.com/a?key=1", #{{ expect: {expect} }}).status"#);
    for expect in ["()", "[]", r#""200""#, "2", "200..200", "[200, [201]]"] {
        assert!(world.error(&post(expect)).message.contains("a range such as"), "{expect}");
    }
    assert_eq!(world.web.0.lock().len(), 0);
    for expect in ["200", "200..201", "100..=200", "[404, 200..300]"] {
        assert_eq!(world.value(&post(expect)), 200, "{expect}");
    }
    for expect in ["201", "100..200", "[404, 201..=299]"] {
        let thrown = world.value(&format!("try {{ {} }} catch (error) {{ return error; }}", post(expect)));
        let message = "POST https://example.com/a: the server answered with status 200";
        assert_eq!(thrown, json!({"kind": "Unavailable", "code": 200, "message": message}), "{expect}");
    }
    world.dry_run = true;
    assert_eq!(world.value(&post("200")), 202);
}

#[test]
fn patching_an_object_that_changed_since_it_was_read_is_a_conflict() {
    let world = World::new();
    let script = r#"
        let read = kube("configmaps", "team-a").get("settings");
        kube("configmaps").patch(read, #{ metadata: #{ labels: #{ turn: "first" } } });
        kube("configmaps").patch(read, #{ metadata: #{ labels: #{ turn: "second" } } })"#;
    assert_eq!(world.error(script).kind, ErrorKind::Conflict);
    assert_eq!(world.config_map("settings").unwrap()["metadata"]["labels"]["turn"], "first");
    for metadata in [r#"#{ name: "settings" }"#, r#"#{ name: "settings", uid: "a", resourceVersion: "" }"#] {
        let unread = format!(r#"kube("configmaps", "team-a").patch(#{{ metadata: {metadata} }}, #{{}})"#);
        assert!(world.error(&unread).message.contains("`patch` needs the object as it was read"));
    }
}

#[test]
fn only_a_resource_that_is_not_found_is_not_installed() {
    let mut world = World::new();
    let grant = ResourceGrant {
        resource: "widgets.example.com".parse().unwrap(),
        ..world.spec.permissions.resources[0].clone()
    };
    world.spec.permissions.resources.push(grant);
    let script = r#"["widgets.example.com", "events"].map(|resource| kube(resource).is_installed())"#;
    assert_eq!(world.value(script), json!([false, true]));
    assert_eq!(world.error(r#"kube("nodes").is_installed()"#).kind, ErrorKind::Denied);
}
