//! What a skill's tools and prompts are called where they are offered as MCP's own.

use super::safe_name;
use crate::limits::MAX_TOOL_NAME;

/// What a registered skill's tools and prompts are called over MCP.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Naming {
    Own,
    /// `SKILL_TOOL`
    Prefixed,
    /// `SKILL__TOOL`, as the agents that call tools from code join the two.
    LikeAgents,
}

impl Naming {
    pub fn of(self, skill: &str, item: &str) -> String {
        match self {
            Self::Own => item.to_owned(),
            Self::Prefixed => safe_name(&format!("{}_{item}", skill.replace(':', "_")), MAX_TOOL_NAME),
            Self::LikeAgents => safe_name(&format!("{skill}__{item}"), MAX_TOOL_NAME),
        }
    }
}
