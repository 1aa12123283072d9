//! `skillway sync`

use anyhow::Result;
use serde_json::json;
use skillway_app::packages::sync::{self, Options};
use skillway_app::report::count;
use skillway_config::Invocation;

use crate::exit::Exit;
use crate::output::{self, Stderr};

#[derive(clap::Args)]
pub struct Args {
    /// Fail, and change nothing, if the lock does not match the config
    #[arg(long)]
    frozen: bool,
    /// Do not ask; this also trusts the project's config and its lock
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: &Args) -> Result<Exit> {
    let synced = sync::run(invocation, &Options { frozen: args.frozen, yes: args.yes }, &Stderr).await?;
    let errors = &synced.installs.errors;
    let messages: Vec<String> = errors.iter().map(|error| format!("{error:#}")).collect();
    if args.json {
        let packages: Vec<_> =
            synced.packages.iter().map(|(name, outcome)| json!({"name": name, "outcome": outcome})).collect();
        let connected: Vec<_> = synced.connected.iter().map(|(agent, _)| agent).collect();
        output::json(
            &json!({"packages": packages, "skills": synced.installs.skills, "connected": connected, "errors": messages}),
        )?;
    } else {
        synced.packages.iter().try_for_each(|(name, outcome)| output::line(format_args!("{outcome:9} {name}")))?;
        for placed in synced.installs.skills.iter().filter(|placed| placed.outcome != "unchanged") {
            output::line(format_args!("{:9} {}", placed.outcome, placed.path))?;
        }
        for (agent, file) in &synced.connected {
            output::line(format_args!("connected {agent}, in {}; restart it", file.display()))?;
        }
        messages.iter().for_each(output::error);
        if errors.is_empty() {
            let installed = count(
                synced.installs.skills.iter().filter(|placed| placed.outcome != "removed").count(),
                "installed skill",
            );
            output::line(format_args!("{} and {installed} match the lock.", count(synced.packages.len(), "package")))?;
        }
    }
    Ok(errors.iter().map(Exit::of).max().unwrap_or(Exit::Done))
}
