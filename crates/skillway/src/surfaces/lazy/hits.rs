//! The reply to a search.

use std::fmt::Write;

use skillway_format::estimate_tokens;

use crate::limits::MAX_REPLY_CHARS;
use crate::render::{Detail, Shared, Types, tool_entry};
use crate::schema::marks::is_read_only;
use crate::text::is_longer;
use crate::{Hit, SearchResults, shorten};

/// Tokens that a reply may take for each result asked for.
const TOKENS_PER_HIT: usize = 110;
const MIN_TOKENS: usize = 550;

/// The detail for the best hit and for the others. The best is likely the one to be called,
/// so it keeps all its parameters the longest.
const TIERS: [(Detail, Detail); 6] = {
    let short = Detail { prose: 100, depth: 1, optional: 4, options: 6, ..Detail::SUMMARY };
    let shortest = Detail { prose: 70, depth: 0, optional: 0, ..short };
    [
        (Detail::ANNOTATED, Detail::SUMMARY),
        (Detail::ANNOTATED, short),
        (Detail::SUMMARY, short),
        (Detail::SUMMARY, shortest),
        (Detail { depth: 1, ..Detail::SUMMARY }, shortest),
        (Detail { optional: 16, ..short }, shortest),
    ]
};

pub(super) fn text(results: &SearchResults, limit: usize) -> String {
    let mut missed = String::new();
    for error in results.missed.iter().take(10) {
        _ = write!(missed, "\nNot searched: {}", shorten(&error.to_string(), 300));
    }
    if results.missed.len() > 10 {
        _ = write!(missed, "\nNot searched: {} more servers", results.missed.len() - 10);
    }
    if results.hits.is_empty() {
        return format!("Nothing matches. Try other words, or the name of a product or a file type.{missed}");
    }
    let mut hits = &results.hits[..];
    let mut text = String::new();
    for (first, others) in TIERS {
        text = list(hits, first, others);
        if estimate_tokens(&text) <= (limit * TOKENS_PER_HIT).max(MIN_TOKENS) {
            break;
        }
    }
    while is_longer(&text, MAX_REPLY_CHARS - missed.len()) {
        hits = &hits[..hits.len() - 1];
        text = list(hits, TIERS[5].0, TIERS[5].1);
    }
    text + &missed
}

fn list(hits: &[Hit], first: Detail, others: Detail) -> String {
    let mut types = Types::default();
    let mut text = String::new();
    for (rank, hit) in hits.iter().enumerate() {
        let detail = if rank == 0 { first } else { others };
        match hit.tool() {
            Some(tool) => {
                let mark = if is_read_only(tool) { "read-only tool" } else { "tool" };
                let entry = tool_entry(tool, detail, &mut types, &Shared::default());
                _ = write!(text, "- skill `{}`, {mark}{}", hit.entry.name(), &entry[1..]);
            }
            None => {
                _ = writeln!(
                    text,
                    "- skill `{}`{}: {}",
                    hit.entry.name(),
                    hit.entry.origin_mark(),
                    shorten(hit.entry.description(), detail.prose * 2)
                )
            }
        }
    }
    let definitions = types.definitions(first);
    if !definitions.is_empty() {
        _ = write!(text, "Types:\n{definitions}");
    }
    text.push_str(if hits.iter().any(|hit| hit.tool().is_some()) {
        "Run a tool with call_tool. activate_skill gives a skill's instructions and all its tools."
    } else {
        "Load one with activate_skill."
    });
    text
}
