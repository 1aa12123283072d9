//! What the folders of a tree hold: read in parallel, and read again only where something changed.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use rayon::prelude::*;
use skillway_format::SKILL_MD;

use super::stamp::Stamp;
use crate::limits::{MAX_FOLDER_DEPTH, MAX_FOLDERS, MAX_LOCAL_FILES};

/// One folder's content. It is a new value whenever anything at or below it may have changed.
pub(super) struct Listing {
    /// In order of name.
    pub items: Box<[Item]>,
    /// False outside a skill and past its limit, where only `SKILL.md` is kept of the files.
    pub is_whole: bool,
    /// Whether it is marked as a virtual environment or a build cache.
    pub is_dependency: bool,
    /// Whether Skillway installed it.
    pub is_installed: bool,
}

pub(super) struct Item {
    pub name: OsString,
    pub kind: Kind,
}

pub(super) enum Kind {
    /// With its listing, unless that was not read or could not be.
    Folder(Option<Arc<Listing>>),
    Link,
    File(Option<Stamp>),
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

fn spend(budget: &AtomicUsize, amount: usize) -> bool {
    budget.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(amount)).is_ok()
}

impl Listing {
    /// All that `folder` holds, and nothing of what lies deeper.
    pub fn of(folder: &Path) -> io::Result<Self> {
        Self::read(folder, |_| true)
    }

    /// `wants_files` is asked before any file is looked at.
    fn read(folder: &Path, wants_files: impl FnOnce(&Self) -> bool) -> io::Result<Self> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let kind = match entry.file_type()? {
                kind if kind.is_dir() => Kind::Folder(None),
                kind if kind.is_symlink() => Kind::Link,
                _ => Kind::File(None),
            };
            entries.push((Item { name: entry.file_name(), kind }, entry));
        }
        entries.sort_unstable_by(|a, b| a.0.name.cmp(&b.0.name));
        let (items, entries): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let has = |name: &str| items.iter().any(|item| item.name == name);
        let mut listing = Self {
            is_whole: true,
            is_dependency: has("pyvenv.cfg") || has("CACHEDIR.TAG"),
            is_installed: has(crate::INSTALL_RECORD),
            items: items.into(),
        };
        if wants_files(&listing) {
            for (item, entry) in listing.items.iter_mut().zip(entries) {
                if let Kind::File(stamp) = &mut item.kind {
                    *stamp = entry.metadata().ok().as_ref().map(Stamp::of);
                }
            }
        } else {
            let leads_on =
                |item: &Item| !matches!(item.kind, Kind::File(_)) || item.name.eq_ignore_ascii_case(SKILL_MD);
            listing = Self { items: listing.items.into_iter().filter(leads_on).collect(), is_whole: false, ..listing };
        }
        Ok(listing)
    }

    /// Its `SKILL.md`, in whatever letter case that has.
    pub fn skill_file(&self) -> Option<&Item> {
        let is_one = |item: &&Item| !matches!(item.kind, Kind::Folder(_)) && item.name.eq_ignore_ascii_case(SKILL_MD);
        let mut files = self.items.iter().filter(is_one);
        files.clone().find(|item| item.name == SKILL_MD).or_else(|| files.next())
    }

    fn folder(&self, name: &OsStr) -> Option<&Arc<Self>> {
        match &self.items[self.items.binary_search_by(|item| (*item.name).cmp(name)).ok()?].kind {
            Kind::Folder(listing) => listing.as_ref(),
            Kind::Link | Kind::File(_) => None,
        }
    }
}

/// Reads trees ahead of the walk through them. What it leaves out, the walk reads by itself.
pub(super) struct Reader<'a> {
    /// Real paths at which, or anywhere below which, something may be new.
    touched: &'a HashSet<PathBuf>,
    /// The folders that those lie in.
    around: HashSet<&'a Path>,
    folders_left: AtomicUsize,
}

impl<'a> Reader<'a> {
    pub fn new(touched: &'a HashSet<PathBuf>) -> Self {
        Self {
            touched,
            around: touched.iter().flat_map(|path| path.ancestors()).collect(),
            folders_left: MAX_FOLDERS.into(),
        }
    }

    /// The tree at the real path `top`, which takes over what is untouched from `old`.
    pub fn tree(&self, top: &Path, old: Option<&Arc<Listing>>, depth: usize) -> Option<Arc<Listing>> {
        let old = old.filter(|_| !top.ancestors().any(|above| self.touched.contains(above)));
        self.below(top, old, depth, None)
    }

    /// `files_left` is present within a skill.
    fn below(
        &self,
        folder: &Path,
        old: Option<&Arc<Listing>>,
        depth: usize,
        files_left: Option<&AtomicUsize>,
    ) -> Option<Arc<Listing>> {
        if old.is_some() && !self.around.contains(folder) {
            return old.cloned();
        } else if depth > MAX_FOLDER_DEPTH || !spend(&self.folders_left, 1) {
            return None;
        }
        let old = old.filter(|_| !self.touched.contains(folder));
        let own = MAX_LOCAL_FILES.into();
        let mut files_left = files_left;
        let listing = Listing::read(folder, |listing| {
            files_left = listing.skill_file().map(|_| &own).or(files_left);
            files_left.is_some_and(|left| spend(left, listing.items.len()))
        });
        let mut listing = listing.ok()?;
        let descend = |item: &mut Item| {
            if let Kind::Folder(inner) = &mut item.kind
                && !is_dependency(&item.name)
            {
                let old = old.and_then(|old| old.folder(&item.name));
                *inner = self.below(&folder.join(&item.name), old, depth + 1, files_left);
            }
        };
        if depth == 0 || !listing.is_dependency {
            // A skill has too few folders to be worth sharing out.
            let least = if files_left.is_some() { 16 } else { 1 };
            listing.items.par_iter_mut().with_min_len(least).for_each(descend);
        }
        Some(Arc::new(listing))
    }
}
