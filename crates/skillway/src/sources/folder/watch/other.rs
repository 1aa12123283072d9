//! Watches on macOS and Windows.

use std::io;
use std::path::Path;
use std::sync::Arc;

use notify::{Config, ErrorKind, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::Events;

/// One watch covers a whole tree.
pub(super) const EACH_FOLDER: bool = false;

pub(super) type Id = Arc<Path>;

pub(super) struct Watcher(RecommendedWatcher);

impl Watcher {
    pub fn new(events: Arc<Events>) -> io::Result<Self> {
        let note = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() && !event.paths.is_empty() => {
                event.paths.into_iter().for_each(|path| events.report(Some(path)));
            }
            _ => events.report(None),
        };
        // Without the mask, our own reads would be events too.
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        RecommendedWatcher::new(note, config).map(Self).map_err(io::Error::other)
    }

    /// Fails only if no folder can be added any more.
    pub fn add(&mut self, folder: &Arc<Path>) -> io::Result<Option<Id>> {
        match self.0.watch(folder, RecursiveMode::Recursive) {
            Err(error) if matches!(error.kind, ErrorKind::MaxFilesWatch) => Err(io::Error::other(error)),
            outcome => Ok(outcome.is_ok().then(|| folder.clone())),
        }
    }

    pub fn has(&self, id: &Id) -> bool {
        self.0.watched_paths().is_ok_and(|all| all.iter().any(|watched| watched.path == **id))
    }

    pub fn remove(&mut self, id: &Id) {
        _ = self.0.unwatch(id);
    }
}
