//! Reading a tool's JSON Schema: its parameters, and what it says about each.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use rmcp::model::JsonObject;
use serde_json::Value;

/// One named argument of a tool, or one field of an object.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Parameter<'a> {
    /// Its key among the arguments.
    pub name: &'a str,
    /// Its own JSON Schema.
    pub schema: &'a Value,
    /// Whether it must be given.
    pub required: bool,
}

/// What a local `$ref` points to. Nothing is ever fetched.
pub(crate) fn resolve<'a>(root: &'a JsonObject, reference: &str) -> Option<&'a JsonObject> {
    let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
    let Some(pointer) = pointer.strip_prefix('/') else { return pointer.is_empty().then_some(root) };
    let (first, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
    root.get(first)?.pointer(rest)?.as_object()
}

/// The members of the list `key` of `schema`, such as `anyOf`.
pub(crate) fn members<'a>(schema: &'a JsonObject, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    schema.get(key).and_then(Value::as_array).into_iter().flatten()
}

/// The fields that an object's schema names itself.
pub(crate) fn fields(schema: &JsonObject) -> impl Iterator<Item = Parameter<'_>> {
    let required: HashSet<&str> = members(schema, "required").filter_map(Value::as_str).collect();
    let properties = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    properties.map(move |(name, schema)| Parameter { name, schema, required: required.contains(name.as_str()) })
}

/// The parameters in a tool's input schema, the required ones first. Those that it takes from a `$ref`, an
/// `allOf` or one of several alternatives count too.
pub fn parameters(root: &JsonObject) -> Vec<Parameter<'_>> {
    let mut parameters = Vec::new();
    let mut named = HashSet::new();
    let mut followed = HashSet::new();
    let mut pending = std::collections::VecDeque::from([(root, true)]);
    while let Some((schema, binding)) = pending.pop_front() {
        let new = fields(schema).filter(|field| named.insert(field.name));
        parameters.extend(new.map(|field| Parameter { required: field.required && binding, ..field }));
        let reference = schema.get("$ref").and_then(Value::as_str).filter(|reference| followed.insert(*reference));
        pending.extend(reference.and_then(|reference| resolve(root, reference)).map(|target| (target, binding)));
        for (key, binding) in [("allOf", binding), ("anyOf", false), ("oneOf", false)] {
            pending.extend(members(schema, key).filter_map(Value::as_object).map(|member| (member, binding)));
        }
    }
    parameters.sort_by_key(|parameter| !parameter.required);
    parameters
}

/// The description of a value, wherever among its alternatives it stands.
pub(crate) fn description(schema: &Value) -> Option<&str> {
    let schema = schema.as_object()?;
    let own = schema.get("description").and_then(Value::as_str).map(str::trim).filter(|text| !text.is_empty());
    own.or_else(|| ["anyOf", "oneOf", "allOf"].iter().flat_map(|key| members(schema, key)).find_map(description))
}

/// The rules on a value that its type does not show, such as `maximum: 100`.
pub(crate) fn constraints(schema: &JsonObject) -> Vec<String> {
    const SHOWN_OTHERWISE: [&str; 19] = [
        "type",
        "description",
        "title",
        "properties",
        "required",
        "additionalProperties",
        "items",
        "prefixItems",
        "enum",
        "const",
        "default",
        "anyOf",
        "oneOf",
        "allOf",
        "definitions",
        "nullable",
        "propertyNames",
        "$ref",
        "$defs",
    ];
    // Generators write out the range of a double or the like, which tells a model nothing.
    let is_noise = |key: &str, value: &Value| {
        key.starts_with('$') || key.starts_with("x-") || value.as_f64().is_some_and(|number| number.abs() > 9e15)
    };
    let rules = schema.iter().filter(|(key, value)| !SHOWN_OTHERWISE.contains(&key.as_str()) && !is_noise(key, value));
    rules.map(|(key, value)| format!("{key}: {value}")).collect()
}
