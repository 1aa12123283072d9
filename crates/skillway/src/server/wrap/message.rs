//! Looking into a JSON-RPC line without rewriting it, so that numbers and unknown fields stay as they came.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The parts of one line, each as a slice of that line.
#[derive(Deserialize)]
pub(super) struct Message<'a> {
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    pub method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

impl<'a> Message<'a> {
    /// `None` for a batch, and for anything else that is not one JSON object.
    pub fn parse(line: &'a str) -> Option<Self> {
        line.trim_start().starts_with('{').then(|| serde_json::from_str(line).ok())?
    }

    /// The id as JSON text.
    pub fn raw_id(&self) -> &'a str {
        self.id.map_or("null", RawValue::get)
    }

    /// The parameters, decoded. Only for small messages: a call's arguments are never decoded.
    pub fn decoded_params(&self) -> Value {
        decode(self.params)
    }
}

/// `part` as a `T`, or the default if it is missing or has another shape.
pub(super) fn decode<'a, T: Deserialize<'a> + Default>(part: Option<&'a RawValue>) -> T {
    part.and_then(|part| serde_json::from_str(part.get()).ok()).unwrap_or_default()
}

/// What matches a response to its request. Some servers echo the id 7 as "7".
pub(super) fn id_key(raw_id: &str) -> String {
    raw_id.trim_matches('"').to_owned()
}

/// `text` with `new` in place of `part`, which must be a slice of `text`.
pub(super) fn replace_part(text: &str, part: &str, new: &str) -> String {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    [&text[..start], new, &text[start + part.len()..]].concat()
}

/// The outcome of a request, as JSON text.
#[derive(Clone, PartialEq)]
pub(super) struct Answer {
    pub is_error: bool,
    pub json: String,
}

impl Answer {
    pub fn of(response: &Message) -> Option<Self> {
        let part = response.error.or(response.result)?;
        Some(Self { is_error: response.error.is_some(), json: part.get().to_owned() })
    }

    /// A result of our own. MCP 2026-07-28 wants a `resultType` in each.
    pub fn result(mut result: Value, is_modern: bool) -> Self {
        if is_modern && result.get("resultType").is_none() {
            result["resultType"] = "complete".into();
        }
        Self { is_error: false, json: result.to_string() }
    }

    pub fn error(code: i32, message: &str) -> Self {
        Self { is_error: true, json: json!({"code": code, "message": message}).to_string() }
    }

    /// A failed call as a result, which the model gets to read.
    pub fn tool_failure(text: &str, is_modern: bool) -> Self {
        Self::result(json!({"content": [{"type": "text", "text": text}], "isError": true}), is_modern)
    }

    pub fn decoded(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// The line that answers the request `raw_id`.
    pub fn to_line(&self, raw_id: &str) -> String {
        let key = if self.is_error { "error" } else { "result" };
        format!("{{\"jsonrpc\":\"2.0\",\"id\":{raw_id},\"{key}\":{}}}\n", self.json)
    }
}

pub(super) fn notification(method: &str, params: &Value) -> String {
    format!("{}\n", json!({"jsonrpc": "2.0", "method": method, "params": params}))
}

/// The client, as far as its identity can change what a server says.
#[derive(Clone)]
pub(super) struct ClientProfile {
    pub name: Option<String>,
    pub version: Value,
    pub capabilities: Value,
    /// Whether it speaks MCP 2026-07-28 or later, where each request describes its client.
    pub is_modern: bool,
}

impl ClientProfile {
    pub fn of_initialize(params: &Value) -> Self {
        Self {
            name: params["clientInfo"]["name"].as_str().map(str::to_owned),
            version: params["protocolVersion"].clone(),
            capabilities: params["capabilities"].clone(),
            is_modern: false,
        }
    }

    /// `None` unless `meta` is the `_meta` of a modern request.
    pub fn of_meta(meta: &Value) -> Option<Self> {
        Some(Self {
            name: meta["io.modelcontextprotocol/clientInfo"]["name"].as_str().map(str::to_owned),
            version: meta.get("io.modelcontextprotocol/protocolVersion")?.clone(),
            capabilities: meta["io.modelcontextprotocol/clientCapabilities"].clone(),
            is_modern: true,
        })
    }

    /// Whether it can put a form before its user. An empty `elicitation` means forms alone.
    pub fn shows_forms(&self) -> bool {
        let kinds = self.capabilities["elicitation"].as_object();
        kinds.is_some_and(|kinds| kinds.contains_key("form") || !kinds.contains_key("url"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn replacing_the_id_leaves_every_other_byte(number in "-?[1-9][0-9]{0,40}(\\.[0-9]{1,30})?", text in "(é|\\\\ud83d|\\\\\"|id){0,6}") {
            let line = |id: &str| format!(r#" {{"params": {{"id": {number}, "t": "{text}"}}, "id" : {id}, "method": "m"}}"#);
            let original = line("\"first\"");
            let message = Message::parse(&original).unwrap();
            prop_assert_eq!(replace_part(&original, message.raw_id(), "7"), line("7"));
        }

        #[test]
        fn only_an_object_is_a_message(line in "[\\[\\]{}\",:0-9 ]{0,12}") {
            let is_object = serde_json::from_str::<Value>(&line).is_ok_and(|value| value.is_object());
            prop_assert_eq!(Message::parse(&line).is_some(), is_object);
        }
    }
}
