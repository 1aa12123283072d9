//! Giving a model the part of a long text that it needs. Offsets count characters.

use std::fmt::Write;

use serde_json::Value;
use skillway_format::{Section, outline};

use crate::limits::{MAX_REPLY_CHARS, PREVIEW_CHARS};
use crate::text::{count, is_longer, prefix};
use crate::{nearest, shorten};

/// Characters of a page, which leaves room for the line that leads to the next.
const PAGE_CHARS: usize = MAX_REPLY_CHARS - 1000;
const MAX_OUTLINE_CHARS: usize = 4000;
const MAX_MATCHES: usize = 30;
/// Characters shown on each side of a match, within its line.
const CONTEXT: usize = 160;

/// The arguments of `read_skill_file`.
pub(crate) struct ReadRequest<'a> {
    pub skill: &'a str,
    pub path: &'a str,
    pub section: Option<&'a str>,
    pub offset: Option<usize>,
    pub find: Option<&'a str>,
}

impl<'a> ReadRequest<'a> {
    pub fn whole(skill: &'a str, path: &'a str) -> Self {
        Self { skill, path, section: None, offset: None, find: None }
    }

    /// The call that reads on from `offset`.
    pub fn next(&self, offset: usize) -> String {
        let quoted = |text: &str| Value::from(prefix(text, 300));
        let section = self.section.map(|section| format!(", section: {}", quoted(section))).unwrap_or_default();
        format!(
            "read_skill_file(skill: {}, path: {}{section}, offset: {offset})",
            quoted(self.skill),
            quoted(self.path)
        )
    }

    /// A line that begins with `#` in a script is a comment, not a heading.
    fn sections(&self, text: &str) -> Vec<Section> {
        let extension = self
            .path
            .rsplit('/')
            .next()
            .and_then(|name| name.rsplit_once('.'))
            .map(|(_, extension)| extension.to_ascii_lowercase());
        if extension.is_none_or(|extension| ["md", "mdx", "markdown", "txt"].contains(&&*extension)) {
            outline(text)
        } else {
            Vec::new()
        }
    }
}

/// The part of `text` that `request` asks for, or what is wrong with the request.
pub(crate) fn of(text: &str, request: &ReadRequest) -> Result<String, String> {
    let mut range = match request.section {
        Some(title) => section(text, title, request)?.range,
        None => 0..text.len(),
    };
    if let Some(offset) = request.offset {
        let start = prefix(text, offset).len();
        if start >= range.end && offset > 0 {
            return Err(format!(
                "The offset {offset} is past the end, which is at {}.",
                text[..range.end].chars().count()
            ));
        }
        range.start = range.start.max(start);
    }
    let part = &text[range.clone()];
    let before = text[..range.start].chars().count();
    Ok(match request.find {
        Some(needle) => matches(part, before, needle),
        None if part.is_empty() => "[The file is empty.]".to_owned(),
        None if !is_longer(part, MAX_REPLY_CHARS) => part.to_owned(),
        None if range.start == 0 && request.section.is_none() => opening(text, 0, request),
        None => page(part, before, PAGE_CHARS, request),
    })
}

/// The beginning of a long `text` from the byte `start`, and an outline of the whole.
pub(crate) fn opening(text: &str, start: usize, request: &ReadRequest) -> String {
    let mut reply = page(&text[start..], text[..start].chars().count(), PREVIEW_CHARS, request);
    let sections = request.sections(text);
    if !sections.is_empty() {
        _ = write!(
            reply,
            "\n[Outline, with offsets. Give a heading as `section` to read it.]\n{}",
            headings(text, &sections)
        );
    }
    reply
}

/// The first `chars` of `part`, ending with a line if one ends near. `before` precede it.
fn page(part: &str, before: usize, chars: usize, request: &ReadRequest) -> String {
    let head = up_to_a_line(part, chars);
    let end = before + head.chars().count();
    let total = before + part.chars().count();
    format!(
        "{head}\n[Shown up to character {end} of {total}. Go on with {}, or search it with `find`.]",
        request.next(end)
    )
}

