//! A choice of skills, with some of their tools filtered out.

use rmcp::model::Tool;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::any_matches;
use crate::schema::marks::is_read_only;

/// A filter over a [`Catalog`](crate::Catalog), which [`Hub::within`](crate::Hub::within) applies.
///
/// Each list takes `*` and `?` as wildcards. A skill matches by any of its names: its own, that
/// of the server it guides, and that server's key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Workspace {
    /// A valid skill name in ASCII, for it stands in URLs and names the aggregate skill.
    pub name: String,
    /// If given, only these skills exist.
    pub include: Option<Vec<String>>,
    /// If given, only these tools exist, each as `SKILL.TOOL`.
    pub allow: Option<Vec<String>>,
    /// These tools do not exist, whatever `allow` says.
    pub deny: Vec<String>,
    /// Whether only the tools that are marked read-only exist.
    pub read_only: bool,
    /// Whether its servers are exported as one skill.
    pub aggregate: bool,
    /// The description of that skill.
    pub description: Option<String>,
}

/// Workspaces of which any one is enough to let a skill or a tool through.
pub(crate) type Choice = Vec<Workspace>;

impl Workspace {
    /// A workspace that filters nothing, named by a slug of `name`.
    pub fn new(name: &str) -> Self {
        Self { name: skillway_format::slug(name).unwrap_or_else(|| "workspace".to_owned()), ..Self::default() }
    }

    /// This workspace narrowed to one skill, which is known by any of `names`. The result filters that skill's tools in
    /// the same way under each name. `None` if the skill is not a member.
    #[doc(hidden)]
    pub fn for_skill(&self, names: &[&str]) -> Option<Self> {
        let is_member = |include: &Vec<String>| names.iter().any(|name| any_matches(include, name));
        let own = |patterns: &Vec<String>| -> Vec<String> {
            patterns.iter().flat_map(|pattern| tool_parts(pattern, names)).map(|tool| format!("*.{tool}")).collect()
        };
        self.include.as_ref().is_none_or(is_member).then(|| Self {
            allow: self.allow.as_ref().map(own),
            deny: own(&self.deny),
            read_only: self.read_only,
            ..Self::default()
        })
    }

    pub(crate) fn filters_tools(&self) -> bool {
        self.allow.is_some() || !self.deny.is_empty() || self.read_only
    }

    /// Whether the patterns, as [`for_skill`](Self::for_skill) left them, let a tool of this name through.
    pub(crate) fn allows_name(&self, tool: &str) -> bool {
        let matches = |patterns: &Vec<String>| {
            patterns
                .iter()
                .flat_map(|pattern| tool_parts(pattern, &[""]))
                .any(|part| WildMatch::new(part).matches(tool))
        };
        self.allow.as_ref().is_none_or(matches) && !matches(&self.deny)
    }

    pub(crate) fn allows(&self, tool: &Tool) -> bool {
        self.allows_name(&tool.name) && (!self.read_only || is_read_only(tool))
    }
}

/// The `TOOL` of `pattern`, if its `SKILL` matches one of `names`. Both may hold dots, so each
/// dot is tried. A pattern without one is about any skill's tools.
pub(crate) fn tool_parts<'a>(pattern: &'a str, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let splits = pattern.match_indices('.').map(|(at, _)| (&pattern[..at], &pattern[at + 1..]));
    let splits = splits.chain((!pattern.contains('.')).then_some(("*", pattern)));
    splits.filter(|(skill, _)| names.iter().any(|name| WildMatch::new(skill).matches(name))).map(|(_, tool)| tool)
}
