//! From a server's config entry to the HTTP requests that reach it, and why they may not.

use std::collections::{BTreeMap, HashMap};
use std::error::Error as StdError;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::{Client, Url, redirect};
use serde::{Deserialize, Serialize};
use serde_json::json;
use skillway_format::Digest;

use crate::Environment;
use crate::sys::http::{body_within, chain};
use crate::sys::masking::Secrets;
use crate::sys::network::Network;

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
    /// For a login: the only scopes to ask for. If it is empty, those that the server names are asked for.
    pub scopes: Vec<String>,
    /// For a login: the loopback port that a registered client must be sent back to.
    pub callback_port: Option<u16>,
    /// For a login: the whole loopback address that a registered client must be sent back to. It replaces `callback_port`.
    pub redirect_uri: Option<String>,
    /// For a login: the name that the authorization server calls itself, where that is not the one that is advertised.
    pub issuer: Option<String>,
    /// For a login: whether the server and its issuer may have private addresses, as in a company's network.
    pub private_network: bool,
    /// Whether its proxy and its extra certificates are those in the server's [`Environment`] and not this process's
    /// own, as for a daemon that serves several shells.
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
    pub network: Network,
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
        let network = if self.proxy_from_environment { Network::of(environment) } else { Network::of_this_process() };
        Ok(Target { url, headers, secrets, network })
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
        // A load balancer may keep a session on one of its nodes by a cookie.
        let builder = self.network.client_for(&self.url)?.redirect(within_origin).cookie_store(true);
        builder
            .connect_timeout(Duration::from_secs(20))
            .build()
            .map_err(|error| format!("no HTTP client can be made: {}", chain(&error)))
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
                "its certificate is not trusted; name your own authority's certificate in SSL_CERT_FILE or NODE_EXTRA_CA_CERTS"
            }
            _ if self.network.proxy_for(&self.url).is_some() => {
                "the way through the proxy failed; check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY"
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
