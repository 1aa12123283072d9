//! The generated skills of `--via skills`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use skillway::Hub;
use skillway_config::agent_files::Wrapped;
use skillway_config::edit::Editor;
use skillway_config::{Config, Invocation};

use super::decision::{Decision, Decisions, servers};
use super::{Part, Placement, Via, Way, figures, moving};
use crate::assembly::HubOptions;
use crate::install::{self, Change, Generated, SkillFolders, Style};

/// The skills to write, each with its folder; and the servers that have to stay, since their skills cannot be written.
pub(super) async fn generate(
    parts: &[Part],
    editors: &[Editor; 2],
    invocation: &Invocation,
) -> Result<(Vec<(Generated, PathBuf)>, Decisions)> {
    let mut installs = Vec::new();
    let mut failures = Decisions::new();
    // A project's server may hide the user's of its name, so each config is used by itself.
    for in_project in [false, true] {
        let mut wanted: Vec<_> = servers(parts)
            .filter(|(_, part, server)| part.is_projects() == in_project && server.way == Way::Skill)
            .collect();
        if wanted.is_empty() {
            continue;
        }
        let mut config = moving::planned_config(editors, None, in_project, invocation)?;
        config.join_agents(invocation, Wrapped::NamedByAWorkspace)?;
        let hub = HubOptions::default().builder(invocation, &config)?.start();
        wanted.sort_by_key(|(.., server)| &server.key);
        for same_key in wanted.chunk_by(|(.., first), (.., second)| first.key == second.key) {
            let owners: Vec<_> = same_key.iter().map(|(_, part, server)| (*part, *server)).collect();
            match place(&owners, &hub, in_project, invocation).await {
                Ok(placed) => installs.extend(placed),
                Err(error) => failures.extend(
                    same_key.iter().map(|(at, ..)| (*at, Decision::FallBack(Via::Skills, Some(format!("{error:#}"))))),
                ),
            }
        }
        hub.close().await;
    }
    Ok((installs, failures))
}

/// The skill of one server, for each folder that the agents in `owners` need it in.
async fn place(
    owners: &[(&Part, &Placement)],
    hub: &Hub,
    in_project: bool,
    invocation: &Invocation,
) -> Result<Vec<(Generated, PathBuf)>> {
    let key = owners.first().and_then(|(_, server)| server.key.as_deref()).unwrap_or_default();
    let entry = hub.catalog().await.resolve(key)?.clone();
    for (part, server) in owners {
        let had =
            figures::connected(server, &part.section).map(|connected| connected.overview.tools).unwrap_or_default();
        let is_hidden = |name: &str| entry.tools().iter().all(|tool| tool.name != name);
        if let Some(tool) = had.iter().find(|tool| entry.is_indexed() && is_hidden(&tool.name)) {
            bail!("a skill's script obeys the rules of all agents, and one of those rules denies `{}`", tool.name);
        }
    }
    let agents = invocation.agents(&Config::default())?;
    let chosen: Vec<_> = owners.iter().filter_map(|(part, _)| agents.get(part.section.client.id())).collect();
    let skill = install::generate(invocation, hub, entry.name(), &Style::default()).await?;
    let skill_folders = SkillFolders::new(invocation)?;
    let mut installs = Vec::new();
    for (folder, _) in install::places_for(&skill, &chosen, &agents, in_project.then_some(&*invocation.here))? {
        if skill_folders.check(&skill, &folder)? != Change::Unchanged {
            installs.push((skill.clone(), folder));
        }
    }
    Ok(installs)
}
