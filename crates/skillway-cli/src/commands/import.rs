//! `skillway import`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use skillway_app::editing::import::{self, Adopted, Imported};
use skillway_app::editing::{self, advise};
use skillway_app::report::count;
use skillway_config::Invocation;
use skillway_config::edit::Editor;
use skillway_config::merge::Outcome;

use super::edit;
use crate::exit::Exit;
use crate::output::{self, Stderr};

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

pub fn run(invocation: &Invocation, args: &Args) -> Result<Exit> {
    let mut editor = Editor::open(invocation, args.edit.project)?;
    let had_entries = editor.has_entries();
    let kept_in = editor.is_project.then(|| editor.folder().to_owned());
    let (files, mut problems) = import::read(invocation, &args.files, |_| kept_in.clone())?;
    let is_readable = problems.is_empty() || (args.files.is_empty() && !files.is_empty());
    let Adopted { servers: reports, problems: more, is_refused } =
        import::adopt(&mut editor, &files, args.yes, &Stderr);
    problems.extend(more);
    let exit = match (is_refused, is_readable) {
        (true, _) => Exit::Refused,
        (false, true) => Exit::Done,
        (false, false) => Exit::Usage,
    };
    if !args.edit.dry_run {
        editing::save(&editor, invocation, &Stderr)?;
    }

    if args.edit.json {
        output::json(
            &json!({"file": editor.path().to_string_lossy(), "written": !args.edit.dry_run, "servers": reports, "problems": problems}),
        )?;
        return Ok(exit);
    }
    print(&reports)?;
    output::problems(&problems);
    let changed = reports.iter().filter(|report| report.outcome != Outcome::Unchanged).count();
    let target = editor.path().display();
    match (reports.len(), changed) {
        (0, _) if !problems.is_empty() => {}
        (0, _) => output::say("No servers were imported. Name a client's config file, or use `skillway add`."),
        (_, 0) => output::line(format_args!("{target} has them all already."))?,
        _ if args.edit.dry_run => output::line(format_args!("Would write {} to {target}.", count(changed, "change")))?,
        _ => {
            output::line(format_args!(
                "Wrote {} to {target}. `skillway doctor` tries each server.",
                count(changed, "change")
            ))?;
            advise(invocation, &editor, had_entries, &Stderr);
        }
    }
    Ok(exit)
}

fn print(reports: &[Imported]) -> std::io::Result<()> {
    for of_file in reports.chunk_by(|a, b| a.file == b.file) {
        output::line(&of_file[0].file)?;
        for Imported { name, original_name, outcome, enabled, runs, .. } in of_file {
            let renamed = match outcome {
                _ if name == original_name => String::new(),
                Outcome::Added => format!(" (another server has the name `{original_name}`)"),
                _ => format!(" (the same server as its `{original_name}`)"),
            };
            let off = if *enabled { "" } else { " (off)" };
            output::line(format_args!(
                "  {:9}  {name}{renamed}{off}: {}",
                outcome.word(),
                skillway::internal::shorten(runs, 100)
            ))?;
        }
    }
    Ok(())
}
