//! The commands and the console, with nothing but a kubeconfig and `-n`.

use std::fs;

use serde_json::{Value, json};

use super::Installation;
use crate::support::pki::{CLIENT_CA, subject};
use crate::support::{Client, Process, Project, eventually};

impl Installation {
    /// The project as this user of a kubeconfig, who has these roles of the chart.
    fn signed_in(&self, name: &str, user: Value, roles: &[&str]) -> Project {
        let namespace = &self.project.namespace;
        for role in roles {
            self.node.bind(
                namespace,
                "ClusterRole",
                &format!("kubechore:{namespace}:{role}"),
                json!({"kind": "User", "name": name}),
            );
        }
        let mut config: Value = serde_json::from_str(&fs::read_to_string(&self.node.kubeconfig).unwrap()).unwrap();
        config["users"][0]["user"] = user;
        let mut kube = (*self.node).clone();
        kube.kubeconfig = self.project.path(&format!("kubeconfig-{}", fastrand::u64(..)));
        fs::write(&kube.kubeconfig, config.to_string()).unwrap();
        self.project.through(&kube)
    }
}

fn plugin(status: Value) -> Value {
    let version = "client.authentication.k8s.io/v1";
    let printed = json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string();
    json!({"exec": {"apiVersion": version, "interactiveMode": "Never", "command": "printf", "args": ["%s", printed]}})
}

#[test]
fn every_kind_of_kubeconfig_reaches_the_daemon_as_its_own_user_and_with_no_wider_right() {
    let Some(mut site) = Installation::new() else { return };
    let chores = json!({"whoami": {"source": "event.caller"}, "slow": {"source": "loop {}"}});
    site.deploy(json!({"chores": chores, "config": {"adhoc": {"permissions": []}}}));
    site.leader();
    let account = format!("system:serviceaccount:{}:robot", site.project.namespace);
    let token = site.node.service_account(&site.project.namespace, "robot").client.token;
    let (modern, old) = (CLIENT_CA.issue(&subject("jo", "devs")), CLIENT_CA.issue_version_1(&subject("al", "devs")));
    for (name, user) in [
        (account.as_str(), json!({"token": token})),
        (&account, plugin(json!({"token": token}))),
        ("jo", modern.user()),
        ("al", plugin(json!({"clientCertificateData": old.certificate, "clientKeyData": old.key}))),
    ] {
        let project = site.signed_in(name, user, &["tunnel", "runner"]);
        eventually("the bindings", || project.cli(&["status"]).stdout.contains("whoami"));
        assert_eq!(project.cli(&["trigger", "whoami", "-o", "json"]).success().json()["result"], name);
        project.cli(&["runs", "whoami"]).success().says("succeeded");
        project.cli(&["eval", "1"]).exits(1).says(&format!("{name} may not"));
        project.cli(&["pause", "whoami"]).exits(1).says("nothing was stored");
    }

    let on_call =
        site.signed_in("kim", CLIENT_CA.issue(&subject("kim", "devs")).user(), &["tunnel", "pauser", "evaluator"]);
    eventually("the bindings", || on_call.cli(&["eval", "6 * 7"]).stdout.contains("42"));
    assert_eq!(on_call.cli(&["pause", "whoami"]).success().says("paused by kim").stderr, "");
    on_call.cli(&["resume", "whoami"]).success();
    let run = site.project.cli(&["trigger", "slow", "--no-wait"]).success().stdout;
    on_call.cli(&["cancel", run.trim()]).success();
    let large = on_call.cli(&["eval", r#"let s = ""; s.pad(400000, "x"); s"#, "-o", "json"]).success().json();
    assert_eq!(large["result"].as_str().unwrap().len(), 400_000);

    let outsider = site.signed_in("max", CLIENT_CA.issue(&subject("max", "devs")).user(), &["viewer"]);
    outsider.cli(&["status"]).exits(1).says(&format!("kubechore:{}:tunnel", site.project.namespace));
    let pretender = site.signed_in("jo", json!({"token": site.node.client.token, "as": "jo"}), &[]);
    pretender.cli(&["eval", "1"]).exits(1).says("nobody's word");
    let mut unnamed = site.project.command(&["console", "--no-browser"]);
    let refusal = unnamed.env_remove("KUBECHORE_NAMESPACE").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("name its namespace with -n"));
    site.project.cli(&["status", "-n", &site.work]).exits(1).says("has no Pod of kubechore");

    use_the_console(&site, &site.signed_in("jo", modern.user(), &[]));

    // The node's network is the test's own, so the default port is too.
    site.project.cli(&["trigger", "whoami", "--token", token.as_deref().unwrap()]).success().says(&account);
    let _local = site.project.chore("local", "", "1").serve(&["--listen", "127.0.0.1:8080"]);
    site.project.cli(&["status", "--token-file", "token"]).success().says("local");
    site.project.cli(&["status"]).success().says("whoami");
}

fn use_the_console(site: &Installation, project: &Project) {
    let console = Process::spawn(&mut project.command(&["console", "--no-browser"]));
    let link = console.await_log("console: ");
    let (url, token) = link.trim_start_matches("console: ").split_once("/#token=").unwrap();
    let (stranger, browser) = (Client::new(url), Client::new(url).with_token(token));
    assert!(stranger.get("/").body.contains("console/main.js"));
    for client in [&stranger, &stranger.with_token("guess")] {
        assert_eq!([client.get("/v1/chores").status, client.post("/v1/chores/whoami/run", "").status], [401; 2]);
    }
    assert_eq!(browser.post("/v1/chores/whoami/run", "").ok()["result"], "jo");

    let follower = Process::spawn(&mut project.command(&["runs", "whoami", "--follow", "-o", "json"]));
    follower.await_log("whoami");
    site.kubectl(&["delete", "pod", site.leader()["metadata"]["name"].as_str().unwrap()]);
    let run = eventually("the next leader", || {
        Some(browser.post("/v1/chores/whoami/run", "")).filter(|answer| answer.status == 200)
    });
    follower.await_log(run.json()["id"].as_str().unwrap());
    eventually("its history", || browser.get("/v1/runs").status == 200);
}
