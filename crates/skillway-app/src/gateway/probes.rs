//! The routes that are not MCP: health, readiness, metrics, and where to get a token.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::FutureExt;
use serde_json::json;

use super::Gateway;
use super::access::MayReadMetrics;

pub(super) const METADATA: &str = "/.well-known/oauth-protected-resource";

/// Those that need no token.
pub(super) fn open(gateway: &Arc<Gateway>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route(METADATA, get(metadata))
        .route(&format!("{METADATA}/{{*route}}"), get(metadata))
        .with_state(gateway.clone())
}

pub(super) fn authenticated(gateway: &Arc<Gateway>) -> Router {
    Router::new().route("/metrics", get(metrics)).with_state(gateway.clone())
}

/// Whether the gateway takes requests. An upstream server that is down does not make it unready.
async fn ready(State(gateway): State<Arc<Gateway>>) -> (StatusCode, &'static str) {
    match gateway.live.hub.catalog().now_or_never() {
        _ if gateway.draining.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "loading\n"),
        Some(_) => (StatusCode::OK, "ready\n"),
    }
}

/// RFC 9728. It is the same for a route that does not exist.
async fn metadata(State(gateway): State<Arc<Gateway>>, uri: Uri) -> Response {
    let config = gateway.live.loaded().config;
    let Some((oauth, url)) = config.http.oauth.as_ref().zip(config.http.reach.url.as_ref()) else {
        return (StatusCode::NOT_FOUND, "This server has no OAuth issuer.\n").into_response();
    };
    let document = json!({
        "resource": format!("{url}{}", uri.path().strip_prefix(METADATA).unwrap_or_default()),
        "authorization_servers": [oauth.issuer],
        "scopes_supported": oauth.scopes.iter().map(|scope| &scope.name).collect::<Vec<_>>(),
        "bearer_methods_supported": ["header"],
    });
    ([(header::CONTENT_TYPE, "application/json")], document.to_string()).into_response()
}

async fn metrics(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    if request.extensions().get::<MayReadMetrics>().is_none() {
        let said = "The metrics name every skill, and need a token of every workspace or one made with --metrics.";
        return gateway.refuse(&request, StatusCode::FORBIDDEN, "insufficient_scope", said);
    }
    let live = &gateway.live;
    let catalog = gateway.live.hub.catalog().await;
    let text = gateway.metrics.text(&[
        (
            "requests_in_flight",
            "Requests in hand, this one included",
            gateway.admission.in_flight.load(Ordering::Relaxed),
        ),
        ("calls_in_flight", "Calls under way", live.hub.calls_in_flight()),
        ("skills", "Skills that are served", catalog.entries().len()),
        ("problems", "What was skipped or repaired", catalog.problems().len()),
        ("config_current", "1 unless the config on disk was refused", live.loaded().lag().is_none().into()),
    ]);
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response()
}
