//! Reading a Chat Completions answer as compatible servers really send it: streamed or whole,
//! with tool calls in fragments, numbered or not.

use serde_json::{Value, json};
use skillway::JsonObject;

use super::responses::{REASONING_ITEMS, Translator};

/// Tool calls in one answer.
const MAX_CALLS: usize = 128;

#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    /// Its reasoning, under the keys that the endpoint used. Several endpoints want it back after a tool call.
    pub reasoning: JsonObject,
    pub calls: Vec<ToolRequest>,
    /// Of the prompt and of the answer.
    pub tokens: Option<[u64; 2]>,
    pub is_cut: bool,
}

/// A model's call of a tool.
#[derive(Debug, Default, PartialEq)]
pub struct ToolRequest {
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Its `extra_content`, which Gemini wants back.
    pub extra: Option<Value>,
    index: Option<u64>,
}

impl ToolRequest {
    pub fn parsed(&self) -> Result<JsonObject, String> {
        match serde_json::from_str(Some(self.arguments.trim()).filter(|text| !text.is_empty()).unwrap_or("{}")) {
            Ok(Value::Object(arguments)) => Ok(arguments),
            Ok(Value::Null) => Ok(JsonObject::new()),
            // Some servers encode them twice.
            Ok(Value::String(inner)) => serde_json::from_str(&inner).map_err(|error| error.to_string()),
            Ok(_) => Err("it is another kind of value".to_owned()),
            Err(error) => Err(error.to_string()),
        }
    }
}

#[derive(Default)]
pub struct Reader {
    reply: Reply,
    responses: Translator,
    /// The line that has not ended yet.
    pending: Vec<u8>,
    /// The lines that are not server-sent events. They are the whole answer if the server ignored `stream`.
    other: Vec<u8>,
    is_complete: bool,
    /// Whether the server has said that nothing more comes.
    pub is_done: bool,
}

/// The message of the `error` in an answer, if it has one.
pub fn complaint(answer: &Value) -> Option<String> {
    let error = answer
        .get("error")
        .or(answer.pointer("/choices/0/error"))
        .or(answer.pointer("/0/error"))
        .or((answer["object"] == "error").then_some(answer))
        .filter(|it| !it.is_null())?;
    let said =
        [&error["message"], &error["metadata"]["raw"], error].into_iter().filter_map(Value::as_str).collect::<Vec<_>>();
    Some(if said.is_empty() { error.to_string() } else { said.join(": ") })
}

impl Reader {
    /// Takes the next bytes, and gives the text that they add. An error is the server's own.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<&str, String> {
        let before = self.reply.text.len();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.pending.extend(piece);
            if piece.ends_with(b"\n") {
                self.line()?;
            }
        }
        Ok(&self.reply.text[before..])
    }

    /// The answer, and the text that `feed` has not given.
    pub fn finish(mut self) -> Result<(Reply, String), String> {
        let before = self.reply.text.len();
        self.line()?;
        if let Ok(whole) = serde_json::from_slice::<Value>(&self.other) {
            self.take(&whole)?;
            self.is_complete |= whole["choices"][0]["message"].is_object();
        }
        if !self.is_complete && !self.is_done {
            return Err("its answer broke off, or is not one of Chat Completions".to_owned());
        }
        let mut reply = self.reply;
        // Each result is matched to its call by the id.
        for at in 0..reply.calls.len() {
            if reply.calls[at].id.is_empty() || reply.calls[..at].iter().any(|other| other.id == reply.calls[at].id) {
                reply.calls[at].id = uuid::Uuid::new_v4().simple().to_string()[..9].to_owned();
            }
        }
        let rest = reply.text[before..].to_owned();
        Ok((reply, rest))
    }

    fn line(&mut self) -> Result<(), String> {
        let line = std::mem::take(&mut self.pending);
        let line = String::from_utf8_lossy(&line);
        match line.trim_start_matches('\u{feff}').trim().split_once(':') {
            Some(("data", data)) if ["[DONE]", ""].contains(&data.trim()) => self.is_done |= !data.trim().is_empty(),
            Some((field @ ("data" | "error"), data)) => {
                let event: Value = serde_json::from_str(data)
                    .map_err(|error| format!("a part of its answer is not JSON ({error})"))?;
                self.take(&if field == "error" { json!({"error": event}) } else { event })?;
            }
            _ => self.other.extend(line.bytes()),
        }
        Ok(())
    }

    fn take(&mut self, event: &Value) -> Result<(), String> {
        let translated = self.responses.translate(event);
        let event = translated.as_ref().unwrap_or(event);
        let choice = &event["choices"][0];
        if let Some(said) =
            complaint(event).or((choice["finish_reason"] == "error").then(|| "it gave no reason".to_owned()))
        {
            return Err(said);
        }
        let usage = event["usage"]["prompt_tokens"].as_u64().zip(event["usage"]["completion_tokens"].as_u64());
        self.reply.tokens = usage.map(Into::into).or(self.reply.tokens);
        self.is_complete |= choice["finish_reason"].as_str().is_some_and(|reason| !reason.is_empty());
        self.reply.is_cut |= choice["finish_reason"] == "length";

        let part = choice.get("delta").unwrap_or(&choice["message"]);
        let pieces = part["content"].as_array().into_iter().flatten().map(|piece| &piece["text"]);
        self.reply.text.extend(pieces.chain([&part["content"], &part["refusal"]]).filter_map(Value::as_str));
        for key in ["reasoning_content", "reasoning", "reasoning_details", REASONING_ITEMS] {
            add_reasoning(&mut self.reply.reasoning, key, &part[key]);
        }
        let is_whole = choice.get("delta").is_none();
        part["tool_calls"].as_array().into_iter().flatten().try_for_each(|fragment| self.fragment(fragment, is_whole))
    }

    fn fragment(&mut self, fragment: &Value, is_whole: bool) -> Result<(), String> {
        let text = |pointer| fragment.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let id = text("/id");
        let name = text("/function/name");
        let index = fragment["index"].as_u64();
        let calls = &mut self.reply.calls;
        let arguments = match &fragment["function"]["arguments"] {
            Value::Null => String::new(),
            Value::String(piece) => piece.clone(),
            whole => whole.to_string(),
        };
        // Some servers give every call the index 0, or no index. A fragment with a name then starts a new call if its
        // id is new, if its name cannot continue the last name, or if the last call's arguments are complete.
        let is_another = |call: &ToolRequest| {
            let has_new_id = !id.is_empty() && !call.id.is_empty() && id != call.id;
            let has_new_name = name != call.name && (index.is_none() || !call.arguments.is_empty());
            !name.is_empty()
                && !call.name.is_empty()
                && (has_new_id
                    || has_new_name
                    || (arguments.starts_with('{') && !call.arguments.is_empty() && call.parsed().is_ok()))
        };
        let by_id = || calls.iter().rposition(|call| index.is_none() && !id.is_empty() && call.id == id);
        let known = by_id().or_else(|| calls.iter().rposition(|call| index.is_none() || call.index == index));
        let at = match known.filter(|at| !is_whole && !is_another(&calls[*at])) {
            Some(at) => at,
            None if calls.len() == MAX_CALLS => {
                return Err(format!("the model makes more than the limit of {MAX_CALLS} calls at once"));
            }
            None => {
                calls.push(ToolRequest { index, ..ToolRequest::default() });
                calls.len() - 1
            }
        };
        let call = &mut calls[at];
        if call.id.is_empty() {
            id.clone_into(&mut call.id);
        }
        // Some repeat the name with each fragment.
        if call.name != name {
            call.name.push_str(name);
        }
        call.arguments.push_str(&arguments);
        call.extra = fragment.get("extra_content").filter(|extra| !extra.is_null()).cloned().or(call.extra.take());
        Ok(())
    }
}

