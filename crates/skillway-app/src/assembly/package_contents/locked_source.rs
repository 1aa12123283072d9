//! The skills of a package, or of a git or HTTP source, as the lock has them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use skillway::format::{Manifest, Problem, Severity, SkillPath};
use skillway::internal::lock;
use skillway::{Change, Error, FolderSource, MirrorSource, Mirrored, Origin, Skill, Source, Supply, async_trait};
use skillway_config::lock::Lock;
use skillway_config::package::{Package, Place};
use skillway_config::places::Places;
use tokio_util::sync::CancellationToken;

use super::fetch::Fetcher;
use super::formats::plugin;
use super::resolve;
use super::skills::prefix;
use super::store::{self, Copy};

/// How long a server waits for a package that is not in the cache. It adds the skills when they come.
const PATIENCE: Duration = Duration::from_secs(15);
/// How long a server waits before it tries again to get a package that could not be had.
const RETRY: Duration = Duration::from_secs(5 * 60);

pub(crate) struct LockedSource {
    opener: Opener,
    /// Shared with the other packages of the hub, and given up after the first load so that its memory is freed.
    fetcher: Mutex<Option<Arc<Fetcher>>>,
    opening: Mutex<Option<Shared<BoxFuture<'static, Arc<Opened>>>>>,
    /// The wrapper of each skill, by that skill's address in memory, so that an unchanged skill stays the same value.
    known: Mutex<HashMap<usize, Arc<PackagedSkill>>>,
    closed: CancellationToken,
}

#[derive(Clone)]
pub(crate) struct Opener {
    pub package: Package,
    pub places: Places,
    pub environment: skillway::Environment,
    /// The agent whose own version of a skill is served, where there is one.
    pub agent: Option<String>,
    pub is_watched: bool,
}

#[derive(Default)]
struct Opened {
    folder: Option<FolderSource>,
    root: PathBuf,
    /// The folders of the skills that are served.
    skills: BTreeSet<PathBuf>,
    /// The files that were locked, unless the package is a local folder.
    files: Option<BTreeSet<PathBuf>>,
    problems: Vec<Problem>,
}

impl Opener {
    pub fn into_source(self, fetcher: Arc<Fetcher>) -> LockedSource {
        let fetcher = Mutex::new(Some(fetcher));
        LockedSource {
            opener: self,
            fetcher,
            opening: Mutex::default(),
            known: Mutex::default(),
            closed: CancellationToken::new(),
        }
    }

    fn unavailable(&self, error: &anyhow::Error) -> Problem {
        let code = if error.is::<skillway_config::Refusal>() { "source-refused" } else { "source-unavailable" };
        Problem::error(code, format!("the source `{}` cannot be had: {error:#}", self.package.name))
    }

    async fn open(mut self, fetcher: Arc<Fetcher>) -> Opened {
        let mut problems = Vec::new();
        if let (None, true, Place::Mirror(origin)) =
            (&self.package.locked, self.package.is_only_skills, self.package.place.clone())
        {
            let locked = self.lock_what_it_has(origin, &fetcher, &mut problems).await;
            problems.extend(locked.err().map(|error| self.unavailable(&error)));
        }
        let Some((locked, root)) = self.package.locked.clone().zip(self.package.root(&self.places)) else {
            let gone = matches!(&self.package.place, Place::Path(path) if !path.exists() && self.package.locked.as_ref().is_some_and(|locked| !locked.skills.is_empty()));
            problems.extend(gone.then(|| self.unavailable(&anyhow::anyhow!("its folder is gone; correct its `path`"))));
            _ = store::prepare(&self.package, &self.places);
            return Opened { problems, ..Opened::default() };
        };
        let version = |(folder, skill): (&String, &skillway_config::lock::LockedSkill)| {
            self.agent.as_ref().and_then(|agent| skill.copies.get(agent)).unwrap_or(folder).clone()
        };
        let mut skills: Vec<String> = locked.skills.iter().map(version).collect();
        let mut folder = FolderSource::if_present(&self.package.name, &root);
        let mut files = None;
        if locked.digest.is_some() {
            let Some(copy) = self.verified_copy(&mut skills, &fetcher, &mut problems).await else {
                return Opened { problems, ..Opened::default() };
            };
            files = Some(copy.files.keys().map(|path| root.join(path)).collect());
            folder = folder.already_published();
        } else if self.is_watched {
            folder = folder.watched();
        }
        _ = store::prepare(&self.package, &self.places);
        let skills = skills.iter().map(|folder| root.join(folder).components().collect()).collect();
        Opened { folder: Some(folder), root, skills, files, problems }
    }

