//! The types that a schema allows for a value, and reading text as one of them.

use std::collections::HashSet;

use serde_json::Value;

use super::parameters::{members, resolve};
use crate::JsonObject;

/// What a value may be, gathered from all the alternatives of its schema.
#[derive(Default)]
pub(super) struct Shape<'a> {
    kinds: HashSet<&'a str>,
    /// The values of its enums and constants.
    pub options: Vec<&'a Value>,
    /// The schemas of an array's items.
    pub items: Vec<&'a Value>,
    /// Every schema that applies to the value, or may.
    pub alternatives: Vec<&'a JsonObject>,
}

impl<'a> Shape<'a> {
    pub fn of(root: &'a JsonObject, schemas: &[&'a Value]) -> Self {
        let mut shape = Self::default();
        let mut pending: Vec<&JsonObject> = schemas.iter().filter_map(|schema| schema.as_object()).collect();
        let mut followed = HashSet::new();
        while let Some(schema) = pending.pop() {
            let reference = schema.get("$ref").and_then(Value::as_str).filter(|reference| followed.insert(*reference));
            pending.extend(reference.and_then(|reference| resolve(root, reference)));
            pending.extend(
                ["anyOf", "oneOf", "allOf"].iter().flat_map(|key| members(schema, key)).filter_map(Value::as_object),
            );
            let options: Vec<&Value> = members(schema, "enum").chain(schema.get("const")).collect();
            if options.is_empty() {
                shape.kinds.extend(members(schema, "type").chain(schema.get("type")).filter_map(Value::as_str));
            }
            shape.kinds.extend((schema.get("nullable") == Some(&Value::Bool(true))).then_some("null"));
            shape.alternatives.push(schema);
            shape.options.extend(options);
            shape.items.extend(schema.get("items"));
        }
        shape
    }

    pub fn takes(&self, kind: &str) -> bool {
        self.kinds.contains(kind)
    }

    pub fn is_a_switch(&self) -> bool {
        self.takes("boolean")
            && self.options.is_empty()
            && self.kinds.iter().all(|kind| ["boolean", "null"].contains(kind))
    }

    /// `text` as the value that it most plainly is. One that fits no kind stays text, for
    /// the schema's check to refuse.
    pub fn read(&self, text: &str) -> Value {
        let is_spelt =
            |option: &&&Value| option.as_str().map_or_else(|| option.to_string() == text, |option| option == text);
        if let Some(option) = self.options.iter().find(is_spelt) {
            return (*option).clone();
        }
        let untyped = self.kinds.is_empty() && self.options.is_empty();
        let numeric = self.takes("integer") || self.takes("number");
        match serde_json::from_str(text) {
            Ok(value @ Value::Object(_)) if untyped || self.takes("object") => value,
            Ok(value @ Value::Array(_)) if untyped || self.takes("array") => value,
            _ if self.takes("string") => text.into(),
            Ok(value @ Value::Bool(_)) if untyped || self.takes("boolean") => value,
            Ok(Value::Null) if untyped || self.takes("null") => Value::Null,
            // Without serde_json's `arbitrary_precision`, digits beyond 64 bits would be sent as some other number.
            Ok(Value::Number(number)) if number.is_f64() && !text.contains(['.', 'e', 'E']) => text.into(),
            Ok(Value::Number(number)) if numeric || (untyped && is_usual_spelling(text)) => number.into(),
            _ => text.parse::<i64>().ok().filter(|_| numeric).map_or_else(|| text.into(), Value::from),
        }
    }
}

/// Whether `text` is a number as programs write it. `1.10` and a run of thirty digits are more likely a version and an id.
fn is_usual_spelling(text: &str) -> bool {
    let as_integer = text.parse::<i64>().map(Value::from).or(text.parse::<u64>().map(Value::from)).ok();
    as_integer.or(text.parse::<f64>().ok().map(Value::from)).map(|number| number.to_string()).as_deref() == Some(text)
}
