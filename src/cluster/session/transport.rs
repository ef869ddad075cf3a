//! The HTTP stack beneath a kube client. kube's own has no say in which certificates count, and repeats a POST after
//! a 504, which can create an object twice.

use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use rustls::client::danger::ServerCertVerifier;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, Error, RootCertStore};
use tower::{BoxError, ServiceExt};

use super::dial::dial;
use crate::kubeconfig::{Access, Credentials, Trust};
use crate::tls::{self, Presented};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

pub fn client(access: &Access, credentials: &Credentials) -> Result<kube::Client, String> {
    let tls = tls_config(access, credentials).map_err(|error| format!("TLS can't be set up: {error}"))?;
    let mut secure = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    if let Some(name) = access.server_name.clone() {
        let name =
            ServerName::try_from(name).map_err(|_| "its tls-server-name is neither a host name nor an address")?;
        secure = secure.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let (proxy, tls) = (access.proxy.clone(), Arc::new(tls));
    let secure =
        secure.enable_http1().wrap_connector(tower::service_fn(move |server| dial(server, proxy.clone(), tls.clone())));
    let connector = tower::service_fn(move |server| {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, secure.clone().oneshot(server));
        Box::pin(async { connecting.await.unwrap_or_else(|_| Err("connecting took too long".into())) })
    });
    let pool = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build::<_, Body>(connector);

    let base = access.server.as_str().trim_end_matches('/').to_owned();
    let mut headers = HeaderMap::from_iter(access.impersonation.iter().flat_map(|other| other.headers.clone()));
    headers.extend(credentials.authorization.clone().map(|value| (AUTHORIZATION, value)));
    let sender = tower::service_fn(move |mut request: http::Request<Body>| {
        request.headers_mut().extend(headers.clone());
        let sending = format!("{base}{}", request.uri()).parse::<Uri>().map(|whole| {
            *request.uri_mut() = whole;
            pool.request(request)
        });
        async { Ok::<_, BoxError>(sending?.await?) }
    });
    Ok(kube::Client::new(sender, &access.namespace))
}

fn tls_config(access: &Access, credentials: &Credentials) -> Result<ClientConfig, Error> {
    let identity = credentials.certificate.as_ref().map(|certificate| certificate.0.clone());
    match &access.trust {
        Trust::Anyone => tls::client_config(|_| Ok(()), identity),
        Trust::Authorities(authorities) => {
            let authorities = authorities.clone();
            tls::client_config(move |presented| check(&presented, &authorities), identity)
        }
        // The system's CAs are loaded when they are needed, since an image may have none and plain HTTP needs none.
        Trust::System => {
            let system = std::sync::OnceLock::new();
            let trust = move |Presented { certificate, intermediates, dialled, now }: Presented<'_>| {
                let system = system.get_or_init(|| rustls_platform_verifier::Verifier::new(Arc::new(tls::provider())));
                let system = system.as_ref().map_err(Clone::clone)?;
                system.verify_server_cert(certificate, intermediates, dialled, &[], now).map(drop)
            };
            tls::client_config(trust, identity)
        }
    }
}

fn check(presented: &Presented<'_>, authorities: &[CertificateDer<'static>]) -> Result<(), Error> {
    let parsed = ParsedCertificate::try_from(presented.certificate)?;
    if authorities.iter().any(|authority| authority == presented.certificate) {
        // Go trusts a certificate that is itself among the authorities, such as a self-signed one. rustls doesn't.
        if !is_in_force(presented.certificate) {
            return Err(CertificateError::Expired.into());
        }
    } else {
        let mut roots = RootCertStore::empty();
        // Go holds an authority to its dates, and rustls doesn't.
        roots.add_parsable_certificates(authorities.iter().filter(|authority| is_in_force(authority)).cloned());
        let algorithms = tls::provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&parsed, &roots, presented.intermediates, presented.now, algorithms)?;
    }
    verify_server_name(&parsed, presented.dialled)
}

fn is_in_force(certificate: &CertificateDer<'_>) -> bool {
    x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| parsed.validity().is_valid())
}
