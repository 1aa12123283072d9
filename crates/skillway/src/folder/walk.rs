//! Finding the folders that are skills.

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use skillway_format::{Problem, SKILL_MD};

use crate::limits::{MAX_FOLDER_DEPTH, MAX_FOLDERS};

/// A folder that holds a `SKILL.md`.
#[derive(Clone)]
pub(super) struct Found {
    /// The way to it that the user knows.
    pub folder: PathBuf,
    /// The same without links.
    pub real: PathBuf,
    /// `SKILL.md`, in whatever letter case it has.
    pub file_name: OsString,
    /// Whether it lies in a folder that Skillway installed, below the root.
    pub installed: bool,
}

impl Found {
    /// The folder's name, also where the user called it `.`.
    pub fn name(&self) -> String {
        self.folder.file_name().or(self.real.file_name()).unwrap_or_default().to_string_lossy().into_owned()
    }
}

#[derive(Default)]
pub(super) struct Tree {
    /// Those that are reached without a link first; in order of path otherwise.
    pub skills: Vec<Found>,
    pub problems: Vec<Problem>,
    /// The real path of every folder whose content matters.
    pub folders: HashSet<PathBuf>,
    /// Those of them that are not inside another: the root first, then where links lead.
    pub tops: Vec<PathBuf>,
    /// Whether a link leads nowhere, which no event will tell us has changed.
    pub dangling: bool,
}

struct Walk {
    tree: Tree,
    /// Links wait until the plain folders are done, so that a skill reached both ways is
    /// known by its own path, and a link into a huge tree costs nothing else.
    links: VecDeque<(PathBuf, PathBuf, usize)>,
    /// Folders that hold the target of a linked `SKILL.md`.
    elsewhere: Vec<PathBuf>,
}

/// A folder's entries in order of name.
pub(super) fn list(folder: &Path) -> io::Result<Vec<(OsString, FileType)>> {
    let entries =
        fs::read_dir(folder)?.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// Whether a folder of this name holds what a tool installed or cached. Other dot-folders
/// are searched, since skills live in `.claude`, `.github` and `.curated`.
pub(super) fn is_dependency(name: &OsStr) -> bool {
    const NAMES: [&str; 14] = [
        ".git",
        ".hg",
        ".svn",
        ".jj",
        "node_modules",
        "__pycache__",
        "__MACOSX",
        "site-packages",
        ".venv",
        ".tox",
        ".cache",
        ".mypy_cache",
        ".pytest_cache",
        ".ruff_cache",
    ];
    NAMES.iter().any(|known| name == *known)
}

/// Whether these entries mark their folder as a virtual environment or a build cache.
pub(super) fn is_marked_as_dependency(entries: &[(OsString, FileType)]) -> bool {
    entries.iter().any(|(name, _)| name == "pyvenv.cfg" || name == "CACHEDIR.TAG")
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> Problem {
    Problem::error("unreadable", format!("cannot be read: {error}")).in_file(path)
}

fn skill_file(entries: &[(OsString, FileType)]) -> Option<&(OsString, FileType)> {
    let mut files = entries.iter().filter(|(name, kind)| !kind.is_dir() && name.eq_ignore_ascii_case(SKILL_MD));
    files.clone().find(|(name, _)| name == SKILL_MD).or_else(|| files.next())
}

/// The folder that a user means by `path`, which may be a skill's `SKILL.md`.
pub(super) fn folder_of(path: &Path) -> &Path {
    let is_skill_md = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_MD)) && !path.is_dir();
    match path.parent().filter(|_| is_skill_md) {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        Some(parent) => parent,
        None => path,
    }
}

