//! The text of an exported skill, whose reader may have only a shell.

use std::collections::HashSet;
use std::fmt::Write;

use rmcp::model::Tool;
use skillway_format::estimate_tokens;
use skillway_format::limits::ADVISED_BODY_LINES;

use super::SkillView;
use super::types::identifier;
use super::{MAX_INSTRUCTION_TOKENS, MIN_INDEX_TOKENS, Wording, demote, example, index, opening, safe_name, tool};
use crate::limits::MAX_RENDERED_TOKENS;
use crate::shorten;

/// Kept free for the frontmatter.
const BUDGET: usize = MAX_RENDERED_TOKENS - 250;
/// What a guidance skill's tool index may take, however long its own text is.
const MIN_INDEX_LINES: usize = 150;
const HELP: &str = "`scripts/call TOOL --help` documents a tool in full.";
const REMOTE: &str = "\nThe script calls a Skillway over HTTP, with the token in `SKILLWAY_TOKEN` if one is needed. \
                      The tools run there, so a path is one of that machine.\n";

pub(crate) struct Style {
    pub full_docs: bool,
    pub home: Option<String>,
    /// Whether the script calls a Skillway on another machine.
    pub is_remote: bool,
    /// Tools of these names go by their full ones.
    pub shared: HashSet<String>,
}

impl Style {
    /// A server's text without what an agent would act on, or what is private.
    pub fn harmless(&self, text: &str) -> String {
        let mut text = without_commands(text);
        for home in self.home.iter().filter(|home| home.len() > 3) {
            text = text.replace(&format!("{home}{}", std::path::MAIN_SEPARATOR), "~/");
        }
        // A link without a scheme would be to a file of the skill.
        let mut pieces = text.split("](");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |text, rest| text + if rest.starts_with("http") { "](" } else { "] (" } + rest)
    }

    fn tools(&self, skill: &SkillView) -> Vec<Tool> {
        let mut tools = skill.tools.to_vec();
        for tool in tools.iter_mut().filter(|tool| self.shared.contains(&*tool.name) || tool.name.starts_with('-')) {
            tool.name = format!("{}.{}", skill.name, tool.name).into();
        }
        tools
    }
}

/// Claude Code runs an exclamation mark before backticks, or after a fence, as it loads a skill.
pub(crate) fn without_commands(text: &str) -> String {
    text.replace("!`", "! `").replace("```!", "``` !")
}

/// The `SKILL.md` of one server, which begins with `head`.
pub(crate) fn skill(head: &str, skill: &SkillView, style: &Style) -> String {
    let usage = usage(&format!("`{}` as its skill", skill.name), &style.tools(skill), style);
    documented(format!("{}\n{usage}", head.trim_end()), skill, style)
}

/// The `SKILL.md` of an aggregate, without its frontmatter.
pub(crate) fn aggregate(name: &str, members: &[SkillView], style: &Style) -> String {
    let all: Vec<Tool> = members.iter().flat_map(|skill| style.tools(skill)).collect();
    let head = format!(
        "# {name}\n{}\n## Servers\n\nRead a server's file before you call its tools.\n\n",
        usage("the server's name as its skill", &all, style)
    );
    let line = |skill: &SkillView, chars: usize| {
        let tools = style.tools(skill);
        let names: Vec<_> = tools.iter().map(|tool| identifier(&tool.name)).collect();
        let mut about = shorten(skill.description, chars.min(300));
        if chars > 0 && !names.is_empty() {
            about += &format!(" Tools: {}", shorten(&names.join(", "), chars));
        }
        format!("- [{}]({}.md): {}\n", skill.name, reference_stem(skill), style.harmless(&about))
    };
    let mut chars = 20_000;
    loop {
        let text = head.clone() + &members.iter().map(|skill| line(skill, chars)).collect::<String>();
        if estimate_tokens(&text) <= BUDGET || chars == 0 {
            return text;
        }
        chars = chars * 3 / 4;
    }
}

/// The path of a member's file in an aggregate, without its extension.
pub(crate) fn reference_stem(skill: &SkillView) -> String {
    format!("references/{}", safe_name(skill.name, 80))
}

/// That file, with the text of the member's guidance skill.
pub(crate) fn reference(skill: &SkillView, guidance: Option<&str>, has_files: bool, style: &Style) -> String {
    let mut head = format!("# {}\n\n{}\n", skill.name, style.harmless(skill.description.trim()));
    if has_files {
        _ = write!(head, "\nPaths in the text below start from `{}/`.\n", reference_stem(skill));
    }
    head.extend(guidance.map(|text| format!("\n{}\n", demote(text))));
    documented(head, skill, style)
}

fn usage(skill: &str, tools: &[Tool], style: &Style) -> String {
    let place = if style.is_remote { REMOTE } else { "" };
    let example = example::lines(tools).map(|lines| format!("\n```sh\n{lines}```\n")).unwrap_or_default();
    format!(
        "\n## Calling a tool\n\n\
         If you have Skillway's MCP tool `call_tool`, prefer it, with {skill}. Otherwise run `scripts/call TOOL` \
         (`scripts\\call.cmd` on Windows), which is in this skill's folder; from another folder, give its full path. \
         Keep to one of the two for a task, since they do not share a server's state.\n\
         {example}\n\
         Give arguments as `--NAME VALUE`, repeated for a list and with JSON for an object, or all as one JSON object. \
         Wrong ones run nothing, exit 2 and show the signature. Exit 3 means that the server failed, perhaps after it acted.\n{place}"
    )
}

/// `text`, then the server's instructions, and the fullest account of its tools that fits.
fn documented(mut text: String, skill: &SkillView, style: &Style) -> String {
    if let Some(whole) = skill.instructions.map(str::trim).filter(|text| !text.is_empty()) {
        let shown = if style.full_docs { whole } else { opening(whole, MAX_INSTRUCTION_TOKENS, MIN_INDEX_LINES) };
        _ = write!(text, "\n## Instructions from the server\n\n{}\n", style.harmless(&demote(shown)));
        if shown.len() < whole.len() {
            text.push_str("\nThat is only their beginning; `scripts/call instructions.md --help` prints them whole.\n");
        }
    }
    if skill.offer.references().next().is_some() {
        text.push_str(
            "\nThe server also has resources or prompts, which Skillway's MCP tool `activate_skill` lists.\n",
        );
    }
    let tools = style.tools(skill);
    if tools.is_empty() {
        return text + "\n## Tools\n\nThe server offers none, or the configuration hides them all.\n";
    }
    let tokens = BUDGET.saturating_sub(estimate_tokens(&text)).max(MIN_INDEX_TOKENS);
    let lines = (ADVISED_BODY_LINES - 10).saturating_sub(text.lines().count()).max(MIN_INDEX_LINES);
    let fits = |part: &str, _| part.lines().count() <= lines && estimate_tokens(&style.harmless(part)) <= tokens;
    let pages: String = tools.iter().map(|tool| format!("\n{}", demote(&tool::page(tool)))).collect();
    let mut part = format!("\n## Tools\n\n`?` marks what is optional.\n{pages}");
    if !style.full_docs && !fits(&part, 0) {
        part = index(&tools, &Wording { how: HELP.to_owned(), search: "" }, tokens, fits);
    }
    text + &style.harmless(&part)
}
