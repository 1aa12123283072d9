//! One folder as a skill: hashed when it is scanned, read when it is asked for.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use cap_std::fs::Dir;
use skillway_format::{Document, FileEntry, Manifest, Problem, SKILL_MD, SkillPath, lint};

use super::files::{Files, Stamp, too_large};
use super::walk::{Found, unreadable};
use crate::blocking::blocking;
use crate::limits::MAX_LOCAL_FILE_BYTES;
use crate::{Error, Origin, Skill};

/// What a scan made of one skill's folder.
pub(super) struct Scanned {
    pub skill: Option<Arc<FolderSkill>>,
    /// Rules that its `SKILL.md` breaks.
    pub repairs: Vec<Problem>,
    /// Files that are not served.
    pub omissions: Vec<Problem>,
    /// The hash of all its files' stamps, if those can be trusted to show the next change.
    stamp: Option<u64>,
}

#[derive(PartialEq)]
pub(super) struct FolderSkill {
    /// Absolute, through the links that the user knows it by.
    folder: PathBuf,
    disk: Arc<Disk>,
    /// Only where it is not the frontmatter's.
    description: Option<String>,
    manifest: Manifest,
}

/// How to get at a skill's bytes.
#[derive(PartialEq)]
struct Disk {
    real: PathBuf,
    folder_name: String,
    skill_md: PathBuf,
    /// Where each linked file really is.
    targets: BTreeMap<SkillPath, PathBuf>,
}

impl Scanned {
    /// Scans a folder, opening its files only if their stamps differ from `previous`.
    pub fn of(found: &Found, previous: Option<&Arc<Self>>) -> Arc<Self> {
        let listed = Files::of(found);
        let skill_md = found.real.join(&found.file_name);
        let own_stamp = std::fs::metadata(&skill_md).ok().map(|metadata| Stamp::of(&metadata));
        let settled = own_stamp.iter().chain(listed.files.iter().map(|file| &file.stamp)).all(Stamp::is_settled);
        let mut hasher = DefaultHasher::new();
        (&skill_md, own_stamp, &listed.files).hash(&mut hasher);
        let stamp = settled.then(|| hasher.finish());
        if let Some(previous) = previous
            .filter(|previous| stamp.is_some() && previous.stamp == stamp && previous.omissions == listed.problems)
        {
            return previous.clone();
        }

        let file = found.folder.join(&found.file_name);
        let mut scanned = Self { skill: None, repairs: Vec::new(), omissions: listed.problems.clone(), stamp };
        if found.file_name != SKILL_MD {
            scanned.repairs.push(
                Problem::warning(
                    "file-name-case",
                    "agents look for `SKILL.md` in just that letter case; rename the file",
                )
                .in_file(&file),
            );
        }
        match scanned.load(found, &listed, skill_md, &file) {
            Ok(skill) => {
                let unchanged =
                    previous.and_then(|previous| previous.skill.clone()).filter(|previous| **previous == skill);
                scanned.skill = Some(unchanged.unwrap_or_else(|| Arc::new(skill)));
            }
            Err(problem) => {
                let problem = problem.skipping(&found.name());
                // Nothing of a skipped skill is served, so its other faults can wait.
                (scanned.repairs, scanned.omissions) = (vec![problem.in_file(file)], Vec::new());
            }
        }
        Arc::new(scanned)
    }

