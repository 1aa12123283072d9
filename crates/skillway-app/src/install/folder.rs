//! One skill's folder on disk: comparing it with what was written, and replacing it whole.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use skillway::format::Digest;
use skillway::internal::{Exported, INSTALL_RECORD};

/// What systems and interpreters leave behind, and which is nobody's work.
const LITTER: [&str; 3] = [".DS_Store", "Thumbs.db", "__pycache__"];
const SCRATCH_PREFIX: &str = ".skillway-";

/// The paths in `folder` that are changed, new or missing, against the digests in `written`.
/// What cannot be read, and any link, counts as changed.
pub(super) fn edits(folder: &Path, written: &BTreeMap<String, String>) -> Vec<String> {
    let mut missing = written.clone();
    let mut edits = Vec::new();
    let mut pending = vec![String::new()];
    while let Some(above) = pending.pop() {
        let Ok(children) = folder.join(&above).read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>) else {
            edits.push(format!("./{above}"));
            continue;
        };
        for child in children {
            let name = child.file_name().to_string_lossy().into_owned();
            let path = format!("{above}{name}");
            let kind = child.file_type().ok();
            let inner = format!("{path}/");
            let was_written = written.range(inner.clone()..).next().is_some_and(|(known, _)| known.starts_with(&inner));
            let is_intact =
                |digest: String| fs::read(child.path()).is_ok_and(|bytes| Digest::of(bytes).to_string() == digest);
            match missing.remove(&path) {
                None if was_written && kind.is_some_and(|kind| kind.is_dir()) => pending.push(inner),
                None if path == INSTALL_RECORD || LITTER.contains(&name.as_str()) => {}
                Some(digest) if kind.is_some_and(|kind| kind.is_file()) && is_intact(digest.clone()) => {}
                _ => edits.push(path),
            }
        }
    }
    edits.extend(missing.into_keys());
    edits.sort();
    edits
}

/// Whether each program of `skill` can still be run in `folder`. An archive or a copy may have dropped that mode.
pub(super) fn has_its_programs(folder: &Path, skill: &Exported) -> bool {
    let mut programs = skill.files.iter().filter(|(_, file)| file.executable);
    programs.all(|(path, _)| !has_lost_its_mode(&folder.join(path.as_str())))
}

#[cfg(unix)]
fn has_lost_its_mode(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o100 == 0)
}

/// Files have no such mode here.
#[cfg(not(unix))]
fn has_lost_its_mode(_: &Path) -> bool {
    false
}

/// A scratch folder beside a skill's. What goes into it lies too deep for an agent to load.
struct Scratch {
    /// Tells other processes that the folder is in use. It is closed first, or Windows could not delete it.
    _lock: fs::File,
    folder: tempfile::TempDir,
}

impl Scratch {
    fn beside(folder: &Path) -> io::Result<Self> {
        let parent = folder.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(parent)?;
        if skillway::internal::is_due_for_a_sweep(parent) {
            remove_abandoned_scratch(parent);
        }
        let folder = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(parent)?;
        let lock = fs::File::create(folder.path().join("lock"))?;
        _ = lock.lock();
        Ok(Self { _lock: lock, folder })
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Deletes the scratch folders in `parent` that a killed Skillway has left.
pub(super) fn remove_abandoned_scratch(parent: &Path) {
    for child in parent.read_dir().into_iter().flatten().flatten() {
        let folder = child.path();
        // A living process takes the lock before it puts anything else there.
        let is_abandoned = child.file_name().as_encoded_bytes().starts_with(SCRATCH_PREFIX.as_bytes())
            && ["new", "old"].iter().any(|name| folder.join(name).is_dir())
            && !fs::File::open(folder.join("lock")).is_ok_and(|lock| lock.try_lock().is_err());
        if is_abandoned {
            _ = fs::remove_dir_all(folder);
        }
    }
}

/// Swaps two folders in one step, so that not even a kill leaves neither in place.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Leaves the old folder or the new one, never a mixture.
pub(super) fn replace(folder: &Path, skill: &Exported, record: Option<Vec<u8>>) -> Result<()> {
    let attempt = || {
        let scratch = Scratch::beside(folder)?;
        let new = scratch.path().join("new");
        let old = scratch.path().join("old");
        skill.files.iter().try_for_each(|(path, file)| file.write_new(&new.join(path.as_str())))?;
        record.iter().try_for_each(|record| fs::write(new.join(INSTALL_RECORD), record))?;
        if exchange(&new, folder).is_ok() {
            return Ok(());
        } else if folder.exists() {
            fs::rename(folder, &old)?;
        }
        fs::rename(new, folder).inspect_err(|_| _ = fs::rename(old, folder))
    };
    attempt().with_context(|| format!("cannot write {}", folder.display()))
}

pub(super) fn remove(folder: &Path) -> Result<()> {
    let removed = Scratch::beside(folder).and_then(|scratch| fs::rename(folder, scratch.path().join("old")));
    removed.with_context(|| format!("cannot delete {}", folder.display()))
}
