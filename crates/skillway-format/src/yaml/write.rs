//! Writing YAML that every parser reads alike, and changing written YAML as little as possible.

use std::collections::HashSet;
use std::fmt::Write;
use std::ops::Range;

use serde_json::{Map, Value};

use super::{Kind, Node};

/// `text` as the inside of a double-quoted scalar.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '"' | '\\' => escaped.extend(['\\', c]),
            '\n' => escaped.push_str("\\n"),
            // The reference validator ends the frontmatter at any three dashes.
            '-' if escaped.ends_with("--") => escaped.push_str("\\x2d"),
            _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
                _ = write!(escaped, "\\u{:04x}", u32::from(c));
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// `text` as a scalar: bare only if it is a word that no version of YAML gives a meaning.
fn scalar(text: &str) -> String {
    const MEANINGFUL: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let bare = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        && !text.contains("---")
        && !MEANINGFUL.iter().any(|word| word.eq_ignore_ascii_case(text));
    if bare { text.to_owned() } else { format!("\"{}\"", escape(text)) }
}

/// `value` on one line.
fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            format!("{{{}}}", fields.iter().map(|(key, value)| entry(key, value)).collect::<Vec<_>>().join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn entry(key: &str, value: &Value) -> String {
    format!("{}: {}", scalar(key), inline(value))
}

/// `fields` as a whole document. Maps are blocks: the reference validator reads no braces.
pub(crate) fn document(fields: &Map<String, Value>) -> String {
    let mut yaml = String::new();
    for (key, value) in fields {
        match value {
            Value::Object(inner) if !inner.is_empty() => {
                _ = writeln!(yaml, "{}:", scalar(key));
                for line in document(inner).lines() {
                    _ = writeln!(yaml, "  {line}");
                }
            }
            _ => _ = writeln!(yaml, "{}", entry(key, value)),
        }
    }
    yaml
}

/// Rewrites `yaml`, which parses as `root`, so that it says `wanted`. Entries that already
/// do, and the comments between them, are kept as they are.
pub(crate) fn amend(yaml: &str, root: &Node, wanted: &Map<String, Value>, newline: &str) -> String {
    let mut edits = Vec::new();
    let kept = collect_edits(yaml, root, wanted, &mut edits);
    let mut amended = String::new();
    for (key, value) in wanted.iter().filter(|(key, _)| !kept.contains(key.as_str())) {
        _ = write!(amended, "{}{newline}", entry(key, value));
    }
    let mut copied = 0;
    for (range, replacement) in edits {
        amended.push_str(yaml.get(copied..range.start).unwrap_or_default());
        amended.push_str(&replacement);
        copied = range.end;
    }
    amended.push_str(yaml.get(copied..).unwrap_or_default());

    // Anchors, braces around the whole and the like defeat an edit in place.
    match super::parse(&amended) {
        Ok(parsed) if is_sound(&parsed) && parsed.value().as_object() == Some(wanted) => amended,
        _ => {
            let above: String = comments(yaml, 0..yaml.len(), &[root]).map(|comment| format!("{comment}\n")).collect();
            (above + &document(wanted)).replace('\n', newline)
        }
    }
}

/// The comments within `range`, which holds `nodes`: whatever follows a `#` outside every scalar.
fn comments<'a>(yaml: &'a str, range: Range<usize>, nodes: &[&Node]) -> impl Iterator<Item = &'a str> + use<'a> {
    let scalars = nodes.iter().flat_map(|node| node.descendants()).filter(|node| node.text().is_some());
    let mut gaps = Vec::new();
    let mut start = range.start;
    for span in scalars.map(|node| node.span.clone()).chain(std::iter::once(range.end..range.end)) {
        gaps.extend(yaml.get(start..span.start.min(range.end)));
        start = start.max(span.end);
    }
    gaps.into_iter().flat_map(str::lines).filter_map(|line| Some(line[line.find('#')?..].trim_end()))
}

fn is_sound(node: &Node) -> bool {
    node.descendants().iter().all(|node| !node.is_beyond_json() && node.repeats().is_empty())
}

/// Adds the edits for one map, in written order. Returns the wanted keys that it holds.
fn collect_edits<'w>(
    yaml: &str,
    map: &Node,
    wanted: &'w Map<String, Value>,
    edits: &mut Vec<(Range<usize>, String)>,
) -> HashSet<&'w str> {
    let newline = if yaml.ends_with("\r\n") { "\r\n" } else { "\n" };
    let mut kept = HashSet::new();
    for (key, value) in map.pairs() {
        let written = key.text().unwrap_or_default();
        let range = entry_range(yaml, key, value);
        let target = wanted.get_key_value(written).or_else(|| wanted.get_key_value(&written.to_ascii_lowercase()));
        match (target.filter(|(name, _)| kept.insert(name.as_str())), &value.kind) {
            (Some((name, new)), _) if name == written && is_sound(value) && value.value() == *new => {}
            (Some((name, Value::Object(inner))), Kind::Map(_)) if name == written => {
                collect_edits(yaml, value, inner, edits);
            }
            (Some((name, new)), _) => {
                let indent = &yaml[yaml[..range.start].trim_end_matches(' ').len()..range.start];
                let above: String = comments(yaml, range.clone(), &[key, value])
                    .map(|comment| format!("{comment}{newline}{indent}"))
                    .collect();
                edits.push((range, above + &entry(name, new)));
            }
            (None, _) => edits.push((whole_lines(yaml, range), String::new())),
        }
    }
    kept
}

/// From the key to the end of the value, without the line break that a block scalar ends in.
fn entry_range(yaml: &str, key: &Node, value: &Node) -> Range<usize> {
    let colon =
        yaml.get(key.span.end..).and_then(|rest| rest.find(':')).map_or(key.span.end, |at| key.span.end + at + 1);
    let written = yaml.get(key.span.start..value.span.end.max(colon)).unwrap_or_default();
    key.span.start..key.span.start + written.trim_end().len()
}

/// `range` with its indentation and line break, if it has its lines to itself.
fn whole_lines(yaml: &str, range: Range<usize>) -> Range<usize> {
    let before = yaml[..range.start].trim_end_matches(' ');
    let after = yaml[range.end..].trim_start_matches([' ', '\r']);
    if (before.is_empty() || before.ends_with('\n')) && after.starts_with('\n') {
        before.len()..yaml.len() - after.len() + 1
    } else {
        range
    }
}
