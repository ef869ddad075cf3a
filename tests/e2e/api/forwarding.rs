//! Followers answer as the leader does.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::sign_in::{account, run, view};
use super::{Gate, Wire, assert_refused, client};
use crate::support::{Client, Daemon, Process, Project, control_plane, eventually, eventually_eq, free_port};

/// The first to start leads.
fn replica(project: &Project, identity: &str, flags: &[&str]) -> Daemon {
    let daemon = project.serve(&[&["--leader-elect", "--identity", identity], flags].concat());
    eventually("a leader", || daemon.api.get("/v1/status").json()["leader"] != json!(null));
    daemon
}

fn runs_counted_by(daemon: &Daemon) -> bool {
    daemon.api.get("/metrics").body.contains("event=\"http\"")
}

#[test]
fn a_follower_runs_on_the_leader_in_the_callers_name_and_shares_its_history_and_stream() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("echo", "{}", "if event.body == 0 { throw \"zero\"; } event.body");
    let token = account(kube, &project.namespace, "ci", json!([view(), run("echo")]));
    let [leader, follower] = ["first", "second"].map(|name| replica(&project, name, &["--kubernetes-auth"]));
    let caller = follower.api.with_token(&token);
    let mut stream = Wire::request(&caller, "GET /v1/stream?status=succeeded", "");
    stream.update("ping").unwrap();

    let record = caller.post("/v1/chores/echo/run", 7).ok();
    assert_eq!(record["result"], 7);
    assert_eq!(record["caller"], format!("system:serviceaccount:{}:ci", project.namespace));
    assert_eq!(stream.update("run").unwrap()["run"], record);
    assert!(runs_counted_by(&leader) && !runs_counted_by(&follower));

    let failed = caller.post("/v1/chores/echo/run", 0);
    assert_eq!(failed.status, 422);
    let recording = caller.get(&format!("/v1/runs/{}/recording", failed.json()["id"].as_str().unwrap()));
    assert_eq!(recording.headers["content-type"], "application/yaml");
    assert_eq!(follower.runs("echo"), leader.runs("echo"));
    assert_refused(&caller.post("/v1/eval", "1"), 403, "Forbidden", "evals");

    follower.signal("TERM");
    assert_eq!(stream.update("run"), None);
    assert!(follower.wait().success());
}

#[test]
fn runs_through_either_replica_wait_their_turn() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let gate = Gate::add_chore(&project, "");
    project.chore("count", "{}", "let n = (state::get(\"n\") ?? 0) + 1; state::set(\"n\", n); n");
    let replicas = ["first", "second"].map(|name| replica(&project, name, &[]));

    let mut results: Vec<_> = std::thread::scope(|scope| {
        let callers: Vec<_> = replicas.iter().cycle().take(8).map(|to| scope.spawn(|| to.run("count", ""))).collect();
        callers.into_iter().map(|caller| caller.join().unwrap().ok()["result"].as_i64().unwrap()).collect()
    });
    results.sort_unstable();
    assert_eq!(results, [1, 2, 3, 4, 5, 6, 7, 8]);

    // A run whose leader dies may have had effects, so it is not sent again.
    let [leader, follower] = &replicas;
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| follower.run("held", ""));
        gate.await_arrival();
        leader.kill();
        assert_refused(&caller.join().unwrap(), 502, "Unavailable", "may have started");
    });
}

#[test]
fn following_runs_goes_on_through_a_failover_and_repeats_none() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("once", "{}", "1");
    let [leader, follower] = ["first", "second"].map(|name| replica(&project, name, &[]));
    let args = ["runs", "--follow", "--server", &follower.api.url, "--token-file=token"];
    let tail = Process::spawn(&mut project.command(&args));
    let run_and_see = || {
        let record = eventually("a run", || Some(follower.run("once", "")).filter(|answer| answer.status == 200)).ok();
        let id = record["id"].as_str().unwrap().to_owned();
        tail.await_log(&id);
        id
    };

    let before = run_and_see();
    leader.signal("TERM");
    leader.wait();
    run_and_see();
    assert_eq!(follower.api.get("/v1/status").ok()["leader"], "second");
    assert_eq!(tail.logs().matches(&before).count(), 1, "{}", tail.logs());
}

#[test]
fn a_leader_url_that_points_at_the_follower_makes_no_loop_and_status_says_why() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("nightly", "triggers: [{cron: '@daily'}]", "1");
    let address = format!("127.0.0.1:{}", free_port());
    let _leader = replica(&project, "first", &["--advertise-url", &format!("http://{address}")]);
    let follower = replica(&project, "second", &["--listen", &address]);

    assert_refused(&follower.run("nightly", ""), 503, "Unavailable", "doesn't lead");
    assert!(!runs_counted_by(&follower));
    client(&project, &follower, &["status", "nightly"]).success().says("second is not the leader");
}

#[test]
fn replicas_with_different_tokens_are_told_so() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let _leader = replica(&project, "first", &[]);
    project.write("other-token", "another");
    let follower = project.serve(&["--leader-elect", "--identity=second", "--token-file=other-token"]);
    let caller = follower.api.with_token("another");
    eventually_eq("the answer", 502, || caller.get("/v1/runs").status);
    assert_refused(&caller.get("/v1/runs"), 502, "Unavailable", "same --token-file");
}

#[test]
fn under_tls_a_follower_trusts_its_own_certificate_or_its_ca_and_no_other() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("once", "{}", "1");
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    project.write("ca.crt", &authority.pem());
    // As with a Service's certificate, none of them names the address that a follower dials.
    let issue = |file: &str, names: &[&str]| {
        let params = CertificateParams::new(names.iter().map(|name| name.to_string()).collect::<Vec<_>>()).unwrap();
        let key = KeyPair::generate().unwrap();
        project.write(&format!("{file}.key"), &key.serialize_pem());
        project.write(&format!("{file}.crt"), &params.signed_by(&key, &authority).unwrap().pem());
    };
    let start = |identity: &str, file: &str, flags: &[&str]| {
        let pair = [format!("--tls-cert={file}.crt"), format!("--tls-key={file}.key")];
        let mut command = project.serve_command(&[&["--leader-elect", "--identity", identity], flags].concat());
        let mut daemon = Daemon::spawn(command.args(pair));
        let url = daemon.api.url.replace("127.0.0.1", "localhost");
        daemon.api = Client::trusting(&url, &authority.pem()).with_token(Daemon::TOKEN);
        daemon.await_ready();
        eventually("a leader", || daemon.api.get("/v1/status").json()["leader"] == "first");
        daemon
    };
    issue("shared", &["localhost"]);
    issue("renewed", &["localhost"]);
    let leader = start("first", "shared", &[]);

    let twin = start("twin", "shared", &[]);
    twin.run("once", "").ok();
    client(&project, &twin, &["runs", "--tls-ca=ca.crt"]).success().says("once");
    client(&project, &twin, &["runs"]).exits(1).says("--tls-ca");
    start("renewed", "renewed", &["--tls-ca=ca.crt"]).run("once", "").ok();
    let wary = start("wary", "renewed", &[]);
    assert_refused(&wary.run("once", ""), 503, "Unavailable", "--tls-ca");
    assert_eq!(leader.runs("once").len(), 2);

    let careful = start("careful", "renewed", &["--tls-ca=ca.crt"]);
    issue("shared", &["another-service.example.com"]);
    eventually("the other service to be distrusted", || {
        careful.api.get("/v1/runs").body.contains("not valid for name")
    });
}
