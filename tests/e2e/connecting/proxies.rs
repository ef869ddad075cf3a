//! Proxies, from the kubeconfig and from the environment.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::CertificateParams;
use serde_json::json;

use super::relays::{ForwardProxy, tls_front};
use super::{Attempt, Laptop, SECRET};
use crate::support::pki::Authority;

/// Only the proxy knows where this is.
const FAR: &str = "api.kubechore.invalid:6443";

#[test]
fn every_kind_of_proxy_leads_to_the_server() {
    let Some(laptop) = Laptop::new() else { return };
    let proxy = ForwardProxy::to(laptop.port());
    let at = format!("127.0.0.1:{}", proxy.port);
    let far = |proxy_url: &str| {
        laptop.with_cluster(
            json!({"server": format!("https://{FAR}"), "tls-server-name": "127.0.0.1", "proxy-url": proxy_url}),
        )
    };
    let goes_through = |attempt: Attempt<'_>, login: &str| {
        attempt.works();
        let asked = std::mem::take(&mut *proxy.asked.lock());
        assert!(asked.len() >= 2 && asked.iter().all(|wish| *wish == format!("{login}@{FAR}")), "{asked:?}");
    };
    for scheme in ["http", "socks5"] {
        goes_through(far(&format!("{scheme}://{at}")), "");
        goes_through(far(&format!("{scheme}://jo:p%40ss@{at}")), "jo:p@ss");
        goes_through(far("").env("https_proxy", format!("{scheme}://{at}")), "");
    }
    goes_through(far("").env("HTTPS_PROXY", &at).env("NO_PROXY", "a,,b, 10.0.0.0/8,kubechore.invalid:443"), "");
    goes_through(far(&format!("http://{at}")).env("HTTPS_PROXY", "127.0.0.1:1").env("NO_PROXY", "*"), "");

    let authority = Authority::new("proxies");
    let front = tls_front(&authority.issue(&CertificateParams::new(["127.0.0.1".into()]).unwrap()), proxy.port);
    let cluster = json!({
        "server": format!("https://{FAR}"), "tls-server-name": "127.0.0.1", "proxy-url": format!("https://127.0.0.1:{front}"),
        "certificate-authority-data": BASE64_STANDARD.encode(format!("{}{}", authority.pem, laptop.kube.certificate)),
    });
    goes_through(laptop.with_cluster(cluster), "");

    far(&format!("http://jo:{SECRET}@127.0.0.1:1")).is_refused("through the proxy http://127.0.0.1:1");
    far(&format!("ftp://jo:{SECRET}@{at}")).is_refused("proxy-url is not a proxy");
}

#[test]
fn the_environments_proxy_is_not_for_loopback() {
    let Some(laptop) = Laptop::new() else { return };
    laptop.with_cluster(json!({})).env("HTTPS_PROXY", "127.0.0.1:1").env("NO_PROXY", "a,,b").works();
}
