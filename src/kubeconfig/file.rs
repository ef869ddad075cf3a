//! The entries of kubeconfig files, and how several files merge.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Document {
    #[serde(deserialize_with = "non_empty")]
    current_context: Option<String>,
    clusters: List<Named>,
    contexts: List<Named>,
    users: List<Named>,
}

/// To Go, a list and each of its items may be `null`.
pub type List<T> = Option<Vec<Option<T>>>;

pub fn items<T>(list: &List<T>) -> impl Iterator<Item = &T> {
    list.iter().flatten().flatten()
}

/// An item of any of the lists.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Named {
    name: Option<String>,
    cluster: Option<ClusterEntry>,
    context: Option<ContextEntry>,
    user: Option<UserEntry>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ContextEntry {
    cluster: Option<String>,
    user: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub namespace: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ClusterEntry {
    #[serde(deserialize_with = "non_empty")]
    pub server: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub tls_server_name: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub proxy_url: Option<String>,
    pub insecure_skip_tls_verify: Option<bool>,
    #[serde(deserialize_with = "non_empty")]
    certificate_authority: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    certificate_authority_data: Option<String>,
    pub extensions: List<Value>,
    /// Of the file that has the entry. Relative paths start there.
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct UserEntry {
    #[serde(deserialize_with = "non_empty")]
    pub token: Option<String>,
    #[serde(deserialize_with = "non_empty", rename = "tokenFile")]
    pub token_file: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub username: Option<String>,
    pub password: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    client_certificate: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    client_certificate_data: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    client_key: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    client_key_data: Option<String>,
    pub exec: Option<ExecEntry>,
    pub auth_provider: Option<ProviderEntry>,
    #[serde(deserialize_with = "non_empty", rename = "as")]
    pub as_user: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub as_uid: Option<String>,
    pub as_groups: List<String>,
    pub as_user_extra: Option<HashMap<String, List<String>>>,
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExecEntry {
    pub api_version: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub command: Option<String>,
    pub args: List<String>,
    pub env: List<Variable>,
    #[serde(deserialize_with = "non_empty")]
    pub install_hint: Option<String>,
    pub interactive_mode: Option<String>,
    pub provide_cluster_info: Option<bool>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub name: Option<String>,
    pub value: Option<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ProviderEntry {
    pub name: String,
    pub config: Option<HashMap<String, Option<String>>>,
}

/// Tools write `token: ""` for no token.
fn non_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()))
}

impl ClusterEntry {
    pub fn authorities(&self) -> Result<Option<Vec<u8>>, String> {
        content("certificate-authority", &self.certificate_authority_data, &self.certificate_authority, &self.folder)
    }
}

impl UserEntry {
    pub fn certificate(&self) -> Result<Option<Vec<u8>>, String> {
        content("client-certificate", &self.client_certificate_data, &self.client_certificate, &self.folder)
    }

    pub fn key(&self) -> Result<Option<Vec<u8>>, String> {
        content("client-key", &self.client_key_data, &self.client_key, &self.folder)
    }
}

/// What the key `KEY-data` holds, or else the file that `KEY` names.
fn content(key: &str, data: &Option<String>, file: &Option<String>, folder: &Path) -> Result<Option<Vec<u8>>, String> {
    let bytes = match (data, file) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map_err(|_| format!("its {key}-data is not base64: encode the whole PEM text"))?,
        (None, Some(file)) => {
            let path = folder.join(file);
            std::fs::read(&path).map_err(|error| format!("can't read its {key} {}: {error}", path.display()))?
        }
        (None, None) => return Ok(None),
    };
    Ok(Some(bytes))
}

/// For each name, and for the current context, the first file that has one wins whole.
#[derive(Default)]
pub struct Merged {
    current_context: Option<String>,
    clusters: BTreeMap<String, ClusterEntry>,
    contexts: BTreeMap<String, ContextEntry>,
    users: BTreeMap<String, UserEntry>,
}

impl Merged {
    /// A file that is missing is passed over, as long as one is there.
    pub fn read(paths: &[PathBuf]) -> Result<Self, String> {
        let mut merged = None::<Self>;
        for path in paths {
            let bytes = match std::fs::read(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                read => read.map_err(|error| format!("can't read {}: {error}", path.display()))?,
            };
            let whole = std::path::absolute(path).map_err(|error| error.to_string())?;
            let merged = merged.get_or_insert_default();
            parse(path, &bytes)?
                .into_iter()
                .for_each(|document| merged.add(document, whole.parent().unwrap_or(&whole)));
        }
        merged.ok_or_else(|| "there is no such file".into())
    }

    fn add(&mut self, document: Document, folder: &Path) {
        self.current_context = self.current_context.take().or(document.current_context);
        for Named { name, cluster, .. } in items(&document.clusters).cloned() {
            let entry = ClusterEntry { folder: folder.into(), ..cluster.unwrap_or_default() };
            self.clusters.entry(name.unwrap_or_default()).or_insert(entry);
        }
        for Named { name, context, .. } in items(&document.contexts).cloned() {
            self.contexts.entry(name.unwrap_or_default()).or_insert(context.unwrap_or_default());
        }
        for Named { name, user, .. } in items(&document.users).cloned() {
            let entry = UserEntry { folder: folder.into(), ..user.unwrap_or_default() };
            self.users.entry(name.unwrap_or_default()).or_insert(entry);
        }
    }

    pub fn only_context(&self) -> Option<&str> {
        self.contexts.keys().next().filter(|_| self.contexts.len() == 1).map(String::as_str)
    }

    pub fn context_name<'a>(&'a self, chosen: Option<&'a str>) -> Result<&'a str, String> {
        let name = chosen.or(self.current_context.as_deref()).or(self.contexts.contains_key("").then_some(""));
        name.ok_or_else(|| format!("it has no current-context: {}", self.choices()))
    }

    pub fn context(&self, name: &str) -> Result<&ContextEntry, String> {
        self.contexts.get(name).ok_or_else(|| format!("it has no context `{name}`: {}", self.choices()))
    }

    fn choices(&self) -> String {
        match self.contexts.is_empty() {
            true => "add one with `kubectl config set-context`".into(),
            false => format!("choose from {}", Vec::from_iter(self.contexts.keys().map(String::as_str)).join(", ")),
        }
    }

    pub fn cluster(&self, context_name: &str, context: &ContextEntry) -> Result<ClusterEntry, String> {
        let name = context.cluster.as_deref().unwrap_or_default();
        let missing = || format!("its context `{context_name}` names the cluster `{name}`, which is not in `clusters`");
        self.clusters.get(name).cloned().ok_or_else(missing)
    }

    /// A context with no user, or one that is missing, is anonymous.
    pub fn user(&self, context: &ContextEntry) -> UserEntry {
        self.users.get(context.user.as_deref().unwrap_or_default()).cloned().unwrap_or_default()
    }
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Vec<Document>, String> {
    let mut options = serde_saphyr::Options::default();
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    // The kubeconfig of a fleet has thousands of entries.
    options.budget = None;
    serde_saphyr::from_multiple_with_options(&encoding_rs::UTF_8.decode(bytes).0, options).map_err(|error| {
        let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
        format!("{} is not a valid kubeconfig{line}; `kubectl config view` says why", path.display())
    })
}
