//! Models often write an object, a list, a number or a boolean as text. Such text is converted where the schema
//! allows no text, since it then has one meaning.

use serde_json::Value;

use super::shape::Shape;
use crate::JsonObject;

/// Schemas that are looked at for one call. Values beyond that stay as they are.
const MAX_STEPS: usize = 200_000;

/// Converts the texts in `arguments` that `schema` cannot mean as text.
pub(super) fn convert_texts(schema: &Value, arguments: &mut Value) {
    let Some(root) = schema.as_object() else { return };
    let mut steps_left = MAX_STEPS;
    convert(root, &[schema], arguments, &mut steps_left, 0);
}

fn convert<'a>(root: &'a JsonObject, schemas: &[&'a Value], value: &mut Value, steps_left: &mut usize, depth: usize) {
    if schemas.is_empty() || *steps_left == 0 || depth > crate::limits::MAX_ARGUMENT_DEPTH {
        return;
    }
    let shape = Shape::of(root, schemas);
    *steps_left = steps_left.saturating_sub(1 + shape.alternatives.len() + shape.options.len());
    if let Value::String(text) = value
        && !shape.alternatives.iter().any(|schema| allows_anything(schema))
        && !shape.alternatives.is_empty()
        && !shape.takes("string")
    {
        *value = shape.read(text);
    }
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| convert(root, &shape.items, item, steps_left, depth + 1))
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                let of_field = |schema: &&'a JsonObject| {
                    schema
                        .get("properties")
                        .and_then(|named| named.get(name))
                        .or(schema.get("additionalProperties").filter(|rest| rest.is_object()))
                };
                if *steps_left == 0 {
                    return;
                }
                *steps_left = steps_left.saturating_sub(shape.alternatives.len());
                convert(
                    root,
                    &shape.alternatives.iter().filter_map(of_field).collect::<Vec<_>>(),
                    field,
                    steps_left,
                    depth + 1,
                );
            }
        }
        _ => {}
    }
}

/// Whether `schema` says nothing of a value's type, so that text is as good as anything.
fn allows_anything(schema: &JsonObject) -> bool {
    !["type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"].iter().any(|key| schema.contains_key(*key))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_converted_only_where_the_schema_allows_no_text() {
        let cases = [
            (json!({"type": "integer"}), "30", json!(30)),
            (json!({"type": "boolean"}), "false", json!(false)),
            (json!({"enum": [1, 2]}), "2", json!(2)),
            (json!({"type": "array", "items": {"type": "number"}}), r#"[1, "2.5"]"#, json!([1, 2.5])),
            (json!({"$ref": "#/$defs/body"}), r#"{"count": "2", "note": "2"}"#, json!({"count": 2, "note": "2"})),
            (json!({"anyOf": [{"type": "object"}, {"type": "null"}]}), "{}", json!({})),
            (json!({"type": "string"}), "{}", json!("{}")),
            (json!({"type": ["object", "string"]}), "{}", json!("{}")),
            (json!({"anyOf": [{"type": "integer"}, {}]}), "7", json!("7")),
            (json!({"description": "Anything."}), "7", json!("7")),
            (json!({"type": "integer"}), "seven", json!("seven")),
        ];
        for (schema, text, expected) in cases {
            let body =
                json!({"type": "object", "properties": {"count": {"type": "integer"}, "note": {"type": "string"}}});
            let mut arguments = json!({"a": text});
            convert_texts(&json!({"properties": {"a": schema}, "$defs": {"body": body}}), &mut arguments);
            assert_eq!(arguments["a"], expected, "{schema}");
        }
    }
}
