//! A call through a Skillway that serves over HTTP, for a machine that has no config.

use std::time::Duration;

use anyhow::Result;
use reqwest::Url;
use serde_json::json;
use skillway::{
    CallToolResult, Cause, Error, ErrorKind, Hub, JsonObject, Remote, ToolCall, Transport, Upstream, UpstreamConfig,
    Workspace,
};
use skillway_config::Invocation;

const NAME: &str = "gateway";

/// The URL of `endpoint`'s route for the workspace, unless it is one's already.
fn route(endpoint: &str, workspace: Option<&str>) -> String {
    let endpoint = endpoint.trim_end_matches('/');
    match workspace.filter(|_| !endpoint.contains("/workspaces/")) {
        Some(name) => format!("{}/workspaces/{}/mcp", endpoint.trim_end_matches("/mcp"), Workspace::new(name).name),
        None if endpoint.matches('/').count() <= 2 => format!("{endpoint}/mcp"),
        None => endpoint.to_owned(),
    }
}

pub async fn call(invocation: &Invocation, endpoint: &str, skill: &str, call: ToolCall) -> Result<CallToolResult> {
    let mut remote = Remote::new(skillway_config::clients::literal(&route(endpoint, invocation.workspace.as_deref())));
    remote.transport = Some(Transport::Http);
    let has_token = invocation.environment.get("SKILLWAY_TOKEN").is_some_and(|token| !token.is_empty());
    if has_token {
        remote.headers.insert("Authorization".to_owned(), "Bearer ${SKILLWAY_TOKEN}".to_owned());
    }
    let mut config = UpstreamConfig::new(NAME, remote);
    // The gateway enforces each server's own time limit, so ours must never end first.
    config.policy.call_timeout = Duration::from_secs(24 * 60 * 60);

    let target = [("skill", json!(skill)), ("tool", json!(call.tool)), ("arguments", json!(call.arguments))];
    let mut outer =
        ToolCall::new("call_tool", target.map(|(key, value)| (key.to_owned(), value)).into_iter().collect());
    outer.requester = call.requester;
    outer.trace.insert("skillway/shell".to_owned(), json!({"flags": call.flags}));

    let hub = Hub::builder().source(Upstream::new(config, invocation.environment.clone())).start();
    let result = hub.call(NAME, outer).await;
    hub.close().await;
    let result = result.map_err(|error| match error {
        Error::Start { cause, .. } => not_reached(endpoint, &cause, has_token),
        error => error,
    })?;
    match result.meta.as_ref().and_then(|meta| serde_json::from_value(meta.get("skillway/error")?.clone()).ok()) {
        Some(kind) => Err(Error::Relayed { kind, message: text(&result) }.into()),
        None => Ok(result),
    }
}

/// The error for a gateway that did not take the call. The advice in `cause` is about a config, which this machine does not have.
fn not_reached(endpoint: &str, cause: &Cause, has_token: bool) -> Error {
    let (kind, cause) = match cause.http_status {
        Some(401 | 403) if has_token => {
            (ErrorKind::Refused, "refuses SKILLWAY_TOKEN, which is wrong, expired or revoked".to_owned())
        }
        Some(401 | 403) => (ErrorKind::Refused, "wants a token; set SKILLWAY_TOKEN".to_owned()),
        Some(404) => (
            ErrorKind::Unavailable,
            "has no such route (HTTP 404); check the endpoint, and that the token has the workspace".to_owned(),
        ),
        _ => (ErrorKind::Unavailable, format!("is not available: {}", cause.reason)),
    };
    // A URL that was typed may hold a password.
    let place = Url::parse(endpoint).map_or_else(|_| "--endpoint".to_owned(), |url| url.origin().ascii_serialization());
    Error::Relayed { kind, message: format!("The Skillway at {place} {cause}. Nothing was run.") }
}

/// The page of `part`, a tool or a file.
pub async fn help(invocation: &Invocation, endpoint: &str, skill: &str, part: &str) -> Result<String> {
    let mut request = ToolCall::new(part, JsonObject::new());
    request.flags = Some(vec!["--help".to_owned()]);
    Ok(text(&call(invocation, endpoint, skill, request).await?))
}

fn text(result: &CallToolResult) -> String {
    result.content.iter().filter_map(|block| Some(&*block.as_text()?.text)).collect()
}
