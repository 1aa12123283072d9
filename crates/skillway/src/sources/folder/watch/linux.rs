//! Watches on Linux. There is one for each folder, of which the `notify` crate would keep some 700 bytes.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
pub(super) use inotify::WatchDescriptor as Id;
use inotify::{EventMask, EventOwned, Inotify, WatchMask, Watches};
use tokio_util::task::AbortOnDropHandle;

use super::Events;
use crate::sys::blocking::lock;

/// A tree takes one watch for each folder either way, so naming them leaves out `node_modules`.
pub(super) const EACH_FOLDER: bool = true;

/// All but reads, or our own would be events too.
const CHANGES: WatchMask =
    WatchMask::ALL_EVENTS.difference(WatchMask::ACCESS.union(WatchMask::OPEN).union(WatchMask::CLOSE));

pub(super) struct Watcher {
    watches: Watches,
    shared: Arc<Shared>,
    _reader: AbortOnDropHandle<()>,
}

struct Shared {
    /// By the number of the watch. A folder that is mounted twice has one watch, and no one path.
    paths: Mutex<HashMap<i32, Option<Arc<Path>>>>,
    events: Arc<Events>,
}

impl Shared {
    fn note(&self, event: EventOwned) {
        let (mut paths, number) = (lock(&self.paths), event.wd.get_watch_descriptor_id());
        if event.mask.contains(EventMask::Q_OVERFLOW) {
            self.events.report(None);
        } else if let Some(path) = paths.get(&number) {
            self.events.report(path.as_ref().map(|path| event.name.map_or(path.to_path_buf(), |name| path.join(name))));
        }
        if event.mask.contains(EventMask::IGNORED) {
            paths.remove(&number);
        }
    }
}

impl Watcher {
    pub fn new(events: Arc<Events>) -> io::Result<Self> {
        let mut stream = Inotify::init()?.into_event_stream([0; 4096])?;
        let (watches, shared) = (stream.watches(), Arc::new(Shared { paths: Mutex::default(), events }));
        let reader = shared.clone();
        let reading = async move {
            while let Some(Ok(event)) = stream.next().await {
                reader.note(event);
            }
        };
        Ok(Self { watches, shared, _reader: AbortOnDropHandle::new(tokio::spawn(reading)) })
    }

    /// Fails only if no folder can be added any more.
    pub fn add(&mut self, folder: &Arc<Path>) -> io::Result<Option<Id>> {
        let mut paths = lock(&self.shared.paths);
        match self.watches.add(folder, CHANGES) {
            Ok(id) => {
                let path = paths.entry(id.get_watch_descriptor_id()).or_insert_with(|| Some(folder.clone()));
                path.take_if(|path| path != folder);
                Ok(Some(id))
            }
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {
                Err(io::Error::other("the limit fs.inotify.max_user_watches is reached"))
            }
            Err(_) => Ok(None),
        }
    }

    pub fn has(&self, id: &Id) -> bool {
        lock(&self.shared.paths).contains_key(&id.get_watch_descriptor_id())
    }

    pub fn remove(&mut self, id: &Id) {
        _ = self.watches.remove(id.clone());
        // The folder's other path needs a new watch.
        if lock(&self.shared.paths).remove(&id.get_watch_descriptor_id()) == Some(None) {
            self.shared.events.report(None);
        }
    }
}
