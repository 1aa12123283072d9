//! The file in which a tree's manifests outlast the process, each under the stamps of its skill's files.
//!
//! Its first line has the version of the format and a hash of the rest and of the program, whose
//! rules made the manifests. If that line is not as expected, the file is passed over and written anew.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde_json::{Map, Value};
use skillway_format::{Digest, FileEntry, Frontmatter, SkillPath};

use super::stamp::{Stamp, hash_of};

/// A smaller tree is read as fast as its cache would be.
const MIN_FILES: usize = 100;
/// The cache of a tree is deleted when it has not been used for this long.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// What is kept of one skill.
pub(super) struct Record {
    pub files: Vec<FileEntry>,
    /// The frontmatter, and the description where that is another. A `SKILL.md` that breaks a rule
    /// has none: it is read again, to be reported again.
    pub head: Option<(Frontmatter, Option<String>)>,
}

/// A record as JSON: each file's path, size and digest; the fields; the description.
type Line<Text, Fields> = (Vec<(Text, u64, String)>, Option<Fields>, Option<Text>);

#[derive(Clone)]
pub(super) struct Cache(PathBuf);

/// The records of a [`Cache`], each parsed only when it is asked for.
#[derive(Default)]
pub(super) struct Cached {
    text: String,
    places: HashMap<u64, Range<usize>>,
}

fn first_line(rest: &str) -> String {
    let program =
        std::env::current_exe().ok().and_then(|program| Stamp::at(&program)).map(|stamp| (stamp.size, stamp.hash));
    format!("skillway manifests 1 {:016x}", hash_of((env!("CARGO_PKG_VERSION"), program, rest)))
}

impl Cache {
    /// The cache of the tree at `root`, which is one of the files in `folder`.
    pub fn new(folder: &Path, root: &Path) -> Self {
        let root = std::path::absolute(root).unwrap_or_default();
        Self(folder.join(&Digest::of(root.as_os_str().as_encoded_bytes()).hex()[..32]))
    }

    pub fn read(&self) -> Cached {
        let is_file = self.0.is_file();
        let text = is_file.then(|| fs::read_to_string(&self.0).ok()).flatten().unwrap_or_default();
        let Some((first, rest)) = text.split_once('\n').filter(|(first, rest)| *first == first_line(rest)) else {
            return Cached::default();
        };
        let mut places = HashMap::new();
        let mut start = first.len() + 1;
        for line in rest.split_inclusive('\n') {
            if let Some(stamp) = line.get(..16).and_then(|stamp| u64::from_str_radix(stamp, 16).ok()) {
                places.insert(stamp, start + 16..start + line.len());
            }
            start += line.len();
        }
        Cached { text, places }
    }

    pub fn write(&self, records: impl Iterator<Item = (u64, Record)>) -> io::Result<()> {
        let mut rest = String::new();
        let mut count = 0;
        for (stamp, Record { files, head }) in records {
            count += files.len();
            let line: Line<&str, &Map<String, Value>> = (
                files.iter().map(|file| (file.path.as_str(), file.size, file.digest.to_string())).collect(),
                head.as_ref().map(|(frontmatter, _)| frontmatter.fields()),
                head.as_ref().and_then(|(_, description)| description.as_deref()),
            );
            _ = writeln!(rest, "{stamp:016x} {}", serde_json::to_string(&line)?);
        }
        if count < MIN_FILES && !self.0.exists() {
            return Ok(());
        }
        rest.insert_str(0, &(first_line(&rest) + "\n"));
        crate::write_atomically(&self.0, rest.as_bytes())?;
        for other in self.0.parent().map(fs::read_dir).transpose()?.into_iter().flatten().flatten() {
            let is_ours = other
                .file_name()
                .to_str()
                .is_some_and(|name| name.len() == 32 && u128::from_str_radix(name, 16).is_ok());
            if is_ours && other.metadata()?.modified()?.elapsed().is_ok_and(|age| age > MAX_AGE) {
                _ = fs::remove_file(other.path());
            }
        }
        Ok(())
    }
}

impl Cached {
    pub fn get(&self, stamp: u64) -> Option<Record> {
        let line = self.text.get(self.places.get(&stamp)?.clone())?;
        let (files, fields, description): Line<String, Map<String, Value>> = serde_json::from_str(line).ok()?;
        let file = |(path, size, digest): (String, u64, String)| {
            Some(FileEntry::new(SkillPath::new(&path).ok()?, size, Digest::parse(&digest)?))
        };
        Some(Record {
            files: files.into_iter().map(file).collect::<Option<_>>()?,
            head: fields.and_then(Frontmatter::from_fields).map(|frontmatter| (frontmatter, description)),
        })
    }

    /// Whether it has a record for each of `stamps`, and no other.
    pub fn has_just(&self, stamps: impl Iterator<Item = u64> + Clone) -> bool {
        stamps.clone().count() == self.places.len() && stamps.into_iter().all(|stamp| self.places.contains_key(&stamp))
    }
}
