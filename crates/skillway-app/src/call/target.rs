//! Which server a call is for, and what the workspace leaves of it.

use anyhow::Result;
use skillway::{Error, Hub, ToolCall, Workspace};
use skillway_config::{Config, Invocation, Usage};

use crate::assembly::HubOptions;
use crate::report::Reporter;

/// The server's key, and its filter. The config alone answers wherever it can.
pub async fn find(
    invocation: &Invocation,
    config: &Config,
    skill: &str,
    call: &mut ToolCall,
    reporter: &dyn Reporter,
) -> Result<(String, Option<Workspace>)> {
    let workspace = invocation.chosen_workspace(config)?;
    let filter = |names: &[&str]| {
        let outside = || Error::UnknownSkill { name: names[0].to_owned(), suggestion: None, filtered: true };
        workspace.map(|workspace| workspace.for_skill(names).ok_or_else(outside)).transpose()
    };
    let name = if skill == "*" { call.tool.split_once('.').map_or(skill, |(name, _)| name) } else { skill };
    if let Some(server) = config.server(name).map(|server| &server.upstream)
        && workspace.is_none_or(|workspace| config.folders.is_empty() || names_only_servers(workspace, config))
    {
        return Ok((server.name.clone(), filter(&[&server.skill_name(), &server.name])?));
    }

    // The name, or the workspace, may mean a guidance skill. Only the full catalog can tell that from a mistake.

    let skill = config.server(name).map_or_else(|| skill.to_owned(), |server| server.upstream.skill_name());
    let resolve = async |hub: &Hub| {
        Ok(if skill == "*" { hub.owner_of(&call.tool).await? } else { hub.catalog().await.resolve(&skill)?.clone() })
    };
    let entry = HubOptions::default().run(invocation, reporter, resolve).await?;
    let bare = entry.names().find_map(|name| call.tool.strip_prefix(name)?.strip_prefix('.'));
    call.tool = bare.unwrap_or(&call.tool).to_owned();
    let no_tools =
        || Usage(format!("the skill `{0}` has no tools; `skillway show {0}` prints its instructions", entry.name()));
    Ok((entry.server().ok_or_else(no_tools)?.to_owned(), filter(&entry.aliases())?))
}

fn names_only_servers(workspace: &Workspace, config: &Config) -> bool {
    let tools = workspace.allow.iter().flatten().chain(&workspace.deny).filter_map(|pattern| pattern.split('.').next());
    let mut skills = workspace.include.iter().flatten().map(String::as_str).chain(tools);
    skills.all(|name| name == "*" || config.server(name).is_some())
}
