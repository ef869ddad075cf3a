//! The daemon's config after validation: what the editor of a script can't change.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use super::brakes::Budget;
use super::permission::Permissions;
use super::{Account, Limits};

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
    /// The accounts that a chore may name. `None`: any.
    pub accounts: Option<Vec<Account>>,
    pub tenants: Option<Tenants>,
    /// Set in the settings under which one tenant's chores load.
    pub tenant: Option<Tenant>,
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
            accounts: None,
            tenants: None,
            tenant: None,
            stand_in: false,
        }
    }
}

impl Settings {
    /// It starts from nothing, so that no later setting can reach a tenant by oversight.
    pub fn for_tenant(&self, tenants: &Tenants, namespace: &str) -> Self {
        Self {
            egress: Some(tenants.egress.clone()),
            max_limits: tenants.max_limits,
            max_budget: tenants.max_budget.or(self.max_budget),
            tenant: Some(Tenant {
                account: Account { namespace: namespace.into(), name: tenants.account_name.clone() },
                max_chores: tenants.max_chores,
                max_cache: tenants.max_cache,
                daemons_budget: tenants.max_budget.and(self.max_budget),
            }),
            ..Self::default()
        }
    }

    /// The key of the config that sets one of these ceilings, for a message.
    pub fn key(&self, ceiling: &str) -> String {
        format!("{}{ceiling}", if self.tenant.is_some() { "tenants." } else { "" })
    }

    pub fn tenant_namespace(&self) -> Option<&str> {
        Some(&self.tenant.as_ref()?.account.namespace)
    }
}

/// The terms of every tenant.
#[derive(Debug, Clone)]
pub struct Tenants {
    pub namespace_selector: String,
    /// Of a ServiceAccount in each tenant's namespace.
    pub account_name: String,
    pub max_chores: usize,
    pub max_limits: Limits,
    pub max_budget: Option<Budget>,
    /// In bytes.
    pub max_cache: u64,
    pub egress: Vec<Url>,
}

impl Default for Tenants {
    fn default() -> Self {
        Self {
            namespace_selector: "kubechore.dev/tenant=true".into(),
            account_name: "kubechore".into(),
            max_chores: 20,
            max_limits: Limits::default(),
            max_budget: None,
            max_cache: 16 << 20,
            egress: Vec::new(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Tenant {
    pub account: Account,
    pub max_chores: usize,
    pub max_cache: u64,
    /// The daemon's `maxBudget`, where the tenants' own stands in its place.
    pub daemons_budget: Option<Budget>,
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
