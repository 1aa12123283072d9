//! `skillway install`, `skillway installed` and `skillway uninstall`

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::json;
use skillway_app::install::{self, InstallReport, InstallState, Installed, Origins, SkillFolders, Style};
use skillway_config::{Invocation, Usage};

use super::export::{generate, print, show_files};
use crate::exit::Exit;
use crate::output::{self, Stderr};

// Which installs are meant.
#[derive(clap::Args)]
pub struct Selection {
    /// The agents, by id; `detected` is all on this machine
    #[arg(long = "agent", value_name = "ID", num_args = 1.., value_delimiter = ',')]
    agents: Vec<String>,
    /// Use this project's skill folders instead of your own
    #[arg(long)]
    project: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Selection {
    fn select(&self, invocation: &Invocation, names: &[String]) -> Result<Vec<Installed>> {
        install::select(invocation, names, &self.agents, self.project, &Stderr)
    }
}

#[derive(clap::Args)]
pub struct InstallArgs {
    /// The skills or packages; by default all of them, or all in the --workspace
    #[arg(value_name = "SKILL")]
    skills: Vec<String>,
    #[command(flatten)]
    scope: Selection,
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
    scope: Selection,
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
    scope: Selection,
    /// Say what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn install(invocation: &Invocation, args: InstallArgs) -> Result<Exit> {
    if args.update {
        return update(invocation, &args).await;
    }
    let config = invocation.config()?;
    let agents = invocation.agents(&config)?;
    let chosen = agents.chosen(&args.scope.agents)?;
    if chosen.is_empty() {
        let detected: Vec<&str> = agents.detected().map(|agent| agent.id.as_str()).collect();
        let all = agents.all.iter().map(|agent| agent.id.as_str()).join(", ");
        bail!(Usage(match detected[..] {
            [] => format!("name the agents with --agent; none was found on this machine, and they are {}", all),
            _ => format!(
                "name the agents with --agent; `--agent detected` is those on this machine: {}",
                detected.join(", ")
            ),
        }));
    }
    let batch = generate(invocation, &args.skills, &args.style).await?;
    batch.narrowings(invocation, &chosen, args.scope.project)?.into_iter().for_each(output::note);
    print(batch.install(invocation, &chosen, args.scope.project, args.dry_run, &Stderr)?, args.scope.json, args.dry_run)
}

async fn update(invocation: &Invocation, args: &InstallArgs) -> Result<Exit> {
    let mut origins = Origins::default();
    let mut report = InstallReport::default();
    for installed in args.scope.select(invocation, &args.skills)? {
        let outcome = install::update(&mut origins, &installed, args.dry_run, &Stderr).await;
        report.add(&installed.name, &installed.folder, &[], outcome);
    }
    origins.close().await;
    if report.skills.is_empty() && report.errors.is_empty() {
        output::say(NONE);
    }
    print(report, args.scope.json, args.dry_run)
}

const NONE: &str = "Skillway has installed nothing. `skillway install --agent ID` does.";

pub async fn installed(invocation: &Invocation, args: InstalledArgs) -> Result<Exit> {
    let all = args.scope.select(invocation, &args.skills)?;
    let width = all.iter().map(|installed| installed.name.chars().count()).max().unwrap_or(0);
    let mut origins = Origins::default();
    let mut reports = Vec::new();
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
        output::line(format_args!("{name:width$}  {:12}  {}{within}", state.word(), folder.display()))?;
        if state != InstallState::Current {
            output::line(format_args!("{:width$}  {}", "", state.detail()))?;
        }
        if !args.skills.is_empty() {
            output::line(shown)?;
        }
    }
    if args.scope.json {
        output::json(&json!({"skills": reports}))?;
    } else if all.is_empty() {
        output::say(NONE);
    }
    Ok(Exit::Done)
}

pub fn uninstall(invocation: &Invocation, args: &UninstallArgs) -> Result<Exit> {
    let skill_folders = SkillFolders::new(invocation)?;
    let mut report = InstallReport::default();
    let is_here = |installed: &Installed| installed.project.as_ref().is_none_or(|project| *project == invocation.here);
    let selected = args.scope.select(invocation, &args.skills)?;
    let mut removed = Vec::new();
    for installed in &selected {
        if is_here(installed) {
            let outcome = skill_folders.remove(&installed.folder, args.dry_run);
            removed.extend((outcome.is_ok() && !args.dry_run).then_some(installed));
            report.add(&installed.name, &installed.folder, &[], outcome.map(|()| "removed"));
        } else {
            output::note(format_args!(
                "{} is another project's; run this there to remove it.",
                installed.folder.display()
            ));
        }
    }
    install::unlock_installs(invocation, &removed)?;
    print(report, args.scope.json, args.dry_run)
}
