//! `POST /hooks/CHORE`.

use super::*;
use crate::support::{Client, Response, control_plane, free_port};

const KEY: &str = "a-key-of-the-sender";
const JSON: (&str, &str) = ("content-type", "application/json; charset=utf-8");
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

fn signed(text: &str) -> String {
    hex::encode(ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, KEY.as_bytes()), text.as_bytes()))
}

/// A chore `job` with this hook. The key's file is as an editor may save it.
fn hooked(kube: &Kube, hook: &str, more: &str, script: &str) -> Project {
    let project = Project::on(kube);
    project
        .write("key", &format!("\u{feff}{KEY}\r\n"))
        .write("config.yaml", "credentials: {sender: {signingKeyFile: key}}");
    project.chore("job", &format!("triggers: [{{hook: {{credential: sender, {hook}}}}}]\n{more}"), script);
    project
}

fn serve(project: &Project, flags: &[&str]) -> (Daemon, Client) {
    let daemon = project.serve(&[&["--config", "config.yaml"], flags].concat());
    let outsider = Client::new(&daemon.api.url);
    (daemon, outsider)
}

fn post(client: &Client, headers: &[(&str, &str)], body: &str) -> Response {
    client.send("POST", "/hooks/job", headers, body)
}

fn from_github(client: &Client, content_type: (&str, &str), body: &str) -> Response {
    let signature = format!("sha256={}", signed(body));
    let headers = [content_type, ("x-hub-signature-256", &signature), ("x-github-event", "push"), ("cookie", "a=b")];
    post(client, &headers, body)
}

