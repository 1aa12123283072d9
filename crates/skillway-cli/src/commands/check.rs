//! `skillway check`

mod report;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use skillway::format::{Problem, SKILL_MD, Severity, decode};
use skillway::{CheckedSkill, FolderSource, write_atomically};

use crate::audit::profile::{Profile, limits};
use crate::context::must_exist;
use crate::exit::Exit;
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// Skills, or trees of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Write the corrected SKILL.md that would be served over the original
    #[arg(long)]
    fix: bool,
    /// With --fix: show the changes, and make none
    #[arg(long, requires = "fix")]
    dry_run: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Also apply the limits of this profile of `audit server`, to all the skills together
    #[arg(long, value_enum)]
    profile: Option<Profile>,
    /// How to print problems
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// As a compiler does
    Text,
    /// One object with every problem
    Json,
    /// Annotations for GitHub Actions
    Github,
}

pub fn run(args: &Args) -> Result<Exit> {
    let format = if args.json { Format::Json } else { args.format };
    args.paths.iter().try_for_each(|path| must_exist(path))?;
    let (mut skills, mut problems) = check(&args.paths);
    let mut fixes = Vec::new();
    if args.fix {
        for skill in skills.iter().filter(|skill| is_fixable(skill)) {
            match fix(skill, args.dry_run) {
                Ok(diff) => fixes.push((skill.file.clone(), diff)),
                Err(error) => problems.push(Problem::error("fix-failed", format!("{error:#}")).in_file(&skill.file)),
            }
        }
        if !args.dry_run && !fixes.is_empty() {
            skills = check(&args.paths).0;
        }
    }
    problems.extend(skills.iter().flat_map(|skill| skill.problems.iter().cloned()));
    problems.extend(args.profile.into_iter().flat_map(|profile| over_limits(profile, &skills)));
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert((problem.to_string(), problem.column)));

    let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
    let warnings = problems.len() - errors;
    if format == Format::Json {
        let fixes: Vec<Value> = fixes
            .iter()
            .map(|(path, diff)| json!({"path": path.to_string_lossy(), "diff": diff, "written": !args.dry_run}))
            .collect();
        output::json(
            &json!({"checked": skills.len(), "errors": errors, "warnings": warnings, "problems": problems, "fixes": fixes}),
        )?;
    } else {
        for (path, diff) in &fixes {
            output::line(if args.dry_run { diff.clone() } else { format!("Fixed {}", path.display()) })?;
        }
        match format {
            Format::Github => problems.iter().try_for_each(report::github)?,
            Format::Text | Format::Json => report::text(&problems)?,
        }
        let mut summary = format!(
            "Checked {}: {}, {}.",
            count(skills.len(), "skill"),
            count(errors, "error"),
            count(warnings, "warning")
        );
        let fixable = skills.iter().filter(|skill| is_fixable(skill)).count();
        if fixable > 0 && (!args.fix || args.dry_run) {
            summary.push_str(&format!(
                " `--fix` corrects {}{}.",
                count(fixable, "file"),
                if args.fix { "" } else { "; add `--dry-run` to see how" }
            ));
        }
        output::line(summary)?;
    }
    Ok(if errors > 0 || (args.strict && warnings > 0) { Exit::Failed } else { Exit::Done })
}

/// The skills under `paths`, each once, and the problems of the trees themselves.
fn check(paths: &[PathBuf]) -> (Vec<CheckedSkill>, Vec<Problem>) {
    let (mut skills, mut problems) = (Vec::new(), Vec::new());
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

fn is_fixable(skill: &CheckedSkill) -> bool {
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
