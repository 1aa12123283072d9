//! Reading a tool's result as servers really write it, so that nothing in it is lost.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, MetaObject};
use serde_json::Value;

use super::tolerance::reread;
use crate::shorten;
use crate::skill::result_notes::{OWN_PREFIX, UNKNOWN_FIELDS};

/// Keys of `_meta` that describe the exchange between the server and us, and so mean nothing to our caller.
const EXCHANGE_KEYS: [&str; 2] = ["io.modelcontextprotocol/serverInfo", "io.modelcontextprotocol/related-task"];

/// The result of `tools/call`. What is neither content nor structured content becomes text, if there is no other.
pub(crate) fn call_result(raw: Value) -> Result<CallToolResult, String> {
    let Value::Object(mut fields) = raw else {
        return Ok(CallToolResult::success(vec![as_text(&raw)]));
    };
    let mut take = |key: &str| fields.shift_remove(key);
    let kind = take("resultType");
    if let Some(kind) = kind.as_ref().and_then(Value::as_str).filter(|kind| *kind != "complete") {
        return Err(format!(
            "its server answered with {:?} in place of a result, which Skillway does not relay",
            shorten(kind, 50)
        ));
    }
    let blocks = match take("content") {
        Some(Value::Array(blocks)) => blocks,
        None | Some(Value::Null) => Vec::new(),
        Some(other) => vec![other],
    };
    let mut result = CallToolResult::success(blocks.into_iter().map(block).collect());
    result.is_error =
        take("isError").filter(|mark| !mark.is_null()).map(|mark| mark == true || mark == "true" || mark == 1);
    // Since 2026-07-28 `null` is a possible value. Beside other content, it is a field that the server left empty.
    result.structured_content =
        take("structuredContent").filter(|value| !value.is_null() || (kind.is_some() && result.content.is_empty()));
    let mut meta = take("_meta").and_then(|meta| meta.as_object().cloned()).unwrap_or_default();
    meta.retain(|key, _| {
        !EXCHANGE_KEYS.contains(&key.as_str()) && (!key.starts_with(OWN_PREFIX) || key == "skillway/error")
    });
    fields.retain(|_, value| !value.is_null());
    if !fields.is_empty() {
        if result.content.is_empty() && result.structured_content.is_none() {
            // The first TypeScript SDK's servers answer with `toolResult`, and some put a whole result in it.
            result.content = match fields.get("toolResult") {
                Some(inner) if let Some(blocks) = inner["content"].as_array() => {
                    result.is_error = result.is_error.or(inner["isError"].as_bool());
                    blocks.iter().cloned().map(block).collect()
                }
                Some(inner) => vec![as_text(inner)],
                None => vec![as_text(&fields.clone().into())],
            };
        }
        meta.insert(UNKNOWN_FIELDS.to_owned(), fields.into());
    }
    result.meta = (!meta.is_empty()).then(|| MetaObject::from(meta));
    Ok(result)
}

fn as_text(value: &Value) -> ContentBlock {
    ContentBlock::text(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// One block of content. A block of an unknown kind becomes text that holds its JSON.
pub(crate) fn block(mut raw: Value) -> ContentBlock {
    match raw["type"].as_str() {
        Some("image" | "audio") => mend_base64(&mut raw, "data"),
        Some("resource") if raw["resource"].is_object() => mend_base64(&mut raw["resource"], "blob"),
        _ => {}
    }
    reread(&raw).unwrap_or_else(|| {
        // An audience or a priority that we do not know is no reason to lose an image.
        let annotations = raw.as_object_mut().and_then(|block| block.shift_remove("annotations"));
        annotations.and_then(|_| reread(&raw)).unwrap_or_else(|| as_text(&raw))
    })
}

/// Makes `holder[key]` plain base64 if it is a data URL, is broken into lines, lacks its padding or uses the alphabet for URLs.
pub(super) fn mend_base64(holder: &mut Value, key: &str) {
    let Some(written) = holder[key].as_str() else { return };
    if written.len().is_multiple_of(4)
        && written.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
    {
        return;
    }
    let (kind, data) =
        written.strip_prefix("data:").and_then(|url| url.split_once(";base64,")).unwrap_or(("", written));
    let digits = data.replace(|c: char| c.is_ascii_whitespace() || c == '=', "").replace('-', "+").replace('_', "/");
    let Ok(bytes) = BASE64_STANDARD_NO_PAD.decode(digits) else { return };
    if !kind.is_empty() && holder["mimeType"].is_null() {
        holder["mimeType"] = kind.into();
    }
    holder[key] = BASE64_STANDARD.encode(bytes).into();
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_spelling_of_base64_gives_the_same_bytes(bytes: Vec<u8>) {
            let plain = BASE64_STANDARD.encode(&bytes);
            let in_lines: String = plain.chars().flat_map(|c| [c, '\r', '\n']).collect();
            for data in [in_lines, format!("data:image/png;base64,{plain}"), base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(&bytes)] {
                let read = block(json!({"type": "image", "mimeType": "image/png", "data": data}));
                prop_assert_eq!(&json!(read)["data"], &plain);
            }
        }
    }
}
