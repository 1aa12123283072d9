//! Finding what is wrong with the user's setup. `doctor` runs every check, and the dashboard those that start nothing.

pub mod refresh;
mod written_secrets;

use std::path::Path;

use anyhow::Result;
use futures::future::join_all;
use itertools::Itertools;
use skillway::format::Problem;
use skillway::format::Severity;
use skillway::{Catalog, Hub};
use skillway_config::clients::Client;
use skillway_config::tokens::{self, Tokens};
use skillway_config::{Config, Invocation};
use skillway_embeddings::Model;

use crate::assembly::{HubOptions, search_model};
use crate::consent::tools;
use crate::install::{self, InstallState, Origins};
use crate::report::{Reporter, count};
use crate::setup::drift;
use crate::{daemon, history};

pub struct Finding {
    pub subject: String,
    /// `None` where all is well.
    pub severity: Option<Severity>,
    pub message: String,
}

fn finding(subject: impl Into<String>, outcome: Result<String, String>) -> Finding {
    let severity = outcome.is_err().then_some(Severity::Error);
    Finding { subject: subject.into(), severity, message: outcome.unwrap_or_else(|fault| fault) }
}

/// Runs every check. It starts each server.
pub async fn diagnose(invocation: &Invocation, reporter: &dyn Reporter) -> Result<Vec<Finding>> {
    let file = invocation.config_file()?;
    let places = invocation.places()?;
    let mut findings = match invocation.config() {
        Err(error) => vec![finding("config", Err(format!("{error:#}")))],
        Ok(config) => {
            let found = if file.exists() || config.has_entries {
                let files = config.files.iter().filter(|(file, _)| file.exists());
                files.map(|(file, _)| file.display().to_string()).join(", ")
            } else {
                format!("none yet, which is fine; its place is {}", file.display())
            };
            reporter.progress("Starting each server…");
            let all =
                async |hub: &Hub| Ok(examine(hub).await.into_iter().chain(installs(invocation, hub, reporter).await));
            let examined = HubOptions { refreshing: Some(Vec::new()), ..HubOptions::default() }
                .run(invocation, reporter, all)
                .await?;
            std::iter::once(finding("config", Ok(found))).chain(examined).collect()
        }
    };
    // A config that cannot be read has been reported.
    if let Ok(config) = invocation.config() {
        findings.extend(of_tools(&config));
        findings.extend(written_secrets::findings(&config, &file));
        findings.extend(of_agents(invocation).await);
    }
    let model = Model::in_cache(&places.cache);
    let search = model.verify().map(|is_present| search_model::describe(&model, is_present));
    findings.push(finding("search", search.map_err(|error| error.to_string())));
    findings.push(finding("cache", writable(&places.cache)));
    let history = history::verify(&places.history()).map(|()| places.history().display().to_string());
    findings.push(finding("history", history.map_err(|error| format!("{error:#}"))));
    findings.extend(invocation.config().ok().into_iter().flat_map(|config| of_tokens(invocation, &config)));
    let daemon = daemon::status(&places.state).await;
    let daemon = daemon.map(|status| {
        status.map_or_else(
            || "not running; `skillway call` starts it".to_owned(),
            |status| format!("process {}", status.pid),
        )
    });
    findings.push(finding(
        "daemon",
        daemon.map_err(|error| {
            format!("cannot be reached ({error}), so `skillway call` keeps no state; is this a sandbox?")
        }),
    ));
    Ok(findings)
}

/// Starts each server, which tests its variables, its command, its address and its login at once.
async fn examine(hub: &Hub) -> Vec<Finding> {
    let catalog = hub.catalog().await;
    let servers = catalog.entries().iter().filter_map(|entry| Some((entry.name(), entry.server()?)));
    let started = servers.map(|(skill, server)| async move {
        finding(
            format!("server {server}"),
            hub.refresh(skill).await.map(|entry| count(entry.tools().len(), "tool")).map_err(|error| error.to_string()),
        )
    });
    let mut findings = join_all(started).await;
    findings.extend(of_catalog(&*hub.catalog().await));
    findings
}

