//! What each agent puts before its model, on every turn, for its MCP servers.
//!
//! The forms were measured on the versions that `interop/package.json` pins, with each agent's
//! default model. `interop/test_tokens.py` compares these estimates with the agents' real requests.

use serde_json::json;
use skillway::{ServerOverview, Tool, shorten};

use super::Client;
use super::rules::{Rules, prefixes};
use crate::tokens;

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

/// How an agent tells its model about MCP tools.
#[derive(Clone, Copy, PartialEq)]
pub enum PromptStyle {
    /// Every tool's whole definition.
    Schemas,
    /// The tools' names. The model loads a definition when it needs one.
    ToolNames,
    /// A line for each server. The model finds and calls the tools from code.
    Code,
}

/// One server as an agent has it.
pub struct Connected {
    pub name: String,
    /// With only the tools that the agent's filters leave.
    pub overview: ServerOverview,
    /// Whether its entry has pi declare every tool in full.
    pub is_declared: bool,
}

impl PromptStyle {
    /// `None` where we have not measured the agent, or not with these settings.
    pub fn of(client: Client, rules: &Rules) -> Option<Self> {
        match (client, rules.prompt_setting.as_deref()) {
            (Client::Gemini | Client::OpenCode, _) | (Client::ClaudeCode, Some("false" | "0")) => Some(Self::Schemas),
            (Client::ClaudeCode, None | Some("true" | "1")) => Some(Self::ToolNames),
            // Codex sends whole schemas to a model that it does not know, and knows only OpenAI's.
            (Client::Codex, model) if model.is_none_or(|model| model.starts_with("gpt-")) => Some(Self::Code),
            (Client::Pi, _) => Some(Self::Code),
            _ => None,
        }
    }

    /// The tokens that `servers` add to each request of `client`.
    pub fn tokens<'a>(self, client: Client, servers: impl Iterator<Item = &'a Connected>) -> usize {
        let servers: Vec<&Connected> = servers.collect();
        let has_resources = servers.iter().any(|server| server.overview.has_resources);
        let shared = match client {
            Client::OpenCode if has_resources => OPENCODE_RESOURCE_TOOLS,
            Client::Pi if servers.iter().any(|server| !server.is_declared) => PI_CODE_MODE,
            _ => 0,
        };
        shared + servers.iter().map(|server| self.tokens_of_server(client, server)).sum::<usize>()
    }

    /// The share of one server.
    pub fn tokens_of_server(self, client: Client, server: &Connected) -> usize {
        let overview = &server.overview;
        let prefix = prefixes(client, &server.name).remove(0);
        let name = |tool: &Tool| format!("{prefix}{}", tool.name);
        let in_full = |tool: &Tool| {
            let definition =
                json!({"name": name(tool), "description": tool.description, "parameters": tool.input_schema});
            tokens::of(&definition.to_string()) + if client == Client::Gemini { GEMINI_PER_TOOL } else { 0 }
        };
        let instructions =
            |limit: usize| tokens::of(&shorten(overview.instructions.as_deref().unwrap_or_default(), limit));
        let is_always_loaded =
            |tool: &Tool| tool.meta.as_ref().and_then(|meta| meta.get("anthropic/alwaysLoad")) == Some(&true.into());
        match (self, client) {
            _ if server.is_declared => overview.tools.iter().map(in_full).sum(),
            (Self::Schemas, _) => instructions(usize::MAX) + overview.tools.iter().map(in_full).sum::<usize>(),
            (Self::ToolNames, _) => {
                let each =
                    |tool: &Tool| if is_always_loaded(tool) { in_full(tool) } else { tokens::of(&name(tool)) + 1 };
                instructions(CLAUDE_CODE_INSTRUCTIONS) + overview.tools.iter().map(each).sum::<usize>()
            }
            (Self::Code, Client::Pi) => PI_PER_SERVER,
            (Self::Code, _) => tokens::of(&format!("- {prefix}")) + instructions(CODEX_INSTRUCTIONS),
        }
    }
}
