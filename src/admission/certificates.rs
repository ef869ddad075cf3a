//! Where the serving certificate comes from.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::sign::CertifiedKey;

use super::Context;

mod mounted;
mod secret;

pub use secret::NAME as WEBHOOK_SECRET;

/// CA certificates, each as one PEM block.
pub type Authorities = BTreeSet<String>;

pub fn authorities(pem: &[u8]) -> Authorities {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let text = String::from_utf8_lossy(pem);
    let bodies = text.split(BEGIN).skip(1).filter_map(|block| Some(block.split_once(END)?.0));
    bodies.map(|body| format!("{BEGIN}{body}{END}\n")).collect()
}

/// A serving pair, and what a client must trust to accept it.
#[derive(Clone)]
pub struct Credential {
    pub pair: Arc<CertifiedKey>,
    pub authorities: Authorities,
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.pair.cert == other.pair.cert && self.authorities == other.authorities
    }
}

pub enum Source {
    Secret(secret::SharedSecret),
    Mounted { folder: PathBuf, host: String },
}

impl Source {
    /// A folder must be usable now: later, the last good pair stands in for a broken one.
    pub fn new(folder: Option<PathBuf>, host: &str, context: &Context) -> anyhow::Result<Self> {
        let Some(folder) = folder else {
            return Ok(Self::Secret(secret::SharedSecret::new(context.clusters.local(), &context.namespace, host)));
        };
        mounted::read(&folder, host)?;
        Ok(Self::Mounted { folder, host: host.into() })
    }

    /// What can be served, newest first, after renewing what is due.
    pub async fn credentials(&self) -> anyhow::Result<Vec<Credential>> {
        match self {
            Self::Secret(secret) => secret.credentials().await,
            Self::Mounted { folder, host } => Ok(vec![mounted::read(folder, host)?]),
        }
    }
}
