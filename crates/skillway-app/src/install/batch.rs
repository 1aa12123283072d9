//! Generating several skills, and exporting, installing or updating them. One failure stops no other.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use skillway::internal::{shorten, withheld_in};
use skillway::{Hub, Origin};
use skillway_config::Invocation;
use skillway_config::agents::Agent;

use super::{
    Change, Generated, InstallState, Installed, Origins, SkillFolders, Style, generate_all, of_packages, places_for,
};
use crate::report::{self, Reporter};

/// Skills that are ready to be written, and why some cannot be had.
pub struct Batch {
    pub skills: Vec<Generated>,
    pub errors: Vec<anyhow::Error>,
}

/// What became of one folder.
#[derive(Serialize)]
pub struct Placed {
    pub name: String,
    pub path: String,
    pub agents: Vec<String>,
    pub outcome: &'static str,
}

#[derive(Default)]
pub struct InstallReport {
    pub skills: Vec<Placed>,
    pub errors: Vec<anyhow::Error>,
}

impl InstallReport {
    pub fn add(&mut self, name: &str, folder: &Path, agents: &[&str], outcome: Result<&'static str>) {
        let Ok(outcome) = outcome.map_err(|error| self.errors.push(error)) else { return };
        let agents = agents.iter().map(|id| (*id).to_owned()).collect();
        self.skills.push(Placed {
            name: name.to_owned(),
            path: folder.to_string_lossy().into_owned(),
            agents,
            outcome,
        });
    }
}

/// Whether one has a script that needs this machine's Skillway and its config.
fn runs_locally(skills: &[Generated]) -> bool {
    skills.iter().any(|skill| skill.record.style.endpoint.is_none() && skill.record.files.contains_key("scripts/call"))
}

impl Batch {
    /// The skills and packages `named`, or all of `hub`.
    pub async fn generate(
        invocation: &Invocation,
        hub: &Hub,
        named: &[String],
        style: &Style,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        Self::of_skills(invocation, hub, &of_packages::spread(invocation, hub, named).await?, style, reporter).await
    }

    /// The same for names that are all those of skills.
    pub(crate) async fn of_skills(
        invocation: &Invocation,
        hub: &Hub,
        named: &[String],
        style: &Style,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let generated = generate_all(invocation, hub, named, style, reporter).await;
        report::problems(
            reporter,
            hub.catalog().await.problems().iter().filter(|problem| {
                named.is_empty() && (problem.skipped.is_some() || problem.code.starts_with("config-"))
            }),
        );
        let (mut skills, errors) = generated?;
        of_packages::complete(invocation, hub, &mut skills, style, reporter).await?;
        let catalog = hub.catalog().await;
        for entry in skills.iter().filter_map(|skill| catalog.resolve(&skill.record.skill).ok()) {
            let Origin::Folder(folder) = entry.origin() else { continue };
            let withheld = withheld_in(folder).iter().map(|path| path.display()).join(", ");
            if !withheld.is_empty() {
                reporter.note(&format!(
                    "`{}` is written without these files, which are version control, dependencies or likely credentials: {}",
                    entry.name(),
                    shorten(&withheld, 500)
                ));
            }
        }
        if let Some(file) = invocation.named_config.as_ref().filter(|_| runs_locally(&skills)) {
            reporter.note(&format!(
                "the scripts do not record which config you used; set SKILLWAY_CONFIG={} wherever they run.",
                file.display()
            ));
        }
        Ok(Self { skills, errors })
    }

    /// Writes each as a folder in `to`.
    pub fn export(self, invocation: &Invocation, to: &Path, reporter: &dyn Reporter) -> Result<InstallReport> {
        let skill_folders = SkillFolders::new(invocation)?;
        let mut report = InstallReport { errors: self.errors, ..InstallReport::default() };
        if runs_locally(&self.skills) {
            reporter
                .progress("The scripts use this machine's servers. For another machine, export with --endpoint URL.");
        }
        for skill in &self.skills {
            let folder = to.join(&skill.exported.name);
            report.add(
                &skill.exported.name,
                &folder,
                &[],
                skill_folders.put(skill, &invocation.here.join(&folder), true, reporter).map(Change::word),
            );
        }
        Ok(report)
    }

