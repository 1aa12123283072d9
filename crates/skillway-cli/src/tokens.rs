//! Counting what a model is given, with a real tokenizer.

use serde_json::json;
use skillway::{Server, Tool};

pub const COUNTER: &str = "o200k_base";
/// Bytes that are counted at once. The tokenizer is slow on a very long word, and fails on a longer one.
const PIECE: usize = 32 * 1024;

pub fn of(mut text: &str) -> usize {
    let mut total = 0;
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE));
        total += tiktoken_rs::o200k_base_singleton().encode_ordinary(piece).len();
        text = rest;
    }
    total
}

/// What an agent sends on every turn for tools that it has directly.
pub fn direct(tools: &[Tool]) -> usize {
    let shown =
        |tool: &Tool| json!({"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema});
    tools.iter().map(|tool| of(&shown(tool).to_string())).sum()
}

/// What it sends on every turn for `server`.
pub async fn idle(server: &Server) -> usize {
    let (instructions, tools) = server.idle_prompt().await;
    of(&instructions) + of(&json!(tools).to_string())
}
