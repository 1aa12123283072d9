//! Arguments from a shell's words. The schema types each from its original text, so that
//! `007` stays a string where one is wanted.

use itertools::Itertools;
use rmcp::model::{JsonObject, Tool};
use serde_json::Value;

use super::parameters::parameters;
use super::shape::Shape;
use crate::text::suggest::did_you_mean;
use crate::{nearest, shorten};

/// The arguments that `words` give `tool`, or what is wrong with them.
pub(crate) fn parse(tool: &Tool, words: &[String]) -> Result<JsonObject, Vec<String>> {
    let root = &*tool.input_schema;
    let parameters = parameters(root);
    let extras = root
        .get("additionalProperties")
        .filter(|extras| *extras != false)
        .or(root.get("patternProperties").map(|_| &Value::Bool(true)));
    // `--issue-number` is the shell's spelling of both `issue_number` and `issueNumber`.
    let find = |flag: &str| {
        let mut spelt = parameters.iter().filter(|parameter| kebab(parameter.name) == flag);
        parameters
            .iter()
            .find(|parameter| parameter.name == flag)
            .or_else(|| spelt.next().filter(|_| spelt.next().is_none()))
    };

    let mut given: Vec<(&str, &Value, Vec<&str>)> = Vec::new();
    let mut faults = Vec::new();
    let mut words = words.iter().map(String::as_str).peekable();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--").filter(|flag| !flag.is_empty()) else {
            faults.push(format!("`{}` is not a flag; write --NAME VALUE, or one JSON object.", shorten(word, 60)));
            continue;
        };
        let (flag, attached) = flag.split_once('=').map_or((flag, None), |(flag, value)| (flag, Some(value)));
        let negated = || {
            flag.strip_prefix("no-")
                .and_then(find)
                .filter(|parameter| attached.is_none() && Shape::of(root, &[parameter.schema]).is_a_switch())
        };
        let (name, schema, attached) = match (find(flag), negated(), extras) {
            (Some(parameter), _, _) => (parameter.name, parameter.schema, attached),
            (None, Some(parameter), _) => (parameter.name, parameter.schema, Some("false")),
            (None, None, extras) => match (nearest(flag, parameters.iter().map(|parameter| parameter.name)), extras) {
                (None, Some(schema)) => (flag, schema, attached),
                (meant, _) => {
                    faults.push(format!(
                        "there is no argument `{}`.{}{}",
                        shorten(flag, 100),
                        did_you_mean(&meant.map(str::to_owned)),
                        if ["json", "full", "instance"].contains(&flag) {
                            " Skillway's own options go before the tool."
                        } else {
                            ""
                        }
                    ));
                    words.next_if(|next| attached.is_none() && !next.starts_with("--"));
                    continue;
                }
            },
        };
        let text = match attached {
            Some(text) => text,
            None if Shape::of(root, &[schema]).is_a_switch() => {
                words.next_if(|next| ["true", "false"].contains(next)).unwrap_or("true")
            }
            // A forgotten value must not turn the next flag into one.
            None => match words
                .next_if(|next| next.strip_prefix("--").is_none_or(|flag| flag != "help" && find(flag).is_none()))
            {
                Some(text) => text,
                None => {
                    faults.push(format!(
                        "`--{flag}` needs a value; one that looks like a flag is written --{flag}=VALUE."
                    ));
                    continue;
                }
            },
        };
        match given.iter_mut().find(|(known, _, _)| *known == name) {
            Some((_, _, texts)) => texts.push(text),
            None => given.push((name, schema, vec![text])),
        }
    }

    let mut arguments = JsonObject::new();
    for (name, schema, texts) in given {
        let shape = Shape::of(root, &[schema]);
        let whole = shape.read(texts[0]);
        let stands_alone =
            texts.len() == 1 && (!whole.is_string() || shape.takes("string") || shape.options.contains(&&whole));
        if shape.takes("array") && !stands_alone {
            let item = Shape::of(root, &shape.items);
            arguments.insert(name.to_owned(), texts.iter().map(|text| item.read(text)).collect());
        } else if texts.len() == 1 {
            arguments.insert(name.to_owned(), whole);
        } else {
            faults.push(format!("`{name}` is given {} times, and is not a list.", texts.len()));
        }
    }
    faults.truncate(8);
    if faults.is_empty() { Ok(arguments) } else { Err(faults) }
}

fn kebab(name: &str) -> String {
    name.split(['_', '-']).flat_map(crate::text::terms::camel_case_parts).join("-").to_lowercase()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn parsed(words: &[&str]) -> Result<Value, Vec<String>> {
        let properties = json!({
            "text": {"type": "string"}, "count": {"type": "integer"}, "ratio": {"type": ["number", "null"]}, "dryRun": {"type": "boolean"},
            "ids": {"type": "array", "items": {"$ref": "#/$defs/id"}}, "page_size": {"enum": [10, "all"]}, "free": {},
            "parent": {"anyOf": [{"type": "object"}, {"type": "string"}]}, "rows": {"type": "array", "items": {"type": "object"}},
        });
        let tool = json!({"name": "t", "inputSchema": {"properties": properties, "$defs": {"id": {"type": "string"}}}});
        parse(&serde_json::from_value(tool).unwrap(), &words.iter().map(|word| word.to_string()).collect::<Vec<_>>())
            .map(Value::from)
    }

    #[test]
    fn each_value_is_typed_by_its_schema() {
        for (words, expected) in [
            (
                &["--text", "007", "--count", "007", "--ratio=-1.5"][..],
                json!({"text": "007", "count": 7, "ratio": -1.5}),
            ),
            (&["--text", r#"{"a":1}"#, "--parent", r#"{"a":1}"#], json!({"text": r#"{"a":1}"#, "parent": {"a": 1}})),
            (
                &["--parent", "12", "--ratio", "null", "--free", "1.10"],
                json!({"parent": "12", "ratio": null, "free": "1.10"}),
            ),
            (&["--dry-run", "--page-size", "10"], json!({"dryRun": true, "page_size": 10})),
            (&["--dryRun", "false"], json!({"dryRun": false})),
            (&["--no-dry-run", "--text=--count"], json!({"dryRun": false, "text": "--count"})),
            (&["--ids", "1"], json!({"ids": ["1"]})),
            (&["--ids", "1", "--ids", "a,b"], json!({"ids": ["1", "a,b"]})),
            (&["--ids", r#"["1"]"#, "--rows", "{}"], json!({"ids": ["1"], "rows": [{}]})),
            (&["--free", "18446744073709551616"], json!({"free": "18446744073709551616"})),
        ] {
            assert_eq!(parsed(words), Ok(expected), "{words:?}");
        }
    }

    #[test]
    fn a_slip_is_named() {
        for (words, fault) in [
            (&["--txet", "a"][..], "there is no argument `txet`. Did you mean `text`?"),
            (&["--text", "--dry-run"], "`--text` needs a value; one that looks like a flag is written --text=VALUE."),
            (&["--count", "1", "--count", "2"], "`count` is given 2 times, and is not a list."),
            (&["hello"], "`hello` is not a flag; write --NAME VALUE, or one JSON object."),
        ] {
            assert_eq!(parsed(words), Err(vec![fault.to_owned()]));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_string_arrives_as_it_was_typed(text in "(?s)(.|--|=|null|[0-9]|\\{\\}){0,8}") {
            prop_assert_eq!(parsed(&[&format!("--text={text}")]), Ok(json!({"text": text})));
        }
    }
}
