//! The daemon's config after validation: what the editor of a script can't change.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use super::brakes::Budget;
use super::permission::Permissions;
use crate::chore::Limits;

/// Paths are already resolved against the config file's folder.
#[derive(Debug, Clone)]
pub struct Settings {
    pub clusters: BTreeMap<String, ClusterAccess>,
    pub credentials: BTreeMap<String, Credential>,
    /// The credentials that have a `signingKeyFile`. `None` if there is no config file to hold any.
    pub signing_keys: Option<BTreeMap<String, PathBuf>>,
    /// `None`: no ceiling on URL grants.
    pub egress: Option<Vec<Url>>,
    /// PEM files with CAs that outbound HTTP trusts besides the system's.
    pub ca_files: Vec<PathBuf>,
    pub max_limits: Limits,
    pub max_budget: Option<Budget>,
    pub journal: JournalSettings,
    pub notify: Vec<NotifyTarget>,
    pub adhoc: Option<Adhoc>,
    /// No config is at hand, as in offline tests: a chore may name any cluster, and its credentials are dropped.
    pub stand_in: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            clusters: BTreeMap::new(),
            credentials: BTreeMap::new(),
            signing_keys: None,
            egress: None,
            ca_files: Vec::new(),
            max_limits: Limits {
                timeout: Duration::from_secs(600),
                memory: 256 << 20,
                writes: u64::MAX,
                deletes: u64::MAX,
                state_bytes: u64::MAX,
            },
            max_budget: None,
            journal: JournalSettings { keep: Duration::from_secs(7 * 86_400), max_size: 32 << 20, secrets: false },
            notify: Vec::new(),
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
    OAuth2 {
        token_url: Url,
        client_id: String,
        client_secret_file: PathBuf,
        scopes: Vec<String>,
    },
    Basic {
        username: String,
        password_file: PathBuf,
    },
    Header {
        name: http::HeaderName,
        value_file: PathBuf,
    },
    /// Calls to the credential's scope go to the URL in this file.
    UrlFile(PathBuf),
}

#[derive(Debug, Clone, Copy)]
pub struct JournalSettings {
    pub keep: Duration,
    /// In bytes, for entries and run records together.
    pub max_size: u64,
    /// Whether Secrets are kept.
    pub secrets: bool,
}

#[derive(Debug, Clone)]
pub struct NotifyTarget {
    pub url: Url,
    pub credential: Option<String>,
    pub events: Vec<&'static str>,
}

#[derive(Debug, Clone)]
pub struct Adhoc {
    pub permissions: Permissions,
    pub limits: Limits,
}
