//! Chooses the proxy for an API server by the rules of Go's `httpproxy` package, which kubectl uses.

use std::net::IpAddr;

use egs_engine::Diagnostic;
use ipnet::IpNet;
use reqwest::Url;

use crate::os::http::is_loopback;

/// Returns the proxy through which to reach `server`. `configured` is the kubeconfig's `proxy-url`, which always
/// applies. `variable` reads the environment.
pub(super) fn choose(
    server: &Url,
    configured: Option<String>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Url>, Diagnostic> {
    let either_case = |name: &str| {
        [name.to_owned(), name.to_lowercase()].iter().filter_map(|it| variable(it)).find(|it| !it.is_empty())
    };
    let (host, port) = (server.host_str().unwrap_or_default(), server.port_or_known_default());
    let is_excluded = |list: String| list.split(',').any(|entry| excludes(&entry.trim().to_lowercase(), host, port));
    let name = if server.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let (source, text) = match configured {
        Some(text) => ("its `proxy-url`", text),
        None if is_loopback(host) || either_case("NO_PROXY").is_some_and(is_excluded) => return Ok(None),
        None => (name, either_case(name).unwrap_or_default()),
    };
    if text.is_empty() {
        return Ok(None);
    }
    let url = Url::parse(&if text.contains("://") { text } else { format!("http://{text}") }).ok();
    // The error does not quote the URL, which may hold a password.
    let url = url.filter(|url| ["http", "https", "socks5", "socks5h"].contains(&url.scheme()) && url.has_host());
    url.map(Some).ok_or_else(|| {
        Diagnostic::error(format!("{source} is not the URL of a proxy"))
            .help("write it as in http://proxy.example.com:3128, or with https:// or socks5://")
    })
}

/// Whether one entry of `NO_PROXY` covers the host. An entry that cannot be parsed covers nothing.
fn excludes(entry: &str, host: &str, port: Option<u16>) -> bool {
    let address = ip(host);
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| ip(entry).is_none()) {
        Some((_, wanted)) if !wanted.is_empty() && wanted.parse().ok() != port => return false,
        Some((name, _)) => name,
        None => entry,
    };
    match (name.strip_prefix("*.").or(name.strip_prefix('.')), address) {
        _ if entry == "*" => true,
        (_, Some(address)) => ip(name) == Some(address),
        (Some(domain), None) => host.ends_with(&format!(".{domain}")),
        (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

fn ip(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_for(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        choose(&server.parse().unwrap(), None, variable).unwrap().map(String::from)
    }

    #[test]
    fn no_proxy_is_read_as_in_go() {
        for (list, server, is_direct) in [
            ("corp.example", "api.corp.example", true),
            ("corp.example", "corp.example", true),
            ("corp.example", "notcorp.example", false),
            (".corp.example", "corp.example", false),
            (".corp.example", "a.b.corp.example", true),
            ("*.corp.example", "api.corp.example", true),
            ("CORP.Example", "API.corp.example", true),
            ("corp.example:6443", "corp.example:6443", true),
            ("corp.example:6443", "corp.example", false),
            ("corp.example:443", "corp.example", true),
            ("10.1.2.3:6443", "10.1.2.3:6443", true),
            ("10.1.2.3:443", "10.1.2.3:6443", false),
            ("10.0.0.0/8", "10.1.2.3:6443", true),
            ("10.0.0.0/16", "10.1.2.3", false),
            ("2.3", "10.1.2.3", false),
            ("fd00::1", "[fd00::1]:6443", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("fd00::/8", "[fd00::1]", true),
            ("a.example, *", "b.example", true),
            (",, 10.0.0.0/99 , :80, b.example ,", "b.example", true),
            ("localhost,", "b.example", false),
            ("", "localhost:6443", true),
            ("", "127.0.0.2", true),
        ] {
            let proxy = proxy_for(&format!("https://{server}"), &[("HTTPS_PROXY", "p:3128"), ("no_proxy", list)]);
            assert_eq!(proxy.as_deref(), (!is_direct).then_some("http://p:3128/"), "{list} for {server}");
        }
    }

    #[test]
    fn the_variable_follows_the_scheme_and_an_empty_one_is_unset() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "socks5://s:1080"), ("HTTP_PROXY", "http://h")];
        assert_eq!(proxy_for("https://a.example", &variables).unwrap(), "socks5://s:1080");
        assert_eq!(proxy_for("http://a.example", &variables).unwrap(), "http://h/");
        assert_eq!(proxy_for("https://a.example", &variables[2..]), None);
    }

    #[test]
    fn a_malformed_proxy_is_refused_without_its_password() {
        let error = choose(&"https://a.example".parse().unwrap(), Some("ftp://u:hunter2@p".into()), |_| None);
        assert_eq!(error.unwrap_err().message(), "its `proxy-url` is not the URL of a proxy");
    }
}
