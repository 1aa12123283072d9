//! `skillway refresh`

use anyhow::{Result, bail};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::json;
use skillway::Hub;
use skillway::format::Problem;

use crate::context::Context;
use crate::exit::{Exit, Usage};
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// The servers; all by default
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    context.with_hub(async |hub| refresh(context, hub, &args).await).await
}

async fn refresh(context: &Context, hub: &Hub, args: &Args) -> Result<Exit> {
    let catalog = hub.catalog().await;
    for name in &args.names {
        let configured = catalog.entries().iter().any(|entry| entry.server() == Some(name));
        if !configured && catalog.resolve(name)?.server().is_none() {
            bail!(Usage(format!("`{name}` is a folder, not a server, and is always read afresh")));
        }
    }
    let is_named = |name: &str| args.names.is_empty() || args.names.iter().any(|wanted| wanted == name);
    let servers = catalog.entries().iter().filter_map(|entry| Some((entry, entry.server()?)));
    let servers = servers.filter(|(entry, server)| is_named(server) || entry.names().any(is_named));
    let mut pending: FuturesUnordered<_> =
        servers.map(|(entry, server)| async move { (server, hub.refresh(entry.name()).await) }).collect();
    match pending.len() {
        0 if catalog.problems().iter().any(is_skipped_entry) => {}
        0 => output::note(format_args!(
            "There are no servers. `skillway import` and `skillway add` put them in {}.",
            context.config_file()?.display()
        )),
        servers => output::progress(format_args!("Starting {}…", count(servers, "server"))),
    }

    let mut exit = Exit::Done;
    let mut reports = Vec::new();
    while let Some((server, outcome)) = pending.next().await {
        exit = exit.max(outcome.as_ref().map_or_else(|error| error.kind().into(), |_| Exit::Done));
        match outcome.map(|entry| entry.tools().len()) {
            outcome if args.json => reports.push(json!({"name": server, "tools": outcome.as_ref().ok(), "error": outcome.as_ref().err().map(ToString::to_string)})),
            Ok(tools) => output::line(format_args!("{server}: {}", count(tools, "tool")))?,
            Err(error) => output::note(format_args!("error: {error}")),
        }
    }

    let catalog = hub.catalog().await;
    let about_servers = ["config-", "cache-", "tool-"];
    let problems: Vec<_> = catalog
        .problems()
        .iter()
        .filter(|problem| about_servers.iter().any(|kind| problem.code.starts_with(kind)))
        .collect();
    if args.json {
        reports.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        output::json(&json!({"servers": reports, "problems": problems}))?;
    } else {
        output::problems(problems.iter().copied());
    }
    if args.names.is_empty() && problems.iter().copied().any(is_skipped_entry) {
        exit = exit.max(Exit::Usage);
    }
    Ok(if problems.iter().any(|problem| problem.code == "cache-unwritable") { exit.max(Exit::Failed) } else { exit })
}

fn is_skipped_entry(problem: &Problem) -> bool {
    problem.skipped.is_some() && problem.code.starts_with("config-")
}
