//! The one way to write a file.

#[cfg_attr(unix, path = "atomic/unix.rs")]
#[cfg_attr(not(unix), path = "atomic/other.rs")]
mod platform;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

/// Begins the name of the file that holds the new content until it takes the old one's place.
const DRAFT_PREFIX: &str = ".skillway-draft-";
/// Links in a row that are followed, as on Linux.
const MAX_LINKS: usize = 40;

/// Replaces the file at `path` with `bytes`, or leaves it as it was.
///
/// A link is followed, and a file's owner and permissions are kept. A new file is its owner's alone,
/// and missing folders are made.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let target = behind_links(path)?;
    platform::put_in_place(draft(&target, bytes)?, &target)
}

/// Like [`write_atomically`], but writes nothing if the file no longer holds `expected`, which is `None` for a file
/// that was missing. Returns whether it was written.
///
/// The comparison is the last step before the file is replaced, since other programs take no lock of ours.
pub fn write_if_unchanged(path: &Path, expected: Option<&[u8]>, bytes: &[u8]) -> io::Result<bool> {
    let target = behind_links(path)?;
    let draft = draft(&target, bytes)?;
    let current = match fs::read(&target) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        read => Some(read?),
    };
    if current.as_deref() != expected {
        return Ok(false);
    }
    platform::put_in_place(draft, &target).map(|()| true)
}

/// The file that `path` leads to, which need not exist yet.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut target = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&target) else { return Ok(target) };
        target = target.parent().unwrap_or(&target).join(next);
        // That folder may be a disk that is not mounted, or a repository that is not cloned yet.
        if !target.parent().is_some_and(Path::is_dir) {
            let message = format!("it is a link to {}, whose folder is missing; make that first", target.display());
            return Err(io::Error::new(io::ErrorKind::NotFound, message));
        }
    }
    Err(io::Error::other("it is a link that leads in a circle"))
}

/// A file beside `target` that holds `bytes`, and is ready to take its place.
fn draft(target: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;
    if is_due_for_a_sweep(folder) {
        remove_abandoned_drafts(folder);
    }
    let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder)?;
    // A file system without locks can still be written to. Its abandoned drafts stay.
    _ = draft.as_file().lock();
    platform::take_over(draft.as_file(), fs::metadata(target).ok(), folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

/// A writer that is killed leaves its draft, which may hold secrets. A living one locks its draft before it writes any byte.
fn remove_abandoned_drafts(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let is_draft = entry.file_name().as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        if is_draft && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
            _ = fs::remove_file(entry.path());
        }
    }
}

/// Whether to look in `folder` for what a killed writer has left. That is done at most once a second, since reading the whole
/// folder for each of many writes would take quadratic time.
pub fn is_due_for_a_sweep(folder: &Path) -> bool {
    static SWEPT: Mutex<Vec<(PathBuf, Instant)>> = Mutex::new(Vec::new());
    const REMEMBERED: usize = 32;
    let mut swept = super::blocking::lock(&SWEPT);
    swept.retain(|(_, at)| at.elapsed() < Duration::from_secs(1));
    let is_due = swept.iter().all(|(known, _)| known != folder);
    if is_due && swept.len() < REMEMBERED {
        swept.push((folder.to_owned(), Instant::now()));
    }
    is_due
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_another_program_has_written_meanwhile_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        assert!(write_if_unchanged(&path, None, b"first").unwrap());
        assert!(!write_if_unchanged(&path, None, b"second").unwrap());
        assert!(!write_if_unchanged(&path, Some(b"other"), b"second").unwrap());
        assert_eq!(fs::read(&path).unwrap(), b"first");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_killed_writers_draft_goes_and_a_living_ones_stays() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        let abandoned = folder.path().join(format!("{DRAFT_PREFIX}old"));
        fs::write(&abandoned, "a secret").unwrap();
        let living = draft(&path, b"under way").unwrap();
        assert!(!abandoned.exists());
        remove_abandoned_drafts(folder.path());
        assert!(living.path().exists());
    }
}