    /// Locks a `[skills.*]` that the lock does not have, at what its origin has now. If that cannot be reached, it is locked at
    /// the copy from the time when it was followed.
    async fn lock_what_it_has(
        &mut self,
        origin: Mirrored,
        fetcher: &Fetcher,
        problems: &mut Vec<Problem>,
    ) -> Result<()> {
        let name = self.package.name.clone();
        let mirrors = self.places.mirrors();
        let mirror = MirrorSource::new(&name, origin.clone(), &mirrors, self.environment.clone()).thorough();
        let of_origin =
            mirror.load().await.problems.into_iter().filter(|problem| problem.is_about(&format!("skills.{name}")));
        let of_origin: Vec<Problem> = of_origin.filter(|problem| problem.code != "source-file").collect();
        problems.extend(of_origin.iter().cloned());
        let Some(mut snapshot) = origin.copy(&mirrors) else { return Ok(()) };
        if plugin::has_manifest(&snapshot)
            && [".mcp.json", "mcp.json"].iter().any(|file| snapshot.files.contains_key(*file))
        {
            snapshot
                .omissions
                .push("this source is a plugin, and only its skills are used; to get its servers too, add it with `skillway add SOURCE`".to_owned());
        }
        let refused = of_origin.iter().filter(|problem| problem.severity == Severity::Error);
        let subject = format!("the source `{name}`: ");
        snapshot.omissions.extend(refused.map(|problem| problem.reason().trim_start_matches(&subject).to_owned()));
        let resolved = resolve::of_skills(&self.package, snapshot, fetcher)?;
        store::put(&resolved.package, &resolved.snapshot, &self.places)?;
        match Lock::edit(&self.package.file, &self.places.state, |lock| {
            _ = lock.packages.insert(name.clone(), resolved.locked())
        }) {
            Ok(()) => _ = origin.forget(&mirrors),
            Err(error) => {
                let message = format!(
                    "the source `{name}` cannot be locked, so it follows its origin ({error:#}); give it `follow = true` if you want that"
                );
                problems.push(Problem::warning("source-unlocked", message));
            }
        }
        self.package = resolved.package;
        Ok(())
    }

    /// The copy, fetched anew if it is missing or damaged. Each of `skills` that stays damaged is taken out.
    async fn verified_copy(
        &self,
        skills: &mut Vec<String>,
        fetcher: &Fetcher,
        problems: &mut Vec<Problem>,
    ) -> Option<Copy> {
        let name = &self.package.name;
        let prefixes: BTreeSet<String> = skills.iter().map(|folder| prefix(folder)).collect();
        let check = async || {
            let opener = self.clone();
            let prefixes = prefixes.clone();
            let is_in_a_skill = move |path: &str| {
                [0].into_iter()
                    .chain(path.match_indices('/').map(|(at, _)| at + 1))
                    .any(|end| prefixes.contains(&path[..end]))
            };
            let open =
                move || Copy::open(&opener.package, &opener.places).map(|copy| (copy.damaged(is_in_a_skill), copy));
            tokio::task::spawn_blocking(open).await.ok().flatten()
        };
        let mut checked = check().await;
        if checked.as_ref().is_none_or(|(damaged, _)| !damaged.is_empty()) {
            match store::restore(&self.package, &self.places, fetcher).await {
                Ok(()) => checked = check().await,
                Err(error) => problems.push(self.unavailable(&error)),
            }
        }
        let (damaged, copy) = checked?;
        for folder in skills.extract_if(.., |folder| damaged.iter().any(|path| path.starts_with(&prefix(folder)))) {
            let skill = folder.rsplit('/').next().filter(|last| *last != ".").unwrap_or(name);
            let message =
                format!("the cached `{skill}` of the source `{name}` was damaged, and cannot be fetched anew");
            problems.push(Problem::error("source-unavailable", message).skipping(skill));
        }
        let is_unsaid = |omission: &&String| problems.iter().all(|problem| !problem.message.contains(*omission));
        let omissions = copy
            .omissions
            .iter()
            .filter(is_unsaid)
            .map(|omission| Problem::warning("source-file", format!("the source `{name}`: {omission}")));
        problems.extend(omissions.collect::<Vec<_>>());
        Some(copy)
    }
}

