//! From text to the terms that search compares.

use std::collections::HashMap;
use std::sync::Arc;

use rust_stemmers::{Algorithm, Stemmer};

const STOP_WORDS: [&str; 44] = [
    "a", "an", "and", "any", "are", "as", "at", "be", "by", "can", "could", "do", "does", "for", "from", "how", "i",
    "in", "into", "is", "it", "its", "me", "my", "of", "on", "or", "our", "please", "some", "that", "the", "their",
    "this", "to", "was", "we", "what", "when", "which", "with", "would", "you", "your",
];

pub(crate) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.binary_search(&word).is_ok()
}

/// Splits and stems, remembering each word's stem: most words of a catalog recur.
pub(crate) struct Analyser {
    stemmer: Stemmer,
    stems: HashMap<String, Arc<str>>,
}

impl Default for Analyser {
    fn default() -> Self {
        Self { stemmer: Stemmer::create(Algorithm::English), stems: HashMap::new() }
    }
}

impl Analyser {
    pub fn stem(&mut self, word: &str) -> Arc<str> {
        self.stems.entry(word.to_lowercase()).or_insert_with_key(|word| self.stemmer.stem(word).into()).clone()
    }

    /// A document holds `createIssue` both whole and in parts.
    pub(crate) fn document(&mut self, text: &str) -> Vec<Arc<str>> {
        self.terms(text, |_| false)
    }

    /// A query's `GitHub` stays whole if it `is_known` so, and does not also ask for `git`.
    pub(crate) fn query(&mut self, text: &str, is_known: impl Fn(&str) -> bool) -> Vec<Arc<str>> {
        let mut terms = self.terms(text, is_known);
        terms.sort();
        terms.dedup();
        terms
    }

    fn terms(&mut self, text: &str, keep_whole: impl Fn(&str) -> bool) -> Vec<Arc<str>> {
        let mut terms = Vec::new();
        for word in words(text) {
            if word.starts_with(is_unspaced) {
                // Chinese, Japanese and Thai put no spaces between words; pairs stand in for them.
                let chars: Vec<char> = word.chars().collect();
                terms.extend(chars.windows(2).chain(chars.chunks(1)).map(|part| Arc::from(String::from_iter(part))));
            } else if !is_stop_word(&word.to_lowercase()) {
                let whole = self.stem(word);
                let parts = camel_case_parts(word);
                if parts.len() > 1 && !keep_whole(&whole) {
                    terms.extend(
                        parts.iter().filter(|part| !is_stop_word(&part.to_lowercase())).map(|part| self.stem(part)),
                    );
                }
                terms.push(whole);
            }
        }
        terms
    }
}

fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Runs of letters and digits, in one kind of script each.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty());
    runs.flat_map(|run| split_before(run, |before, c, _| is_unspaced(before) != is_unspaced(c)))
}

/// `parseHTTPReply` gives `parse`, `HTTP`, `Reply`; `URLs` stays whole.
pub(crate) fn camel_case_parts(word: &str) -> Vec<&str> {
    split_before(word, |before, c, after| {
        c.is_uppercase()
            && (before.is_lowercase()
                || (before.is_uppercase() && after != "s" && after.starts_with(char::is_lowercase)))
    })
}

/// Splits `word` before each character for which `begins(previous, character, rest)` holds.
fn split_before(word: &str, begins: impl Fn(char, char, &str) -> bool) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    for (before, (at, c)) in word.chars().zip(word.char_indices().skip(1)) {
        if begins(before, c, &word[at + c.len_utf8()..]) {
            parts.push(&word[start..at]);
            start = at;
        }
    }
    parts.push(&word[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_split_and_words_are_stemmed() {
        let terms = Analyser::default().document("Lists the open_issues of parseHTTPReply URLs 潮汐");
        let expected = ["list", "open", "issu", "pars", "http", "repli", "parsehttprepli", "url", "潮汐", "潮", "汐"];
        assert_eq!(terms.iter().map(|term| &**term).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn the_stop_words_are_sorted_for_binary_search() {
        assert!(STOP_WORDS.is_sorted());
    }
}
