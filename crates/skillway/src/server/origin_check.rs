//! Which hosts and web pages may reach the HTTP routes.
//!
//! A web page can reach a loopback port, directly or by rebinding its own name to it
//! (Transports, "Security & Endpoint"). The first shows in Origin, the second in Host.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

/// The hosts and origins that are allowed in addition to this machine's own.
#[derive(Clone, Default)]
pub(super) struct Allowed {
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
}

fn address(authority: &Authority) -> Option<IpAddr> {
    authority.host().trim_matches(['[', ']']).parse().ok()
}

impl Allowed {
    /// For routes that go into somebody else's router, whose other paths are not ours to refuse.
    pub fn check_routes<S: Clone + Send + Sync + 'static>(self, routes: Router<S>) -> Router<S> {
        let routes = self.cors().into_iter().fold(routes, Router::route_layer);
        routes.route_layer(from_fn_with_state(Arc::new(self), check))
    }

    pub fn check_all(self, routes: Router) -> Router {
        let routes = self.cors().into_iter().fold(routes, Router::layer);
        routes.layer(from_fn_with_state(Arc::new(self), check))
    }

    fn lists(&self, origin: &HeaderValue) -> bool {
        self.origins.iter().any(|own| own.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
    }

    /// Lets the pages of the listed origins read our answers, if any origin is listed.
    fn cors(&self) -> Option<CorsLayer> {
        let allowed = self.clone();
        let layer = CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |origin, _| allowed.lists(origin)))
            .allow_methods([Method::GET, Method::POST, Method::DELETE])
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([HeaderName::from_static("mcp-session-id"), header::WWW_AUTHENTICATE, header::RETRY_AFTER]);
        (!self.origins.is_empty()).then_some(layer)
    }

    fn has(&self, authority: &Authority) -> bool {
        let is_named =
            |host: &String| [authority.host(), authority.as_str()].iter().any(|own| own.eq_ignore_ascii_case(host));
        let is_loopback =
            authority.host().eq_ignore_ascii_case("localhost") || address(authority).is_some_and(|ip| ip.is_loopback());
        is_loopback || self.hosts.iter().any(is_named)
    }
}

/// What the request calls this server. HTTP/2 has that in the URI.
pub(super) fn host(request: &Request) -> Option<Authority> {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.or_else(|| request.uri().authority().cloned()).filter(|host| !host.as_str().contains('@'))
}

async fn check(State(allowed): State<Arc<Allowed>>, request: Request, next: Next) -> Response {
    // Only a name can be rebound, and a balancer's probes ask for a replica by its address.
    if !host(&request).is_some_and(|host| allowed.has(&host) || (!allowed.hosts.is_empty() && address(&host).is_some()))
    {
        return (
            StatusCode::FORBIDDEN,
            "The Host header must name this machine, or one of the server's `allowed_hosts`.\n",
        )
            .into_response();
    }
    let is_own_page = |origin: &HeaderValue| {
        Uri::try_from(origin.as_bytes()).is_ok_and(|origin| {
            matches!(origin.scheme_str(), Some("http" | "https"))
                && origin.authority().is_some_and(|host| !host.as_str().contains('@') && allowed.has(host))
        })
    };
    if !request.headers().get_all(header::ORIGIN).iter().all(|origin| allowed.lists(origin) || is_own_page(origin)) {
        return (StatusCode::FORBIDDEN, "Requests from the web pages of that origin are refused.\n").into_response();
    }
    let is_preflight = request.method() == Method::OPTIONS;
    let mut response = next.run(request).await;
    if is_preflight && response.status() == StatusCode::OK {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    response
}
