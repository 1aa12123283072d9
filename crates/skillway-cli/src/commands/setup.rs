//! `skillway setup`

pub mod report;

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;
use skillway::Encoder;
use skillway_app::assembly::search_model;
use skillway_app::setup::{EntryChange, Options, Part, Plan, Via, journal};
use skillway_config::clients::Client;
use skillway_config::{Invocation, Usage};
use skillway_embeddings::{MEGABYTES, Model};

use crate::exit::Exit;
use crate::output::{self, Stderr};
use crate::prompt;

#[derive(clap::Args)]
pub struct Args {
    /// Change only these config files. A file that git tracks is changed only if it is named here
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Set up only these agents
    #[arg(long = "agent", value_name = "ID", value_delimiter = ',', value_parser = client)]
    clients: Vec<Client>,
    /// Leave this server's entry unchanged
    #[arg(long, value_name = "SERVER", value_delimiter = ',')]
    keep: Vec<String>,
    /// How an agent reaches its servers
    #[arg(long, value_enum, default_value_t)]
    via: Via,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation. This also allows starting the servers in this project's files
    #[arg(long, short)]
    yes: bool,
    /// Undo every change that setup made, keeping your later edits
    #[arg(long, conflicts_with_all = ["files", "clients", "keep", "via"])]
    undo: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn client(id: &str) -> Result<Client, String> {
    Client::named(id).ok_or_else(|| format!("the agents are {}", Client::ALL.map(Client::id).join(", ")))
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    if invocation.named_config.is_some() || invocation.workspace.is_some() {
        bail!(Usage("setup works on the user's whole config, without --config or --workspace; name an agent's file after `setup`".to_owned()));
    } else if args.undo {
        return undo(invocation, &args);
    }
    let Args { files, clients, keep, via, dry_run, yes, json, .. } = args;
    let plan = Plan::make(invocation, &Options { files, clients, keep, via, yes, dry_run }, &Stderr).await?;
    let changed = plan.changed_files()?;
    if !json {
        report::print(&plan, &changed)?;
    }
    let has_work = plan.has_work()?;
    let goes_ahead = !dry_run && (!has_work || yes || (!json && prompt::agrees("\nGo ahead?")));
    let backups = if goes_ahead { plan.carry_out(invocation, &Stderr)? } else { None };

    match backups {
        _ if json => output::json(&report::json(&plan, &changed, backups.as_deref()))?,
        Some(folder) => output::line(format_args!(
            "\nDone. Restart your agents. To undo this, run `skillway setup --undo`.\nThe backups are in {}.",
            folder.display()
        ))?,
        None if plan.parts.is_empty() && !plan.problems.is_empty() => {}
        None if plan.parts.is_empty() => output::line(
            "No agent's config was found. Give its path, as `skillway setup FILE`, or add a server with `skillway add`.",
        )?,
        None if !has_work => output::line("There is nothing to change.")?,
        None if dry_run || prompt::is_attended() => output::line("\nNothing was changed.")?,
        None => output::say(
            "Nothing was changed, since there is no terminal to ask on. `skillway setup --yes` carries this out.",
        ),
    }
    // Only the gateway searches.
    let has_gateway = |part: &Part| {
        !part.section.ours.is_empty() || matches!(part.entry, EntryChange::Added { .. } | EntryChange::Mended { .. })
    };
    if goes_ahead && !json && plan.parts.iter().any(has_gateway) {
        offer_model(invocation, yes).await?;
    }
    Ok(if plan.parts.is_empty() && !plan.problems.is_empty() {
        Exit::Usage
    } else if goes_ahead || dry_run {
        Exit::Done
    } else {
        Exit::Refused
    })
}

/// Offers to download the search model. `--yes` does not accept this, since the plan did not mention a download.
async fn offer_model(invocation: &Invocation, yes: bool) -> Result<()> {
    let model = Model::in_cache(&invocation.places()?.cache);
    if model.is_available() {
        return Ok(());
    }
    let question =
        format!("\nSearch finds more with a model of {MEGABYTES} MB, which runs on this machine. Download it?");
    if yes || !prompt::agrees(&question) {
        output::line(format_args!("Search is {}.", search_model::describe(&model, false)))?;
    } else if let Err(error) = search_model::download(invocation, None, &Stderr).await {
        output::warn(format_args!("search stays by keywords until `skillway model download` works: {error:#}"));
    }
    Ok(())
}

fn undo(invocation: &Invocation, args: &Args) -> Result<Exit> {
    let mut report = Vec::new();
    let outcome = journal::undo(invocation, args.dry_run, &mut report);
    if args.json {
        output::json(&json!({"written": !args.dry_run, "files": report}))?;
    } else {
        if args.dry_run && !report.is_empty() {
            output::line("These would be:")?;
        }
        for undone in &report {
            output::line(format_args!("{:8}  {}", undone.outcome, undone.path))?;
            undone.kept.iter().try_for_each(|kept| output::line(format_args!("{:10}{kept}", "")))?;
        }
        if report.iter().any(|undone| undone.outcome == "merged") {
            output::line(
                "A merged file keeps your edits since setup. Changes that you made in Skillway's own config stay there, and are not copied to the agents.",
            )?;
        }
        match outcome {
            Err(_) if args.dry_run => output::say("Nothing was changed. Undoing would stop here:"),
            Err(_) => output::say("Undoing stopped; run it again once this is mended:"),
            Ok(()) if report.is_empty() => output::line("There is nothing to undo.")?,
            Ok(()) if args.dry_run => output::line("Nothing was changed.")?,
            Ok(()) => output::line("Done. Restart your agents.")?,
        }
    }
    outcome.map(|()| Exit::Done)
}
