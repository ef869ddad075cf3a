//! The certificates that the API server is asked to trust.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::rig::{Answer, NO_BAD, Rig};
use crate::support::{Client, Daemon, eventually};

const MAPS: &str = "validate: configmaps, timeout: 30s";
const SECRET: &str = "kubechore-webhook-tls";

fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap()
}

fn registered_bundle(rig: &Rig) -> String {
    decoded(&rig.webhooks("validating")[0]["clientConfig"]["caBundle"])
}

/// Whether a new connection gets a certificate from `ca`.
fn serves(port: u16, ca: &str) -> bool {
    Client::trusting(&format!("https://127.0.0.1:{port}"), ca).try_send("GET", "/", &[], "").is_ok()
}

/// Waits until all `ports` serve `new`. Meanwhile the API server's calls must succeed, and its bundle fit.
fn await_change(rig: &Rig, ports: &[u16], old: &str, new: &str) {
    eventually("the new certificate", || {
        rig.try_out(json!({"bad": "1"})).is_refused_with("no bad data");
        let changed = ports.iter().filter(|port| serves(**port, new)).count();
        let bundle = registered_bundle(rig);
        assert!(changed == 0 || bundle.contains(new), "served before it was registered");
        assert!(changed == ports.len() || bundle.contains(old), "dropped while it was served");
        changed == ports.len()
    });
    // The API server opens new connections for calls that overlap.
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| rig.try_out(json!({})).ok());
        }
    });
}

#[test]
fn replicas_share_one_certificate_and_renew_it_with_no_failed_call() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "", NO_BAD);
    let replicas = rig.serve_two();
    let ports = replicas.each_ref().map(|(_, port)| *port);
    rig.await_denial();
    let secrets = rig.kube.api("secrets", &rig.project.namespace);
    let stored_ca = || secrets.get(SECRET).map(|secret| decoded(&secret["data"]["ca.crt"]));
    let first = stored_ca().unwrap();
    eventually("both replicas to serve it", || ports.iter().all(|port| serves(*port, &first)));
    assert_eq!(registered_bundle(&rig), first);

    let tomorrow = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24);
    let about = json!({"hosts": ["127.0.0.1"], "expiresAt": tomorrow}).to_string();
    secrets.patch(SECRET, json!({"stringData": {"about.json": about}}));
    let second = eventually("the renewal", || stored_ca().filter(|ca| *ca != first));
    await_change(&rig, &ports, &first, &second);

    secrets.delete(SECRET);
    await_change(&rig, &ports, &second, &eventually("a new Secret", stored_ca));
    assert!(replicas.iter().all(|(daemon, _)| !daemon.logs().contains("PRIVATE KEY")));
}

#[test]
fn a_restart_keeps_the_certificate_and_a_new_host_name_gets_another() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "", NO_BAD);
    let secret = || rig.kube.api("secrets", &rig.project.namespace).get(SECRET).unwrap()["data"].take();
    let daemon = rig.serve(&[]);
    rig.await_denial();
    let first = secret();
    drop(daemon);

    let daemon = rig.serve(&[]);
    rig.await_denial();
    assert!(secret() == first);
    drop(daemon);

    let _daemon = rig.project.serve(&["--webhook-url", &format!("https://localhost:{}/behind/a/proxy/", rig.port)]);
    rig.await_denial();
    assert!(secret()["tls.crt"] != first["tls.crt"]);
}

#[test]
fn a_secret_of_that_name_that_something_else_made_is_left_alone() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "", NO_BAD);
    let secrets = rig.kube.api("secrets", &rig.project.namespace);
    let theirs = secrets.create(json!({"metadata": {"name": SECRET}, "stringData": {"tls.crt": "theirs"}}));
    let daemon = Daemon::spawn(&mut rig.project.serve_command(&["--webhook-url", &rig.url()]));
    daemon.await_log("--webhook-cert-dir");
    assert_eq!(daemon.api.get("/readyz").status, 503);
    assert_eq!(daemon.chore("policy")["state"], "waiting");
    assert_eq!((secrets.get(SECRET), rig.webhooks("validating")), (Some(theirs), Vec::new()));
}

/// `ca.crt`, `tls.crt` and `tls.key` from a new CA.
fn issue(host: &str) -> [(&'static str, String); 3] {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "test CA");
    let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
    [("ca.crt", ca.pem()), ("tls.crt", leaf.pem()), ("tls.key", key.serialize_pem())]
}

fn mount(rig: &Rig, files: &[(&str, String)]) {
    for (name, text) in files {
        rig.project.write(&format!("tls/{name}"), text);
    }
}

#[test]
fn a_mounted_pair_is_reloaded_with_no_failed_call_even_from_another_ca() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "", NO_BAD);
    let (old, new) = (issue("127.0.0.1"), issue("127.0.0.1"));
    mount(&rig, &old);
    let daemon = rig.serve(&["--webhook-cert-dir", "tls"]);
    rig.await_denial();
    assert_eq!(rig.kube.api("secrets", &rig.project.namespace).get(SECRET), None);

    mount(&rig, &new[1..]);
    daemon.await_log("can't get a webhook certificate");
    assert!(serves(rig.port, &old[0].1));
    mount(&rig, &new[..1]);
    await_change(&rig, &[rig.port], &old[0].1, &new[0].1);
}

#[test]
fn a_mounted_pair_needs_the_right_name_but_no_ca_file() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "", NO_BAD);
    let start =
        || rig.project.cli(&["serve", "--listen=127.0.0.1:0", "--webhook-url", &rig.url(), "--webhook-cert-dir=tls"]);
    start().exits(1).says("can't read tls/tls.crt");
    mount(&rig, &issue("other.example.com")[1..]);
    start().exits(1).says("is not for `127.0.0.1`");

    mount(&rig, &issue("127.0.0.1")[1..]);
    let _daemon = rig.serve(&["--webhook-cert-dir", "tls"]);
    rig.await_denial();
}
