//! `skillway import`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use skillway::format::Problem;

use crate::clients::rules::Effect;
use crate::clients::{Found, Section};
use crate::config::edit::{self, Editor};
use crate::config::secrets::{describe, literal_secret};
use crate::context::Context;
use crate::exit::Exit;
use crate::import::{self, Merger, Outcome};
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// Clients' config files; by default all that are found on this machine and in this project
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Accept the servers in this project's files without being asked
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    edit: edit::Options,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let mut editor = Editor::open(context, args.edit.project)?;
    let had_entries = editor.entries("servers").chain(editor.entries("skills")).next().is_some();
    let kept_in = editor.is_project.then(|| editor.folder().to_owned());
    let (files, mut problems) = import::read(context, &args.files, |_| kept_in.clone())?;
    let mut exit =
        if problems.is_empty() || (args.files.is_empty() && !files.is_empty()) { Exit::Done } else { Exit::Usage };

    let (mut merger, mut reports) = (Merger::default(), Vec::new());
    let is_wanted =
        |section: &&Section| !args.edit.project || section.location.named || section.location.project.is_some();
    for section in files.iter().flat_map(|file| &file.sections).filter(is_wanted) {
        let file = &section.location.path;
        if !import::has_consent(section, args.yes) {
            let message = format!(
                "came with this project, so its {} left out; name the file, or give --yes",
                if section.servers.len() == 1 { "server was" } else { "servers were" }
            );
            problems.push(Problem::warning("config-needs-consent", message).in_file(file));
            continue;
        }
        problems.extend(section.all_problems());
        if !section.unread_rules.is_empty() && !section.servers.is_empty() {
            let message = "its servers were left out, for rules that may guard them cannot be read; mend those first";
            problems.push(Problem::error("config-rule-lost", message).in_file(file));
            exit = exit.max(Exit::Refused);
            continue;
        }
        for found in &section.servers {
            if let Some(key) = literal_secret(&found.fields).filter(|_| editor.is_project) {
                let message = format!(
                    "the server `{}` has a secret written out in `{key}`, and a project's config is shared; import it without --project, or use a variable",
                    found.name
                );
                problems.push(Problem::error("config-secret", message).in_file(file).skipping(&found.name));
                exit = exit.max(Exit::Refused);
                continue;
            }
            problems.extend(lost_rules(found));
            let (name, outcome) = merger.merge(editor.section("servers"), found, section);
            reports.push(report(&name, outcome, found, section));
        }
    }
    if !args.edit.dry_run {
        editor.save()?;
    }

    if args.edit.json {
        output::json(
            &json!({"file": editor.path().to_string_lossy(), "written": !args.edit.dry_run, "servers": reports, "problems": problems}),
        )?;
        return Ok(exit);
    }
    print(&reports)?;
    output::problems(&problems);
    let changed = reports.iter().filter(|report| report["outcome"] != "unchanged").count();
    let target = editor.path().display();
    match (reports.len(), changed) {
        (0, _) if !problems.is_empty() => {}
        (0, _) => output::note("No servers were imported. Name a client's config file, or use `skillway add`."),
        (_, 0) => output::line(format_args!("{target} has them all already."))?,
        _ if args.edit.dry_run => output::line(format_args!("Would write {} to {target}.", count(changed, "change")))?,
        _ => {
            output::line(format_args!(
                "Wrote {} to {target}. `skillway doctor` tries each server.",
                count(changed, "change")
            ))?;
            super::add::advise(context, &editor, had_entries);
        }
    }
    Ok(exit)
}

fn lost_rules(found: &Found) -> impl Iterator<Item = Problem> {
    found.rules.iter().filter(|rule| rule.is_lost_guard()).filter_map(|rule| {
        let Effect::Lost(reason) = rule.effect else { return None };
        let message = format!("`{}` will not hold for `{}` behind Skillway: {reason}", rule.written, found.name);
        Some(Problem::warning("config-rule-lost", message).in_file(&rule.file))
    })
}

fn report(name: &str, outcome: Outcome, found: &Found, section: &Section) -> Value {
    let outcome = match outcome {
        Outcome::Added => "added",
        Outcome::Merged => "merged",
        Outcome::Unchanged => "unchanged",
    };
    json!({
        "name": name,
        "original_name": found.name,
        "outcome": outcome,
        "enabled": !found.is_off(),
        "runs": describe(&found.fields),
        "client": section.client.id(),
        "file": section.location.path.to_string_lossy(),
    })
}

fn print(reports: &[Value]) -> std::io::Result<()> {
    for of_file in reports.chunk_by(|a, b| a["file"] == b["file"]) {
        output::line(of_file[0]["file"].as_str().unwrap_or_default())?;
        for report in of_file {
            let [name, original, outcome, runs] =
                ["name", "original_name", "outcome", "runs"].map(|key| report[key].as_str().unwrap_or_default());
            let renamed = match outcome {
                _ if name == original => String::new(),
                "added" => format!(" (another server has the name `{original}`)"),
                _ => format!(" (the same server as its `{original}`)"),
            };
            let off = if report["enabled"] == false { " (off)" } else { "" };
            output::line(format_args!("  {outcome:9}  {name}{renamed}{off}: {}", skillway::shorten(runs, 100)))?;
        }
    }
    Ok(())
}
