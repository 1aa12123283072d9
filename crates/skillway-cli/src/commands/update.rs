//! `skillway outdated` and `skillway update`

use anyhow::{Result, bail};
use serde_json::{Value, json};
use skillway_app::consent::tools;
use skillway_app::packages::update::{self, Newer};
use skillway_app::report::count;
use skillway_config::{Invocation, Usage};

use super::approve::decide_on_tools;
use crate::exit::Exit;
use crate::output::{self, Stderr};
use crate::prompt;

#[derive(clap::Args)]
pub struct OutdatedArgs {
    /// The packages and sources; all by default
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct UpdateArgs {
    /// The packages and sources; all by default
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Go to this branch, tag, commit or version, also an older one
    #[arg(long, requires = "names")]
    rev: Option<String>,
    /// Show the changes, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Accept the updates, and their servers' changed tools, without asking
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn as_json(newer: &Newer, changes: &[String]) -> Value {
    let old = newer
        .old
        .locked
        .as_ref()
        .map(|old| json!({"version": old.version, "commit": old.commit, "digest": old.digest}));
    json!({"name": newer.old.name, "locked": old, "available": newer.new.json(), "changes": changes})
}

pub async fn outdated(invocation: &Invocation, args: &OutdatedArgs) -> Result<Exit> {
    let config = invocation.config()?;
    let packages = update::chosen(&config, &args.names)?;
    let (newer, errors) = update::find(invocation, &config, &packages, None).await;
    let mut changed = tools::changed(&config);
    changed.retain(|(server, _)| {
        args.names.is_empty() || server.package.as_ref().is_some_and(|name| args.names.contains(name))
    });
    let messages: Vec<String> = errors.iter().map(|error| format!("{error:#}")).collect();
    if args.json {
        let packages: Vec<Value> =
            newer.iter().map(|newer| as_json(newer, &newer.new.summary_since(&newer.old))).collect();
        let servers: Vec<Value> =
            changed.iter().map(|(server, changes)| json!({"name": server.upstream.name, "changes": changes})).collect();
        output::json(&json!({"packages": packages, "servers": servers, "errors": messages}))?;
    } else {
        for newer in &newer {
            output::line(newer.heading())?;
            newer.new.summary_since(&newer.old).iter().try_for_each(|line| output::line(format_args!("  {line}")))?;
        }
        for (server, changes) in &changed {
            output::line(format_args!(
                "The tools of `{0}`, which `skillway approve {0}` accepts:\n{1}",
                server.upstream.name,
                tools::describe(changes)
            ))?;
        }
        messages.iter().for_each(output::error);
        if !newer.is_empty() {
            output::line("`skillway update` shows the changes in full, and asks.")?;
        } else if errors.is_empty() && changed.is_empty() {
            output::line(format_args!("Checked {}. Nothing is newer.", count(packages.len(), "locked source")))?;
        }
    }
    Ok(errors.iter().map(Exit::of).max().unwrap_or(Exit::Done))
}

pub async fn update(invocation: &Invocation, args: &UpdateArgs) -> Result<Exit> {
    if args.rev.is_some() && args.names.len() > 1 {
        bail!(Usage("--rev is for one package; name only that".to_owned()));
    }
    let config = invocation.config()?;
    output::problems(
        config
            .problems
            .iter()
            .filter(|problem| [skillway_config::trust::UNTRUSTED, "config-lock-invalid"].contains(&problem.code)),
    );
    let (newer, mut errors) =
        update::find(invocation, &config, &update::chosen(&config, &args.names)?, args.rev.as_deref()).await;
    let mut packages = Vec::new();
    for newer in &newer {
        let changes = newer.changes(invocation).await?;
        if !args.json {
            output::line(newer.heading())?;
            changes.iter().try_for_each(output::line)?;
        }
        packages.push(as_json(newer, &changes));
    }
    let has_work = !newer.is_empty() && !args.dry_run;
    let goes_ahead =
        has_work && (args.yes || (!args.json && prompt::agrees(&format!("Update {}?", count(newer.len(), "package")))));
    let mut servers = Vec::new();
    if goes_ahead {
        update::apply(invocation, &newer)?;
        let names: Vec<String> = newer.iter().flat_map(|newer| newer.new.locked().servers.into_keys()).collect();
        tools::list_and_lock(invocation, &names, &Stderr).await?;
        servers = decide_on_tools(invocation, &names, args.yes, args.json).await?;
        let names: Vec<String> = newer.iter().map(|newer| newer.old.name.clone()).collect();
        let installs = update::refresh_installs(invocation, &names, &Stderr).await?;
        let rewritten = installs.skills.iter().filter(|placed| placed.outcome == "updated" && !args.json);
        rewritten.into_iter().try_for_each(|placed| output::line(format_args!("updated   {}", placed.path)))?;
        errors.extend(installs.errors);
    }
    let messages: Vec<String> = errors.iter().map(|error| format!("{error:#}")).collect();
    if args.json {
        output::json(&json!({"written": goes_ahead, "packages": packages, "servers": servers, "errors": messages}))?;
    } else {
        messages.iter().for_each(output::error);
        match newer.len() {
            0 if errors.is_empty() => output::line("Nothing is newer.")?,
            updated if goes_ahead => output::line(format_args!("Updated {}.", count(updated, "package")))?,
            _ if has_work => output::say(
                "Nothing was changed, since nobody confirmed it. The user can run this in a terminal, or with --yes.",
            ),
            _ => output::say("Nothing was changed."),
        }
    }
    let is_declined = (has_work && !goes_ahead) || servers.iter().any(|server| server["approved"] == false);
    Ok(errors.iter().map(Exit::of).chain(is_declined.then_some(Exit::Refused)).max().unwrap_or(Exit::Done))
}
