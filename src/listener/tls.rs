//! A serving certificate that can be replaced while the listener runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_util::sync::CancellationToken;

use crate::tls::provider;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// The certificate that new connections get. Handshakes fail until one is set.
#[derive(Debug, Default)]
pub struct Identity(RwLock<Option<Arc<CertifiedKey>>>);

impl Identity {
    pub fn set(&self, pair: Arc<CertifiedKey>) {
        *self.0.write() = Some(pair);
    }

    pub fn current(&self) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }

    pub fn server_config(self: &Arc<Self>) -> anyhow::Result<Arc<ServerConfig>> {
        let mut config = ServerConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::<Self>::clone(self));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current()
    }
}

/// Reads a PEM chain and its key, and checks that they belong together.
pub fn parse_pair(chain: &[u8], key: &[u8]) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "the certificate is not in PEM form");
    // The parser's own error can quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key is not an unencrypted key in PEM form")?;
    let pair = CertifiedKey::from_der(chain, key, &provider());
    Ok(Arc::new(pair.context("the key doesn't fit the certificate")?))
}

pub fn read_pair(certificate: &Path, key: &Path) -> anyhow::Result<Arc<CertifiedKey>> {
    let read = |path: &Path| std::fs::read(path).with_context(|| format!("can't read {}", path.display()));
    parse_pair(&read(certificate)?, &read(key)?)
        .with_context(|| format!("can't serve {} with {}", certificate.display(), key.display()))
}

/// Serves the pair in two PEM files and follows their changes until `stop`.
/// While they are broken or half replaced, the last good pair stays.
pub fn mounted(certificate: PathBuf, key: PathBuf, stop: CancellationToken) -> anyhow::Result<Arc<Identity>> {
    let mut current = read_pair(&certificate, &key)?;
    let identity = Arc::new(Identity::default());
    identity.set(Arc::clone(&current));
    let shared = Arc::clone(&identity);
    tokio::spawn(stop.run_until_cancelled_owned(async move {
        let mut broken = false;
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let pair = read_pair(&certificate, &key);
            let was_broken = std::mem::replace(&mut broken, pair.is_err());
            match pair {
                Ok(pair) if pair.cert != current.cert => {
                    tracing::info!(file = %certificate.display(), "serving a new certificate");
                    identity.set(Arc::clone(&pair));
                    current = pair;
                }
                Err(error) if !was_broken => tracing::warn!("keeping the last good certificate: {error:#}"),
                _ => {}
            }
        }
    }));
    Ok(shared)
}
