//! `[workspaces.NAME]`. A workspace restricts access, so one with a fault or an unknown key cannot be used at all.

use skillway::Workspace;
use skillway::format::Problem;

use super::Config;
use super::table::Table;

pub const KEYS: [&str; 6] = ["include", "allow", "deny", "read_only", "aggregate", "description"];

pub(super) fn read(table: &Table, earlier: &[Workspace]) -> Result<Workspace, Problem> {
    table.strictly(&KEYS)?;
    let tools = |key: &str| match table.patterns(key)? {
        Some(patterns) if patterns.iter().any(|pattern| pattern != "*" && !pattern.contains('.')) => {
            Err(table.fault(key, "must name tools as SKILL.TOOL; `*.TOOL` is that tool of any skill"))
        }
        patterns => Ok(patterns),
    };
    let mut workspace = Workspace::new(table.name());
    if earlier.iter().any(|other| other.name == workspace.name) {
        return Err(
            table.fault("include", format!("is in a second workspace that comes to `{}`; rename one", workspace.name))
        );
    }
    workspace.include = table.patterns("include")?;
    workspace.allow = tools("allow")?;
    workspace.deny = tools("deny")?.unwrap_or_default();
    workspace.read_only = table.boolean("read_only")? == Some(true);
    workspace.aggregate = table.boolean("aggregate")? == Some(true);
    workspace.description = table.text("description")?;
    Ok(workspace)
}

impl Config {
    /// Makes each `deny` that names no server by its key apply to every server. If it named a guidance skill, whoever
    /// edits that skill could lift the denial by renaming it.
    pub fn widen_denials(&self, workspace: &mut Workspace) -> Vec<Problem> {
        let usable = self.servers.iter().map(|server| server.upstream.name.clone());
        let keys: Vec<String> =
            usable.chain(self.unusable.clone()).flat_map(|key| [Workspace::new(&key).name, key]).collect();
        let keys: Vec<&str> = keys.iter().map(String::as_str).chain(["*"]).collect();
        let mut problems = Vec::new();
        for pattern in &mut workspace.deny {
            let mut alone = Workspace::default();
            alone.deny.push(pattern.clone());
            let is_stray = alone.for_skill(&keys).is_some_and(|own| own.deny.is_empty());
            let Some((_, tool)) = pattern.split_once('.').filter(|_| is_stray) else { continue };
            let message = format!(
                "`workspaces.{}.deny` has `{pattern}`, which names no server by its key, so it denies `{tool}` of every server; write SERVER.TOOL",
                workspace.name
            );
            problems.push(
                Problem::warning("config-workspace-unknown", message)
                    .about(&format!("workspaces.{}.deny", workspace.name)),
            );
            *pattern = format!("*.{tool}");
        }
        problems
    }
}

/// Whether `workspace` has no rule at all. It then gives its owner every skill, and other people none.
pub fn says_nothing(workspace: &Workspace) -> bool {
    workspace.include.is_none() && workspace.allow.is_none() && workspace.deny.is_empty() && !workspace.read_only
}

/// What to tell the owner of such a workspace.
pub fn ask_for_include(workspace: &Workspace) -> String {
    format!(
        "[workspaces.{}] does not say what it has; give it an `include`, which is `include = [\"*\"]` for every skill",
        workspace.name
    )
}