    fn load(&mut self, found: &Found, listed: &Files, skill_md: PathBuf, file: &Path) -> Result<FolderSkill, Problem> {
        let folder_name = found.name();
        let targets = listed.files.iter().filter_map(|file| Some((file.path.clone(), file.target.clone()?))).collect();
        let disk = Disk { real: found.real.clone(), folder_name, skill_md, targets };

        let written = disk.written().map_err(|error| unreadable(file, &error))?;
        let document = Document::load(&written, &disk.folder_name)?;
        // A link may be called anything, as long as the folder behind it has the skill's name.
        let is_well_named = found.real.file_name().is_some_and(|name| name == document.frontmatter().name());
        let repairs = document.repairs().iter().filter(|repair| !(is_well_named && repair.code == "name-mismatch"));
        self.repairs.extend(repairs.map(|repair| repair.clone().in_file(file)));
        let mut files =
            vec![FileEntry::of(SkillPath::skill_md(), document.corrected().map_or(&written, str::as_bytes))];
        let dir = disk.open().map_err(|error| unreadable(file, &error))?;
        for file in &listed.files {
            match disk.supporting(&dir, &file.path) {
                Ok(bytes) => files.push(FileEntry::of(file.path.clone(), &bytes)),
                Err(error) => self.omissions.push(unreadable(&found.folder.join(file.path.as_str()), &error)),
            }
        }
        let frontmatter = document.frontmatter();
        Ok(FolderSkill {
            folder: std::path::absolute(&found.folder).unwrap_or_else(|_| found.real.clone()),
            disk: Arc::new(disk),
            description: (document.description() != frontmatter.description())
                .then(|| document.description().to_owned()),
            manifest: document.manifest(files).with_partial(listed.partial),
        })
    }
}

impl Disk {
    /// Nothing that is opened through this handle can lie outside the folder, whatever link
    /// is put there after the scan.
    fn open(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.real, cap_std::ambient_authority())
    }

    /// `SKILL.md` as its author saved it. Only this file may be a link to elsewhere.
    fn written(&self) -> io::Result<Vec<u8>> {
        let metadata = std::fs::metadata(&self.skill_md)?;
        read_regular(metadata.is_file(), metadata.len(), || std::fs::File::open(&self.skill_md))
    }

    fn supporting(&self, dir: &Dir, path: &SkillPath) -> io::Result<Vec<u8>> {
        let path = self.targets.get(path).map_or(Path::new(path.as_str()), PathBuf::as_path);
        let metadata = dir.metadata(path)?;
        read_regular(metadata.is_file(), metadata.len(), || Ok(dir.open(path)?.into_std()))
    }

    /// A corrected copy is made anew for each read, so that no skill's text stays in memory.
    fn served(&self, path: &SkillPath) -> io::Result<Vec<u8>> {
        if path.as_str() != SKILL_MD {
            return self.supporting(&self.open()?, path);
        }
        let written = self.written()?;
        Ok(self.corrected(&written).map_or(written, String::into_bytes))
    }

    fn corrected(&self, written: &[u8]) -> Option<String> {
        Document::load(written, &self.folder_name).ok()?.corrected().map(str::to_owned)
    }
}

/// Opening a named pipe would block for ever, so the kind of file is checked first.
fn read_regular(is_file: bool, size: u64, open: impl FnOnce() -> io::Result<std::fs::File>) -> io::Result<Vec<u8>> {
    if !is_file {
        return Err(io::Error::other("it is not a regular file"));
    }
    if size > MAX_LOCAL_FILE_BYTES {
        return Err(io::Error::other(too_large(size)));
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    open()?.take(MAX_LOCAL_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl FolderSkill {
    /// Advice on the skill, and its corrected `SKILL.md` if it has one. It blocks.
    pub fn review(&self) -> (Vec<Problem>, Option<String>) {
        let written = self.disk.written().unwrap_or_default();
        let mut advice = lint(&written, &self.manifest);
        advice.extend(self.manifest.over_limit());
        (advice, self.disk.corrected(&written))
    }
}

#[async_trait]
impl Skill for FolderSkill {
    fn name(&self) -> &str {
        self.manifest.frontmatter().name()
    }

    fn description(&self) -> &str {
        self.description.as_deref().unwrap_or(self.manifest.frontmatter().description())
    }

    fn origin(&self) -> Origin<'_> {
        Origin::Folder(&self.folder)
    }

    fn manifest(&self) -> Option<&Manifest> {
        Some(&self.manifest)
    }

    async fn read(&self, path: &SkillPath) -> Result<Vec<u8>, Error> {
        let (disk, wanted) = (self.disk.clone(), path.clone());
        let read = blocking(move || disk.served(&wanted)).await;
        read.map_err(|error| Error::Unreadable {
            skill: self.name().to_owned(),
            path: path.to_string(),
            reason: error.to_string(),
        })
    }
}
