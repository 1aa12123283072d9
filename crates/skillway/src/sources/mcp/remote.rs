//! From a server's config entry to the HTTP requests that reach it, and why they may not.

use std::collections::{BTreeMap, HashMap};
use std::error::Error as StdError;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::{Client, NoProxy, Proxy, Url, redirect};
use serde::{Deserialize, Serialize};
use serde_json::json;
use skillway_format::Digest;

use crate::Environment;
use crate::sys::http::{body_within, chain};

use crate::sys::masking::Secrets;

/// How to reach a server over HTTP. Every text may hold `${VARIABLES}`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Remote {
    /// Its MCP endpoint.
    pub url: String,
    /// Sent with every request, and never to another origin.
    pub headers: BTreeMap<String, String>,
    /// Found by trying when absent.
    pub transport: Option<Transport>,
    /// For a login: a client that is registered already. One is registered otherwise.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// For a login: the URL of a client metadata document, used where the server takes one.
    pub client_metadata_url: Option<String>,
    /// For a login: scopes to ask for beside those that the server names.
    pub scopes: Vec<String>,
    /// For a login: the loopback port that a registered client must be sent back to.
    pub callback_port: Option<u16>,
    /// For a login: whether the server and its issuer may have private addresses, as in a company's network.
    pub private_network: bool,
    /// Whether its proxy is the one in the server's [`Environment`] and not this process's own, as for a daemon that serves several shells.
    pub proxy_from_environment: bool,
}

/// The two ways in which MCP travels over HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Transport {
    /// Streamable HTTP.
    Http,
    /// The HTTP+SSE of MCP 2024-11-05.
    Sse,
}

/// The URL and the headers may hold secrets, so they are not shown.
impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Remote").finish_non_exhaustive()
    }
}

/// A [`Remote`] with its variables expanded.
pub(crate) struct Target {
    pub url: Url,
    pub headers: HashMap<HeaderName, HeaderValue>,
    pub secrets: Secrets,
    /// The variables that choose its proxy, unless this process's own do.
    pub proxy: Option<ProxyVariables>,
}

#[derive(Debug)]
pub(crate) struct ProxyVariables {
    address: Option<String>,
    exceptions: Option<String>,
}

impl ProxyVariables {
    fn for_url(url: &Url, environment: &Environment) -> Self {
        let variable = |start: &str| {
            let name = format!("{start}_proxy");
            let value = environment.get(&name.to_uppercase()).or(environment.get(&name))?;
            Some(value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
        };
        Self { address: variable(url.scheme()).or(variable("all")), exceptions: variable("no") }
    }
}

impl Remote {
    /// The server at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// Tells one configuration from another, with its variables unexpanded.
    pub(crate) fn key(&self) -> Digest {
        Digest::of(json!([self.url, self.headers]).to_string())
    }

    pub(crate) fn prepare(&self, environment: &Environment) -> Result<Target, String> {
        let mut secrets = Secrets::default();
        let mut expand = |place: &str, text: &str| {
            environment
                .expand_noting(text, &mut |name, value| secrets.note(name, value))
                .map_err(|error| format!("in `{place}`, {error}"))
        };
        let url =
            Url::parse(expand("url", &self.url)?.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url =
            url.ok_or("its `url` is not an address that begins with http:// or https://; correct it in the config")?;
        let given = self.headers.iter().map(|(name, value)| Ok((name, expand(&format!("headers.{name}"), value)?)));
        let mut headers = HashMap::new();
        for (name, value) in given.collect::<Result<Vec<_>, String>>()? {
            secrets.note(name, &value);
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            let (header, mut value) = header.ok_or_else(|| {
                format!("the header {name:?} holds a line break or another character that HTTP forbids")
            })?;
            value.set_sensitive(true);
            headers.insert(header, value);
        }
        secrets.note_if_named("", url.as_str());
        // A key may stand in the query without a name, or in the path.
        let unnamed = url.query().into_iter().chain(url.path().split('/').filter(|part| part.len() >= 20));
        unnamed.for_each(|part| secrets.note("", part));
        url.query_pairs().for_each(|(name, value)| secrets.note(&name, &value));
        let proxy = self.proxy_from_environment.then(|| ProxyVariables::for_url(&url, environment));
        Ok(Target { url, headers, secrets, proxy })
    }
}

impl Target {
    /// Whether the config gives the credentials, so that a login has no part.
    pub fn has_credentials(&self) -> bool {
        self.headers.contains_key(&AUTHORIZATION)
    }

    pub fn client(&self) -> Result<Client, String> {
        let origin = self.url.origin();
        // Another origin would get the headers too.
        let within_origin = redirect::Policy::custom(move |hop| {
            if hop.url().origin() == origin && hop.previous().len() < 5 { hop.follow() } else { hop.stop() }
        });
        let builder = Client::builder()
            .redirect(within_origin)
            .connect_timeout(Duration::from_secs(20))
            .user_agent(concat!("skillway/", env!("CARGO_PKG_VERSION")));
        let builder = match &self.proxy {
            None => builder,
            Some(ProxyVariables { address: None, .. }) => builder.no_proxy(),
            Some(ProxyVariables { address: Some(address), exceptions }) => {
                let proxy = Proxy::all(address).map_err(|_| "the proxy in its variables is not an address")?;
                builder.proxy(proxy.no_proxy(exceptions.as_deref().and_then(NoProxy::from_string)))
            }
        };
        builder.build().map_err(|error| format!("no HTTP client can be made: {}", chain(&error)))
    }

    /// Whether the server has one of the documents in which MCP clients look up its OAuth issuer.
    pub async fn publishes_login_metadata(&self) -> bool {
        let Ok(client) = self.client() else { return false };
        let resource = "/.well-known/oauth-protected-resource";
        let for_path = format!("{resource}{}", self.url.path().trim_end_matches('/'));
        let paths = [for_path.as_str(), resource, "/.well-known/oauth-authorization-server"];
        let requests = paths.into_iter().filter_map(|path| self.url.join(path).ok()).map(async |url| {
            let response = client.get(url).timeout(Duration::from_secs(10)).send().await.ok()?;
            let body = body_within(response.error_for_status().ok()?, 1024 * 1024).await.ok()??;
            let document: serde_json::Value = serde_json::from_slice(&body).ok()?;
            document.get("authorization_servers").or(document.get("authorization_endpoint")).map(drop)
        });
        futures::future::join_all(requests).await.iter().any(Option::is_some)
    }

    /// Why no connection could be made, if that is what `error` is about.
    pub fn unreachable(&self, error: &reqwest::Error) -> Option<String> {
        let host = self.url.host_str().unwrap_or_default();
        let cause = self.secrets.mask(&chain(error.source()?));
        let advice = match cause.to_lowercase() {
            _ if !error.is_connect() => return None,
            cause if cause.contains("certificate") => {
                "its certificate is not trusted; behind a proxy that inspects traffic, set SSL_CERT_FILE"
            }
            cause if cause.contains("refused") => {
                "nothing listens there; is the server running, and is this a sandbox with a network of its own?"
            }
            cause if cause.contains("not permitted") || cause.contains("denied") => {
                "a sandbox or a firewall forbids connections; allow this command to use the network"
            }
            cause if cause.contains("dns") => {
                "its name cannot be looked up; check the `url`, the network, and whether a sandbox blocks it"
            }
            _ => "the network is down, or a sandbox or a firewall blocks it",
        };
        Some(format!("{host} cannot be reached: {advice} ({cause})"))
    }
}
