//! `skillway new`

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde_json::json;
use skillway::format::limits::MAX_DESCRIPTION_CHARS;
use skillway::format::{Frontmatter, SKILL_MD, Workflow, is_valid_name, slug};
use skillway_config::Usage;

use crate::exit::Exit;
use crate::output;

const BODY: &str = "\
Say what the agent should do, step by step, and what a good result looks like.

Keep this file short. Put details and scripts in files beside it, link to them with
relative paths, and say when to read each one. The agent opens a file only when it needs it.
";

const WORKFLOW: &str = "\
/* ---
description: Say what this workflow does. A model chooses it by this text alone.
# The only servers whose tools the code may call.
servers: []
input:
  type: object
  properties:
    name: { type: string, description: Whom to greet }
  required: [name]
--- */

// `await tools.SERVER.TOOL({ ... })` calls a tool. Only what is returned or logged reaches the model.
return `Hello, ${input.name}!`;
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
    /// Also create the workflow workflows/NAME.js. This works on an existing skill too
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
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
    let workflow = args.workflow.as_deref().map(|name| name.trim_end_matches(".js"));
    if workflow.is_some_and(|name| Workflow::parse(name, WORKFLOW.as_bytes()).is_err()) {
        bail!(Usage("a workflow's name is up to 64 letters, digits, `_` and `-`; choose another".to_owned()));
    }
    let mut created = Vec::new();
    if workflow.is_none() || !folder.join(SKILL_MD).exists() {
        created.push(create_skill(args, &frontmatter)?);
    }
    created.extend(workflow.map(|name| create_workflow(folder, name)).transpose()?);
    if args.json {
        output::json(&json!({"name": args.name, "path": folder.join(SKILL_MD), "created": created}))?;
    } else {
        let files = created.iter().map(|file| file.display()).join(" and ");
        let them = if created.len() == 1 { "it" } else { "them" };
        output::line(format_args!("Created {files}. Edit {them}, then run `skillway check {}`.", args.name))?;
    }
    Ok(Exit::Done)
}

fn create_workflow(folder: &Path, name: &str) -> Result<PathBuf> {
    let file = folder.join("workflows").join(format!("{name}.js"));
    let opened = std::fs::create_dir_all(folder.join("workflows")).and_then(|()| std::fs::File::create_new(&file));
    match opened.and_then(|mut opened| opened.write_all(WORKFLOW.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!(Usage(format!("{} exists already; choose another name", file.display())))
        }
        written => written.with_context(|| format!("cannot write {}", file.display())).map(|()| file),
    }
}

fn create_skill(args: &Args, frontmatter: &Frontmatter) -> Result<PathBuf> {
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
    Ok(file)
}
