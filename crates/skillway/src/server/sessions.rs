//! The sessions of legacy clients on Streamable HTTP, and which answers they can still resume.
//!
//! rmcp keeps every answer for a time and looks through them all at each message, so memory and
//! work would grow with the rate of requests. An answer that was sent whole is needed again only
//! if the connection broke just then, so only the last few of those stay.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use futures::{Stream, stream};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_server::session::local::{
    LocalSessionHandle, LocalSessionManager, LocalSessionManagerError,
};
use rmcp::transport::streamable_http_server::session::{ServerSseMessage, SessionId, SessionManager};

use crate::limits::{MAX_SENT_ANSWERS, RESUMABLE_FOR};
use crate::sys::blocking::lock;

/// How long a session lasts without a request. People leave an agent open over lunch,
/// and not every client starts a new session when its own is gone.
const IDLE: Duration = Duration::from_secs(8 * 60 * 60);

type Result<T> = std::result::Result<T, LocalSessionManagerError>;

pub(super) struct Sessions {
    local: LocalSessionManager,
    sent: Sent,
}

/// The session and the stream of each answer that was sent whole and is still kept, oldest first.
#[derive(Clone, Default)]
struct Sent(Arc<Mutex<VecDeque<(LocalSessionHandle, u64)>>>);

impl Sent {
    fn push(&self, answer: (LocalSessionHandle, u64)) {
        let mut sent = lock(&self.0);
        sent.push_back(answer);
        if sent.len() > MAX_SENT_ANSWERS
            && let Some((session, stream)) = sent.pop_front()
        {
            // That session may be waiting for a slow client, or gone.
            tokio::spawn(async move { session.close_request_wise_channel(stream).await });
        }
    }
}

impl Sessions {
    pub fn new() -> Self {
        let mut local = LocalSessionManager::default();
        local.session_config.keep_alive = Some(IDLE);
        local.session_config.completed_cache_ttl = RESUMABLE_FOR;
        Self { local, sent: Sent::default() }
    }
}

impl SessionManager for Sessions {
    type Error = LocalSessionManagerError;
    type Transport = <LocalSessionManager as SessionManager>::Transport;

    async fn create_stream(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static> {
        let session = self.local.sessions.read().await.get(id).cloned();
        let session = session.ok_or_else(|| LocalSessionManagerError::SessionNotFound(id.clone()))?;
        let mut events = session.establish_request_wise_channel().await?;
        session.push_message(message, events.http_request_id).await?;

        let sent = self.sent.clone();
        let mut answer = events.http_request_id.map(|stream| (session, stream));
        let mut is_answered = false;
        Ok(stream::poll_fn(move |context| {
            let next = events.inner.poll_recv(context);
            match &next {
                Poll::Ready(Some(event)) => is_answered = is_answer(event),
                // A stream also ends when another resumes it, while its call still runs.
                Poll::Ready(None) if is_answered => answer.take().into_iter().for_each(|answer| sent.push(answer)),
                _ => {}
            }
            next
        }))
    }

    async fn create_session(&self) -> Result<(SessionId, Self::Transport)> {
        self.local.create_session().await
    }

    async fn initialize_session(&self, id: &SessionId, message: ClientJsonRpcMessage) -> Result<ServerJsonRpcMessage> {
        self.local.initialize_session(id, message).await
    }

    async fn has_session(&self, id: &SessionId) -> Result<bool> {
        self.local.has_session(id).await
    }

    async fn close_session(&self, id: &SessionId) -> Result<()> {
        self.local.close_session(id).await
    }

    async fn accept_message(&self, id: &SessionId, message: ClientJsonRpcMessage) -> Result<()> {
        self.local.accept_message(id, message).await
    }

    async fn create_standalone_stream(
        &self,
        id: &SessionId,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static> {
        self.local.create_standalone_stream(id).await
    }

    async fn resume(
        &self,
        id: &SessionId,
        last_event_id: String,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static> {
        self.local.resume(id, last_event_id).await
    }
}

fn is_answer(event: &ServerSseMessage) -> bool {
    matches!(event.message.as_deref(), Some(ServerJsonRpcMessage::Response(_) | ServerJsonRpcMessage::Error(_)))
}
