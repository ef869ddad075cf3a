//! The daemon's config after validation: what the editor of a script can't change.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use super::permission::Permissions;
use crate::chore::Limits;

/// Paths are already resolved against the config file's folder.
#[derive(Debug, Clone)]
pub struct Settings {
    pub clusters: BTreeMap<String, ClusterAccess>,
    pub credentials: BTreeMap<String, Credential>,
    /// `None`: no ceiling on URL grants.
    pub egress: Option<Vec<Url>>,
    /// PEM files with CAs that outbound HTTP trusts besides the system's.
    pub ca_files: Vec<PathBuf>,
    pub max_limits: Limits,
    pub adhoc: Option<Adhoc>,
    /// No config is at hand, as in offline tests: a chore may name any cluster, and its credentials are dropped.
    pub stand_in: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            clusters: BTreeMap::new(),
            credentials: BTreeMap::new(),
            egress: None,
            ca_files: Vec::new(),
            max_limits: Limits {
                timeout: Duration::from_secs(600),
                memory: 256 << 20,
                writes: u64::MAX,
                deletes: u64::MAX,
                state_bytes: u64::MAX,
            },
            adhoc: None,
            stand_in: false,
        }
    }
}

#[derive(Debug, Clone)]
pub struct ClusterAccess {
    pub kubeconfig: PathBuf,
    pub context: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Credential {
    /// The config's `for`: the credential goes only to URLs under this one.
    pub scope: Url,
    pub source: CredentialSource,
}

#[derive(Debug, Clone)]
pub enum CredentialSource {
    BearerFile(PathBuf),
    OAuth2 { token_url: Url, client_id: String, client_secret_file: PathBuf, scopes: Vec<String> },
}

#[derive(Debug, Clone)]
pub struct Adhoc {
    pub permissions: Permissions,
    pub limits: Limits,
}
