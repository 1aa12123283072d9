//! Reading what servers really send, so that one odd tool or block costs only itself.

use std::collections::HashSet;

use rmcp::model::{
    CallToolResult, ClientJsonRpcMessage, ClientRequest, ContentBlock, CustomResult, ErrorData, MetaObject, RequestId,
    ServerJsonRpcMessage, ServerResult, Tool,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::shorten;

/// Stands for a schema that is nested too deeply to be read.
const TOO_DEEP: &str = "too deep";

/// Decodes a server's messages, and hands results on as JSON.
#[derive(Default)]
pub(crate) struct Decoder {
    /// Requests whose results rmcp reads itself.
    typed: HashSet<RequestId>,
    /// An unanswered `server/discover`.
    probe: Option<RequestId>,
    /// A probe that was given up, whose answer may still come.
    late: Option<RequestId>,
}

impl Decoder {
    /// Takes note of a message that is being sent.
    pub fn expect(&mut self, message: &ClientJsonRpcMessage) {
        let ClientJsonRpcMessage::Request(request) = message else { return };
        match request.request {
            ClientRequest::DiscoverRequest(_) => self.probe = Some(request.id.clone()),
            ClientRequest::InitializeRequest(_) | ClientRequest::SubscriptionsListenRequest(_) => {
                _ = self.typed.insert(request.id.clone())
            }
            _ => {}
        }
    }

    /// A refusal in place of the answer to the probe, if that is still awaited.
    pub fn give_up_probe(&mut self) -> Option<ServerJsonRpcMessage> {
        self.late = Some(self.probe.take()?);
        Some(ServerJsonRpcMessage::error(ErrorData::internal_error("no answer", None), self.late.clone()))
    }

    pub fn decode(&mut self, line: &[u8]) -> Option<ServerJsonRpcMessage> {
        let mut message = json(line)?;
        let is_answer = message.get("method").is_none() && message.get("jsonrpc").is_some();
        let Some(id) = message.get("id").filter(|_| is_answer).and_then(|id| RequestId::deserialize(id).ok()) else {
            return reread(&message);
        };
        if self.late.take_if(|late| *late == id).is_some() {
            return None;
        }
        let typed = self.typed.remove(&id) || self.probe.take_if(|probe| *probe == id).is_some();
        if let Some(error) = message.get("error").filter(|error| !error.is_null()) {
            let error =
                ErrorData::deserialize(error).unwrap_or_else(|_| ErrorData::internal_error(error.to_string(), None));
            return Some(ServerJsonRpcMessage::error(error, Some(id)));
        }
        let result = message.get_mut("result").map(Value::take).unwrap_or_default();
        let decoded = typed.then(|| ServerResult::deserialize(&result).ok()).flatten();
        Some(ServerJsonRpcMessage::response(decoded.unwrap_or(ServerResult::CustomResult(CustomResult(result))), id))
    }
}

/// One line of a server's output as JSON, if it is any. An answer that is beyond mending
/// becomes an error with its id, so that its call need not wait for the deadline.
pub(crate) fn json(line: &[u8]) -> Option<Value> {
    serde_json::from_slice(line).ok().or_else(|| {
        // A banner without a line break may stand before the message.
        let text = String::from_utf8_lossy(line);
        let (mended, members) = outline(&without_lone_surrogates(&text[text.find("{\"")?..]));
        serde_json::from_str(&mended).or_else(|error| page_without_deep_tools(&mended).ok_or(error)).map_or_else(
            |error| {
                let member = |name: &str| members.iter().map(|at| &mended[*at..]).find_map(|rest| rest.strip_prefix(name)?.trim_start().strip_prefix(':'));
                member("\"jsonrpc\"").and(member("\"result\"").or(member("\"error\"")))?;
                let id: u64 = member("\"id\"")?.split([',', '}']).next()?.trim().parse().ok()?;
                Some(json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32700, "message": format!("its server's answer cannot be read: {error}")}}))
            },
            Some,
        )
    })
}

/// `value` as one of rmcp's tagged or untagged types. Straight from a `Value`, serde fails on an integer beyond 64 bits in those.
fn reread<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(value).ok().or_else(|| serde_json::from_str(&value.to_string()).ok())
}

/// A page of `tools/list` in which each tool that is nested too deeply to be read has only its name and its text.
fn page_without_deep_tools(message: &str) -> Option<Value> {
    #[derive(Deserialize)]
    struct Answer<'a> {
        id: Value,
        #[serde(borrow)]
        result: Page<'a>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page<'a> {
        #[serde(borrow)]
        tools: Vec<&'a RawValue>,
        next_cursor: Option<String>,
    }
    #[derive(Default, Deserialize)]
    struct Shallow {
        name: Option<String>,
        description: Option<String>,
        annotations: Option<Value>,
    }
    let Answer { id, result } = serde_json::from_str(message).ok()?;
    let tool = |raw: &&RawValue| {
        // A tool lies three levels deep in a page. It is tried at that depth, or our own list of it could not be read.
        serde_json::from_str::<[[[Value; 1]; 1]; 1]>(&format!("[[[{raw}]]]")).map_or_else(
            |_| {
                let Shallow { name, description, annotations } = serde_json::from_str(raw.get()).unwrap_or_default();
                json!({"name": name, "description": description, "annotations": annotations, "inputSchema": TOO_DEEP})
            },
            |[[[tool]]]| tool,
        )
    };
    let tools: Vec<Value> = result.tools.iter().map(tool).collect();
    Some(json!({"jsonrpc": "2.0", "id": id, "result": {"tools": tools, "nextCursor": result.next_cursor}}))
}

