//! From a catalog to the part of it that workspaces leave.

use std::sync::Arc;

use skillway_format::Problem;

use super::{Catalog, Entry};
use crate::policy::any_matches;
use crate::policy::workspace::{Choice, tool_parts};
use crate::text::suggest::did_you_mean;
use crate::{Workspace, nearest};

impl Catalog {
    /// What is left after each of `choices`, taking unchanged entries over from `previous`. If it
    /// `conceals`, it does not know what it lacks. It blocks.
    pub(crate) fn narrowed(&self, choices: &[Choice], conceals: bool, previous: Option<&Self>) -> Self {
        let filters = |names: &[&str]| {
            let own =
                |choice: &Choice| choice.iter().filter_map(|workspace| workspace.for_skill(names)).collect::<Choice>();
            choices.iter().map(|choice| Some(own(choice)).filter(|own| !own.is_empty())).collect()
        };
        let concerns_a_member = |problem: &&Problem| {
            problem.skipped.as_deref().is_none_or(|name| Option::<Vec<_>>::is_some(&filters(&[name])))
        };
        let mut problems: Vec<Problem> = self.problems.iter().filter(concerns_a_member).cloned().collect();
        problems.extend(choices.iter().flatten().flat_map(|workspace| self.unmatched_names(workspace)));

        let mut entries = Vec::new();
        let mut outside = Vec::new();
        for entry in &self.entries {
            let Some(mut filters): Option<Vec<Choice>> = filters(&entry.aliases()) else {
                outside.extend(entry.aliases().into_iter().filter(|_| !conceals).map(str::to_owned));
                continue;
            };
            filters.retain(|choice| choice.iter().all(Workspace::filters_tools));
            let unchanged =
                previous.and_then(|previous| previous.get(entry.name())).filter(|old| old.is_made_like(entry));
            match unchanged {
                _ if filters.is_empty() || !entry.is_callable() => entries.push(entry.clone()),
                Some(unchanged) => entries.push(unchanged.clone()),
                None => match entry.filtered(filters) {
                    Ok(entry) => entries.push(Arc::new(entry)),
                    Err(problem) => problems.push(problem.skipping(entry.name())),
                },
            }
        }
        Self { outside, conceals, ..Self::new(entries, problems) }
    }

    /// A problem for each plain name in `workspace` that matches nothing. A wildcard may be meant for future skills or
    /// tools.
    fn unmatched_names(&self, workspace: &Workspace) -> Vec<Problem> {
        let is_plain = |pattern: &&String| !pattern.contains(['*', '?']);
        let slip = |key: &str, pattern: &str, kind: &str, meant: Option<&str>| {
            let hint = did_you_mean(&meant.map(str::to_owned));
            let message =
                format!("`workspaces.{}.{key}` names `{pattern}`, but there is no such {kind}.{hint}", workspace.name);
            Problem::warning("config-workspace-unknown", message).about(&format!("workspaces.{}.{key}", workspace.name))
        };
        let mut problems = Vec::new();
        for name in workspace.include.iter().flatten().filter(is_plain) {
            if !self.entries.iter().any(|entry| entry.aliases().contains(&name.as_str())) {
                problems.push(slip(
                    "include",
                    name,
                    "skill",
                    nearest(name, self.entries.iter().map(|entry| entry.name())),
                ));
            }
        }
        for (key, patterns) in [("allow", workspace.allow.as_deref().unwrap_or_default()), ("deny", &workspace.deny)] {
            for pattern in patterns {
                let may_match = |entry: &Arc<Entry>| {
                    tool_parts(pattern, &entry.aliases()).any(|part| {
                        part.contains(['*', '?'])
                            || !entry.is_indexed()
                            || entry.every_tool().any(|tool| any_matches(&[part.to_owned()], &tool.name))
                    })
                };
                if !self.entries.iter().any(may_match) {
                    let names: Vec<String> = self.entries.iter().flat_map(|entry| entry.full_names()).collect();
                    problems.push(slip(key, pattern, "tool", nearest(pattern, names.iter().map(String::as_str))));
                }
            }
        }
        problems
    }
}
