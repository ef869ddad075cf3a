//! Who gets in, and what they may do.

use serde_json::{Value, json};

use super::{Wire, adhoc, assert_refused};
use crate::support::{Client, Daemon, Kube, Mishap, Project, Proxy, control_plane, eventually_eq};

/// A daemon with no token file.
fn serve_without_token(project: &Project, flags: &[&str]) -> Daemon {
    let daemon = Daemon::spawn(project.command(&["serve", "--log-format=json"]).args(flags));
    daemon.await_ready();
    daemon
}

/// The token of a new ServiceAccount that has these rules in the group kubechore.dev.
pub fn account(kube: &Kube, namespace: &str, name: &str, mut rules: Value) -> String {
    rules.as_array_mut().unwrap().iter_mut().for_each(|rule| rule["apiGroups"] = json!(["kubechore.dev"]));
    kube.api("roles.rbac.authorization.k8s.io", namespace).create(json!({"metadata": {"name": name}, "rules": rules}));
    kube.api("rolebindings.rbac.authorization.k8s.io", namespace).create(json!({
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    }));
    kube.service_account(namespace, name).client.token.unwrap()
}

pub fn view() -> Value {
    json!({"resources": ["chores"], "verbs": ["get"]})
}

pub fn run(chore: &str) -> Value {
    json!({"resources": ["chores/run"], "verbs": ["create"], "resourceNames": [chore]})
}

#[test]
fn the_token_file_is_the_only_way_in_and_may_be_rotated() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let daemon = project.serve(&[]);
    let status = |token: &str| daemon.api.with_token(token).get("/v1/chores").status;

    let anonymous = Client::new(&daemon.api.url).get("/v1/chores");
    assert_refused(&anonymous, 401, "Unauthorized", "Bearer");
    assert_eq!(anonymous.headers["www-authenticate"], "Bearer");
    for wrong in ["", "wrong", &Daemon::TOKEN[1..], kube.client.token.as_deref().unwrap()] {
        assert_eq!(status(wrong), 401);
    }

    project.write("token", "\u{feff}the-second-token\r\n");
    eventually_eq("the new token", 200, || status("the-second-token"));
    assert_eq!(status(Daemon::TOKEN), 401);
    project.write("token", "\n");
    eventually_eq("a revoked token", 401, || status("the-second-token"));
    assert_eq!(status(""), 401);
    assert!(!daemon.logs().contains(Daemon::TOKEN) && !daemon.logs().contains("the-second-token"));

    project.cli(&["serve", "--listen=127.0.0.1:0", "--token-file=token"]).exits(1).says("token is empty");
}

#[test]
fn with_no_sign_in_a_token_is_made_on_loopback_and_the_api_is_closed_elsewhere() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let local = serve_without_token(&project, &["--listen=127.0.0.1:0"]);
    let line = local.await_log("kc_");
    let token = &line[line.find("kc_").unwrap()..][..35];
    assert_eq!(local.api.with_token(token).get("/v1/chores").ok(), json!({"items": []}));
    assert_eq!(local.api.get("/v1/chores").status, 401);

    let exposed = serve_without_token(&project, &["--listen=0.0.0.0:0"]);
    assert_refused(&exposed.api.get("/v1/chores"), 401, "Unauthorized", "--token-file");
    assert!(!exposed.logs().contains("kc_"));
}

