//! `http::`: grants, credentials, redirects and caps.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::support::{Mock, Reply, control_plane};

fn grant(url: &str, rest: &str) -> String {
    format!("permissions: [{{url: \"{url}/team/\", methods: [GET, POST, DELETE], {rest}}}]\n")
}

#[test]
fn a_request_stays_within_its_grant_and_its_query_stays_text() {
    let Some(kube) = control_plane() else { return };
    let (project, server) = (Project::on(kube), Mock::start(|_| Reply::json(404, json!({"a": 1}))));
    let refused = kinds_of(&[
        "http::get(`${url}/teams`)",
        "http::get(`${url}/team/../admin`)",
        "http::request(\"PUT\", `${url}/team/`)",
        "http::get(`${url}/team/`, #{headers: #{Host: \"other\"}})",
        "http::get(`${url}/team/`, #{headers: #{A: \"b\\r\\nC: d\"}})",
    ]);
    let sent = r#"let reply = http::post(`${url}/team/x?a=1`, #{query: #{q: "a&b=c #+"}, json: #{n: 1}});"#;
    let script = format!(r#"let url = "{}"; {sent} {refused} + [reply.status, reply.json.a, reply.sent]"#, server.url);
    let record = run(&project, &grant(&server.url, ""), &script, &[]);
    assert_eq!(result(record.clone()), json!(["Denied", "Denied", "Denied", "Invalid", "Invalid", 404, 1, true]));
    assert_eq!(record["changes"][0]["method"], "POST");
    let [request] = &server.requests()[..] else { panic!("more than one request was sent") };
    assert_eq!(
        (request.param("a").unwrap(), request.param("q").unwrap(), request.json()),
        ("1".into(), "a&b=c #+".into(), json!({"n": 1}))
    );

    project.write("config.yaml", &format!("egress: [\"{}/elsewhere/\"]", server.url));
    project.cli(&["run", "job", "--config", "config.yaml"]).exits(1).says("egress");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_dry_run_sends_only_reads_and_http_deletes_count_as_deletes() {
    let Some(kube) = control_plane() else { return };
    let (project, server) = (Project::on(kube), Mock::start(|_| Reply::text(200, "")));
    let script = format!(
        r#"["GET", "DELETE", "DELETE"].map(|method| {{ let reply = http::request(method, "{}/team/"); `${{reply.status}} ${{reply.sent}}` }})"#,
        server.url
    );
    assert_eq!(
        result(run(&project, &grant(&server.url, ""), &script, &["--dry-run"])),
        json!(["200 true", "202 false", "202 false"])
    );
    assert_eq!(server.count(|request| request.method == "DELETE"), 0);
    assert_eq!(
        run(&project, &(grant(&server.url, "") + "limits: {deletes: 1}"), &script, &[])["error"]["kind"],
        "LimitExceeded"
    );
    assert_eq!(server.count(|request| request.method == "DELETE"), 1);
}

#[test]
fn a_redirect_never_leaves_the_grant_and_a_script_never_sees_the_credential() {
    let Some(kube) = control_plane() else { return };
    let (project, elsewhere) = (Project::on(kube), Mock::start(|_| Reply::text(200, "")));
    let away = format!("{}/team/", elsewhere.url);
    let server = Mock::start(move |request| match request.path.as_str() {
        "/team/away" => Reply::text(302, "").header("location", &away),
        "/team/up" => Reply::text(302, "").header("location", "/admin"),
        "/team/moved" => Reply::text(307, "").header("location", "echo"),
        _ => Reply::text(200, request.header("authorization").unwrap_or_default()),
    });
    project.write("chat-token", "s3cr3t-chat-token\r\n");
    project
        .write("config.yaml", &format!("credentials: {{chat: {{for: \"{}/\", bearerFile: chat-token}}}}", server.url));
    let yaml = grant(&server.url, &format!("credential: chat}}, {{url: \"{}/\", methods: [GET]", elsewhere.url));
    let refused = kinds_of(&["http::get(`${url}/away`)", "http::get(`${url}/up`)"]);
    let script = format!(
        r#"let url = "{}/team"; {refused} + [http::get(`${{url}}/moved`).body, http::post(`${{url}}/moved`).status]"#,
        server.url
    );
    assert_eq!(
        result(run(&project, &yaml, &script, &["--config", "config.yaml"])),
        json!(["Denied", "Denied", "Bearer ***", 307])
    );
    assert!(
        server.requests().iter().all(|request| request.header("authorization") == Some("Bearer s3cr3t-chat-token"))
    );
    assert_eq!(elsewhere.requests().len() + server.count(|request| request.path == "/admin"), 0);
}

#[test]
fn an_oauth2_token_is_reused_until_it_expires_or_is_refused() {
    let Some(kube) = control_plane() else { return };
    let (project, issued) = (Project::on(kube), AtomicUsize::new(0));
    let server = Mock::start(move |request| match (request.path.as_str(), request.header("authorization")) {
        ("/token", _) => {
            let n = issued.fetch_add(1, Ordering::SeqCst);
            Reply::json(200, json!({"access_token": format!("token-{n}"), "expires_in": if n == 0 { 0 } else { 3600 }}))
        }
        ("/team/revoked", Some("Bearer token-1")) => Reply::text(401, ""),
        _ => Reply::text(200, ""),
    });
    let oauth = format!(
        "{{tokenUrl: \"{}/token\", clientId: me, clientSecretFile: secret, scopes: ['broker:write', read]}}",
        server.url
    );
    project
        .write("secret", "pw\n")
        .write("config.yaml", &format!("credentials: {{keb: {{for: \"{}/\", oauth2: {oauth}}}}}", server.url));
    let script = format!(r#"["a", "b", "c", "revoked"].map(|path| http::get(`{}/team/${{path}}`).status)"#, server.url);
    assert_eq!(
        result(run(&project, &grant(&server.url, "credential: keb"), &script, &["--config", "config.yaml"])),
        json!(vec![200; 4])
    );
    let (logins, calls): (Vec<_>, Vec<_>) = server.requests().into_iter().partition(|request| request.path == "/token");
    assert_eq!(calls.iter().map(|call| &call.header("authorization").unwrap()[13..]).collect::<String>(), "01112");
    assert_eq!(logins[0].header("authorization"), Some("Basic bWU6cHc="));
    assert_eq!(logins[0].body, "grant_type=client_credentials&scope=broker%3Awrite+read");
}

#[test]
fn a_slow_answer_can_be_caught_and_a_huge_one_ends_the_run() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let script = kinds_of(&[&gate.wait().replace("5m", "100ms").replace(';', "")]);
    assert_eq!(result(run(&project, &gate.terms(), &script, &[])), json!(["Unavailable"]));
    let server = Mock::start(|_| Reply::text(200, "x".repeat(9 << 20)));
    let script = format!(r#"http::get("{}/team/", #{{timeout: "30s"}}).status"#, server.url);
    assert_eq!(run(&project, &grant(&server.url, ""), &script, &[])["error"]["kind"], "LimitExceeded");
}

#[test]
fn the_proxy_variables_are_followed() {
    let Some(kube) = control_plane() else { return };
    let (project, direct) = (Project::on(kube), Mock::start(|_| Reply::text(200, "direct")));
    let proxy = Mock::start(|_| Reply::text(200, "proxied"));
    project.chore("job", &grant(&direct.url, ""), &format!(r#"http::get("{}/team/").body"#, direct.url));
    let with = |no_proxy| {
        crate::support::run(project.command(&["run", "job"]).env("HTTP_PROXY", &proxy.url).env("NO_PROXY", no_proxy))
    };
    assert_eq!([with("").success().stdout, with("127.0.0.1").success().stdout], ["proxied\n", "direct\n"]);
}

#[test]
fn a_private_ca_is_trusted_only_once_the_config_names_it() {
    let Some(kube) = control_plane() else { return };
    let (project, url) = (Project::on(kube), &kube.client.url);
    let yaml = format!("permissions: [{{url: \"{url}/version\", methods: [GET]}}]");
    let script = format!(r#"http::get("{url}/version").status"#);
    assert_eq!(run(&project, &yaml, &script, &[])["error"]["kind"], "Unavailable");
    project.write("ca.pem", &kube.certificate).write("config.yaml", "caFiles: [ca.pem]");
    assert_eq!(result(run(&project, &yaml, &script, &["--config", "config.yaml"])), 200);
}

#[test]
fn a_request_that_could_have_a_body_states_its_length_when_it_has_none() {
    let Some(kube) = control_plane() else { return };
    let (project, server) = (Project::on(kube), Mock::start(|_| Reply::text(200, "")));
    let grant = format!("permissions: [{{url: '{}/', methods: [POST, PUT, PATCH, GET]}}]", server.url);
    let script =
        format!(r#"for method in ["POST", "PUT", "PATCH", "GET"] {{ http::request(method, "{}/"); }}"#, server.url);
    result(run(&project, &grant, &script, &[]));
    let requests = server.requests();
    let lengths: Vec<_> = requests.iter().map(|request| request.header("content-length")).collect();
    assert_eq!(lengths, [Some("0"), Some("0"), Some("0"), None]);
}
