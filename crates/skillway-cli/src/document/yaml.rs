//! YAML. Whole entries of block mappings are edited line by line, and the caller checks the result.

use std::ops::Range;

use serde_json::Value;

use super::{Edit, Fault};

pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line() as usize);
        let offset = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        ("its indentation, quotes or keys are at fault".to_owned(), offset)
    })
}

pub(super) fn edit(text: &str, edits: &[Edit]) -> Option<String> {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    for (path, value) in edits {
        let (key, above) = path.split_last()?;
        let (mut within, mut outer) = (0..lines.len(), None);
        for key in above {
            let block = block(&lines, within, key)?;
            (outer, within) = (Some(indent(&lines[block.start])), block.start + 1..block.end);
        }
        let first = lines[within.clone()].iter().find(|line| has_content(line));
        let depth = first.map_or_else(|| outer.map_or(0, |outer| outer + 2), |line| indent(line));
        let old = block(&lines, within.clone(), key).unwrap_or(within.end..within.end);
        let mut new: Vec<String> =
            lines[old.clone()].iter().filter(|line| line.trim_start().starts_with('#')).cloned().collect();
        value.iter().for_each(|value| write(&mut new, depth, key, value));
        lines.splice(old, new);
    }
    Some(lines.join("\n") + "\n")
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn has_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#') && line.trim_end() != "---"
}

/// The lines of the entry `key` of the mapping that lies `within` these lines.
fn block(lines: &[String], within: Range<usize>, key: &str) -> Option<Range<usize>> {
    let mut content = within.filter(|at| has_content(&lines[*at])).peekable();
    let depth = indent(&lines[*content.peek()?]);
    let spellings = [format!("{key}:"), format!("'{key}':"), format!("{}:", quoted(&key.into()))];
    let start = content.find(|at| {
        indent(&lines[*at]) == depth && spellings.iter().any(|spelling| lines[*at][depth..].starts_with(spelling))
    })?;
    let inside = content.take_while(|at| indent(&lines[*at]) > depth || lines[*at].trim_start().starts_with('-'));
    Some(start..inside.last().unwrap_or(start) + 1)
}

/// JSON is YAML, but for the characters that only YAML wants escaped.
fn quoted(value: &Value) -> String {
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    value.to_string().chars().map(escape).collect()
}

fn write(lines: &mut Vec<String>, depth: usize, key: &str, value: &Value) {
    let is_plain = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let key = if is_plain { key.to_owned() } else { quoted(&key.into()) };
    match value.as_object().filter(|fields| !fields.is_empty()) {
        Some(fields) => {
            lines.push(format!("{:depth$}{key}:", ""));
            fields.iter().for_each(|(key, value)| write(lines, depth + 2, key, value));
        }
        None => lines.push(format!("{:depth$}{key}: {}", "", quoted(value))),
    }
}