#[test]
fn viewing_running_a_named_chore_and_eval_are_separate_rights() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let namespace = &project.namespace;
    project.chore("mine", "{}", "throw \"kept\"").chore("theirs", "{}", "throw \"kept\"");
    let viewer = account(kube, namespace, "viewer", json!([view()]));
    let runner = account(kube, namespace, "runner", json!([run("mine")]));
    let scripter = account(kube, namespace, "scripter", json!([{"resources": ["evals"], "verbs": ["create"]}]));
    let stranger = account(kube, &kube.namespace(), "stranger", json!([{"resources": ["*"], "verbs": ["*"]}]));
    let daemon = project.serve(&["--kubernetes-auth", adhoc(&project)]);
    let failures = [daemon.run("mine", ""), daemon.run("theirs", ""), daemon.api.post("/v1/eval", "throw 1")];
    let [mine, theirs, evaluated] = failures.map(|run| format!("/v1/runs/{}", run.json()["id"].as_str().unwrap()));

    let allowed = |token: &str| {
        let api = daemon.api.with_token(token);
        let reads = ["/v1/chores", "/v1/chores/mine", "/v1/runs", &mine, "/v1/status", "/v1/reference"];
        let mut answers: Vec<_> = reads.iter().map(|path| ("view", api.get(path).status)).collect();
        answers.extend([
            ("view", Wire::request(&api, "GET /v1/stream", "").status()),
            ("mine", api.post("/v1/chores/mine/run?dryRun=true", "").status),
            ("mine", api.get(&format!("{mine}/recording")).status),
            ("theirs", api.post("/v1/chores/theirs/run?dryRun=true", "").status),
            ("theirs", api.get(&format!("{theirs}/recording")).status),
            ("eval", api.post("/v1/eval", "1").status),
            ("eval", api.get(&format!("{evaluated}/recording")).status),
        ]);
        assert!(answers.iter().all(|(_, status)| [200, 403, 422].contains(status)), "{answers:?}");
        answers.into_iter().filter(|(_, status)| *status != 403).map(|(right, _)| right).collect::<Vec<_>>()
    };
    assert_eq!(allowed(&viewer), ["view"; 7]);
    assert_eq!(allowed(&runner), ["mine"; 2]);
    assert_eq!(allowed(&scripter), ["eval"; 2]);
    assert_eq!(allowed(&stranger), [""; 0]);

    let runner = daemon.api.with_token(&runner);
    assert_eq!(
        runner.post("/v1/chores/mine/run", "").json()["caller"],
        format!("system:serviceaccount:{namespace}:runner")
    );
    assert_refused(&runner.post("/v1/chores/theirs/run", ""), 403, "Forbidden", "resourceNames: [theirs]");
    assert_refused(&daemon.api.with_token("forged").get("/v1/chores"), 401, "Unauthorized", "wrong");
}

#[test]
fn reviews_are_cached_briefly_so_a_revoked_right_ends_even_an_open_stream() {
    let Some(kube) = control_plane() else { return };
    let (project, proxy) = (Project::on(kube), Proxy::start(kube));
    let token = account(kube, &project.namespace, "viewer", json!([view()]));
    let daemon = serve_without_token(&project.through(&proxy.kube), &["--listen=127.0.0.1:0", "--kubernetes-auth"]);
    let viewer = daemon.api.with_token(&token);

    (0..40).for_each(|_| drop(viewer.get("/v1/chores").ok()));
    assert!((2..40).contains(&proxy.count(|request| request.path.ends_with("reviews"))));
    assert!(!daemon.logs().contains("kc_"), "no token of its own is made");

    let mut stream = Wire::request(&viewer, "GET /v1/stream", "");
    stream.update("ping").unwrap();
    kube.api("rolebindings.rbac.authorization.k8s.io", &project.namespace).delete("viewer");
    eventually_eq("the revoked right", 403, || viewer.get("/v1/chores").status);
    assert_eq!(stream.update("run"), None);
}

#[test]
fn a_review_that_fails_lets_nobody_in_but_the_static_token() {
    let Some(kube) = control_plane() else { return };
    let (project, proxy) = (Project::on(kube), Proxy::start(kube));
    let token = account(kube, &project.namespace, "viewer", json!([view()]));
    let daemon = project.through(&proxy.kube).serve(&["--kubernetes-auth"]);
    let viewer = daemon.api.with_token(&token);

    for review in ["tokenreviews", "subjectaccessreviews"] {
        proxy.inject(Mishap::Status(403), usize::MAX, move |request| request.path.ends_with(review));
        assert_refused(&viewer.get("/v1/chores"), 503, "Unavailable", review);
        daemon.api.get("/v1/chores").ok();
        proxy.heal();
    }
    viewer.get("/v1/chores").ok();
    assert!(!daemon.logs().contains(&token));
}

#[test]
fn with_an_audience_a_token_for_the_api_server_is_refused() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let general = account(kube, &project.namespace, "viewer", json!([view()]));
    let path = format!("{}/viewer/token", kube.api("serviceaccounts", &project.namespace).path);
    let issued = kube.client.post(&path, json!({"spec": {"audiences": ["kubechore"]}})).ok();
    let daemon = project.serve(&["--kubernetes-auth", "--token-audience=kubechore"]);

    daemon.api.with_token(issued["status"]["token"].as_str().unwrap()).get("/v1/chores").ok();
    assert_eq!(daemon.api.with_token(&general).get("/v1/chores").status, 401);
}
