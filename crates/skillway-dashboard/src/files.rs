//! Showing a file, a change to one, or a tool's result. All of it is somebody else's text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::{Markup, html};
use serde_json::json;
use skillway::CallToolResult;
use skillway::format::{SKILL_MD, body, decode, reveal};
use skillway::limits::MAX_INLINE_IMAGE_BYTES;
use skillway_app::report::{escaped, grouped, harmless};

use crate::markdown;
use crate::widgets::{Tone, badge, callout};

/// Bytes of one text that are shown.
const MAX_TEXT_BYTES: usize = 256 * 1024;

pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        0..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{:.1} KB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// Shows `text`, with the characters that would hide or reorder it written as escapes.
pub(crate) fn text(text: &str) -> Markup {
    let shown = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    html! {
        pre.text tabindex="0" { "\n" (harmless(shown)) }
        @if shown.len() < text.len() {
            (callout(Tone::Warn, &format!("These are the first {} of {} bytes. The commands print it whole.", grouped(shown.len()), grouped(text.len()))))
        }
    }
}

/// In an `img`, even an SVG runs no script and fetches nothing.
fn media(kind: &str, base64: &str) -> Markup {
    let source = format!("data:{kind};base64,{base64}");
    html! {
        @if kind.starts_with("image/") { img.picture src=(source) alt={"An image of the type " (kind)}; }
        @else if kind.starts_with("audio/") { audio controls src=(source) {} }
        @else { p.muted { (size(base64.len() as u64 * 3 / 4)) " of " (kind) } }
    }
}

/// A file as it is.
pub(crate) fn source(path: &str, bytes: &[u8]) -> Markup {
    let extension = path.rsplit('.').next().unwrap_or_default().to_lowercase().replace("jpg", "jpeg");
    match decode(bytes).ok().filter(|text| !text.contains('\0')) {
        Some(decoded) => text(&decoded),
        None if ["png", "jpeg", "gif", "webp"].contains(&&*extension) && bytes.len() <= MAX_INLINE_IMAGE_BYTES => {
            media(&format!("image/{extension}"), &BASE64_STANDARD.encode(bytes))
        }
        None if !bytes.contains(&0) => exact(bytes),
        None => html! { p.muted { (size(bytes.len() as u64)) " that are not text." } },
    }
}

/// Why a person cannot read all of this file in [`exact`], if they cannot.
pub(crate) fn why_unreadable(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        _ if bytes.len() > MAX_TEXT_BYTES => Some("is too long to be shown whole"),
        _ if bytes.contains(&0) => Some("is not text"),
        _ => None,
    }
}

/// A file as an interpreter would get it, whatever its name and its encoding say.
pub(crate) fn exact(bytes: &[u8]) -> Markup {
    text(&reveal(&escaped(bytes)))
}

/// A Markdown file, rendered; `None` for any other.
pub(crate) fn rendered(path: &str, bytes: &[u8], local: impl Fn(&str) -> Option<String>) -> Option<Markup> {
    let text =
        decode(bytes).ok().filter(|text| path.to_lowercase().ends_with(".md") && text.len() <= MAX_TEXT_BYTES)?;
    Some(markdown::render(&harmless(if path == SKILL_MD { body(&text) } else { &text }), local))
}

/// A file rendered if it is Markdown, and otherwise as it is.
pub(crate) fn for_reading(path: &str, bytes: &[u8]) -> Markup {
    rendered(path, bytes, |_| None).unwrap_or_else(|| source(path, bytes))
}

/// A file under its name, which opens it.
pub(crate) fn folded(path: &str, bytes: usize, mark: &Markup, is_open: bool, content: &Markup) -> Markup {
    html! { details.file open[is_open] { summary { code { (path) } (mark) span.muted { (size(bytes as u64)) } } (content) } }
}

/// The lines that differ, unless one side is no text or too long.
pub(crate) fn difference(old: &[u8], new: &[u8]) -> Option<Markup> {
    let diff = skillway_app::report::difference(old, new)?;
    Some(unified(&diff.unified_diff().to_string()))
}

/// A text in which a line that begins with `-` was removed, and one with `+` was added.
pub(crate) fn unified(text: &str) -> Markup {
    html! {
        pre.text.diff tabindex="0" {
            @for line in reveal(text).lines().map(harmless) {
                @match line.split_at_checked(1) {
                    Some(("-", rest)) => del { "- " (rest) },
                    Some(("+", rest)) => ins { "+ " (rest) },
                    Some((" ", rest)) => span { "  " (rest) },
                    _ => span.muted { (line) },
                }
            }
        }
    }
}

pub(crate) fn result(result: &CallToolResult) -> Markup {
    let blocks = result.content.iter().map(|block| {
        let mut block = json!(block);
        let part = if block["type"] == "resource" { block["resource"].take() } else { block };
        match (part["text"].as_str(), part["data"].as_str().or(part["blob"].as_str())) {
            (Some(said), _) => text(said),
            (None, Some(data)) => media(part["mimeType"].as_str().unwrap_or("application/octet-stream"), data),
            (None, None) => {
                html! { p { (badge(Tone::Plain, "link")) " " code { (part["uri"].as_str().unwrap_or_default()) } } }
            }
        }
    });
    html! {
        @for block in blocks { (block) }
        @if let Some(value) = &result.structured_content {
            details.file open[result.content.is_empty()] { summary { "Structured content" } (text(&format!("{value:#}"))) }
        } @else if result.content.is_empty() { p.muted { "The result is empty." } }
    }
}