#[test]
fn a_signed_call_runs_with_its_body_and_its_headers_less_the_credentials() {
    let Some(kube) = control_plane() else { return };
    let script = r#"if event.body.n == 3 { throw "inner detail"; }
        [event.body.n, event.caller, event.headers["x-github-event"], event.headers.keys().some(|name| name.matches("signature|cookie"))]"#;
    let project = hooked(kube, "signature: github", "", script);
    let (daemon, outsider) = serve(&project, &[]);
    for (content_type, body) in [(JSON, r#"{"n": 1}"#), (FORM, "payload=%7B%22n%22%3A2%7D"), (JSON, r#"{"n": 3}"#)] {
        let answer = from_github(&outsider, content_type, body);
        assert_eq!((answer.status, answer.body.as_str()), (202, ""));
    }
    let failed = daemon.await_run("job", |run| run["status"] == "failed");
    assert_eq!(results(&daemon, "job"), [1, 2].map(|n| json!([n, "hook:sender", "push", false])));
    project.write(RECORDING, &daemon.api.get(&format!("/v1/runs/{}/recording", id(&failed))).body);
    replay(&project);
    assert_eq!(from_github(&outsider, JSON, "{").status, 400);
}

#[test]
fn a_refused_call_gets_401_whatever_is_wrong_and_leaves_no_record() {
    let Some(kube) = control_plane() else { return };
    let project = hooked(kube, "signature: github", "", "1");
    let (daemon, outsider) = serve(project.chore("plain", "{}", "1"), &[]);
    let signature = format!("sha256={}", signed("{}"));
    let right = [("x-hub-signature-256", signature.as_str())];
    let mut answers = vec![post(&outsider, &[], "{}"), post(&outsider, &right, "{} "), post(&daemon.api, &[], "{}")];
    answers.extend(["plain", "absent"].map(|chore| outsider.send("POST", &format!("/hooks/{chore}"), &right, "{}")));
    project.write("key", "\n");
    answers.push(post(&outsider, &right, "{}"));
    for answer in answers {
        assert_eq!((answer.status, answer.body.as_str()), (401, ""));
    }
    assert_eq!(daemon.api.get("/v1/runs").ok()["items"], json!([]));
    assert!(daemon.chore("job")["reason"].as_str().unwrap().contains("is empty"));
    project.write("key", KEY);
    assert_eq!(post(&outsider, &right, "{}").status, 202);
}

#[test]
fn slack_gets_its_handshake_and_its_200_while_the_run_goes_on_and_a_stale_call_is_refused() {
    let Some(kube) = control_plane() else { return };
    let gate = Gate::new();
    let project = hooked(kube, "signature: slack", &gate.terms(), &(gate.wait() + "event.body"));
    let (daemon, outsider) = serve(&project, &[]);
    let call = |age: i64, content_type, body: &str| {
        let sent = (jiff::Timestamp::now().as_second() - age).to_string();
        let signature = format!("v0={}", signed(&format!("v0:{sent}:{body}")));
        let answer = post(
            &outsider,
            &[content_type, ("x-slack-request-timestamp", &sent), ("x-slack-signature", &signature)],
            body,
        );
        (answer.status, answer.body)
    };
    assert_eq!(call(0, JSON, r#"{"type": "url_verification", "challenge": "abc"}"#), (200, "abc".into()));
    assert_eq!(call(600, FORM, "text=old"), (401, String::new()));
    assert_eq!(call(0, FORM, "token=legacy&text=scale+web%3D2"), (200, String::new()));
    gate.await_arrivals(1);
    gate.open();
    eventually_eq("the results", [json!({"text": "scale web=2"})], || results(&daemon, "job"));
}

#[test]
fn a_follower_serves_hooks_alone_on_another_address_and_the_leader_runs_them() {
    let Some(kube) = control_plane() else { return };
    let project =
        hooked(kube, "signature: token", "", r#"[event.body, event.headers["x-note"], event.headers.authorization]"#);
    let (leader, _) = serve(&project, &["--leader-elect"]);
    eventually("a leader", || !leader.api.get("/v1/status").json()["leader"].is_null());
    let address = format!("127.0.0.1:{}", free_port());
    let _follower = serve(&project, &["--leader-elect", "--hooks-listen", &address]);
    let ingress = Client::new(&format!("http://{address}"));
    let alert = || post(&ingress.with_token(KEY), &[JSON, ("x-note", "a")], "[1]").status;
    eventually_eq("the answer", 202, alert);
    assert_eq!(result(leader.await_run("job", |_| true)), json!([[1], "a", null]));
    for path in ["/", "/metrics", "/v1/status", "/openapi.json"] {
        assert_eq!(ingress.with_token(Daemon::TOKEN).get(path).status, 404, "{path}");
    }
    leader.api.post("/v1/chores/job/pause", "").ok();
    assert_eq!(alert(), 503);
}

#[test]
fn each_call_has_a_plan_of_its_own_which_keeps_its_event() {
    let Some(kube) = control_plane() else { return };
    let script = r#"kube("configmaps", "$NS").create(#{metadata: #{name: `${event.headers["x-github-event"]}-${event.body}`}}).metadata.name"#;
    let project = hooked(kube, "signature: github", &(granting(&["configmaps"]) + "approval: always"), script);
    let (daemon, outsider) = serve(&project, &[]);
    for body in ["1", "2"] {
        from_github(&outsider, JSON, body);
        let plan = daemon.await_run("job", |run| run["result"] == format!("push-{body}"));
        assert_eq!(plan["status"], "pending");
    }
    let plan = &daemon.runs("job")[0];
    assert_eq!(result(daemon.api.post(&format!("/v1/runs/{}/approve", id(plan)), "").ok()), "push-2");
}

#[test]
fn while_a_key_is_changed_either_is_taken_and_neither_reaches_the_script() {
    let Some(kube) = control_plane() else { return };
    let project = hooked(kube, "signature: token", "", "");
    project
        .write("next", "the-next-key")
        .write("config.yaml", "credentials: {old: {signingKeyFile: key}, new: {signingKeyFile: next}}");
    let hooks =
        "[{hook: {signature: token, credential: old}}, {hook: {signature: token, credential: new, header: X-Hook}}]";
    let script = r#"[event.caller, event.headers.keys().filter(|name| name.starts_with("x-"))]"#;
    let (daemon, outsider) = serve(project.chore("job", &format!("triggers: {hooks}"), script), &[]);
    let headers = [("x-hook", "the-next-key"), ("x-copy", KEY), ("x-api_key", "a"), ("x-note", "a")];
    for sender in [outsider.with_token(KEY), outsider] {
        assert_eq!(post(&sender, &headers, "").status, 202);
    }
    eventually_eq("the results", ["hook:old", "hook:new"].map(|caller| json!([caller, ["x-note"]])), || {
        results(&daemon, "job")
    });
    assert_eq!(result(daemon.run("job", "").ok()), json!(["static-token", []]));
}

#[test]
fn an_orderly_stop_lets_the_calls_run_that_were_accepted() {
    let Some(kube) = control_plane() else { return };
    let gate = Gate::new();
    let project = hooked(kube, "signature: github", &gate.terms(), &gate.wait());
    let (daemon, outsider) = serve(&project, &[]);
    for _ in 0..3 {
        assert_eq!(from_github(&outsider, JSON, "").status, 202);
    }
    gate.await_arrivals(1);
    daemon.signal("TERM");
    eventually("it to be stopping", || daemon.api.get("/readyz").status == 503);
    gate.open();
    assert!(daemon.wait().success());
    assert_eq!(gate.server.requests().len(), 3);
}
