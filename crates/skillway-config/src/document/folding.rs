//! Setting aside the bulk of `.claude.json`, so that reading and editing it takes little memory.
//!
//! Claude Code keeps prompt history and caches in the file that has its servers, and parsed JSON takes
//! some thirty times its size. So each long value that is not about MCP is replaced by a short
//! placeholder before parsing, and put back byte for byte when the file is written.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde_json::value::RawValue;
use skillway::format::Digest;

/// Shorter values are not worth a placeholder.
const MIN_FOLDED_BYTES: usize = 128;
/// A placeholder is a JSON string: this, and the digest of the value. So equal values stay equal in a merge.
const OPENING: &str = "\"skillway-folded-";

/// What the placeholders of one text stand for.
#[derive(Clone, Default)]
pub(super) struct Folded {
    whole: Arc<str>,
    ranges: Arc<HashMap<String, Range<usize>>>,
}

fn members(object: &str) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(object).unwrap_or_default()
}

/// The values of `object` that have nothing to do with MCP, at any depth that matters to us.
fn bulk<'a>(object: &'a str, found: &mut Vec<&'a str>) {
    for (key, value) in members(object) {
        if key == "projects" {
            members(value.get()).values().for_each(|project| bulk(project.get(), found));
        } else if !key.to_lowercase().contains("mcp") && value.get().len() >= MIN_FOLDED_BYTES {
            found.push(value.get());
        }
    }
}

impl Folded {
    /// `text` with placeholders, and what they stand for. Any other file, or one with comments, is left as it is.
    pub fn of(path: &Path, text: &str) -> (String, Self) {
        let mut values = Vec::new();
        if path.ends_with(".claude.json") && !text.contains(OPENING) {
            bulk(text, &mut values);
        }
        if values.is_empty() {
            return (text.to_owned(), Self::default());
        }
        values.sort_by_key(|value| value.as_ptr());
        let mut short = String::new();
        let mut ranges = HashMap::new();
        let mut copied = 0;
        for value in values {
            let start = value.as_ptr().addr() - text.as_ptr().addr();
            let digest = Digest::of(value).hex()[..32].to_owned();
            short.extend([&text[copied..start], OPENING, &digest, "\""]);
            copied = start + value.len();
            ranges.insert(digest, start..copied);
        }
        short.push_str(&text[copied..]);
        (short, Self { whole: text.into(), ranges: ranges.into() })
    }

    /// `text` with each placeholder's value back in its place.
    pub fn unfold(&self, text: &str) -> String {
        let mut pieces = text.split(OPENING);
        let mut whole = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once('"').and_then(|(digest, rest)| Some((self.ranges.get(digest)?, rest))) {
                Some((range, rest)) => whole.extend([&self.whole[range.clone()], rest]),
                None => whole.extend([OPENING, piece]),
            }
        }
        whole
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn folding_keeps_the_servers_and_unfolds_to_the_same_bytes(prompt in "(\\PC|\"|\\\\){130,160}", copies in 1..4_usize) {
            let servers = json!({"db": {"command": "x".repeat(200)}});
            let project = json!({"history": vec![&prompt; copies], "mcpServers": servers});
            let text = format!("{:#}\r\n", json!({"tips": prompt, "mcpServers": servers, "projects": {"/a": project}}));
            let (short, folded) = Folded::of(Path::new("home/.claude.json"), &text);
            prop_assert_eq!(short.matches(OPENING).count(), 2);
            prop_assert_eq!(short.matches(&"x".repeat(200)).count(), 2);
            prop_assert_eq!(folded.unfold(&short), text);
        }
    }
}
