//! Listing the files that belong to one skill, without opening any.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillway_format::{Problem, SKILL_MD, SkillPath};

use super::listing::{Item, Kind, Listing};
use super::stamp::Stamp;
use super::walk::{SkillFolder, unreadable};
use super::withheld::is_withheld;
use crate::limits::{MAX_FOLDER_DEPTH, MAX_LOCAL_FILE_BYTES, MAX_LOCAL_FILES, MAX_LOCAL_SKILL_BYTES};

#[derive(Hash)]
pub(super) struct File {
    pub path: SkillPath,
    /// Where it really is, relative to the skill's folder, if a link leads to it.
    pub target: Option<PathBuf>,
    pub stamp: Stamp,
}

/// A skill's files other than its `SKILL.md`.
pub(super) struct Files<'a> {
    found: &'a SkillFolder,
    pub files: Vec<File>,
    /// Whether something was left out for its size or number.
    pub partial: bool,
    pub problems: Vec<Problem>,
    is_published: bool,
    seen: usize,
    bytes: u64,
}

impl<'a> Files<'a> {
    pub fn of(found: &'a SkillFolder, is_published: bool) -> Self {
        let mut files =
            Self { found, is_published, files: Vec::new(), partial: false, problems: Vec::new(), seen: 0, bytes: 0 };
        if files.visit(Path::new(""), Some(&found.listing), &mut vec![found.real.clone()]).is_none() {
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
    fn visit(&mut self, relative: &Path, listing: Option<&Arc<Listing>>, ancestors: &mut Vec<PathBuf>) -> Option<()> {
        let real = ancestors.last()?.clone();
        let is_top = ancestors.len() == 1;
        let listing =
            listing.filter(|listing| listing.is_whole).cloned().or_else(|| Listing::of(&real).ok().map(Arc::new));
        let Some(listing) = listing.filter(|listing| is_top || !listing.is_dependency) else { return Some(()) };
        if ancestors.len() > MAX_FOLDER_DEPTH {
            return Some(());
        }
        let found = self.found;
        let is_linked = !is_top && real.as_os_str() != self.found.real.join(relative).as_os_str();
        let is_published = self.is_published;
        // Kubernetes mounts each file as a link into `..data`.
        let may_lead_through =
            |part: &OsStr| !is_withheld(part, is_published) || part.as_encoded_bytes().starts_with(b"..");
        let belongs =
            |item: &&Item| !(is_withheld(&item.name, is_published) || (is_top && item.name == found.file_name));
        for Item { name, kind } in listing.items.iter().filter(belongs) {
            self.seen += 1;
            if self.seen > MAX_LOCAL_FILES {
                return None;
            }
            let relative = relative.join(name);
            if let Kind::File(Some(stamp)) = kind {
                self.add(&relative, is_linked.then(|| real.join(name)).as_deref(), *stamp)?;
                continue;
            }
            let mut target = real.join(name);
            if let Kind::Link = kind {
                let Ok(resolved) = dunce::canonicalize(&target) else { continue };
                if real.starts_with(&resolved) || ancestors.contains(&resolved) {
                    continue;
                }
                if !resolved.strip_prefix(&found.real).is_ok_and(|inside| inside.iter().all(may_lead_through)) {
                    self.omit(
                        &relative,
                        "link-outside",
                        "this link leads out of the skill's files; put a copy in its place",
                    );
                    continue;
                }
                target = resolved;
            }
            let inner = match kind {
                Kind::Folder(inner) => inner.as_ref(),
                Kind::Link | Kind::File(_) => match fs::symlink_metadata(&target) {
                    Ok(metadata) if metadata.is_dir() => None,
                    Ok(metadata) => {
                        self.add(&relative, Some(&target), Stamp::of(&metadata))?;
                        continue;
                    }
                    Err(error) => {
                        self.problems.push(unreadable(&found.folder.join(relative), &error));
                        continue;
                    }
                },
            };
            ancestors.push(target);
            self.visit(&relative, inner, ancestors)?;
            ancestors.pop();
        }
        Some(())
    }

    /// `target` is where the file really is, if a link may lead to it.
    fn add(&mut self, relative: &Path, target: Option<&Path>, stamp: Stamp) -> Option<()> {
        let parts: Option<Vec<&str>> = relative.iter().map(OsStr::to_str).collect();
        match parts.map(|parts| SkillPath::new(&parts.join("/"))) {
            None => self.omit(relative, "file-name", "its name is not valid Unicode; rename it"),
            Some(Err(error)) => self.omit(relative, "file-name", format!("{error}; rename it")),
            Some(Ok(path)) if path.as_str().split('/').next() == Some(SKILL_MD) => {
                self.omit(relative, "file-name", "its path is that of the skill's own SKILL.md; rename it");
            }
            Some(Ok(_)) if !stamp.is_regular => {
                self.omit(relative, "file-special", "it is not a regular file; remove it")
            }
            Some(Ok(_)) if stamp.size > MAX_LOCAL_FILE_BYTES => {
                self.partial = true;
                self.omit(relative, "file-too-large", too_large(stamp.size));
            }
            Some(Ok(path)) => {
                self.bytes += stamp.size;
                if self.bytes > MAX_LOCAL_SKILL_BYTES {
                    return None;
                }
                let target = target
                    .and_then(|target| target.strip_prefix(&self.found.real).ok())
                    .filter(|inside| *inside != relative);
                self.files.push(File { path, target: target.map(Path::to_owned), stamp });
            }
        }
        Some(())
    }
}

pub(super) fn too_large(bytes: u64) -> String {
    format!("it has {bytes} bytes, and the limit is {MAX_LOCAL_FILE_BYTES}; make it smaller")
}
