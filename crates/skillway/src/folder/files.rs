//! Listing the files that belong to one skill, without opening any.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use skillway_format::{Problem, SKILL_MD, SkillPath};

use super::walk::{Found, is_dependency, is_marked_as_dependency, list, unreadable};
use crate::limits::{MAX_FOLDER_DEPTH, MAX_LOCAL_FILE_BYTES, MAX_LOCAL_FILES, MAX_LOCAL_SKILL_BYTES};

/// The coarsest clock of a common file system, FAT's.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// What changes whenever a file's content does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
    /// The inode and the time of its last change, which `cp -p` cannot set back.
    inode: (u64, Option<SystemTime>),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), modified: metadata.modified().ok(), inode: inode(metadata) }
    }

    /// Whether the next write is sure to give another stamp. Within one tick it may not.
    pub fn is_settled(&self) -> bool {
        self.inode.1.or(self.modified).is_some_and(|time| time.elapsed().is_ok_and(|age| age > CLOCK_TICK))
    }
}

/// What tells a folder from another that has since taken its path.
pub(super) type Identity = (u64, Option<SystemTime>);

pub(super) fn identity(folder: &Path) -> Option<Identity> {
    fs::metadata(folder).ok().map(|metadata| (inode(&metadata).0, metadata.created().ok()))
}

#[cfg(unix)]
fn inode(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    use std::os::unix::fs::MetadataExt;
    let since_epoch = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
    (metadata.ino(), SystemTime::UNIX_EPOCH.checked_add(since_epoch))
}

#[cfg(not(unix))]
fn inode(_: &Metadata) -> (u64, Option<SystemTime>) {
    (0, None)
}

#[derive(Hash)]
pub(super) struct File {
    pub path: SkillPath,
    /// Where it really is, relative to the skill's folder, if a link leads to it.
    pub target: Option<PathBuf>,
    pub stamp: Stamp,
}

/// A skill's files other than its `SKILL.md`.
pub(super) struct Files<'a> {
    found: &'a Found,
    pub files: Vec<File>,
    /// Whether something was left out for its size or number.
    pub partial: bool,
    pub problems: Vec<Problem>,
    seen: usize,
    bytes: u64,
}

/// Kubernetes mounts each file as a link into `..data`, which is therefore not hidden.
fn is_hidden(name: &OsStr, as_target: bool) -> bool {
    let bytes = name.as_encoded_bytes();
    is_dependency(name) || (bytes.starts_with(b".") && !(as_target && bytes.starts_with(b"..")))
}

impl<'a> Files<'a> {
    pub fn of(found: &'a Found) -> Self {
        let mut files = Self { found, files: Vec::new(), partial: false, problems: Vec::new(), seen: 0, bytes: 0 };
        if files.visit(Path::new(""), &mut vec![found.real.clone()]).is_none() {
            files.partial = true;
            let message = format!(
                "holds more than the limit of {MAX_LOCAL_FILES} files or {MAX_LOCAL_SKILL_BYTES} bytes, and the rest is not served; move what the skill does not need"
            );
            files.problems.push(Problem::warning("skill-too-large", message).in_file(&found.folder));
        }
        files
    }

    fn omit(&mut self, relative: &Path, code: &'static str, reason: impl std::fmt::Display) {
        self.problems
            .push(Problem::warning(code, format!("is not served: {reason}")).in_file(self.found.folder.join(relative)));
    }

    /// Lists the last of `ancestors`, which are real paths. Returns `None` at a limit.
    /// Folders and links that cannot be entered are reported by the walk that found the skill.
    fn visit(&mut self, relative: &Path, ancestors: &mut Vec<PathBuf>) -> Option<()> {
        let (real, is_top) = (ancestors.last()?.clone(), ancestors.len() == 1);
        let entries = list(&real).unwrap_or_default();
        if ancestors.len() > MAX_FOLDER_DEPTH || (!is_top && is_marked_as_dependency(&entries)) {
            return Some(());
        }
        let found = self.found;
        for (name, kind) in
            entries.iter().filter(|(name, _)| !(is_hidden(name, false) || (is_top && *name == found.file_name)))
        {
            self.seen += 1;
            if self.seen > MAX_LOCAL_FILES {
                return None;
            }
            let (relative, mut target) = (relative.join(name), real.join(name));
            if kind.is_symlink() {
                let Ok(resolved) = dunce::canonicalize(&target) else { continue };
                if real.starts_with(&resolved) || ancestors.contains(&resolved) {
                    continue;
                }
                if !resolved
                    .strip_prefix(&found.real)
                    .is_ok_and(|inside| inside.iter().all(|part| !is_hidden(part, true)))
                {
                    self.omit(
                        &relative,
                        "link-outside",
                        "this link leads out of the skill's files; put a copy in its place",
                    );
                    continue;
                }
                target = resolved;
            }
            match fs::symlink_metadata(&target) {
                Ok(metadata) if metadata.is_dir() => {
                    ancestors.push(target);
                    self.visit(&relative, ancestors)?;
                    ancestors.pop();
                }
                Ok(metadata) => self.add(&relative, &target, &metadata)?,
                Err(error) => self.problems.push(unreadable(&found.folder.join(relative), &error)),
            }
        }
        Some(())
    }

    fn add(&mut self, relative: &Path, target: &Path, metadata: &Metadata) -> Option<()> {
        let parts: Option<Vec<&str>> = relative.iter().map(OsStr::to_str).collect();
        match parts.map(|parts| SkillPath::new(&parts.join("/"))) {
            None => self.omit(relative, "file-name", "its name is not valid Unicode; rename it"),
            Some(Err(error)) => self.omit(relative, "file-name", format!("{error}; rename it")),
            Some(Ok(path)) if path.as_str().split('/').next() == Some(SKILL_MD) => {
                self.omit(relative, "file-name", "its path is that of the skill's own SKILL.md; rename it");
            }
            Some(Ok(_)) if !metadata.is_file() => {
                self.omit(relative, "file-special", "it is not a regular file; remove it")
            }
            Some(Ok(_)) if metadata.len() > MAX_LOCAL_FILE_BYTES => {
                self.partial = true;
                self.omit(relative, "file-too-large", too_large(metadata.len()));
            }
            Some(Ok(path)) => {
                self.bytes += metadata.len();
                if self.bytes > MAX_LOCAL_SKILL_BYTES {
                    return None;
                }
                let target = target.strip_prefix(&self.found.real).ok().filter(|inside| *inside != relative);
                self.files.push(File { path, target: target.map(Path::to_owned), stamp: Stamp::of(metadata) });
            }
        }
        Some(())
    }
}

pub(super) fn too_large(bytes: u64) -> String {
    format!("it has {bytes} bytes, and the limit is {MAX_LOCAL_FILE_BYTES}; make it smaller")
}
