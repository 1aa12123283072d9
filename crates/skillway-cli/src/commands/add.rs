//! `skillway add` and `skillway remove`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::config::edit::{self, Editor};
use crate::config::entries::{advise, pairs};
use crate::config::secrets::describe;
use crate::context::{Context, must_exist};
use crate::document::Object;
use crate::exit::{Exit, Usage};
use crate::output;
use crate::places::real;

#[derive(clap::Args)]
pub struct AddArgs {
    /// What to call it
    name: String,
    /// A folder of skills, a server's URL, or that of a repository that ends in .git
    #[arg(value_name = "PATH|URL", required_unless_present = "command", conflicts_with = "command")]
    target: Option<String>,
    /// The command that starts a server
    #[arg(last = true)]
    command: Vec<String>,
    /// A variable for the command; write 'NAME=${OTHER}' to keep a secret out of the config
    #[arg(long, short, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for the URL
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Replaces the description that is built from a server's tools
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// It is a git repository of skills
    #[arg(long, requires = "target", conflicts_with_all = ["site", "env", "header", "description"])]
    git: bool,
    /// The branch, tag or commit of that repository
    #[arg(long, requires = "target", conflicts_with = "site")]
    rev: Option<String>,
    /// The folder in it that holds the skills
    #[arg(long, value_name = "DIR", requires = "target", conflicts_with = "site")]
    subdir: Option<String>,
    /// It is an HTTP site of skills, not an MCP server
    #[arg(long, requires = "target", conflicts_with_all = ["env", "description"])]
    site: bool,
    #[command(flatten)]
    edit: edit::Options,
}

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// Servers, or folders of skills
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    edit: edit::Options,
}

pub fn add(context: &Context, args: &AddArgs) -> Result<Exit> {
    let mut editor = Editor::open(context, args.edit.project)?;
    let had_entries = editor.has_entries();
    let (name, (section, fields)) = (&args.name, entry(context, &editor, args)?);
    let (runs, is_folder) = (describe(&fields), fields.contains_key("path"));
    let is_new = editor.add(section, name, fields)?;
    let verbs = if is_new { ("Would add", "Added") } else { ("Would keep", "Kept") };
    finish(
        context,
        &editor,
        &args.edit,
        verbs,
        &format!("`{name}`: {runs}"),
        json!({"name": name, "section": section}),
    )?;
    if !args.edit.dry_run && is_new {
        advise(context, &editor, had_entries);
        if !args.edit.json && editor.is_trusted() && !is_folder {
            output::progress(format_args!("`skillway refresh {name}` tries it."));
        }
    }
    Ok(Exit::Done)
}

/// The section and the keys of the new entry.
fn entry(context: &Context, editor: &Editor, args: &AddArgs) -> Result<(&'static str, Object)> {
    // A project's config is shared, so its paths start from it.
    let spelt = |path: &Path| {
        let path = real(&context.here.join(path.parent().unwrap_or(path))).join(path.file_name().unwrap_or_default());
        let inner = path.strip_prefix(real(editor.folder())).ok().filter(|_| editor.is_project);
        let path: PathBuf = inner.map_or(path.clone(), |inner| Path::new(".").join(inner)).components().collect();
        Value::from(crate::clients::literal(&path.to_string_lossy()))
    };
    let is_url = |target: &str| ["http://", "https://"].iter().any(|scheme| target.to_lowercase().starts_with(scheme));
    let mut fields = Object::new();
    let mut put = |key: &str, value: Value| fields.insert(key.to_owned(), value);
    let section = match (&args.target, &args.command[..]) {
        (Some(url), _)
            if args.git
                || args.rev.is_some()
                || args.subdir.is_some()
                || (url.contains(':') && url.ends_with(".git")) =>
        {
            put(
                "git",
                if Path::new(url).exists() { spelt(&real(&context.here.join(url))) } else { url.as_str().into() },
            );
            for (key, value) in [("rev", &args.rev), ("subdir", &args.subdir)] {
                value.iter().for_each(|value| _ = put(key, value.as_str().into()));
            }
            "skills"
        }
        (Some(url), _) if is_url(url) => {
            put("url", url.as_str().into());
            if args.site || url.contains("/.well-known/") { "skills" } else { "servers" }
        }
        (Some(path), _) => {
            must_exist(Path::new(path))
                .map_err(|error| Usage(format!("{error}, or a URL, or a command after `--`")))?;
            if !args.env.is_empty() || !args.header.is_empty() || args.description.is_some() {
                bail!(Usage("--env, --header and --description are for servers, and this is a folder".to_owned()));
            }
            put("path", spelt(&real(&context.here.join(path))));
            "skills"
        }
        (None, [line]) if line.contains(' ') && !Path::new(line).is_absolute() && !context.here.join(line).exists() => {
            bail!(Usage(format!(
                "`{line}` is taken as one program's name; give its words without quotes around them all"
            )))
        }
        (None, [program, words @ ..]) => {
            let is_here =
                |word: &String| Path::new(word).is_relative() && !word.is_empty() && context.here.join(word).exists();
            let is_path = program.contains(std::path::is_separator) && is_here(program);
            put("command", if is_path { spelt(Path::new(program)) } else { program.as_str().into() });
            if !words.is_empty() {
                put("args", words.into());
            }
            if words.iter().any(is_here) {
                put("cwd", spelt(&context.here));
            }
            "servers"
        }
        (None, []) => bail!(Usage("give a folder, a URL, or a command after `--`".to_owned())),
    };
    for (key, given, form) in
        [("env", &args.env, "--env NAME=VALUE"), ("headers", &args.header, "--header 'NAME: VALUE'")]
    {
        let map = pairs(key, given).ok_or_else(|| Usage(format!("write it as {form}")))?;
        fields.extend((!map.is_empty()).then(|| (key.to_owned(), map.into())));
    }
    fields.extend(args.description.as_deref().map(|text| ("description".to_owned(), text.into())));
    Ok((section, fields))
}

pub async fn remove(context: &Context, args: &RemoveArgs) -> Result<Exit> {
    let mut editor = Editor::open(context, args.edit.project)?;
    let before = context.config().ok();
    let names = editor.remove(&args.names)?;
    finish(
        context,
        &editor,
        &args.edit,
        ("Would remove", "Removed"),
        &format!("`{}`", names.join("`, `")),
        json!({"names": names}),
    )?;
    if let Some(before) = before.filter(|_| !args.edit.dry_run) {
        editor.forget(context, &before, &names).await?;
    }
    Ok(Exit::Done)
}

/// Checks and writes an edit, and reports it. `summary` is a sentence without its verb.
pub fn finish(
    context: &Context,
    editor: &Editor,
    options: &edit::Options,
    (would, did): (&str, &str),
    summary: &str,
    mut report: Value,
) -> Result<()> {
    editor.check(&context.environment)?;
    if !options.dry_run {
        editor.save(context)?;
    }
    (report["file"], report["written"]) = (editor.path().to_string_lossy().into(), (!options.dry_run).into());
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
