//! The names of Skillway's own five tools. No registered tool may take one, and another Skillway has them too.

/// In the order in which they are listed.
pub(crate) const NAMES: [&str; 5] =
    ["activate_skill", "search_skills", "read_skill_file", "call_tool", "call_read_only_tool"];

/// Whether the tool `name` gives out a skill's files.
pub(crate) fn gives_files(name: &str) -> bool {
    ["activate_skill", "read_skill_file"].contains(&name)
}
