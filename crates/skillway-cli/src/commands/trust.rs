//! `skillway trust`

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;
use skillway_config::document::{Document, field, members};
use skillway_config::secrets::describe;
use skillway_config::{Invocation, PROJECT_FILE, Usage, trust};

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The project, or its skillway.toml; this one by default
    path: Option<PathBuf>,
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
    /// Show what the file would run, and trust nothing
    #[arg(long, conflicts_with = "revoke")]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(invocation: &Invocation, args: &Args) -> Result<Exit> {
    let file = match &args.path {
        Some(path) if path.ends_with(PROJECT_FILE) => Some(invocation.here.join(path)),
        Some(folder) => Some(invocation.here.join(folder).join(PROJECT_FILE)),
        None => Invocation { named_config: None, ..invocation.clone() }.project_file(),
    };
    let Some(file) = file.filter(|file| args.revoke || file.is_file()) else {
        bail!(Usage(format!("this project has no {PROJECT_FILE}; `skillway add --project` starts one")));
    };
    let state = invocation.places()?.state;
    let mut entries = Vec::new();
    let verdict = if args.revoke {
        if trust::revoke(&state, &file)? { "is no longer trusted" } else { "was not trusted" }
    } else {
        let document = Document::open(&file)?;
        let config = document.value();
        let all = ["servers", "skills", "agents"].into_iter().flat_map(|section| members(field(config, section)));
        for (name, entry) in all {
            let fields = members(entry).map(|(key, value)| (key.to_lowercase(), value.clone())).collect();
            entries.push((name.clone(), describe(&fields)));
        }
        if args.dry_run {
            "would be trusted as it is now"
        } else {
            trust::grant(&state, &file, document.original.as_deref().unwrap_or_default())?;
            "is trusted as it is now; any change withdraws that"
        }
    };
    if args.json {
        let entries: Vec<_> = entries.iter().map(|(name, runs)| json!({"name": name, "runs": runs})).collect();
        output::json(
            &json!({"file": file.to_string_lossy(), "trusted": !args.revoke && !args.dry_run, "entries": entries}),
        )?;
    } else {
        output::line(format_args!("{} {verdict}.", file.display()))?;
        entries.iter().try_for_each(|(name, runs)| output::line(format_args!("  {name}: {runs}")))?;
    }
    Ok(Exit::Done)
}
