//! `skillway export`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::list::no_skills;
use crate::context::Context;
use crate::exit::{Exit, Usage};
use crate::install::{self, Change, Generated, Shelves, Style};
use crate::output;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true))]
pub struct Args {
    /// The skills; all in scope by default
    #[arg(value_name = "SKILL")]
    skills: Vec<String>,
    /// Write each skill as a folder in this one
    #[arg(long, value_name = "DIR", group = "destination")]
    to: Option<PathBuf>,
    /// Show every file, and write none
    #[arg(long, group = "destination")]
    preview: bool,
    #[command(flatten)]
    style: Style,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What became of each skill, and what went wrong. One failure stops no other.
#[derive(Default)]
pub struct Report {
    skills: Vec<Value>,
    lines: Vec<String>,
    pub errors: Vec<anyhow::Error>,
}

impl Report {
    pub fn add(&mut self, name: &str, folder: &std::path::Path, agents: &[&str], outcome: Result<&str>) {
        let Ok(outcome) = outcome.map_err(|error| self.errors.push(error)) else { return };
        let readers = if agents.is_empty() { String::new() } else { format!(" ({})", agents.join(", ")) };
        self.lines.push(format!("{outcome:9}  {}{readers}", folder.display()));
        self.skills.push(json!({"name": name, "path": folder.to_string_lossy(), "agents": agents, "outcome": outcome}));
    }

    pub fn is_empty(&self) -> bool {
        self.skills.is_empty() && self.errors.is_empty()
    }

    pub fn print(self, as_json: bool, dry_run: bool) -> Result<Exit> {
        let errors: Vec<String> = self.errors.iter().map(|error| format!("{error:#}")).collect();
        if as_json {
            output::json(&json!({"skills": self.skills, "written": !dry_run, "errors": errors}))?;
        } else {
            self.lines.iter().try_for_each(output::line)?;
            errors.iter().for_each(|error| output::note(format_args!("error: {error}")));
            if dry_run {
                output::note("Nothing was written.");
            }
        }
        Ok(self.errors.iter().map(Exit::of).max().unwrap_or(Exit::Done))
    }
}

pub fn word(change: Change) -> &'static str {
    match change {
        Change::Added => "added",
        Change::Updated => "updated",
        Change::Unchanged => "unchanged",
    }
}

/// The skills that are asked for, and a report that holds why some cannot be had.
pub async fn generate(context: &Context, names: &[String], style: &Style) -> Result<(Vec<Generated>, Report)> {
    let (skills, errors) = context
        .with_hub(async |hub| {
            let generated = install::generate_all(context, hub, names, style).await;
            let catalog = hub.catalog().await;
            output::problems(catalog.problems().iter().filter(|problem| {
                names.is_empty() && (problem.skipped.is_some() || problem.code.starts_with("config-"))
            }));
            generated
        })
        .await?;
    if skills.is_empty() && errors.is_empty() {
        return Err(Usage(no_skills(context, &[])?).into());
    }
    let has_script = skills.iter().any(|skill| skill.record.files.contains_key("scripts/call"));
    if let Some(file) = context.named_config.as_ref().filter(|_| has_script && style.endpoint.is_none()) {
        output::note(format_args!(
            "note: a script holds no local path; set SKILLWAY_CONFIG={} where it runs.",
            file.display()
        ));
    }
    Ok((skills, Report { errors, ..Report::default() }))
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let (skills, mut report) = generate(context, &args.skills, &args.style).await?;
    let shelves = Shelves::new(context)?;
    for skill in &skills {
        let name = &skill.exported.name;
        let Some(to) = &args.to else {
            let files = skill.exported.files.iter().map(|(path, file)| (path.as_str(), &file.bytes[..]));
            let (json, text) = show_files(name, files);
            report.skills.push(json!({"name": name, "files": json}));
            report.lines.push(text);
            continue;
        };
        let folder = to.join(name);
        report.add(name, &folder, &[], shelves.put(skill, &context.here.join(&folder), true).map(word));
    }
    report.print(args.json, args.preview)
}

/// A skill's files, as JSON and for a person.
pub fn show_files<'a>(skill: &str, files: impl Iterator<Item = (&'a str, &'a [u8])>) -> (Vec<Value>, String) {
    let (mut json, mut shown) = (Vec::new(), format!("======== {skill} ========\n"));
    for (path, bytes) in files {
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        json.push(json!({"path": path, "size": bytes.len(), "text": text}));
        let content = text
            .map_or_else(|| format!("[{} bytes that are not text]", bytes.len()), |text| text.trim_end().to_owned());
        shown += &format!("\n-------- {skill}/{path}\n{content}\n");
    }
    (json, shown)
}
