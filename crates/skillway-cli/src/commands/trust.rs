//! `skillway trust`

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;
use skillway_app::consent::project::ProjectReview;
use skillway_config::{Invocation, PROJECT_FILE, Usage, trust};

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The project, or its skillway.toml; this one by default
    path: Option<PathBuf>,
    /// Stop trusting the project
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
    let mut review = None;
    let verdict = if args.revoke {
        if trust::revoke(&state, &file)? { "is no longer trusted" } else { "was not trusted" }
    } else {
        let review = review.insert(ProjectReview::of(invocation, &file)?);
        if args.dry_run {
            "would be trusted as it is now"
        } else {
            review.grant(invocation)?;
            "is now trusted; if it changes, you will have to trust it again"
        }
    };
    if args.json {
        let secrets: Vec<_> = review.iter().flat_map(|review| &review.secrets).collect();
        let entries: Vec<_> = review
            .iter()
            .flat_map(|review| &review.entries)
            .map(|(name, runs)| json!({"name": name, "runs": runs}))
            .collect();
        output::json(
            &json!({"file": file.to_string_lossy(), "trusted": !args.revoke && !args.dry_run, "entries": entries, "secrets": secrets}),
        )?;
    } else {
        output::line(format_args!("{} {verdict}.", file.display()))?;
        review.iter().flat_map(ProjectReview::details).try_for_each(output::line)?;
    }
    Ok(Exit::Done)
}
