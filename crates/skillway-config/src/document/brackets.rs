//! Editing `[lists]` and `{tables}`, which JSON, TOML and YAML write much alike.
//!
//! An item that stays keeps its text, the comments above it and the comment behind it. Of a removed
//! item, the comments above stay, and so does the comment behind a removed key.

use serde_json::Value;

use super::pairing::{Item, pair};
use super::tokens::{self, Kind};
use super::{Syntax, json, toml, yaml};

/// One item's text, and what stands around it.
#[derive(Default)]
struct ItemText<'a> {
    /// From the end of the line before, or else from the comma before.
    above: &'a str,
    text: &'a str,
    before_comma: &'a str,
    /// From its comma to the end of its line, if it is the last on that line.
    behind: String,
}

/// What stands between a pair of brackets.
#[derive(Default)]
struct Inside<'a> {
    /// The rest of the opening bracket's line, if no item is on it.
    opening: String,
    items: Vec<ItemText<'a>>,
    has_last_comma: bool,
    closing: &'a str,
}

#[derive(Clone, Copy)]
pub(super) struct Style<'a> {
    pub syntax: Syntax,
    /// One level of indentation.
    pub step: &'a str,
}

impl Style<'_> {
    /// `text`, which says `old`, changed to say `new`. `indent` is that of its first line.
    pub fn edit(self, text: &str, old: &Value, new: &Value, indent: &str) -> Option<String> {
        let is_same_kind = (old.is_array() && new.is_array()) || (old.is_object() && new.is_object());
        if old == new {
            return Some(text.to_owned());
        } else if !is_same_kind || !text.starts_with(['[', '{']) {
            return Some(self.write(None, new, Some(indent)));
        }
        let inside = self.split(text.get(1..text.len() - 1)?);
        if inside.items.is_empty() && !self.has_comment(text) {
            return Some(self.write(None, new, Some(indent)));
        }
        let members: Vec<Option<(String, usize)>> =
            inside.items.iter().map(|item| old.is_object().then(|| self.key_of(item.text)).flatten()).collect();
        let keys: Vec<Option<String>> = members.iter().map(|member| Some(member.clone()?.0)).collect();
        let items = pair(&keys, old, new)?;

        let own_line = inside.items.iter().rev().find_map(|item| Some(item.above.rsplit_once('\n')?.1));
        let deeper = format!("{indent}{}", self.step);
        let item_indent = own_line.map_or(deeper.as_str(), leading_blanks);
        let has_lines = inside.items.last().is_none_or(|item| item.above.contains('\n'));
        let mut edited = Output { style: self, text: text[..1].to_owned(), is_in_comment: false };
        edited.push(&inside.opening, item_indent);
        let mut left = items.iter().filter(|item| !matches!(item, Item::Removed { .. })).count();
        // The blanks before the first of the items on a line, which pass to the next if it goes.
        let mut vacant: Option<&str> = None;
        for (place, item) in items.iter().enumerate() {
            let fresh = ItemText::default();
            let (written, text) = match *item {
                Item::Removed { index } => {
                    let written = &inside.items[index];
                    let is_kept = |comment: &str| self.has_comment(comment);
                    let behind = Some(written.behind.trim_start()).filter(|behind| old.is_object() && is_kept(behind));
                    match behind {
                        Some(behind) => edited.push(&format!("{}{behind}", written.above), item_indent),
                        None if is_kept(written.above) => edited.push(written.above.trim_end(), item_indent),
                        None if place == 0 || written.above.contains('\n') => _ = vacant.get_or_insert(written.above),
                        None => {}
                    }
                    continue;
                }
                Item::Kept { index, old, new } => {
                    let written = &inside.items[index];
                    let (key, value) = written.text.split_at(members[index].as_ref().map_or(0, |(_, start)| *start));
                    let indent = if own_line.is_some() { item_indent } else { indent };
                    (written, format!("{key}{}", self.edit(value, old, new, indent)?))
                }
                Item::Added { key, value } => (&fresh, self.write(key, value, has_lines.then_some(item_indent))),
            };
            let is_first = edited.text.len() == 1;
            let above = match (written.above, vacant.take()) {
                _ if has_lines && matches!(item, Item::Added { .. }) => format!("\n{item_indent}"),
                (own, Some(vacant)) if own.trim_matches(' ').is_empty() => vacant.to_owned(),
                ("", _) if !is_first && !matches!(item, Item::Kept { index: 1.., .. }) => " ".to_owned(),
                (own, _) => own.to_owned(),
            };
            left -= 1;
            let comma = if left > 0 || inside.has_last_comma { "," } else { "" };
            edited.push(&above, item_indent);
            edited.push(&format!("{text}{}{comma}", written.before_comma), item_indent);
            edited.push(&written.behind, item_indent);
        }
        let is_empty = edited.text.len() == 1 && !self.has_comment(inside.closing);
        edited.push(if is_empty { "" } else { inside.closing }, indent);
        edited.push(&text[text.len() - 1..], indent);
        Some(edited.text)
    }

    /// A new value, or a new member of a table. Without an `indent` it is on one line.
    fn write(self, key: Option<&str>, value: &Value, indent: Option<&str>) -> String {
        let member = |key: Option<String>, separator: &str, value: String| match key {
            Some(key) => format!("{key}{separator}{value}"),
            None => value,
        };
        match self.syntax {
            Syntax::Json => {
                member(key.map(|key| Value::from(key).to_string()), ": ", json::write(value, indent, self.step))
            }
            Syntax::Toml => member(key.map(toml::key), " = ", toml::inline(value).to_string()),
            Syntax::Yaml => member(key.map(yaml::key), ": ", yaml::quoted(value)),
        }
    }

    fn has_comment(self, text: &str) -> bool {
        tokens::of(self.syntax, text).any(|(kind, _)| kind.is_comment())
    }

    /// The key of a table's member, and where its value begins.
    pub fn key_of(self, member: &str) -> Option<(String, usize)> {
        let mut tokens = tokens::of(self.syntax, member);
        let (_, separator) = tokens.find(|(kind, _)| matches!(kind, Kind::Mark(':' | '=')))?;
        let start = tokens.find(|(kind, _)| kind.is_content()).map_or(member.len(), |(_, value)| value.start);
        let alone = format!("{} 0", &member[..separator.end]);
        let parsed =
            self.syntax.parse(&if self.syntax == Syntax::Json { format!("{{{alone}}}") } else { alone }).ok()?;
        let (key, value) = parsed.as_object()?.iter().next()?;
        // TOML's `a.b = 1` is only a part of the value of `a`.
        value.is_number().then(|| (key.clone(), start))
    }

    fn split(self, text: &str) -> Inside<'_> {
        // Each item's place, and that of its comma.
        let mut places: Vec<(std::ops::Range<usize>, Option<usize>)> = Vec::new();
        let mut depth = 0;
        for (kind, range) in tokens::of(self.syntax, text).filter(|(kind, _)| kind.is_content()) {
            match places.last_mut() {
                Some((_, comma)) if depth == 0 && kind == Kind::Mark(',') => *comma = Some(range.start),
                Some((item, None)) => item.end = range.end,
                _ => places.push((range, None)),
            }
            depth +=
                i32::from(matches!(kind, Kind::Mark('[' | '{'))) - i32::from(matches!(kind, Kind::Mark(']' | '}')));
        }
        let (opening, mut above) =
            self.at_line_break(&text[..places.first().map_or(text.len(), |(item, _)| item.start)]);
        let mut inside = Inside { opening: opening.to_owned(), ..Inside::default() };
        for (index, (item, comma)) in places.iter().enumerate() {
            let next = places.get(index + 1).map_or(text.len(), |(next, _)| next.start);
            let before_comma = &text[item.end..comma.unwrap_or(item.end)];
            let (behind, below) = self.at_line_break(&text[comma.map_or(item.end, |comma| comma + 1)..next]);
            // A comma at the start of a line moves to its item, or a comment could swallow it.
            let (before_comma, behind) = match before_comma.contains('\n') {
                true => ("", format!("{}{behind}", before_comma.trim_end())),
                false => (before_comma, behind.to_owned()),
            };
            let is_last_on_one_line = comma.is_none() && !below.contains('\n');
            let (behind, below) = if is_last_on_one_line {
                (below.trim_end().to_owned(), &below[below.trim_end().len()..])
            } else {
                (behind, below)
            };
            inside.items.push(ItemText { above, text: &text[item.clone()], before_comma, behind });
            inside.has_last_comma = comma.is_some();
            above = below;
        }
        Inside { closing: above, ..inside }
    }

    /// `gap` before its first line break, and from there on. Without one, all is in the second part.
    fn at_line_break(self, gap: &str) -> (&str, &str) {
        let line_break = tokens::of(self.syntax, gap).find(|(kind, _)| *kind == Kind::LineBreak);
        gap.split_at(line_break.map_or(0, |(_, range)| range.start))
    }
}

pub(super) fn leading_blanks(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// Text to which nothing is ever added behind a comment that runs to the end of its line.
struct Output<'a> {
    style: Style<'a>,
    text: String,
    is_in_comment: bool,
}

impl Output<'_> {
    fn push(&mut self, mut piece: &str, indent: &str) {
        if self.is_in_comment && !piece.starts_with('\n') {
            piece = piece.trim_start_matches(' ');
            self.text.extend(["\n", indent].into_iter().filter(|_| !piece.is_empty()));
        }
        if let Some((last, _)) = tokens::of(self.style.syntax, piece).last() {
            self.is_in_comment = last == Kind::LineComment;
        }
        self.text.push_str(piece);
    }
}
