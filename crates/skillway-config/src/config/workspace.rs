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
        return Err(table.fault(
            "include",
            format!("is in a workspace whose name becomes `{}`, as another's does; rename one", workspace.name),
        ));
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
    /// Each pattern under `deny` that names no server by its key, with its `TOOL` part.
    pub fn stray_denials<'a>(&self, workspace: &'a Workspace) -> Vec<(&'a str, &'a str)> {
        let usable = self.servers.iter().map(|server| server.upstream.name.clone());
        let keys: Vec<String> =
            usable.chain(self.unusable.clone()).flat_map(|key| [Workspace::new(&key).name, key]).collect();
        let keys: Vec<&str> = keys.iter().map(String::as_str).chain(["*"]).collect();
        let is_stray = |pattern: &&String| {
            let mut alone = Workspace::default();
            alone.deny.push((*pattern).clone());
            alone.for_skill(&keys).is_some_and(|own| own.deny.is_empty())
        };
        workspace
            .deny
            .iter()
            .filter(is_stray)
            .filter_map(|pattern| Some((pattern.as_str(), pattern.split_once('.')?.1)))
            .collect()
    }

    /// `workspace` as other people get it, and a warning for each way in which that differs from what is written.
    ///
    /// A stray denial applies to every server. If it named a guidance skill, whoever edits that skill could otherwise lift
    /// the denial by renaming it.
    pub fn for_others(&self, workspace: &Workspace) -> (Workspace, Vec<Problem>) {
        let mut narrowed = workspace.clone();
        let mut problems = Vec::new();
        for (pattern, tool) in self.stray_denials(workspace) {
            let key = format!("workspaces.{}.deny", workspace.name);
            let message = format!(
                "`{key}` has `{pattern}`, which names no server by its key, so it denies `{tool}` of every server; write it as SERVER.TOOL"
            );
            problems.push(Problem::warning("config-workspace-unknown", message).about(&key));
            narrowed.deny.retain(|own| own != pattern);
            narrowed.deny.push(format!("*.{tool}"));
        }
        if says_nothing(workspace) {
            narrowed.include = Some(Vec::new());
            let message = format!("{}. Until then it has none", ask_for_include(workspace));
            problems.push(Problem::warning("config-workspace-empty", message));
        }
        (narrowed, problems)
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
