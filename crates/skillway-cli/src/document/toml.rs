//! TOML, in which a section and each of its entries get a `[header]` and all else is inline.

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{Edit, Fault};

pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    toml_edit::de::from_str(text)
        .map_err(|error| (error.message().to_owned(), error.span().map_or(0, |span| span.start)))
}

/// A new document that means `value`.
pub fn write(value: &Value) -> String {
    item(value, 0).into_table().map(|table| DocumentMut::from(table).to_string()).unwrap_or_default()
}

pub(super) fn edit(text: &str, edits: &[Edit]) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    // In a file of comments alone, they would otherwise end up beneath the first entry.
    let opening = if document.is_empty() { std::mem::take(&mut document).to_string() } else { String::new() };
    for (path, value) in edits {
        let (key, above) = path.split_last()?;
        let parent = above.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key))?;
        let takes_headers = parent.as_table().is_some_and(|table| !table.is_dotted());
        let parent = parent.as_table_like_mut()?;
        match (parent.get_mut(key), value) {
            (Some(Item::Value(old)), Some(value)) => {
                let decor = old.decor().clone();
                *old = inline(value);
                *old.decor_mut() = decor;
            }
            (_, Some(value)) => {
                _ = parent.insert(key, item(value, if takes_headers { path.len() } else { usize::MAX }))
            }
            (_, None) => {
                let (position, comments) = remove(parent, key)?;
                keep_comments(&mut document, position, &comments);
            }
        }
    }
    Some(opening + &document.to_string())
}

/// Also returns where the item stood, and the comments above it. They may be about anything.
fn remove(parent: &mut dyn TableLike, key: &str) -> Option<(Option<isize>, String)> {
    let decor = parent.key(key)?.leaf_decor().clone();
    let removed = parent.remove(key)?;
    let decor = removed.as_table().map_or(&decor, Table::decor);
    let above = decor.prefix().and_then(|prefix| prefix.as_str()).filter(|prefix| prefix.contains('#'));
    Some((removed.as_table().and_then(Table::position), above.unwrap_or_default().to_owned()))
}

/// Puts `comments` above the first header after `position`, or else at the end.
fn keep_comments(document: &mut DocumentMut, position: Option<isize>, comments: &str) {
    fn next(table: &mut Table, after: isize) -> Option<&mut Table> {
        if !table.is_implicit() && table.position().is_some_and(|position| position > after) {
            return Some(table);
        }
        let inner = table.iter_mut().filter_map(|(_, item)| next(item.as_table_mut()?, after));
        inner.min_by_key(|table| table.position())
    }
    if comments.is_empty() {
        return;
    }
    if let Some(table) = position.and_then(|position| next(document.as_table_mut(), position)) {
        let own = table.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default().to_owned();
        table.decor_mut().set_prefix(format!("{comments}{own}"));
    } else {
        document.set_trailing(format!("{comments}{}", document.trailing().as_str().unwrap_or_default()));
    }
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

fn inline(value: &Value) -> toml_edit::Value {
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
