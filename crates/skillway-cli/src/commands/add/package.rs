//! `skillway add SOURCE`

use anyhow::Result;
use serde_json::json;
use skillway_app::editing::advise;
use skillway_app::editing::typed::Typed;
use skillway_app::packages::add::{Addition, Wanted};
use skillway_app::packages::{SourceOptions, entry_for};
use skillway_app::report::count;
use skillway_config::Invocation;
use skillway_config::edit::Editor;

use super::AddArgs;
use crate::commands::edit;
use crate::exit::Exit;
use crate::output::{self, Stderr};
use crate::prompt;

// The options that only a package has.
#[derive(clap::Args)]
#[group(id = "package", conflicts_with_all = ["target", "command", "env", "header", "description"])]
#[command(next_help_heading = "For a package")]
pub struct Options {
    /// Take only these of its skills
    #[arg(long = "skill", value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    skills: Vec<String>,
    /// Take these plugins of a marketplace; '*' is all
    #[arg(long = "plugin", value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    plugins: Vec<String>,
    /// Add it under this name instead of its own
    #[arg(long = "name", value_name = "NAME")]
    own_name: Option<String>,
    /// A value that its server asks for; a secret is given as 'NAME=${VARIABLE}'
    #[arg(long = "set", value_name = "NAME=VALUE")]
    values: Vec<String>,
    /// Run its servers in the preset sandbox
    #[arg(long)]
    sandbox: bool,
    /// Do not start its servers now. Their tools are then locked when they first run
    #[arg(long)]
    no_start: bool,
    /// The MCP Registry to ask, in place of SKILLWAY_REGISTRY or the official one
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
}

pub async fn add(invocation: &Invocation, args: &AddArgs) -> Result<Exit> {
    let own = &args.package;
    let editor = Editor::open(invocation, args.edit.project)?;
    let registry = own.registry.as_deref().or_else(|| invocation.environment.get("SKILLWAY_REGISTRY")?.to_str());
    let options = SourceOptions {
        is_git: args.git,
        rev: args.rev.as_deref(),
        subdir: args.subdir.as_deref(),
        registry,
        skills: &own.skills,
        values: &own.values,
    };
    let (fallback_name, mut fields) =
        entry_for(&args.name, &options, &Typed { invocation, project: editor.is_project.then(|| editor.folder()) })?;
    fields.extend(own.sandbox.then(|| ("sandbox".to_owned(), true.into())));

    let mut addition = Addition::new(invocation, editor.clone())?;
    output::progress("Reading the package…");
    let wanted = Wanted { name: own.own_name.clone(), fallback_name, fields, at: None };
    let errors = addition.propose_all(wanted, &own.plugins).await?;
    let consent = Consent { yes: args.yes, starts_servers: !own.no_start };
    let (exit, report) = conclude(invocation, &editor, addition, &errors, &consent, &args.edit).await?;
    if args.edit.json {
        output::json(&report)?;
    }
    Ok(exit)
}

pub struct Consent {
    pub yes: bool,
    pub starts_servers: bool,
}

/// Shows the packages, asks, and adds them. `errors` are why others cannot be added. Returns the report for `--json` too.
pub async fn conclude(
    invocation: &Invocation,
    editor: &Editor,
    mut addition: Addition<'_>,
    errors: &[anyhow::Error],
    consent: &Consent,
    options: &edit::Options,
) -> Result<(Exit, serde_json::Value)> {
    let messages: Vec<String> = errors.iter().map(|error| format!("{error:#}")).collect();
    let packages: Vec<_> = addition.proposals.iter().map(|proposal| proposal.resolved.json()).collect();
    let subject = match &addition.proposals[..] {
        [one] => format!("`{}`", one.resolved.package.name),
        several => count(several.len(), "package"),
    };
    if !options.json {
        addition.preview().iter().try_for_each(output::line)?;
        messages.iter().for_each(output::error);
    }
    let is_needed = addition.is_needed();
    let goes_ahead =
        is_needed && !options.dry_run && (consent.yes || (!options.json && prompt::agrees(&format!("Add {subject}?"))));
    if goes_ahead {
        match addition.unconfined().len() {
            0 => {}
            _ if !consent.yes
                && prompt::agrees(
                    "Run the servers in a sandbox, which hides your credentials and limits where they write?",
                ) =>
            {
                addition.confine()?
            }
            _ => output::note("its servers run with all your rights; `sandbox = true` in its entry confines them."),
        }
        addition.carry_out(consent.starts_servers, &Stderr).await?;
        advise(invocation, editor, editor.has_entries(), &Stderr);
    }
    let file = editor.path().display();
    let verb = [(goes_ahead, "Added"), (!is_needed, "Kept"), (options.dry_run, "Would add")]
        .into_iter()
        .find(|(holds, _)| *holds);
    match verb {
        _ if options.json || packages.is_empty() => {}
        Some((_, verb)) => output::line(format_args!("{verb} {subject}\n  in {file}"))?,
        None => output::say(
            "Nothing was added, since nobody confirmed it. The user can run this in a terminal, or with --yes.",
        ),
    }
    let declined = (is_needed && !goes_ahead && !options.dry_run).then_some(Exit::Refused);
    let exit = errors.iter().map(Exit::of).chain(declined).max().unwrap_or(Exit::Done);
    Ok((exit, json!({"file": file.to_string(), "written": goes_ahead, "packages": packages, "errors": messages})))
}
