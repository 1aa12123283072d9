//! The requests of Streamable HTTP. rmcp's worker keeps the session and resumes streams. The requests are ours,
//! because rmcp's own drop any answer that they cannot decode whole, and any field that they do not know.

use std::collections::HashMap;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, CustomResult, JsonRpcRequest, ListToolsResult, RequestId,
    ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::streamable_http_client::{HttpStatusError, StreamableHttpClient, StreamableHttpPostResponse};
use serde::Deserialize;
use serde_json::{Value, json};
use sse_stream::Sse;

use super::refusal::{Refusal, says_session_is_lost};
use super::sse::{AuthorisedClient, HttpError, events};
use crate::limits::MAX_MESSAGE_BYTES;
use crate::sources::mcp::protocol::decoder::Decoder;
use crate::sources::mcp::protocol::relay::Relay;
use crate::sources::mcp::protocol::tolerance;
use crate::sys::blocking::lock;
use crate::sys::http::body_within;

const MAX_UNANSWERED: usize = 100_000;
const SESSION_HEADER: &str = "Mcp-Session-Id";
/// rmcp parses each event again, into types that drop fields. A result gets past that as JSON text under this key.
const PACKED_RESULT: &str = "skillway/result";

type Headers = HashMap<HeaderName, HeaderValue>;
pub(crate) type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

#[derive(Clone)]
pub(crate) struct Streamable {
    client: AuthorisedClient,
    /// It is told of each session, since rmcp replaces an expired one in silence.
    relay: Arc<Relay>,
    /// Whether even a page of tools is handed on as the server wrote it, for an audit.
    is_verbatim: bool,
    session: Arc<Mutex<Session>>,
    /// The requests whose answers have not come, which a server may send on any of its streams.
    unanswered: Arc<Mutex<HashSet<RequestId>>>,
}

/// What we know of a legacy server's session, beyond the id that rmcp took from the handshake.
#[derive(Default)]
struct Session {
    has_handshake: bool,
    /// Some servers name the session only after the handshake, or give it a new id later.
    latest_id: Option<Arc<str>>,
    is_lost: bool,
}

