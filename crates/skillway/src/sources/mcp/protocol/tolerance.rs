//! Reading what servers really send, so that one odd tool or block costs only itself.

use rmcp::model::Tool;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::shorten;

/// Stands for a schema that is nested too deeply to be read.
const TOO_DEEP: &str = "too deep";

/// One line of a server's output as JSON, if it is any. An answer that is beyond mending
/// becomes an error with its id, so that its call need not wait for the deadline.
pub(crate) fn json(line: &[u8]) -> Option<Value> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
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
pub(super) fn reread<T: DeserializeOwned>(value: &Value) -> Option<T> {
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
            "describes {name:?} wrongly ({}), so that part is left out",
            shorten(&error.to_string(), 200)
        ));
        // The other parts stay, since `_meta` may say that the tool is not for a model.
        let is_readable =
            |key: &str, value: &Value| Tool::deserialize(json!({"name": "", "inputSchema": {}, key: value})).is_ok();
        raw.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, value| is_readable(key, value)));
        Tool::deserialize(&raw)
    });
    (tool.ok(), fault)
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
