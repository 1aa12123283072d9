//! OpenAI's Responses API, which some models need for tools. The transcript stays in the form of Chat Completions.

use serde_json::{Value, json};
use skillway_config::document::items_of;

/// The key under which an assistant's message keeps its reasoning items, which the API wants back.
pub const REASONING_ITEMS: &str = "reasoning_items";

/// The body of a request for `messages` and `tools`, which are in the form of Chat Completions.
pub fn request_body(model: &str, messages: &[Value], tools: &[Value]) -> Value {
    let mut input = Vec::new();
    for message in messages {
        if message["role"] == "tool" {
            input.push(json!({"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}));
            continue;
        }
        input.extend(items_of(&message[REASONING_ITEMS]).cloned());
        input.extend(
            (message["content"] != "").then(|| json!({"role": message["role"], "content": message["content"]})),
        );
        input.extend(items_of(&message["tool_calls"]).map(|call| {
            json!({"type": "function_call", "call_id": call["id"], "name": call["function"]["name"], "arguments": call["function"]["arguments"]})
        }));
    }
    // Strict mode is the default here, and would make every parameter required.
    let tool = |tool: &Value| {
        let function = &tool["function"];
        json!({"type": "function", "name": function["name"], "description": function["description"], "parameters": function["parameters"], "strict": false})
    };
    // The conversation is not stored with the vendor, so the reasoning has to come back to us, encrypted.
    let tools: Vec<Value> = tools.iter().map(tool).collect();
    json!({"model": model, "input": input, "tools": tools, "stream": true, "store": false, "include": ["reasoning.encrypted_content"]})
}

/// Turns the events of one answer into those of Chat Completions.
#[derive(Default)]
pub struct Translator {
    has_text: bool,
    has_items: bool,
}

impl Translator {
    /// `None` if `event` is not of the Responses API.
    pub fn translate(&mut self, event: &Value) -> Option<Value> {
        let kind = if event["object"] == "response" { "response.completed" } else { event["type"].as_str()? };
        Some(match kind {
            "error" => json!({"error": event.get("error").unwrap_or(event)}),
            "response.output_text.delta" | "response.refusal.delta" => {
                self.has_text = true;
                json!({"choices": [{"delta": {"content": event["delta"]}}]})
            }
            "response.output_item.done" => {
                self.has_items = true;
                json!({"choices": [{"message": self.message(std::slice::from_ref(&event["item"]))}]})
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                let response = event.get("response").unwrap_or(event);
                let items = if self.has_items { &[] } else { items_of(&response["output"]).as_slice() };
                let reason = match response["status"].as_str() {
                    Some("incomplete") => "length",
                    Some("failed") => "error",
                    _ => "stop",
                };
                let usage = json!({"prompt_tokens": response["usage"]["input_tokens"], "completion_tokens": response["usage"]["output_tokens"]});
                json!({"error": response["error"], "usage": usage, "choices": [{"message": self.message(items), "finish_reason": reason}]})
            }
            _ => kind.starts_with("response.").then(|| json!({}))?,
        })
    }

    fn message(&self, items: &[Value]) -> Value {
        let of_type = |kind: &'static str| items.iter().filter(move |item| item["type"] == kind);
        let parts = of_type("message").filter(|_| !self.has_text).flat_map(|item| items_of(&item["content"]));
        let text: String = parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect();
        let calls = of_type("function_call").map(
            |call| json!({"id": call["call_id"], "function": {"name": call["name"], "arguments": call["arguments"]}}),
        );
        // Without its content, the API would look an item up by its id, and nothing was stored.
        let reasoning =
            of_type("reasoning").filter(|item| item["encrypted_content"].is_string() || item["content"].is_array());
        json!({"content": text, "tool_calls": calls.collect::<Value>(), REASONING_ITEMS: reasoning.cloned().collect::<Value>()})
    }
}
