//! Paths that cannot leave a skill's folder.

use std::borrow::Borrow;
use std::fmt;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// The name of the file that makes a folder a skill.
pub const SKILL_MD: &str = "SKILL.md";

/// The place of a file inside a skill: relative, with `/` between its parts, and without `..`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SkillPath(Box<str>);

/// A path that could name something outside the skill, on some platform.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{path:?} is not a path inside a skill: {reason}")]
pub struct UnsafePath {
    path: String,
    reason: String,
}

impl SkillPath {
    /// Checks `path`, dropping `.` parts and repeated slashes.
    pub fn new(path: &str) -> Result<Self, UnsafePath> {
        let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let names_a_drive = |part: &&str| matches!(part.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
        let reason = if path.starts_with('/') {
            "it must be relative to the skill's folder"
        } else if parts.first().is_some_and(names_a_drive) {
            "a letter and a colon name a drive on Windows"
        } else if parts.contains(&"..") {
            "it holds `..`"
        } else if path.contains('\\') {
            "it holds a backslash; use `/`"
        } else if path.contains(char::is_control) {
            "it holds a control character"
        } else if parts.is_empty() {
            "it is empty"
        } else {
            return Ok(Self(parts.join("/").into()));
        };
        Err(UnsafePath { path: path.to_owned(), reason: reason.to_owned() })
    }

    /// The path of a skill's own `SKILL.md`.
    pub fn skill_md() -> Self {
        Self(SKILL_MD.into())
    }

    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Two of `paths` that not every disk can hold side by side: they differ only in letter case
/// or in how an accent is encoded, or one is a file where the other needs a folder.
pub fn clash<'a>(paths: impl IntoIterator<Item = &'a SkillPath>) -> Option<[&'a SkillPath; 2]> {
    let mut folded: Vec<(String, &SkillPath)> =
        paths.into_iter().map(|path| (path.as_str().nfc().collect::<String>().to_lowercase() + "/", path)).collect();
    folded.sort();
    folded.windows(2).find(|pair| pair[1].0.starts_with(&pair[0].0)).map(|pair| [pair[0].1, pair[1].1])
}

impl Borrow<str> for SkillPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for SkillPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for SkillPath {
    type Error = UnsafePath;

    fn try_from(path: String) -> Result<Self, UnsafePath> {
        Self::new(&path)
    }
}
