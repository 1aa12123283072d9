//! `skillway workspace`

use anyhow::Result;
use serde_json::{Value, json};
use skillway::Workspace;
use skillway_app::assembly::HubOptions;
use skillway_app::editing::dependents;
use skillway_config::edit::Editor;
use skillway_config::{Invocation, WORKSPACE_KEYS};

use super::edit::{self, finish};
use super::list;
use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the workspaces
    #[command(after_help = "Example:\n  skillway workspace list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a workspace's skills and tools
    #[command(after_help = "Example:\n  skillway workspace show review")]
    Show {
        /// The workspace's name
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make a workspace
    #[command(alias = "create")]
    #[command(after_help = "Example:\n  skillway workspace add review --include github git --deny 'github.merge_*'")]
    Add(Settings),
    /// Change a workspace; a list that is given replaces the old one
    #[command(after_help = "Example:\n  skillway workspace set review --include github --unset deny")]
    Set {
        #[command(flatten)]
        settings: Settings,
        /// Take a key back to its default
        #[arg(long, value_name = "KEY", value_parser = WORKSPACE_KEYS)]
        unset: Vec<String>,
    },
    /// Delete a workspace
    #[command(after_help = "Example:\n  skillway workspace remove review")]
    Remove {
        /// The workspace's name
        name: String,
        #[command(flatten)]
        edit: edit::Options,
    },
}

#[derive(clap::Args)]
struct Settings {
    /// The workspace's name
    name: String,
    /// Its skills, by name or glob; all by default
    #[arg(long, value_name = "SKILL", num_args = 1.., value_delimiter = ',')]
    include: Option<Vec<String>>,
    /// Offer only these tools
    #[arg(long, value_name = "SKILL.TOOL", num_args = 1.., value_delimiter = ',')]
    allow: Option<Vec<String>>,
    /// Hide these tools
    #[arg(long, value_name = "SKILL.TOOL", num_args = 1.., value_delimiter = ',')]
    deny: Option<Vec<String>>,
    /// Only tools that are marked read-only exist
    #[arg(long)]
    read_only: bool,
    /// Export its servers as one skill
    #[arg(long)]
    aggregate: bool,
    /// The description of that skill
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    #[command(flatten)]
    edit: edit::Options,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    match args.action {
        Action::List { json } => list_all(invocation, json)?,
        Action::Show { name, json } => show(&Invocation { workspace: Some(name), ..invocation.clone() }, json).await?,
        Action::Add(settings) => set(invocation, &settings, None).await?,
        Action::Set { settings, unset } => set(invocation, &settings, Some(&unset)).await?,
        Action::Remove { name, edit } => {
            let mut editor = Editor::open(invocation, edit.project)?;
            let key = editor.existing("workspaces", &name)?;
            editor.section("workspaces").shift_remove(&key);
            if let Some(config) = invocation.config().ok().filter(|_| !edit.json) {
                dependents::of_workspace(invocation, &config, &key).into_iter().for_each(output::note);
            }
            finish(
                invocation,
                &editor,
                &edit,
                ("Would remove", "Removed"),
                &format!("the workspace `{key}`"),
                json!({"name": key}),
            )?;
        }
    }
    Ok(Exit::Done)
}

/// Changes a workspace or, without `unset`, makes one.
async fn set(invocation: &Invocation, settings: &Settings, unset: Option<&[String]>) -> Result<()> {
    let Settings { name, edit, .. } = settings;
    let mut editor = Editor::open(invocation, edit.project)?;
    let (key, verbs) = if unset.is_some() {
        (editor.existing("workspaces", name)?, ("Would change", "Changed"))
    } else {
        // A table with no key at all may not show in the file.
        editor.add_workspace(name, &["*".to_owned()])?;
        (name.clone(), ("Would add", "Added"))
    };
    let given = [
        json!(settings.include),
        json!(settings.allow),
        json!(settings.deny),
        json!(settings.read_only.then_some(true)),
        json!(settings.aggregate.then_some(true)),
        json!(settings.description),
    ];
    let is_meant = |(field, value): &(&str, Value)| {
        !value.is_null() || unset.unwrap_or_default().iter().any(|unset| unset == field)
    };
    editor.set("workspaces", &key, WORKSPACE_KEYS.into_iter().zip(given).filter(is_meant))?;
    let summary = format!("the workspace `{key}`: {}", editor.section("workspaces")[&key]);
    finish(invocation, &editor, edit, verbs, &summary, json!({"name": key}))?;
    if let Ok(hub) = HubOptions::default().start(&Invocation { workspace: Some(key), ..invocation.clone() })
        && !edit.dry_run
    {
        output::problems(
            hub.catalog().await.problems().iter().filter(|problem| problem.code == "config-workspace-unknown"),
        );
    }
    Ok(())
}

fn summary(workspace: &Workspace) -> String {
    let mut parts = vec![workspace.include.as_ref().map_or_else(|| "*".to_owned(), |skills| skills.join(", "))];
    parts.extend(workspace.allow.as_ref().map(|tools| format!("allow {}", tools.join(", "))));
    parts.extend((!workspace.deny.is_empty()).then(|| format!("deny {}", workspace.deny.join(", "))));
    parts.extend(workspace.read_only.then(|| "read-only".to_owned()));
    parts.extend(workspace.aggregate.then(|| "aggregate".to_owned()));
    format!("{}: {}", workspace.name, parts.join("; "))
}

fn list_all(invocation: &Invocation, as_json: bool) -> Result<()> {
    let config = invocation.config()?;
    if as_json {
        return Ok(output::json(&json!({"workspaces": config.workspaces, "problems": config.problems}))?);
    } else if config.workspaces.is_empty() {
        output::say("There are no workspaces. `skillway workspace add NAME --include SKILL…` makes one.");
    }
    output::problems(&config.problems);
    Ok(config.workspaces.iter().try_for_each(|workspace| output::line(summary(workspace)))?)
}

async fn show(invocation: &Invocation, as_json: bool) -> Result<()> {
    let hub = HubOptions::default().start(invocation)?;
    let catalog = hub.catalog().await;
    if as_json {
        let skills: Vec<Value> = catalog.entries().iter().map(|entry| list::describe(entry)).collect();
        return Ok(output::json(
            &json!({"workspace": hub.workspace(), "skills": skills, "problems": catalog.problems()}),
        )?);
    }
    hub.workspace().iter().map(summary).try_for_each(output::line)?;
    for entry in catalog.entries() {
        let tools: Vec<&str> = entry.tools().iter().map(|tool| &*tool.name).collect();
        let tools = if entry.is_indexed() { tools.join(", ") } else { "[not indexed]".to_owned() };
        output::line(format!("  {}  {tools}", entry.name()).trim_end())?;
    }
    output::problems(catalog.problems());
    Ok(())
}
