//! What installing has to know about packages: their names, their versions of a skill for each agent, and a project's lock.

use std::path::{Path, PathBuf};

use anyhow::Result;
use skillway::Hub;
use skillway_config::lock::{Lock, LockedInstall};
use skillway_config::places::real;
use skillway_config::{Config, Invocation, Skills};

use super::{Generated, Installed, Origins, Style, generate};
use crate::assembly::package_contents::skills::skill_in;
use crate::report::Reporter;

/// `names`, with the skills and servers of a package in place of its name. The name of any other source of skills counts
/// only if no skill has it.
pub(super) async fn spread(invocation: &Invocation, hub: &Hub, names: &[String]) -> Result<Vec<String>> {
    let config = Config::load(invocation)?;
    let places = invocation.places()?;
    let catalog = hub.catalog().await;
    let mut spread = Vec::new();
    for name in names {
        let is_skill = catalog.resolve(name).is_ok();
        let has_folder = |folder: &Path| match config.folders.iter().find(|(own, _)| own == name) {
            Some((_, Skills::Package(own))) if !own.is_only_skills || !is_skill => {
                skill_in(&config, &places, folder).is_some_and(|(package, _)| package.name == *name)
            }
            Some((_, Skills::Folder(root))) => !is_skill && folder.starts_with(root),
            _ => false,
        };
        let has_server = |key: &str| config.server(key).is_some_and(|server| server.package.as_ref() == Some(name));
        let members = catalog
            .entries()
            .iter()
            .filter(|entry| entry.origin().folder().is_some_and(has_folder) || entry.server().is_some_and(has_server));
        let members: Vec<String> = members.map(|entry| entry.name().to_owned()).collect();
        spread.extend(if members.is_empty() { vec![name.clone()] } else { members });
    }
    Ok(spread)
}

/// Tells each of `skills` its package, and generates its versions for particular agents.
pub(super) async fn complete(
    invocation: &Invocation,
    hub: &Hub,
    skills: &mut [Generated],
    style: &Style,
    reporter: &dyn Reporter,
) -> Result<()> {
    let config = Config::load(invocation)?;
    let places = invocation.places()?;
    let project = invocation.project_file();
    let catalog = hub.catalog().await;
    let mut origins = Origins::default();
    for skill in skills {
        let Ok(entry) = catalog.resolve(&skill.record.skill) else {
            // The lock has no place for an aggregate that the config does not ask for.
            skill.is_projects = config.workspace(&skill.record.skill).is_ok_and(|workspace| workspace.aggregate)
                && config
                    .entries
                    .iter()
                    .any(|own| own.is_project && own.section == "workspaces" && own.key == skill.record.skill);
            continue;
        };
        let locked = entry.origin().folder().and_then(|folder| skill_in(&config, &places, folder));
        let server = entry.server().and_then(|key| config.server(key));
        skill.record.package = locked.map(|(package, _)| package.name.clone()).or_else(|| server?.package.clone());
        let is_in_project = |folder: &Path| {
            project.as_deref().and_then(Path::parent).is_some_and(|project| folder.starts_with(project))
        };
        skill.is_projects = match server.map(|server| &server.file).or(locked.map(|(package, _)| &package.file)) {
            Some(file) => Some(file) == project.as_ref(),
            None => config.folders.iter().any(|(_, own)| matches!(own, Skills::Folder(root) if is_in_project(root) && entry.origin().folder().is_some_and(|folder| folder.starts_with(root)))),
        };
        for agent in locked.iter().flat_map(|(_, locked)| locked.copies.keys()) {
            let for_agent = Invocation { agent: Some(agent.clone()), ..invocation.clone() };
            let mut version = generate(&for_agent, &origins.hub(&for_agent)?, skill.record.source(), style).await?;
            version.record.package.clone_from(&skill.record.package);
            version.record.version_for = Some(agent.clone());
            skill.versions.push(version);
        }
        let names_its_root = skill
            .exported
            .files
            .values()
            .any(|file| crate::report::as_text(&file.bytes).is_some_and(|text| text.contains("PLUGIN_ROOT}")));
        if locked.is_some() && names_its_root {
            reporter.note(&format!(
                "`{}` refers to files in its plugin's folder, which an installed copy cannot find. They work through `skillway serve`.",
                skill.record.skill
            ));
        }
    }
    origins.close().await;
    Ok(())
}

impl Generated {
    /// The version for a folder that these `agents` read. Agents that have different versions share the general one.
    pub(super) fn version_for(&self, agents: &[&str]) -> &Self {
        let own =
            |agent: &&str| self.versions.iter().find(|version| version.record.version_for.as_deref() == Some(agent));
        let all_have = |version: &&Self| {
            agents.iter().all(|agent| own(agent).is_some_and(|own| own.record.files == version.record.files))
        };
        agents.first().and_then(own).filter(all_have).unwrap_or(self)
    }
}

/// The project's config, if `folder` is that project's top.
fn project_at(invocation: &Invocation, folder: &Path) -> Option<PathBuf> {
    invocation.project_file().filter(|file| file.parent().is_some_and(|project| real(project) == real(folder)))
}

/// The entry for the project's lock, if `skill` belongs there. It is keyed by the name of the skill's folder.
pub(super) fn for_lock(skill: &Generated) -> Option<(String, LockedInstall)> {
    let record = &skill.record;
    let install = LockedInstall {
        skill: record.source().clone(),
        agents: Vec::new(),
        workspace: record.workspace.clone(),
        full_docs: record.style.full_docs,
    };
    (skill.is_projects && record.style.endpoint.is_none()).then(|| (skill.exported.name.clone(), install))
}

/// Records in the project's lock that `installs` are there for these `agents` too.
pub(super) fn lock_installs(
    invocation: &Invocation,
    installs: Vec<(String, LockedInstall)>,
    agents: &[String],
) -> Result<()> {
    let Some(file) = project_at(invocation, &invocation.here).filter(|_| !installs.is_empty()) else { return Ok(()) };
    Lock::edit(&file, &invocation.places()?.state, |lock| {
        for (folder, mut install) in installs {
            install.agents = lock
                .installs
                .remove(&folder)
                .into_iter()
                .flat_map(|old| old.agents)
                .chain(agents.iter().cloned())
                .collect();
            install.agents.sort();
            install.agents.dedup();
            lock.installs.insert(folder, install);
        }
    })
}

/// Takes the `removed` installs out of the project's lock.
pub fn unlock_installs(invocation: &Invocation, removed: &[&Installed]) -> Result<()> {
    let Some(file) = project_at(invocation, &invocation.here) else { return Ok(()) };
    Lock::edit(&file, &invocation.places()?.state, |lock| {
        for installed in removed.iter().filter(|installed| installed.project.as_ref() == Some(&invocation.here)) {
            lock.installs
                .entry(installed.name.clone())
                .and_modify(|own| own.agents.retain(|agent| !installed.agents.contains(agent)));
        }
        lock.installs.retain(|_, install| !install.agents.is_empty());
    })
}
