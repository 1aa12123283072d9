//! `skillway list`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use skillway::internal::shorten;
use skillway::{Entry, Origin};
use skillway_app::assembly::HubOptions;
use skillway_app::report::count;
use skillway_config::Invocation;

use crate::exit::Exit;
use crate::output;

const LINE_WIDTH: usize = 110;

#[derive(clap::Args)]
pub struct Args {
    /// Folders of skills to use instead of the config
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print JSON, with whole descriptions and every problem
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    let catalog = HubOptions { paths: args.paths.clone(), ..HubOptions::default() }.start(invocation)?.catalog().await;
    let entries = catalog.entries();
    if args.json {
        let skills: Vec<Value> = entries.iter().map(|entry| describe(entry)).collect();
        output::json(&json!({"skills": skills, "problems": catalog.problems()}))?;
        return Ok(Exit::Done);
    }

    let width = entries.iter().map(|entry| entry.name().chars().count()).max().unwrap_or(0).min(36);
    for entry in entries {
        let mark = match entry.tools().len() {
            _ if !entry.is_indexed() => "[not indexed] ".to_owned(),
            _ if let Some(publication) = entry.publication() => {
                format!("[{}] ", skillway_app::consent::approval::word(&publication.approval()))
            }
            _ if !entry.is_for_model() => "[user only] ".to_owned(),
            0 => String::new(),
            tools => format!("[{}] ", count(tools, "tool")),
        };
        output::line(format_args!(
            "{:width$}  {mark}{}",
            entry.name(),
            shorten(entry.description(), LINE_WIDTH - width - 2 - mark.len())
        ))?;
    }
    output::problems(catalog.problems());
    if entries.is_empty() {
        output::say(no_skills(invocation, &args.paths)?);
    } else if !entries.iter().all(|entry| entry.is_indexed()) {
        output::progress(
            "A server that is not indexed has not listed its tools yet. It does so when it is first needed, or now with `skillway refresh`.",
        );
    }
    Ok(Exit::Done)
}

/// What to do about an empty catalog.
pub fn no_skills(invocation: &Invocation, paths: &[PathBuf]) -> Result<String> {
    Ok(match paths {
        _ if invocation.workspace.is_some() => {
            "The workspace has no skills. `skillway workspace list` shows what it includes.".to_owned()
        }
        [] => format!(
            "There are no skills. Run `skillway setup` to use your agents' servers, or `skillway add` to add a folder or a server to {}.",
            invocation.config_file()?.display()
        ),
        _ => "There are no skills. A skill is a folder with a SKILL.md; `skillway new NAME` starts one.".to_owned(),
    })
}

/// A skill as JSON.
pub fn describe(entry: &Entry) -> Value {
    let (origin, source) = match entry.origin() {
        Origin::Folder(_) => ("folder", None),
        Origin::Server(_) => ("server", None),
        Origin::Published(server) => ("published", Some(server)),
        Origin::Git(source, _) => ("git", Some(source)),
        Origin::Site(source, _) => ("url", Some(source)),
        _ => ("code", None),
    };
    json!({
        "name": entry.name(),
        "description": entry.description(),
        "origin": origin,
        "path": entry.origin().folder().map(|folder| folder.to_string_lossy()),
        "source": source,
        "uri": entry.publication().map(|publication| publication.listed().uri()),
        "approval": entry.publication().map(|publication| skillway_app::consent::approval::word(&publication.approval())),
        "server": entry.server(),
        "indexed": entry.is_indexed(),
        "tools": entry.tools().iter().map(|tool| &tool.name).collect::<Vec<_>>(),
        "files": entry.manifest().files().iter().map(|file| file.path.as_str()).collect::<Vec<_>>(),
        "revision": entry.manifest().revision().to_string(),
    })
}