/// How each server's tools differ from those that were first seen or last approved.
pub fn of_tools(config: &Config) -> Vec<Finding> {
    let finding = |(server, changes): (&skillway_config::Server, Vec<skillway::ToolChange>)| {
        let name = &server.upstream.name;
        let effect = if server.upstream.tool_lock.is_enforced {
            "these are withheld until"
        } else {
            "these differ from what was first seen; to accept them, run"
        };
        let message = format!("{effect} `skillway approve {name}`\n{}", tools::describe(&changes));
        Finding { subject: format!("tools {name}"), severity: Some(Severity::Warning), message }
    };
    tools::changed(config).into_iter().map(finding).collect()
}

/// A file of tokens that cannot be read, and tokens for workspaces that are gone.
pub fn of_tokens(invocation: &Invocation, config: &Config) -> Vec<Finding> {
    let all = match tokens::file(invocation, config).and_then(|file| Tokens::read(&file)) {
        Ok(all) => all.tokens,
        Err(error) => return vec![finding("tokens", Err(format!("{error:#}")))],
    };
    let named = all.iter().flat_map(|token| token.workspaces.iter().map(move |workspace| (&token.name, workspace)));
    let stray = named.filter(|(_, workspace)| *workspace != "*" && config.workspace(workspace).is_err());
    let warning = |(token, workspace)| Finding {
        subject: "tokens".to_owned(),
        severity: Some(Severity::Warning),
        message: format!(
            "`{token}` names the workspace `{workspace}`, which the config does not have; `skillway token revoke {token}` ends it"
        ),
    };
    stray.map(warning).collect()
}

/// What has changed in the agents' files since `setup`. A named config has nothing to do with those.
pub async fn of_agents(invocation: &Invocation) -> Vec<Finding> {
    if invocation.named_config.is_some() {
        return Vec::new();
    }
    let warning = |(client, message): (Option<Client>, String)| Finding {
        subject: client.map_or_else(|| "agents".to_owned(), |client| format!("agent {}", client.id())),
        severity: Some(Severity::Warning),
        message,
    };
    match drift::findings(invocation).await {
        Ok(drifted) => drifted.into_iter().map(warning).collect(),
        Err(error) => vec![finding("agents", Err(format!("{error:#}")))],
    }
}

/// The installed skills that are older than their sources. One that the user has edited is not reported.
async fn installs(invocation: &Invocation, hub: &Hub, reporter: &dyn Reporter) -> Vec<Finding> {
    // A hub that is narrowed to one workspace cannot judge what was installed from another.
    let mut origins =
        if invocation.workspace.is_none() { Origins::beside(invocation, hub) } else { Origins::default() };
    let mut findings = Vec::new();
    for installed in install::inventory(invocation, reporter).unwrap_or_default() {
        let state = origins.state(&installed).await;
        findings.extend(matches!(state, InstallState::Outdated(_) | InstallState::SourceGone(_)).then(|| Finding {
            subject: format!("installed {}", installed.name),
            severity: Some(Severity::Warning),
            message: format!("{} in {}: {}", state.word(), installed.folder.display(), state.detail()),
        }));
    }
    origins.close().await;
    findings
}

/// Whether `problem` is a slip in a skill that was worked around, and so needs nothing from the user.
pub fn is_repair(problem: &Problem) -> bool {
    let other_kinds = ["config-", "cache-", "tool-", "pin-", "guide-", "source-", "skills-"];
    problem.severity != Severity::Error && !other_kinds.iter().any(|kind| problem.code.starts_with(kind))
}

/// The number of skills, and then each problem. A large collection has hundreds of repairs, so those are only counted.
pub fn of_catalog(catalog: &Catalog) -> Vec<Finding> {
    let (repairs, faults): (Vec<_>, Vec<_>) = catalog.problems().iter().partition(|problem| is_repair(problem));
    let repaired = if repairs.is_empty() {
        String::new()
    } else {
        format!(", with {} that `skillway list` shows", count(repairs.len(), "warning"))
    };
    let faults = faults.into_iter().map(|problem| Finding {
        subject: problem.code.to_owned(),
        severity: Some(problem.severity),
        message: problem.to_string(),
    });
    std::iter::once(finding(
        "skills",
        Ok(format!("{} loaded, counting each server as one{repaired}", catalog.entries().len())),
    ))
    .chain(faults)
    .collect()
}

fn writable(folder: &Path) -> Result<String, String> {
    let written = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    written.map(|_| folder.display().to_string()).map_err(|error| {
        format!("{} cannot be written ({error}); make it writable, or set SKILLWAY_HOME", folder.display())
    })
}
