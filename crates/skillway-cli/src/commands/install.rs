//! `skillway install`, `skillway installed` and `skillway uninstall`

use anyhow::{Result, bail};
use serde_json::json;
use skillway::format::SkillPath;

use super::export::{Report, generate, show_files, word};
use crate::context::Context;
use crate::exit::{Exit, Usage};
use crate::install::{self, Installed, Origins, Shelves, State, Style};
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
    let (skills, mut report) = generate(context, &args.skills, &args.style).await?;
    let (shelves, project) = (Shelves::new(context)?, args.scope.project.then_some(&*context.here));
    for skill in &skills {
        for (folder, served) in install::places_for(skill, &chosen, &agents, project)? {
            let outcome = if args.dry_run { shelves.check(skill, &folder) } else { shelves.put(skill, &folder, false) };
            report.add(&skill.exported.name, &folder, &served, outcome.map(word));
        }
        if project.is_none()
            && config.server(&skill.record.skill).is_some_and(|server| server.file != config.files[0].0)
        {
            output::note(format_args!(
                "note: `{}` is this project's server, so its script works only here; --project installs it here.",
                skill.record.skill
            ));
        }
    }
    if let Some(workspace) =
        context.chosen(&config)?.filter(|own| own.read_only || own.allow.is_some() || !own.deny.is_empty())
    {
        output::note(format_args!(
            "note: the filter binds these scripts. If the agent has Skillway as an MCP server too, give that `--workspace {}`.",
            workspace.name
        ));
    }
    if args.style.endpoint.is_none()
        && skills.iter().any(|skill| skill.record.files.contains_key("scripts/call"))
        && !context.is_on_path()
    {
        output::note("note: the scripts run `skillway`, which is not on PATH; put it there, or set SKILLWAY_BIN.");
    }
    report.print(args.scope.json, args.dry_run)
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
        let Installed { name, folder, record, origin, .. } = &installed;
        let renew = async |origins: &mut Origins| {
            let (mut skills, mut errors) = install::generate_all(
                origin,
                &origins.hub(origin)?,
                std::slice::from_ref(record.source()),
                &record.style,
            )
            .await?;
            // An aggregate that lacks a server for now is not to lose it.
            let (None, Some(skill)) = (errors.pop().map(Err::<(), _>).transpose()?, skills.pop()) else {
                return Ok("unchanged");
            };
            let shelves = Shelves::new(origin)?;
            if args.dry_run { shelves.check(&skill, folder) } else { shelves.put(&skill, folder, false) }.map(word)
        };
        let outcome = match origins.state(&installed).await {
            State::Outdated(_) => renew(&mut origins).await,
            State::Current => Ok("unchanged"),
            kept => {
                output::note(format_args!("warning: {} is kept as it is: {}", folder.display(), detail(&kept)));
                Ok("kept")
            }
        };
        report.add(name, folder, &[], outcome);
    }
    origins.close().await;
    if report.is_empty() {
        output::note(NONE);
    }
    report.print(args.scope.json, args.dry_run)
}

const NONE: &str = "Skillway has installed nothing. `skillway install --agent ID` does.";

fn detail(state: &State) -> String {
    match state {
        State::Edited(files) => format!("it has edits ({})", skillway::shorten(&files.join(", "), 200)),
        State::SourceGone(reason) => format!("its source is gone. {reason}"),
        State::Unknown(reason) => format!("its source was not reached. {reason}"),
        State::Outdated(Some(obstacle)) => obstacle.clone(),
        State::Outdated(None) => "`skillway install --update` refreshes it".to_owned(),
        State::Current => String::new(),
    }
}

pub async fn installed(context: &Context, args: InstalledArgs) -> Result<Exit> {
    let all = select(context, &args.skills, &args.scope)?;
    let width = all.iter().map(|installed| installed.name.chars().count()).max().unwrap_or(0);
    let (mut origins, mut reports) = (Origins::default(), Vec::new());
    for installed in &all {
        let Installed { name, folder, record, .. } = installed;
        let state = origins.state(installed).await;
        // A record may have come with a project, and is not to lead out of its folder.
        let read = |path: &String| {
            let file = crate::places::real(&folder.join(SkillPath::new(path).ok()?.as_str()));
            std::fs::read(Some(file).filter(|file| file.starts_with(folder) && file.is_file())?).ok()
        };
        let files: Vec<_> = record
            .files
            .keys()
            .filter(|_| !args.skills.is_empty())
            .filter_map(|path| Some((path, read(path)?)))
            .collect();
        let (contents, shown) = show_files(name, files.iter().map(|(path, bytes)| (path.as_str(), &bytes[..])));
        if args.scope.json {
            reports.push(json!({
                "name": name, "source": record.skill, "workspace": record.workspace, "state": state.word(), "detail": detail(&state),
                "path": folder.to_string_lossy(), "agents": installed.agents, "project": installed.project.as_ref().map(|project| project.to_string_lossy()),
                "files": record.files.keys().collect::<Vec<_>>(), "contents": (!args.skills.is_empty()).then_some(contents),
            }));
            continue;
        }
        let within = record.workspace.as_ref().map(|workspace| format!(" (workspace {workspace})")).unwrap_or_default();
        output::line(format_args!("{name:width$}  {:11}  {}{within}", state.word(), folder.display()))?;
        if state != State::Current {
            output::line(format_args!("{:width$}  {}", "", detail(&state)))?;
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
    let (shelves, mut report) = (Shelves::new(context)?, Report::default());
    let is_here = |installed: &Installed| installed.project.as_ref().is_none_or(|project| *project == context.here);
    for installed in select(context, &args.skills, &args.scope)? {
        if is_here(&installed) {
            report.add(
                &installed.name,
                &installed.folder,
                &[],
                shelves.remove(&installed.folder, args.dry_run).map(|()| "removed"),
            );
        } else {
            output::note(format_args!(
                "note: {} is another project's; run this there to remove it.",
                installed.folder.display()
            ));
        }
    }
    report.print(args.scope.json, args.dry_run)
}
