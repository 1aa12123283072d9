//! Telling other processes which servers are running here.
//!
//! A running server has an empty file, `PROCESS.RANDOM.NAME`, which its owner keeps locked. The system releases the lock
//! when the owner is killed, so a file that is left behind never counts.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;

const FOLDER: &str = "running";
/// A file that is younger than this may be about to be locked, and so is not deleted.
const GRACE: Duration = Duration::from_secs(60);

/// Marks one server as running until it is dropped.
pub(crate) struct Presence {
    _file: NamedTempFile,
}

impl Presence {
    /// `None` if `cache` cannot be written. The server runs all the same.
    pub fn announce(cache: &Path, skill: &str) -> Option<Self> {
        let folder = cache.join(FOLDER);
        fs::create_dir_all(&folder).ok()?;
        for file in folder.read_dir().ok()?.flatten() {
            let age = file.metadata().ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > GRACE) && !is_locked(&file.path()) {
                _ = fs::remove_file(file.path());
            }
        }
        let prefix = format!("{}.", std::process::id());
        let suffix = format!(".{skill}");
        let file = tempfile::Builder::new().prefix(&prefix).suffix(&suffix).tempfile_in(folder).ok()?;
        file.as_file().lock_shared().ok()?;
        Some(Self { _file: file })
    }
}

fn is_locked(file: &Path) -> bool {
    File::open(file).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

/// Each server that is announced under `cache`: the name of its skill, and the id of the Skillway process that runs it.
pub fn running_servers(cache: &Path) -> Vec<(String, u32)> {
    let files = cache.join(FOLDER).read_dir().into_iter().flatten().flatten();
    let read = |file: fs::DirEntry| {
        let name = file.file_name().into_string().ok()?;
        let (process, rest) = name.split_once('.')?;
        Some((rest.split_once('.')?.1.to_owned(), process.parse().ok()?))
    };
    files.filter(|file| is_locked(&file.path())).filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_its_owner_still_holds_counts() {
        let cache = tempfile::tempdir().unwrap();
        let presence = Presence::announce(cache.path(), "notes");
        fs::write(cache.path().join(FOLDER).join("1.left.tides"), "").unwrap();
        assert_eq!(running_servers(cache.path()), [("notes".to_owned(), std::process::id())]);
        drop(presence);
        assert_eq!(running_servers(cache.path()), []);
    }
}
