//! Counting what a model is given, with a real tokenizer.

pub mod pins;
pub mod prompt;

use std::collections::{HashMap, HashSet};
use std::sync::{LazyLock, Mutex};

use serde::Serialize;
use serde_json::json;
use skillway::format::Digest;
use skillway::internal::lock;
use skillway::{Entry, Hub, Server, Tool};

pub const COUNTER: &str = "o200k_base";
/// Bytes that are counted at once. The tokenizer is slow on a very long word, and fails on a longer one.
const PIECE: usize = 32 * 1024;

/// Texts whose count is remembered, for the dashboard counts the same ones after each change.
const MAX_REMEMBERED: usize = 100_000;

pub fn tokens(text: &str) -> usize {
    static KNOWN: LazyLock<Mutex<HashMap<Digest, usize>>> = LazyLock::new(Mutex::default);
    let key = Digest::of(text);
    let known = || lock(&KNOWN);
    let remembered = known().get(&key).copied();
    remembered.unwrap_or_else(|| {
        let total = count(text);
        let mut known = known();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        *known.entry(key).or_insert(total)
    })
}

fn count(mut text: &str) -> usize {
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
    tools.iter().map(|tool| tokens(&shown(tool).to_string())).sum()
}

/// What it sends on every turn for `server`.
pub async fn idle(server: &Server) -> usize {
    let (instructions, tools) = server.idle_prompt().await;
    tokens(&instructions) + tokens(&json!(tools).to_string())
}

/// What one skill costs.
#[derive(Serialize)]
pub struct Cost {
    pub name: String,
    /// This and the next are those of a server whose tools are known.
    pub tools: Option<usize>,
    pub direct: Option<usize>,
    /// Its share of every turn behind Skillway.
    pub idle: usize,
    pub activated: Option<usize>,
}

/// What `hub` costs on every turn, and the cost of each skill that `is_wanted`. It indexes no server.
pub async fn measure(hub: &Hub, is_wanted: impl Fn(&Entry) -> bool) -> (usize, Vec<Cost>) {
    let catalog = hub.catalog().await;
    let server = Server::new(hub.clone());
    let (_, offered) = server.idle_prompt().await;
    let listing = offered.first().and_then(|tool| tool.description.as_deref()).unwrap_or_default();
    let lines: HashMap<&str, &str> = listing
        .lines()
        .filter_map(|line| Some((line.strip_prefix("- ")?.split(' ').next()?.trim_end_matches(':'), line)))
        .collect();
    let words: HashSet<&str> = listing.split([' ', ',', '\n']).collect();
    let mut skills = Vec::new();
    for entry in catalog.entries().iter().filter(|entry| is_wanted(entry)) {
        // The catalog gives a skill a line, or its name alone, or nothing.
        let listed = lines.get(entry.name()).or_else(|| words.get(entry.name())).map_or(0, |text| tokens(text));
        let is_pinned = |tool: &&Tool| {
            let own = entry.names().find_map(|name| tool.name.strip_prefix(name)?.strip_prefix('_'));
            entry.tools().iter().any(|tool| Some(&*tool.name) == own)
        };
        let pinned: usize = offered.iter().filter(is_pinned).map(|tool| tokens(&json!(tool).to_string())).sum();
        let activated = if entry.is_indexed() { server.activation(entry.name()).await.ok() } else { None };
        let is_counted = entry.server().is_some() && entry.is_indexed();
        skills.push(Cost {
            name: entry.name().to_owned(),
            tools: is_counted.then(|| entry.tools().len()),
            direct: is_counted.then(|| direct(entry.tools())),
            idle: listed + pinned,
            activated: activated.as_deref().map(tokens),
        });
    }
    (idle(&server).await, skills)
}
