//! `skillway check`

mod report;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use skillway::format::Severity;
use skillway_app::audit::profile::Profile;
use skillway_app::audit::skills::{self, Checked, is_fixable};
use skillway_app::report::count;

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Skill folders, or folders that contain skills
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Fix the mistakes that Skillway can correct, in the SKILL.md files themselves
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
    let Checked { skills, problems, fixes } = skills::run(&args.paths, args.fix, args.dry_run, args.profile)?;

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
