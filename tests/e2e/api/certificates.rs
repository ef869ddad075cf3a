//! Sign-in with a client certificate, at the port that the tunnel leads to.

use std::sync::Arc;

use rcgen::ExtendedKeyUsagePurpose;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use serde_json::json;

use crate::support::pki::{Authority, CLIENT_CA, Pair, subject};
use crate::support::{Client, Daemon, Kube, Project, control_plane, eventually, free_port};

#[derive(Debug)]
struct AnyServer;

type Der<'a> = CertificateDer<'a>;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &Der,
        _: &[Der],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &Der,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &Der,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        CryptoProvider::get_default().unwrap().signature_verification_algorithms.supported_schemes()
    }
}

fn showing(pair: &Pair, port: u16) -> Client {
    let chain = CertificateDer::pem_slice_iter(pair.certificate.as_bytes()).map(Result::unwrap).collect();
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
    let provider = CryptoProvider::get_default().unwrap();
    let key = provider.key_provider.load_private_key(key).unwrap();
    let config = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions().unwrap();
    let config = config.dangerous().with_custom_certificate_verifier(Arc::new(AnyServer));
    let config = config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key))));
    Client::with_tls(&format!("https://127.0.0.1:{port}"), config)
}

/// A daemon and its tunnel's port. The group `viewers` may view.
fn serve(kube: &Kube, project: &Project) -> (Daemon, u16) {
    let rules = json!([{"apiGroups": ["kubechore.dev"], "resources": ["chores"], "verbs": ["get"]}]);
    kube.api("roles.rbac.authorization.k8s.io", &project.namespace)
        .apply(json!({"metadata": {"name": "view"}, "rules": rules}));
    kube.bind(&project.namespace, "Role", "view", json!({"kind": "Group", "name": "viewers"}));
    let port = free_port();
    let flags = ["--kubernetes-auth", "--leader-elect", "--tunnel-listen", &format!("127.0.0.1:{port}")];
    (project.chore("job", "", "1").serve(&flags), port)
}

#[test]
fn a_certificate_counts_just_when_the_api_server_would_take_it() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let (_daemon, port) = serve(kube, &project);
    let (jo, intermediate) = (subject("jo", "viewers"), CLIENT_CA.intermediate());
    let (good, chained) = (CLIENT_CA.issue(&jo), intermediate.issue(&jo));
    for pair in [
        &good,
        &CLIENT_CA.issue_version_1(&jo),
        &Pair { certificate: format!("{}{}", chained.certificate, intermediate.pem), ..chained },
    ] {
        eventually("the sign-in", || showing(pair, port).get("/v1/status").status == 200);
        assert_eq!(showing(pair, port).get("/v1/status").ok()["caller"], "jo");
    }
    assert_eq!(showing(&good, port).post("/v1/chores/job/run", "").status, 403);
    let claims = [("impersonate-group", "system:masters"), ("x-remote-group", "system:masters")];
    assert_eq!(
        showing(&CLIENT_CA.issue(&subject("al", "others")), port).send("GET", "/v1/chores", &claims, "").status,
        403
    );

    let (mut expired, mut for_servers, namesake) = (jo.clone(), jo.clone(), Authority::new("clients"));
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let forged = namesake.issue(&jo);
    for pair in [
        CLIENT_CA.issue(&expired),
        CLIENT_CA.issue_version_1(&expired),
        CLIENT_CA.issue(&for_servers),
        CLIENT_CA.issue(&subject("", "viewers")),
        namesake.issue_version_1(&jo),
        Pair { certificate: format!("{}{}", forged.certificate, namesake.pem), ..forged.clone() },
    ] {
        assert_eq!(showing(&pair, port).get("/v1/status").status, 401);
    }
    assert_eq!(showing(&forged, port).with_token(Daemon::TOKEN).get("/v1/status").ok()["caller"], "static-token");
    let stolen = Pair { certificate: good.certificate, key: forged.key };
    assert!(showing(&stolen, port).try_send("GET", "/v1/status", &[], "").is_err());
}

#[test]
fn a_follower_vouches_for_no_certificate_and_sends_its_caller_elsewhere() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let (leader, _) = serve(kube, &project);
    leader.await_log("leading");
    let (_follower, port) = serve(kube, &project);
    let refused = showing(&CLIENT_CA.issue(&subject("root", "system:masters")), port).post("/v1/chores/job/run", "");
    assert_eq!((refused.status, refused.headers["connection"].to_str().unwrap()), (503, "close"));
    assert!(leader.runs("job").is_empty());
}
