//! Which proxy leads to an API server, by Go's rules.

use hyper_util::client::proxy::matcher::Matcher;
use url::{Host, Url};

/// `written` is the cluster's `proxy-url`, which holds whatever the environment says.
pub fn choose(
    server: &Url,
    written: Option<&str>,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Option<Url>, String> {
    if let Some(written) = written {
        return parse(written, "its proxy-url").map(Some);
    }
    let either_case = |name: &str| {
        [name.into(), name.to_lowercase()].iter().find_map(|name| env(name).filter(|value| !value.is_empty()))
    };
    let variable = if server.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    match either_case(variable) {
        Some(proxy) if !is_loopback(server) && !is_exempt(server, &either_case("NO_PROXY").unwrap_or_default()) => {
            parse(&proxy, variable).map(Some)
        }
        _ => Ok(None),
    }
}

fn parse(text: &str, setting: &str) -> Result<Url, String> {
    let whole = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let is_usable = |url: &Url| url.has_host() && matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h");
    let url = Url::parse(&whole).ok().filter(is_usable);
    url.ok_or_else(|| format!("{setting} is not a proxy: write http://, https:// or socks5://, and then HOST:PORT"))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// hyper knows curl's entries. Go's may also have a port or start with `*.`, and its leading dot takes only subdomains.
fn is_exempt(server: &Url, list: &str) -> bool {
    let (host, port) = (server.host_str().unwrap_or_default(), server.port_or_known_default().unwrap_or_default());
    list.split(',').map(str::trim).any(|entry| {
        let is_bare_ipv6 = !entry.starts_with('[') && entry.matches(':').count() > 1;
        let hosts = entry.strip_suffix(&format!(":{port}")).filter(|_| !is_bare_ipv6).unwrap_or(entry);
        let hosts = hosts.trim_start_matches(['*', '[']).trim_end_matches(']');
        let is_own_dot = hosts.strip_prefix('.').is_some_and(|domain| domain.eq_ignore_ascii_case(host));
        let matcher = Matcher::builder().all("http://proxy").no(hosts).build();
        entry == "*" || !is_own_dot && server.as_str().parse().is_ok_and(|uri| matcher.intercept(&uri).is_none())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, written: Option<&str>, env: &[(&str, &str)]) -> Option<String> {
        let env = |name: &str| env.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        choose(&server.parse().unwrap(), written, env).unwrap().map(Into::into)
    }

    #[test]
    fn no_proxy_means_what_it_means_to_go() {
        for (server, list, is_direct) in [
            ("https://api.example.com", "", false),
            ("https://api.example.com", "a,,b, ", false),
            ("https://api.example.com", "a,, example.com", true),
            ("https://api.example.com", "ample.com", false),
            ("https://api.example.com", ".EXAMPLE.com", true),
            ("https://api.example.com", "*.example.com", true),
            ("https://example.com", ".example.com", false),
            ("https://api.example.com", "example.com:443", true),
            ("https://api.example.com:6443", "example.com:443", false),
            ("https://10.1.2.3:6443", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://10.1.2.3:6443", "10.1.2.30,10.1.2.3:443,10.0.0.0/99", false),
            ("https://10.1.2.3:6443", "*", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://[fd00::1]:6443", "fd00::1:6443", false),
            ("https://[fd00::1]:6443", "fd00::/8", true),
            ("https://localhost:6443", "", true),
            ("https://127.0.0.2:6443", "", true),
        ] {
            let proxy = chosen(server, None, &[("HTTPS_PROXY", "proxy:3128"), ("no_proxy", list)]);
            assert_eq!(proxy.as_deref(), (!is_direct).then_some("http://proxy:3128/"), "{server} with {list}");
        }
    }

    #[test]
    fn the_scheme_picks_the_variable_and_proxy_url_wins_over_all_of_them() {
        let env = [("HTTPS_PROXY", ""), ("https_proxy", "secure:1"), ("HTTP_PROXY", "plain:1"), ("NO_PROXY", "direct")];
        assert_eq!(chosen("https://api", None, &env).unwrap(), "http://secure:1/");
        assert_eq!(chosen("http://api", None, &env).unwrap(), "http://plain:1/");
        assert_eq!(chosen("https://direct", Some("socks5://own:1"), &env).unwrap(), "socks5://own:1");
    }
}
