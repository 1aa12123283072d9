//! Frontmatter YAML as a tree that remembers how and where each value was written.
//!
//! A repair has to change as few bytes as it can, and must know that `1.10` was not
//! written as `1.1`. A deserialiser forgets both, so the tree is built from the parser's
//! events, and plain scalars are typed by the YAML 1.2 core schema, as hosts do.

pub(crate) mod mend;
pub(crate) mod write;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag};
use regex_lite::Regex;
use serde_json::{Number, Value};

use crate::limits::{MAX_FRONTMATTER_BYTES, MAX_FRONTMATTER_DEPTH};

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub kind: Kind,
    /// Its bytes in the YAML text.
    pub span: Range<usize>,
    /// Written with a tag or as an alias, which some hosts refuse.
    pub indirect: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// `plain` is false where quotes, a block or `!!str` make it text whatever it says.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    /// In written order, repeated keys included. Every key is a scalar.
    Map(Vec<(Node, Node)>),
}

#[derive(Debug)]
pub(crate) struct Error {
    pub message: String,
    pub offset: usize,
    /// Past one of our limits, so that no repair should be tried.
    pub over_limit: bool,
}

/// Parses one YAML document. An empty one is a null scalar.
pub(crate) fn parse(yaml: &str) -> Result<Node, Error> {
    let options = granit_parser::options! { strict_indentation: true };
    let events = Parser::new_from_str_with_options(yaml, options);
    let mut builder = Builder { events, anchors: HashMap::new(), copied: 0 };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, span) => {
                let null = Kind::Scalar { text: String::new(), plain: true };
                return Ok(root.unwrap_or(Node { kind: null, span, indirect: false }));
            }
            (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
            (_, span) if root.is_some() => return Err(Error::new("a second YAML document begins here", span.start)),
            (event, span) => root = Some(builder.node(event, span, 1)?),
        }
    }
}

impl Error {
    fn new(message: impl Into<String>, offset: usize) -> Self {
        Self { message: message.into(), offset, over_limit: false }
    }

    fn limit(message: String, offset: usize) -> Self {
        Self { message, offset, over_limit: true }
    }
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    /// Bytes that aliases have added so far.
    copied: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Range<usize>), Error> {
        let bytes = |span: Span| span.start.byte_offset().unwrap_or(0)..span.end.byte_offset().unwrap_or(0);
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, bytes(span))),
            Some(Err(error)) => {
                let message = error.info();
                let offset = error.marker().byte_offset().unwrap_or(0);
                match error.kind() {
                    granit_parser::ErrorKind::RecursionLimitExceeded => Err(too_deep(offset)),
                    _ => Err(Error::new(message, offset)),
                }
            }
            None => Err(Error::new("the YAML ends too early", 0)),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Range<usize>, depth: usize) -> Result<Node, Error> {
        if depth > MAX_FRONTMATTER_DEPTH {
            return Err(too_deep(span.start));
        }
        let (kind, span, anchor, tag) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = match tag.as_deref().and_then(Tag::core_suffix) {
                    Some(suffix) => suffix != "str",
                    None => matches!(style, ScalarStyle::Plain { .. }),
                };
                // The parser spells a missing value `~`.
                let text = if span.is_empty() { String::new() } else { value.into_owned() };
                (Kind::Scalar { text, plain }, span, anchor_id, tag)
            }
            Event::SequenceStart { style, anchor_id, tag, .. } => {
                let (items, span) = self.children(style, span, depth)?;
                (Kind::List(items), span, anchor_id, tag)
            }
            Event::MappingStart { style, anchor_id, tag, .. } => {
                let (items, span) = self.children(style, span, depth)?;
                (Kind::Map(pair_up(items)?), span, anchor_id, tag)
            }
            Event::Alias { anchor_id, .. } => {
                let original = self
                    .anchors
                    .get(&anchor_id)
                    .ok_or_else(|| Error::new("this alias refers to itself", span.start))?;
                return copy(original, &span, depth, &mut self.copied);
            }
            _ => return Err(Error::new("a value is expected here", span.start)),
        };
        if tag.as_ref().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(Error::new("a value that begins with `!` needs quotes", span.start));
        }
        let node = Node { kind, span, indirect: tag.is_some() };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn children(
        &mut self,
        style: StructureStyle,
        start: Range<usize>,
        depth: usize,
    ) -> Result<(Vec<Node>, Range<usize>), Error> {
        let mut items: Vec<Node> = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, close) => {
                    // A block's end is only noticed at the next token, past any comments.
                    let last = items.iter().map(|item| item.span.end).max().unwrap_or(start.end);
                    let end = if style == StructureStyle::Flow { close.end } else { last };
                    return Ok((items, start.start..end.max(start.start)));
                }
                (event, span) => items.push(self.node(event, span, depth + 1)?),
            }
        }
    }
}

fn too_deep(offset: usize) -> Error {
    Error::limit(format!("it is nested deeper than the limit of {MAX_FRONTMATTER_DEPTH} levels"), offset)
}

fn pair_up(items: Vec<Node>) -> Result<Vec<(Node, Node)>, Error> {
    let mut pairs = Vec::new();
    let mut items = items.into_iter();
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        if key.text().is_none() {
            return Err(Error::new("a list or a map cannot be a key; text in braces needs quotes", key.span.start));
        }
        pairs.push((key, value));
    }
    Ok(pairs)
}

