//! From a server's bytes to its messages, with each answer matched to the request that it is for.

use std::collections::HashMap;

use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, CustomResult, InitializeResult, RequestId,
    ServerCapabilities, ServerJsonRpcMessage, ServerResult,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::tolerance::{self, reread};

#[derive(Clone, Copy, PartialEq)]
enum RequestKind {
    Probe,
    Handshake,
    /// It stays open for as long as we listen, so an answer without an id is never taken for its.
    Subscription,
    /// Its result is handed on as JSON. rmcp reads the results of the other kinds itself.
    Other,
}

/// Decodes the messages of one connection, or of the reply to one HTTP request.
#[derive(Default)]
pub(crate) struct Decoder {
    pending: HashMap<RequestId, RequestKind>,
    /// Our ids count upwards, so a number up to this one is the id of a request of ours.
    highest_id: Option<i64>,
    /// Whether a request was given up. Its result may still come, and must not be taken for another's.
    has_abandoned: bool,
    /// A probe that was given up. rmcp would fail the handshake on its answer.
    late_probe: Option<RequestId>,
    /// Notifications sent since the last answer. Simple servers answer those too, with a null id.
    notifications: usize,
}

/// `id` as a number, also if the server has echoed it as text or as a float.
fn number_of(id: &Value) -> Option<i64> {
    let number = id.as_f64().or_else(|| id.as_str()?.trim().parse().ok())?;
    (number.fract() == 0.0).then_some(number as i64)
}

impl Decoder {
    /// Takes note of a message that is being sent.
    pub fn expect(&mut self, message: &ClientJsonRpcMessage) {
        match message {
            ClientJsonRpcMessage::Request(request) => {
                let kind = match request.request {
                    ClientRequest::DiscoverRequest(_) => RequestKind::Probe,
                    ClientRequest::InitializeRequest(_) => RequestKind::Handshake,
                    ClientRequest::SubscriptionsListenRequest(_) => RequestKind::Subscription,
                    _ => RequestKind::Other,
                };
                self.pending.insert(request.id.clone(), kind);
                self.highest_id = self.highest_id.max(number_of(&json!(request.id)));
            }
            ClientJsonRpcMessage::Notification(sent) => {
                self.notifications += 1;
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification {
                    self.has_abandoned |=
                        cancelled.params.request_id.as_ref().and_then(|id| self.pending.remove(id)).is_some();
                }
            }
            _ => {}
        }
    }

    /// A refusal in place of the answer to the probe, if that is still awaited.
    pub fn give_up_probe(&mut self) -> Option<ServerJsonRpcMessage> {
        self.late_probe = Some(self.pending.extract_if(|_, kind| *kind == RequestKind::Probe).next()?.0);
        Some(ServerJsonRpcMessage::error(ErrorData::internal_error("no answer", None), self.late_probe.clone()))
    }

    pub fn decode(&mut self, line: &[u8]) -> Option<ServerJsonRpcMessage> {
        match tolerance::json(line)? {
            Value::Array(mut batch) if batch.len() == 1 => self.decode_value(batch.pop()?),
            message => self.decode_value(message),
        }
    }

    pub fn decode_value(&mut self, mut message: Value) -> Option<ServerJsonRpcMessage> {
        // Servers that write out a whole struct give `null` for each member that they have no use for.
        message.as_object_mut()?.retain(|key, value| key == "result" || !value.is_null());
        // A line of a server's log may be JSON too, so without `jsonrpc` an answer needs a pending id and an outcome.
        let is_pending = number_of(&message["id"]).is_some_and(|id| self.pending.contains_key(&RequestId::Number(id)));
        let has_outcome = message["result"].is_object() || message["error"]["message"].is_string();
        if message.get("method").is_some() || !(message.get("jsonrpc").is_some() || (is_pending && has_outcome)) {
            message.as_object_mut()?.shift_remove("result");
            return reread(&message);
        }
        let id = self.request_for(&message)?;
        if self.late_probe.take_if(|late| *late == id).is_some() {
            return None;
        }
        self.notifications = 0;
        let kind = self.pending.remove(&id);
        if let Some(error) = message.get("error") {
            let as_text =
                |_| ErrorData::internal_error(error.as_str().map_or_else(|| error.to_string(), str::to_owned), None);
            return Some(ServerJsonRpcMessage::error(ErrorData::deserialize(error).unwrap_or_else(as_text), Some(id)));
        }
        let Some(result) = message.get_mut("result").map(Value::take) else {
            return Some(ServerJsonRpcMessage::error(
                ErrorData::internal_error("its answer has neither a result nor an error", None),
                Some(id),
            ));
        };
        let typed = match kind {
            Some(RequestKind::Handshake) => handshake(&result).map(ServerResult::InitializeResult),
            Some(RequestKind::Probe | RequestKind::Subscription) => ServerResult::deserialize(&result).ok(),
            Some(RequestKind::Other) | None => None,
        };
        Some(ServerJsonRpcMessage::response(typed.unwrap_or(ServerResult::CustomResult(CustomResult(result))), id))
    }

