//! `skillway install`, `skillway installed` and `skillway uninstall`

use anyhow::{Result, bail};
use serde_json::json;

use super::export::{generate, print, show_files};
use crate::context::Context;
use crate::exit::{Exit, Usage};
use crate::install::{self, Installed, Origins, Report, SkillFolders, State, Style};
use crate::output;

// Which installs are meant.
#[derive(clap::Args)]
pub struct Scope {
    /// The agents, by id; `detected` is all on this machine
    #[arg(long = "agent", value_name = "ID", num_args = 1.., value_delimiter = ',')]
    agents: Vec<String>,
    /// In this project's folders, in place of the user's
    #[arg(long)]
    project: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct InstallArgs {
    /// The skills; all in scope by default
    #[arg(value_name = "SKILL")]
    skills: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Refresh the installed skills that are outdated, and install no others
    #[arg(long, conflicts_with_all = ["full_docs", "endpoint", "rename"])]
    update: bool,
    #[command(flatten)]
    style: Style,
    /// Say what would be written, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct InstalledArgs {
    /// Show these skills with their files
    #[arg(value_name = "SKILL")]
    skills: Vec<String>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct UninstallArgs {
    /// The skills
    #[arg(value_name = "SKILL", required_unless_present = "all")]
    skills: Vec<String>,
    /// Every skill that Skillway installed
    #[arg(long, conflicts_with = "skills")]
    all: bool,
    #[command(flatten)]
    scope: Scope,
    /// Say what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn install(context: &Context, args: InstallArgs) -> Result<Exit> {
    if args.update {
        return update(context, &args).await;
    }
    let config = context.config()?;
    let agents = context.agents(&config)?;
    let chosen = agents.chosen(&args.scope.agents)?;
    if chosen.is_empty() {
        let detected: Vec<&str> = agents.detected().map(|agent| agent.id.as_str()).collect();
        let all: Vec<&str> = agents.all.iter().map(|agent| agent.id.as_str()).collect();
        bail!(Usage(match detected[..] {
            [] =>
                format!("name the agents with --agent; none was found on this machine, and they are {}", all.join(", ")),
            _ => format!(
                "name the agents with --agent; `--agent detected` is those on this machine: {}",
                detected.join(", ")
            ),
        }));
    }
    let batch = generate(context, &args.skills, &args.style).await?;
    print(batch.install(context, &chosen, args.scope.project, args.dry_run)?, args.scope.json, args.dry_run)
}

/// The installs that these names and options mean.
fn select(context: &Context, names: &[String], scope: &Scope) -> Result<Vec<Installed>> {
    let agents = context.agents(&context.config()?)?;
    let chosen = agents.chosen(&scope.agents)?;
    let is_named = |installed: &Installed, name: &String| installed.name == *name || installed.record.skill == *name;
    let mut all = install::inventory(context)?;
    all.retain(|installed| {
        (scope.agents.is_empty() || chosen.iter().any(|agent| installed.agents.contains(&agent.id)))
            && (!scope.project || installed.project.as_ref() == Some(&context.here))
    });
    if let Some(name) = names.iter().find(|name| !all.iter().any(|installed| is_named(installed, name))) {
        let meant = skillway::nearest(name, all.iter().map(|installed| installed.name.as_str()));
        let hint = meant.map_or_else(
            || "`skillway installed` lists what it has".to_owned(),
            |meant| format!("did you mean `{meant}`?"),
        );
        bail!(Usage(format!("Skillway has installed no `{name}` there; {hint}")));
    }
    all.retain(|installed| names.is_empty() || names.iter().any(|name| is_named(installed, name)));
    Ok(all)
}

async fn update(context: &Context, args: &InstallArgs) -> Result<Exit> {
    let (mut origins, mut report) = (Origins::default(), Report::default());
    for installed in select(context, &args.skills, &args.scope)? {
        let outcome = install::update(&mut origins, &installed, args.dry_run).await;
        report.add(&installed.name, &installed.folder, &[], outcome);
    }
    origins.close().await;
    if report.skills.is_empty() && report.errors.is_empty() {
        output::note(NONE);
    }
    print(report, args.scope.json, args.dry_run)
}

const NONE: &str = "Skillway has installed nothing. `skillway install --agent ID` does.";

pub async fn installed(context: &Context, args: InstalledArgs) -> Result<Exit> {
    let all = select(context, &args.skills, &args.scope)?;
    let width = all.iter().map(|installed| installed.name.chars().count()).max().unwrap_or(0);
    let (mut origins, mut reports) = (Origins::default(), Vec::new());
    for installed in &all {
        let Installed { name, folder, record, .. } = installed;
        let state = origins.state(installed).await;
        let files = if args.skills.is_empty() { Vec::new() } else { installed.files() };
        let (contents, shown) = show_files(name, files.iter().map(|(path, bytes)| (path.as_str(), &bytes[..])));
        if args.scope.json {
            reports.push(json!({
                "name": name, "source": record.skill, "workspace": record.workspace, "state": state.word(), "detail": state.detail(),
                "path": folder.to_string_lossy(), "agents": installed.agents, "project": installed.project.as_ref().map(|project| project.to_string_lossy()),
                "files": record.files.keys().collect::<Vec<_>>(), "contents": (!args.skills.is_empty()).then_some(contents),
            }));
            continue;
        }
        let within = record.workspace.as_ref().map(|workspace| format!(" (workspace {workspace})")).unwrap_or_default();
        output::line(format_args!("{name:width$}  {:11}  {}{within}", state.word(), folder.display()))?;
        if state != State::Current {
            output::line(format_args!("{:width$}  {}", "", state.detail()))?;
        }
        if !args.skills.is_empty() {
            output::line(shown)?;
        }
    }
    if args.scope.json {
        output::json(&json!({"skills": reports}))?;
    } else if all.is_empty() {
        output::note(NONE);
    }
    Ok(Exit::Done)
}

pub fn uninstall(context: &Context, args: &UninstallArgs) -> Result<Exit> {
    let (skill_folders, mut report) = (SkillFolders::new(context)?, Report::default());
    let is_here = |installed: &Installed| installed.project.as_ref().is_none_or(|project| *project == context.here);
    for installed in select(context, &args.skills, &args.scope)? {
        if is_here(&installed) {
            report.add(
                &installed.name,
                &installed.folder,
                &[],
                skill_folders.remove(&installed.folder, args.dry_run).map(|()| "removed"),
            );
        } else {
            output::note(format_args!(
                "note: {} is another project's; run this there to remove it.",
                installed.folder.display()
            ));
        }
    }
    print(report, args.scope.json, args.dry_run)
}
