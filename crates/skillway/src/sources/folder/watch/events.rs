//! The paths that have changed since the last scan.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;

use tokio::sync::Notify;

use crate::sys::blocking::lock;

/// With more paths than this, all is scanned.
const MAX_TOUCHED: usize = 2000;

pub(super) struct Events {
    /// Real paths, unless there was more than they tell.
    touched: Mutex<Option<HashSet<PathBuf>>>,
    pub arrived: Notify,
}

impl Default for Events {
    fn default() -> Self {
        Self { touched: Mutex::new(Some(HashSet::new())), arrived: Notify::new() }
    }
}

impl Events {
    /// Has the next scan look at `path`, or else at all.
    pub fn touch(&self, path: Option<PathBuf>) {
        let mut touched = lock(&self.touched);
        match (touched.as_mut(), path) {
            (Some(touched), Some(path)) if touched.len() < MAX_TOUCHED => _ = touched.insert(path),
            _ => *touched = None,
        }
    }

    /// The same, and asks for that scan.
    pub fn report(&self, path: Option<PathBuf>) {
        self.touch(path);
        self.arrived.notify_one();
    }

    pub fn take(&self) -> Option<HashSet<PathBuf>> {
        lock(&self.touched).replace(HashSet::new())
    }
}
