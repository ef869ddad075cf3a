//! Finds a cluster's address and credentials where kubectl finds them, and reads them as it does.
//!
//! kube's own loader refuses much that kubectl takes. No error here quotes a file, since those hold credentials.

use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use url::Url;

use self::file::{ClusterEntry, Merged};
use crate::tls;

mod file;
mod login;
mod plugin;
mod proxy;

pub use login::{Credentials, Impersonation, Login};
pub use proxy::is_loopback;

/// One context, with every file that it names read. Two are equal if nothing was rotated in between.
#[derive(Clone, PartialEq)]
pub struct Access {
    pub server: Url,
    pub namespace: String,
    pub trust: Trust,
    /// The name to expect in the server's certificate, if not its host.
    pub server_name: Option<String>,
    pub proxy: Option<Url>,
    pub login: Login,
    pub impersonation: Option<Impersonation>,
}

#[derive(Clone, PartialEq)]
pub enum Trust {
    System,
    Authorities(Vec<CertificateDer<'static>>),
    Anyone,
}

/// Where an `Access` comes from. It can be read again and again.
#[derive(Clone)]
pub struct Source {
    /// For messages.
    pub origin: String,
    place: Place,
    pinned: Option<Pinned>,
}

/// What the first good read found.
#[derive(Clone)]
struct Pinned {
    context: String,
    server: Url,
    has_credentials: bool,
}

#[derive(Clone)]
enum Place {
    Files { paths: Vec<PathBuf>, context: Option<String> },
    ServiceAccount,
}

impl Source {
    pub fn file(path: &Path, context: Option<&str>) -> Self {
        Self::files(path.display().to_string(), vec![path.into()], context)
    }

    /// The file that is given, or those of `KUBECONFIG`, or `~/.kube/config`, or else the Pod's ServiceAccount.
    pub fn local(path: Option<&Path>, context: Option<&str>) -> Result<(Self, Access), String> {
        let (mut source, is_named) = Self::local_files(path, context);
        let why = match source.read() {
            Ok(access) => return Ok((source, access)),
            Err(why) => format!("tried {}: {why}", source.origin),
        };
        // Whoever names a cluster must never be given another.
        if is_named || context.is_some() {
            return Err(why);
        }
        let mut source = Self { origin: "the Pod's ServiceAccount".into(), place: Place::ServiceAccount, pinned: None };
        let access = source.read().map_err(|error| format!("{why}; tried {}: {error}", source.origin))?;
        Ok((source, access))
    }

    fn local_files(path: Option<&Path>, context: Option<&str>) -> (Self, bool) {
        match (path, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => {
                (Self::files(format!("--kubeconfig {}", path.display()), vec![path.into()], context), true)
            }
            (None, Some(list)) => {
                let paths = std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect();
                (Self::files(format!("KUBECONFIG={}", list.display()), paths, context), true)
            }
            (None, None) => {
                let paths = Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config")));
                (Self::files("~/.kube/config".into(), paths, context), false)
            }
        }
    }

    fn files(origin: String, paths: Vec<PathBuf>, context: Option<&str>) -> Self {
        let context = context.filter(|name| !name.is_empty()).map(Into::into);
        Self { origin, place: Place::Files { paths, context }, pinned: None }
    }

    /// Later reads keep to the first one's context and server, so `kubectl config use-context` moves no daemon.
    pub fn read(&mut self) -> Result<Access, String> {
        let Place::Files { paths, context } = &self.place else { return service_account() };
        let merged = Merged::read(paths)?;
        // A kubeconfig that is issued anew may call its only context something else.
        let pinned = self.pinned.as_ref().map(|pinned| merged.only_context().unwrap_or(&pinned.context));
        let name = merged.context_name(context.as_deref().or(pinned))?.to_owned();
        let access = Access::of_context(&merged, &name)?;
        let has_credentials = access.login != Login::Given(Credentials::default());
        let first = self.pinned.get_or_insert(Pinned { context: name, server: access.server.clone(), has_credentials });
        if first.server != access.server {
            return Err(format!("it now leads to {} and not to {}: restart to go there", access.server, first.server));
        }
        // kubectl writes `users` last, so a file that is half written looks like this.
        if first.has_credentials && !has_credentials {
            return Err("it no longer has credentials for its context".into());
        }
        Ok(access)
    }
}

/// The namespace that the local context names, for commands that need no cluster.
pub fn local_namespace(path: Option<&Path>, context: Option<&str>) -> Option<String> {
    let Place::Files { paths, context } = Source::local_files(path, context).0.place else { return None };
    let merged = Merged::read(&paths).ok()?;
    merged.context(merged.context_name(context.as_deref()).ok()?).ok()?.namespace.clone()
}

impl Access {
    fn of_context(merged: &Merged, name: &str) -> Result<Self, String> {
        let context = merged.context(name)?;
        let (cluster, mut user) = (merged.cluster(name, context)?, merged.user(context));
        let authorities = cluster.authorities()?;
        let trust = match &authorities {
            _ if cluster.insecure_skip_tls_verify == Some(true) => Trust::Anyone,
            Some(pem) => match tls::certificates(pem) {
                found if found.is_empty() => {
                    return Err("its certificate-authority holds no certificate in PEM form".into());
                }
                found => Trust::Authorities(found),
            },
            None => Trust::System,
        };
        let (server, has_scheme) = server_url(&cluster, &trust)?;
        if !has_scheme && server.scheme() == "http" {
            // Nobody has asked for credentials to go in the clear.
            user = Default::default();
        }
        Ok(Self {
            proxy: proxy::choose(&server, cluster.proxy_url.as_deref(), |name| std::env::var(name).ok())?,
            namespace: context.namespace.clone().unwrap_or("default".into()),
            login: Login::of_user(&user, &cluster, authorities.as_deref())?,
            impersonation: Impersonation::of_user(&user)?,
            server_name: cluster.tls_server_name,
            server,
            trust,
        })
    }
}

/// Also says whether the scheme was written.
fn server_url(cluster: &ClusterEntry, trust: &Trust) -> Result<(Url, bool), String> {
    let written = cluster.server.as_deref().ok_or("its cluster has no `server`")?.trim();
    let has_scheme = written.contains("://");
    let whole = match trust {
        _ if has_scheme => written.to_owned(),
        Trust::System => format!("http://{written}"),
        _ => format!("https://{written}"),
    };
    let url = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("its cluster's `server` is not an address: write it as https://HOST:PORT")?;
    // Messages quote the address.
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.set_fragment(None);
    Ok((url, has_scheme))
}

fn service_account() -> Result<Access, String> {
    let config = kube::Config::incluster().map_err(|error| error.to_string())?;
    let token = login::read_token(Path::new(config.auth_info.token_file.as_deref().unwrap_or_default()))?;
    Ok(Access {
        server: config.cluster_url.to_string().parse().map_err(|error| format!("its address is wrong: {error}"))?,
        namespace: config.default_namespace,
        trust: Trust::Authorities(config.root_cert.into_iter().flatten().map(Into::into).collect()),
        server_name: None,
        proxy: None,
        login: Login::Given(Credentials::bearer(&token)?),
        impersonation: None,
    })
}
