//! The HTTP+SSE transport of MCP 2024-11-05, which rmcp has dropped: one event stream brings
//! every answer, and its first event says where to post.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, HttpStatusError, InsufficientScopeError, StreamableHttpError,
};
use sse_stream::SseStream;

use super::refusal::Refusal;
use super::streamable::Events;
use crate::limits::MAX_MESSAGE_BYTES;
use crate::sources::mcp::auth::bearer::Bearer;
use crate::sources::mcp::protocol::decoder::Decoder;
use crate::sys::http::body_within;

/// The same errors as over Streamable HTTP, so that one piece of code explains both.
pub(crate) type HttpError = StreamableHttpError<reqwest::Error>;

/// What every request is sent with.
#[derive(Clone)]
pub(crate) struct AuthorisedClient {
    pub client: reqwest::Client,
    pub headers: HashMap<HeaderName, HeaderValue>,
    pub login: Option<Bearer>,
}

impl AuthorisedClient {
    async fn send(&self, request: RequestBuilder) -> Result<Response, HttpError> {
        match self.send_for_any_status(request).await? {
            response if response.status().is_success() => Ok(response),
            response => {
                let refusal = Refusal::of(&response);
                let body = body_within(response, 64 * 1024).await.ok().flatten();
                Err(refusal.saying(&body.unwrap_or_default()).into())
            }
        }
    }

    /// Only a demand for a login is an error.
    pub async fn send_for_any_status(&self, request: RequestBuilder) -> Result<Response, HttpError> {
        let request = &request;
        let send = move |token: Option<String>| async move {
            let request = request.try_clone().ok_or_else(|| io::Error::other("the request cannot be made"))?;
            let mut request =
                token.iter().fold(request, RequestBuilder::bearer_auth).build().map_err(HttpError::Client)?;
            // The protocol's own headers, such as `Accept`, win over those from the config.
            for (name, value) in &self.headers {
                request.headers_mut().entry(name).or_insert_with(|| value.clone());
            }
            let response = self.client.execute(request).await.map_err(HttpError::Client)?;
            let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|challenge| challenge.to_str().ok());
            match (response.status(), challenge.map(str::to_owned)) {
                (StatusCode::UNAUTHORIZED, Some(challenge)) => {
                    Err(HttpError::AuthRequired(AuthRequiredError::new(challenge)))
                }
                (StatusCode::UNAUTHORIZED, None) => Err(HttpStatusError::new(401, None).into()),
                (StatusCode::FORBIDDEN, Some(challenge)) => {
                    Err(HttpError::InsufficientScope(InsufficientScopeError::new(challenge, None)))
                }
                _ => Ok(response),
            }
        };
        match &self.login {
            Some(login) => login.send(send).await,
            None => send(None).await,
        }
    }
}

pub(crate) struct LegacySse {
    requests: AuthorisedClient,
    endpoint: Url,
    events: Events,
    decoder: Decoder,
}

/// The events of `response`, each of a bounded size.
pub(crate) fn events(response: Response) -> Events {
    let unread = Arc::new(AtomicUsize::new(0));
    let counter = unread.clone();
    let bytes = response.bytes_stream().map(move |chunk| match chunk.map_err(io::Error::other)? {
        chunk if counter.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_MESSAGE_BYTES => {
            Err(io::ErrorKind::FileTooLarge.into())
        }
        chunk => io::Result::Ok(chunk),
    });
    SseStream::from_bytes_stream(bytes).inspect_ok(move |_| unread.store(0, Ordering::Relaxed)).boxed()
}

impl LegacySse {
    pub async fn open(requests: AuthorisedClient, url: &Url) -> Result<Self, HttpError> {
        let response = requests.send(requests.client.get(url.clone()).header(ACCEPT, "text/event-stream")).await?;
        let mut events = events(response);
        while let Some(event) = events.try_next().await? {
            if event.event.as_deref() == Some("endpoint") {
                // The headers and the token go wherever this says.
                let endpoint = url
                    .join(event.data.unwrap_or_default().trim())
                    .ok()
                    .filter(|endpoint| endpoint.origin() == url.origin());
                let endpoint = endpoint
                    .ok_or(HttpError::UnexpectedServerResponse("it names an endpoint on another origin".into()))?;
                return Ok(Self { requests, endpoint, events, decoder: Decoder::default() });
            }
        }
        Err(HttpError::UnexpectedEndOfStream)
    }
}

impl Transport<RoleClient> for LegacySse {
    type Error = HttpError;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        self.decoder.expect(&message);
        let requests = self.requests.clone();
        let endpoint = self.endpoint.clone();
        async move {
            let request = requests
                .client
                .post(endpoint)
                .header(CONTENT_TYPE, "application/json")
                .body(serde_json::to_vec(&message)?);
            // Only a new stream has a new session, and this error ends the connection.
            requests.send(request).await.map(drop).map_err(|error| match Refusal::inside(&error) {
                Some(refusal) if refusal.is_about_the_session(false) => HttpError::SessionExpired,
                _ => error,
            })
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let Some(message) = event.data.and_then(|data| self.decoder.decode(data.as_bytes())) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        self.events = futures::stream::empty().boxed();
        Ok(())
    }
}