/// The result that `value` stands for, if it came through an event stream; otherwise `value`.
pub(crate) fn unpacked(value: Value) -> Value {
    value[PACKED_RESULT].as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_event_stream(response: &Response) -> bool {
    header(response, "Content-Type").is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream"))
}

/// Gives `message` the id `own` if it is an answer. For the only answer in the reply to a request, there is no other choice.
fn claim(message: &mut Value, own: &RequestId) {
    if message["method"].is_null()
        && (message.get("result").is_some() || !message["error"].is_null())
        && message.get("jsonrpc").is_some()
    {
        message["id"] = json!(own);
    }
}

fn as_event_data(message: ServerJsonRpcMessage) -> String {
    match &message {
        ServerJsonRpcMessage::Response(response) if let ServerResult::CustomResult(raw) = &response.result => {
            json!({"jsonrpc": "2.0", "id": response.id, "result": {PACKED_RESULT: raw.0.to_string()}})
        }
        message => json!(message),
    }
    .to_string()
}

/// A page of tools that ask for `Mcp-Param-*` headers, with each tool mended. rmcp learns of the headers only from
/// a page that it can decode whole.
fn repaired_page(result: &Value) -> Option<ListToolsResult> {
    let tools = result["tools"].as_array()?;
    tools.iter().find(|tool| tool["inputSchema"].to_string().contains("\"x-mcp-header\""))?;
    let mut page = result.clone();
    page["tools"] = tools.iter().filter_map(|raw| Some(json!(tolerance::tool(raw.clone()).0?))).collect();
    serde_json::from_value(page).ok()
}

impl Streamable {
    pub fn new(client: AuthorisedClient, relay: Arc<Relay>, is_verbatim: bool) -> Self {
        Self { client, relay, is_verbatim, session: Arc::default(), unanswered: Arc::default() }
    }

    fn request(&self, method: Method, uri: &str, session: Option<Arc<str>>, headers: Headers) -> RequestBuilder {
        let request = self.client.client.request(method, uri).headers(headers.into_iter().collect());
        let session = lock(&self.session).latest_id.clone().or(session);
        session
            .iter()
            .fold(request, |request, id| request.header(SESSION_HEADER, &**id))
            .header(ACCEPT, "application/json, text/event-stream")
    }

    fn decode(&self, decoder: &mut Decoder, message: Value) -> Option<ServerJsonRpcMessage> {
        let mut message = decoder.decode_value(message)?;
        let answered = match &message {
            ServerJsonRpcMessage::Response(response) => Some(&response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        answered.map(|id| lock(&self.unanswered).remove(id));
        match &mut message {
            ServerJsonRpcMessage::Response(response) if !self.is_verbatim => {
                if let ServerResult::CustomResult(CustomResult(raw)) = &response.result
                    && let Some(page) = repaired_page(raw)
                {
                    response.result = ServerResult::ListToolsResult(page);
                }
            }
            // This request may have run, so it is not sent again. The next one opens a new session.
            ServerJsonRpcMessage::Error(refusal) => {
                lock(&self.session).is_lost |= says_session_is_lost(&refusal.error.message)
            }
            _ => {}
        }
        Some(message)
    }

    /// The events of `response`, in a form that rmcp can read. `own` is the request that it is the reply to, if any.
    fn events(&self, response: Response, mut decoder: Decoder, own: Option<RequestId>) -> Events {
        let this = self.clone();
        let mend = move |mut event: Sse| {
            event.data = event.data.and_then(|data| {
                let mut message = tolerance::json(data.as_bytes())?;
                let named = RequestId::deserialize(&message["id"]).ok();
                let is_for_another = named != own && named.is_some_and(|id| lock(&this.unanswered).contains(&id));
                own.iter().filter(|_| !is_for_another).for_each(|own| claim(&mut message, own));
                let mut other = Decoder::default();
                this.decode(if is_for_another { &mut other } else { &mut decoder }, message).map(as_event_data)
            });
            event
        };
        events(response).map_ok(mend).boxed()
    }

    /// Reads the reply to `sent` that is not an event stream.
    async fn whole_reply(
        &self,
        response: Response,
        sent: &JsonRpcRequest<ClientRequest>,
        mut decoder: Decoder,
        has_session: bool,
    ) -> Result<Vec<ServerJsonRpcMessage>, HttpError> {
        let mut refusal = Refusal::of(&response);
        let body = body_within(response, MAX_MESSAGE_BYTES as u64).await.map_err(HttpError::Client)?;
        let Some(body) = body else {
            return Err(refusal.saying(format!("it is over the limit of {MAX_MESSAGE_BYTES} bytes").as_bytes()).into());
        };
        refusal = refusal.saying(&body);
        let mut messages = match tolerance::json(&body) {
            Some(Value::Array(batch)) => batch,
            message => Vec::from_iter(message),
        };
        let has_own_id = messages.iter().any(|message| message["id"] == json!(sent.id));
        if has_session && refusal.is_about_the_session(has_own_id) {
            return Err(HttpError::SessionExpired);
        }
        if let [only] = &mut messages[..] {
            claim(only, &sent.id);
        }
        let messages: Vec<_> = messages.into_iter().filter_map(|message| self.decode(&mut decoder, message)).collect();
        let is_answer = |message: &ServerJsonRpcMessage| match message {
            ServerJsonRpcMessage::Response(_) => refusal.status.is_success(),
            ServerJsonRpcMessage::Error(_) => ![403, 429].contains(&refusal.status.as_u16()),
            _ => false,
        };
        if messages.iter().any(is_answer) {
            return Ok(messages);
        }
        // A legacy server refuses the probe in any way that it likes, and rmcp goes on to `initialize` only after an error answer.
        if matches!(sent.request, ClientRequest::DiscoverRequest(_))
            && refusal.status.is_client_error()
            && ![403, 429].contains(&refusal.status.as_u16())
        {
            return Ok(vec![ServerJsonRpcMessage::error(
                ErrorData::invalid_request(refusal.to_string(), None),
                Some(sent.id.clone()),
            )]);
        }
        lock(&self.session).is_lost |= says_session_is_lost(&refusal.to_string());
        Err(refusal.into())
    }
}

impl StreamableHttpClient for Streamable {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let has_session = session.is_some();
        let sent = if let ClientJsonRpcMessage::Request(sent) = &message { Some(sent) } else { None };
        match sent.map(|sent| &sent.request) {
            Some(ClientRequest::InitializeRequest(_)) => {
                *lock(&self.session) = Session { has_handshake: true, ..Session::default() }
            }
            Some(_) if matches!(*lock(&self.session), Session { has_handshake: true, is_lost: true, .. }) => {
                return Err(HttpError::SessionExpired);
            }
            _ => {}
        }
        if let Some(sent) = sent {
            let mut unanswered = lock(&self.unanswered);
            // A cancelled request is never answered, so the set would grow for ever.
            if unanswered.len() >= MAX_UNANSWERED {
                unanswered.clear();
            }
            unanswered.insert(sent.id.clone());
        }
        let request =
            self.request(Method::POST, &uri, session.clone(), headers).header(CONTENT_TYPE, "application/json");
        let response = self.client.send_for_any_status(request.body(serde_json::to_vec(&message)?)).await?;
        let status = response.status();
        let named_session = header(&response, SESSION_HEADER).map(str::to_owned);
        if let Some(named) =
            named_session.as_deref().filter(|named| status.is_success() && session.as_deref() != Some(named))
        {
            let mut known = lock(&self.session);
            known.latest_id = known.has_handshake.then(|| named.into());
        }
        let Some(sent) = sent else {
            if status == StatusCode::NOT_FOUND && has_session {
                return Err(HttpError::SessionExpired);
            }
            if matches!(&message, ClientJsonRpcMessage::Notification(sent) if matches!(sent.notification, ClientNotification::InitializedNotification(_)))
            {
                self.relay.session_opened();
            }
            // Nothing waits for the reply. A server that does not know a notification may still serve requests.
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        let mut decoder = Decoder::default();
        decoder.expect(&message);
        Ok(
            if status == StatusCode::ACCEPTED && response.content_length() == Some(0)
                || status == StatusCode::NO_CONTENT
            {
                // The answer will come on the stream that a GET has opened.
                StreamableHttpPostResponse::Accepted
            } else if status.is_success() && is_event_stream(&response) {
                StreamableHttpPostResponse::Sse(self.events(response, decoder, Some(sent.id.clone())), named_session)
            } else {
                match self.whole_reply(response, sent, decoder, has_session).await.map(<[_; 1]>::try_from) {
                    Ok(Ok([answer])) => StreamableHttpPostResponse::Json(answer, named_session),
                    Ok(Err(batch)) => {
                        let events = batch.into_iter().map(|message| Ok(Sse::default().data(as_event_data(message))));
                        StreamableHttpPostResponse::Sse(stream::iter(events).boxed(), named_session)
                    }
                    Err(_) if status == StatusCode::ACCEPTED => StreamableHttpPostResponse::Accepted,
                    Err(error) => return Err(error),
                }
            },
        )
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.client.send_for_any_status(self.request(Method::DELETE, &uri, Some(session), headers)).await.map(drop)
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        let has_session = session.is_some();
        let request = last_event
            .iter()
            .fold(self.request(Method::GET, &uri, session, headers), |request, id| request.header("Last-Event-ID", id));
        let response = self.client.send_for_any_status(request).await?;
        match response.status().as_u16() {
            200..300 if is_event_stream(&response) => Ok(self.events(response, Decoder::default(), None)),
            404 if has_session => Err(HttpError::SessionExpired),
            200..300 | 405 => Err(HttpError::ServerDoesNotSupportSse),
            status => Err(HttpStatusError::new(status, header(&response, "Retry-After").map(str::to_owned)).into()),
        }
    }
}
