//! `skillway model`

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::json;
use skillway_app::assembly::search_model;
use skillway_config::Invocation;
use skillway_embeddings::{Model, NAME};

use crate::exit::Exit;
use crate::output::{self, Stderr};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say whether the model is downloaded and intact. This is the default
    #[command(after_help = "Example:\n  skillway model status")]
    Status,
    /// Download the model, verify it, and index your skills and tools with it
    #[command(
        after_help = "Examples:\n  skillway model download\n  skillway model download --from ~/models/all-MiniLM-L6-v2"
    )]
    Download {
        /// Take model.safetensors and tokenizer.json from this folder, in place of Hugging Face
        #[arg(long, value_name = "FOLDER")]
        from: Option<PathBuf>,
    },
    /// Delete the model and its vectors; search is then by keywords
    #[command(after_help = "Example:\n  skillway model remove")]
    Remove,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    let places = invocation.places()?;
    let model = Model::in_cache(&places.cache);
    match args.action {
        None | Some(Action::Status) => {}
        Some(Action::Download { from }) => search_model::download(invocation, from.as_deref(), &Stderr).await?,
        Some(Action::Remove) => {
            for folder in [&model.folder, &places.vectors()].into_iter().filter(|folder| folder.exists()) {
                std::fs::remove_dir_all(folder).with_context(|| format!("cannot delete {}", folder.display()))?;
            }
        }
    }
    let is_present = model.verify()?;
    if args.json {
        output::json(&json!({"model": NAME, "downloaded": is_present, "path": model.folder.to_string_lossy()}))?;
    } else {
        output::line(format_args!("Search is {}.", search_model::describe(&model, is_present)))?;
    }
    Ok(Exit::Done)
}
