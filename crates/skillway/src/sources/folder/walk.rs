//! Finding the folders that are skills.

use std::collections::{HashMap, HashSet, VecDeque, hash_map};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use skillway_format::{Problem, SKILL_MD};

use super::listing::{Item, Kind, Listing, Reader, is_dependency};
use super::stamp::{Identity, identity};
use crate::limits::{MAX_FOLDER_DEPTH, MAX_FOLDERS};

/// A folder that holds a `SKILL.md`.
pub(super) struct SkillFolder {
    /// The way to it that the user knows.
    pub folder: PathBuf,
    /// The path with all links resolved.
    pub real: PathBuf,
    /// `SKILL.md`, in whatever letter case it has.
    pub file_name: OsString,
    /// Whether it lies in a folder that Skillway installed, below the root.
    pub installed: bool,
    pub listing: Arc<Listing>,
}

impl SkillFolder {
    /// The folder's name, also where the user called it `.`.
    pub fn name(&self) -> String {
        self.folder.file_name().or(self.real.file_name()).unwrap_or_default().to_string_lossy().into_owned()
    }
}

#[derive(Default)]
pub(super) struct Tree {
    /// Skills that are reached without a link come first. Otherwise they are in order of path.
    pub skills: Vec<SkillFolder>,
    pub problems: Vec<Problem>,
    /// The real path of every folder whose content matters, with its listing if it has one.
    pub folders: HashMap<PathBuf, Weak<Listing>>,
    /// The outermost of the walked folders: the root first, then the targets of links.
    pub tops: Vec<PathBuf>,
    /// Whether a link leads nowhere, which no event will tell us has changed.
    pub dangling: bool,
}

/// What a walk read, by the real path of each top, for the next walk to take over.
pub(super) type Listings = HashMap<PathBuf, (Option<Identity>, Arc<Listing>)>;

struct Walk {
    tree: Tree,
    /// Links wait until the plain folders are done, so that a skill reached both ways is
    /// known by its own path, and a link into a huge tree costs nothing else.
    links: VecDeque<(PathBuf, PathBuf, usize)>,
    /// Folders that hold the target of a linked `SKILL.md`.
    elsewhere: Vec<PathBuf>,
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> Problem {
    Problem::error("unreadable", format!("cannot be read: {error}")).in_file(path)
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
    /// `root` is a skill or a tree of them. Of `listings`, only what is `touched` is read again.
    pub fn walk(root: &Path, listings: &mut Listings, touched: &HashSet<PathBuf>) -> Self {
        let old = std::mem::take(listings);
        let reader = Reader::new(touched);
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
            if walk.tree.folders.contains_key(&real) {
                continue;
            }
            walk.tree.tops.push(real.clone());
            // No event tells that a folder above it was replaced.
            let is = identity(&real);
            let listing = reader.tree(&real, old.get(&real).filter(|(was, _)| *was == is).map(|(_, old)| old), depth);
            listings.extend(listing.clone().map(|listing| (real.clone(), (is, listing))));
            if walk.visit(&path, real, listing, depth, false, false).is_none() {
                let message = format!(
                    "leads to more than the limit of {MAX_FOLDERS} folders, and the rest is not searched; name a smaller folder"
                );
                walk.tree.problems.push(Problem::error("tree-too-large", message).in_file(path));
            }
        }
        for folder in walk.elsewhere {
            if !walk.tree.folders.contains_key(&folder) {
                walk.tree.folders.insert(folder.clone(), Weak::new());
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
        listing: Option<Arc<Listing>>,
        depth: usize,
        mut in_skill: bool,
        mut installed: bool,
    ) -> Option<()> {
        if self.tree.folders.len() >= MAX_FOLDERS {
            return None;
        }
        let hash_map::Entry::Vacant(first) = self.tree.folders.entry(real.clone()) else { return Some(()) };
        first.insert(listing.as_ref().map_or_else(Weak::new, Arc::downgrade));
        let listing = match listing.map_or_else(|| Listing::of(&real).map(Arc::new), Ok) {
            _ if depth > MAX_FOLDER_DEPTH => {
                let message =
                    format!("lies deeper than the limit of {MAX_FOLDER_DEPTH} folders and is not searched; move it up");
                self.tree.problems.push(Problem::error("tree-too-deep", message).in_file(path));
                return Some(());
            }
            Ok(listing) if depth > 0 && listing.is_dependency => return Some(()),
            Ok(listing) => listing,
            Err(error) => {
                self.tree.problems.push(unreadable(path, &error));
                return Some(());
            }
        };
        installed |= depth > 0 && listing.is_installed;
        if let Some(file) = listing.skill_file() {
            in_skill = true;
            self.tree.skills.push(SkillFolder {
                folder: path.to_owned(),
                real: real.clone(),
                file_name: file.name.clone(),
                installed,
                listing: listing.clone(),
            });
            if matches!(file.kind, Kind::Link) {
                let target = dunce::canonicalize(real.join(&file.name)).ok();
                self.elsewhere.extend(target.and_then(|target| Some(target.parent()?.to_owned())));
            }
        }
        for Item { name, kind } in listing.items.iter().filter(|item| !is_dependency(&item.name)) {
            match kind {
                Kind::Folder(inner) => {
                    self.visit(&path.join(name), real.join(name), inner.clone(), depth + 1, in_skill, installed)?;
                }
                Kind::Link => self.link(path.join(name), &real, name, depth + 1, in_skill),
                Kind::File(_) => {}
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
            Ok(target) if in_skill && !Listing::of(&target).is_ok_and(|listing| listing.skill_file().is_some()) => {
                return;
            }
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
