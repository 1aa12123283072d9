//! A form made from a JSON Schema, and the values that it gives.

use maud::{Markup, html};
use serde_json::Value;
use skillway::JsonObject;
use skillway::internal::{Parameter, parameters, shorten};
use skillway_config::document::as_plain_text;

use crate::answer::Invalid;
use crate::request::PageRequest;
use crate::widgets::{area, input, select};

enum Kind {
    Text,
    Number,
    Choice(Vec<Value>),
    /// Typed as JSON.
    Other,
}

/// The name of a parameter's control, which is then none of the query's.
pub(crate) fn control_name(parameter: &str) -> String {
    format!("argument:{parameter}")
}

/// `schema` without the reference or the alternative of `null` that generators wrap a value in.
fn unwrapped<'a>(root: &'a Value, mut schema: &'a Value) -> &'a Value {
    for _ in 0..8 {
        let members = ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
        let members: Vec<&Value> = members.filter(|member| member["type"] != "null").collect();
        let target = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
        match (target, &members[..]) {
            (Some(inner), _) | (None, &[inner]) if schema["type"].is_null() => schema = inner,
            _ => break,
        }
    }
    schema
}

fn types(schema: &Value) -> Vec<String> {
    skillway_config::document::texts(&schema["type"]).into_iter().filter(|kind| kind != "null").collect()
}

fn kind(schema: &Value) -> Kind {
    let constants = ["oneOf", "anyOf"].iter().find_map(|key| {
        schema[key].as_array()?.iter().map(|member| member.get("const").cloned()).collect::<Option<Vec<_>>>()
    });
    match (schema["enum"].as_array().cloned().or(constants), types(schema).join(" ").as_str()) {
        (Some(values), _) => Kind::Choice(values),
        (_, "boolean") => Kind::Choice(vec![true.into(), false.into()]),
        (_, "string") => Kind::Text,
        (_, "integer" | "number") => Kind::Number,
        _ => Kind::Other,
    }
}

/// An outline of a value of `schema`, to show what the JSON is to look like.
fn outline(root: &Value, schema: &Value, depth: u8) -> Value {
    let schema = unwrapped(root, schema);
    match (kind(schema), depth.checked_sub(1)) {
        (Kind::Choice(values), _) => values.into_iter().next().unwrap_or_default(),
        (Kind::Number, _) => 0.into(),
        (Kind::Other, Some(depth)) if types(schema) == ["array"] => vec![outline(root, &schema["items"], depth)].into(),
        (Kind::Other, Some(depth)) if types(schema) == ["object"] => {
            let fields = skillway_config::document::members(&schema["properties"]).take(6);
            fields.map(|(name, field)| (name.clone(), outline(root, field, depth))).collect()
        }
        _ => "…".into(),
    }
}

/// What the control for `schema` holds to give `value`; `None` if it cannot give just that.
fn as_typed(schema: &Value, value: &Value) -> Option<String> {
    match (kind(schema), value) {
        (Kind::Text, Value::String(text)) if !text.is_empty() && !text.contains('\r') => Some(text.clone()),
        (Kind::Number, Value::Number(_)) | (Kind::Other, _) => Some(value.to_string()),
        (Kind::Choice(values), _) if values.contains(value) => Some(value.to_string()),
        _ => None,
    }
}

/// The name of one of the `given` values that the form of `schema` would lose or change.
pub(crate) fn misfit<'a>(schema: &JsonObject, given: &'a JsonObject) -> Option<&'a String> {
    let root = Value::from(schema.clone());
    let parameters = parameters(schema);
    let fits = |name: &str, value: &Value| {
        parameters.iter().any(|own| own.name == name && as_typed(unwrapped(&root, own.schema), value).is_some())
    };
    given.iter().find(|(name, value)| !fits(name, value)).map(|(name, _)| name)
}

/// The controls for `schema`, filled in with the `given` values.
pub(crate) fn controls(schema: &JsonObject, given: &JsonObject) -> Markup {
    let root = Value::from(schema.clone());
    let control = |Parameter { name, schema: outer, required, .. }: Parameter| {
        let schema = unwrapped(&root, outer);
        let control = control_name(name);
        let said = |key: &str| outer.get(key).or(schema.get(key)).filter(|value| !value.is_null()).map(as_plain_text);
        let default = said("default");
        let typed = &given.get(name).and_then(|value| as_typed(schema, value)).unwrap_or_default();
        let (sort, control) = match kind(schema) {
            Kind::Text => ("text".to_owned(), area(&control, typed, &default.unwrap_or_default(), 1)),
            Kind::Number => (types(schema).concat(), input(&control, typed, &default.unwrap_or_default())),
            Kind::Choice(values) => {
                let unset = (
                    String::new(),
                    default.map_or_else(|| "Not set".to_owned(), |default| format!("Default: {default}")),
                );
                let options: Vec<_> = [unset]
                    .into_iter()
                    .chain(values.iter().map(|value| (value.to_string(), as_plain_text(value))))
                    .collect();
                (
                    String::new(),
                    select(
                        &control,
                        typed,
                        &options.iter().map(|(value, label)| (&**value, &**label)).collect::<Vec<_>>(),
                    ),
                )
            }
            Kind::Other => ("JSON".to_owned(), area(&control, typed, &outline(&root, schema, 3).to_string(), 3)),
        };
        html! {
            div.field {
                label { span.label { code { (name) } span.muted { (sort) } @if required { span.required { "required" } } } (control) }
                @if let Some(text) = said("description").or_else(|| said("title")) { small { (shorten(&text, 600)) } }
            }
        }
    };
    html! { @for parameter in parameters(schema) { (control(parameter)) } }
}

/// The values in the form of `schema`. An empty control gives none, which is a fault if the form is to be `complete`.
pub(crate) fn values(request: &PageRequest, schema: &JsonObject, complete: bool) -> Result<JsonObject, Invalid> {
    let root = Value::from(schema.clone());
    let mut values = JsonObject::new();
    let mut faults = Vec::new();
    for Parameter { name, schema, required, .. } in parameters(schema) {
        let schema = unwrapped(&root, schema);
        let control = control_name(name);
        let typed = request.raw(&control).unwrap_or_default();
        let value = match (kind(schema), serde_json::from_str::<Value>(typed)) {
            _ if typed.is_empty() && !(required && complete) => continue,
            _ if typed.is_empty() => Err("This is required.".to_owned()),
            (Kind::Text, _) => Ok(typed.into()),
            (Kind::Number, Ok(Value::Number(number))) => Ok(number.into()),
            (Kind::Number, _) => Err("Give a number, such as 12 or 0.5.".to_owned()),
            (_, Ok(value)) => Ok(value),
            (_, Err(_))
                if !typed.trim_start().starts_with(['{', '[', '"'])
                    && types(schema).iter().all(|kind| kind != "array" && kind != "object") =>
            {
                Ok(typed.into())
            }
            (_, Err(error)) => Err(format!("This is not JSON: {error}.")),
        };
        values.extend(value.map(|value| (name.to_owned(), value)).map_err(|fault| faults.push((control, fault))));
    }
    if faults.is_empty() { Ok(values) } else { Err(Invalid(faults)) }
}