impl Tree {
    /// `root` is a skill or a tree of them.
    pub fn walk(root: &Path) -> Self {
        let mut walk = Walk { tree: Self::default(), links: VecDeque::new(), elsewhere: Vec::new() };
        match dunce::canonicalize(root) {
            Ok(real) => walk.links.push_back((root.to_owned(), real, 0)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                walk.tree.problems.push(
                    Problem::error("folder-missing", "there is no such folder; correct the path or create it")
                        .in_file(root),
                );
            }
            Err(error) => walk.tree.problems.push(unreadable(root, &error)),
        }
        while let Some((path, real, depth)) = walk.links.pop_front() {
            if walk.tree.folders.contains(&real) {
                continue;
            }
            walk.tree.tops.push(real.clone());
            if walk.visit(&path, real, depth, false, false).is_none() {
                let message = format!(
                    "leads to more than the limit of {MAX_FOLDERS} folders, and the rest is not searched; name a smaller folder"
                );
                walk.tree.problems.push(Problem::error("tree-too-large", message).in_file(path));
            }
        }
        for folder in walk.elsewhere {
            if walk.tree.folders.insert(folder.clone()) {
                walk.tree.tops.push(folder);
            }
        }
        walk.tree
    }
}

impl Walk {
    /// Returns `None` once the limit on folders is reached.
    fn visit(
        &mut self,
        path: &Path,
        real: PathBuf,
        depth: usize,
        mut in_skill: bool,
        mut installed: bool,
    ) -> Option<()> {
        if self.tree.folders.len() >= MAX_FOLDERS {
            return None;
        }
        if !self.tree.folders.insert(real.clone()) {
            return Some(());
        }
        let entries = match list(&real) {
            _ if depth > MAX_FOLDER_DEPTH => {
                let message =
                    format!("lies deeper than the limit of {MAX_FOLDER_DEPTH} folders and is not searched; move it up");
                self.tree.problems.push(Problem::error("tree-too-deep", message).in_file(path));
                return Some(());
            }
            Ok(entries) if depth > 0 && is_marked_as_dependency(&entries) => return Some(()),
            Ok(entries) => entries,
            Err(error) => {
                self.tree.problems.push(unreadable(path, &error));
                return Some(());
            }
        };
        installed |= depth > 0 && entries.iter().any(|(name, _)| name == crate::INSTALL_RECORD);
        if let Some((name, kind)) = skill_file(&entries) {
            in_skill = true;
            self.tree.skills.push(Found {
                folder: path.to_owned(),
                real: real.clone(),
                file_name: name.clone(),
                installed,
            });
            if kind.is_symlink() {
                self.elsewhere.extend(
                    dunce::canonicalize(real.join(name)).ok().and_then(|target| Some(target.parent()?.to_owned())),
                );
            }
        }
        for (name, kind) in entries.iter().filter(|(name, _)| !is_dependency(name)) {
            if kind.is_dir() {
                self.visit(&path.join(name), real.join(name), depth + 1, in_skill, installed)?;
            } else if kind.is_symlink() {
                self.link(path.join(name), &real, name, depth + 1, in_skill);
            }
        }
        Some(())
    }

    fn link(&mut self, path: PathBuf, parent: &Path, name: &OsStr, depth: usize, in_skill: bool) {
        let problem = match dunce::canonicalize(parent.join(name)) {
            Ok(target) if !target.is_dir() => return,
            Ok(target) if parent.starts_with(&target) => Problem::warning(
                "link-cycle",
                "this link leads to a folder that it lies in, and is not followed; remove it",
            ),
            // Inside a skill, only a link straight to another skill is worth following.
            Ok(target) if in_skill && !list(&target).is_ok_and(|entries| skill_file(&entries).is_some()) => return,
            Ok(target) => return self.links.push_back((path, target, depth)),
            // An editor's lock file, such as `.#SKILL.md`.
            Err(_) if name.as_encoded_bytes().starts_with(b".#") => return,
            Err(error) => {
                self.tree.dangling = true;
                Problem::warning(
                    "link-dangling",
                    format!("this link cannot be followed ({error}); correct or remove it"),
                )
            }
        };
        self.tree.problems.push(problem.in_file(path));
    }
}