/// Adds a `fragment` of text, or of a list, to what has come under `key`.
fn add_reasoning(reasoning: &mut JsonObject, key: &str, fragment: &Value) {
    if let Some(more) = fragment.as_str().filter(|text| !text.is_empty())
        && let Value::String(text) = reasoning.entry(key).or_insert(json!(""))
    {
        text.push_str(more);
    }
    for piece in skillway_config::document::items_of(fragment) {
        let Value::Array(pieces) = reasoning.entry(key).or_insert(json!([])) else { return };
        // OpenRouter streams a text in pieces, and wants it back whole, with the signature that came last.
        let continues = |last: &&mut Value| {
            last["type"] == piece["type"]
                && last["index"] == piece["index"]
                && last["signature"].as_str().is_none_or(str::is_empty)
        };
        let field = match piece["type"].as_str() {
            Some("reasoning.text") => Some("text"),
            Some("reasoning.summary") => Some("summary"),
            _ => None,
        };
        let Some((last, field)) = pieces.last_mut().filter(continues).zip(field) else {
            pieces.push(piece.clone());
            continue;
        };
        for (name, value) in skillway_config::document::members(piece).filter(|(_, value)| !value.is_null()) {
            match (&mut last[name], value) {
                (Value::String(text), Value::String(more)) if name == field => text.push_str(more),
                (known, value) => *known = value.clone(),
            }
        }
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
        fn calls_come_out_whole_however_they_are_numbered_and_cut(
            values in prop::collection::vec("[é{}:a\\n]{0,5}", 1..4),
            (numbering, has_ids, repeats_name, piece, chunk) in (0..3, any::<bool>(), any::<bool>(), 1..9_usize, 1..40_usize),
        ) {
            let mut events = vec![json!({"content": "Sé"})];
            for (at, value) in values.iter().enumerate() {
                let arguments: Vec<char> = json!({"v": value}).to_string().chars().collect();
                for (number, part) in arguments.chunks(piece).enumerate() {
                    let function = json!({"name": (number == 0 || repeats_name).then_some("t"), "arguments": String::from_iter(part)});
                    let index = [Some(at), Some(0), None][numbering as usize];
                    let id = (has_ids && number == 0).then(|| format!("c{at}"));
                    events.push(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}));
                }
            }
            let wire: String = events.iter().map(|delta| format!(": waiting\r\ndata: {}\r\n\r\n", json!({"choices": [{"delta": delta}]}))).collect();
            let mut reader = Reader::default();
            let shown: String = (wire + "data:[DONE]").as_bytes().chunks(chunk).map(|bytes| reader.feed(bytes).unwrap().to_owned()).collect();
            let (reply, rest) = reader.finish().unwrap();
            prop_assert_eq!(shown + &rest, "Sé");
            let calls: Vec<_> = reply.calls.iter().map(|call| (&*call.name, call.parsed().unwrap()["v"].clone())).collect();
            prop_assert_eq!(calls, values.iter().map(|value| ("t", json!(value))).collect::<Vec<_>>());
        }
    }
}
