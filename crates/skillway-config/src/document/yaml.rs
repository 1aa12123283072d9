//! YAML. Block mappings and sequences are edited line by line, and the caller checks the result.

use serde_json::Value;

use super::brackets::Style;
use super::pairing::{Item, pair};
use super::tokens::{self, Kind};
use super::{Fault, Syntax, members};

const STYLE: Style = Style { syntax: Syntax::Yaml, step: "  " };

pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line() as usize);
        let offset = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        ("its indentation, quotes or keys are at fault".to_owned(), offset)
    })
}

pub(super) fn edit(text: &str, old: &Value, new: &Value) -> Option<String> {
    let ended = if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") };
    edit_block(&ended, old, new)
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn has_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#') && line.trim_end() != "---"
}

fn is_list_item(line: &str) -> bool {
    line.trim_start().strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_whitespace))
}

/// An entry of a mapping or an item of a sequence, as whole lines.
struct Entry {
    /// The comments and blank lines before it.
    above: String,
    text: String,
}

/// The entries of the block in `text`, and the comments after the last.
fn entries(text: &str, is_sequence: bool) -> (Vec<Entry>, String) {
    let mut entries: Vec<Entry> = Vec::new();
    let mut gap = String::new();
    for line in text.split_inclusive('\n') {
        // A sequence, and a closing bracket, may be indented no further than their key.
        let belongs_to = |last: &Entry| {
            indent(line) > indent(&last.text)
                || (!is_sequence && is_list_item(line))
                || line.trim_start().starts_with([']', '}'])
        };
        match entries.last_mut() {
            _ if !has_content(line) => gap.push_str(line),
            Some(last) if belongs_to(last) => last.text.extend([&std::mem::take(&mut gap), line]),
            _ => entries.push(Entry { above: std::mem::take(&mut gap), text: line.to_owned() }),
        }
    }
    (entries, gap)
}

fn edit_block(text: &str, old: &Value, new: &Value) -> Option<String> {
    let (entries, end) = entries(text, old.is_array());
    let Some(depth) = entries.first().map(|entry| indent(&entry.text)) else {
        return Some(end + &write_members(0, new));
    };
    let key_of = |entry: &Entry| Some(STYLE.key_of(entry.text.lines().next().filter(|_| old.is_object())?)?.0);
    let keys: Vec<Option<String>> = entries.iter().map(key_of).collect();
    let mut edited = String::new();
    for item in pair(&keys, old, new)? {
        match item {
            Item::Kept { index, old, new } => {
                let Entry { above, text } = &entries[index];
                edited += above;
                edited += &if old == new { text.clone() } else { edit_entry(text, old, new)? };
            }
            Item::Removed { index } => {
                let Entry { above, text } = &entries[index];
                edited += above;
                let behind = comment_behind(text).filter(|_| old.is_object());
                edited.extend(behind.map(|comment| format!("{:depth$}{comment}\n", "")));
            }
            Item::Added { key, value } => edited += &write(depth, key, value),
        }
    }
    Some(edited + &end)
}

/// The comment at the end of the first line of an entry.
fn comment_behind(entry: &str) -> Option<&str> {
    let line = entry.lines().next()?;
    tokens::of(Syntax::Yaml, line).find(|(kind, _)| *kind == Kind::LineComment).map(|(_, range)| &line[range])
}

fn edit_entry(text: &str, old: &Value, new: &Value) -> Option<String> {
    let depth = indent(text);
    if is_list_item(text) {
        let without_dash = text.replacen('-', " ", 1);
        let edited = match text[depth + 1..].trim_start().starts_with('{') {
            true => edit_in_brackets(&without_dash, old, new, depth)?,
            false => edit_block(&without_dash, old, new)?,
        };
        let first =
            edited.split_inclusive('\n').take_while(|line| !has_content(line)).map(str::len).sum::<usize>() + depth;
        return Some(format!("{}-{}", edited.get(..first)?, edited.get(first + 1..)?));
    }
    let (_, colon) = tokens::of(Syntax::Yaml, text).find(|(kind, _)| *kind == Kind::Mark(':'))?;
    let (key, rest) = text.split_at(colon.end);
    let (first_line, below) = rest.split_at(rest.find('\n')? + 1);
    let stays_a_block = (old.is_array() && new.get(0).is_some()) || (old.is_object() && members(new).next().is_some());
    match tokens::first_value(Syntax::Yaml, rest).map(|value| &rest[value]) {
        Some(value) if value.starts_with(['[', '{']) => {
            Some(format!("{key}{}", edit_in_brackets(rest, old, new, depth)?))
        }
        _ if stays_a_block && !has_content(first_line) => {
            Some(format!("{key}{first_line}{}", edit_block(below, old, new)?))
        }
        _ => {
            let behind = comment_behind(text).map(|comment| format!(" {comment}")).unwrap_or_default();
            let is_comment = |line: &&str| !old.is_string() && line.trim_start().starts_with('#');
            let comments: String = below.split_inclusive('\n').filter(is_comment).collect();
            Some(match new.as_object().filter(|fields| !fields.is_empty()) {
                Some(_) => format!("{key}{behind}\n{comments}{}", write_members(depth + 2, new)),
                None => format!("{key} {}{behind}\n{comments}", quoted(new)),
            })
        }
    }
}

fn edit_in_brackets(text: &str, old: &Value, new: &Value, depth: usize) -> Option<String> {
    let value = tokens::first_value(Syntax::Yaml, text)?;
    let edited = STYLE.edit(&text[value.clone()], old, new, &" ".repeat(depth + 2))?;
    Some([&text[..value.start], &edited, &text[value.end..]].concat())
}

/// JSON is YAML, but for the characters that only YAML wants escaped.
pub(super) fn quoted(value: &Value) -> String {
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    value.to_string().chars().map(escape).collect()
}

pub(super) fn key(key: &str) -> String {
    let is_plain = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_plain { key.to_owned() } else { quoted(&key.into()) }
}

fn write_members(depth: usize, table: &Value) -> String {
    members(table).map(|(name, value)| write(depth, Some(name), value)).collect()
}

/// The lines of a new entry of a mapping or, without a `name`, of a new item of a sequence.
fn write(depth: usize, name: Option<&str>, value: &Value) -> String {
    match name.map(key) {
        Some(key) if members(value).next().is_some() => {
            format!("{:depth$}{key}:\n{}", "", write_members(depth + 2, value))
        }
        Some(key) => format!("{:depth$}{key}: {}\n", "", quoted(value)),
        None => format!("{:depth$}- {}\n", "", quoted(value)),
    }
}
