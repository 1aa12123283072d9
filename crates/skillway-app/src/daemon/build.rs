//! Telling this build of the program from another, since both ends of the daemon's socket must be the same.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;
use std::sync::{LazyLock, Mutex};

use skillway::internal::lock;

/// The size and the time of our own file when we started. Reading the whole file would cost each call too much.
pub(crate) static STAMP: LazyLock<String> = LazyLock::new(stamp_on_disk);

/// The error for a `serve` that is still running after its binary was replaced.
pub(crate) const REPLACED: &str = "Skillway was replaced after this process started; restart it, or its agent";

fn stamp(file: &Metadata) -> String {
    format!("{} {:?}", file.len(), file.modified().ok())
}

fn stamp_on_disk() -> String {
    std::env::current_exe().and_then(std::fs::metadata).map(|file| stamp(&file)).unwrap_or_default()
}

/// Whether another file has taken the place of the one that is running.
pub(crate) fn is_replaced() -> bool {
    *STAMP != stamp_on_disk()
}

/// The daemon's own program, and the stamps of the copies that have the same bytes.
pub(crate) struct OwnBuild {
    /// Opened at the start, so that it can still be read once it has been replaced.
    program: Mutex<Option<File>>,
    copies: Mutex<HashSet<String>>,
}

impl OwnBuild {
    pub fn open() -> Self {
        let program = std::env::current_exe().and_then(File::open).ok();
        Self { program: program.into(), copies: HashSet::from([STAMP.clone()]).into() }
    }

    pub fn is_known_copy(&self, stamp: &str) -> bool {
        lock(&self.copies).contains(stamp)
    }

    /// Whether the program at `path`, which a client with this stamp runs, has our bytes. It blocks.
    pub fn compare_with(&self, client_stamp: &str, path: &Path) -> io::Result<bool> {
        let mut own = lock(&self.program);
        let own = own.as_mut().ok_or(io::ErrorKind::NotFound)?;
        let other = File::open(path)?;
        own.rewind()?;
        let is_copy = stamp(&other.metadata()?) == client_stamp && have_same_bytes(own, &other)?;
        if is_copy {
            lock(&self.copies).insert(client_stamp.to_owned());
        }
        Ok(is_copy)
    }
}

fn have_same_bytes(first: &File, second: &File) -> io::Result<bool> {
    let [mut first, mut second] = [first, second].map(|file| BufReader::with_capacity(1 << 20, file));
    loop {
        let left = first.fill_buf()?;
        let right = second.fill_buf()?;
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        first.consume(length);
        second.consume(length);
    }
}
