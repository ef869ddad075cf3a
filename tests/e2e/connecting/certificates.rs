//! Client certificates and authorities, as real distributions make them.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::json;

use super::relays::tls_front;
use super::{GROUP, Laptop};
use crate::support::pki::{Authority, CLIENT_CA, Pair, pem, subject};
use crate::support::{Mock, Proxy, Reply};

#[test]
fn a_client_certificate_of_any_make_signs_in() {
    let Some(laptop) = Laptop::new() else { return };
    let jo = subject("jo", GROUP);
    let (plain, intermediate) = (CLIENT_CA.issue(&jo), CLIENT_CA.intermediate());
    let chained = intermediate.issue(&jo);
    for pair in [
        plain.clone(),
        CLIENT_CA.issue_version_1(&jo),
        Pair { certificate: format!("{}{}", chained.certificate, intermediate.pem), ..chained },
        Pair {
            certificate: format!("Certificate:\n  Data: text\n{}", plain.certificate).replace('\n', "\r\n"),
            ..plain.clone()
        },
        Pair { key: format!("{}{}", pem("EC PARAMETERS", &[6, 0]), plain.key), ..plain.clone() },
        Pair { key: plain.key.replace("PRIVATE KEY", "EC PRIVATE KEY"), ..plain.clone() },
    ] {
        laptop.with_user(pair.user()).works();
    }
    laptop.project.write("kube/both.pem", &format!("{}{}", plain.key, plain.certificate.trim_end()));
    laptop.with_user(json!({"client-certificate": "both.pem", "client-key": "both.pem"})).works();
    laptop.with_user(json!({"client-key": "missing", "token": laptop.token})).works();

    laptop.with_user(json!({"client-certificate": "both.pem"})).is_refused("no client-key");
    laptop
        .with_user(json!({"client-certificate": "both.pem", "client-key": "missing"}))
        .is_refused("can't read its client-key");
    laptop.with_user(Pair { key: CLIENT_CA.issue(&jo).key, ..plain.clone() }.user()).is_refused("doesn't belong");
    laptop.with_user(Pair { key: "text".into(), ..plain }.user()).is_refused("not an unencrypted key");
    laptop.with_user(Authority::new("strangers").issue(&jo).user()).is_refused("wrong, revoked or expired");
}

#[test]
fn a_server_is_trusted_just_when_kubectl_trusts_it() {
    let Some(laptop) = Laptop::new() else { return };
    let plain = Proxy::start(&laptop.kube.service_account(&laptop.project.namespace, "reader"));
    let behind = plain.kube.client.url.rsplit(':').next().unwrap().parse().unwrap();
    let showing = |pair: &Pair, trusted: &str, mut cluster: serde_json::Value| {
        cluster["server"] = format!("https://127.0.0.1:{}", tls_front(pair, behind)).into();
        cluster["certificate-authority-data"] = BASE64_STANDARD.encode(trusted).into();
        laptop.with_cluster(cluster)
    };
    let named = |name: &str| CertificateParams::new([name.to_owned()]).unwrap();
    let self_signed = |mut params: CertificateParams| {
        let key = KeyPair::generate().unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Pair { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
    };
    let (root, other, none) = (Authority::new("root"), Authority::new("other"), || json!({}));
    let (issued, own) = (root.issue(&named("127.0.0.1")), self_signed(named("127.0.0.1")));
    let untidy = format!("# bundle\n{}{}{}", pem("CERTIFICATE", b"junk"), other.pem, root.pem);

    showing(&issued, &untidy, none()).works();
    showing(&issued, &issued.certificate, none()).works();
    showing(&own, &own.certificate, none()).works();
    showing(&issued, "", json!({"insecure-skip-tls-verify": true})).works();
    showing(&root.issue(&named("api.internal")), &root.pem, json!({"tls-server-name": "api.internal"})).works();
    laptop.project.write("system.pem", &root.pem);
    showing(&issued, "", none()).env("SSL_CERT_FILE", "system.pem").works();
    showing(&issued, &other.pem, json!({"insecure-skip-tls-verify": true})).works_here_alone();

    let mut expired = named("127.0.0.1");
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let (expired, misnamed) = (self_signed(expired), self_signed(named("elsewhere")));
    showing(&expired, &expired.certificate, none()).is_refused("Expired");
    showing(&misnamed, &misnamed.certificate, none()).is_refused("not valid for name");
    showing(&issued, &other.pem, none()).is_refused("UnknownIssuer");
    let lapsed = Authority::expired();
    showing(&lapsed.issue(&named("127.0.0.1")), &lapsed.pem, none()).is_refused("UnknownIssuer");
    showing(&issued, "", none()).is_refused("certificate");
    showing(&issued, "text", none()).is_refused("no certificate in PEM form");
}

#[test]
fn a_path_in_the_servers_url_goes_before_each_request_and_a_bare_host_gets_no_credentials() {
    let Some(laptop) = Laptop::new() else { return };
    let front = Mock::start(|_| Reply::json(200, json!({})));
    laptop.with_cluster(json!({"server": format!("{}/k8s/clusters/c-1/?a=b", front.url)})).kubechore();
    assert_eq!(front.requests()[0].path, "/k8s/clusters/c-1/version");

    let front = Mock::start(|_| Reply::json(200, json!({})));
    let bare = laptop
        .with_cluster(json!({"server": front.url.trim_start_matches("http://"), "certificate-authority-data": ""}));
    bare.kubectl().success();
    bare.kubechore();
    assert!(front.requests().len() >= 2 && front.count(|request| request.header("authorization").is_some()) == 0);
}
