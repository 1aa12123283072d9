//! The proxy and the certificates that every HTTP client of ours uses.

mod certificates;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, ClientBuilder, Proxy, Url};

use crate::Environment;

/// Each names a file of certificates that are trusted in addition to the system's.
const CERTIFICATE_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"];

/// What a set of environment variables says about reaching the network.
#[derive(Clone, Debug)]
pub struct Network {
    http_proxy: Option<Url>,
    https_proxy: Option<Url>,
    /// It intercepts every host that `NO_PROXY` does not name; `None` if that is `*`. reqwest ignores `NO_PROXY` for a custom proxy.
    proxied_hosts: Option<Arc<Matcher>>,
    certificate_files: Vec<PathBuf>,
    /// A proxy variable whose value is not an address.
    invalid_variable: Option<String>,
}

/// Whether `url` names this machine.
pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    let is_own_address = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    host == "localhost" || host.ends_with(".localhost") || host.parse().is_ok_and(is_own_address)
}

impl Network {
    /// The settings in this process's own variables.
    pub fn of_this_process() -> Self {
        Self::of(&std::env::vars_os().collect())
    }

    pub(crate) fn of(environment: &Environment) -> Self {
        let variable = |name: &str| {
            let mut values =
                [name.to_owned(), name.to_lowercase()].into_iter().filter_map(|name| environment.get(&name)?.to_str());
            values.find(|value| !value.trim().is_empty()).map(str::trim)
        };
        let no_proxy = variable("NO_PROXY").unwrap_or_default();
        let mut invalid_variable = None;
        let mut proxy = |name: &str| {
            let (name, address) = [name, "ALL_PROXY"].into_iter().find_map(|name| Some((name, variable(name)?)))?;
            // The proxy looks up names, as an HTTP proxy does: behind `ssh -D`, only it may know them.
            let url = Url::parse(&if address.contains("://") {
                address.replacen("socks5://", "socks5h://", 1)
            } else {
                format!("http://{address}")
            });
            let url = url
                .ok()
                .filter(|url| ["http", "https", "socks4", "socks4a", "socks5", "socks5h"].contains(&url.scheme()));
            if url.is_none() {
                invalid_variable = Some(name.to_owned());
            }
            url
        };
        Self {
            http_proxy: proxy("HTTP_PROXY"),
            https_proxy: proxy("HTTPS_PROXY"),
            proxied_hosts: no_proxy
                .split(',')
                .all(|host| host.trim() != "*")
                .then(|| Arc::new(Matcher::builder().all("http://proxy").no(no_proxy).build())),
            certificate_files: CERTIFICATE_VARIABLES.into_iter().filter_map(variable).map(PathBuf::from).collect(),
            invalid_variable,
        }
    }

    /// The proxy for `url`, unless `NO_PROXY` names its host. A request to this machine never has one: the proxy
    /// would see its token, and would reach its own loopback and not ours.
    pub(crate) fn proxy_for(&self, url: &Url) -> Option<&Url> {
        let is_off = is_loopback(url)
            || self.proxied_hosts.as_ref()?.intercept(&url.origin().ascii_serialization().parse().ok()?).is_none();
        if url.scheme() == "https" { &self.https_proxy } else { &self.http_proxy }.as_ref().filter(|_| !is_off)
    }

    pub(crate) fn is_proxy_host(&self, host: &str) -> bool {
        self.http_proxy.iter().chain(&self.https_proxy).any(|proxy| proxy.host_str() == Some(host))
    }

    /// A client for requests to `url`, and to wherever those lead. No certificate is read until HTTPS is used.
    ///
    /// # Errors
    /// If a proxy variable is not an address. Going around the proxy is not what the user asked for.
    pub fn client_for(&self, url: &Url) -> Result<ClientBuilder, String> {
        if let Some(name) = self.invalid_variable.as_ref().filter(|_| !is_loopback(url)) {
            return Err(format!(
                "the variable {name} is not an address that begins with http://, https:// or socks5://"
            ));
        }
        let network = self.clone();
        let proxy = Proxy::custom(move |url| network.proxy_for(url).cloned());
        let tls = certificates::tls_config(self.certificate_files.clone())
            .map_err(|error| format!("TLS cannot be set up: {error}"))?;
        Ok(Client::builder()
            .proxy(proxy)
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("skillway/", env!("CARGO_PKG_VERSION"))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(variables: &[(&str, &str)], url: &str) -> Option<String> {
        let network = Network::of(&variables.iter().copied().collect());
        network.proxy_for(&url.parse().unwrap()).map(|proxy| proxy.host_str().unwrap().to_owned())
    }

    #[test]
    fn this_machine_is_never_reached_through_a_proxy() {
        for host in [
            "127.0.0.1",
            "127.8.0.1",
            "localhost",
            "LOCALHOST.",
            "app.localhost",
            "[::1]",
            "[::ffff:127.0.0.1]",
            "0.0.0.0",
        ] {
            assert_eq!(proxy(&[("ALL_PROXY", "proxy:3128")], &format!("http://{host}:1/")), None, "{host}");
        }
    }

    #[test]
    fn the_variable_of_the_scheme_wins_and_a_star_switches_all_off() {
        let both = [("ALL_PROXY", "socks5://all"), ("https_proxy", "secure:3128")];
        assert_eq!(proxy(&both, "https://example.com").as_deref(), Some("secure"));
        assert_eq!(proxy(&both, "http://example.com").as_deref(), Some("all"));
        assert_eq!(proxy(&[both[0], ("NO_PROXY", "a, *")], "http://192.0.2.1"), None);
        for url in ["https://wiki.corp.example", "http://192.0.2.1:8080"] {
            assert_eq!(proxy(&[both[0], ("no_proxy", ".corp.example, 192.0.2.0/24")], url), None);
        }
    }
}