/// `json` with `null` for the `NaN` and `Infinity` that Python writes, and the place of each
/// string directly inside its outermost braces.
fn outline(json: &str) -> (String, Vec<usize>) {
    let mut mended = String::with_capacity(json.len());
    let mut members = Vec::new();
    let mut rest = json;
    let mut depth = 0_isize;
    let mut quoted = false;
    let mut escaped = false;
    while let Some(c) = rest.chars().next() {
        if let Some(after) =
            ["NaN", "Infinity", "-Infinity"].iter().filter(|_| !quoted).find_map(|word| rest.strip_prefix(word))
        {
            mended.push_str("null");
            rest = after;
            continue;
        }
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = quoted,
            '"' => {
                members.extend((!quoted && depth == 1 && members.len() < 100).then_some(mended.len()));
                quoted = !quoted;
            }
            '{' | '[' if !quoted => depth += 1,
            '}' | ']' if !quoted => depth -= 1,
            _ => {}
        }
        mended.push(c);
        rest = &rest[c.len_utf8()..];
    }
    (mended, members)
}

/// JavaScript cuts text in the middle of an emoji and writes the half as `\ud83d`, which
/// is not Unicode. Dropping that message would leave its call unanswered.
pub(crate) fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let (length, lone) = match unit(rest) {
            Some(0xd800..=0xdbff) if matches!(unit(&rest[6..]), Some(0xdc00..=0xdfff)) => (12, false),
            Some(0xd800..=0xdfff) => (6, true),
            _ => (rest.ceil_char_boundary(2), false),
        };
        mended.push_str(if lone { "\u{fffd}" } else { &rest[..length] });
        rest = &rest[length..];
    }
    mended + rest
}

/// One entry of `tools/list`, and what was wrong with it.
pub(crate) fn tool(mut raw: Value) -> (Option<Tool>, Option<String>) {
    let Some(name) =
        raw.get("name").and_then(Value::as_str).filter(|name| !name.is_empty()).map(|name| shorten(name, 100))
    else {
        return (None, Some("lists a tool without a name, which is left out".to_owned()));
    };
    let mut fault = None;
    if !raw["inputSchema"].is_object() {
        let what = if raw["inputSchema"] == TOO_DEEP { "a schema of over 120 levels" } else { "no input schema" };
        fault = Some(format!("gives {what} for {name:?}, so its arguments are not checked"));
        raw["inputSchema"] = json!({"type": "object"});
    }
    let tool = Tool::deserialize(&raw).or_else(|error| {
        fault = Some(format!(
            "describes {name:?} wrongly ({}), so only its name, text and schema are kept",
            shorten(&error.to_string(), 200)
        ));
        serde_json::from_value(
            json!({"name": raw["name"], "description": raw["description"].as_str(), "inputSchema": raw["inputSchema"]}),
        )
    });
    (tool.ok(), fault)
}

/// The result of `tools/call`. A block of an unknown kind becomes text that holds its JSON.
pub(crate) fn call_result(raw: Value) -> Result<CallToolResult, String> {
    let Value::Object(mut raw) = raw else {
        return Ok(CallToolResult::success(vec![ContentBlock::text(raw.to_string())]));
    };
    if let Some(kind) = raw.get("resultType").and_then(Value::as_str).filter(|kind| *kind != "complete") {
        return Err(format!(
            "its server answered with {:?} in place of a result, which Skillway does not relay",
            shorten(kind, 50)
        ));
    }
    let blocks = match raw.get_mut("content").map(Value::take) {
        Some(Value::Array(blocks)) => blocks,
        None | Some(Value::Null) => Vec::new(),
        Some(other) => vec![other],
    };
    let mut result = CallToolResult::success(blocks.into_iter().map(block).collect());
    result.is_error = raw.get("isError").and_then(Value::as_bool);
    result.structured_content = raw.remove("structuredContent");
    if let Some(Value::Object(mut meta)) = raw.remove("_meta") {
        // That key names the sender of the result, and from here on the sender is Skillway.
        meta.shift_remove("io.modelcontextprotocol/serverInfo");
        result.meta = (!meta.is_empty()).then(|| MetaObject::from(meta));
    }
    Ok(result)
}

pub(crate) fn block(mut raw: Value) -> ContentBlock {
    reread(&raw).unwrap_or_else(|| {
        // An audience or a priority that we do not know is no reason to lose an image.
        let annotations = raw.as_object_mut().and_then(|block| block.shift_remove("annotations"));
        let plain = annotations.and_then(|_| reread(&raw));
        plain.unwrap_or_else(|| ContentBlock::text(raw.as_str().map_or_else(|| raw.to_string(), str::to_owned)))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn half_an_emoji_is_replaced_and_a_whole_one_is_kept() {
        let line = br#"ready{"a":"\ud83d\ude00 \ud83d \ude00 \\ud83d"}"#;
        assert_eq!(json(line), Some(json!({"a": "😀 \u{fffd} \u{fffd} \\ud83d"})));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_run_of_escapes_reads_as_javascript_reads_it(units in prop::collection::vec(prop::sample::select(vec![0x41, 0x5c, 0xd83d, 0xde00]), 0..8)) {
            let escaped: String = units.iter().map(|unit| format!("\\u{unit:04x}")).collect();
            prop_assert_eq!(json(format!(r#"{{"a":"{escaped}"}}"#).as_bytes()), Some(json!({"a": String::from_utf16_lossy(&units)})));
        }

        #[test]
        fn text_without_surrogates_is_left_alone(text in "(\\\\|u|0|é|\\+|\"){0,12}") {
            prop_assert_eq!(without_lone_surrogates(&text), text);
        }
    }
}
