//! A certificate that something else issues, in the files of a `kubernetes.io/tls` Secret.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, bail};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, RootCertStore};

use super::{Credential, authorities};
use crate::listener::tls::read_pair;
use crate::tls::provider;

/// Refuses what the API server would, which also catches a folder that is half replaced.
pub fn read(folder: &Path, host: &str) -> anyhow::Result<Credential> {
    let (chain_file, ca_file) = (folder.join("tls.crt"), folder.join("ca.crt"));
    let pair = read_pair(&chain_file, &folder.join("tls.key"))?;
    let ca = match std::fs::read(&ca_file) {
        Ok(ca) if !ca.trim_ascii().is_empty() => ca,
        Err(error) if error.kind() != ErrorKind::NotFound => bail!("can't read {}: {error}", ca_file.display()),
        // The API server takes any certificate of the chain as a root.
        _ => std::fs::read(&chain_file)?,
    };
    let leaf = pair.end_entity_cert()?;
    let parsed = ParsedCertificate::try_from(leaf)?;
    verify_server_name(&parsed, &ServerName::try_from(host)?).with_context(|| {
        format!("{} is not for `{host}`: add that to its subject alternative names", chain_file.display())
    })?;
    let trusted: Vec<_> = CertificateDer::pem_slice_iter(&ca).flatten().collect();
    if !trusted.contains(leaf) && has_other_issuer(&parsed, &pair.cert[1..], trusted) {
        bail!("{} is not issued by a CA in {}", chain_file.display(), ca_file.display());
    }
    Ok(Credential { pair, authorities: authorities(&ca) })
}

/// Other findings don't count: rustls is stricter than the API server, which has the last word.
fn has_other_issuer(leaf: &ParsedCertificate, chain: &[CertificateDer], trusted: Vec<CertificateDer>) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted);
    let algorithms = provider().signature_verification_algorithms.all;
    matches!(
        verify_server_cert_signed_by_trust_anchor(leaf, &roots, chain, UnixTime::now(), algorithms),
        Err(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature))
    )
}
