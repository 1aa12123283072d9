//! `skillway add` and `skillway remove`

pub mod package;

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;
use skillway_app::editing::dependents;
use skillway_app::editing::typed::Typed;
use skillway_app::editing::typed::repository_page;
use skillway_app::editing::{self, advise};
use skillway_app::report::is_web;
use skillway_config::document::Object;
use skillway_config::edit::Editor;
use skillway_config::secrets::describe;
use skillway_config::{BadValue, Invocation, Usage};

use super::edit::{self, finish};
use crate::exit::Exit;
use crate::output::{self, Stderr};

#[derive(clap::Args)]
pub struct AddArgs {
    /// A package, given as OWNER/REPO, a git URL, a folder, an .mcpb, a server.json or a name in an MCP Registry. If a PATH, a URL or a command follows, this is the name for it
    #[arg(value_name = "SOURCE|NAME")]
    name: String,
    /// A folder of skills, a server's URL, or a repository's URL that ends in .git
    #[arg(value_name = "PATH|URL", conflicts_with = "command")]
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
    /// Treat the source as a git repository of skills
    #[arg(long, conflicts_with_all = ["command", "site", "env", "header", "description"])]
    git: bool,
    /// The branch, tag or commit of that repository
    #[arg(long, conflicts_with_all = ["command", "site"])]
    rev: Option<String>,
    /// The folder in it that holds the skills
    #[arg(long, value_name = "DIR", conflicts_with_all = ["command", "site"])]
    subdir: Option<String>,
    /// Treat the URL as a website that publishes skills, not as an MCP server
    #[arg(long, requires = "target", conflicts_with_all = ["env", "description"])]
    site: bool,
    /// Add a package without being asked
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    edit: edit::Options,
    #[command(flatten)]
    package: package::Options,
}

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// Servers, sources of skills, or packages
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    edit: edit::Options,
}

pub async fn add(invocation: &Invocation, args: &AddArgs) -> Result<Exit> {
    if args.target.is_none() && args.command.is_empty() {
        if !args.env.is_empty() || !args.header.is_empty() || args.description.is_some() {
            bail!(Usage(
                "--env, --header and --description are for a server; give its URL, or its command after `--`"
                    .to_owned()
            ));
        }
        return package::add(invocation, args).await;
    }
    let mut editor = Editor::open(invocation, args.edit.project)?;
    let had_entries = editor.has_entries();
    let name = &args.name;
    let (section, fields) = entry(invocation, &editor, args)?;
    let runs = describe(&fields);
    let is_folder = fields.contains_key("path");
    if let Some(folder) = args.target.as_ref().filter(|folder| {
        is_folder && [".mcp.json", "mcp.json"].iter().any(|file| Path::new(folder).join(file).exists())
    }) {
        output::note(format_args!("only its skills are used; `skillway add {folder}` takes a plugin's servers too."));
    }
    let is_new = editor.add(section, name, fields)?;
    let verbs = if is_new { ("Would add", "Added") } else { ("Would keep", "Kept") };
    finish(
        invocation,
        &editor,
        &args.edit,
        verbs,
        &format!("`{name}`: {runs}"),
        json!({"name": name, "section": section}),
    )?;
    if !args.edit.dry_run && is_new {
        advise(invocation, &editor, had_entries, &Stderr);
        if !args.edit.json && editor.is_trusted_after_saving() && !is_folder {
            output::progress(format_args!("To test it, run `skillway refresh {name}`."));
        }
    }
    Ok(Exit::Done)
}

/// The section and the keys of the new entry.
fn entry(invocation: &Invocation, editor: &Editor, args: &AddArgs) -> Result<(&'static str, Object)> {
    let typed = Typed { invocation, project: editor.is_project.then(|| editor.folder()) };
    let page = args.target.as_deref().filter(|_| !args.site && args.header.is_empty()).and_then(repository_page);
    let has_git_options = page.is_some() || args.git || args.rev.is_some() || args.subdir.is_some();
    let has_server_options = !args.env.is_empty() || !args.header.is_empty() || args.description.is_some();
    let (section, main_key) = match (&args.target, &args.command[..]) {
        (Some(url), _) if has_git_options || (url.contains(':') && url.ends_with(".git")) => ("skills", "git"),
        (Some(url), _) if is_web(&url.to_lowercase()) => {
            (if args.site || url.contains("/.well-known/") { "skills" } else { "servers" }, "url")
        }
        (Some(path), _) if has_server_options && Path::new(path).exists() => {
            bail!(Usage("--env, --header and --description are for servers, and this is a folder".to_owned()))
        }
        (Some(_), _) => ("skills", "path"),
        (None, [line]) if typed.is_command_line(line) && !Path::new(line).is_absolute() => bail!(Usage(format!(
            "`{line}` is taken as one program's name; give its words without quotes around them all"
        ))),
        (None, _) => ("servers", "command"),
    };
    let (target, rev, subdir) =
        page.map_or((args.target.clone(), None, None), |(repository, rev, subdir)| (Some(repository), rev, subdir));
    let rev = args.rev.clone().or(rev);
    let subdir = args.subdir.clone().or(subdir);
    let given = [
        (main_key, if target.is_some() { target.as_slice() } else { &args.command }),
        ("rev", rev.as_slice()),
        ("subdir", subdir.as_slice()),
        ("env", &args.env),
        ("headers", &args.header),
        ("description", args.description.as_slice()),
    ];
    let mut fields = Object::new();
    for (key, lines) in given.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        let advise = |error: BadValue| {
            if key == "path" { error.in_a_terminal("a URL, or a command after `--`") } else { error }
        };
        fields
            .extend(typed.values(key, lines).map_err(advise)?.into_iter().map(|(key, value)| (key.to_owned(), value)));
    }
    Ok((section, fields))
}

pub async fn remove(invocation: &Invocation, args: &RemoveArgs) -> Result<Exit> {
    let mut editor = Editor::open(invocation, args.edit.project)?;
    let before = invocation.config().ok();
    let names = editor.remove(&args.names)?;
    for config in before.iter().filter(|_| !args.edit.json) {
        names.iter().flat_map(|name| dependents::of_entry(invocation, config, None, name)).for_each(output::note);
    }
    finish(
        invocation,
        &editor,
        &args.edit,
        ("Would remove", "Removed"),
        &format!("`{}`", names.join("`, `")),
        json!({"names": names}),
    )?;
    if let Some(before) = before.filter(|_| !args.edit.dry_run) {
        editing::forget(&editor, invocation, &before, &names, &Stderr).await?;
    }
    Ok(Exit::Done)
}
