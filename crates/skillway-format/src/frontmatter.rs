//! The fields at the top of a `SKILL.md`, and where they end.

use std::ops::Range;

use serde_json::{Map, Value};

use crate::limits::{MAX_DESCRIPTION_CHARS, MAX_FRONTMATTER_BYTES};
use crate::{Problem, is_valid_name, yaml};

/// The frontmatter of a valid skill: every field its author wrote, as JSON.
#[derive(Clone, Debug, PartialEq)]
pub struct Frontmatter(Map<String, Value>);

impl Frontmatter {
    /// The frontmatter of a new skill. A `description` over the limit is cut at a word.
    pub fn new(name: &str, description: &str) -> Result<Self, Problem> {
        if !is_valid_name(name) {
            return Err(Problem::error(
                "name-invalid",
                format!("{name:?} is not a valid name: {}", crate::rules::NAME_RULE),
            ));
        }
        let (description, _) = crate::rules::split_at_limit(description.trim(), MAX_DESCRIPTION_CHARS);
        if description.is_empty() {
            return Err(Problem::error("description-missing", format!("the skill `{name}` needs a description")));
        }
        Ok(Self(Map::from_iter([("name".into(), name.into()), ("description".into(), description.into())])))
    }

    /// This frontmatter with another name.
    pub fn renamed(mut self, name: &str) -> Result<Self, Problem> {
        self.0.insert("name".into(), Self::new(name, self.description())?.name().into());
        Ok(self)
    }

    /// This frontmatter with only the name, the description and the fields that `keep` accepts.
    #[must_use]
    pub fn retain(mut self, mut keep: impl FnMut(&str) -> bool) -> Self {
        self.0.retain(|key, _| key == "name" || key == "description" || keep(key));
        self
    }

    /// The frontmatter whose [`fields`](Self::fields) these were. `None` without a valid name and a description.
    pub fn from_fields(fields: Map<String, Value>) -> Option<Self> {
        Some(Self(fields)).filter(|own| is_valid_name(own.name()) && !own.description().trim().is_empty())
    }

    /// Frees the map's spare capacity, which is nearly half of its memory after parsing.
    pub(crate) fn compact(self) -> Self {
        fn exact(fields: Map<String, Value>) -> Map<String, Value> {
            let mut copy = Map::with_capacity(fields.len());
            for (key, value) in fields {
                copy.insert(key, if let Value::Object(inner) = value { exact(inner).into() } else { value });
            }
            copy
        }
        Self(exact(self.0))
    }

    pub(crate) fn from_valid(fields: Map<String, Value>) -> Self {
        Self(fields)
    }

    /// The skill's name.
    pub fn name(&self) -> &str {
        self.0.get("name").and_then(Value::as_str).unwrap_or_default()
    }

    /// The description, exactly as YAML gives it.
    pub fn description(&self) -> &str {
        self.0.get("description").and_then(Value::as_str).unwrap_or_default()
    }

    /// Every field, in written order.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.0
    }

    /// The entry `key` of `metadata`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.0.get("metadata")?.get(key)?.as_str()
    }

    /// The switch `key`, however it is spelt: `true`, `"true"`, `yes`, `Off`.
    pub fn flag(&self, key: &str) -> Option<bool> {
        match self.0.get(key)? {
            Value::Bool(flag) => Some(*flag),
            Value::String(word) => match word.to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" => Some(true),
                "false" | "no" | "off" => Some(false),
                _ => None,
            },
            _ => None,
        }
    }

    /// A `SKILL.md` with this frontmatter. No text in a field can add another field.
    pub fn with_body(&self, body: &str) -> String {
        format!("---\n{}---\n\n{body}", yaml::write::document(&self.0))
    }

    /// Whether a strict reading of `skill_md` gives exactly these fields.
    pub(crate) fn is_that_of(&self, skill_md: &[u8]) -> bool {
        let Ok(text) = str::from_utf8(skill_md) else { return false };
        let parsed = Layout::of(text).ok().and_then(|layout| yaml::parse(&text[layout.yaml]).ok());
        parsed.is_some_and(|root| root.value().as_object().is_some_and(|fields| same_fields(fields, &self.0)))
    }
}

fn same_fields(a: &Map<String, Value>, b: &Map<String, Value>) -> bool {
    a.len() == b.len() && a.iter().all(|(key, value)| b.get(key).is_some_and(|other| same_value(value, other)))
}

/// JSON has one kind of number, and a server in JavaScript lists `1.0` as `1`.
fn same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => same_fields(a, b),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b)),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => a == b,
    }
}

/// The Markdown of a `SKILL.md`, trimmed; all of `text` if it has no frontmatter.
pub fn body(text: &str) -> &str {
    text[Layout::of(text).map_or(0, |layout| layout.body)..].trim()
}

/// Where the parts of a `SKILL.md` lie, in bytes.
pub(crate) struct Layout {
    /// Where the opening fence begins, past any byte order mark, blank lines and comments.
    pub fence: usize,
    pub yaml: Range<usize>,
    pub body: usize,
}

impl Layout {
    pub fn of(text: &str) -> Result<Self, Problem> {
        let is_fence = |line: &str| line.trim_end_matches([' ', '\t', '\r', '\n']) == "---";
        let fence = text.len() - after_comments(text.trim_start_matches('\u{feff}').trim_start()).len();
        let mut lines = text[fence..].split_inclusive('\n');
        let Some(opening) = lines.next().filter(|line| is_fence(line)) else {
            let message = "there is no frontmatter; begin the file with a `---` line, `name:` and `description:`, and another `---` line";
            return Err(Problem::error("frontmatter-missing", message).at(text, 0));
        };
        let start = fence + opening.len();
        let mut end = start;
        for line in lines {
            if !is_fence(line) {
                end += line.len();
            } else if end - start > MAX_FRONTMATTER_BYTES {
                let message = format!(
                    "the frontmatter has {} bytes, and the limit is {MAX_FRONTMATTER_BYTES}; move text into the body",
                    end - start
                );
                return Err(Problem::error("frontmatter-too-large", message).at(text, fence));
            } else {
                return Ok(Self { fence, yaml: start..end, body: end + line.len() });
            }
        }
        let message = "the frontmatter has no closing fence; add a `---` line after its last field";
        Err(Problem::error("frontmatter-unclosed", message).at(text, fence))
    }
}

/// `text` from its opening fence, if only HTML comments and `#` lines stand above frontmatter. Otherwise all of `text`.
fn after_comments(text: &str) -> &str {
    let mut rest = text;
    while let Some((_, after)) = rest
        .strip_prefix("<!--")
        .and_then(|open| open.split_once("-->"))
        .or_else(|| rest.strip_prefix('#')?.split_once('\n'))
    {
        rest = after.trim_start();
    }
    // A heading and a horizontal rule look alike, so a field must follow.
    let mut fields = rest.lines().skip(1).take_while(|line| line.trim_end() != "---");
    if rest.starts_with("---") && fields.any(|line| line.starts_with("name:") || line.starts_with("description:")) {
        rest
    } else {
        text
    }
}
