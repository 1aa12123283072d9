//! The HTTP routes.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::site::{Absent, Place, Site};
use super::{Server, discovery, origin_check, outgoing};
use crate::Grant;
use crate::limits::MAX_ENDPOINTS;
use crate::sys::peer::{can_tell_users_apart, is_from_this_user};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transports {
    Both,
    Legacy,
}

#[derive(Clone, Copy)]
enum Kind {
    Streamable,
    Legacy,
    Discovery,
}

pub(super) async fn serve(server: Server, transports: Transports, listener: TcpListener) -> io::Result<()> {
    refuse_if_open_to_others(listener.local_addr()?, can_tell_users_apart())?;
    let closing = server.hub.closing();
    let _close_streams = closing.clone().drop_guard();
    let site = site(server, transports, closing, std::convert::identity);
    axum::serve(OwnUserOnly(listener), site).await
}

/// These routes have no authentication, so they are served only where nobody but our own user gets through.
fn refuse_if_open_to_others(address: SocketAddr, can_tell_users_apart: bool) -> io::Result<()> {
    if !address.ip().is_loopback() {
        let message = format!(
            "{address} can be reached from other machines, and anyone there could run your tools; listen on 127.0.0.1"
        );
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    if !can_tell_users_apart {
        let message = format!(
            "this system does not say which user connects to {address}, so any of them could run your tools; \
             serve on standard input and output, or put `Server::router` behind your own authentication"
        );
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// A listener that hangs up on other users' programs.
struct OwnUserOnly(TcpListener);

impl Listener for OwnUserOnly {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if stream.local_addr().is_ok_and(|local| is_from_this_user(local, peer)) {
                _ = stream.set_nodelay(true);
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

pub(super) fn site(
    server: Server,
    transports: Transports,
    closing: CancellationToken,
    complete: impl FnOnce(Router) -> Router,
) -> Router {
    let allowed = server.allowed.clone();
    allowed.check_all(complete(routes(server, transports, closing).fallback(async || not_found())))
}

pub(super) fn routes<S>(server: Server, transports: Transports, closing: CancellationToken) -> Router<S>
where
    S: Clone + Send + Sync + 'static,
{
    let (mut routes, to) = (Router::new(), |kind| move |site, names, request| answer(site, names, request, kind));
    for place in ["", "/workspaces/{skillway_workspace}", "/servers/{skillway_server}"] {
        routes = routes.route(&format!("{place}/sse"), any(to(Kind::Legacy)));
        if transports == Transports::Both {
            routes = routes.route(&format!("{place}/mcp"), any(to(Kind::Streamable)));
        }
        if !place.starts_with("/servers") {
            routes =
                routes.route(&format!("{place}/.well-known/agent-skills/{{*skillway_file}}"), get(to(Kind::Discovery)));
        }
    }
    routes.with_state(Arc::new(Site::new(server, closing)))
}

pub(super) fn not_found() -> Response {
    let places = "The MCP endpoint is /mcp, /workspaces/NAME/mcp or /servers/NAME/mcp; for HTTP+SSE, end it in /sse.\n";
    (StatusCode::NOT_FOUND, places).into_response()
}

async fn answer(
    State(site): State<Arc<Site>>,
    Path(mut names): Path<HashMap<String, String>>,
    request: Request,
    kind: Kind,
) -> Response {
    let place =
        names.remove("skillway_workspace").map(Place::Workspace).or(names.remove("skillway_server").map(Place::Server));
    let grant = request.extensions().get::<Grant>().cloned();
    let endpoint = match site.endpoint(place.unwrap_or(Place::Whole), grant.as_ref()).await {
        Ok(endpoint) => endpoint,
        Err(Absent::Unknown) => return not_found(),
        Err(Absent::Full) => {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("The limit of {MAX_ENDPOINTS} callers is reached; try later.\n"),
            )
                .into_response();
        }
    };
    endpoint.served.ready().await;
    match kind {
        Kind::Streamable => outgoing::in_response(endpoint.streamable.handle(request).await.map(Body::new)).await,
        Kind::Legacy => outgoing::in_response(endpoint.legacy.answer(&endpoint.served, request).await).await,
        Kind::Discovery => {
            let own_url =
                || format!("http://{}", origin_check::host(&request).map(|host| host.to_string()).unwrap_or_default());
            let url = site.server.public_url.clone().unwrap_or_else(own_url);
            discovery::answer(&endpoint, &url, &names.remove("skillway_file").unwrap_or_default(), request.headers())
                .await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_served_only_where_users_can_be_told_apart() {
        let address = SocketAddr::from(([127, 0, 0, 1], 7433));
        assert!(refuse_if_open_to_others(address, true).is_ok());
        assert_eq!(refuse_if_open_to_others(address, false).unwrap_err().kind(), io::ErrorKind::Unsupported);
    }
}
