//! Serving Streamable HTTP to this machine.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri, header};
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;

use super::Shared;
use super::handler::Handler;
use crate::limits::MAX_MESSAGE_BYTES;

/// How long a legacy session lasts without a request. People leave an agent open over lunch,
/// and not every client starts a new session when its own is gone.
const SESSION_IDLE: Duration = Duration::from_secs(8 * 60 * 60);

/// Serves each of `endpoints` at its path.
pub(super) async fn serve(endpoints: BTreeMap<String, Arc<Shared>>, listener: TcpListener) -> io::Result<()> {
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        let message = format!(
            "{address} can be reached from other machines, and anyone there could run your tools; listen on 127.0.0.1"
        );
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    let routes = endpoints
        .into_iter()
        .fold(Router::new(), |routes, (path, shared)| routes.route_service(&path, endpoint(shared)))
        .fallback(async || (StatusCode::NOT_FOUND, "The MCP endpoint is /mcp, or /workspaces/NAME/mcp.\n"))
        .layer(map_response(super::digests::in_response))
        .layer(from_fn(guard));
    axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), routes).await
}

/// Each has sessions of its own, so none can be carried into another workspace.
fn endpoint(shared: Arc<Shared>) -> StreamableHttpService<Handler, LocalSessionManager> {
    // rmcp's own check of Host would cover only its route, and knows one loopback address.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
        .with_cancellation_token(shared.closing.clone());
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(SESSION_IDLE);
    StreamableHttpService::new(move || Ok(Handler::new(shared.clone())), Arc::new(sessions), config)
}

/// A web page can reach a loopback port, directly or by rebinding its own name to it
/// (Transports, "Security & Endpoint"). The first shows in Origin, the second in Host.
async fn guard(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !host.is_some_and(|host| is_loopback(&host)) {
        return (StatusCode::FORBIDDEN, "The Host header must name this machine: localhost or a loopback address.\n")
            .into_response();
    }
    let is_local_page = |origin: &header::HeaderValue| {
        Uri::try_from(origin.as_bytes()).is_ok_and(|origin| {
            matches!(origin.scheme_str(), Some("http" | "https")) && origin.authority().is_some_and(is_loopback)
        })
    };
    if !headers.get_all(header::ORIGIN).iter().all(is_local_page) {
        return (StatusCode::FORBIDDEN, "Requests from web pages of other machines are refused.\n").into_response();
    }
    next.run(request).await
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    !authority.as_str().contains('@')
        && (host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()))
}
