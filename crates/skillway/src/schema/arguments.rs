//! Checking a call's arguments against its tool's schema, before anything is run.

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use rmcp::model::{JsonObject, Tool};
use serde_json::Value;
use serde_json::json;

use super::conversion::convert_texts;
use super::metered::{self, Counted, Metered};
use super::parameters::{parameters, resolve};
use super::portable::for_each_schema;
use crate::limits::MAX_ARGUMENT_DEPTH;
use crate::text::suggest::did_you_mean;
use crate::{ArgumentFault, nearest, shorten};

const MAX_FAULTS: usize = 8;
/// Values in a schema, once its references are written out.
const MAX_WEIGHT: usize = 500_000;
/// How many values one regular expression counts as, since it may compile to `MAX_PATTERN_BYTES`.
const PATTERN_WEIGHT: usize = 1000;
const MAX_PATTERN_BYTES: usize = 512 * 1024;
/// Steps for the verdict on the arguments. If they do not suffice, the tool's own server judges.
const STEPS_FOR_VERDICT: usize = 2_000_000;
/// Steps for saying what is wrong. Each may leave an error behind, and so takes memory too.
const STEPS_FOR_FAULTS: usize = 100_000;

pub(crate) struct Checker {
    /// `None` if the schema is invalid or refers to the network. The tool's own server then
    /// judges the values, for a bad schema should not cost the tool.
    validator: Option<Validator<Metered>>,
    /// `STEPS_FOR_FAULTS`, or fewer if the schema has a long `enum`, `const` or `not`, since each error copies that.
    steps_for_faults: usize,
    /// Each parameter, and whether it is required.
    parameters: Vec<(String, bool)>,
    /// The required ones that have a default. Zod writes every parameter with a default so.
    defaults: Vec<(String, Value)>,
    extras: Extras,
    schema: Arc<JsonObject>,
}

/// What a schema says of arguments beyond those that it names.
#[derive(PartialEq)]
enum Extras {
    Declared,
    Unmentioned,
    Forbidden,
}

impl Checker {
    pub fn new(tool: &Tool) -> Self {
        let schema = &tool.input_schema;
        // `format` is only a hint in 2020-12, and servers accept more than it says.
        let whole = tool.schema_as_json_value();
        let validator = match weight(schema, &whole, &mut HashMap::new(), 0) {
            0..=MAX_WEIGHT => {
                // This engine never backtracks, so its time is linear in the text.
                let patterns = PatternOptions::regex().size_limit(MAX_PATTERN_BYTES).dfa_size_limit(MAX_PATTERN_BYTES);
                let options = jsonschema::options_for().should_validate_formats(false).with_pattern_options(patterns);
                let mut usable = whole.clone();
                without_backtracking_patterns(&mut usable);
                usable
                    .as_object_mut()
                    .into_iter()
                    .for_each(|usable| for_each_schema(usable, &mut allow_null_if_nullable));
                options.build(&usable).map_err(|error| error.to_string())
            }
            _ => Err(format!("its references expand to more than the limit of {MAX_WEIGHT} values")),
        };
        if let Err(error) = &validator {
            tracing::warn!(
                "the values of arguments to {:?} are not checked, as its schema is unusable: {error}",
                tool.name
            );
        }
        let parameters = parameters(schema);
        let defaults = parameters.iter().filter(|parameter| parameter.required).filter_map(|parameter| {
            let default = parameter.schema.get("default").filter(|default| !default.is_null())?;
            Some((parameter.name.to_owned(), default.clone()))
        });
        Self {
            validator: validator.ok(),
            schema: schema.clone(),
            steps_for_faults: STEPS_FOR_FAULTS / (1 + largest_literal(&whole) / 8),
            defaults: defaults.collect(),
            parameters: parameters.iter().map(|parameter| (parameter.name.to_owned(), parameter.required)).collect(),
            extras: match schema.get("additionalProperties") {
                _ if schema.contains_key("patternProperties") => Extras::Declared,
                None => Extras::Unmentioned,
                Some(Value::Bool(false)) => Extras::Forbidden,
                Some(_) => Extras::Declared,
            },
        }
    }

