//! Telling comments and strings from the rest, in JSON, TOML and YAML.

use std::ops::Range;

use super::Syntax;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Blank,
    LineBreak,
    /// One that ends with its line.
    LineComment,
    BlockComment,
    /// A bracket, a comma, a colon or an equals sign.
    Mark(char),
    /// A string, or one character of anything else.
    Other,
}

impl Kind {
    pub fn is_comment(self) -> bool {
        matches!(self, Self::LineComment | Self::BlockComment)
    }

    pub fn is_content(self) -> bool {
        matches!(self, Self::Mark(_) | Self::Other)
    }
}

/// The tokens of `text`, which is valid in `syntax`, each with its place.
pub(super) fn of(syntax: Syntax, text: &str) -> impl Iterator<Item = (Kind, Range<usize>)> {
    let mut start = 0;
    // In YAML's `it's` the quote is a letter, and so is the `#` in `a#b`.
    let mut is_in_plain_text = false;
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let first = rest.chars().next()?;
        let line = || rest.find('\n').unwrap_or(rest.len());
        let follows_a_blank = start == 0 || text[..start].ends_with(char::is_whitespace);
        let (kind, length) = match (first, syntax) {
            ('\n', _) => (Kind::LineBreak, 1),
            _ if first.is_whitespace() => (Kind::Blank, first.len_utf8()),
            ('/', Syntax::Json) if rest.starts_with("//") => (Kind::LineComment, line()),
            ('/', Syntax::Json) if rest.starts_with("/*") => {
                (Kind::BlockComment, rest[2..].find("*/").map_or(rest.len(), |end| end + 4))
            }
            ('#', Syntax::Toml) => (Kind::LineComment, line()),
            ('#', Syntax::Yaml) if follows_a_blank => (Kind::LineComment, line()),
            ('"' | '\'', _) if !is_in_plain_text => (Kind::Other, string_length(syntax, rest)),
            (':', Syntax::Yaml) if is_in_plain_text && rest[1..].starts_with(|c: char| !c.is_whitespace()) => {
                (Kind::Other, 1)
            }
            ('[' | ']' | '{' | '}' | ',' | ':', _) | ('=', Syntax::Toml) => (Kind::Mark(first), 1),
            _ => (Kind::Other, first.len_utf8()),
        };
        if kind != Kind::Blank {
            let is_string = length > first.len_utf8();
            is_in_plain_text = syntax == Syntax::Yaml && kind == Kind::Other && !is_string;
        }
        start += length;
        Some((kind, start - length..start))
    })
}

/// The length of the string that `text` begins with, with its quotes.
fn string_length(syntax: Syntax, text: &str) -> usize {
    let is_triple = syntax == Syntax::Toml && ["\"\"\"", "'''"].iter().any(|quote| text.starts_with(quote));
    let quote = &text.as_bytes()[..if is_triple { 3 } else { 1 }];
    let has_escapes = quote[0] == b'"' || syntax == Syntax::Json;
    let mut at = quote.len();
    while let Some(rest) = text.as_bytes().get(at..).filter(|rest| !rest.is_empty()) {
        if rest.starts_with(quote) {
            // A TOML string may end in quotes of its own.
            let more = if is_triple { rest[3..].iter().take_while(|byte| **byte == quote[0]).count() } else { 0 };
            return at + quote.len() + more;
        }
        at += if has_escapes && rest[0] == b'\\' { 2 } else { 1 };
    }
    text.len()
}

/// The place of the value that `text` begins with, after any comments. It ends with its last bracket, or with its line.
pub(super) fn first_value(syntax: Syntax, text: &str) -> Option<Range<usize>> {
    let mut tokens = of(syntax, text).skip_while(|(kind, _)| !kind.is_content()).peekable();
    let (first, mut value) = tokens.peek()?.clone();
    let has_brackets = matches!(first, Kind::Mark('[' | '{'));
    let mut depth = 0;
    for (kind, range) in tokens {
        match kind {
            Kind::Mark('[' | '{') if has_brackets => depth += 1,
            Kind::Mark(']' | '}') if has_brackets => depth -= 1,
            Kind::LineBreak if !has_brackets => break,
            _ => {}
        }
        if kind.is_content() {
            value.end = range.end;
        }
        if has_brackets && depth == 0 {
            break;
        }
    }
    Some(value)
}
