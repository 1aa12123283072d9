//! JSON, with comments and trailing commas.

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde_json::Value;

use super::{Edit, Fault};

/// No client reads a file with a missing comma, and `"a" "b"` may have been meant as one text.
fn options() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, ..ParseOptions::default() }
}

pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    parse_to_serde_value(text, &options())
        .map_err(|error| (error.kind().to_string().to_lowercase(), error.range().start))
}

pub(super) fn edit(text: &str, edits: &[Edit]) -> Option<String> {
    let root = CstRootNode::parse(text, &options()).ok()?;
    for (path, value) in edits {
        let (key, above) = path.split_last()?;
        let object = above.iter().try_fold(root.object_value_or_create()?, |object, key| object.object_value(key))?;
        match (object.get(key), value) {
            (Some(property), Some(value)) => property.set_value(input(value)),
            (None, Some(value)) => _ = object.append(key, input(value)),
            (property, None) => property?.remove(),
        }
    }
    Some(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(switch) => CstInputValue::Bool(*switch),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
