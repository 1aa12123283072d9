//! Skills from a tree of folders on this machine.

mod files;
mod skill;
mod walk;
mod watch;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;
use rayon::prelude::*;
use skillway_format::{Manifest, Problem, Severity};

use crate::blocking::{blocking, lock};
use crate::{Change, Skill, Source, Supply};
use skill::Scanned;
use walk::{Tree, folder_of};
use watch::Watch;

/// Every skill at or below one folder, at any depth and through links.
///
/// It keeps each file's size and digest, and reads the file itself only when asked for it.
pub struct FolderSource {
    name: String,
    root: PathBuf,
    configured: bool,
    /// What the last scan found in each skill's folder.
    known: Arc<Mutex<HashMap<PathBuf, Arc<Scanned>>>>,
    watch: Option<Watch>,
}

/// One skill's folder, as [`FolderSource::check`] judges it.
#[derive(Debug)]
#[non_exhaustive]
pub struct CheckedSkill {
    /// Its `SKILL.md`, under the name that it has on disk.
    pub file: PathBuf,
    /// What that file should hold, if it should hold something else.
    pub corrected: Option<String>,
    /// What would be served, unless the skill is skipped.
    pub manifest: Option<Manifest>,
    /// Broken rules as errors, and advice as warnings.
    pub problems: Vec<Problem>,
}

impl FolderSource {
    /// The skills under `root`, which the user chose: it is a problem if it is missing, and
    /// its skills may guide servers.
    pub fn new(name: impl Into<String>, root: impl Into<PathBuf>) -> Self {
        Self {
            name: name.into(),
            root: folder_of(&root.into()).to_owned(),
            configured: true,
            known: Arc::default(),
            watch: None,
        }
    }

    /// The skills under `root`, where skills often are: it need not exist, and its skills
    /// guide no server.
    pub fn if_present(name: impl Into<String>, root: impl Into<PathBuf>) -> Self {
        Self { configured: false, ..Self::new(name, root) }
    }

    /// Follows edits, new skills and removals.
    #[must_use]
    pub fn watched(mut self) -> Self {
        self.watch = Some(Watch::new(self.root.clone()));
        self
    }

    /// Judges every skill under `root` strictly. Also returns the problems of the tree itself.
    /// It blocks.
    pub fn check(root: &Path) -> (Vec<CheckedSkill>, Vec<Problem>) {
        let tree = Tree::walk(folder_of(root));
        let checked = tree.skills.par_iter().map(|found| {
            let scanned = Scanned::of(found, None);
            let file = found.folder.join(&found.file_name);
            let breaches = scanned.repairs.iter().cloned().map(|mut problem| {
                problem.severity = Severity::Error;
                problem
            });
            let mut problems: Vec<Problem> = breaches.chain(scanned.omissions.iter().cloned()).collect();
            let mut corrected = None;
            if let Some(skill) = &scanned.skill {
                let (advice, copy) = skill.review();
                problems.extend(advice.into_iter().map(|problem| problem.in_file(&file)));
                corrected = copy;
            }
            CheckedSkill {
                file,
                corrected,
                manifest: scanned.skill.as_ref().and_then(|skill| skill.manifest().cloned()),
                problems,
            }
        });
        (checked.collect(), tree.problems)
    }
}

#[async_trait]
impl Source for FolderSource {
    fn name(&self) -> &str {
        &self.name
    }

    async fn load(&self) -> Supply {
        let (root, known, configured, began) = (self.root.clone(), self.known.clone(), self.configured, Instant::now());
        let (supply, tree) = blocking(move || {
            let mut tree = if configured || root.exists() { Tree::walk(&root) } else { Tree::default() };
            let copies = tree.skills.extract_if(.., |found| found.installed).count();
            if configured && copies > 0 && tree.skills.is_empty() {
                let message = "holds only skills that Skillway installed, which are not loaded back; `skillway installed` lists them";
                tree.problems.push(Problem::warning("only-installed", message).in_file(&root));
            }
            let mut known = lock(&known);
            let previous = &*known;
            let scanned: Vec<Arc<Scanned>> =
                tree.skills.par_iter().map(|found| Scanned::of(found, previous.get(&found.folder))).collect();

            let skills = scanned.iter().filter_map(|scanned| Some(scanned.skill.clone()? as Arc<dyn Skill>)).collect();
            let mut problems = std::mem::take(&mut tree.problems);
            problems
                .extend(scanned.iter().flat_map(|scanned| scanned.repairs.iter().chain(&scanned.omissions).cloned()));
            // A file of a nested skill is also a file of the skill around it.
            let mut seen = HashSet::new();
            problems.retain(|problem| seen.insert(problem.to_string()));
            *known = std::mem::take(&mut tree.skills).into_iter().map(|found| found.folder).zip(scanned).collect();
            (Supply::new(skills, problems), tree)
        })
        .await;
        if let Some(watch) = &self.watch {
            watch.follow(tree, began.elapsed());
        }
        supply
    }

    async fn changed(&self) -> Change {
        match &self.watch {
            Some(watch) => watch.changed().await,
            None => std::future::pending().await,
        }
        Change::External
    }

    fn is_trusted(&self) -> bool {
        self.configured
    }
}
