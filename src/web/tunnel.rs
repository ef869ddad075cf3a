//! The API's port for callers who come through the API server, with the credentials of their kubeconfig.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::middleware::map_response_with_state;
use axum::response::Response;
use http::{HeaderValue, header};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};

use super::{App, routes};
use crate::tls;

pub fn router(app: Arc<App>) -> Router {
    routes::router(app.clone()).layer(map_response_with_state(app, send_elsewhere))
}

/// A client that connects anew looks for the leader again.
async fn send_elsewhere(State(app): State<Arc<App>>, mut response: Response) -> Response {
    if !app.daemon.leadership.is_leader() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// No client checks this certificate, since the API server has already led it to the right Pod.
pub fn server_config() -> anyhow::Result<Arc<ServerConfig>> {
    let (made, provider) = (rcgen::generate_simple_self_signed(["kubechore".to_owned()])?, tls::provider());
    let verifier = KeyHolders(provider.signature_verification_algorithms);
    let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(Arc::new(verifier))
        .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())?;
    // Each connection proves its key anew.
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}

/// Lets in any certificate whose key the client holds. Sign-in judges it at each request, so that it can expire.
#[derive(Debug)]
struct KeyHolders(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for KeyHolders {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    /// By the bare key, since rustls can't read a certificate of X.509 version 1.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let (_, parsed) =
            x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &parsed.public_key().raw.into(), signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
