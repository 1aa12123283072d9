//! What the commands that edit the config share: their options, and their report.

use anyhow::Result;
use serde_json::Value;
use skillway_app::editing;
use skillway_config::Invocation;
use skillway_config::edit::Editor;

use crate::output::{self, Stderr};

// The options of every command that edits.
#[derive(clap::Args)]
pub struct Options {
    /// Edit the project's skillway.toml instead of your own config
    #[arg(long)]
    pub project: bool,
    /// Say what would change, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// Checks and writes an edit, and reports it. `summary` is a sentence without its verb.
pub fn finish(
    invocation: &Invocation,
    editor: &Editor,
    options: &Options,
    (would, did): (&str, &str),
    summary: &str,
    mut report: Value,
) -> Result<()> {
    editor.check(&invocation.environment)?;
    if !options.dry_run {
        editing::save(editor, invocation, &Stderr)?;
    }
    report["file"] = editor.path().to_string_lossy().into();
    report["written"] = (!options.dry_run).into();
    if options.json {
        output::json(&report)?;
    } else {
        output::line(format_args!(
            "{} {summary}\n  in {}",
            if options.dry_run { would } else { did },
            editor.path().display()
        ))?;
    }
    Ok(())
}
