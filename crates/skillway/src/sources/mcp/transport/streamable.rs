//! Streamable HTTP for servers whose errors have no id, or whose events are not quite JSON. rmcp
//! drops either, and the request would wait out the deadline.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ListToolsResult, ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpPostResponse, StreamableHttpResponseLimits,
};
use serde_json::{Value, json};
use sse_stream::Sse;

use super::sse::{AuthorisedClient, HttpError};
use crate::limits::MAX_MESSAGE_BYTES;
use crate::sources::mcp::protocol::raw::Verbatim;
use crate::sources::mcp::protocol::relay::Relay;
use crate::sources::mcp::protocol::tolerance;

pub(crate) type Headers = HashMap<HeaderName, HeaderValue>;
pub(crate) type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

/// A client that takes an error in the reply to a POST for the answer to that POST. It also tells the
/// relay of each session, since rmcp replaces an expired one in silence.
#[derive(Clone)]
pub(crate) struct Matched(pub AuthorisedClient, pub Arc<Relay>);

impl StreamableHttpClient for Matched {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let id = if let ClientJsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        let opens_session = matches!(&message, ClientJsonRpcMessage::Notification(sent)
            if matches!(sent.notification, ClientNotification::InitializedNotification(_)));
        let has_session = session.is_some();
        let mut limits = StreamableHttpResponseLimits::default();
        limits.max_sse_event_size = MAX_MESSAGE_BYTES;
        limits.max_json_response_size = MAX_MESSAGE_BYTES;
        let post = |(uri, message, session, headers, limits), token| {
            self.0.client.post_message_with_response_limits(uri, message, session, token, headers, limits)
        };
        let is_list = matches!(&message, ClientJsonRpcMessage::Request(sent) if matches!(sent.request, ClientRequest::ListToolsRequest(_)));
        let again = is_list.then(|| (uri.clone(), message.clone(), session.clone(), headers.clone()));
        let mut reply = match (self.0.authorised((uri, message, session, headers, limits), post).await, again) {
            // rmcp cannot read a body with one very deep schema in it. Asking for a list again runs nothing.
            (Err(HttpError::UnexpectedServerResponse(said)), Some((uri, message, session, headers)))
                if !said.starts_with("HTTP") =>
            {
                Verbatim(self.0.clone()).post_message(uri, message, session, None, headers).await?
            }
            (reply, _) => reply?,
        };
        if opens_session {
            self.1.session_opened();
        }
        if let StreamableHttpPostResponse::Json(ServerJsonRpcMessage::Error(refusal), _) = &mut reply
            && refusal.id.is_none()
        {
            // Servers made from the TypeScript SDK's example say this with 400, where MCP has 404.
            if has_session && refusal.error.message.to_lowercase().contains("no valid session id") {
                return Err(HttpError::SessionExpired);
            }
            refusal.id = id;
        }
        Ok(match reply {
            StreamableHttpPostResponse::Sse(events, session) => {
                StreamableHttpPostResponse::Sse(mended(events), session)
            }
            StreamableHttpPostResponse::Json(mut message, session) => {
                if let ServerJsonRpcMessage::Response(response) = &mut message
                    && let ServerResult::CustomResult(raw) = &response.result
                    && let Some(page) = repaired_page(&raw.0)
                {
                    response.result = ServerResult::ListToolsResult(page);
                }
                StreamableHttpPostResponse::Json(message, session)
            }
            reply => reply,
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let delete = |(uri, session, headers), token| self.0.client.delete_session(uri, session, token, headers);
        self.0.authorised((uri, session, headers), delete).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        let get = |(uri, session, last_event, headers), token| {
            self.0.client.get_stream_with_max_sse_event_size(
                uri,
                session,
                last_event,
                token,
                headers,
                MAX_MESSAGE_BYTES,
            )
        };
        self.0.authorised((uri, session, last_event, headers), get).await.map(mended)
    }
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

fn mended(events: Events) -> Events {
    let mend = |mut event: Sse| {
        let mut json = event.data.as_ref().and_then(|data| tolerance::json(data.as_bytes()));
        if let Some(result) = json.as_mut().and_then(|json| json.get_mut("result"))
            && let Some(page) = repaired_page(result)
        {
            *result = json!(page);
        }
        event.data = json.map(|json| json.to_string()).or(event.data);
        event
    };
    events.map_ok(mend).boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_event_with_half_an_emoji_is_mended_and_one_without_json_is_left() {
        let events = [r#"{"a":"\ud83d","b":NaN}"#, ""].map(|data| Ok(Sse::default().data(data)));
        let data = mended(futures::stream::iter(events).boxed()).map(|event| event.unwrap().data.unwrap());
        assert_eq!(data.collect::<Vec<_>>().await, ["{\"a\":\"\u{fffd}\",\"b\":null}", ""]);
    }
}
