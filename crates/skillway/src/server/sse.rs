//! The HTTP+SSE transport of MCP 2024-11-05, which rmcp does not have. A GET opens a session's
//! stream, whose first event says where to POST its messages.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::extract::{OriginalUri, Request};
use axum::http::{Method, StatusCode};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures::StreamExt;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use tokio::sync::mpsc;

use super::handler::Handler;
use super::served_hub::ServedHub;
use crate::limits::{MAX_MESSAGE_BYTES, MAX_SSE_SESSIONS};
use crate::sources::mcp::protocol::tolerance::without_lone_surrogates;
use crate::sys::blocking::lock;

/// Messages that may wait, each way.
const QUEUE: usize = 64;

/// Each open stream, by its unguessable id.
#[derive(Clone, Default)]
pub(super) struct Sessions(Arc<Mutex<HashMap<String, Session>>>);

#[derive(Clone)]
struct Session {
    inbox: mpsc::Sender<ClientJsonRpcMessage>,
    outbox: mpsc::WeakSender<ServerJsonRpcMessage>,
}

/// Removes a session when its event stream is dropped. That closes the session's input, which ends it.
struct Open(Sessions, String);

impl Drop for Open {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1);
    }
}

struct Channels {
    inbox: mpsc::Receiver<ClientJsonRpcMessage>,
    outbox: mpsc::Sender<ServerJsonRpcMessage>,
}

impl Transport<RoleServer> for Channels {
    type Error = std::io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        let outbox = self.outbox.clone();
        async move { outbox.send(message).await.map_err(|_| std::io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.inbox.recv().await
    }

    async fn close(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Sessions {
    pub async fn answer(&self, served: &Arc<ServedHub>, request: Request) -> Response {
        let mut pairs = request.uri().query().unwrap_or_default().split('&');
        let id = pairs.find_map(|pair| pair.strip_prefix("sessionId=")).map(str::to_owned);
        match (request.method(), id) {
            (&Method::GET, _) => self.open(served, &request),
            (&Method::POST, Some(id)) => self.deliver(&id, request).await.into_response(),
            _ => (
                StatusCode::METHOD_NOT_ALLOWED,
                [("allow", "GET")],
                "This is the HTTP+SSE transport: open it with GET.\n",
            )
                .into_response(),
        }
    }

    fn open(&self, served: &Arc<ServedHub>, request: &Request) -> Response {
        let (sender, inbox) = mpsc::channel(QUEUE);
        let (outbox, mut messages) = mpsc::channel(QUEUE);
        let id = uuid::Uuid::new_v4().simple().to_string();
        let mut sessions = lock(&self.0);
        if sessions.len() >= MAX_SSE_SESSIONS {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{MAX_SSE_SESSIONS} streams are open, which is the limit.\n"),
            )
                .into_response();
        }
        sessions.insert(id.clone(), Session { inbox: sender, outbox: outbox.downgrade() });
        let serving =
            Handler::new(served.clone()).serve_with_ct(Channels { inbox, outbox }, served.closing.child_token());
        tokio::spawn(async { serving.await.ok()?.waiting().await.ok() });

        // A router that is nested in another sees only the end of its path.
        let path = request.extensions().get::<OriginalUri>().map_or(request.uri(), |whole| &whole.0).path();
        let first = Event::default().event("endpoint").data(format!("{path}?sessionId={id}"));
        let open = Open(self.clone(), id);
        let rest = futures::stream::poll_fn(move |context| messages.poll_recv(context)).map(move |message| {
            let _open = &open;
            Event::default().event("message").data(serde_json::to_string(&message).unwrap_or_default())
        });
        let events = futures::stream::iter([first]).chain(rest).take_until(served.closing.clone().cancelled_owned());
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response()
    }

    async fn deliver(&self, id: &str, request: Request) -> Result<StatusCode, (StatusCode, String)> {
        let gone = || (StatusCode::NOT_FOUND, "That session has ended; open a new one with GET.\n".to_owned());
        let Session { inbox, outbox } = lock(&self.0).get(id).cloned().ok_or_else(gone)?;
        // A client that does not read its stream waits here, so that its answers do not pile up.
        drop(outbox.upgrade().ok_or_else(gone)?.reserve_owned().await.map_err(|_| gone())?);
        let body = axum::body::to_bytes(request.into_body(), MAX_MESSAGE_BYTES).await.map_err(|_| {
            (StatusCode::PAYLOAD_TOO_LARGE, format!("The limit for a message is {MAX_MESSAGE_BYTES} bytes.\n"))
        })?;
        let message = serde_json::from_str(&without_lone_surrogates(&String::from_utf8_lossy(&body)))
            .map_err(|error| (StatusCode::BAD_REQUEST, format!("That is no JSON-RPC message: {error}\n")))?;
        inbox.send(message).await.map(|()| StatusCode::ACCEPTED).map_err(|_| gone())
    }
}
