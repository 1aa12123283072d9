//! TOML, in which a section and each of its entries get a `[header]` and all else is inline.

use serde_json::Value;
use toml_edit::{ArrayOfTables, Decor, DocumentMut, Item, Key, RawString, Table};

use super::brackets::{Style, leading_blanks};
use super::{Fault, Syntax, members, pairing};

const STYLE: Style = Style { syntax: Syntax::Toml, step: "  " };
/// Marks a line that is to go. toml_edit would remove the comments around an item with it, so a removed item is first
/// written with this behind it. No valid TOML has this character.
const REMOVED: char = '\0';

pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    toml_edit::de::from_str(text)
        .map_err(|error| (error.message().to_owned(), error.span().map_or(0, |span| span.start)))
}

/// A new document that means `value`.
pub fn write(value: &Value) -> String {
    item(value, 0).into_table().map(|table| DocumentMut::from(table).to_string()).unwrap_or_default()
}

pub(super) fn edit(text: &str, old: &Value, new: &Value) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    // In a file of comments alone, they would otherwise end up beneath the first entry.
    let opening = if document.is_empty() { std::mem::take(&mut document).to_string() } else { String::new() };
    edit_table(document.as_table_mut(), old, new, 0)?;
    let marked = document.to_string();
    let lines = marked.split_inclusive('\n').map(|line| match line.split_once(REMOVED) {
        Some((_, comment)) if comment.trim().is_empty() => String::new(),
        Some((_, comment)) => format!("{}{}", leading_blanks(line), comment.trim_start()),
        None => line.to_owned(),
    });
    Some(opening + &lines.collect::<String>())
}

/// `depth` is the number of keys that lead to `table`.
fn edit_table(table: &mut Table, old: &Value, new: &Value, depth: usize) -> Option<()> {
    for (key, _) in members(old).filter(|(key, _)| new.get(key).is_none()) {
        mark_entry_as_removed(table, key, true);
    }
    let inner_depth = if table.is_dotted() { usize::MAX } else { depth.saturating_add(1) };
    for (key, value) in members(new).filter(|(key, value)| old.get(key) != Some(value)) {
        match (table.get_mut(key), value) {
            (Some(Item::Value(written)), _) => edit_value(written, &old[key], value)?,
            (Some(Item::Table(inner)), Value::Object(_)) => edit_table(inner, &old[key], value, inner_depth)?,
            (Some(Item::ArrayOfTables(tables)), Value::Array(items)) if items.iter().all(Value::is_object) => {
                edit_tables(tables, &old[key], value)?;
            }
            _ => _ = table.insert(key, item(value, inner_depth)),
        }
    }
    Some(())
}

fn edit_value(written: &mut toml_edit::Value, old: &Value, new: &Value) -> Option<()> {
    let decor = std::mem::take(written.decor_mut());
    let text = written.to_string();
    let edited = STYLE.edit(&text, old, new, "");
    // An inline table with dotted keys cannot be edited member by member.
    let rewritten = || (!text.contains('\n')).then(|| inline(new));
    *written = edited.map_or_else(rewritten, |text| text.parse().ok())?;
    *written.decor_mut() = decor;
    Some(())
}

fn edit_tables(tables: &mut ArrayOfTables, old: &Value, new: &Value) -> Option<()> {
    let written = std::mem::take(tables);
    for paired in pairing::pair(&vec![None; written.len()], old, new)? {
        tables.push(match paired {
            pairing::Item::Kept { index, old, new } => {
                let mut table = written.get(index)?.clone();
                edit_table(&mut table, old, new, usize::MAX)?;
                table
            }
            pairing::Item::Removed { index } => {
                let mut table = written.get(index)?.clone();
                mark_table_as_removed(&mut table, true);
                table
            }
            pairing::Item::Added { value, .. } => item(value, 2).into_table().ok()?,
        });
    }
    Some(())
}

fn comment_in(text: Option<&RawString>) -> String {
    text.and_then(RawString::as_str).filter(|text| text.contains('#')).unwrap_or_default().to_owned()
}

/// The comments inside a removed table go with it.
fn mark_entry_as_removed(table: &mut Table, key: &str, keeps_comments: bool) {
    match table.get_key_value_mut(key) {
        Some((mut key, Item::Value(value))) => {
            let kept = |text| if keeps_comments { comment_in(text) } else { String::new() };
            let above = kept(key.leaf_decor().prefix());
            let behind = kept(value.decor().suffix());
            if above.is_empty() {
                // Only its indentation stays, for the comment behind it.
                let blanks = key.leaf_decor().prefix().and_then(RawString::as_str).unwrap_or_default();
                let indent = blanks.rsplit('\n').next().unwrap_or_default().to_owned();
                key.leaf_decor_mut().set_prefix(indent);
            }
            *value = toml_edit::Value::from(0).decorated("", format!("{REMOVED}{behind}"));
        }
        Some((_, Item::Table(inner))) => mark_table_as_removed(inner, keeps_comments),
        Some((_, Item::ArrayOfTables(tables))) => {
            tables.iter_mut().for_each(|inner| mark_table_as_removed(inner, keeps_comments));
        }
        Some((_, Item::None)) | None => {}
    }
}

fn mark_table_as_removed(table: &mut Table, keeps_comments: bool) {
    // What stands above a header may be about the table before it.
    *table.decor_mut() = Decor::new(comment_in(table.decor().prefix()), REMOVED.to_string());
    let keeps_comments = keeps_comments && table.is_dotted();
    let keys: Vec<String> = table.iter().map(|(key, _)| key.to_owned()).collect();
    keys.iter().for_each(|key| mark_entry_as_removed(table, key, keeps_comments));
}

pub(super) fn key(key: &str) -> String {
    Key::new(key).to_string()
}

fn item(value: &Value, depth: usize) -> Item {
    match value {
        Value::Object(fields) if depth <= 2 => {
            let mut table: Table = fields.iter().map(|(key, value)| (key, item(value, depth + 1))).collect();
            table.set_implicit(depth < 2);
            table.into()
        }
        _ => inline(value).into(),
    }
}

pub(super) fn inline(value: &Value) -> toml_edit::Value {
    match value {
        Value::Null => "".into(),
        Value::Bool(switch) => (*switch).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        // On one line, where a CRLF file's line breaks cannot get into it. JSON's escapes are TOML's too.
        Value::String(text) if text.contains('\n') => {
            value.to_string().replace('\u{7f}', "\\u007f").parse().unwrap_or_else(|_| text.into())
        }
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(inline).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key, inline(value))).collect(),
    }
}
