//! The format's rules for each field, and the smallest correction for each breach.

use serde_json::{Map, Value};

use crate::keys::KNOWN_KEYS;
use crate::limits::{MAX_COMPATIBILITY_CHARS, MAX_DESCRIPTION_CHARS};
use crate::name::same_name;
use crate::yaml::{Kind, Node};
use crate::{Problem, is_valid_name, slug};

pub(crate) const NAME_RULE: &str = "use 1 to 64 lower-case letters, digits and single hyphens";

/// So that a file of ten thousand faults costs no more than a file of a few.
pub(crate) const MAX_REPORTS: usize = 100;

/// The fields as they will be served, and what it took to get them.
pub(crate) struct Ruling {
    pub fields: Map<String, Value>,
    /// The description before it was cut.
    pub description: String,
    /// Paragraphs that no longer fit their field, for the top of the body.
    pub overflow: Vec<String>,
    /// Whether the written frontmatter has to change.
    pub changed: bool,
    pub repairs: Vec<Problem>,
}

/// Applies the rules to `root`, which was parsed from `text` beginning at byte `start`.
pub(crate) fn apply(text: &str, start: usize, root: &Node, folder: &str) -> Result<Ruling, Problem> {
    let fields = match root.value() {
        Value::Object(fields) => fields,
        Value::Null => Map::new(),
        _ => {
            return Err(Problem::error("yaml-invalid", "the frontmatter must be lines of `key: value`").at(text, start));
        }
    };
    let ruling =
        Ruling { fields, description: String::new(), overflow: Vec::new(), changed: false, repairs: Vec::new() };
    let mut judge = Judge { text, start, root, ruling };
    judge.syntax()?;
    judge.key_case();
    judge.name(folder)?;
    judge.description()?;
    judge.text_field("license");
    judge.compatibility();
    judge.metadata();
    judge.allowed_tools();
    Ok(judge.ruling)
}

struct Judge<'a> {
    text: &'a str,
    start: usize,
    root: &'a Node,
    ruling: Ruling,
}

impl<'a> Judge<'a> {
    fn locate(&self, problem: Problem, node: Option<&Node>) -> Problem {
        problem.at(self.text, node.map_or(0, |node| self.start + node.span.start))
    }

    fn repair(&mut self, code: &'static str, node: Option<&Node>, message: String) {
        self.ruling.changed = true;
        if self.ruling.repairs.len() < MAX_REPORTS {
            self.ruling.repairs.push(self.locate(Problem::warning(code, message), node));
        }
    }

    /// The key and value of the field `name`, in whatever case it was written.
    fn entry(&self, name: &str) -> Option<(&'a Node, &'a Node)> {
        let pairs = self.root.pairs();
        let exact = pairs.iter().find(|(key, _)| key.text() == Some(name));
        let loose = || pairs.iter().find(|(key, _)| key.text().is_some_and(|key| key.eq_ignore_ascii_case(name)));
        exact.or_else(loose).map(|(key, value)| (key, value))
    }

    /// A value as its author typed it, whatever YAML made of it.
    fn as_written(&self, value: &Node) -> String {
        let source = || {
            let source = self.text.get(self.start + value.span.start..self.start + value.span.end).unwrap_or_default();
            if value.indirect {
                value.value().to_string()
            } else {
                source.split_whitespace().collect::<Vec<_>>().join(" ")
            }
        };
        value.text().map_or_else(source, str::to_owned)
    }

    fn syntax(&mut self) -> Result<(), Problem> {
        for node in self.root.descendants() {
            if node.is_beyond_json() {
                let message =
                    format!("`{}` is a number that JSON cannot hold; put it in quotes", self.as_written(node));
                self.repair("value-type", Some(node), message);
            }
            for (earlier, key, value) in node.repeats() {
                let name = self.as_written(key);
                if earlier.value() != value.value() {
                    let message = format!("`{name}` is given twice, with different values; remove one");
                    return Err(self.locate(Problem::error("key-repeated", message), Some(key)));
                }
                self.repair("key-repeated", Some(key), format!("`{name}` is given twice; remove one"));
            }
        }
        Ok(())
    }

    fn key_case(&mut self) {
        for name in KNOWN_KEYS {
            let Some((key, value)) = self.entry(name).filter(|(key, _)| key.text() != Some(name)) else { continue };
            let written = self.as_written(key);
            let place = self.ruling.fields.keys().position(|key| *key == written).unwrap_or(0);
            self.ruling.fields.shift_remove(&written);
            self.ruling.fields.shift_insert(place, name.to_owned(), value.value());
            self.repair("key-case", Some(key), format!("keys are lower case; write `{name}`, not `{written}`"));
        }
    }

    /// Makes the field `name` text, if it is there. Returns its key and that text.
    fn text_field(&mut self, name: &str) -> Option<(&'a Node, String)> {
        let (key, value) = self.entry(name)?;
        let parsed = value.value();
        let text = self.as_written(value);
        if !parsed.is_string() {
            self.ruling.fields.insert(name.to_owned(), text.as_str().into());
            let advice = if text.is_empty() { "give it a value or remove it" } else { "put it in quotes" };
            self.repair(
                "value-type",
                Some(key),
                format!("`{name}` must be text, and YAML reads {}; {advice}", kind_of(&parsed)),
            );
        }
        Some((key, text))
    }

