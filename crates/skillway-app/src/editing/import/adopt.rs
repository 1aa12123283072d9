//! Taking the servers of clients' files into our config, and saying what became of each.

use serde::Serialize;
use skillway::format::Problem;
use skillway_config::clients::rules::{Effect, RuleScope};
use skillway_config::clients::{ClientFile, Found, Section};
use skillway_config::edit::Editor;
use skillway_config::merge::{Merger, Outcome};
use skillway_config::secrets::{describe, literal_secret};

use super::has_consent;
use crate::report::Reporter;

#[derive(Serialize)]
pub struct Imported {
    pub name: String,
    pub original_name: String,
    pub outcome: Outcome,
    pub enabled: bool,
    pub runs: String,
    pub client: &'static str,
    pub file: String,
}

pub struct Adopted {
    pub servers: Vec<Imported>,
    pub problems: Vec<Problem>,
    /// Whether a server was left out because it would have lost a restriction, or put a secret into a shared file.
    pub is_refused: bool,
}

/// With `yes`, also those that came with a project. It leaves the saving to its caller.
pub fn adopt(editor: &mut Editor, files: &[ClientFile], yes: bool, reporter: &dyn Reporter) -> Adopted {
    let mut merger = Merger::default();
    let is_project = editor.is_project;
    let mut servers = Vec::new();
    let mut problems = Vec::new();
    let mut is_refused = false;
    let is_wanted = |section: &&Section| !is_project || section.location.named || section.location.project.is_some();
    for section in files.iter().flat_map(|file| &file.sections).filter(is_wanted) {
        let file = &section.location.path;
        if !has_consent(&section.location, section.servers.iter(), yes, reporter) {
            let message = format!(
                "came with this project, so its {} left out; name the file, or agree to them (option --yes)",
                if section.servers.len() == 1 { "server was" } else { "servers were" }
            );
            problems.push(Problem::warning("config-needs-consent", message).in_file(file));
            continue;
        }
        problems.extend(section.all_problems());
        if !section.rules.problems.is_empty() && !section.servers.is_empty() {
            let message = "its servers were left out, since the agent's rules, which may restrict them, cannot be read; fix those first";
            problems.push(Problem::error("config-rule-lost", message).in_file(file));
            is_refused = true;
            continue;
        }
        for found in &section.servers {
            if let Some(key) = literal_secret(&found.fields).filter(|_| is_project) {
                let message = format!(
                    "the server `{}` has a secret written out in `{key}`, and a project's config is shared; import it without --project, or use a variable",
                    found.name
                );
                problems.push(Problem::error("config-secret", message).in_file(file).skipping(&found.name));
                is_refused = true;
                continue;
            }
            problems.extend(lost_rules(found));
            let (name, outcome) = merger.merge(editor.section("servers"), found, section.client, &section.names());
            let has_filters = ["allow", "deny", "confirm"].iter().any(|key| found.fields.contains_key(*key));
            if found.wrapped_as.is_some() && has_filters {
                let message = format!(
                    "this agent's filters for `{name}` now also hold wherever a server of that name is wrapped"
                );
                problems.push(Problem::warning("config-note", message).in_file(file));
            }
            servers.push(Imported {
                name,
                original_name: found.name.clone(),
                outcome,
                enabled: !found.is_off(),
                runs: describe(&found.fields),
                client: section.client.id(),
                file: file.to_string_lossy().into_owned(),
            });
        }
    }
    Adopted { servers, problems, is_refused }
}

fn lost_rules(found: &Found) -> impl Iterator<Item = Problem> {
    found.rules.iter().filter_map(|rule| {
        let reason = match (&rule.effect, rule.scope) {
            (Effect::Off | Effect::Only(_), RuleScope::ThisProject | RuleScope::OtherProject) if !found.is_off() => {
                "only `serve --agent` applies one project's settings"
            }
            _ => rule.why_lost().filter(|_| rule.is_lost_restriction())?,
        };
        let message = format!("`{}` will not hold for `{}` behind Skillway: {reason}", rule.written, found.name);
        Some(Problem::warning("config-rule-lost", message).in_file(&rule.file))
    })
}
