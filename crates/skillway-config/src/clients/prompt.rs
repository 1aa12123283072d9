//! How each agent tells its model about MCP tools.

use super::Client;
use super::rules::Rules;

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
}
