//! Where the webhooks listen, and where the API server finds them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use serde_json::{Value, json};
use url::{Host, Url};

use crate::kubernetes::resource::is_dns_label;

const DEFAULT_PORT: u16 = 9443;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Admission webhooks")]
#[group(id = "admission")]
pub struct Options {
    /// The Service in the installation's namespace through which the API server calls the daemon [default port: 443]
    #[arg(long, env = "KUBECHORE_WEBHOOK_SERVICE", value_name = "NAME[:PORT]", value_parser = parse_service)]
    webhook_service: Option<(String, u16)>,
    /// The https URL at which the API server calls the daemon, in place of a Service
    #[arg(long, env = "KUBECHORE_WEBHOOK_URL", value_name = "URL", value_parser = parse_url)]
    #[arg(conflicts_with = "webhook_service")]
    webhook_url: Option<Url>,
    /// The address of the webhooks. Given alone, it is also their URL [default: the URL's port, or 0.0.0.0:9443]
    #[arg(long, env = "KUBECHORE_WEBHOOK_LISTEN", value_name = "ADDR")]
    webhook_listen: Option<SocketAddr>,
    /// A folder with tls.crt, tls.key and optionally ca.crt, reloaded on change [default: the daemon makes its own]
    #[arg(long, env = "KUBECHORE_WEBHOOK_CERT_DIR", value_name = "DIR")]
    pub(super) webhook_cert_dir: Option<PathBuf>,
    /// The cluster is in this process and calls a `Reviewer` itself, so no chore waits for a flag.
    #[arg(skip)]
    pub in_process: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Endpoint {
    Url(Url),
    Service { namespace: String, name: String, port: u16 },
}

fn parse_service(text: &str) -> Result<(String, u16), String> {
    let (name, port) = text.split_once(':').unwrap_or((text, "443"));
    match port.parse() {
        Ok(port @ 1..) if is_dns_label(name) => Ok((name.into(), port)),
        _ => Err("give the Service's name without its namespace, and optionally a port, as in `kubechore:443`".into()),
    }
}

fn parse_url(text: &str) -> Result<Url, String> {
    let is_plain = |url: &Url| {
        url.username().is_empty() && url.password().is_none() && url.query().is_none() && url.fragment().is_none()
    };
    Url::parse(text).ok().filter(|url| url.scheme() == "https" && is_plain(url)).ok_or_else(|| {
        "give an https URL with no user, query or fragment, as in `https://chores.example.com:9443`".into()
    })
}

impl Options {
    /// `None` if no flag asks for webhooks.
    pub(super) fn listen_address(&self) -> anyhow::Result<Option<SocketAddr>> {
        let (ip, port): (IpAddr, u16) = match (self.webhook_listen, &self.webhook_url, &self.webhook_service) {
            (Some(address), ..) => return Ok(Some(address)),
            (_, Some(url), _) => {
                let ip = match url.host() {
                    Some(Host::Ipv4(ip)) if ip.is_loopback() => ip.into(),
                    Some(Host::Ipv6(ip)) if ip.is_loopback() => ip.into(),
                    Some(Host::Ipv6(_)) => Ipv6Addr::UNSPECIFIED.into(),
                    Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
                    _ => Ipv4Addr::UNSPECIFIED.into(),
                };
                (ip, url.port_or_known_default().unwrap_or(DEFAULT_PORT))
            }
            (.., Some(_)) => (Ipv4Addr::UNSPECIFIED.into(), DEFAULT_PORT),
            _ if self.webhook_cert_dir.is_some() => {
                bail!("--webhook-cert-dir needs --webhook-service or --webhook-url")
            }
            _ => return Ok(None),
        };
        Ok(Some(SocketAddr::new(ip, port)))
    }

    pub(super) fn endpoint(&self, bound: SocketAddr, namespace: &str) -> anyhow::Result<Endpoint> {
        if let Some((name, port)) = &self.webhook_service {
            return Ok(Endpoint::Service { namespace: namespace.into(), name: name.clone(), port: *port });
        }
        if let Some(url) = &self.webhook_url {
            return Ok(Endpoint::Url(url.clone()));
        }
        ensure!(
            !bound.ip().is_unspecified(),
            "the API server can't call {bound}: add --webhook-service or --webhook-url"
        );
        Ok(Endpoint::Url(format!("https://{bound}").parse()?))
    }
}

impl Endpoint {
    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> String {
        match self {
            Self::Url(url) => url.host_str().unwrap_or_default().trim_matches(['[', ']']).into(),
            Self::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
        }
    }

    /// Whether a stored `clientConfig` leads to `path` here.
    pub fn is_in(&self, client_config: &Value, path: &str) -> bool {
        let own = self.client_config(path, "");
        ["url", "service"].iter().all(|field| own[field] == client_config[field])
    }

    pub fn client_config(&self, path: &str, ca_bundle: &str) -> Value {
        match self {
            Self::Url(url) => {
                json!({"url": format!("{}{path}", url.as_str().trim_end_matches('/')), "caBundle": ca_bundle})
            }
            Self::Service { namespace, name, port } => {
                let service = json!({"namespace": namespace, "name": name, "port": port, "path": path});
                json!({"service": service, "caBundle": ca_bundle})
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loopback_url_is_served_on_loopback_alone() {
        for (url, address) in [
            ("https://127.0.0.1:7000", "127.0.0.1:7000"),
            ("https://localhost:7000/hooks", "127.0.0.1:7000"),
            ("https://[::1]:7000", "[::1]:7000"),
            ("https://chores.example.com", "0.0.0.0:443"),
        ] {
            let options = Options { webhook_url: Some(parse_url(url).unwrap()), ..Default::default() };
            assert_eq!(options.listen_address().unwrap().unwrap().to_string(), address);
        }
    }

    #[test]
    fn what_the_api_server_would_refuse_is_refused_at_once() {
        for url in ["http://a.example.com", "https://me@a.example.com", "https://a.example.com?x", "a:9443"] {
            assert!(parse_url(url).is_err(), "{url}");
        }
        for service in ["", "ns/name", "name.ns.svc", "name:0", "name:https"] {
            assert!(parse_service(service).is_err(), "{service}");
        }
        assert!(Options::default().endpoint("0.0.0.0:9443".parse().unwrap(), "ns").is_err());
    }
}
