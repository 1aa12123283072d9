//! From a client's line to its message, so that no request goes unanswered for being odd.

use std::collections::HashMap;

use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, RequestId};
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::limits::MAX_MESSAGE_BYTES;
use crate::sources::mcp::protocol::tolerance::without_lone_surrogates;

pub(super) enum Decoded {
    Message(Box<ClientJsonRpcMessage>),
    /// A request that cannot be read, with its id if that can.
    Refused(Option<RequestId>, ErrorData),
    /// A notification that cannot be read, or no JSON at all. An answer to that could start an endless exchange of errors.
    Ignored,
}

pub(super) fn line(bytes: &[u8]) -> Decoded {
    let Ok(text) = str::from_utf8(bytes) else { return unreadable(bytes, "it is not UTF-8".to_owned()) };
    let text = without_lone_surrogates(text.trim_start_matches('\u{feff}'));
    match serde_json::from_str(&text) {
        // rmcp takes a request whose id it cannot hold, such as 1.5, for a notification.
        Ok(ClientJsonRpcMessage::Notification(_)) if has_id(&text) => {
            unreadable(bytes, "its id is no text or integer".to_owned())
        }
        Ok(message) => Decoded::Message(Box::new(message)),
        Err(_) if serde_json::from_str::<IgnoredAny>(&text).is_err() => unreadable_if_it_has_an_id(bytes),
        Err(error) => unreadable(text.as_bytes(), error.to_string()),
    }
}

/// A line of which we kept only the beginning.
pub(super) fn overlong(beginning: &[u8]) -> Decoded {
    unreadable(beginning, format!("it is over the limit of {MAX_MESSAGE_BYTES} bytes"))
}

fn has_id(text: &str) -> bool {
    serde_json::from_str::<HashMap<String, Option<&RawValue>>>(text)
        .is_ok_and(|members| members.get("id").is_some_and(Option::is_some))
}

fn unreadable_if_it_has_an_id(bytes: &[u8]) -> Decoded {
    match unreadable(bytes, "it is not valid JSON".to_owned()) {
        Decoded::Refused(None, _) => Decoded::Ignored,
        decoded => decoded,
    }
}

fn unreadable(bytes: &[u8], reason: String) -> Decoded {
    let mut envelope = Envelope::default();
    // What it has read before a fault stays in `envelope`.
    _ = serde_json::Deserializer::from_slice(bytes).deserialize_map(&mut envelope);
    let error = ErrorData::invalid_request(format!("The message cannot be read: {reason}. Nothing was run."), None);
    match envelope {
        // The question that it answers must not wait for ever.
        Envelope { id: Some(Some(id)), is_answer: true, .. } => {
            Decoded::Message(Box::new(ClientJsonRpcMessage::error(error, Some(id))))
        }
        Envelope { is_answer: true, .. } | Envelope { id: None, is_whole: true, has_method: true, .. } => {
            Decoded::Ignored
        }
        Envelope { id, .. } => Decoded::Refused(id.flatten(), error),
    }
}

/// The outermost members of a message. What lies inside them is skipped, however deep it is.
#[derive(Default)]
struct Envelope {
    /// The inner `None` is an id that JSON-RPC does not allow.
    id: Option<Option<RequestId>>,
    has_method: bool,
    is_answer: bool,
    is_whole: bool,
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            self.has_method |= key == "method";
            self.is_answer |= key == "result" || key == "error";
            if key == "id" {
                self.id = Some(serde_json::from_str(members.next_value::<&RawValue>()?.get()).ok());
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        self.is_whole = true;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_cannot_be_read_is_refused_under_its_id() {
        let deep = format!("{}1{}", r#"{"a":"#.repeat(5000), "}".repeat(5000));
        let call = |arguments: &[u8]| {
            [br#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"t","arguments":"#, arguments, b"}}"]
                .concat()
        };
        let all = [
            line(&call(deep.as_bytes())),
            line(&call(b"{\"a\":\"\xff\"}")),
            line(&call(b"{\"a\":NaN}")),
            overlong(&call(b"{}")[..60]),
        ];
        for decoded in all {
            assert!(matches!(decoded, Decoded::Refused(Some(RequestId::Number(7)), _)));
        }
        assert!(matches!(line(br#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#), Decoded::Refused(None, _)));
        assert!(matches!(line(b"Hello"), Decoded::Ignored));
    }
}
