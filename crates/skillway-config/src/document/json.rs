//! JSON, with comments and trailing commas.

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde_json::Value;

use super::brackets::{Style, leading_blanks};
use super::{Fault, Syntax, tokens};

/// No client reads a file with a missing comma, and `"a" "b"` may have been meant as one text.
fn options() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, ..ParseOptions::default() }
}

pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    parse_to_serde_value(text, &options())
        .map_err(|error| (error.kind().to_string().to_lowercase(), error.range().start))
}

pub(super) fn edit(text: &str, old: &Value, new: &Value) -> Option<String> {
    let is_member = |line: &&str| line.trim_start().starts_with('"');
    let step = text.lines().filter(is_member).map(leading_blanks).find(|blanks| !blanks.is_empty()).unwrap_or("  ");
    let Some(root) = tokens::first_value(Syntax::Json, text) else {
        let comments = text.trim_end();
        return Some(format!(
            "{comments}{}{}\n",
            if comments.is_empty() { "" } else { "\n" },
            write(new, Some(""), step)
        ));
    };
    let edited = Style { syntax: Syntax::Json, step }.edit(&text[root.clone()], old, new, "")?;
    Some([&text[..root.start], &edited, &text[root.end..]].concat())
}

/// With an `indent`, each member of an object has a line of its own. A list of plain values is always on one line.
pub(super) fn write(value: &Value, indent: Option<&str>, step: &str) -> String {
    let inner = indent.map(|indent| format!("{indent}{step}"));
    let written = |value| write(value, inner.as_deref(), step);
    let (opening, items, closing): (_, Vec<String>, _) = match value {
        Value::Array(items) => ('[', items.iter().map(written).collect(), ']'),
        Value::Object(fields) => (
            '{',
            fields.iter().map(|(key, field)| format!("{}: {}", Value::from(&**key), written(field))).collect(),
            '}',
        ),
        plain => return plain.to_string(),
    };
    let is_plain_list = value.as_array().is_some_and(|items| !items.iter().any(Value::is_object));
    match indent.zip(inner).filter(|_| !items.is_empty() && !is_plain_list) {
        Some((indent, inner)) => format!("{opening}\n{inner}{}\n{indent}{closing}", items.join(&format!(",\n{inner}"))),
        None => format!("{opening}{}{closing}", items.join(", ")),
    }
}
