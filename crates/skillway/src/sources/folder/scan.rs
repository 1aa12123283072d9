//! One scan of a tree, which takes over all it can from the last one or from the cache.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use skillway_format::Problem;

use super::cache::Cache;
use super::skill::Scanned;
use super::walk::{Listings, SkillFolder, Tree};
use crate::{Skill, Supply};

/// What the last scan found.
#[derive(Default)]
pub(super) struct Known {
    /// By each skill's folder.
    pub skills: Arc<HashMap<OsString, Scanned>>,
    /// Kept only where events tell which of them have changed.
    pub listings: Listings,
    pub has_scanned: bool,
    pub is_unsaved: bool,
    /// Whether the tree is a copy of a repository or a site.
    pub is_published: bool,
}

impl Known {
    /// Scans what is `touched`, or else all. It blocks.
    pub fn scan(
        &mut self,
        root: &Path,
        configured: bool,
        touched: Option<HashSet<PathBuf>>,
        cache: Option<&Cache>,
    ) -> (Supply, Tree) {
        if touched.is_none() {
            self.listings.clear();
        }
        let listings = &mut self.listings;
        let touched = touched.unwrap_or_default();
        let walk = || if configured || root.exists() { Tree::walk(root, listings, &touched) } else { Tree::default() };
        let (mut tree, cached) = rayon::join(walk, || cache.map(Cache::read).unwrap_or_default());
        let copies = tree.skills.extract_if(.., |found| found.installed).count();
        if configured && copies > 0 && tree.skills.is_empty() {
            let message =
                "holds only skills that Skillway installed, which are not loaded back; `skillway installed` lists them";
            tree.problems.push(Problem::warning("only-installed", message).in_file(root));
        }
        let scan = |found: SkillFolder| {
            let scanned = Scanned::of(&found, self.is_published, self.skills.get(found.folder.as_os_str()), &cached);
            (found.folder.into_os_string(), scanned)
        };
        let scanned: Vec<(OsString, Scanned)> = std::mem::take(&mut tree.skills).into_par_iter().map(scan).collect();

        let all = scanned.iter().map(|(_, scanned)| scanned);
        let skills = all.clone().filter_map(|scanned| Some(scanned.skill.clone()? as Arc<dyn Skill>)).collect();
        let mut problems = std::mem::take(&mut tree.problems);
        problems.extend(all.clone().flat_map(|scanned| scanned.repairs.iter().chain(&scanned.omissions).cloned()));
        // A file of a nested skill is also a file of the skill around it.
        let mut seen = HashSet::new();
        problems.retain(|problem| seen.insert(problem.to_string()));

        self.is_unsaved |= if std::mem::replace(&mut self.has_scanned, true) {
            scanned.iter().any(|(folder, new)| self.skills.get(folder).is_none_or(|old| !old.is_same_as(new)))
        } else {
            !cached.has_just(all.filter(|scanned| scanned.skill.is_some()).filter_map(|scanned| scanned.stamp))
        };
        self.skills = Arc::new(scanned.into_iter().collect());
        (Supply::new(skills, problems), tree)
    }
}