impl LockedSource {
    fn opening(&self) -> Shared<BoxFuture<'static, Arc<Opened>>> {
        let begin = || {
            let fetcher =
                lock(&self.fetcher).take().unwrap_or_else(|| Arc::new(Fetcher::new(&self.opener.environment)));
            let task = tokio::spawn(self.closed.clone().run_until_cancelled_owned(self.opener.clone().open(fetcher)));
            task.map(|opened| Arc::new(opened.ok().flatten().unwrap_or_default())).boxed().shared()
        };
        lock(&self.opening).get_or_insert_with(begin).clone()
    }
}

impl Drop for LockedSource {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

#[async_trait]
impl Source for LockedSource {
    fn name(&self) -> &str {
        &self.opener.package.name
    }

    async fn load(&self) -> Supply {
        let name = self.name();
        let patience = if self.opener.is_watched { PATIENCE } else { Duration::MAX };
        let Ok(opened) = tokio::time::timeout(patience, self.opening()).await else {
            let message = format!("the source `{name}` is still being fetched");
            return Supply::new(Vec::new(), vec![Problem::warning("source-cached", message)]);
        };
        let mut supply = match &opened.folder {
            Some(folder) => folder.load().await,
            None => Supply::new(Vec::new(), Vec::new()),
        };
        let is_served = |path: &Path| path.ancestors().any(|folder| opened.skills.contains(folder));
        supply.problems.retain(|problem| {
            problem.path.as_deref().is_none_or(|path| is_served(path) || !path.starts_with(&opened.root))
        });
        supply.problems.extend(opened.problems.iter().cloned().map(|problem| problem.about(&format!("skills.{name}"))));
        supply.skills.retain(|skill| skill.origin().folder().is_some_and(|folder| opened.skills.contains(folder)));
        let Some(files) = &opened.files else { return supply };
        let is_git = matches!(self.opener.package.place, Place::Mirror(Mirrored::Git(_)));
        let mut known = lock(&self.known);
        let old = std::mem::take(&mut *known);
        for skill in &mut supply.skills {
            let address = Arc::as_ptr(skill).addr();
            let wrap = || {
                Arc::new(PackagedSkill {
                    manifest: without_strays(&**skill, files),
                    skill: skill.clone(),
                    source: name.to_owned(),
                    is_git,
                })
            };
            let wrapped = old.get(&address).cloned().unwrap_or_else(wrap);
            known.insert(address, wrapped.clone());
            *skill = wrapped;
        }
        supply
    }

    async fn changed(&self) -> Change {
        let opening = self.opening();
        let was_late = opening.peek().is_none();
        match &opening.await.folder {
            _ if was_late => {}
            Some(folder) => return folder.changed().await,
            None if self.opener.is_watched => {
                tokio::time::sleep(RETRY).await;
                lock(&self.opening).take();
            }
            None => std::future::pending().await,
        }
        Change::External
    }

    fn is_trusted(&self) -> bool {
        true
    }

    async fn close(&self) {
        self.closed.cancel();
    }
}

/// The skill's manifest without the files that something has put into its folder since it was locked, if there are any.
fn without_strays(skill: &dyn Skill, locked: &BTreeSet<PathBuf>) -> Option<Manifest> {
    let (folder, manifest) = skill.origin().folder().zip(skill.manifest())?;
    let is_locked = |file: &&skillway::format::FileEntry| {
        file.path == SkillPath::skill_md() || locked.contains(&folder.join(file.path.as_str()))
    };
    let own: Vec<_> = manifest.files().iter().filter(is_locked).cloned().collect();
    (own.len() < manifest.files().len())
        .then(|| Manifest::new(manifest.frontmatter().clone(), own).with_partial(manifest.is_partial()))
}

/// A skill in a package's copy, which knows where it came from.
struct PackagedSkill {
    skill: Arc<dyn Skill>,
    /// In place of that of `skill`.
    manifest: Option<Manifest>,
    source: String,
    is_git: bool,
}

#[async_trait]
impl Skill for PackagedSkill {
    fn name(&self) -> &str {
        self.skill.name()
    }

    fn description(&self) -> &str {
        self.skill.description()
    }

    fn origin(&self) -> Origin<'_> {
        match self.skill.origin() {
            Origin::Folder(folder) if self.is_git => Origin::Git(&self.source, folder),
            Origin::Folder(folder) => Origin::Site(&self.source, folder),
            other => other,
        }
    }

    fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref().or_else(|| self.skill.manifest())
    }

    async fn read(&self, path: &SkillPath) -> Result<Vec<u8>, Error> {
        self.skill.read(path).await
    }
}
