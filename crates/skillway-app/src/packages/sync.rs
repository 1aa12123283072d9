//! Making this machine what the config and the lock say: the packages, the project's installed skills, and its agents.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use itertools::Itertools;
use skillway::format::Severity;
use skillway_config::lock::{Lock, LockedInstall};
use skillway_config::package::Package;
use skillway_config::places::real;
use skillway_config::{Config, Invocation, Refusal, UNLOCKED};

use super::update;
use crate::assembly::HubOptions;
use crate::assembly::package_contents::fetch::Fetcher;
use crate::assembly::package_contents::store::{self, Copy};
use crate::consent::project::ProjectReview;
use crate::consent::tools;
use crate::install::{self, Batch, InstallReport, SkillFolders, Style};
use crate::report::{Level, Reporter};
use crate::setup::{EntryChange, Plan};

pub struct Options {
    /// Fail if the lock would have to change.
    pub frozen: bool,
    pub yes: bool,
}

#[derive(Default)]
pub struct Synced {
    /// Each package, and whether it was `locked`, `fetched` or `verified`.
    pub packages: Vec<(String, &'static str)>,
    /// The project's skills, and every error.
    pub installs: InstallReport,
    /// The agents that now have the gateway, each with its file.
    pub connected: Vec<(&'static str, PathBuf)>,
}

pub async fn run(invocation: &Invocation, options: &Options, reporter: &dyn Reporter) -> Result<Synced> {
    let invocation = &Invocation { workspace: None, ..invocation.clone() };
    let agrees = |details: &[String], question: &str| {
        details.iter().for_each(|line| reporter.say(Level::Plain, line));
        options.yes || reporter.agrees(&[], question)
    };
    let refusal = || {
        Refusal(
            "nothing was changed, since nobody confirmed it; the user can run this in a terminal, or with --yes"
                .to_owned(),
        )
    };
    let project = invocation.project_file();
    let untrusted = project
        .as_ref()
        .map(|file| ProjectReview::of(invocation, file))
        .transpose()?
        .filter(|review| !review.is_trusted);
    let mut config = Config::load(invocation)?;
    for config in [&config].into_iter().chain(untrusted.iter().map(|review| &review.config)) {
        config.locks.iter().try_for_each(|(_, lock)| lock.as_ref().map(drop).map_err(Clone::clone))?;
        if let Some(reason) = staleness(config).filter(|_| options.frozen) {
            bail!(Refusal(format!(
                "the lock is stale, so nothing was changed: {reason}; run `skillway sync` without --frozen"
            )));
        }
    }
    if let Some(review) = &untrusted {
        let mut details = review.lines();
        details.push(
            "Your agents reach these through an MCP server named `skillway`, which is added to each agent's config unless it is there. `skillway setup --undo` removes it."
                .to_owned(),
        );
        agrees(&details, "Trust this project, and set it up?").then_some(()).ok_or_else(refusal)?;
        review.grant(invocation)?;
        config = Config::load(invocation)?;
    }

    let mut synced = Synced::default();
    let unlocked: Vec<&Package> = config.packages().filter(|package| package.locked.is_none()).collect();
    let (newer, errors) = update::find(invocation, &config, &unlocked, None).await;
    let faults =
        config.problems.iter().filter(|problem| problem.severity == Severity::Error && problem.code != UNLOCKED);
    synced.installs.errors = faults.cloned().map(Into::into).chain(errors).collect();
    let mut details = Vec::new();
    for found in newer.iter().filter(|found| !found.old.is_only_skills) {
        details.push(found.heading());
        details.extend(found.changes(invocation).await?.iter().map(|line| format!("  {line}")));
    }
    (details.is_empty() || agrees(&details, "Lock and use these?")).then_some(()).ok_or_else(refusal)?;
    update::apply(invocation, &newer)?;
    synced.packages.extend(newer.iter().map(|found| (found.old.name.clone(), "locked")));
    restore_all(invocation, &config, &mut synced).await?;
    if !options.frozen {
        for (file, _) in &config.locks {
            Lock::edit(file, &invocation.places()?.state, |lock| {
                leftovers(&config, file, lock)
                    .iter()
                    .for_each(|name| crate::editing::forget_packages::replace_in(lock, name, None))
            })?;
        }
        tools::lock_as_first_seen(invocation, |_| true)?;
    }

    let Some(project) = project else { return Ok(synced) };
    let in_project = Invocation { here: project.parent().unwrap_or(&project).to_owned(), ..invocation.clone() };
    install_locked(&in_project, &project, &mut synced.installs, reporter).await?;
    let plan = Plan::to_connect(&in_project, reporter)?;
    let added = plan.parts.iter().filter(|part| matches!(part.entry, EntryChange::Added { .. }));
    let added: Vec<_> = added.map(|part| (part.section.client.id(), part.section.location.path.clone())).collect();
    let question = format!(
        "Give {} an entry for Skillway, for this project's skills and servers?",
        added.iter().map(|(agent, _)| agent).join(", ")
    );
    if !added.is_empty() && (untrusted.is_some() || agrees(&[], &question)) {
        plan.connect(&in_project, reporter)?;
        synced.connected = added;
    } else if !added.is_empty() {
        reporter.note(&format!(
            "{} cannot reach Skillway yet; `skillway sync --yes` adds its entry.",
            added.iter().map(|(agent, _)| agent).join(", ")
        ));
    }
    Ok(synced)
}

/// The packages in the `lock` of `file` that the file no longer has. One that is switched off keeps its place.
fn leftovers(config: &Config, file: &Path, lock: &Lock) -> Vec<String> {
    let own = config.source_names.iter().filter(|(own, _)| own == file).map(|(_, name)| name);
    lock.packages.keys().filter(|name| !own.clone().contains(name)).cloned().collect()
}

fn staleness(config: &Config) -> Option<String> {
    let unlocked = config.packages().find(|package| package.locked.is_none());
    let left = config.locks.iter().find_map(|(file, lock)| leftovers(config, file, lock.as_ref().ok()?).pop());
    let unlocked =
        unlocked.map(|package| format!("`{}` is new or has changed in {}", package.name, package.file.display()));
    unlocked.or(left.map(|name| format!("it has `{name}`, which the config no longer has")))
}

/// Verifies every file of each locked package, and fetches those that are missing or damaged.
async fn restore_all(invocation: &Invocation, config: &Config, synced: &mut Synced) -> Result<()> {
    let places = invocation.places()?;
    let fetcher = Fetcher::new(&invocation.environment);
    let restore = async |package: &Package| {
        let has_copy = package.locked.as_ref().is_some_and(|locked| locked.digest.is_some());
        if !has_copy || Copy::open(package, &places).is_some_and(|copy| copy.damaged(|_| true).is_empty()) {
            store::prepare(package, &places)?;
            return anyhow::Ok((package.name.clone(), if has_copy { "verified" } else { "unchanged" }));
        }
        store::restore(package, &places, &fetcher).await.with_context(|| format!("`{}`", package.name))?;
        Ok((package.name.clone(), "fetched"))
    };
    let restoring: Vec<_> = config.packages().filter(|package| package.locked.is_some()).map(restore).collect();
    for outcome in futures::stream::iter(restoring).buffered(update::AT_ONCE).collect::<Vec<_>>().await {
        synced.packages.extend(outcome.map_err(|error| synced.installs.errors.push(error)));
    }
    Ok(())
}

/// Installs the skills that the lock of the project's `file` has, and removes those of its packages that it no longer has.
async fn install_locked(
    invocation: &Invocation,
    file: &Path,
    report: &mut InstallReport,
    reporter: &dyn Reporter,
) -> Result<()> {
    let config = invocation.config()?;
    let installs = config
        .locks
        .iter()
        .find(|(own, _)| own == file)
        .and_then(|(_, lock)| Some(lock.as_ref().ok()?.installs.clone()))
        .unwrap_or_default();
    let agents = invocation.agents(&config)?;
    let manner = |(folder, install): &(&String, &LockedInstall)| {
        let is_renamed = install.skill.rsplit(':').next() != Some(folder) && !install.skill.contains('/');
        (install.agents.clone(), install.workspace.clone(), install.full_docs, is_renamed.then(|| (*folder).clone()))
    };
    for ((ids, workspace, full_docs, rename), group) in
        installs.iter().into_group_map_by(manner).into_iter().sorted_by(|a, b| a.0.cmp(&b.0))
    {
        let invocation = &Invocation { workspace, ..invocation.clone() };
        let style = Style { full_docs, rename, endpoint: None };
        let generate = async |hub: &skillway::Hub| {
            let mut names = Vec::new();
            for (_, install) in &group {
                match hub.find(&install.skill).await {
                    Err(error) if invocation.workspace.as_ref() != Some(&install.skill) => {
                        report.errors.push(error.into())
                    }
                    _ => names.push(install.skill.clone()),
                }
            }
            Ok(if names.is_empty() {
                None
            } else {
                Some(Batch::of_skills(invocation, hub, &names, &style, reporter).await?)
            })
        };
        if let Some(batch) = HubOptions::default().run(invocation, reporter, generate).await? {
            let installed = batch.write(invocation, &agents.chosen(&ids)?, true, false, reporter)?;
            report.skills.extend(installed.skills);
            report.errors.extend(installed.errors);
        }
    }
    let skill_folders = SkillFolders::new(invocation)?;
    let is_users = |name: &String| config.packages().any(|package| package.name == *name && package.file != file);
    for installed in install::inventory_where(
        invocation,
        |folder| {
            folder.starts_with(real(&invocation.here))
                && folder.file_name().is_some_and(|name| !installs.contains_key(&*name.to_string_lossy()))
        },
        reporter,
    )? {
        let is_here = installed.project.as_ref().is_some_and(|project| real(project) == real(&invocation.here));
        if is_here
            && installed.record.style.endpoint.is_none()
            && installed.record.package.as_ref().is_some_and(|name| !is_users(name))
        {
            report.add(
                &installed.name,
                &installed.folder,
                &[],
                skill_folders.remove(&installed.folder, false).map(|()| "removed"),
            );
        }
    }
    Ok(())
}
