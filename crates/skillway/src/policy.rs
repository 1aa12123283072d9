//! What the user allows of a skill's tools.

use std::time::Duration;

use wildmatch::WildMatch;

use crate::limits::DEFAULT_CALL_TIMEOUT;

/// Rules for one skill's tools. Each list holds tool names, with `*` and `?` as wildcards.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolPolicy {
    /// If given, only these tools exist.
    pub allow: Option<Vec<String>>,
    /// These tools do not exist, whatever `allow` says.
    pub deny: Vec<String>,
    /// These are also offered as MCP tools of their own.
    pub pin: Vec<String>,
    /// These need a person's yes for each call.
    pub confirm: Vec<String>,
    /// How long a call may take.
    pub call_timeout: Duration,
}

impl ToolPolicy {
    pub(crate) const OPEN: Self = Self {
        allow: None,
        deny: Vec::new(),
        pin: Vec::new(),
        confirm: Vec::new(),
        call_timeout: DEFAULT_CALL_TIMEOUT,
    };

    pub(crate) fn allows(&self, tool: &str) -> bool {
        self.allow.as_ref().is_none_or(|allow| any_matches(allow, tool)) && !any_matches(&self.deny, tool)
    }
}

impl Default for ToolPolicy {
    fn default() -> Self {
        Self::OPEN
    }
}

pub(crate) fn any_matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(name))
}