    fn name(&mut self, folder: &str) -> Result<(), Problem> {
        let (key, written) = match self.entry("name") {
            Some((key, value)) if value.text() == Some("") => (Some(key), String::new()),
            _ => self.text_field("name").map_or((None, String::new()), |(key, text)| (Some(key), text)),
        };
        if is_valid_name(&written) {
            if !same_name(&written, folder) {
                // The URI is built from the name, so the file itself can stay as it is.
                let message = format!("the name `{written}` differs from its folder's, `{folder}`; rename one of them");
                self.ruling.repairs.push(self.locate(Problem::warning("name-mismatch", message), key));
            }
            return Ok(());
        }
        let valid = [written.trim(), folder].into_iter().find(|name| is_valid_name(name));
        let Some(name) = valid.map(str::to_owned).or_else(|| slug(&written)).or_else(|| slug(folder)) else {
            let message = format!("neither `name` nor the folder gives a name; {NAME_RULE}");
            return Err(self.locate(Problem::error("name-invalid", message), key));
        };
        if written.is_empty() {
            self.repair("name-missing", key, format!("there is no name; add `name: {name}`"));
        } else {
            let shown: String = written.chars().take(100).collect();
            self.repair(
                "name-invalid",
                key,
                format!("{shown:?} is not a valid name ({NAME_RULE}); write `name: {name}`"),
            );
        }
        let place = self.ruling.fields.keys().position(|key| key == "name").unwrap_or(0);
        self.ruling.fields.shift_insert(place, "name".to_owned(), name.into());
        Ok(())
    }

    fn description(&mut self) -> Result<(), Problem> {
        let entry = self.entry("description");
        let is_null = entry.is_some_and(|(_, value)| value.value().is_null());
        let Some((key, text)) = self.text_field("description").filter(|(_, text)| !is_null && !text.trim().is_empty())
        else {
            let message =
                "the description is missing; add a `description:` that says what the skill does and when to use it";
            return Err(self.locate(Problem::error("description-missing", message), entry.map(|(key, _)| key)));
        };
        self.shorten("description", "description-too-long", key, &text, MAX_DESCRIPTION_CHARS);
        self.ruling.description = text.trim().to_owned();
        Ok(())
    }

    fn compatibility(&mut self) {
        if let Some((key, _)) =
            self.entry("compatibility").filter(|(_, value)| value.text().is_some_and(|text| text.trim().is_empty()))
        {
            self.remove_empty("compatibility", key);
        } else if let Some((key, text)) = self.text_field("compatibility") {
            self.shorten("compatibility", "compatibility-too-long", key, &text, MAX_COMPATIBILITY_CHARS);
        }
    }

    fn remove_empty(&mut self, name: &str, key: &Node) {
        self.ruling.fields.shift_remove(name);
        self.repair("value-empty", Some(key), format!("`{name}` is empty; give it a value or remove it"));
    }

    fn shorten(&mut self, name: &str, code: &'static str, key: &Node, text: &str, limit: usize) {
        let length = text.chars().count();
        if length > limit {
            let (kept, rest) = split_at_limit(text.trim(), limit);
            self.ruling.fields.insert(name.to_owned(), kept.into());
            if !rest.is_empty() {
                self.ruling.overflow.push(format!("The {name}, continued: {rest}"));
            }
            self.repair(
                code,
                Some(key),
                format!("`{name}` has {length} characters, and the limit is {limit}; move its end into the body"),
            );
        }
    }

    fn metadata(&mut self) {
        let Some((key, metadata)) = self.entry("metadata") else { return };
        let mut entries = Map::new();
        match &metadata.kind {
            Kind::Map(pairs) => {
                for (key, value) in pairs {
                    let name = self.as_written(key);
                    let parsed = value.value();
                    if !parsed.is_string() {
                        let message = format!(
                            "`metadata.{name}` must be text, and YAML reads {}; put it in quotes",
                            kind_of(&parsed)
                        );
                        self.repair("value-type", Some(key), message);
                    }
                    // JSON keeps the structure of a list or a map, which its words alone would not.
                    entries.insert(
                        name,
                        value.text().map_or_else(|| value.value_as_spelt().to_string(), str::to_owned).into(),
                    );
                }
            }
            _ if metadata.value().is_null() => return self.remove_empty("metadata", key),
            _ => {
                entries.insert("value".to_owned(), self.as_written(metadata).into());
                self.repair(
                    "value-type",
                    Some(key),
                    "`metadata` must be a map; write indented lines of `key: value`".to_owned(),
                );
            }
        }
        self.ruling.fields.insert("metadata".to_owned(), entries.into());
    }

    fn allowed_tools(&mut self) {
        if let Some((key, Node { kind: Kind::List(items), .. })) = self.entry("allowed-tools") {
            let tools: Vec<String> = items.iter().map(|item| self.as_written(item)).collect();
            self.ruling.fields.insert("allowed-tools".to_owned(), tools.join(" ").into());
            self.repair(
                "value-type",
                Some(key),
                "`allowed-tools` must be one string, not a list; put spaces between the tools".to_owned(),
            );
        } else {
            self.text_field("allowed-tools");
        }
    }
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "nothing",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

/// Cuts `text` within `limit` characters: after a sentence if one ends near, else between words.
pub(crate) fn split_at_limit(text: &str, limit: usize) -> (&str, &str) {
    let Some((end, _)) = text.char_indices().nth(limit) else { return (text, "") };
    let head = &text[..end];
    let after_last = |marks: &[&str]| {
        let ends = marks.iter().filter_map(|mark| Some(head.rfind(mark)? + mark.len()));
        ends.max().filter(|cut| *cut > end * 3 / 4)
    };
    let cut = after_last(&[". ", "! ", "? ", "\n", "。", "！", "？"]).or_else(|| after_last(&[" "])).unwrap_or(end);
    (text[..cut].trim_end(), text[cut..].trim_start())
}
