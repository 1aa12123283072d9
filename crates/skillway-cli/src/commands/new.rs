//! `skillway new`

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::json;
use skillway::format::limits::MAX_DESCRIPTION_CHARS;
use skillway::format::{Frontmatter, SKILL_MD, is_valid_name, slug};
use skillway_config::Usage;

use crate::exit::Exit;
use crate::output;

const BODY: &str = "\
Say what the agent should do, step by step, and what a good result looks like.

Keep this file short. Put details and scripts in files beside it, link to them with
relative paths, and say when each is needed: the agent reads one only then.
";

#[derive(clap::Args)]
pub struct Args {
    /// Lower-case letters, digits and hyphens
    name: String,
    /// What the skill does and when to use it
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "Say what this skill does and when to use it. An agent chooses by this text alone."
    )]
    description: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let length = args.description.trim().chars().count();
    if length > MAX_DESCRIPTION_CHARS {
        bail!(Usage(format!(
            "the description has {length} characters, and the limit is {MAX_DESCRIPTION_CHARS}; shorten it"
        )));
    }
    let frontmatter = Frontmatter::new(&args.name, &args.description).map_err(|problem| {
        let suggestion =
            slug(&args.name).filter(|_| !is_valid_name(&args.name)).map(|name| format!(", such as `{name}`"));
        Usage(format!("{problem}{}", suggestion.unwrap_or_default()))
    })?;
    let folder = Path::new(&args.name);
    match std::fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!(Usage(format!("./{} exists already; choose another name", args.name)))
        }
        created => created.with_context(|| format!("cannot create ./{}", args.name))?,
    }
    // Written in place: the folder is new, and the file should get the user's usual permissions.
    let file = folder.join(SKILL_MD);
    std::fs::write(&file, frontmatter.with_body(&format!("# {}\n\n{BODY}", args.name)))
        .with_context(|| format!("cannot write {}", file.display()))?;
    if args.json {
        output::json(&json!({"name": args.name, "path": file}))?;
    } else {
        output::line(format_args!("Created {}. Edit it, then run `skillway check {}`.", file.display(), args.name))?;
    }
    Ok(Exit::Done)
}
