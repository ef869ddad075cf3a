//! How a follower knows the leader under TLS.
//!
//! It dials a Pod's address, which no certificate names. So it trusts a peer that holds the key of
//! its own certificate, or of one that `--tls-ca` signed for the dialled host or for one of its own names.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, Error, RootCertStore};

use crate::listener::tls::Identity;
use crate::tls::{self, Presented};

/// Replicas get a renewed certificate at different moments, so the one before it stays trusted.
const OWN_CERTIFICATES_KEPT: usize = 2;

pub fn replicas(identity: Option<Arc<Identity>>, ca: Option<PathBuf>) -> anyhow::Result<ClientConfig> {
    ca.as_deref().map(read_roots).transpose()?;
    let replicas = Replicas { identity, ca, own: Mutex::default() };
    replicas.own_certificates();
    Ok(tls::client_config(move |presented| replicas.check(presented), None)?)
}

fn read_roots(file: &Path) -> anyhow::Result<RootCertStore> {
    let pem = CertificateDer::pem_file_iter(file).with_context(|| format!("can't read {}", file.display()))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(pem.flatten());
    ensure!(!roots.is_empty(), "{} holds no certificate in PEM form", file.display());
    Ok(roots)
}

struct Replicas {
    identity: Option<Arc<Identity>>,
    ca: Option<PathBuf>,
    own: Mutex<VecDeque<CertificateDer<'static>>>,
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

    fn check(&self, Presented { certificate, intermediates, dialled, now }: Presented<'_>) -> Result<(), Error> {
        let own = self.own_certificates();
        if own.iter().any(|known| known == certificate) {
            return Ok(());
        }
        let ca = self.ca.as_deref().ok_or_else(|| {
            Error::General("its certificate is not this replica's own, and no --tls-ca is given".into())
        })?;
        let roots = read_roots(ca).map_err(|error| Error::General(format!("{error:#}")))?;
        let parsed = ParsedCertificate::try_from(certificate)?;
        let algorithms = tls::provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, algorithms)?;
        if !own.iter().flat_map(dns_names).any(|name| verify_server_name(&parsed, &name).is_ok()) {
            verify_server_name(&parsed, dialled)?;
        }
        Ok(())
    }
}

fn dns_names(certificate: &CertificateDer<'_>) -> Vec<ServerName<'static>> {
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return Vec::new() };
    certificate.valid_dns_names().filter_map(|name| name.to_owned().try_into().ok()).collect()
}
