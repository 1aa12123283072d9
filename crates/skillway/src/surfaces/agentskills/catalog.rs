//! The texts that a host puts into its system prompt.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;

use crate::Entry;

pub(super) const USAGE: &str = "## Using skills

A skill is a set of instructions for one kind of task, with files that support them. The catalog names each skill.

1. Choose the skill whose description fits the task, and work with one at a time.
2. `get_skill_metadata` gives its details, if you are unsure.
3. Read its instructions with `get_skill_body`. For a long one, `get_skill_outline` lists the sections and `get_skill_section` gives one.
4. Follow them.";

pub(super) const FILE_USAGE: &str = "Fetch a skill's file only when its instructions lead you to it, with `get_skill_reference`, \
`get_skill_script` or `get_skill_asset`. Do not guess a file's name: `list_skill_resources` has them all.";

/// The frontmatter keys that help to choose a skill, each with its label in Markdown.
const HINTS: [(&str, &str); 2] = [("when_to_use", "When to use"), ("when_not_to_use", "When not to use")];

fn version(entry: &Entry) -> Option<String> {
    let version = entry.manifest().frontmatter().fields().get("version").filter(|it| !it.is_null() && *it != "")?;
    Some(version.as_str().map_or_else(|| version.to_string(), str::to_owned))
}

fn hints(entry: &Entry) -> impl Iterator<Item = (&'static str, &'static str, Vec<&str>)> {
    HINTS.into_iter().filter_map(|(key, label)| {
        let given = entry.manifest().frontmatter().fields().get(key)?;
        let cases =
            given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice).iter().filter_map(Value::as_str);
        Some((key, label, cases.filter(|case| !case.trim().is_empty()).collect::<Vec<_>>()))
            .filter(|(.., cases)| !cases.is_empty())
    })
}

fn description(entry: &Entry) -> String {
    entry.description().to_owned() + &entry.origin_mark()
}

pub(super) fn xml<'a>(skills: impl Iterator<Item = &'a Arc<Entry>>) -> String {
    let element = |depth: usize, tag: &str, text: &str| {
        let text = text.replace(|c| c < ' ' && !"\t\n\r".contains(c), "");
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        format!("{}<{tag}>{text}</{tag}>\n", "  ".repeat(depth))
    };
    let mut text = String::new();
    for entry in skills {
        _ = write!(
            text,
            "  <skill>\n{}{}",
            element(2, "name", entry.name()),
            element(2, "description", &description(entry))
        );
        text.extend(version(entry).map(|version| element(2, "version", &version)));
        for (key, _, cases) in hints(entry) {
            let cases: String = cases.iter().map(|case| element(3, "case", case)).collect();
            _ = write!(text, "    <{key}>\n{cases}    </{key}>\n");
        }
        text.push_str("  </skill>\n");
    }
    if text.is_empty() {
        "<available_skills />".to_owned()
    } else {
        format!("<available_skills>\n{text}</available_skills>")
    }
}

pub(super) fn markdown<'a>(skills: impl Iterator<Item = &'a Arc<Entry>>) -> String {
    // A further line stays inside its item, so that it cannot pass for another skill's heading.
    let inside = |text: &str| text.replace("\n#", "\n    #");
    let mut text = String::new();
    for entry in skills {
        _ = write!(text, "\n## {}\n- **Description**: {}\n", entry.name(), inside(&description(entry)));
        text.extend(version(entry).map(|version| format!("- **Version**: {}\n", inside(&version))));
        for (_, label, cases) in hints(entry) {
            _ = writeln!(text, "- **{label}**:");
            text.extend(cases.iter().map(|case| format!("  - {}\n", inside(case))));
        }
    }
    if text.is_empty() { "There are no skills.".to_owned() } else { format!("# Available Skills\n{text}") }
}
