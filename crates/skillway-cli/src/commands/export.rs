//! `skillway export`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use skillway_app::assembly::HubOptions;
use skillway_app::install::{Batch, Generated, InstallReport, Style};
use skillway_app::packages::publish;
use skillway_app::report::as_text;
use skillway_app::report::escaped;
use skillway_config::{Invocation, Usage};

use super::list::no_skills;
use crate::exit::Exit;
use crate::output::{self, Stderr};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true))]
pub struct Args {
    /// The skills; by default all of them, or all in the --workspace
    #[arg(value_name = "SKILL")]
    skills: Vec<String>,
    /// Write the skills into this folder
    #[arg(long, value_name = "DIR", group = "destination")]
    to: Option<PathBuf>,
    /// Show every file, and write none
    #[arg(long, group = "destination")]
    preview: bool,
    /// Write one plugin that holds the skills and their servers. --as sets its name
    #[arg(long)]
    plugin: bool,
    #[command(flatten)]
    style: Style,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    let as_plugin =
        async |hub: &skillway::Hub| publish::plugin(invocation, hub, &args.skills, &args.style, &Stderr).await;
    let batch = if args.plugin {
        HubOptions::default().run(invocation, &Stderr, as_plugin).await?
    } else {
        generate(invocation, &args.skills, &args.style).await?
    };
    if let Some(to) = &args.to {
        return print(batch.export(invocation, to, &Stderr)?, args.json, false);
    }
    let shown = batch.skills.iter().map(|Generated { exported, .. }| {
        let (files, text) =
            show_files(&exported.name, exported.files.iter().map(|(path, file)| (path.as_str(), &file.bytes[..])));
        (json!({"name": exported.name, "files": files}), text)
    });
    finish(shown.unzip(), &batch.errors, args.json, true)
}

/// The skills that are asked for. It is an error if there is nothing to ask for.
pub async fn generate(invocation: &Invocation, names: &[String], style: &Style) -> Result<Batch> {
    let batch = HubOptions::default()
        .run(invocation, &Stderr, async |hub| Batch::generate(invocation, hub, names, style, &Stderr).await)
        .await?;
    if batch.skills.is_empty() && batch.errors.is_empty() {
        return Err(Usage(no_skills(invocation, &[])?).into());
    }
    Ok(batch)
}

pub fn print(report: InstallReport, as_json: bool, dry_run: bool) -> Result<Exit> {
    if dry_run && !as_json && !report.skills.is_empty() {
        output::say("These would be:");
    }
    let shown = report.skills.iter().map(|placed| {
        let readers = if placed.agents.is_empty() { String::new() } else { format!(" ({})", placed.agents.join(", ")) };
        (json!(placed), format!("{:9}  {}{readers}", placed.outcome, placed.path))
    });
    finish(shown.unzip(), &report.errors, as_json, dry_run)
}

fn finish(
    (skills, lines): (Vec<Value>, Vec<String>),
    errors: &[anyhow::Error],
    as_json: bool,
    dry_run: bool,
) -> Result<Exit> {
    let messages: Vec<String> = errors.iter().map(|error| format!("{error:#}")).collect();
    if as_json {
        output::json(&json!({"skills": skills, "written": !dry_run, "errors": messages}))?;
    } else {
        lines.iter().try_for_each(output::line)?;
        messages.iter().for_each(|error| output::error(format_args!("{error}")));
        if dry_run {
            output::say("Nothing was written.");
        }
    }
    Ok(errors.iter().map(Exit::of).max().unwrap_or(Exit::Done))
}

/// A skill's files, as JSON and for a person.
pub fn show_files<'a>(skill: &str, files: impl Iterator<Item = (&'a str, &'a [u8])>) -> (Vec<Value>, String) {
    let mut json = Vec::new();
    let mut shown = format!("======== {skill} ========\n");
    for (path, bytes) in files {
        let text = as_text(bytes);
        json.push(json!({"path": path, "size": bytes.len(), "text": text}));
        let is_binary = bytes.contains(&0);
        let content = if is_binary {
            format!("[{} bytes that are not text]", bytes.len())
        } else {
            escaped(bytes).trim_end().to_owned()
        };
        shown += &format!("\n-------- {skill}/{path}\n{content}\n");
    }
    (json, shown)
}
