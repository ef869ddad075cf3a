//! Exec plugins: programs that print credentials, as those of EKS, GKE and AKS do.
//!
//! kube runs one three times for each client and on the async thread, and quotes its output in an error.

use std::io::{ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Credentials;
use super::file::{ClusterEntry, ExecEntry, items};
use super::login::ClientCertificate;
use crate::duration;

const EXTENSION: &str = "client.authentication.k8s.io/exec";
const PATIENCE: Duration = Duration::from_secs(60);
/// At a terminal, the plugin may be waiting for a person to sign in with a browser.
const PATIENCE_WITH_A_PERSON: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq)]
pub struct Plugin {
    program: PathBuf,
    entry: ExecEntry,
    /// What `provideClusterInfo` tells it.
    cluster: Option<Value>,
}

#[derive(Deserialize)]
struct Output {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Plugin {
    pub fn new(
        entry: &ExecEntry,
        folder: &Path,
        cluster: &ClusterEntry,
        authorities: Option<&[u8]>,
    ) -> Result<Self, String> {
        let command = entry.command.as_deref().ok_or("its user's `exec` has no `command`")?;
        let program = if command.contains('/') { folder.join(command) } else { command.into() };
        let cluster = (entry.provide_cluster_info == Some(true)).then(|| {
            let extension = items(&cluster.extensions).find(|extension| extension["name"] == EXTENSION);
            let mut known = json!({});
            let all = json!({
                "server": cluster.server,
                "tls-server-name": cluster.tls_server_name,
                "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify.filter(|skips| *skips),
                "certificate-authority-data": authorities.map(|pem| BASE64_STANDARD.encode(pem)),
                "proxy-url": cluster.proxy_url,
            });
            json_patch::merge(&mut known, &all);
            known["config"] = extension.map(|found| found["extension"].clone()).unwrap_or_default();
            known
        });
        Ok(Self { program, entry: entry.clone(), cluster })
    }

    /// Errors name the program alone, since its arguments, its environment and its output may all be secret.
    pub async fn run(&self) -> Result<Credentials, String> {
        let printed = self.output().await.and_then(|printed| parse(&printed));
        printed.map_err(|why| format!("the exec plugin {} {why}", self.program.display()))
    }

    async fn output(&self) -> Result<Vec<u8>, String> {
        let interactive = match (self.entry.interactive_mode.as_deref(), std::io::stdin().is_terminal()) {
            (Some("Always"), false) => return Err("needs a terminal, since its interactiveMode is Always".into()),
            (Some("Never"), _) => false,
            (_, is_terminal) => is_terminal,
        };
        let mut request = json!({"apiVersion": self.entry.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
        if let Some(cluster) = &self.cluster {
            request["spec"]["cluster"] = cluster.clone();
        }
        let child = tokio::process::Command::new(&self.program)
            .args(self.entry.args.iter().flatten().map(|argument| argument.as_deref().unwrap_or_default()))
            .envs(items(&self.entry.env).map(|variable| {
                (variable.name.as_deref().unwrap_or_default(), variable.value.as_deref().unwrap_or_default())
            }))
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let child = child.map_err(|error| match (error.kind(), &self.entry.install_hint) {
            (ErrorKind::NotFound, Some(hint)) => {
                format!("is not installed. {}", hint.trim().replace(char::is_control, " "))
            }
            (ErrorKind::NotFound, None) => "is not installed, or not on the PATH".into(),
            _ => format!("can't be started: {error}"),
        })?;
        let patience = if std::io::stderr().is_terminal() { PATIENCE_WITH_A_PERSON } else { PATIENCE };
        match tokio::time::timeout(patience, child.wait_with_output()).await {
            Ok(Ok(output)) if output.status.success() => Ok(output.stdout),
            Ok(Ok(output)) => Err(format!("failed with {}", output.status)),
            Ok(Err(error)) => Err(format!("can't be read: {error}")),
            Err(_) => Err(format!("did not finish within {}", duration::format(patience))),
        }
    }
}

fn parse(printed: &[u8]) -> Result<Credentials, String> {
    let Output { status } =
        serde_saphyr::from_slice(printed).map_err(|_| "printed no valid ExecCredential with a status")?;
    let given = |field: Option<String>| field.filter(|text| !text.is_empty());
    let unusable = |why: String| format!("gave unusable credentials: {why}");
    let mut credentials = match given(status.token) {
        Some(token) => Credentials::bearer(&token).map_err(unusable)?,
        None => Credentials::default(),
    };
    credentials.certificate = match (given(status.client_certificate_data), given(status.client_key_data)) {
        (Some(chain), Some(key)) => Some(ClientCertificate::parse(chain.as_bytes(), key.as_bytes()).map_err(unusable)?),
        (None, None) if credentials.authorization.is_some() => None,
        _ => return Err("gave neither a token nor a certificate with its key".into()),
    };
    // Go writes the year 1 for a time that was never set.
    credentials.expires = status.expiration_timestamp.filter(|end| *end > Timestamp::UNIX_EPOCH);
    Ok(credentials)
}
