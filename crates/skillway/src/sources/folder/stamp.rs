//! Telling from its metadata whether a file or a folder is still the same.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroU64;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// The coarsest clock of a common file system, FAT's.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// It is the same in each run of one build.
pub(super) fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What changes whenever a file's content does.
#[derive(Clone, Copy, Hash)]
pub(super) struct Stamp {
    pub size: u64,
    /// A hash of the file's modification time, inode and status change time. `cp -p` cannot set the last one back.
    pub hash: u64,
    pub is_regular: bool,
    /// Whether the next write is sure to give another stamp. Within one tick it may not.
    pub is_settled: bool,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok();
        let inode = inode(metadata);
        Self {
            size: metadata.len(),
            hash: hash_of((modified, inode)),
            is_regular: metadata.is_file(),
            is_settled: inode.1.or(modified).is_some_and(|time| time.elapsed().is_ok_and(|age| age > CLOCK_TICK)),
        }
    }

    /// The stamp of the file at `path`. Links are followed.
    pub fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::of)
    }
}

/// Identifies a folder, so that a new folder at the same path is noticed.
pub(super) type Identity = NonZeroU64;

pub(super) fn identity(folder: &Path) -> Option<Identity> {
    let metadata = fs::metadata(folder).ok()?;
    Some(NonZeroU64::MIN | hash_of((inode(&metadata).0, metadata.created().ok())))
}

#[cfg(unix)]
fn inode(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    use std::os::unix::fs::MetadataExt;
    let since_epoch = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
    (metadata.ino(), SystemTime::UNIX_EPOCH.checked_add(since_epoch))
}

#[cfg(not(unix))]
fn inode(_: &Metadata) -> (u64, Option<SystemTime>) {
    (0, None)
}
