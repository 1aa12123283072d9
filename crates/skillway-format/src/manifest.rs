//! What a skill consists of, and the check that bytes belong to it.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::limits::{MAX_SKILL_BYTES, MAX_SKILL_FILES};
use crate::{Digest, Frontmatter, Problem, SKILL_MD, SkillPath};

/// One file of a skill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileEntry {
    /// Where it is in the skill.
    pub path: SkillPath,
    /// Its length in bytes.
    pub size: u64,
    /// The hash of its bytes.
    pub digest: Digest,
}

impl FileEntry {
    /// Describes a file whose size and digest are known.
    pub fn new(path: SkillPath, size: u64, digest: Digest) -> Self {
        Self { path, size, digest }
    }

    /// Describes a file that holds `bytes`.
    pub fn of(path: SkillPath, bytes: &[u8]) -> Self {
        Self { path, size: bytes.len() as u64, digest: Digest::of(bytes) }
    }
}

/// A skill's frontmatter, and the size and digest of each of its files.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    frontmatter: Frontmatter,
    /// Sorted by path, each path once.
    files: Vec<FileEntry>,
    partial: bool,
    /// The fields that a repair has changed, with their values as they were.
    unrepaired: Map<String, Value>,
}

/// Bytes that have been checked against a [`Manifest`]. Nothing else can make this type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified(Vec<u8>);

/// Why some bytes are not the file that a [`Manifest`] lists.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum VerifyError {
    /// The manifest has no such file.
    #[error("{0} is not among the skill's files")]
    Unlisted(SkillPath),
    /// The length differs.
    #[error("{} has {actual} bytes where the manifest says {}", listed.path, listed.size)]
    #[non_exhaustive]
    Size {
        /// What the manifest says.
        listed: FileEntry,
        /// The length that was found.
        actual: u64,
    },
    /// The content differs.
    #[error("{} has the digest {actual} where the manifest says {}", listed.path, listed.digest)]
    #[non_exhaustive]
    Digest {
        /// What the manifest says.
        listed: FileEntry,
        /// The digest that was found.
        actual: Digest,
    },
    /// `SKILL.md` has the right digest, but not the frontmatter that was listed with it.
    #[error("the frontmatter of SKILL.md is not the one in the manifest")]
    Frontmatter,
}

impl Manifest {
    /// A manifest of `files`, which include `SKILL.md`. Of two with one path, the later counts.
    pub fn new(frontmatter: Frontmatter, files: impl IntoIterator<Item = FileEntry>) -> Self {
        let mut files: Vec<FileEntry> = files.into_iter().collect();
        files.reverse();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        files.shrink_to_fit();
        Self { frontmatter: frontmatter.compact(), files, partial: false, unrepaired: Map::new() }
    }

    pub(crate) fn with_unrepaired(self, unrepaired: Map<String, Value>) -> Self {
        Self { unrepaired, ..self }
    }

    /// The frontmatter with the values that its author gave, such as a list where the format
    /// wants text. The name and the description are as they are served.
    pub fn written_fields(&self) -> Map<String, Value> {
        let mut fields = self.frontmatter.fields().clone();
        fields.extend(self.unrepaired.clone());
        fields
    }

    /// Says whether the skill has further files, too big or too many to be listed.
    #[must_use]
    pub fn with_partial(mut self, partial: bool) -> Self {
        self.partial = partial;
        self
    }

    /// Whether the skill has further files, too big or too many to be listed.
    pub fn is_partial(&self) -> bool {
        self.partial
    }

    /// The frontmatter of the listed `SKILL.md`.
    pub fn frontmatter(&self) -> &Frontmatter {
        &self.frontmatter
    }

    /// Every file, in order of path.
    pub fn files(&self) -> &[FileEntry] {
        &self.files
    }

    /// The bytes of all its files together.
    pub fn size(&self) -> u64 {
        self.files.iter().fold(0, |total, file| total.saturating_add(file.size))
    }

    /// The file at `path`.
    pub fn file(&self, path: &str) -> Option<&FileEntry> {
        let index = self.files.binary_search_by(|file| file.path.as_str().cmp(path)).ok()?;
        self.files.get(index)
    }

    /// What is directly inside `folder` (`""` is the skill's own): each name, with its
    /// entry if it is a file. Empty if there is no such folder.
    pub fn children(&self, folder: &str) -> Vec<(&str, Option<&FileEntry>)> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let mut children: Vec<_> = (self.files.iter())
            .filter_map(|file| {
                let rest = file.path.as_str().strip_prefix(&prefix)?;
                Some(rest.split_once('/').map_or((rest, Some(file)), |(name, _)| (name, None)))
            })
            .collect();
        children.dedup();
        children
    }

    /// The hash of all that the manifest says. The order of keys and files has no part in it.
    pub fn revision(&self) -> Digest {
        let mut fields = Value::Object(self.frontmatter.fields().clone());
        fields.sort_all_objects();
        let files: Vec<Value> =
            self.files.iter().map(|file| json!([file.path.as_str(), file.size, file.digest.hex()])).collect();
        Digest::of(json!([fields, files]).to_string())
    }

    /// Checks that `bytes` are the file at `path`: size, digest and, for `SKILL.md`, frontmatter.
    pub fn verify(&self, path: &SkillPath, bytes: Vec<u8>) -> Result<Verified, VerifyError> {
        let listed = self.file(path.as_str()).ok_or_else(|| VerifyError::Unlisted(path.clone()))?;
        if bytes.len() as u64 != listed.size {
            return Err(VerifyError::Size { listed: listed.clone(), actual: bytes.len() as u64 });
        }
        let actual = Digest::of(&bytes);
        if actual != listed.digest {
            return Err(VerifyError::Digest { listed: listed.clone(), actual });
        }
        if path.as_str() == SKILL_MD && !self.frontmatter.is_that_of(&bytes) {
            return Err(VerifyError::Frontmatter);
        }
        Ok(Verified(bytes))
    }

    /// Why the Skills extension cannot carry this skill, if it cannot (its section "Limits").
    pub fn over_limit(&self) -> Option<Problem> {
        let bytes = self.size();
        let excess = if self.files.len() > MAX_SKILL_FILES {
            format!("{} files, and the Skills extension allows {MAX_SKILL_FILES}", self.files.len())
        } else if bytes > MAX_SKILL_BYTES {
            format!("{bytes} bytes, and the Skills extension allows {MAX_SKILL_BYTES} (16 MiB)")
        } else if self.partial {
            format!("more than the {MAX_SKILL_FILES} files or 16 MiB that the Skills extension allows")
        } else {
            return None;
        };
        let message = format!(
            "the skill `{}` has {excess}; it is offered through tools only, until it is made smaller",
            self.frontmatter.name()
        );
        Some(Problem::warning("skill-too-large", message))
    }
}

impl Verified {
    /// The bytes.
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

impl Deref for Verified {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
