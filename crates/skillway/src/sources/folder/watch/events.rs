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

    /// Notes the paths of an event, and asks for a scan.
    pub fn report(&self, event: notify::Result<notify::Event>) {
        match event {
            Ok(event) if !event.need_rescan() && !event.paths.is_empty() => {
                event.paths.into_iter().for_each(|path| self.touch(Some(path)))
            }
            _ => self.touch(None),
        }
        self.arrived.notify_one();
    }

    pub fn take(&self) -> Option<HashSet<PathBuf>> {
        lock(&self.touched).replace(HashSet::new())
    }
}
