//! `skillway search`

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use skillway::format::Problem;
use skillway::internal::{shorten, signature, summary};
use skillway::{Hit, Hub};
use skillway_app::assembly::{HubOptions, missing_sources, search_model};
use skillway_app::report::count;
use skillway_config::Invocation;

use crate::exit::Exit;
use crate::output::{self, Stderr};

/// How long a search waits for the model to read what is new to it.
const PATIENCE: Duration = Duration::from_secs(20);
const UNFINISHED: &str = "the search model has not indexed all skills yet, so these results are by keyword only; `skillway model download` waits until it has";

#[derive(clap::Args)]
pub struct Args {
    /// What you want to do, or a name
    #[arg(required = true)]
    query: Vec<String>,
    /// How many results at most
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    let search = async |hub: &Hub| {
        let unindexed = hub.catalog().await.entries().iter().filter(|entry| !entry.is_indexed()).count();
        if unindexed > 0 {
            output::progress(format_args!("Starting {} to list the tools…", count(unindexed, "server")));
        }
        let mut problems: Vec<Problem> = missing_sources(&*hub.catalog().await).cloned().collect();
        let query = args.query.join(" ");
        let mut found = hub.search(&query, args.limit).await;
        // This process ends with the search, so the vectors have no other time to be made.
        if !found.by_meaning {
            match tokio::time::timeout(PATIENCE, search_model::prepare(hub, &Stderr)).await {
                Ok(Ok(())) => {
                    let again = hub.search_known(&query, args.limit).await;
                    found.hits = again.hits;
                    found.by_meaning = again.by_meaning;
                }
                Ok(Err(_)) => {}
                Err(_) => problems.push(Problem::warning("search-keywords-only", UNFINISHED)),
            }
        }
        Ok((found, problems))
    };
    let (found, mut problems) = HubOptions::default().run(invocation, &Stderr, search).await?;
    problems.extend(found.missed.iter().map(|error| Problem::warning("not-searched", error.to_string())));
    if args.json {
        let results: Vec<Value> = found.hits.iter().map(describe).collect();
        output::json(&json!({"results": results, "by_meaning": found.by_meaning, "problems": problems}))?;
        return Ok(Exit::Done);
    }
    for hit in &found.hits {
        match hit.tool() {
            Some(tool) => {
                let call = signature(tool).lines().next().map(|call| shorten(call, 400)).unwrap_or_default();
                output::line(format_args!("{}.{call}\n    {}", hit.entry.name(), summary(tool)))?;
                if !hit.twins.is_empty() {
                    output::line(format_args!("    Also in {}", twins(hit).join(", ")))?;
                }
            }
            None => output::line(format_args!("{}\n    {}", hit.entry.name(), shorten(hit.entry.description(), 240)))?,
        }
    }
    output::problems(&problems);
    if found.hits.is_empty() {
        let model = if found.by_meaning { "" } else { " `skillway model download` adds search by meaning." };
        output::say(format_args!("Nothing matches. Try other words, or `skillway list`.{model}"));
    }
    Ok(Exit::Done)
}

fn describe(hit: &Hit) -> Value {
    let tool = hit.tool();
    json!({
        "skill": hit.entry.name(),
        "tool": tool.map(|tool| &tool.name),
        "score": (f64::from(hit.score) * 1000.0).round() / 1000.0,
        "description": tool.map_or_else(|| hit.entry.description().to_owned(), summary),
        "signature": tool.map(signature),
        "also_in": twins(hit),
    })
}

fn twins(hit: &Hit) -> Vec<&str> {
    hit.twins.iter().map(|twin| twin.name()).collect()
}
