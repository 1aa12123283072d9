//! What would stop working without an entry of the config. Each dependent is told in one sentence.

use itertools::Itertools;
use skillway::Catalog;
use skillway_config::tokens::{self, Tokens};
use skillway_config::{Config, Invocation, Skills, is_same_name};

use crate::install::{self, Installed};
use crate::report::Log;

/// Those of the server, package or source of skills `name`. With a `catalog`, the skills that need it are among them.
pub fn of_entry(invocation: &Invocation, config: &Config, catalog: Option<&Catalog>, name: &str) -> Vec<String> {
    let is_its = |server: &&skillway_config::Server| {
        is_same_name(&server.upstream.name, name) || server.package.as_deref() == Some(name)
    };
    let servers: Vec<_> = config.servers.iter().filter(is_its).collect();
    let entries = || catalog.into_iter().flat_map(Catalog::entries);
    let mut skills: Vec<String> = servers.iter().map(|server| server.upstream.skill_name()).collect();
    match config.folders.iter().find(|(own, _)| own == name) {
        Some((_, Skills::Folder(root))) => {
            let inside =
                entries().filter(|entry| entry.origin().folder().is_some_and(|folder| folder.starts_with(root)));
            skills.extend(inside.map(|entry| entry.name().to_owned()));
        }
        Some((_, Skills::Package(package))) => {
            skills.extend(
                package.locked.iter().flat_map(|locked| locked.skills.values()).map(|skill| skill.name.clone()),
            );
        }
        _ => {}
    }
    let is_among = |name: &str| skills.iter().any(|skill| is_same_name(skill, name));

    let mut found = Vec::new();
    for server in &servers {
        let agents = server.agents.iter().flatten().join(", ");
        found.extend(
            (!agents.is_empty())
                .then(|| format!("These agents reach `{}` through Skillway: {agents}.", server.upstream.name)),
        );
    }
    for workspace in &config.workspaces {
        let members = workspace.include.iter().flatten().filter(|member| is_among(member));
        found.extend(members.map(|member| format!("The workspace `{}` has `{member}` as a member.", workspace.name)));
        let denials =
            workspace.deny.iter().filter(|rule| rule.split_once('.').is_some_and(|(skill, _)| is_among(skill)));
        found.extend(
            denials.map(|rule| format!("The workspace `{}` denies `{rule}`, and that rule stays.", workspace.name)),
        );
    }
    for entry in entries().filter(|entry| !is_among(entry.name())) {
        let workflows = entry.tools().iter().filter_map(|tool| entry.workflow(&tool.name));
        let mut needed =
            entry.needs().iter().map(|need| &need.server).chain(workflows.flat_map(|workflow| &workflow.servers));
        found.extend(
            needed
                .find(|server| is_among(server))
                .map(|server| format!("The skill `{}` uses `{server}`.", entry.name())),
        );
    }
    found.extend(installs(invocation, |installed| {
        let record = &installed.record;
        let publisher = record.published.as_deref().and_then(|published| published.split(':').next());
        let has_as_member =
            |skill: &String| record.workspace.is_some() && record.files.contains_key(&format!("references/{skill}.md"));
        is_among(&record.skill) || publisher.is_some_and(is_among) || skills.iter().any(has_as_member)
    }));
    found
}

/// Those of the workspace `name`.
pub fn of_workspace(invocation: &Invocation, config: &Config, name: &str) -> Vec<String> {
    let tokens = tokens::file(invocation, config).and_then(|file| Tokens::read(&file)).unwrap_or_default().tokens;
    let tokens = tokens.iter().filter(|token| token.workspaces.iter().any(|own| is_same_name(own, name)));
    let is_its = |installed: &Installed| installed.record.workspace.as_ref().is_some_and(|own| is_same_name(own, name));
    tokens.map(|token| format!("The token `{}` reaches it.", token.name)).chain(installs(invocation, is_its)).collect()
}

fn installs(invocation: &Invocation, is_dependent: impl Fn(&Installed) -> bool) -> Vec<String> {
    let all = install::inventory(invocation, &Log).unwrap_or_default().into_iter();
    let of_this_config = all.filter(|installed| installed.origin.named_config == invocation.named_config);
    let describe =
        |installed: Installed| format!("The installed skill {} is made from it.", installed.folder.display());
    of_this_config.filter(is_dependent).map(describe).collect()
}
