//! The generated skills of `--via skills`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use skillway::Hub;
use skillway_config::agent_files::Wrapped;
use skillway_config::edit::Editor;
use skillway_config::{Config, Invocation};

use super::{Part, Placement, Via, Way, choice, figures, moving};
use crate::assembly::HubOptions;
use crate::install::{self, Change, Generated, SkillFolders, Style};

/// The skills to write, each with its folder. `None` if a server had to stay, so that `editors` are out of date.
pub(super) async fn generate(
    parts: &mut [Part],
    editors: &[Editor; 2],
    invocation: &Invocation,
) -> Result<Option<Vec<(Generated, PathBuf)>>> {
    let mut installs = Vec::new();
    let mut all_have_a_place = true;
    // A project's server may hide the user's of its name, so each config is used by itself.
    for in_project in [false, true] {
        let is_wanted = |part: &Part| {
            part.is_projects() == in_project && part.servers.iter().any(|server| server.way == Way::Skill)
        };
        if !parts.iter().any(is_wanted) {
            continue;
        }
        let mut config = moving::planned_config(editors, None, in_project, invocation)?;
        config.join_agents(invocation, Wrapped::NamedByAWorkspace)?;
        let hub = HubOptions::default().builder(invocation, &config)?.start();
        let mut wanted: Vec<(usize, usize)> = Vec::new();
        for (part_index, part) in parts.iter().enumerate().filter(|(_, part)| is_wanted(part)) {
            let own = part.servers.iter().enumerate().filter(|(_, server)| server.way == Way::Skill);
            wanted.extend(own.map(|(index, _)| (part_index, index)));
        }
        let key_of = |(part, index): &(usize, usize)| parts[*part].servers[*index].key.clone();
        wanted.sort_by_key(key_of);
        let groups: Vec<Vec<(usize, usize)>> =
            wanted.chunk_by(|a, b| key_of(a) == key_of(b)).map(<[_]>::to_vec).collect();
        for group in groups {
            let owners: Vec<(&Part, &Placement)> =
                group.iter().map(|(part, index)| (&parts[*part], &parts[*part].servers[*index])).collect();
            match place(&owners, &hub, in_project, invocation).await {
                Ok(placed) => installs.extend(placed),
                Err(error) => {
                    all_have_a_place = false;
                    for (part, index) in group {
                        choice::fall_back(&mut parts[part].servers[index], Some(format!("{error:#}")), Via::Skills);
                    }
                }
            }
        }
        hub.close().await;
    }
    Ok(all_have_a_place.then_some(installs))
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
            bail!("a script obeys every agent's rules, and one of those takes `{}` away", tool.name);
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
