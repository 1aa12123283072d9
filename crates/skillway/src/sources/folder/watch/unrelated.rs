//! Sparing a large source a scan when somebody makes a folder in it that holds no skill.

use std::path::{Path, PathBuf};
use std::sync::Weak;

use notify::{RecursiveMode, Watcher};

use super::{Events, Watched, Watches, identity};
use crate::limits::MAX_FOLDER_DEPTH;
use crate::sources::folder::listing::{Kind, Listing, is_dependency};

/// Beyond this many folders, looking at them one by one is no quicker than a scan.
const MAX_UNRELATED_FOLDERS: usize = 500;

impl Watches {
    /// Whether all `events` are in new folders that hold no skill. Those are then watched, and the events are taken. It blocks.
    pub(super) fn pass_over_unrelated(&mut self, events: &Events) -> bool {
        let Some(touched) = events.take().filter(|_| !self.polling) else {
            events.touch(None);
            return false;
        };
        let mut budget = MAX_UNRELATED_FOLDERS;
        let tops: Option<Vec<PathBuf>> = touched.iter().map(|path| self.new_folder_around(path)).collect();
        let is_unrelated = tops.is_some_and(|tops| {
            self.unrelated.extend(tops);
            self.unrelated.len() <= MAX_UNRELATED_FOLDERS
                && touched.iter().all(|path| self.watch_if_without_skills(path, &mut budget, 0))
        });
        if !is_unrelated {
            touched.into_iter().for_each(|path| events.touch(Some(path)));
        }
        is_unrelated
    }

    /// The outermost folder at or above `path` that the last scan did not see, unless that lies within a skill.
    fn new_folder_around(&self, path: &Path) -> Option<PathBuf> {
        let listing_of = |folder: &Path| self.watched.get(folder)?.listing.upgrade();
        let (top, parent) = path.ancestors().find_map(|top| Some((top, listing_of(top.parent()?)?)))?;
        let is_new = parent.items.iter().all(|item| Some(&*item.name) != top.file_name());
        let is_in_skill = top.ancestors().filter_map(listing_of).any(|listing| listing.skill_file().is_some());
        let is_folder = self.unrelated.contains(top) || top.symlink_metadata().is_ok_and(|top| top.is_dir());
        (is_new && is_folder && !is_in_skill).then(|| top.to_owned())
    }

    /// Watches the folders at and below `path`. Returns false if one has a `SKILL.md` or a link, or if there are too many.
    fn watch_if_without_skills(&mut self, path: &Path, budget: &mut usize, depth: usize) -> bool {
        let name = path.file_name().unwrap_or_default();
        match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => return false,
            Ok(found) if found.is_dir() && !is_dependency(name) => {}
            _ => return !name.eq_ignore_ascii_case(skillway_format::SKILL_MD),
        }
        // The watch comes first, so that nothing made after the listing is missed.
        let is_watched =
            self.watcher.as_mut().is_some_and(|watcher| watcher.watch(path, RecursiveMode::NonRecursive).is_ok());
        if !is_watched || *budget == 0 || depth > MAX_FOLDER_DEPTH {
            return false;
        }
        *budget -= 1;
        self.watched.insert(path.to_owned(), Watched { folder: identity(path), listing: Weak::new() });
        let Ok(listing) = Listing::of(path) else { return false };
        let mut inner = listing.items.iter().filter(|item| !matches!(item.kind, Kind::File(_)));
        listing.skill_file().is_none()
            && inner.all(|item| self.watch_if_without_skills(&path.join(&item.name), budget, depth + 1))
    }
}
