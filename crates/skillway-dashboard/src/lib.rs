//! The dashboard: pages made on the server, over the operations that the commands use.
//!
//! A request passes `access`, becomes a `PageRequest`, and goes by `routes` to one function in `pages`.
//! GET only shows. POST acts, and answers in JSON what `assets/app.js` is to do next.
//!
//! This crate is a part of the `skillway` command. Its API may change in any release.

mod access;
mod answer;
mod assets;
mod calling;
mod charts;
mod entries;
mod files;
mod layout;
mod markdown;
mod pages;
mod request;
mod routes;
mod schema_form;
mod state;
mod widgets;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use skillway_app::assembly::HubOptions;
use skillway_app::assembly::live::{Live, OnFault};
use skillway_app::cost;
use skillway_app::daemon::Daemon;
use skillway_config::Invocation;
use tokio::net::TcpListener;

use access::Access;
use request::PageRequest;
use state::{DashboardState, Parked};

pub use access::leading_to;

/// Bytes of one form.
const MAX_FORM_BYTES: usize = 4 * 1024 * 1024;

/// One running dashboard.
pub struct Dashboard(DashboardState);

impl Dashboard {
    /// Loads the config for a dashboard that will listen at `address`. Its servers run in the daemon.
    pub fn start(invocation: &Invocation, address: SocketAddr) -> Result<Arc<Self>> {
        // The tokenizer takes about as long to load as a browser does to open.
        tokio::task::spawn_blocking(|| cost::tokens("ready"));
        let options =
            HubOptions { daemon: Some(Daemon::of(invocation)?), masks_results: true, ..HubOptions::default() };
        Ok(Arc::new(Self(DashboardState {
            live: Live::start(invocation.clone(), options)?,
            access: Access::new(address),
            cancellations: Parked::default(),
            calls: Parked::default(),
            logins: Parked::default(),
            plans: Parked::default(),
            updates: Parked::default(),
        })))
    }

    /// The link that lets a browser in.
    pub fn link(&self) -> String {
        self.0.access.link()
    }

    /// Answers requests until the future is dropped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> std::io::Result<()> {
        let handler =
            async |State(dashboard): State<Arc<Self>>, request| access::harden(dashboard.answer(request).await);
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        axum::serve(listener, axum::Router::new().fallback(handler).with_state(self)).await
    }

    /// Waits until the history is written.
    pub async fn close(&self) {
        self.0.live.close().await;
    }

    async fn answer(self: Arc<Self>, request: axum::extract::Request) -> Response {
        let (head, body) = request.into_parts();
        if let Some(response) = self.0.access.intercept(&head) {
            return response;
        }
        let acts = match head.method {
            Method::POST => true,
            Method::GET | Method::HEAD => false,
            _ => return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET, HEAD, POST")]).into_response(),
        };
        if let Some((kind, text)) = assets::find(head.uri.path()).filter(|_| !acts) {
            return ([(header::CONTENT_TYPE, kind)], text).into_response();
        }
        let Ok(body) = axum::body::to_bytes(body, MAX_FORM_BYTES).await else {
            let error = format!("That is over the limit of {MAX_FORM_BYTES} bytes for a form; nothing was done.");
            return answer::json(StatusCode::PAYLOAD_TOO_LARGE, &serde_json::json!({"error": error}));
        };
        // Operations block, and a write must not be cut short because its page was left.
        let work = tokio::task::spawn_blocking(move || {
            let runtime = tokio::runtime::Handle::current();
            let (loaded, catalog) =
                runtime.block_on(async { (self.0.live.sync(OnFault::Skip).await, self.0.live.hub.catalog().await) });
            let request = PageRequest::new(&self.0, loaded, catalog, &head.uri, if acts { &body } else { &[] });
            if acts {
                let outcome = runtime.block_on(routes::act(&request)).map_err(|error| request.beside_its_field(error));
                return answer::acted(outcome, &request.take_notes());
            }
            let outcome = runtime.block_on(routes::show(&request));
            answer::shown(outcome, request.config_fault.as_deref(), &request.take_notes())
        });
        work.await.unwrap_or_else(|_| {
            (StatusCode::INTERNAL_SERVER_ERROR, "Skillway failed; its terminal says why.").into_response()
        })
    }
}
