//! What webhooks are told, and the credentials that reach them.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::support::{Mock, Reply, control_plane};

const FLAGS: &[&str] = &["--config=config.yaml"];

fn events(chat: &Mock) -> Vec<String> {
    let bodies = chat.requests().into_iter().map(|request| request.json());
    bodies.map(|body| format!("{} {}", body["chore"].as_str().unwrap(), body["event"].as_str().unwrap())).collect()
}

#[test]
fn each_change_of_state_is_told_once_also_through_a_restart() {
    let Some(kube) = control_plane() else { return };
    let (project, chat) = (Project::on(kube), Mock::start(|_| Reply::text(200, "ok")));
    let maps = kube.api("configmaps", &project.namespace);
    project.write("config.yaml", &format!("notify: [{{url: {}}}]", chat.url));
    project.chore("careful", &(granting(&["configmaps"]) + "approval: always"), DELETE_ALL);
    let daemon = project.chore("job", &watching(""), r#"if event.object.data.n == "0" { throw "no"; }"#).serve(FLAGS);
    let mut expected = Vec::new();
    let mut await_told = |event: &'static str| {
        expected.push(event);
        eventually_eq("the notifications", expected.clone(), || events(&chat));
    };
    fill(&maps, 1);
    await_told("job failing");
    let plan = daemon.run("careful", "").json();
    await_told("careful approval");
    daemon.api.post("/v1/chores/careful/pause", json!({"reason": "for now"})).ok();
    await_told("careful paused");
    let stored = || {
        maps.list().iter().any(|map| {
            map["metadata"]["name"].to_string().contains("notified")
                && map["data"].to_string().contains(r#"paused\":\"2"#)
        })
    };
    eventually("what was told to be stored", stored);

    let daemon = restart(&project, daemon, FLAGS);
    eventually("the failure to come again", || daemon.chore("job")["health"] == "failing");
    project.write("scripts/job.rhai", "let = ;");
    await_told("job loadError");
    maps.patch("item-0", set_n(1));
    await_told("job recovered");
    assert!(chat.requests()[1].json()["text"].as_str().unwrap().contains(&format!("kubechore approve {}", id(&plan))));
}

#[test]
fn a_notification_is_retried_masked_inert_and_sent_to_the_secret_url() {
    let Some(kube) = control_plane() else { return };
    let refusals = AtomicUsize::new(0);
    let chat =
        Mock::start(move |_| Reply::text(if refusals.fetch_add(1, Ordering::SeqCst) < 2 { 503 } else { 200 }, ""));
    let project = Project::on(kube);
    kube.api("secrets", &project.namespace)
        .create(json!({"metadata": {"name": "a"}, "stringData": {"k": "correct-horse"}}));
    project.write("url", &format!("{}/services/a-secret-token-in-the-path\n", chat.url)).write(
        "config.yaml",
        "credentials: {chat: {for: 'http://127.0.0.1:1/hook', urlFile: url}}
notify: [{url: 'http://127.0.0.1:1/hook', credential: chat, events: [failing]}]",
    );
    let script = r#"throw `<!channel> ${kube("secrets", "$NS").get("a").data.k}`"#;
    let daemon = project.chore("job", &granting(&["secrets"]), script).chore("broken", "what: 1", "").serve(FLAGS);
    daemon.run("job", "");
    eventually_eq("the attempts", ["job failing"; 3], || events(&chat));
    let request = &chat.requests()[2];
    assert_eq!(request.path, "/services/a-secret-token-in-the-path");
    assert!(request.json()["text"].as_str().unwrap().contains("&lt;!channel&gt; ***"), "{}", request.body);
    assert!(!daemon.logs().contains("a-secret-token"));
}

#[test]
fn each_kind_of_credential_is_added_and_no_echo_shows_it_to_the_script() {
    let Some(kube) = control_plane() else { return };
    let echo = Mock::start(|request| Reply::text(200, format!("{} {:?}", request.path, request.headers)));
    let (project, url) = (Project::on(kube), &echo.url);
    let config = json!({"credentials": {
        "basic": {"for": format!("{url}/basic"), "basic": {"username": "bot", "passwordFile": "secret"}},
        "header": {"for": format!("{url}/header"), "header": {"name": "X-Api-Key", "valueFile": "secret"}},
        "url": {"for": format!("{url}/url"), "urlFile": "url"},
    }});
    project
        .write("config.yaml", &config.to_string())
        .write("secret", "correct-horse\n")
        .write("url", &format!("{url}/correct-horse"));
    let kinds = ["basic", "header", "url"];
    let file = json!({"permissions": kinds.map(|kind| json!({"url": format!("{url}/{kind}"), "credential": kind}))});
    let script = format!("{kinds:?}.map(|kind| http::get(`{url}/${{kind}}`).body)");
    let shown = result(run(&project, &file.to_string(), &script, FLAGS)).to_string();
    let [basic, header, secret_url] = &echo.requests()[..] else { panic!("{:?}", echo.requests()) };
    assert_eq!(basic.header("authorization"), Some("Basic Ym90OmNvcnJlY3QtaG9yc2U="));
    assert_eq!((header.header("x-api-key"), secret_url.path.as_str()), (Some("correct-horse"), "/correct-horse"));
    assert!(!shown.contains("correct-horse") && !shown.contains("Ym90OmNvcnJlY3Q"), "{shown}");
}