/// Expands an alias, placing all of the copy at the alias's own `span`.
fn copy(node: &Node, span: &Range<usize>, depth: usize, copied: &mut usize) -> Result<Node, Error> {
    *copied += 2 + node.text().map_or(0, str::len);
    if *copied > MAX_FRONTMATTER_BYTES {
        return Err(Error::limit(
            format!("its aliases expand past the limit of {MAX_FRONTMATTER_BYTES} bytes"),
            span.start,
        ));
    }
    if depth > MAX_FRONTMATTER_DEPTH {
        return Err(too_deep(span.start));
    }
    let mut inner = |node: &Node| copy(node, span, depth + 1, copied);
    let kind = match &node.kind {
        Kind::Scalar { .. } => node.kind.clone(),
        Kind::List(items) => Kind::List(items.iter().map(inner).collect::<Result<_, _>>()?),
        Kind::Map(pairs) => {
            Kind::Map(pairs.iter().map(|(key, value)| Ok((inner(key)?, inner(value)?))).collect::<Result<_, _>>()?)
        }
    };
    Ok(Node { kind, span: span.clone(), indirect: true })
}

impl Node {
    /// A scalar's text, untyped.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } => Some(text),
            Kind::List(_) | Kind::Map(_) => None,
        }
    }

    /// A map's entries; none for anything else.
    pub fn pairs(&self) -> &[(Node, Node)] {
        match &self.kind {
            Kind::Map(pairs) => pairs,
            Kind::Scalar { .. } | Kind::List(_) => &[],
        }
    }

    /// The value as JSON. A number that JSON cannot hold stays text.
    pub fn value(&self) -> Value {
        match &self.kind {
            Kind::Scalar { text, plain: true } => resolve(text).unwrap_or_else(|| text.as_str().into()),
            Kind::Scalar { text, plain: false } => text.as_str().into(),
            Kind::List(items) => items.iter().map(Node::value).collect(),
            Kind::Map(pairs) => {
                pairs.iter().map(|(key, value)| (key.text().unwrap_or_default(), value.value())).collect()
            }
        }
    }

    /// As [`value`](Self::value), but a number that JSON would spell otherwise stays text.
    pub fn value_as_spelt(&self) -> Value {
        match (&self.kind, self.value()) {
            (Kind::Scalar { text, .. }, Value::Number(number)) if number.to_string() != *text => text.as_str().into(),
            (Kind::Scalar { .. }, value) => value,
            (Kind::List(items), _) => items.iter().map(Node::value_as_spelt).collect(),
            (Kind::Map(pairs), _) => {
                pairs.iter().map(|(key, value)| (key.text().unwrap_or_default(), value.value_as_spelt())).collect()
            }
        }
    }

    /// Whether this is a number that JSON cannot hold, such as `.inf`.
    pub fn is_beyond_json(&self) -> bool {
        matches!(&self.kind, Kind::Scalar { text, plain: true } if resolve(text).is_none())
    }

    /// This node and all beneath it, keys included, in written order.
    pub fn descendants(&self) -> Vec<&Node> {
        let mut found = Vec::new();
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            found.push(node);
            match &node.kind {
                Kind::Scalar { .. } => {}
                Kind::List(items) => pending.extend(items.iter().rev()),
                Kind::Map(pairs) => pending.extend(pairs.iter().rev().flat_map(|(key, value)| [value, key])),
            }
        }
        found
    }

    /// Each key of this map that an earlier key repeats: the earlier value, the key, its value.
    pub fn repeats(&self) -> Vec<(&Node, &Node, &Node)> {
        let mut first = HashMap::new();
        let pairs = self.pairs().iter();
        pairs.filter_map(|(key, value)| Some((first.insert(key.text(), value)?, key, value))).collect()
    }
}

/// Types a plain scalar (YAML 1.2.2, section 10.3.2). `None` is a number beyond JSON.
fn resolve(text: &str) -> Option<Value> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:([-+]?[0-9]+)|0o([0-7]+)|0x([0-9a-fA-F]+)|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$",
        )
    });
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Some(Value::Null),
        "true" | "True" | "TRUE" => return Some(true.into()),
        "false" | "False" | "FALSE" => return Some(false.into()),
        _ => {}
    }
    let may_be_number = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
    let Some(number) = may_be_number.then(|| NUMBER.captures(text)).flatten() else {
        return Some(text.into());
    };
    let integer = [(1, 10), (2, 8), (3, 16)].into_iter().find_map(|(group, radix)| Some((number.get(group)?, radix)));
    let number = match integer {
        Some((digits, radix)) => Number::from_i128(i128::from_str_radix(digits.as_str(), radix).ok()?),
        None => Number::from_f64(text.parse().ok()?),
    };
    number.map(Value::Number)
}

/// Compiles a pattern that is written in this crate.
pub(crate) fn pattern(source: &'static str) -> Regex {
    Regex::new(source).expect("the crate's own patterns are valid")
}

/// Whether YAML 1.1, which PyYAML and libyaml follow, reads this plain scalar in another way.
pub(crate) fn differs_in_yaml_1_1(text: &str) -> bool {
    static DIFFERS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|<<|=",
            r"|[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}[Tt ]+[0-9]{1,2}:[0-9]{2}:[0-9]{2}.*",
            r"|[-+]?(?:[1-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?|0[0-9]+|0o[0-7]+|0b[01_]+|[0-9][0-9.]*_[0-9_.]*",
            r"|[0-9]+[eE][-+]?[0-9]+|[0-9]*\.[0-9]*[eE][0-9]+))$",
        ))
    });
    DIFFERS.is_match(text)
}
