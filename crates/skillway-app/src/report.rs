//! How an operation tells a person what it is doing, and the text helpers that the terminal and the dashboard share.

use std::collections::HashMap;
use std::time::Duration;

use similar::TextDiff;
use skillway::format::{Problem, Severity};

/// The `tracing` target of a gateway's calls and refusals. The message of such an event is one JSON object.
pub const EVENT_TARGET: &str = "skillway::event";

/// How much a message matters.
#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    /// Part of the normal course of things.
    Plain,
    /// Something that the user may not expect.
    Note,
    Warning,
    Error,
}

/// The person for whom an operation runs: at a terminal, in the dashboard, or reading a log.
pub trait Reporter: Sync {
    fn say(&self, level: Level, text: &str);

    /// Says what is taking time. It is dropped unless somebody is watching.
    fn progress(&self, _text: &str) {}

    /// Shows how far the work called `label` has come. `None` means that it has ended.
    fn percentage(&self, _label: &str, _percent: Option<usize>) {}

    /// Whether a person is there to read `details`, and answers `question` with yes.
    fn agrees(&self, _details: &[String], _question: &str) -> bool {
        false
    }

    fn note(&self, text: &str) {
        self.say(Level::Note, text);
    }

    fn warn(&self, text: &str) {
        self.say(Level::Warning, text);
    }
}

/// The reporter of work that nobody watches. It passes each message on to `tracing`.
pub struct Log;

impl Reporter for Log {
    fn say(&self, level: Level, text: &str) {
        match level {
            Level::Plain | Level::Note => tracing::info!("{text}"),
            Level::Warning => tracing::warn!("{text}"),
            Level::Error => tracing::error!("{text}"),
        }
    }
}

/// Reports the first few `problems` of each kind, and how many more there are.
pub fn problems<'a>(reporter: &dyn Reporter, problems: impl IntoIterator<Item = &'a Problem>) {
    const EACH_KIND: usize = 5;
    let mut problems: Vec<&Problem> = problems.into_iter().collect();
    let mut first_seen = HashMap::new();
    for (at, problem) in problems.iter().enumerate() {
        first_seen.entry(problem.code).or_insert(at);
    }
    problems.sort_by_key(|problem| (problem.severity, first_seen[problem.code]));
    for kind in problems.chunk_by(|a, b| (a.severity, a.code) == (b.severity, b.code)) {
        let level = if kind[0].severity == Severity::Error { Level::Error } else { Level::Warning };
        kind.iter().take(EACH_KIND).for_each(|problem| reporter.say(level, &problem.to_string()));
        if let more @ 1.. = kind.len().saturating_sub(EACH_KIND) {
            let code = kind[0].code;
            reporter.say(
                Level::Plain,
                &format!("  and {more} more of the kind `{code}`; `skillway list --json` has them all"),
            );
        }
    }
}

/// A percentage that is reported whenever it changes, until it is dropped.
pub struct Meter<'a> {
    reporter: &'a dyn Reporter,
    label: String,
    shown: Option<usize>,
}

impl<'a> Meter<'a> {
    pub fn new(reporter: &'a dyn Reporter, label: String) -> Self {
        Self { reporter, label, shown: None }
    }

    pub fn show(&mut self, done: usize, total: usize) {
        let percent = (done as f64 * 100.0 / total.max(1) as f64) as usize;
        if self.shown.replace(percent) != Some(percent) {
            self.reporter.percentage(&self.label, self.shown);
        }
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if self.shown.is_some() {
            self.reporter.percentage(&self.label, None);
        }
    }
}

/// `text` with each control character, other than a line break or a tab, spelt out.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        // These reorder text, or carry some that is not shown.
        let is_deceptive = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}');
        if (c.is_control() && c != '\n' && c != '\t') || is_deceptive {
            safe.extend(c.escape_unicode())
        } else {
            safe.push(c)
        }
    }
    safe
}

/// `message` for a reader who has no command line. A message that both may get names a flag only in a remark such as
/// ` (option --as NAME)`, and this leaves those out.
pub fn without_options(message: &str) -> String {
    let mut pieces = message.split(" (option --");
    let first = pieces.next().unwrap_or_default();
    [first].into_iter().chain(pieces.map(|piece| piece.split_once(')').map_or(piece, |(_, rest)| rest))).collect()
}

/// A file as text, with each byte that is not UTF-8 written as `\xNN`. A shell runs such a script all the same.
pub fn escaped(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// A file's text, unless it is binary.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// "1 skill", "2 skills".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "12,345".
pub fn grouped(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

pub fn is_web(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

/// The lines in which two versions of a file differ, if both are text and not too long.
pub fn difference<'a>(old: &'a [u8], new: &'a [u8]) -> Option<TextDiff<'a, 'a, 'a, str>> {
    const MAX_DIFF_BYTES: usize = 256 * 1024;
    let (old, new) = as_text(old).zip(as_text(new)).filter(|(old, new)| old.len().max(new.len()) <= MAX_DIFF_BYTES)?;
    Some(TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new))
}
