//! Credentials that change while the daemon runs.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{GROUP, Laptop, exec_credential};
use crate::support::pki::{CLIENT_CA, subject};
use crate::support::{Daemon, Mishap, Proxy, eventually};

/// A daemon whose chore `write` creates a ConfigMap on the cluster of `kube/config`.
fn serve_with_far_cluster(laptop: &Laptop) -> Daemon {
    laptop.project.write("config.yaml", "clusters: {far: {kubeconfig: kube/config}}").chore(
        "write",
        "{undo: off, permissions: [{resource: configmaps, verbs: [create], cluster: far}]}",
        r#"kube("configmaps", "$NS").cluster("far").create(#{ metadata: #{ generateName: "made-" } }); 1"#,
    );
    laptop.project.serve(&["--config", "config.yaml"])
}

fn write_config(laptop: &Laptop, config: &Value) {
    laptop.project.write("kube/config", &config.to_string());
}

#[test]
fn a_401_brings_in_a_named_clusters_new_token_at_once_and_loses_no_write() {
    let Some(laptop) = Laptop::new() else { return };
    let proxy = Proxy::start(laptop.kube);
    let config = |token: &str| laptop.config(json!({"server": proxy.kube.client.url}), json!({"token": token}));
    write_config(&laptop, &config(&laptop.token));
    let daemon = serve_with_far_cluster(&laptop);
    daemon.run("write", "").ok();

    let successor = laptop.kube.service_account(&laptop.project.namespace, "successor").client.token.unwrap();
    // Issued anew, with another name for its context.
    laptop.project.write("kube/config", &config(&successor).to_string().replace("\"here\"", "\"renewed\""));
    let revoked = format!("Bearer {}", laptop.token);
    proxy.decide(move |request| (request.header("authorization") == Some(&revoked)).then_some(Mishap::Status(401)));
    daemon.run("write", "").ok();
    let made = laptop.kube.api("configmaps", &laptop.project.namespace).names();
    assert_eq!(made.iter().filter(|name| name.starts_with("made-")).count(), 2);
}

#[test]
fn a_kubeconfig_that_is_mended_broken_or_pointed_elsewhere_needs_no_restart_and_moves_nothing() {
    let Some(laptop) = Laptop::new() else { return };
    let daemon = serve_with_far_cluster(&laptop);
    assert!(daemon.run("write", "").body.contains("the kubeconfig of cluster `far` is unusable"));
    let mut config = laptop.config(json!({}), json!({"token": laptop.token}));
    write_config(&laptop, &config);
    eventually("the mended file", || daemon.run("write", "").status == 200);

    let elsewhere = Proxy::start(laptop.kube);
    config["clusters"][0]["cluster"]["server"] = elsewhere.kube.client.url.clone().into();
    write_config(&laptop, &config);
    eventually("the warning", || {
        daemon.run("write", "").ok()["result"] == 1 && daemon.logs().contains("restart to go there")
    });
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn the_daemon_takes_a_rotated_token_file_but_stays_in_its_context() {
    let Some(laptop) = Laptop::new() else { return };
    let proxy = Proxy::start(laptop.kube);
    let mut config = laptop.config(json!({"server": proxy.kube.client.url}), json!({"tokenFile": "token"}));
    write_config(&laptop, &config);
    laptop.project.write("kube/token", &laptop.token);
    let _daemon = laptop.project.serve(&["--kubeconfig", "kube/config"]);

    config["current-context"] = "anonymous".into();
    config["contexts"].as_array_mut().unwrap().push(json!({"name": "anonymous", "context": {"cluster": "cluster"}}));
    write_config(&laptop, &config);
    let rotated = laptop.kube.service_account(&laptop.project.namespace, "successor").client.token.unwrap();
    laptop.project.write("kube/token", &format!("{rotated}\n"));
    eventually("the new token", || {
        proxy.count(|request| request.header("authorization") == Some(&format!("Bearer {rotated}"))) > 0
    });
    assert_eq!(proxy.count(|request| request.header("authorization").is_none()), 0);
}

#[test]
fn a_daemon_becomes_nobody_else_when_its_context_or_its_user_goes() {
    let Some(laptop) = Laptop::new() else { return };
    let proxy = Proxy::start(laptop.kube);
    let config = laptop.config(json!({"server": proxy.kube.client.url}), json!({"token": laptop.token}));
    write_config(&laptop, &config);
    let daemon = serve_with_far_cluster(&laptop);
    let mut renamed = config.clone();
    renamed["contexts"][0]["name"] = "former".into();
    renamed["contexts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "admin", "context": {"cluster": "cluster", "user": "admin"}}));
    renamed["users"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "admin", "user": {"token": laptop.kube.client.token}}));
    renamed["current-context"] = "admin".into();
    let mut cut_short = config;
    cut_short["users"].take();
    for (changed, why) in [(renamed, "no context `here`"), (cut_short, "no longer has credentials")] {
        write_config(&laptop, &changed);
        eventually(why, || daemon.run("write", "").ok()["result"] == 1 && daemon.logs().contains(why));
    }
    let own = format!("Bearer {}", laptop.token);
    assert_eq!(proxy.count(|request| request.header("authorization") != Some(&own)), 0);
}

#[test]
fn a_plugin_is_asked_again_when_its_certificate_expires_whether_or_not_it_said_when() {
    let Some(laptop) = Laptop::new() else { return };
    let answer = |lasts: u64, says_when: bool| {
        let (mut params, end) = (subject("jo", GROUP), SystemTime::now() + Duration::from_secs(lasts));
        params.not_after = end.into();
        let (pair, end) = (CLIENT_CA.issue(&params), jiff::Timestamp::try_from(end).unwrap());
        let status = json!({"clientCertificateData": pair.certificate, "clientKeyData": pair.key, "expirationTimestamp": says_when.then_some(end)});
        laptop.project.write("answer", &exec_credential(status));
    };
    answer(5, true);
    write_config(&laptop, &laptop.config(json!({}), laptop.plugin("cat answer; echo >>asked")));
    let daemon = serve_with_far_cluster(&laptop);
    daemon.run("write", "");
    for (lasts, says_when) in [(15, false), (3600, true)] {
        answer(lasts, says_when);
        let asked = laptop.project.read("asked").len();
        eventually("the plugin to be asked again", || {
            daemon.run("write", "").status == 200 && laptop.project.read("asked").len() > asked
        });
    }
}