    /// What is wrong with `arguments`, once each required one that is missing has its default.
    pub fn faults(&self, arguments: &mut JsonObject) -> Vec<ArgumentFault> {
        if arguments.values().any(|value| is_deeper_than(value, MAX_ARGUMENT_DEPTH)) {
            return vec![too_deep()];
        }
        let mut faults = Vec::new();
        // Most schemas allow any extra argument, and most servers ignore it. A misspelt
        // `dry_run` must not be ignored, so one that is close to a missing one is refused.
        let mut refused = Vec::new();
        let is_unknown =
            |name: &&String| self.extras != Extras::Declared && self.parameters.iter().all(|(known, _)| known != *name);
        for name in arguments.keys().filter(is_unknown).take(1000) {
            let absent =
                self.parameters.iter().map(|(name, _)| name.as_str()).filter(|name| !arguments.contains_key(*name));
            let meant = nearest(name, absent).map(str::to_owned);
            if meant.is_some() || self.extras == Extras::Forbidden {
                let message = format!("there is no argument `{}`.{}", shorten(name, 100), did_you_mean(&meant));
                faults.push(ArgumentFault::of_a_name(message));
                refused.push(name.clone());
            }
        }
        for (name, default) in &self.defaults {
            arguments.entry(name).or_insert_with(|| default.clone());
        }
        let mut instance = Value::Object(std::mem::take(arguments));
        let mut found = self.faults_of_values(&instance, &refused);
        if found.as_ref().is_none_or(|found| !found.is_empty()) {
            convert_texts(&Value::Object((*self.schema).clone()), &mut instance);
            found = match is_deeper_than(&instance, MAX_ARGUMENT_DEPTH + 1) {
                true => Some(vec![too_deep()]),
                false => self.faults_of_values(&instance, &refused),
            };
        }
        match found {
            Some(found) => faults.extend(found),
            None => {
                let missing =
                    self.parameters.iter().filter(|(name, required)| *required && instance.get(name).is_none());
                faults.extend(
                    missing.map(|(name, _)| ArgumentFault::of_a_name(format!("{name:?} is a required property"))),
                );
            }
        }
        if let Value::Object(object) = instance {
            *arguments = object;
        }
        faults.truncate(MAX_FAULTS);
        faults
    }

    /// Whether the schema lists its parameters at all. One that does not may take any.
    pub fn lists_parameters(&self) -> bool {
        self.extras != Extras::Declared && (self.schema.contains_key("properties") || !self.parameters.is_empty())
    }

    /// Whether `name` is a parameter, or is close to one.
    pub fn is_like_a_parameter(&self, name: &str) -> bool {
        self.parameters.iter().any(|(known, _)| known == name)
            || nearest(name, self.parameters.iter().map(|(known, _)| known.as_str())).is_some()
    }

    /// The names in `arguments` that the schema does not declare, and that its server probably ignores.
    pub fn undeclared<'a>(&'a self, arguments: &'a JsonObject) -> impl Iterator<Item = &'a String> {
        arguments
            .keys()
            .filter(|name| self.lists_parameters() && self.parameters.iter().all(|(known, _)| known != *name))
    }

    /// What the schema says against `instance`, apart from the arguments that are `refused` already. `None` if it cannot say.
    fn faults_of_values(&self, instance: &Value, refused: &[String]) -> Option<Vec<ArgumentFault>> {
        let validator = self.validator.as_ref()?;
        if metered::within(STEPS_FOR_VERDICT, || validator.is_valid(Counted(instance)))? {
            return Some(Vec::new());
        }
        let is_told = |error: &ValidationError| match error.kind() {
            ValidationErrorKind::AdditionalProperties { unexpected } => {
                unexpected.iter().all(|name| refused.contains(name))
            }
            _ => false,
        };
        let described = metered::within(self.steps_for_faults, || {
            let errors = validator.iter_errors(Counted(instance)).filter(|error| !is_told(error));
            errors.take(MAX_FAULTS).map(|error| describe(&error)).collect()
        });
        Some(described.unwrap_or_else(|| {
            vec!["a value does not fit the schema, and finding out which would take too long; compare them with the signature".to_owned().into()]
        }))
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_object().into_iter().flat_map(|fields| fields.values()).chain(value.as_array().into_iter().flatten())
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    children(value).any(|child| levels == 0 || is_deeper_than(child, levels - 1))
}

fn largest_literal(schema: &Value) -> usize {
    let own = ["enum", "const", "not"].into_iter().filter_map(|key| schema.get(key)).map(metered::size);
    own.chain(children(schema).map(largest_literal)).max().unwrap_or(0)
}

/// Leaves to the server each `pattern` that looks around or refers back, since matching one has no bound.
///
/// Under `oneOf`, `not` or `if`, or in a definition that those may use, a missing rule could refuse a right
/// value. There the pattern stays, which makes the whole schema unusable.
fn without_backtracking_patterns(schema: &mut Value) {
    let backtracks =
        |pattern: &str| ["(?=", "(?!", "(?<=", "(?<!", "\\1", "\\k<"].iter().any(|mark| pattern.contains(mark));
    match schema {
        Value::Object(fields) => {
            fields.retain(|key, value| key != "pattern" || !value.as_str().is_some_and(backtracks));
            let only_narrow = fields
                .iter_mut()
                .filter(|(key, _)| !["oneOf", "not", "if", "$defs", "definitions"].contains(&key.as_str()));
            only_narrow.for_each(|(_, inner)| without_backtracking_patterns(inner));
        }
        Value::Array(items) => items.iter_mut().for_each(without_backtracking_patterns),
        _ => {}
    }
}

/// The values in `part` once references are written out, a loop counted once. Thirty
/// definitions that each refer to the next twice would take a validator a billion steps.
fn weight<'a>(root: &'a JsonObject, part: &'a Value, known: &mut HashMap<&'a str, usize>, depth: usize) -> usize {
    // The validator computes with floats, so it cannot take a bound such as 1e999.
    if depth > 400 || (part.is_number() && part.as_f64().is_none()) {
        return usize::MAX;
    }
    let mut total = 1_usize;
    if let Some(reference) = part.get("$ref").and_then(Value::as_str) {
        if !known.contains_key(reference) {
            known.insert(reference, 1);
            let target = resolve(root, reference).into_iter().flat_map(|target| target.values());
            let weighed = target.map(|value| weight(root, value, known, depth + 1)).fold(1, usize::saturating_add);
            known.insert(reference, weighed);
        }
        total = known[reference];
    }
    let patterns = usize::from(part["pattern"].is_string()) + children(&part["patternProperties"]).count();
    let inner = children(part).map(|value| weight(root, value, known, depth + 1));
    inner.chain([patterns * PATTERN_WEIGHT]).fold(total, usize::saturating_add)
}

