//! Fields that rmcp's types cannot hold, which each transport adds to a result on the way out. One is the top-level
//! `digest` of a skill's entry, as in a draft of the Skills extension; Claude Code's loader reads it. The others are
//! the fields of a server's result that MCP does not define.

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use futures::TryStreamExt;
use rmcp::model::{CustomResult, ServerJsonRpcMessage, ServerResult};
use serde_json::{Value, json};

use crate::skill::result_notes::{UNKNOWN_FIELDS, restore_unknown_fields};

/// Bytes of a message within which its entries begin.
const HEAD: usize = 1024;

fn add(result: &mut Value) {
    if result.get("content").is_some() {
        return restore_unknown_fields(result);
    }
    let entries = match result
        .as_object_mut()
        .and_then(|result| result.iter_mut().find(|(key, _)| *key == "skills" || *key == "skill"))
    {
        Some((_, Value::Array(entries))) => &mut entries[..],
        Some((_, entry)) => std::slice::from_mut(entry),
        None => return,
    };
    for entry in entries {
        let own = entry["resources"].as_array().into_iter().flatten().find(|file| file["uri"] == entry["uri"]);
        if let Some(digest) = own.map(|file| file["digest"].clone()) {
            entry["digest"] = digest;
        }
    }
}

pub(super) fn in_message(mut message: ServerJsonRpcMessage) -> ServerJsonRpcMessage {
    if let ServerJsonRpcMessage::Response(response) = &mut message
        && lacks_fields(&response.result)
    {
        let mut result = json!(response.result);
        add(&mut result);
        response.result = ServerResult::CustomResult(CustomResult(result));
    }
    message
}

pub(super) async fn in_response(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    head.headers.remove(CONTENT_LENGTH);
    let body = match body.size_hint().exact() {
        Some(_) => in_frame(axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default()).into(),
        None => Body::from_stream(body.into_data_stream().map_ok(in_frame)),
    };
    Response::from_parts(head, body)
}

/// A frame is one JSON body or one event, and its message is one line.
fn in_frame(frame: Bytes) -> Bytes {
    let head = String::from_utf8_lossy(&frame[..frame.len().min(HEAD)]);
    let completed = || {
        let text = str::from_utf8(&frame).ok()?;
        let (before, rest) = text.split_at(text.find('{')?);
        let (line, after) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
        let mut message: Value = serde_json::from_str(line).ok()?;
        add(message.get_mut("result")?);
        Some(format!("{before}{message}{after}").into())
    };
    let has_entries = head.contains(r#""skills":[{"#) || head.contains(r#""skill":{"#);
    let has_unknown_fields = memchr::memmem::find(&frame, UNKNOWN_FIELDS.as_bytes()).is_some();
    (has_entries || has_unknown_fields).then(completed).flatten().unwrap_or(frame)
}

fn lacks_fields(result: &ServerResult) -> bool {
    match result {
        ServerResult::CallToolResult(result) => {
            result.meta.as_ref().is_some_and(|meta| meta.contains_key(UNKNOWN_FIELDS))
        }
        result => matches!(result, ServerResult::ListSkillsResult(_) | ServerResult::GetSkillResult(_)),
    }
}
