//! `skillway doctor`

use std::path::Path;

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Value, json};
use skillway::format::Severity;
use skillway::{Catalog, Hub};

use crate::clients::Client;
use crate::config::Config;
use crate::context::Context;
use crate::exit::Exit;
use crate::gateway::bearer::{self, Tokens};
use crate::install::{self, Origins, State};
use crate::model::Model;
use crate::output::{self, count};
use crate::setup::drift;
use crate::{daemon, history};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Finding {
    subject: String,
    /// `None` where all is well.
    severity: Option<Severity>,
    message: String,
}

fn finding(subject: impl Into<String>, outcome: Result<String, String>) -> Finding {
    let severity = outcome.is_err().then_some(Severity::Error);
    Finding { subject: subject.into(), severity, message: outcome.unwrap_or_else(|fault| fault) }
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let (file, places) = (context.config_file()?, context.places()?);
    let mut findings = match context.config() {
        Err(error) => vec![finding("config", Err(format!("{error:#}")))],
        Ok(config) => {
            let found = if file.exists() || config.has_entries {
                let files = config.files.iter().filter(|(file, _)| file.exists());
                files.map(|(file, _)| file.display().to_string()).collect::<Vec<_>>().join(", ")
            } else {
                format!("there is none at {}, so the agents' own skill folders are used", file.display())
            };
            output::progress("Starting each server…");
            let all = async |hub: &Hub| Ok(examine(hub).await.into_iter().chain(installs(context, hub).await));
            let examined = Context { refreshing: Some(Vec::new()), ..context.clone() }.with_hub(all).await?;
            std::iter::once(finding("config", Ok(found))).chain(examined).collect()
        }
    };
    // A config that cannot be read has been reported.
    if context.named_config.is_none() && context.config().is_ok() {
        findings.extend(agents(context).await);
    }
    let model = Model::of(&places);
    let search = model.verify().map(|is_present| super::model::standing(&model, is_present));
    findings.push(finding("search", search.map_err(|error| error.to_string())));
    findings.push(finding("cache", writable(&places.cache)));
    let history = history::verify(&places.history()).map(|()| places.history().display().to_string());
    findings.push(finding("history", history.map_err(|error| format!("{error:#}"))));
    findings.extend(context.config().ok().into_iter().flat_map(|config| tokens(context, &config)));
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

    let word = |finding: &Finding| finding.severity.map_or_else(|| "ok".to_owned(), |severity| severity.to_string());
    if args.json {
        let checks: Vec<Value> = findings
            .iter()
            .map(|finding| json!({"subject": finding.subject, "status": word(finding), "message": finding.message}))
            .collect();
        output::json(&json!({"checks": checks}))?;
    } else {
        findings.iter().try_for_each(|finding| {
            output::line(format_args!(
                "{:8}{}: {}",
                word(finding),
                finding.subject,
                finding.message.replace('\n', "\n          ")
            ))
        })?;
    }
    Ok(if findings.iter().any(|finding| finding.severity == Some(Severity::Error)) { Exit::Failed } else { Exit::Done })
}

/// Starting a server is the one test of its variables, its command, its address and its login.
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
    findings.extend(skills(&*hub.catalog().await));
    findings
}

fn tokens(context: &Context, config: &Config) -> Vec<Finding> {
    let all = match bearer::file(context, config).and_then(|file| Tokens::read(&file)) {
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

async fn agents(context: &Context) -> Vec<Finding> {
    let warning = |(client, message): (Option<Client>, String)| Finding {
        subject: client.map_or_else(|| "agents".to_owned(), |client| format!("agent {}", client.id())),
        severity: Some(Severity::Warning),
        message,
    };
    match drift::findings(context).await {
        Ok(drifted) => drifted.into_iter().map(warning).collect(),
        Err(error) => vec![finding("agents", Err(format!("{error:#}")))],
    }
}

/// The installed skills that have fallen behind their sources. An edit is the user's business.
async fn installs(context: &Context, hub: &Hub) -> Vec<Finding> {
    // A workspace's hub lacks the sources of the others.
    let mut origins = if context.workspace.is_none() { Origins::beside(context, hub) } else { Origins::default() };
    let mut findings = Vec::new();
    for installed in install::inventory(context).unwrap_or_default() {
        let state = origins.state(&installed).await;
        findings.extend(matches!(state, State::Outdated(_) | State::SourceGone(_)).then(|| Finding {
            subject: format!("installed {}", installed.name),
            severity: Some(Severity::Warning),
            message: format!("{} in {}: {}", state.word(), installed.folder.display(), state.detail()),
        }));
    }
    origins.close().await;
    findings
}

/// A large collection has hundreds of repairs, so those are only counted.
fn skills(catalog: &Catalog) -> Vec<Finding> {
    let is_repair = |code: &str| {
        !["config-", "cache-", "tool-", "pin-", "guide-", "source-", "skills-"]
            .iter()
            .any(|kind| code.starts_with(kind))
    };
    let (repairs, faults): (Vec<_>, Vec<_>) =
        catalog.problems().iter().partition(|problem| problem.severity != Severity::Error && is_repair(problem.code));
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
    std::iter::once(finding("skills", Ok(format!("{} loaded{repaired}", catalog.entries().len()))))
        .chain(faults)
        .collect()
}

fn writable(folder: &Path) -> Result<String, String> {
    let written = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    written.map(|_| folder.display().to_string()).map_err(|error| {
        format!("{} cannot be written ({error}); make it writable, or set SKILLWAY_HOME", folder.display())
    })
}
