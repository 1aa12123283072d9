//! Which hosts and web pages may reach the HTTP routes.
//!
//! A web page can reach a loopback port, directly or by rebinding its own name to it
//! (Transports, "Security & Endpoint"). The first shows in Origin, the second in Host.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};

/// Those beside this machine.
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
    pub fn guard_routes<S: Clone + Send + Sync + 'static>(self, routes: Router<S>) -> Router<S> {
        routes.route_layer(from_fn_with_state(Arc::new(self), guard))
    }

    pub fn guard_all(self, routes: Router) -> Router {
        routes.layer(from_fn_with_state(Arc::new(self), guard))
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

async fn guard(State(allowed): State<Arc<Allowed>>, request: Request, next: Next) -> Response {
    // Only a name can be rebound, and a balancer's probes ask for a replica by its address.
    if !host(&request).is_some_and(|host| allowed.has(&host) || (!allowed.hosts.is_empty() && address(&host).is_some()))
    {
        return (
            StatusCode::FORBIDDEN,
            "The Host header must name this machine, or one of the server's `allowed_hosts`.\n",
        )
            .into_response();
    }
    let is_listed = |origin: &&HeaderValue| {
        allowed.origins.iter().any(|own| own.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
    };
    let is_own_page = |origin: &HeaderValue| {
        Uri::try_from(origin.as_bytes()).is_ok_and(|origin| {
            matches!(origin.scheme_str(), Some("http" | "https"))
                && origin.authority().is_some_and(|host| !host.as_str().contains('@') && allowed.has(host))
        })
    };
    let headers = request.headers();
    if !headers.get_all(header::ORIGIN).iter().all(|origin| is_listed(&origin) || is_own_page(origin)) {
        return (StatusCode::FORBIDDEN, "Requests from the web pages of that origin are refused.\n").into_response();
    }
    let Some(origin) = headers.get(header::ORIGIN).filter(is_listed).cloned() else { return next.run(request).await };

    let asked = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let mut response = if request.method() == Method::OPTIONS {
        StatusCode::NO_CONTENT.into_response()
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    headers.extend(asked.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names)));
    headers.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("Mcp-Session-Id, WWW-Authenticate, Retry-After"),
    );
    headers.append(header::VARY, HeaderValue::from_static("Origin"));
    response
}
