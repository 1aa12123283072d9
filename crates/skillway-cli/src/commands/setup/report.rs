//! A plan and the agents' figures, for a person and as JSON.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use skillway_app::cost::COUNTER;
use skillway_app::setup::figures::AgentFigures;
use skillway_app::setup::{EntryChange, Part, Placement, Plan, Way, explain};

use crate::output;

pub fn print(plan: &Plan, changed: &[PathBuf]) -> io::Result<()> {
    let row = |verb: &str, text: String| {
        output::line(format_args!("  {verb:5}  {}", text.trim_end().replace('\n', "\n           ")))
    };
    for part in plan.parts.iter().filter(explain::is_shown) {
        let scope = if part.is_projects() { ", for this project" } else { "" };
        output::line(format_args!("{}{scope}: {}", part.section.client.id(), part.section.location.path.display()))?;
        for server in &part.servers {
            row(explain::verb(server), format!("{}: {}", server.found.name, explain::summary(server)))?;
            for (rule, _, reason) in explain::rules(part, server) {
                row(
                    "",
                    reason.map_or_else(
                        || format!("  still holds: {rule}"),
                        |reason| format!("  stops matching: {rule}; {reason}"),
                    ),
                )?;
            }
            explain::notes(part, server).into_iter().try_for_each(|note| row("", format!("  note: {note}")))?;
        }
        explain::entry_change(part).map(|(verb, text)| row(verb, text)).transpose()?;
        explain::remarks(part).into_iter().try_for_each(|remark| row("note", remark))?;
        output::line("")?;
    }
    output::problems(&plan.problems);
    print_figures(&plan.figures, ["before", "after"])?;
    explain::caution(plan).map(output::line).transpose()?;
    let written: Vec<&PathBuf> = changed.iter().chain(plan.installs.iter().map(|(_, folder)| folder)).collect();
    for (heading, paths) in [("To be written:", written), ("To be removed:", plan.uninstalls.iter().collect())] {
        if !paths.is_empty() {
            output::line(format_args!("\n{heading}"))?;
        }
        paths.iter().try_for_each(|path| output::line(format_args!("  {}", path.display())))?;
    }
    Ok(())
}

/// A table of the tokens that each agent sends, under these two headings.
pub fn print_figures(figures: &[AgentFigures], [first, second]: [&str; 2]) -> io::Result<()> {
    if figures.is_empty() {
        return Ok(());
    }
    output::line(format_args!(
        "Tokens that each agent sends for its servers in every request (by the tokenizer {COUNTER}):"
    ))?;
    output::line(format_args!("  {:14}  {first:>8}  {second:>8}", ""))?;
    figures.iter().try_for_each(|figures| {
        let [before, after] = explain::token_cells(figures);
        output::line(format_args!("  {:14}  {before:>8}  {after:>8}", figures.client.id()))
    })?;
    let gains = figures.iter().map(|figures| (figures.client.id(), explain::gain(figures)));
    gains
        .filter(|(_, gain)| !gain.is_empty())
        .try_for_each(|(agent, gain)| output::line(format_args!("{agent}: {gain}.")))
}

pub fn figures_json(figures: &[AgentFigures]) -> Value {
    let row = |figures: &AgentFigures| {
        json!({
            "agent": figures.client.id(),
            "before": figures.tokens.map(|(before, _)| before),
            "after": figures.tokens.map(|(_, after)| after),
            "measured": figures.tokens.is_some(),
            "cheaper_direct": explain::is_cheaper_direct(figures),
            "uncounted": figures.uncounted,
            "servers_on_demand": figures.servers_on_demand,
            "processes": figures.spared.map(|spared| spared.processes),
            "memory_bytes": figures.spared.map(|spared| spared.memory_bytes),
        })
    };
    figures.iter().map(row).collect()
}

/// The value of `--via` that stands for `way`.
fn via(way: Way) -> Option<&'static str> {
    match way {
        Way::Direct => None,
        Way::Wrapped => Some("wrap"),
        Way::Gateway => Some("mcp"),
        Way::Skill => Some("skills"),
    }
}

fn server_json(part: &Part, server: &Placement) -> Value {
    let rules = explain::rules(part, server).into_iter().map(|(rule, outcome, reason)| {
        json!({"rule": rule.written, "file": rule.file.to_string_lossy(), "outcome": outcome, "reason": reason})
    });
    json!({
        "name": server.found.name,
        "via": via(server.way),
        "moves": server.moves(),
        "reason": server.reason,
        "as": server.key,
        "tools": server.tried.as_ref().map(|tried| tried.overview.tools.len()),
        "tokens": explain::tokens(part, server),
        "rules": rules.collect::<Vec<_>>(),
        "notes": explain::notes(part, server),
    })
}

pub fn json(plan: &Plan, changed: &[PathBuf], backups: Option<&Path>) -> Value {
    let agent = |part: &Part| {
        let (entry, gains) = match &part.entry {
            EntryChange::Added { name, gains } => (Some(name), &gains[..]),
            EntryChange::Mended { name } => (Some(name), &[][..]),
            EntryChange::None | EntryChange::Removed { .. } => (None, &[][..]),
        };
        let takes = |way: &Way| {
            part.servers.iter().any(|server| server.way == *way) || (*way == Way::Gateway && entry.is_some())
        };
        let way = [Way::Skill, Way::Gateway, Way::Wrapped].into_iter().find(takes);
        json!({
            "agent": part.section.client.id(),
            "file": part.section.location.path.to_string_lossy(),
            "project": part.is_projects(),
            "via": way.and_then(via),
            "entry": entry,
            "gains": gains,
            "notes": explain::remarks(part),
            "servers": part.servers.iter().map(|server| server_json(part, server)).collect::<Vec<_>>(),
        })
    };
    let paths = |paths: &[PathBuf]| paths.iter().map(|path| json!(path.to_string_lossy())).collect::<Value>();
    json!({
        "agents": plan.parts.iter().filter(explain::is_shown).map(agent).collect::<Vec<_>>(),
        "counter": COUNTER,
        "tokens": figures_json(&plan.figures),
        "files": paths(changed),
        "installs": plan.installs.iter().map(|(_, folder)| folder.to_string_lossy()).collect::<Vec<_>>(),
        "uninstalls": paths(&plan.uninstalls),
        "written": backups.is_some(),
        "backups": backups.map(Path::to_string_lossy),
        "problems": plan.problems,
    })
}