pub(crate) fn up_to_a_line(text: &str, chars: usize) -> &str {
    let head = prefix(text, chars);
    head.rfind('\n')
        .filter(|end| head.len() < text.len() && *end > head.len() * 9 / 10)
        .map_or(head, |end| &head[..=end])
}

/// As many levels of headings as fit.
fn headings(text: &str, sections: &[Section]) -> String {
    let mut byte = 0;
    let mut offset = 0;
    let mut lines = Vec::new();
    for section in sections {
        offset += text[byte..section.range.start].chars().count();
        byte = section.range.start;
        lines
            .push((section.level, format!("{offset} {} {}\n", "#".repeat(section.level), shorten(&section.title, 80))));
    }
    let down_to = |deepest: usize| -> String {
        lines.iter().filter(|(level, _)| *level <= deepest).map(|(_, line)| line.as_str()).collect()
    };
    let fitting = (2..=6).rev().map(down_to).find(|list| !list.is_empty() && !is_longer(list, MAX_OUTLINE_CHARS));
    fitting.unwrap_or_else(|| format!("{}…", up_to_a_line(&down_to(6), MAX_OUTLINE_CHARS)))
}

fn section(text: &str, title: &str, request: &ReadRequest) -> Result<Section, String> {
    let sections = request.sections(text);
    if sections.is_empty() {
        return Err("This text has no headings. Use `offset` or `find`.".to_owned());
    }
    // `Getting started`, `## Getting Started` and `getting-started` are one heading.
    let fold = |title: &str| title.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
    let wanted = fold(title);
    // Of two with one title, an offset chooses the later.
    let from = request.offset.map_or(0, |offset| prefix(text, offset).len());
    let mut named = sections.iter().filter(|section| fold(&section.title) == wanted);
    if let Some(section) = named.clone().find(|section| section.range.end > from).or_else(|| named.next()) {
        return Ok(section.clone());
    }
    let meant = nearest(title, sections.iter().map(|section| section.title.as_str())).map(|title| shorten(title, 100));
    Err(format!(
        "There is no section `{}`.{} The headings, with offsets:\n{}",
        shorten(title, 100),
        crate::text::suggest::did_you_mean(&meant),
        headings(text, &sections)
    ))
}

/// Each place in `part` that holds `needle`, in any letter case. `before` characters precede it.
fn matches(part: &str, before: usize, needle: &str) -> String {
    // One character for one, so that offsets in the folded text hold in the original.
    let fold = |text: &str| -> String { text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect() };
    let folded = fold(part);
    let needle_folded = fold(needle);
    let mut folded_byte = 0;
    let mut byte = 0;
    let mut offset = before;
    let mut shown_to = 0;
    let mut total = 0;
    let mut lines = Vec::new();
    let mut unshown = None;
    for (at, _) in folded.match_indices(&needle_folded) {
        total += 1;
        if unshown.is_some() {
            continue;
        }
        let advance = folded[folded_byte..at].chars().count();
        folded_byte = at;
        byte += prefix(&part[byte..], advance).len();
        offset += advance;
        if byte < shown_to {
            continue;
        } else if lines.len() == MAX_MATCHES {
            unshown = Some(offset);
            continue;
        }
        let lead: Vec<char> = part[..byte].chars().rev().take(CONTEXT).take_while(|c| *c != '\n').collect();
        let rest = prefix(&part[byte..], CONTEXT * 2).lines().next().unwrap_or_default();
        shown_to = byte + rest.len();
        lines.push(format!("{}: {}{rest}\n", offset - lead.len(), lead.iter().rev().collect::<String>()));
    }
    if total == 0 {
        return format!(
            "{:?} does not occur. `find` looks for that very text, in any letter case.",
            shorten(needle, 100)
        );
    }
    let more = unshown.map(|offset| format!("[There are more from offset {offset} on.]")).unwrap_or_default();
    format!(
        "[{}. Each line begins with the offset to read from.]\n{}{more}",
        count(total, "occurrence"),
        lines.concat()
    )
}