fn describe(error: &ValidationError) -> ArgumentFault {
    let value = shorten(&error.instance().to_string(), 80);
    let fault = match error.kind() {
        ValidationErrorKind::Enum { options } => {
            let names = options.as_array().into_iter().flatten().filter_map(Value::as_str);
            let meant = error.instance().as_str().and_then(|given| nearest(given, names));
            format!(
                "{value} is not one of {}.{}",
                shorten(&options.to_string(), 400),
                did_you_mean(&meant.map(str::to_owned))
            )
        }
        ValidationErrorKind::AnyOf { .. } | ValidationErrorKind::OneOfNotValid { .. } => {
            format!("{value} has none of the allowed forms")
        }
        _ => shorten(&error.masked_with(value).to_string(), 400),
    };
    match error.instance_path().as_str().trim_start_matches('/') {
        "" if matches!(error.kind(), ValidationErrorKind::Required { .. }) => ArgumentFault::of_a_name(fault),
        "" => fault.into(),
        path => ArgumentFault {
            parameter: path.split('/').next().map(|name| shorten(name, 200)),
            message: format!("`{}`: {fault}", shorten(&path.replace('/', "."), 200)),
            has_only_names: false,
        },
    }
}

/// Spells OpenAPI 3.0's `nullable: true` as JSON Schema does.
fn allow_null_if_nullable(schema: &mut JsonObject) {
    if schema.shift_remove("nullable") != Some(Value::Bool(true)) {
        return;
    }
    for (key, spelling) in [("type", json!("null")), ("enum", Value::Null)] {
        match schema.get_mut(key) {
            Some(Value::Array(allowed)) if !allowed.contains(&spelling) => allowed.push(spelling),
            Some(name @ Value::String(_)) if *name != spelling => *name = json!([name, spelling]),
            _ => {}
        }
    }
    let others: JsonObject = ["$ref", "allOf", "anyOf", "oneOf", "const"]
        .into_iter()
        .filter_map(|key| schema.shift_remove_entry(key))
        .collect();
    if !others.is_empty() {
        schema.insert("anyOf".to_owned(), json!([{"type": "null"}, others]));
    }
}

fn too_deep() -> ArgumentFault {
    format!("they are nested more deeply than the limit of {MAX_ARGUMENT_DEPTH} levels").into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn faults(schema: Value, value: Value) -> Vec<String> {
        let tool = json!({"name": "t", "inputSchema": {"type": "object", "properties": {"a": schema}}});
        let mut arguments = JsonObject::from_iter([("a".to_owned(), value)]);
        Checker::new(&serde_json::from_value(tool).unwrap())
            .faults(&mut arguments)
            .into_iter()
            .map(|fault| fault.message)
            .collect()
    }

    #[test]
    fn a_pattern_that_backtracks_is_left_to_the_server_and_the_other_rules_hold() {
        let schema = json!({"type": "string", "pattern": "^(?=a)(a+)+$", "maxLength": 50});
        assert_eq!(faults(schema.clone(), json!("a".repeat(40) + "!")), [""; 0]);
        assert_eq!(faults(schema, json!("a".repeat(60))).len(), 1);
        assert_eq!(faults(json!({"pattern": "^(a+)+$"}), json!("a".repeat(40) + "!")).len(), 1);
    }

    #[test]
    fn a_long_list_is_checked_and_its_one_wrong_item_is_named() {
        let mut rows = vec![json!({"id": 1, "name": "x"}); 3000];
        rows.push(json!({"id": "one"}));
        let schema = json!({"items": {"type": "object", "properties": {"id": {"type": "integer"}}}});
        assert_eq!(faults(schema, rows.into()), [r#"`a.3000.id`: "one" is not of type "integer""#]);
    }

    #[test]
    fn arguments_beyond_the_limit_of_nesting_are_refused() {
        let nested = |levels: usize| (0..levels).fold(json!(1), |inner, _| json!([inner]));
        assert_eq!(faults(json!({}), nested(MAX_ARGUMENT_DEPTH)), [""; 0]);
        assert_eq!(faults(json!({}), nested(MAX_ARGUMENT_DEPTH + 1)).len(), 1);
    }
}
