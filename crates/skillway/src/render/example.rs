//! A shell call that runs as it is written.

use rmcp::model::Tool;
use serde_json::Value;

use crate::schema::marks::is_read_only;
use crate::schema::parameters::{members, parameters};
use crate::schema::{Checker, parse_flags};

/// Tools whose schemas are tried, of those that suit best.
const CANDIDATES: usize = 10;

/// A line that shows a tool's help and, if its arguments can be made up, one that calls it.
///
/// Somebody may run them, so the tool is a harmless one, and needs as little as possible.
pub(super) fn lines(tools: &[Tool]) -> Option<String> {
    let mut tools: Vec<&Tool> = tools.iter().filter(|tool| is_plain(&tool.name)).collect();
    let needed = |tool: &Tool| parameters(&tool.input_schema).iter().filter(|parameter| parameter.required).count();
    tools.sort_by_cached_key(|tool| (!is_read_only(tool), !seems_to_read(tool), needed(tool)));
    let harmless = tools.iter().filter(|tool| is_read_only(tool) || seems_to_read(tool)).take(CANDIDATES);
    let call = harmless.into_iter().find_map(|tool| Some((*tool, flags(tool)?)));
    let help = format!("scripts/call {} --help\n", call.as_ref().map_or(*tools.first()?, |(tool, _)| tool).name);
    Some(match call {
        Some((tool, flags)) => {
            format!("{help}scripts/call {}\n", [vec![tool.name.to_string()], flags].concat().join(" "))
        }
        None => help,
    })
}

/// Whether every shell takes `word` as it is.
fn is_plain(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.len() <= 80
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:/".contains(c))
}

/// Many servers mark nothing as read-only.
fn seems_to_read(tool: &Tool) -> bool {
    let verb = tool.name.rsplit('.').next().unwrap_or_default().split(['_', '-']).next().unwrap_or_default();
    tool.annotations.as_ref().is_none_or(|hints| hints.read_only_hint.is_none() && hints.destructive_hint != Some(true))
        && ["get", "list", "read", "search", "find", "echo"].contains(&verb)
}

/// Flags for the required parameters, if the hub would accept them.
fn flags(tool: &Tool) -> Option<Vec<String>> {
    let mut words = Vec::new();
    for parameter in parameters(&tool.input_schema).into_iter().filter(|parameter| parameter.required) {
        let schema = parameter.schema.as_object()?;
        let given = schema.get("default").into_iter().chain(members(schema, "examples")).chain(members(schema, "enum"));
        let made_up = match (schema.get("type").and_then(Value::as_str), schema.get("format").and_then(Value::as_str)) {
            (Some("integer" | "number"), _) => "1",
            (Some("boolean"), _) => "false",
            (_, Some("uri" | "url")) => "https://example.com",
            _ => "example",
        };
        let spelt = given.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        let value = spelt.into_iter().find(|value| is_plain(value)).unwrap_or_else(|| made_up.to_owned());
        // `--help VALUE` would ask for help.
        let joined = parameter.name == "help";
        let flag = format!("--{}", Some(parameter.name).filter(|name| is_plain(name))?);
        words.extend(if joined { vec![format!("{flag}={value}")] } else { vec![flag, value] });
    }
    Checker::new(tool).faults(&mut parse_flags(tool, &words).ok()?).is_empty().then_some(words)
}
