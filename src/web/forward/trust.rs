//! How a follower knows the leader under TLS.
//!
//! It dials a Pod's address, which no certificate names. So it trusts a peer that holds the key of
//! its own certificate, or of one that `--tls-ca` signed for the dialled host or for one of its own names.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};

use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::listener::tls::Identity;

/// Replicas get a renewed certificate at different moments, so the one before it stays trusted.
const OWN_CERTIFICATES_KEPT: usize = 2;

pub fn replicas(identity: Option<Arc<Identity>>, ca: Option<PathBuf>) -> anyhow::Result<ClientConfig> {
    let provider = CryptoProvider::get_default().context("no cryptography is installed")?;
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(Arc::clone(provider)).with_safe_default_protocol_versions()?;
    ca.as_deref().map(read_roots).transpose()?;
    let verifier = Replicas { identity, ca, own: Mutex::default(), algorithms };
    verifier.own_certificates();
    let mut config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    // A resumed session would skip the check, and outlive a change of certificates.
    config.resumption = Resumption::disabled();
    Ok(config)
}

fn read_roots(file: &Path) -> anyhow::Result<RootCertStore> {
    let pem = CertificateDer::pem_file_iter(file).with_context(|| format!("can't read {}", file.display()))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(pem.flatten());
    ensure!(!roots.is_empty(), "{} holds no certificate in PEM form", file.display());
    Ok(roots)
}

#[derive(Debug)]
struct Replicas {
    identity: Option<Arc<Identity>>,
    ca: Option<PathBuf>,
    own: Mutex<VecDeque<CertificateDer<'static>>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Replicas {
    fn own_certificates(&self) -> VecDeque<CertificateDer<'static>> {
        let current = self.identity.as_ref().and_then(|identity| identity.current()?.cert.first().cloned());
        let mut own = self.own.lock();
        if let Some(current) = current.filter(|current| own.front() != Some(current)) {
            own.push_front(current);
            own.truncate(OWN_CERTIFICATES_KEPT);
        }
        own.clone()
    }
}

fn dns_names(certificate: &CertificateDer<'_>) -> Vec<ServerName<'static>> {
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return Vec::new() };
    certificate.valid_dns_names().filter_map(|name| name.to_owned().try_into().ok()).collect()
}

impl ServerCertVerifier for Replicas {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let own = self.own_certificates();
        if own.iter().any(|certificate| certificate == presented) {
            return Ok(ServerCertVerified::assertion());
        }
        let ca = self.ca.as_deref().ok_or_else(|| {
            Error::General("its certificate is not this replica's own, and no --tls-ca is given".into())
        })?;
        let roots = read_roots(ca).map_err(|error| Error::General(format!("{error:#}")))?;
        let parsed = ParsedCertificate::try_from(presented)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)?;
        if !own.iter().flat_map(dns_names).any(|name| verify_server_name(&parsed, &name).is_ok()) {
            verify_server_name(&parsed, dialled)?;
        }
        Ok(ServerCertVerified::assertion())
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
