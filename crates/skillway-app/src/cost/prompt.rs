//! What each agent puts before its model, on every turn, for its MCP servers.
//!
//! The forms were measured on the versions that `interop/package.json` pins, with each agent's
//! default model. `interop/test_tokens.py` compares these estimates with the agents' real requests.

use serde_json::json;
use skillway::Tool;
use skillway::internal::{ServerOverview, shorten};
use skillway_config::clients::Client;
use skillway_config::clients::prompt::PromptStyle;
use skillway_config::clients::rules::prefixes;

/// Characters of a server's instructions that Claude Code keeps, and that Codex shows.
const CLAUDE_CODE_INSTRUCTIONS: usize = 4096;
const CODEX_INSTRUCTIONS: usize = 250;
/// Tokens of the parameter `wait_for_previous`, which Gemini CLI adds to every tool.
const GEMINI_PER_TOOL: usize = 55;
/// Tokens of the three tools that OpenCode adds once a server has resources.
const OPENCODE_RESOURCE_TOOLS: usize = 276;
/// Tokens of pi's `codemode` tool, which it adds once it has a server, and of each server's line.
const PI_CODE_MODE: usize = 490;
const PI_PER_SERVER: usize = 22;

/// One server as an agent has it.
pub struct Connected {
    pub name: String,
    /// With only the tools that the agent's filters leave.
    pub overview: ServerOverview,
    /// Whether its entry has pi declare every tool in full.
    pub is_declared: bool,
}

/// The tokens that `servers` add to each request of `client`.
pub fn tokens_of_servers<'a>(
    style: PromptStyle,
    client: Client,
    servers: impl Iterator<Item = &'a Connected>,
) -> usize {
    let servers: Vec<&Connected> = servers.collect();
    let has_resources = servers.iter().any(|server| server.overview.has_resources);
    let shared = match client {
        Client::OpenCode if has_resources => OPENCODE_RESOURCE_TOOLS,
        Client::Pi if servers.iter().any(|server| !server.is_declared) => PI_CODE_MODE,
        _ => 0,
    };
    shared + servers.iter().map(|server| tokens_of_server(style, client, server)).sum::<usize>()
}

/// The share of one server.
pub fn tokens_of_server(style: PromptStyle, client: Client, server: &Connected) -> usize {
    let overview = &server.overview;
    let prefix = prefixes(client, &server.name).remove(0);
    let name = |tool: &Tool| format!("{prefix}{}", tool.name);
    let in_full = |tool: &Tool| {
        let definition = json!({"name": name(tool), "description": tool.description, "parameters": tool.input_schema});
        super::tokens(&definition.to_string()) + if client == Client::Gemini { GEMINI_PER_TOOL } else { 0 }
    };
    let instructions =
        |limit: usize| super::tokens(&shorten(overview.instructions.as_deref().unwrap_or_default(), limit));
    let is_always_loaded =
        |tool: &Tool| tool.meta.as_ref().and_then(|meta| meta.get("anthropic/alwaysLoad")) == Some(&true.into());
    match (style, client) {
        _ if server.is_declared => overview.tools.iter().map(in_full).sum(),
        (PromptStyle::Schemas, _) => instructions(usize::MAX) + overview.tools.iter().map(in_full).sum::<usize>(),
        (PromptStyle::ToolNames, _) => {
            let each =
                |tool: &Tool| if is_always_loaded(tool) { in_full(tool) } else { super::tokens(&name(tool)) + 1 };
            instructions(CLAUDE_CODE_INSTRUCTIONS) + overview.tools.iter().map(each).sum::<usize>()
        }
        (PromptStyle::Code, Client::Pi) => PI_PER_SERVER,
        (PromptStyle::Code, _) => super::tokens(&format!("- {prefix}")) + instructions(CODEX_INSTRUCTIONS),
    }
}