    /// A sentence for each install that these skills would replace, and that now has all the tools of its skill, while the
    /// new one keeps to a workspace.
    pub fn narrowings(&self, invocation: &Invocation, chosen: &[&Agent], in_project: bool) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let Some(workspace) = self.skills.iter().find_map(|skill| skill.record.workspace.as_ref()) else {
            return Ok(found);
        };
        let agents = invocation.agents(&invocation.config()?)?;
        let skill_folders = SkillFolders::new(invocation)?;
        for skill in &self.skills {
            for (folder, _) in places_for(skill, chosen, &agents, in_project.then_some(&*invocation.here))? {
                let old = skill_folders.record(&folder).ok().flatten();
                if old.is_some_and(|old| old.workspace.is_none() && old.files != skill.record.files) {
                    found.push(format!(
                    "{} was installed by itself, and is replaced by a copy that is limited to the workspace `{workspace}`.",
                    folder.display()
                ));
                }
            }
        }
        Ok(found)
    }

    /// Writes each where the `chosen` agents find it. A project's own skills are recorded in its lock.
    pub fn install(
        self,
        invocation: &Invocation,
        chosen: &[&Agent],
        in_project: bool,
        dry_run: bool,
        reporter: &dyn Reporter,
    ) -> Result<InstallReport> {
        let mut for_lock: Vec<_> =
            self.skills.iter().filter(|_| in_project && !dry_run).filter_map(of_packages::for_lock).collect();
        let report = self.write(invocation, chosen, in_project, dry_run, reporter)?;
        for_lock.retain(|(folder, _)| report.skills.iter().any(|placed| placed.name == *folder));
        of_packages::lock_installs(
            invocation,
            for_lock,
            &chosen.iter().map(|agent| agent.id.clone()).collect::<Vec<_>>(),
        )?;
        Ok(report)
    }

    /// The same without a change to the lock.
    pub(crate) fn write(
        self,
        invocation: &Invocation,
        chosen: &[&Agent],
        in_project: bool,
        dry_run: bool,
        reporter: &dyn Reporter,
    ) -> Result<InstallReport> {
        let config = invocation.config()?;
        let skills = &self.skills;
        let agents = invocation.agents(&config)?;
        let mut report = InstallReport { errors: self.errors, ..InstallReport::default() };
        let skill_folders = SkillFolders::new(invocation)?;
        let project = in_project.then_some(&*invocation.here);
        let mut placings = Vec::new();
        for skill in skills {
            placings.extend(
                places_for(skill, chosen, &agents, project)?
                    .into_iter()
                    .map(|(folder, served)| (skill.version_for(&served), folder, served)),
            );
        }
        let place = |(skill, folder, _): &(&Generated, std::path::PathBuf, Vec<&str>)| {
            if dry_run { skill_folders.check(skill, folder) } else { skill_folders.put(skill, folder, false, reporter) }
        };
        for ((skill, folder, served), outcome) in
            placings.iter().zip(placings.par_iter().map(place).collect::<Vec<_>>())
        {
            report.add(&skill.exported.name, folder, served, outcome.map(Change::word));
        }
        for skill in skills {
            if project.is_none()
                && config.server(&skill.record.skill).is_some_and(|server| server.file != config.files[0].0)
            {
                reporter.note(&format!(
                    "`{}` is this project's server, so its script works only here; it can be installed for this project alone (option --project).",
                    skill.record.skill
                ));
            }
        }
        if let Some(workspace) = invocation
            .chosen_workspace(&config)?
            .filter(|own| own.read_only || own.allow.is_some() || !own.deny.is_empty())
        {
            reporter.note(&format!(
                "the workspace's filter applies only to these scripts. If the agent has Skillway as an MCP server too, have that entry run `skillway serve --workspace {}`.",
                workspace.name
            ));
        }
        if runs_locally(skills) && !invocation.is_on_path() {
            reporter.note("the scripts run `skillway`, which is not on PATH; put it there, or set SKILLWAY_BIN.");
        }
        Ok(report)
    }
}

/// Writes `installed` anew if it is outdated, and says what became of it.
pub async fn update(
    origins: &mut Origins,
    installed: &Installed,
    dry_run: bool,
    reporter: &dyn Reporter,
) -> Result<&'static str> {
    let Installed { folder, origin, .. } = installed;
    if !dry_run && let Some(parent) = folder.parent().filter(|parent| skillway::internal::is_due_for_a_sweep(parent)) {
        super::folder::remove_abandoned_scratch(parent);
    }
    match origins.state(installed).await {
        InstallState::Outdated(_) => {}
        InstallState::Current => return Ok("unchanged"),
        kept => {
            reporter.warn(&format!("{} is kept as it is: {}", folder.display(), kept.detail()));
            return Ok("kept");
        }
    }
    let skill = origins.regenerate(installed, reporter).await?;
    let skill_folders = SkillFolders::new(origin)?;
    if dry_run { skill_folders.check(&skill, folder) } else { skill_folders.put(&skill, folder, false, reporter) }
        .map(Change::word)
}

/// Writes `installed` anew from its source. Any edits of it are lost.
pub async fn restore(origins: &mut Origins, installed: &Installed, reporter: &dyn Reporter) -> Result<()> {
    let skill = origins.regenerate(installed, reporter).await?;
    SkillFolders::new(&installed.origin)?.discarding_edits().put(&skill, &installed.folder, false, reporter).map(drop)
}
