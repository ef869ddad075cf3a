//! The Secret with the webhook's certificate. Its keys are throwaways, made for 127.0.0.1 alone.
//!
//! A certificate lasts a year, so the fixture's have expired already, and no test here changes with the date.

use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::time_provider::TimeProvider;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use serde_json::{Value, json};

use super::{document, restore};
use crate::admission::rig::{NO_BAD, Rig};
use crate::fleet::text;
use crate::support::{PATIENCE, eventually};

const CERTIFICATE: &str = "stored/certificate.yaml";
const SECRET: &str = "kubechore-webhook-tls";

/// A clock that stands on a day when the fixture's certificates were valid.
#[derive(Debug)]
struct WhileValid;

impl TimeProvider for WhileValid {
    fn current_time(&self) -> Option<UnixTime> {
        let day: Timestamp = "2025-11-01T00:00:00Z".parse().unwrap();
        Some(UnixTime::since_unix_epoch(Duration::from_secs(day.as_second().unsigned_abs())))
    }
}

fn decoded(value: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text(value)).unwrap()
}

fn certificates(value: &Value) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(&decoded(value)).map(Result::unwrap).collect()
}

/// The certificate that a client gets at `port`, and accepts for 127.0.0.1 on the word of `authorities`.
fn served(port: u16, authorities: Vec<CertificateDer<'static>>) -> CertificateDer<'static> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    #[expect(deprecated, reason = "it is the provider that the product uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ClientConfig::builder_with_details(provider, Arc::new(WhileValid));
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = config.with_root_certificates(roots).with_no_client_auth();
    let mut connection = ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap();
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    connection.complete_io(&mut socket).expect("the handshake should succeed");
    connection.peer_certificates().unwrap()[0].clone().into_owned()
}

fn rig_with_secret() -> Option<Rig> {
    let rig = Rig::new()?;
    rig.hook("policy", "validate: configmaps, timeout: 30s", "", NO_BAD);
    restore(rig.kube, &rig.project, CERTIFICATE);
    Some(rig)
}

#[test]
fn a_stored_certificate_is_served_and_registered_while_it_is_not_due() {
    let Some(rig) = rig_with_secret() else { return };
    let secrets = rig.kube.api("secrets", &rig.project.namespace);
    let released = &document(CERTIFICATE)["data"];
    // The daemon takes the date of renewal from these notes. The certificates and keys stay as they were written.
    for (notes, days) in [("about.json", 300), ("previous-about.json", 30)] {
        let mut about: Value = serde_json::from_slice(&decoded(&released[notes])).unwrap();
        *about.get_mut("expiresAt").unwrap() = json!(Timestamp::now() + SignedDuration::from_hours(days * 24));
        secrets.patch(SECRET, json!({"stringData": {notes: about.to_string()}}));
    }

    let _daemon = rig.serve(&[]);
    let webhook = eventually("the webhook", || rig.webhooks("validating").pop());
    let registered = certificates(&webhook["clientConfig"]["caBundle"]);
    for authority in ["ca.crt", "previous-ca.crt"] {
        assert!(registered.contains(&certificates(&released[authority])[0]), "{authority} is not registered");
    }
    assert!(served(rig.port, registered) == certificates(&released["tls.crt"])[0], "another one is served");
    assert!(secrets.get(SECRET).unwrap()["data"]["tls.crt"] == released["tls.crt"], "it was replaced");
}

#[test]
fn a_stored_certificate_that_has_expired_is_renewed() {
    let Some(rig) = rig_with_secret() else { return };
    let _daemon = rig.serve(&[]);
    rig.await_denial();
    let secret = rig.kube.api("secrets", &rig.project.namespace).get(SECRET).unwrap();
    assert!(secret["data"]["tls.crt"] != document(CERTIFICATE)["data"]["tls.crt"], "it is still stored");
}
