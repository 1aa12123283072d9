//! The one record for everything that is skipped, repaired or advised against.

use std::fmt;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

const SKIPPED: &str = "skipped: ";

/// How much a [`Problem`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Something was left out, or breaks a rule.
    Error,
    /// It works, but its author should look.
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
        })
    }
}

/// A fault in a skill, a config entry or a server, with its cause and its place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// How much it matters.
    pub severity: Severity,
    /// The kind of fault, such as `name-invalid`. Codes are stable; messages are not.
    pub code: &'static str,
    /// The cause and the next step, for a person.
    pub message: String,
    /// The file or folder concerned.
    #[serde(serialize_with = "lossy_path")]
    pub path: Option<PathBuf>,
    /// The line in that file, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The character in that line, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<usize>,
    /// The name of the skill or server that is missing because of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<Box<str>>,
    /// What it is about, as a path of config keys: `servers.github`, or `servers.github.command`.
    #[serde(skip)]
    pub subject: Option<Box<str>>,
}

impl Problem {
    /// A problem that cost something: a skill, a file, a server.
    pub fn error(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            code,
            message: message.into(),
            path: None,
            line: None,
            column: None,
            skipped: None,
            subject: None,
        }
    }

    /// A problem that was worked around.
    pub fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message) }
    }

    /// Names the file or folder concerned.
    #[must_use]
    pub fn in_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.path = Some(path.into());
        self
    }

    /// Says that it cost the skill or server called `name`.
    #[must_use]
    pub fn skipping(mut self, name: &str) -> Self {
        self.message.insert_str(0, SKIPPED);
        self.skipped = Some(name.into());
        self
    }

    /// Sets its [`subject`](Self::subject).
    #[must_use]
    pub fn about(mut self, subject: &str) -> Self {
        self.subject = Some(subject.into());
        self
    }

    /// Whether its subject is `subject`, or a key within that.
    pub fn is_about(&self, subject: &str) -> bool {
        self.subject
            .as_deref()
            .and_then(|own| own.strip_prefix(subject))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Its message without the word that [`skipping`](Self::skipping) puts in front.
    pub fn reason(&self) -> &str {
        self.message.trim_start_matches(SKIPPED)
    }

    /// Points at the byte `offset` of the file's `text`.
    #[must_use]
    pub fn at(mut self, text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        self.line = Some(before.bytes().filter(|byte| *byte == b'\n').count() + 1);
        self.column = Some(before[line_start..].chars().count() + 1);
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{}:{line}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

/// Serde refuses a path that is not UTF-8, and such a path is often what the problem is about.
fn lossy_path<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}
