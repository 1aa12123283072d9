//! The MCP server of a config, as `serve` and the daemon both run it.
//!
//! Over HTTP a request passes, in order: the library's check of Host and Origin, `access` for who it
//! is, `admission` for the limits, and then a route of the library's or of `probes`.

mod access;
mod admission;

mod connections;
mod jwt;
mod metrics;
mod probes;
#[cfg_attr(target_os = "linux", path = "gateway/socket/linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "gateway/socket/other.rs")]
mod socket;

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Result, bail};
use axum::middleware::from_fn_with_state;
use serde_json::{Value, json};
use skillway::Server;
use skillway_config::{Config, Invocation, Serving, Usage, tokens};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::assembly::live::Live;
use crate::install;

pub use access::WithoutTokens;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7433";

/// One HTTP server.
pub struct Gateway {
    live: Arc<Live>,
    access: access::Access,
    admission: admission::Admission,
    metrics: metrics::Metrics,
    /// Cancelled when it is to take no more connections.
    draining: CancellationToken,
}

pub fn server(live: &Live, serving: Serving) -> Server {
    let config = live.loaded().config;
    let server = serving.apply(for_agent(Server::new(live.hub.clone()), &live.invocation, &config));
    config.agentskills.iter().fold(server, |server, agentskills| agentskills.apply(server))
}

/// `server` as it is for the agent that `--agent` names, if it names one.
pub fn for_agent(server: Server, invocation: &Invocation, config: &Config) -> Server {
    let server = server.known_to_client(install::known_to_agent(invocation, config));
    if invocation.agent.is_some() { server.in_place_of_servers(config.agent_calls_from_code) } else { server }
}

/// What an MCP client's config needs to reach the endpoint at `url`.
pub fn client_config(url: &str, token: Option<&str>) -> Value {
    let mut entry = json!({"type": "http", "url": url});
    if let Some(token) = token {
        entry["headers"] = json!({"Authorization": format!("Bearer {token}")});
    }
    json!({"mcpServers": {"skillway": entry}})
}

/// `address`, or loopback if it is only a port.
pub fn resolve(address: &str) -> Result<SocketAddr, Usage> {
    let port = address.trim_start_matches(':').parse::<u16>();
    let complete = port.map_or_else(|_| address.to_owned(), |port| format!("127.0.0.1:{port}"));
    let resolved = complete.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    resolved
        .ok_or_else(|| Usage(format!("`{address}` is not an address to listen on; give one such as {DEFAULT_ADDRESS}")))
}

pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    let bound = || {
        let socket = if address.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
        // On Windows this would let another program take the port over.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    bound().map_err(|error| anyhow::anyhow!("cannot listen on {address}: {error}; choose another port"))
}

/// Listens at `address`, which must be on this machine alone.
pub fn listen_locally(address: &str) -> Result<TcpListener> {
    match resolve(address)? {
        address if address.ip().is_loopback() => bind(address),
        address => bail!(Usage(format!(
            "{address} can be reached from other machines, and anyone there could run your tools; listen on 127.0.0.1"
        ))),
    }
}

/// Refuses to serve `config` at `address` if other machines could reach it without a token, unless the user `allows_anyone`.
/// Returns whether callers must prove who they are.
pub fn check_exposure(
    invocation: &Invocation,
    config: &Config,
    address: SocketAddr,
    allows_anyone: bool,
) -> Result<bool> {
    let has_authentication = has_authentication(invocation, config)?;
    // A configured host name means that a proxy is in front.
    let outside =
        config.http.reach.hosts.first().cloned().or((!address.ip().is_loopback()).then(|| address.to_string()));
    if let Some(outside) = outside.filter(|_| !has_authentication && !allows_anyone) {
        bail!(Usage(format!(
            "{outside} can be reached from other machines, and anyone there could run your tools; make a token with `skillway token create NAME`, \
             or set [http.oauth], or give `serve` --allow-anyone-without-authentication"
        )));
    }
    Ok(has_authentication)
}

/// Whether callers must prove who they are.
pub fn has_authentication(invocation: &Invocation, config: &Config) -> Result<bool> {
    // A file that we may not look at, and a link to a missing one, count as there.
    let is_missing = tokens::file(invocation, config)?
        .symlink_metadata()
        .is_err_and(|error| matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory));
    Ok(config.http.oauth.is_some() || config.http.tokens_file.is_some() || !is_missing)
}

impl Gateway {
    pub fn new(live: Arc<Live>, without_tokens: WithoutTokens) -> Result<Arc<Self>> {
        let access = access::Access::new(&live, without_tokens)?;
        let metrics = metrics::Metrics::new();
        Ok(Arc::new(Self {
            live,
            access,
            admission: admission::Admission::default(),
            metrics,
            draining: CancellationToken::new(),
        }))
    }

    /// Serves until `stop`, and then until the requests in hand are answered or their time is up.
    pub async fn serve(
        self: Arc<Self>,
        server: Server,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) -> std::io::Result<()> {
        let reach = self.live.loaded().config.http.reach.clone();
        let address = listener.local_addr()?.ip();
        let hosts = reach.hosts.into_iter().chain((!address.is_loopback()).then(|| address.to_string()));
        let server = hosts.fold(server.max_sessions(reach.max_sessions[0], reach.max_sessions[1]), Server::allow_host);
        let server = reach.origins.iter().fold(server, |server, origin| server.allow_origin(origin));
        let server = reach.url.iter().fold(server, |server, url| server.public_url(url));

        let streams = CancellationToken::new();
        let _ends_streams = streams.clone().drop_guard();
        let site = server.site(streams.clone().cancelled_owned(), |routes| {
            let authenticated = routes
                .merge(probes::authenticated(&self))
                .layer(from_fn_with_state(self.clone(), admission::admit))
                .layer(from_fn_with_state(self.clone(), access::authenticate));
            authenticated.merge(probes::open(&self))
        });
        tokio::select! {
            served = connections::serve(&self, site, listener, stop, streams) => served,
            () = self.metrics.follow(&self.live.hub) => Ok(()),
        }
    }
}
