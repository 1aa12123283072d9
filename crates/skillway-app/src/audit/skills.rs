//! Checking folders of skills against the format's rules, and correcting them.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;
use skillway::FolderSource;
use skillway::format::{Problem, SKILL_MD, decode};
use skillway::internal::{CheckedSkill, write_atomically};

use super::profile::{Profile, limits};
use crate::assembly::must_exist;

pub struct Checked {
    pub skills: Vec<CheckedSkill>,
    pub problems: Vec<Problem>,
    /// Each file that was corrected, or would be, with the change as a diff.
    pub fixes: Vec<(PathBuf, String)>,
}

/// Checks the skills under `paths`, also against the limits of `profile`. If it `corrects` them, the problems are those that remain.
pub fn run(paths: &[PathBuf], corrects: bool, dry_run: bool, profile: Option<Profile>) -> Result<Checked> {
    paths.iter().try_for_each(|path| must_exist(path))?;
    let (mut skills, mut problems) = check(paths);
    let mut fixes = Vec::new();
    if corrects {
        for skill in skills.iter().filter(|skill| is_fixable(skill)) {
            match fix(skill, dry_run) {
                Ok(diff) => fixes.push((skill.file.clone(), diff)),
                Err(error) => problems.push(Problem::error("fix-failed", format!("{error:#}")).in_file(&skill.file)),
            }
        }
        if !dry_run && !fixes.is_empty() {
            skills = check(paths).0;
        }
    }
    problems.extend(skills.iter().flat_map(|skill| skill.problems.iter().cloned()));
    problems.extend(profile.into_iter().flat_map(|profile| over_limits(profile, &skills)));
    let problems = problems.into_iter().unique_by(|problem| (problem.to_string(), problem.column)).collect();
    Ok(Checked { skills, problems, fixes })
}

/// The skills under `paths`, each once, and the problems of the trees themselves.
fn check(paths: &[PathBuf]) -> (Vec<CheckedSkill>, Vec<Problem>) {
    let mut skills = Vec::new();
    let mut problems = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        let (found, faults) = FolderSource::check(path);
        // A check that looked at nothing must not pass.
        if found.is_empty() {
            problems.push(
                Problem::error("no-skills", "there is no SKILL.md here or below; give the folder of a skill")
                    .in_file(path),
            );
        }
        problems.extend(faults);
        skills.extend(
            found
                .into_iter()
                .filter(|skill| seen.insert(skill.file.parent().and_then(|folder| folder.canonicalize().ok()))),
        );
    }
    (skills, problems)
}

fn over_limits(profile: Profile, skills: &[CheckedSkill]) -> Vec<Problem> {
    let manifests: Vec<_> = skills.iter().filter_map(|skill| skill.manifest.as_ref()).collect();
    let seen =
        limits(&manifests, skills.len()).into_iter().filter(|(check, _)| profile.checks().any(|(id, _)| id == *check));
    let (source, date) = profile.source();
    seen.filter_map(|(_, fault)| Some(Problem::error("profile-limit", format!("{} (from {source}; {date})", fault?))))
        .collect()
}

fn is_misnamed(skill: &CheckedSkill) -> bool {
    skill.problems.iter().any(|problem| problem.code == "file-name-case")
}

pub fn is_fixable(skill: &CheckedSkill) -> bool {
    skill.corrected.is_some() || is_misnamed(skill)
}

/// Corrects one skill, unless it is a `dry_run`, and returns the change as a diff.
fn fix(skill: &CheckedSkill, dry_run: bool) -> Result<String> {
    let proper = skill.file.with_file_name(SKILL_MD);
    let bytes = std::fs::read(&skill.file).context("cannot be read")?;
    let written = decode(&bytes)?;
    let corrected = skill.corrected.as_deref().unwrap_or(&written);
    let mut differ = similar::TextDiff::configure();
    let changes =
        differ.timeout(std::time::Duration::from_secs(1)).diff_lines(&*written, corrected).unified_diff().to_string();
    if !dry_run {
        if skill.corrected.is_some() {
            write_atomically(&skill.file, corrected.as_bytes()).context("cannot be written")?;
        }
        if is_misnamed(skill) {
            std::fs::rename(&skill.file, &proper).context("cannot be renamed")?;
        }
    }
    Ok(format!("--- {}\n+++ {}\n{changes}", skill.file.display(), proper.display()))
}