    /// The request that `answer` is for. One with a null or foreign id is matched only while exactly one is pending.
    fn request_for(&mut self, answer: &Value) -> Option<RequestId> {
        if let Some(id) =
            number_of(&answer["id"]).filter(|id| self.highest_id.is_none_or(|highest| (0..=highest).contains(id)))
        {
            return Some(RequestId::Number(id));
        }
        let is_error = answer.get("error").is_some();
        let is_empty = !is_error && answer.get("result")?.as_object().is_none_or(|result| result.is_empty());
        if answer.get("id").is_none() && (is_error || is_empty) && self.notifications > 0 {
            self.notifications -= 1;
            return None;
        }
        let mut waiting = self.pending.iter().filter(|(_, kind)| **kind != RequestKind::Subscription);
        let (id, _) = waiting.next().filter(|_| waiting.next().is_none())?;
        (is_error || !(is_empty || self.has_abandoned)).then(|| id.clone())
    }
}

/// The result of `initialize`, without the parts that cannot be read.
fn handshake(result: &Value) -> Option<InitializeResult> {
    // The draft of 2024-10-07 became 2024-11-05 with no change that we would notice.
    let version = result["protocolVersion"].as_str()?.replace("2024-10-07", "2024-11-05");
    let mut kept = json!({"protocolVersion": version, "capabilities": {}, "serverInfo": {"name": "", "version": ""}});
    let declared = result["capabilities"].as_object().into_iter().flatten();
    for (name, value) in declared.filter(|(_, value)| !value.is_null() && **value != false).take(100) {
        // PHP writes an empty object as `[]`, and some servers write `true`.
        let is_readable = ServerCapabilities::deserialize(json!({name: value})).is_ok();
        kept["capabilities"][name] = if is_readable { value.clone() } else { json!({}) };
    }
    for key in ["name", "version", "title", "description"] {
        if let Some(text) = result["serverInfo"][key].as_str() {
            kept["serverInfo"][key] = text.into();
        }
    }
    kept["instructions"] = result["instructions"].as_str().into();
    InitializeResult::deserialize(kept).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(sent: &[Value]) -> Decoder {
        let mut decoder = Decoder::default();
        sent.iter().for_each(|message| decoder.expect(&serde_json::from_str(&message.to_string()).unwrap()));
        decoder
    }

    fn call(id: i64) -> Value {
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "t"}})
    }

    fn matched(decoder: &mut Decoder, id: Value, key: &str) -> Option<i64> {
        let answer = json!({"jsonrpc": "2.0", "id": id, key: {"code": 1, "message": "m"}});
        json!(decoder.decode_value(answer)?)["id"].as_i64()
    }

    #[test]
    fn an_id_may_come_back_as_text_or_as_a_float() {
        for id in [json!("4"), json!(4.0)] {
            assert_eq!(matched(&mut after(&[call(4), call(5)]), id, "result"), Some(4));
        }
    }

    #[test]
    fn a_null_or_foreign_id_is_matched_only_while_one_request_is_pending() {
        for id in [Value::Null, json!("server-error"), json!(999), json!(-1)] {
            for key in ["result", "error"] {
                assert_eq!(matched(&mut after(&[call(4)]), id.clone(), key), Some(4));
                assert_eq!(matched(&mut after(&[call(4), call(5)]), id.clone(), key), None);
            }
        }
    }

    #[test]
    fn the_late_result_of_a_cancelled_call_is_never_taken_for_the_next() {
        let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 4}});
        let mut decoder = after(&[call(4), cancel, call(5)]);
        assert_eq!(matched(&mut decoder, Value::Null, "result"), None);
        assert_eq!(matched(&mut decoder, json!(4), "result"), Some(4));
    }

    #[test]
    fn a_complaint_about_a_notification_fails_no_request() {
        let mut decoder = after(&[json!({"jsonrpc": "2.0", "method": "notifications/initialized"}), call(1)]);
        assert_eq!(matched(&mut decoder, Value::Null, "error"), None);
        assert_eq!(matched(&mut decoder, Value::Null, "error"), Some(1));
    }
}
