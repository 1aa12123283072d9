//! `skillway cost`

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Value, json};
use skillway::{Hub, Server};

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{self, count, grouped};
use crate::tokens::{self, COUNTER};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let (report, errors) = context.with_hub(async |hub| Ok(measure(hub).await)).await?;
    if args.json {
        output::json(&report)?;
    } else {
        print(&report)?;
        errors.iter().for_each(|error| output::note(format_args!("error: {error}")));
    }
    Ok(errors.iter().map(|error| error.kind().into()).max().unwrap_or(Exit::Done))
}

async fn measure(hub: &Hub) -> (Value, Vec<skillway::Error>) {
    let catalog = hub.catalog().await;
    let unknown: Vec<_> =
        catalog.entries().iter().filter(|entry| !entry.is_indexed()).map(|entry| hub.refresh(entry.name())).collect();
    if !unknown.is_empty() {
        output::progress(format_args!("Indexing {} first…", count(unknown.len(), "server")));
    }
    let errors: Vec<_> = join_all(unknown).await.into_iter().filter_map(Result::err).collect();

    let (catalog, server) = (hub.catalog().await, Server::new(hub.clone()));
    let (_, offered) = server.idle_prompt().await;
    let listing = offered.first().and_then(|tool| tool.description.as_deref()).unwrap_or_default();
    let lines: std::collections::HashMap<&str, &str> = listing
        .lines()
        .filter_map(|line| Some((line.strip_prefix("- ")?.split(' ').next()?.trim_end_matches(':'), line)))
        .collect();
    let words: std::collections::HashSet<&str> = listing.split([' ', ',', '\n']).collect();
    let mut skills = Vec::new();
    for entry in catalog.entries() {
        // The catalog gives a skill a line, or its name alone, or nothing.
        let listed = lines.get(entry.name()).or_else(|| words.get(entry.name())).map_or(0, |text| tokens::of(text));
        let is_pinned = |tool: &&skillway::Tool| {
            let own = entry.names().find_map(|name| tool.name.strip_prefix(name)?.strip_prefix('_'));
            entry.tools().iter().any(|tool| Some(&*tool.name) == own)
        };
        let pinned: usize = offered.iter().filter(is_pinned).map(|tool| tokens::of(&json!(tool).to_string())).sum();
        let activated = if entry.is_indexed() { server.activation(entry.name()).await.ok() } else { None };
        let is_counted = entry.server().is_some() && entry.is_indexed();
        skills.push(json!({
            "name": entry.name(),
            "tools": is_counted.then(|| entry.tools().len()),
            "direct": is_counted.then(|| tokens::direct(entry.tools())),
            "idle": listed + pinned,
            "activated": activated.as_deref().map(tokens::of),
        }));
    }
    let direct: u64 = skills.iter().filter_map(|skill| skill["direct"].as_u64()).sum();
    let messages: Vec<String> = errors.iter().map(ToString::to_string).collect();
    (
        json!({"counter": COUNTER, "direct": direct, "idle": tokens::idle(&server).await, "skills": skills, "errors": messages}),
        errors,
    )
}

fn print(report: &Value) -> std::io::Result<()> {
    let skills = report["skills"].as_array().map_or(&[][..], Vec::as_slice);
    let name = |skill: &Value| skill["name"].as_str().unwrap_or_default().to_owned();
    let width = skills.iter().map(|skill| name(skill).chars().count()).fold(5, usize::max);
    let figure = |value: &Value| value.as_u64().map_or_else(|| "-".to_owned(), |number| grouped(number as usize));
    let row = |name: &str, [tools, direct, idle, activated]: [String; 4]| {
        output::line(format_args!("{name:width$}  {tools:>5}  {direct:>8}  {idle:>6}  {activated:>9}"))
    };
    let columns = ["tools", "direct", "idle", "activated"];
    row("skill", columns.map(str::to_owned))?;
    skills.iter().try_for_each(|skill| row(&name(skill), columns.map(|key| figure(&skill[key]))))?;
    output::line(format_args!(
        "\nOn every turn: {} tokens with the servers connected directly, and {} behind Skillway, its own tools included.\n\
         Activating a skill adds its figure from then on. Counted with {COUNTER}; other models count differently.",
        figure(&report["direct"]),
        figure(&report["idle"])
    ))
}
