//! Making sense of frontmatter that is not YAML but has one obvious meaning.
//!
//! People write `description: Use when: x` or `argument-hint: [a] [b]`, and agents load
//! it. Each value that does not parse is put in quotes. No line is added or removed, so
//! positions in the result are positions in the file.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::write::escape;
use super::{Kind, parse, pattern};
use crate::keys::KNOWN_KEYS;

static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^( *)([A-Za-z0-9_][\w./-]*) *:(?:[ \t]+|\r?\n|$)"));

/// The mended text, and the offset in it of each entry that was changed.
pub(crate) fn mend(yaml: &str) -> Option<(String, Vec<usize>)> {
    // Which side of an unfinished merge was meant is anybody's guess.
    if yaml.lines().any(|line| ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker))) {
        return None;
    }
    let written: Vec<&str> = yaml.split_inclusive('\n').collect();
    let mut lines: Vec<String> = written.iter().map(|line| respace(line)).collect();
    mend_entries(&mut lines, 0);

    let mut mended = String::new();
    let mut changed = Vec::new();
    for (line, original) in lines.iter().zip(written) {
        if line != original && (changed.is_empty() || KEY.is_match(line)) {
            changed.push(mended.len());
        }
        mended.push_str(line);
    }
    Some((mended, changed))
}

/// `yaml` with plain spaces for no-break ones in indentation and after a top-level key, and
/// the offset of the first such line. YAML takes them for letters, and may not even fail.
pub(crate) fn plain_spaces(yaml: &str) -> Option<(String, usize)> {
    static LEAD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)^(?:\x{a0}[\x{a0} ]*(?:[\w-]+:\x{a0})?|[\w-]+:\x{a0})"));
    let first = yaml.contains('\u{a0}').then(|| LEAD.find(yaml))??;
    Some((
        LEAD.replace_all(yaml, |lead: &regex_lite::Captures| lead[0].replace('\u{a0}', " ")).into_owned(),
        first.start(),
    ))
}

/// Spaces for tabs, and the space that `key:value` lacks. A URL is no key.
fn respace(line: &str) -> String {
    static TIGHT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([a-z][\w-]*:)([^\s/])"));
    let text = line.trim_start_matches('\t');
    TIGHT.replace(&("  ".repeat(line.len() - text.len()) + text), "$1 $2").into_owned()
}

/// Whether `lines` can only be the rest of the value above them. A key that is indented by
/// mistake must not become prose, nor must the body where the closing fence is missing.
fn is_continuation(lines: &[String]) -> bool {
    let is_key = |line: &String| {
        let key = line.trim_start().split_once(':').map_or("", |(key, _)| key);
        KNOWN_KEYS.contains(&key)
            || (key.contains(['-', '_']) && key.chars().all(|c| c.is_ascii_lowercase() || c == '-' || c == '_'))
    };
    let mut after_a_gap = lines.iter().skip_while(|line| !line.trim().is_empty() && !line.starts_with('#'));
    !lines.iter().any(is_key) && after_a_gap.all(|line| line.starts_with(char::is_whitespace))
}

/// Mends the entries of one map, whose keys are as far indented as its first.
fn mend_entries(lines: &mut [String], depth: usize) {
    let indent_of = |line: &String| KEY.captures(line).map(|key| key[1].len());
    let Some(indent) = lines.iter().find_map(indent_of) else { return };
    for entry in lines.chunk_by_mut(|_, next| indent_of(next) != Some(indent)) {
        let Some(value_start) = KEY.find(&entry[0]).map(|key| key.end()) else { continue };
        if is_one_entry(&entry.concat()) {
            continue;
        }
        let value = entry[0][value_start..].trim();
        if !value.is_empty() && !value.starts_with('#') {
            quote(entry, value_start, indent);
        } else if entry.get(1).is_some_and(|line| !KEY.is_match(line) && !line.trim_start().starts_with(['-', '#'])) {
            quote(&mut entry[1..], 0, indent);
        } else if depth < 2 {
            mend_entries(&mut entry[1..], depth + 1);
        }
    }
}

/// Unindented prose after a value can parse as further keys, which it is not.
fn is_one_entry(yaml: &str) -> bool {
    parse(yaml).is_ok_and(|node| matches!(node.kind, Kind::Map(pairs) if pairs.len() == 1))
}

/// Puts the value that begins at `start` of the first line, and runs to the last line of
/// text, in double quotes. YAML folds the lines inside quotes as it does outside.
fn quote(lines: &mut [String], start: usize, indent: usize) {
    let is_text = |line: &String| !line.trim().is_empty() && !line.starts_with('#');
    let Some(last) = lines.iter().rposition(is_text) else { return };
    let whole = lines[..=last].concat();
    let value = whole[start..].trim();
    let first_line = value.lines().next().unwrap_or_default().trim_end();
    if (first_line.starts_with(['|', '>']) && first_line.len() <= 3) || !is_continuation(&lines[1..=last]) {
        return;
    }
    // Quotes around the whole were meant as quotes, unless the first closes before the end.
    let closes_early = |inner: &str, mark: char| {
        inner.match_indices(mark).any(|(at, _)| !inner[at + 1..].starts_with(char::is_alphabetic))
    };
    let unquoted = ['"', '\'']
        .iter()
        .find_map(|mark| value.strip_prefix(*mark)?.strip_suffix(*mark).filter(|inner| !closes_early(inner, *mark)));
    let text = unquoted.filter(|inner| !inner.is_empty() && inner.split('\n').count() == last + 1).unwrap_or(value);
    let padding = " ".repeat(indent + 2);
    for (index, part) in text.split('\n').enumerate() {
        let Some(line) = lines.get_mut(index) else { return };
        let lead = if index == 0 && start > 0 { &line[..start] } else { &padding };
        let open = if index == 0 { "\"" } else { "" };
        let close = if index == last { "\"" } else { "" };
        let ending = &line[line.trim_end_matches(['\r', '\n']).len()..];
        *line = format!("{lead}{open}{}{close}{ending}", escape(part.trim()));
    }
}
