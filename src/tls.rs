//! What every TLS client and server here starts from.

use std::fmt;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but the other provider needs a far larger C build"
)]
pub fn provider() -> CryptoProvider {
    use rustls::crypto::ring::{default_provider, kx_group};
    // A client offers its first group, and the default, P-384, costs many times as much as X25519.
    CryptoProvider { kx_groups: vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1], ..default_provider() }
}

/// The certificates among the blocks of a PEM text. Like Go, it passes over whatever else is there.
pub fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// What a server showed in a handshake, and the name that it was dialled by.
pub struct Presented<'a> {
    pub certificate: &'a CertificateDer<'a>,
    pub intermediates: &'a [CertificateDer<'a>],
    pub dialled: &'a ServerName<'a>,
    pub now: UnixTime,
}

/// A client for which `trust` judges the server's certificate. The server must hold its key in any case.
pub fn client_config(
    trust: impl Fn(Presented<'_>) -> Result<(), Error> + Send + Sync + 'static,
    identity: Option<Arc<CertifiedKey>>,
) -> Result<ClientConfig, Error> {
    let provider = provider();
    let verifier = Verifier { trust: Box::new(trust), algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    };
    // A resumed session would skip the check, and outlive a change of certificates.
    config.resumption = Resumption::disabled();
    Ok(config)
}

type Trust = dyn Fn(Presented<'_>) -> Result<(), Error> + Send + Sync;

struct Verifier {
    trust: Box<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl fmt::Debug for Verifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Verifier")
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        (self.trust)(Presented { certificate, intermediates, dialled, now }).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
