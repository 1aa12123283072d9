//! A server's schemas in a form that strict clients and model APIs accept. Each of those refuses a whole list of
//! tools for one odd schema. A call is still checked against all that the server declared.

use std::sync::Arc;

use serde_json::{Value, json};

use super::parameters::{parameters, resolve};
use crate::{JsonObject, Tool};

const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "object", "array", "null"];
/// Keywords whose value is a table of schemas, a list of schemas, or one schema.
const TABLES: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const LISTS: [&str; 4] = ["anyOf", "oneOf", "allOf", "prefixItems"];
const SINGLES: [&str; 7] = ["items", "additionalProperties", "not", "if", "then", "else", "contains"];
/// What model APIs refuse at the top of a schema.
const TOP_LEVEL_CHOICES: [&str; 6] = ["anyOf", "oneOf", "allOf", "not", "enum", "$ref"];

/// Calls `visit` for `schema`, and then for each schema inside it.
pub(super) fn for_each_schema(schema: &mut JsonObject, visit: &mut dyn FnMut(&mut JsonObject)) {
    visit(schema);
    for (key, value) in schema {
        let inner: Vec<&mut Value> = match value {
            Value::Object(table) if TABLES.contains(&key.as_str()) => table.values_mut().collect(),
            Value::Array(list) if LISTS.contains(&key.as_str()) || key == "items" => list.iter_mut().collect(),
            value if SINGLES.contains(&key.as_str()) => vec![value],
            _ => continue,
        };
        inner.into_iter().filter_map(Value::as_object_mut).for_each(|inner| for_each_schema(inner, visit));
    }
}

/// Leaves out each keyword whose value JSON Schema forbids, which only makes the schema allow more.
fn repair(root: &JsonObject, schema: &mut JsonObject) {
    let is_schema = |value: &Value| value.is_object() || value.is_boolean();
    let is_type = |name: &Value| TYPES.iter().any(|known| name == known);
    schema.retain(|key, value| match (key.as_str(), &mut *value) {
        (key, Value::Object(table)) if TABLES.contains(&key) => {
            // The TypeScript SDK takes only an object for a property.
            for inner in table.values_mut().filter(|inner| !inner.is_object()) {
                *inner = if *inner == false { json!({"not": {}}) } else { json!({}) };
            }
            true
        }
        (key, Value::Array(list)) if LISTS.contains(&key) => !list.is_empty() && list.iter().all(is_schema),
        (key, _) if TABLES.contains(&key) || LISTS.contains(&key) => false,
        (key, value) if SINGLES.contains(&key) => is_schema(value),
        ("required", Value::Array(names)) => {
            let mut seen = std::collections::HashSet::new();
            names.retain(|name| name.as_str().is_some_and(|name| seen.insert(name.to_owned())));
            true
        }
        ("type", Value::Array(names)) => !names.is_empty() && names.iter().all(is_type),
        ("type", name) => is_type(name),
        ("enum", Value::Array(options)) => !options.is_empty(),
        ("required" | "enum", _) => false,
        ("$ref", target) => target.as_str().is_some_and(|target| {
            resolve(root, target).is_some() || (target.starts_with('#') && !target.starts_with("#/"))
        }),
        ("description" | "title" | "pattern" | "format", text) => text.is_string(),
        (
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "minLength" | "maxLength" | "minItems"
            | "maxItems",
            bound,
        ) => bound.is_number(),
        _ => true,
    });
    // OpenAI and Gemini refuse a list without it.
    if schema.get("type").is_some_and(|name| name == "array") {
        schema.entry("items").or_insert(json!({}));
    }
}

fn repaired(root: &JsonObject) -> JsonObject {
    let mut schema = root.clone();
    for_each_schema(&mut schema, &mut |inner| repair(root, inner));
    schema
}

/// `written` as a plain object's schema. The parameters of any alternatives at its top become its own.
pub(crate) fn input_schema(written: &JsonObject) -> JsonObject {
    let mut schema = written.clone();
    if TOP_LEVEL_CHOICES.iter().any(|key| written.contains_key(*key)) {
        let all = parameters(written);
        schema.retain(|key, _| !TOP_LEVEL_CHOICES.contains(&key.as_str()));
        schema.insert(
            "properties".to_owned(),
            all.iter().map(|parameter| (parameter.name, parameter.schema.clone())).collect(),
        );
        let required: Vec<&str> =
            all.iter().filter(|parameter| parameter.required).map(|parameter| parameter.name).collect();
        schema.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
    }
    schema.insert("type".to_owned(), "object".into());
    repaired(&schema)
}

/// Makes both schemas of `tool` valid. An output schema that is not an object's is left out.
pub(crate) fn make_valid(tool: &mut Tool) {
    let mut input = (*tool.input_schema).clone();
    input.insert("type".to_owned(), "object".into());
    tool.input_schema = Arc::new(repaired(&input));
    let output = tool.output_schema.take().filter(|schema| schema.get("type").is_some_and(|name| name == "object"));
    tool.output_schema = output.map(|schema| Arc::new(repaired(&schema)));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_value() -> impl Strategy<Value = Value> {
        let keywords =
            [&TABLES[..], &LISTS, &SINGLES, &["type", "required", "enum", "$ref", "minimum", "description", "a"]]
                .concat();
        let leaves = prop::sample::select(vec![
            json!(null),
            json!(true),
            json!(false),
            json!(1),
            json!("array"),
            json!("int"),
            json!("#/$defs/a"),
        ]);
        leaves.prop_recursive(4, 40, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((prop::sample::select(keywords.clone()), inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_a_server_declares_is_listed_as_a_valid_schema_of_an_object(written in any_value()) {
            let listed = Value::Object(input_schema(&written.as_object().cloned().unwrap_or_default()));
            prop_assert!(jsonschema::draft202012::meta::is_valid(&listed), "{}", listed);
            prop_assert_eq!(&listed["type"], "object");
            prop_assert!(TOP_LEVEL_CHOICES.iter().all(|key| listed.get(key).is_none()));
        }
    }
}
