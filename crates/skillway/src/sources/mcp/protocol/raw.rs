//! A connection whose answers are handed on as the server wrote them, for judging that server.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{HttpStatusError, StreamableHttpClient, StreamableHttpPostResponse};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::Connection;
use super::relay::LatestCaller;
use super::tolerance::Decoder;
use crate::limits::MAX_MESSAGE_BYTES;
use crate::sources::mcp::UpstreamConfig;
use crate::sources::mcp::lifecycle::opening::Opening;
use crate::sources::mcp::transport::sse::{AuthorisedClient, HttpError, events};
use crate::sources::mcp::transport::streamable::{Events, Headers};
use crate::sys::http::body_within;
use crate::{Environment, Error};

const SESSION: &str = "Mcp-Session-Id";

/// Sends any request to an MCP server, and checks nothing: no filter, approval or verification
/// applies. It is for audits, and its answers are not for a model.
pub struct RawClient {
    connection: Connection,
    patience: Duration,
    tasks: TaskTracker,
}

impl RawClient {
    /// Starts or reaches the server, in the newest era that it speaks.
    pub async fn connect(config: &UpstreamConfig, environment: &Environment) -> Result<Self, Error> {
        let latest_caller = &LatestCaller::default();
        let stop = &CancellationToken::new();
        let tasks = &TaskTracker::new();
        let opening =
            Opening { config, environment, latest_caller, stop, tasks, began: Instant::now(), verbatim: true };
        tasks.close();
        let connected = opening.connect(None).await;
        tasks.wait().await;
        Ok(Self { connection: connected?.0, patience: config.policy.call_timeout, tasks: tasks.clone() })
    }

    /// Its `protocolVersion`, `capabilities` and `serverInfo`.
    pub fn introduction(&self) -> Result<Value, Error> {
        let info = self.connection.info()?;
        Ok(
            json!({"protocolVersion": info.protocol_version, "capabilities": info.capabilities, "serverInfo": info.server_info}),
        )
    }

    /// The answer: an object with either `result` or `error`. Known secrets are masked in an error.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, Error> {
        let request = serde_json::from_value(json!({"method": method, "params": params}));
        let exchange = self.connection.exchange(request.map_err(|error| Error::failed(method, error))?, None);
        let late = |_| Error::Timeout { tool: method.to_owned(), after: self.patience };
        Ok(match tokio::time::timeout(self.patience, exchange).await.map_err(late)?? {
            Ok(result) => json!({"result": result}),
            Err(error) => {
                json!({"error": {"code": error.code.0, "message": self.connection.secrets().mask(&error.message)}})
            }
        })
    }

    /// Ends the session, and stops a server that was started.
    pub async fn close(self) {
        self.connection.close().await;
        self.tasks.wait().await;
    }
}

/// Streamable HTTP without rmcp's typed decoding, which drops fields and supplies missing ones.
#[derive(Clone)]
pub(crate) struct Verbatim(pub AuthorisedClient);

impl StreamableHttpClient for Verbatim {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let request =
            self.0.client.post(&*uri).headers(headers.into_iter().collect()).body(serde_json::to_vec(&message)?);
        let request =
            request.header(CONTENT_TYPE, "application/json").header(ACCEPT, "application/json, text/event-stream");
        let response = self
            .0
            .send_for_any_status(session.iter().fold(request, |request, id| request.header(SESSION, &**id)))
            .await?;
        let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let status = response.status();
        let session = header(SESSION);
        let kind = header(CONTENT_TYPE.as_str());
        let (ClientJsonRpcMessage::Request(sent), mut decoder) = (&message, Decoder::default()) else {
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        decoder.expect(&message);
        let is_answer = |message: &ServerJsonRpcMessage| match message {
            ServerJsonRpcMessage::Error(error) => error.id.as_ref().is_none_or(|id| *id == sent.id),
            message => matches!(message, ServerJsonRpcMessage::Response(_)),
        };
        let mut answer = None;
        if kind.is_some_and(|kind| kind.starts_with("text/event-stream")) {
            let mut events = events(response);
            while answer.is_none()
                && let Some(event) = events.try_next().await?
            {
                answer = event.data.and_then(|data| decoder.decode(data.as_bytes())).filter(is_answer);
            }
        } else {
            let body = body_within(response, MAX_MESSAGE_BYTES as u64).await.map_err(HttpError::Client)?;
            answer = body.and_then(|body| decoder.decode(&body)).filter(is_answer);
        }
        if let Some(ServerJsonRpcMessage::Error(refusal)) = &mut answer {
            refusal.id = Some(sent.id.clone());
        }
        Ok(StreamableHttpPostResponse::Json(answer.ok_or(HttpStatusError::new(status.as_u16(), None))?, session))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let request = self.0.client.delete(&*uri).headers(headers.into_iter().collect()).header(SESSION, &*session);
        self.0.send_for_any_status(request).await.map(drop)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        _: Option<Arc<str>>,
        _: Option<String>,
        _: Option<String>,
        _: Headers,
    ) -> Result<Events, HttpError> {
        Err(HttpError::ServerDoesNotSupportSse)
    }
}
